//! Steps that change nodes. Each returns once the harness's own watch has shown its effect, so that the history has
//! the order in which things really happened.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use super::node_maker::NodeMaker;
use crate::cluster::api::{self, ApiContext, overlay};
use crate::model::error::{Error, Result};
use crate::model::history::{Event, Expectation};
use crate::model::settings::Changes;
use crate::model::world::Node;
use crate::runner::agents::NodeAgent;
use crate::runner::observer::version_of;
use crate::runner::{CONCURRENT_REQUESTS, POLL, Played, ScenarioRun};
use crate::spec::scenario::steps::{AddNodes, MoveBlocks, UpdateNodes};
use crate::spec::target::NodeSetting;

const TOUCH: &str = "ipamcheck/updates";
/// How often a write is made again because the target's came first.
const MOST_CONFLICTS: usize = 100;

pub(super) fn select(run: &ScenarioRun, patterns: Option<&[String]>) -> Result<Vec<String>> {
    run.world(|world| run.node_names.select(world, patterns)).map_err(|problem| Error::usage(problem.message))
}

pub(super) async fn add_nodes(run: &mut ScenarioRun, add: &AddNodes) -> Played<Vec<String>> {
    let names = run.recorder.world(|world| add.names(&mut run.node_names, world));
    let taken = Vec::from_iter(names.iter().filter(|name| run.world(|world| world.nodes.get(name).is_some())).cloned());
    if !taken.is_empty() {
        // A finalizer of the target's may still hold a deleted node. One that it is kept from removing is forced off.
        let is_down = run.replicas.count() > 0 && run.replicas.running().is_empty();
        for name in taken
            .iter()
            .filter(|name| run.world(|it| (is_down || it.has_active_fault()) && it.nodes.is_gone_or_terminating(name)))
        {
            api::strip_finalizers(&run.prepared.discovery.nodes(), name).await?;
        }
        run.expect(Expectation::Gone { nodes: taken }).await?;
    }

    let (maker, first_number, changes) = (NodeMaker::of(run), run.node_names.added(), add.changes());
    for name in &names {
        if !changes.is_empty() {
            run.observer.show_settings_of(name);
        }
        run.node_names.add(name);
        run.made.note_node(name);
    }
    let at_once = if add.count.is_some() { CONCURRENT_REQUESTS } else { 1 };
    let creations: Vec<_> =
        names.iter().zip(first_number..).map(|(name, number)| maker.create(name, number, add)).collect();
    let versions: Vec<u64> = stream::iter(creations).buffer_unordered(at_once).try_collect().await?;
    run.watch_reaches(versions.into_iter().max().unwrap_or_default()).await?;
    // The target may take back what a deleted node of the same name left behind, and serve this one anew.
    if run.world(|world| names.iter().any(|it| world.nodes.get(it).is_some_and(|it| it.state.inherited)))
        && !run.replicas.running().is_empty()
    {
        run.stay_quiet(Duration::ZERO).await?;
        run.catch_up().await?;
    }
    check_presets(run, &names, &add.blocks).await?;
    Ok(names)
}

/// A template that misses the store would leave the rest of the scenario with nothing to prove.
async fn check_presets(run: &ScenarioRun, names: &[String], blocks: &[String]) -> Played {
    if blocks.is_empty() || run.config.target.file.blocks.preset.is_empty() {
        return Ok(());
    }
    run.catch_up().await?;
    run.check(Expectation::Preset { nodes: names.to_vec(), blocks: blocks.to_vec() })
}

/// Presets the blocks of a node that exists, and returns the part that belongs in the Node itself.
async fn preset(run: &ScenarioRun, name: &str, blocks: &[String]) -> Result<Value> {
    let uid = run.world(|world| world.nodes.get(name).map(|node| node.state.uid.clone())).unwrap_or_default();
    run.node_objects.preset(NodeSetting { name, uid: &uid, blocks, pool: run.pool_state.in_force().first() }).await
}

pub(super) async fn update_nodes(run: &mut ScenarioRun, update: &UpdateNodes) -> Played {
    let UpdateNodes { labels, blocks, .. } = update;
    for name in select(run, Some(&update.nodes))? {
        run.recorder.record(update.of(name.clone()));
        change_node(run, &name, &update.changes()).await?;
        let own_part = preset(run, &name, blocks).await?;
        for time in 0..update.times {
            let mut patch =
                json!({"metadata": {"labels": labels, "annotations": {TOUCH: format!("{}.{time}", run.steps_played)}}});
            overlay(&mut patch, own_part.clone());
            let patched = api::merge(&run.prepared.discovery.nodes(), &name, &patch).await;
            if !blocks.is_empty() && patched.as_ref().is_err_and(|error| api::invalid(error).is_some()) {
                let late =
                    Error::environment(format!("node {name} was served before the scenario could set its block"));
                return Err(late.help("hold the target's write first, with `inject`").into());
            }
            run.watch_reaches(version_of(&patched.api(format_args!("update node {name}"))?)).await?;
        }
        check_presets(run, std::slice::from_ref(&name), blocks).await?;
    }
    Ok(())
}

pub(super) async fn move_blocks(run: &mut ScenarioRun, MoveBlocks { from, to }: &MoveBlocks) -> Played {
    let from = select(run, Some(std::slice::from_ref(from)))?;
    let blocks = run.blocks(&from[0]);
    delete_nodes(run, &from).await?;
    update_nodes(run, &UpdateNodes { nodes: vec![to.clone()], blocks, times: 1, ..UpdateNodes::default() }).await
}

async fn change_node(run: &ScenarioRun, name: &str, changes: &Changes) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    run.observer.show_settings_of(name);
    run.recorder.record(Event::SettingNode { name: name.into(), settings: changes.to_keep() });
    let nodes = run.prepared.discovery.nodes();
    // Lists are replaced whole, so each write names the version that it was made from.
    let write = || async {
        let mut node = json!(nodes.get(name).await?);
        changes.apply(&mut node);
        // Taints follow conditions, as in a real cluster: a cloud's controller takes `out-of-service` off a Ready node.
        let status = json!({"conditions": node["status"]["conditions"], "addresses": node["status"]["addresses"]});
        let patch = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "status": status});
        let written = nodes.patch_status(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        let metadata =
            json!({"resourceVersion": written.metadata.resource_version, "annotations": changes.annotations});
        let spec = json!({"taints": node["spec"]["taints"], "unschedulable": node["spec"]["unschedulable"]});
        api::merge(&nodes, name, &json!({"metadata": metadata, "spec": spec})).await
    };
    let pace = ConstantBuilder::new().with_delay(POLL).with_max_times(MOST_CONFLICTS);
    let written = write.retry(pace).when(|error| matches!(error, kube::Error::Api(status) if status.code == 409)).await;
    run.watch_reaches(version_of(&written.api(format_args!("change node {name}"))?)).await
}

/// An update that changes nothing of weight.
pub(super) async fn prompt_node(run: &ScenarioRun, name: &str) -> Played {
    run.recorder.record(Event::UpdatingNode { name: name.into(), labels: Default::default(), blocks: Vec::new() });
    let patch = json!({"metadata": {"annotations": {TOUCH: "prompted"}}});
    let patched = api::unless_gone(api::merge(&run.prepared.discovery.nodes(), name, &patch).await);
    patched.api(format_args!("update node {name}"))?;
    Ok(())
}

pub(super) async fn delete_nodes(run: &mut ScenarioRun, names: &[String]) -> Played {
    // A write whose effect the harness has seen may not have been answered yet. To race that takes a fault.
    run.writes_land().await;
    for name in names {
        run.recorder.record(Event::DeletingNode { name: name.clone() });
    }
    tell_agents(run, names, |agent, name| agent.node_leaving(name)).await?;
    let nodes = run.prepared.discovery.nodes();
    let deletions: Vec<_> = names.iter().map(|name| api::delete(&nodes, name)).collect();
    stream::iter(deletions).buffered(CONCURRENT_REQUESTS).try_collect::<Vec<_>>().await?;
    let going = run.recorder.until_world(|world| names.iter().all(|name| world.nodes.is_gone_or_terminating(name)));
    run.cluster_does("report the deletion of a node", going).await?;
    tell_agents(run, names, |agent, name| agent.node_gone(name)).await
}

/// Does this for those of the nodes that no finalizer of the scenario's holds.
async fn tell_agents(
    run: &ScenarioRun,
    names: &[String],
    tell: for<'a> fn(&'a dyn NodeAgent, &'a str) -> BoxFuture<'a, Result<()>>,
) -> Played {
    for name in names.iter().filter(|name| run.world(|world| world.nodes.get(name).is_none_or(Node::is_let_go))) {
        for agent in run.agents() {
            tell(&*agent, name).await?;
        }
    }
    Ok(())
}

pub(super) async fn finalize_nodes(run: &mut ScenarioRun, names: &[String]) -> Played {
    for name in names {
        let ours = run.world(|world| world.nodes.get(name).map(|it| it.asked.finalizers.clone())).unwrap_or_default();
        run.recorder.record(Event::FinalizingNode { name: name.clone() });
        tell_agents(run, std::slice::from_ref(name), |agent, name| agent.node_leaving(name)).await?;
        let patch = Patch::Strategic(json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ours}}));
        let patched = run.prepared.discovery.nodes().patch(name, &PatchParams::default(), &patch).await;
        patched.api(format_args!("finalize node {name}"))?;
        let removed = run.recorder.until_world(|world| {
            world.nodes.get(name).is_none_or(|node| !node.state.finalizers.iter().any(|each| ours.contains(each)))
        });
        run.cluster_does("report the removal of a finalizer", removed).await?;
    }
    tell_agents(run, names, |agent, name| agent.node_gone(name)).await
}
