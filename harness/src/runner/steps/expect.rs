//! Steps that wait for the target to serve nodes, or show that it does not.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use kube::api::ListParams;

use super::nodes::{add_nodes, delete_nodes, prompt_node, select};
use crate::cluster::api::ApiContext;
use crate::model::history::{Expectation, Observation};
use crate::model::selector::Labels;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::{
    AddNodes, CHURN_PREFIX, Churn, Expect, ExpectRequests, ExpectStep, FILL_PREFIX, Fill, NodeCondition, NodeStep, Step,
};

/// How far past the expected count a fill goes, to let an overlap show and to tell the real count.
const MOST_EXTRA: usize = 32;
/// Where a fill with no expected count gives up.
const LARGEST_FILL: usize = 4096;

pub(super) async fn play(run: &mut ScenarioRun, step: &ExpectStep) -> Played {
    match step {
        ExpectStep::Expect(step) => expect(run, step).await,
        ExpectStep::Fill(step) => fill(run, step).await,
        ExpectStep::ExpectRequests(ExpectRequests { during, at_most }) => {
            let (since, of_agents) = (run.recorder.now(), run.config.target.file.has_only_agents());
            let that =
                Expectation::Requests { before: run.world(|it| it.requests(of_agents)), at_most: *at_most, of_agents };
            run.clock.within(since, during.0, run.recorder.until(|checker| !checker.is_met(&that))).await?;
            run.submit(that, since, during.0)
        }
    }
}

/// Whether the counts in a scenario hold for this target.
fn is_plain(run: &ScenarioRun) -> bool {
    run.world(|world| world.block_use.is_plain())
}

/// Tells which of the nodes are served. That is all of them, unless the target has less room than the scenario counts on.
pub(super) async fn await_all_served(run: &ScenarioRun, nodes: &[String]) -> Played<Vec<String>> {
    if is_plain(run) {
        run.await_served(nodes, nodes.len()).await?;
    } else {
        run.await_served(nodes, 1).await?;
        run.expect(Expectation::ServedIfRoom { nodes: nodes.to_vec() }).await?;
    }
    Ok(run.world(|world| world.nodes.served_among(nodes)))
}

pub(super) fn check_source(run: &ScenarioRun, nodes: &[String], from: &[String], host_bits: Option<u8>) -> Played {
    if from.is_empty() && host_bits.is_none() {
        return Ok(());
    }
    run.check(Expectation::Source { nodes: nodes.to_vec(), from: from.to_vec(), host_bits })
}

async fn expect(run: &mut ScenarioRun, expect: &Expect) -> Played {
    let (mut nodes, least) = (select(run, expect.nodes.as_deref())?, expect.during.map_or(Duration::ZERO, |it| it.0));
    match expect.is {
        NodeCondition::Served => {
            if let Some(count) = expect.at_least {
                run.await_served(&nodes, count).await?;
                nodes = run.world(|world| world.nodes.served_among(&nodes));
            }
            nodes = await_all_served(run, &nodes).await?;
            check_source(run, &nodes, &expect.from.0, expect.host_bits)?;
        }
        NodeCondition::ServedIfRoom => run.expect(Expectation::ServedIfRoom { nodes: nodes.clone() }).await?,
        NodeCondition::Unserved => expect_unserved(run, nodes.clone(), least).await?,
        NodeCondition::Unchanged => {
            run.stay_quiet(least).await?;
            run.catch_up().await?;
            if !is_plain(run) {
                nodes.retain(|name| run.world(|world| world.nodes.served_at(name).is_some()));
            }
            run.check(Expectation::Unchanged { nodes: nodes.clone() })?;
        }
    }
    for node in nodes.iter().filter(|_| expect.event) {
        run.poll(run.config.patience, async |run| events_about(run, node).await).await?;
    }
    Ok(())
}

/// A node that has waited through a change may only be backing off, so a fresh one with its labels is added beside it.
pub(super) async fn expect_unserved(run: &mut ScenarioRun, nodes: Vec<String>, least: Duration) -> Played {
    let is_old = |name: &&String| run.world(|world| world.nodes.get(name).is_none_or(|node| !world.is_fresh(node)));
    let label_sets: BTreeSet<Labels> = nodes.iter().filter(is_old).filter_map(|it| labels_of(run, it)).collect();
    let mut probes = Vec::new();
    for labels in label_sets {
        probes.extend(add_nodes(run, &AddNodes::numbered("probe", 1, labels)).await?);
    }
    run.is_any_served_after_quiet(&[&nodes[..], &probes].concat(), least).await?;
    run.check(Expectation::Unserved { nodes, probes: probes.clone() })?;
    delete_nodes(run, &probes).await
}

fn labels_of(run: &ScenarioRun, name: &str) -> Option<Labels> {
    run.world(|world| Some(world.nodes.get(name)?.asked.labels.clone()))
}

async fn events_about(run: &ScenarioRun, node: &str) -> Played<Observation> {
    let events = run.prepared.discovery.everywhere("", "events");
    let about_it = ListParams::default().fields(&format!("involvedObject.kind=Node,involvedObject.name={node}"));
    let on_node = events.list_metadata(&about_it).await.api("list Events")?;
    let warnings = events.list(&ListParams::default().fields("type=Warning")).await.api("list Events")?;
    let elsewhere =
        warnings.iter().filter(|event| event.data["message"].as_str().is_some_and(|it| names_node(it, node)));
    Ok(Observation::NodeEvents { node: node.into(), count: on_node.items.len() + elsewhere.count() })
}

fn names_node(message: &str, name: &str) -> bool {
    let words = message.split(|it: char| !it.is_alphanumeric() && !"-.".contains(it));
    words.map(|word| word.trim_end_matches('.')).any(|word| word == name)
}

async fn fill(run: &mut ScenarioRun, fill: &Fill) -> Played {
    let (by_room, mut served) = (fill.computed || !is_plain(run), Vec::new());
    if let Some(count) = fill.served.filter(|&count| count > 0) {
        // Under a fault, a prompt could hide that a failed request is never made again.
        let may_prompt = !run.world(|world| world.has_active_fault());
        let counted = add_nodes(run, &AddNodes::numbered(FILL_PREFIX, count, fill.labels.clone())).await?;
        served = tokio::select! {
            served = await_all_served(run, &counted) => served?,
            Err(stop) = prompt_stragglers(run, &counted), if may_prompt => return Err(stop),
        };
    }
    if by_room {
        run.expect(Expectation::ServedIfRoom { nodes: select(run, None).unwrap_or_default() }).await?;
    }
    // Nodes past the expected count have names of their own, so that later steps can rely on the numbering.
    let (prefix, count) = (if fill.served.is_some() { "extra" } else { FILL_PREFIX }, fill.served.filter(|_| !by_room));
    let most = if count.is_some() { MOST_EXTRA } else { LARGEST_FILL };
    let more = add_until_full(run, &AddNodes::numbered(prefix, 1, fill.labels.clone()), most, by_room).await?;
    let (is_full, must_serve) = (more.len() < most, fill.served.is_none() && !fill.computed);
    served.extend(more);
    run.check(Expectation::Fill { served: served.clone(), count, is_full, must_serve })?;
    let in_force = || run.pool_state.pools().iter().map(|pool| pool.name.clone()).collect();
    check_source(run, &served, &if by_room && fill.from.0.is_empty() { in_force() } else { fill.from.0.clone() }, None)
}

/// Adds one node at a time, since each block that the target picks can change how many more fit. It tells those that
/// were served. With `by_room`, each must be while the world has room for it.
pub(in crate::runner) async fn add_until_full(
    run: &mut ScenarioRun,
    one: &AddNodes,
    most: usize,
    by_room: bool,
) -> Played<Vec<String>> {
    let mut served = Vec::new();
    while served.len() < most {
        let next = add_nodes(run, one).await?;
        if by_room {
            run.expect(Expectation::ServedIfRoom { nodes: next.clone() }).await?;
        }
        if !run.is_any_served_after_quiet(&next, Duration::ZERO).await? {
            delete_nodes(run, &next).await?;
            break;
        }
        served.extend(next);
    }
    Ok(served)
}

/// Whether a node finds the pool full for a moment is a race. A fill counts blocks, and leaves it to CORE-04 whether a
/// node that waits is tried again, so its nodes get one update, as from a kubelet.
async fn prompt_stragglers(run: &ScenarioRun, names: &[String]) -> Played {
    run.clock.sleep(run.recorder.now(), run.config.patience / 2).await?;
    for name in names.iter().filter(|name| !run.world(|world| world.nodes.is_served(name))) {
        prompt_node(run, name).await?;
    }
    Ok(())
}

/// A target whose pools were widened has more room than the scenario counts on. Before nodes are added that are to stay
/// unserved, others take that room, and later steps do not know of them.
pub(super) async fn use_up_spare_room(run: &mut ScenarioRun, add: &AddNodes) -> Played {
    let mut later = run.scenario.steps.iter().skip(run.steps_played).map(|written| &written.step);
    let next = later.find(|step| !matches!(step, Step::Nodes(NodeStep::UpdateNodes(_))));
    let is_to_wait = matches!(next, Some(Step::Expect(ExpectStep::Expect(Expect { is: NodeCondition::Unserved, .. }))));
    if is_to_wait && !is_plain(run) && run.world(|world| world.replicas.any_running() && world.is_unhindered()) {
        for name in
            add_until_full(run, &AddNodes::numbered("ballast", 1, add.labels.clone()), LARGEST_FILL, true).await?
        {
            run.node_names.forget(&name);
        }
    }
    Ok(())
}

pub(super) async fn churn(run: &mut ScenarioRun, churn: &Churn) -> Played {
    let mut nodes = VecDeque::from(select(run, churn.nodes.as_deref())?);
    for _ in 0..churn.rounds {
        let oldest: Vec<String> = nodes.drain(..churn.batch.min(nodes.len())).collect();
        let labels = Vec::from_iter(oldest.iter().filter_map(|name| labels_of(run, name)));
        delete_nodes(run, &oldest).await?;
        let mut newest = Vec::new();
        for alike in labels.chunk_by(PartialEq::eq) {
            newest.extend(add_nodes(run, &AddNodes::numbered(CHURN_PREFIX, alike.len(), alike[0].clone())).await?);
        }
        await_all_served(run, &newest).await?;
        nodes.extend(newest);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("no prefix for Node: late, as the pool is full", true)]
    #[case("cannot serve \"late\".", true)]
    #[case("no room for late.", true)]
    #[case("no room for late-1", false)]
    #[case("no room for late.example.com", false)]
    #[case("will try later", false)]
    fn a_message_names_a_node_by_a_whole_word(#[case] message: &str, #[case] is_named: bool) {
        assert_eq!(names_node(message, "late"), is_named);
    }
}
