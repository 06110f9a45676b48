//! Steps that change nodes. Each returns once the harness's own watch has shown its effect, so that the history has
//! the order in which things really happened.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::net::IpAddr;

use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Patch, PatchParams};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::expect::await_served;
use super::node_life::{attend_to, change_node, check_changes};
use super::node_maker::NodeMaker;
use super::room::{await_served_if_room, has_own_capacity};
use super::{StepFamily, one};
use crate::cluster::api::{self, ApiContext, overlay};
use crate::model::cidr::Cidr;
use crate::model::duration::Period;
use crate::model::error::{Error, Result};
use crate::model::history::Event;
use crate::model::selector::Labels;
use crate::model::settings::{Changes, ConditionStatus, LifeStage, Taint};
use crate::runner::agents::NodeAgent;
use crate::runner::observer::version_of;
use crate::runner::{CONCURRENT_REQUESTS, Played, ScenarioRun, Stop};
use crate::spec::scenario::{
    CAME_WHILE_DOWN, Checked, ExpectedNodes, Need, Needs, Validator, check_finalizer, check_label, check_name,
    one_a_family,
};
use crate::spec::target::NodeSetting;
use crate::spec::yaml::{Node, Problem, Problems};

/// Nodes that one scenario may create, and repeats of one update.
const MOST_NODES: usize = 200_000;
const CHURN_PREFIX: &str = "churn";
const TOUCH: &str = "ipamcheck/updates";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum NodeStep {
    /// Creates nodes: a list of names, a count, or a map with more to say.
    AddNodes(
        #[serde(deserialize_with = "names_count_or_fields")]
        #[schemars(with = "AddNodesForms")]
        AddNodes,
    ),
    /// Changes nodes, as another party would.
    UpdateNodes(UpdateNodes),
    /// Deletes nodes. One with a finalizer stays, and holds its blocks.
    DeleteNodes(Vec<String>),
    /// Removes the scenario's finalizers from nodes.
    FinalizeNodes(Vec<String>),
    /// Replaces nodes, a batch at a time.
    Churn(Churn),
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AddNodes {
    pub names: Vec<String>,
    pub count: Option<usize>,
    pub prefix: Option<String>,
    pub labels: Labels,
    pub finalizers: Vec<String>,
    /// Preset `podCIDRs`, spelled as written.
    pub blocks: Vec<String>,
    pub state: Option<LifeStage>,
    pub annotations: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub unschedulable: Option<bool>,
    pub conditions: BTreeMap<String, ConditionStatus>,
    pub addresses: Option<Vec<IpAddr>>,
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// Leaves out what a kubelet would give a node.
    pub bare: bool,
}

impl AddNodes {
    pub(super) fn changes(&self) -> Changes {
        let Self { state, annotations, taints, unschedulable, conditions, addresses, .. } = self.clone();
        let annotations = annotations.into_iter().map(|(key, value)| (key, Some(value))).collect();
        Changes { annotations, taints, unschedulable, conditions, addresses }.at(state)
    }

    pub fn numbered(prefix: &str, count: usize, labels: Labels) -> Self {
        Self { count: Some(count), prefix: Some(prefix.into()), labels, ..Self::default() }
    }

    /// The names that it stands for.
    fn names(&self, expected: &mut ExpectedNodes) -> Vec<String> {
        match self.count {
            Some(count) => (0..count).map(|_| expected.next_name(self.prefix.as_deref().unwrap_or("node"))).collect(),
            None => self.names.iter().map(|name| expected.full_name(name)).collect(),
        }
    }
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only lends its schema to `addNodes`")]
enum AddNodesForms {
    Names(Vec<String>),
    Count(usize),
    Fields(Box<AddNodes>),
}

// An untagged enum would lose both the place of an error and the spelling of a name such as `1.10`.
fn names_count_or_fields<'de, D: Deserializer<'de>>(deserializer: D) -> Result<AddNodes, D::Error> {
    struct Forms;

    impl<'de> Visitor<'de> for Forms {
        type Value = AddNodes;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of names, a count or a map\nwrite `addNodes: [a, b]` or `addNodes: 3`")
        }

        fn visit_i64<E: de::Error>(self, count: i64) -> Result<AddNodes, E> {
            self.visit_str(&count.to_string())
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<AddNodes, E> {
            let count = text.parse().map_err(|_| E::invalid_value(de::Unexpected::Other(text), &self))?;
            Ok(AddNodes { count: Some(count), ..AddNodes::default() })
        }

        fn visit_seq<A: SeqAccess<'de>>(self, names: A) -> Result<AddNodes, A::Error> {
            Ok(AddNodes { names: Vec::deserialize(SeqAccessDeserializer::new(names))?, ..AddNodes::default() })
        }

        fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<AddNodes, A::Error> {
            AddNodes::deserialize(MapAccessDeserializer::new(fields))
        }
    }

    deserializer.deserialize_any(Forms)
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpdateNodes {
    pub nodes: Vec<String>,
    /// `null` removes a label.
    #[serde(default)]
    pub labels: BTreeMap<String, Option<String>>,
    #[serde(default)]
    pub blocks: Vec<String>,
    #[serde(default = "one")]
    pub times: usize,
    pub state: Option<LifeStage>,
    /// `null` removes one.
    #[serde(default)]
    pub annotations: BTreeMap<String, Option<String>>,
    #[serde(default)]
    pub taints: Vec<Taint>,
    pub unschedulable: Option<bool>,
    #[serde(default)]
    pub conditions: BTreeMap<String, ConditionStatus>,
    pub addresses: Option<Vec<IpAddr>>,
}

impl UpdateNodes {
    pub(super) fn changes(&self) -> Changes {
        let Self { state, annotations, taints, unschedulable, conditions, addresses, .. } = self.clone();
        Changes { annotations, taints, unschedulable, conditions, addresses }.at(state)
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Churn {
    /// Default: all.
    pub nodes: Option<Vec<String>>,
    #[serde(default = "one")]
    pub batch: usize,
    pub rounds: usize,
}

impl StepFamily for NodeStep {
    fn needs(&self, needs: &mut Needs) {
        match self {
            Self::AddNodes(AddNodes { blocks, .. }) | Self::UpdateNodes(UpdateNodes { blocks, .. }) => {
                needs.add_if(!blocks.is_empty(), Need::PresetBlocks);
                needs.of_ranges(blocks.iter().filter_map(|text| Cidr::lenient(text)).map(|block| block.cidr));
            }
            Self::DeleteNodes(_) | Self::FinalizeNodes(_) | Self::Churn(_) => {}
        }
    }

    fn validate(&self, paper: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::AddNodes(add) => check_added(paper, add, place),
            Self::UpdateNodes(update) => check_update(paper, update, place),
            Self::DeleteNodes(nodes) => each_node(paper, nodes, place, ExpectedNodes::delete),
            Self::FinalizeNodes(nodes) => each_node(paper, nodes, place, ExpectedNodes::finalize),
            Self::Churn(churn) => check_churn(paper, churn, place),
        }
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        match self {
            Self::AddNodes(add) => add_nodes(run, add).await.map(drop),
            Self::UpdateNodes(update) => update_nodes(run, update).await,
            Self::DeleteNodes(nodes) => delete_nodes(run, &select(run, Some(nodes))?).await,
            Self::FinalizeNodes(nodes) => finalize_nodes(run, &select(run, Some(nodes))?).await,
            Self::Churn(step) => churn(run, step).await,
        }
    }
}

fn each_node(
    paper: &mut Validator,
    patterns: &[String],
    place: &Node,
    change: impl Fn(&mut ExpectedNodes, &str),
) -> Checked {
    paper.select(Some(patterns), place)?.iter().for_each(|name| change(&mut paper.expected, name));
    Ok(())
}

pub(super) fn check_added(paper: &mut Validator, add: &AddNodes, place: &Node) -> Checked {
    if add.names.is_empty() == add.count.is_none() || (add.prefix.is_some() && add.count.is_none()) {
        return Err(Problem::new("it is unclear which nodes to add").help("give `names`, or `count` and `prefix`"));
    }
    within_limit(paper, add.count.unwrap_or(add.names.len()))?;
    paper.expand(
        add.count.unwrap_or(add.names.len()),
        1 + add.labels.len() + add.finalizers.len() + add.changes().to_keep().len(),
    )?;
    check_changes(paper, &add.changes(), place)?;
    let mut checked = check_blocks(&add.blocks, place);
    for name in add.names(&mut paper.expected) {
        if paper.expected.get(&name).is_some() {
            let help = "delete it first, and finalize it if it has finalizers";
            checked = checked.and(Err(place.find(&name).problem(format!("node `{name}` exists already")).help(help)));
        }
        checked = checked.and_then(|()| check_name("node", &name, place));
        if !paper.running && add.blocks.is_empty() {
            paper.define(CAME_WHILE_DOWN, &name);
        }
        paper.expected.add(&name, &add.labels, &add.finalizers);
    }
    add.labels.iter().try_for_each(|(key, value)| check_label(key, value, place))?;
    add.finalizers.iter().try_for_each(|finalizer| check_finalizer(finalizer, place))?;
    checked
}

fn check_update(paper: &mut Validator, update: &UpdateNodes, place: &Node) -> Checked {
    if !(1..=MOST_NODES).contains(&update.times) {
        return Err(Problem::new("`times` is out of range").help(format!("use 1 to {MOST_NODES}")));
    }
    let names = paper.select(Some(&update.nodes), place)?;
    paper.expand(names.len(), update.labels.len() + update.changes().to_keep().len())?;
    check_changes(paper, &update.changes(), place)?;
    if !update.blocks.is_empty() {
        paper.forget(CAME_WHILE_DOWN, &names);
    }
    each_node(paper, &update.nodes, place, |expected, name| expected.relabel(name, &update.labels))?;
    let mut labels = update.labels.iter();
    labels.try_for_each(|(key, value)| check_label(key, value.as_deref().unwrap_or_default(), place))?;
    check_blocks(&update.blocks, place)
}

fn check_churn(paper: &mut Validator, churn: &Churn, place: &Node) -> Checked {
    paper.must_be_running()?;
    let mut nodes = VecDeque::from(paper.select(churn.nodes.as_deref(), place)?);
    if !(1..=nodes.len()).contains(&churn.batch) || churn.rounds == 0 {
        let help = format!("use one round or more, and a `batch` from 1 to {}, the number of nodes", nodes.len());
        return Err(Problem::new("this churn cannot be done").help(help));
    }
    let count = churn.batch.saturating_mul(churn.rounds);
    within_limit(paper, count)?;
    paper.expand(count, 1)?;
    let add = AddNodes::numbered(CHURN_PREFIX, count, Default::default());
    for name in add.names(&mut paper.expected) {
        paper.expected.add(&name, &add.labels, &add.finalizers);
        nodes.push_back(name);
    }
    nodes.drain(..count).for_each(|name| paper.expected.delete(&name));
    Ok(())
}

fn within_limit(paper: &Validator, more: usize) -> Checked {
    if paper.expected.added().saturating_add(more) > MOST_NODES {
        return Err(Problem::new(format!("a scenario may create at most {MOST_NODES} nodes")).help("use fewer"));
    }
    Ok(())
}

fn check_blocks(blocks: &[String], place: &Node) -> Checked {
    let read = |text: &String| {
        let malformed =
            || place.find(text).problem(format!("{text:?} is not a CIDR")).help("write it like 10.60.1.0/24");
        Cidr::lenient(text).map(|block| block.cidr).ok_or_else(malformed)
    };
    one_a_family(&blocks.iter().map(read).collect::<Checked<Vec<_>>>()?, place)
}

pub(super) fn select(run: &ScenarioRun, patterns: Option<&[String]>) -> Result<Vec<String>> {
    run.expected.select(patterns).map_err(|problem| Error::usage(problem.message))
}

pub(super) async fn add_nodes(run: &mut ScenarioRun, add: &AddNodes) -> Played<Vec<String>> {
    let names = add.names(&mut run.expected);
    let is_up = run.replicas.count() == 0 || !run.replicas.running().is_empty();
    let unhindered = is_up && !run.proxy.read(|state| state.is_faulty());
    // A finalizer of the target's may still hold a namesake. One that the target is kept from removing is forced off.
    for name in names.iter().filter(|_| !unhindered) {
        if run.observer.read(|view| view.nodes.get(name).is_some_and(|seen| seen.state.terminating)) {
            api::strip_finalizers(&run.prepared.discovery.nodes(), name).await?;
        }
    }
    let namesakes_gone = run.observer.until(|view| names.iter().all(|name| !view.nodes.contains_key(name)));
    timeout(run.config.patience, namesakes_gone).await.map_err(|_| {
        Stop::Unmet(format!("a deleted node of the same name was still there after {}", Period(run.config.patience)))
    })?;

    // The wait for a standby to take over says nothing of how fast the target serves.
    let is_whole = run.replicas.running().len() == run.replicas.count() && run.replicas.paused().is_empty();
    let (maker, first_number, changes) = (NodeMaker::of(run), run.expected.added(), add.changes());
    for name in &names {
        attend_to(run, name, &changes);
        run.expected.add(name, &add.labels, &add.finalizers);
        run.pace.note_arrival(name, unhindered && is_whole, !add.blocks.is_empty());
        run.made.note_node(name);
    }
    let at_once = if add.count.is_some() { CONCURRENT_REQUESTS } else { 1 };
    let creations: Vec<_> =
        names.iter().zip(first_number..).map(|(name, number)| maker.create(name, number, add)).collect();
    let versions: Vec<u64> = stream::iter(creations).buffer_unordered(at_once).try_collect().await?;
    run.watch_reaches(versions.into_iter().max().unwrap_or_default()).await?;
    // The target may take back what a namesake left behind, and serve the node anew.
    if run.observer.read(|view| names.iter().any(|it| view.nodes.get(it).is_some_and(|it| it.state.inherited))) {
        run.stay_quiet().await;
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
    let first = |name: &String| run.observer.read(|view| Some(view.nodes.get(name)?.served.clone()?.0));
    match names.iter().find(|name| first(name).is_none_or(|first| first.iter().any(|it| !blocks.contains(it)))) {
        Some(name) => Err(Stop::Doubt(format!(
            "node {name} did not get its preset blocks: the target was faster, or `blocks.preset` misses the store"
        ))),
        None => Ok(()),
    }
}

/// Presets the blocks of a node that exists, and returns the part that belongs in the Node itself.
async fn preset(run: &ScenarioRun, name: &str, blocks: &[String]) -> Result<Value> {
    let uid = run.observer.read(|view| view.nodes.get(name).map(|seen| seen.state.uid.clone())).unwrap_or_default();
    run.node_objects.preset(NodeSetting { name, uid: &uid, blocks, pool: run.pool_state.in_force().first() }).await
}

async fn update_nodes(run: &mut ScenarioRun, update: &UpdateNodes) -> Played {
    let UpdateNodes { labels, blocks, .. } = update;
    for name in select(run, Some(&update.nodes))? {
        run.expected.relabel(&name, labels);
        if !blocks.is_empty() {
            run.pace.note_preset(&name);
        }
        run.recorder.record(Event::UpdatingNode { name: name.clone(), labels: labels.clone(), blocks: blocks.clone() });
        change_node(run, &name, &update.changes()).await?;
        let own_part = preset(run, &name, blocks).await?;
        for time in 0..update.times {
            let mut patch =
                json!({"metadata": {"labels": labels, "annotations": {TOUCH: format!("{}.{time}", run.pace.epoch())}}});
            overlay(&mut patch, own_part.clone());
            let patched = api::merge(&run.prepared.discovery.nodes(), &name, &patch).await;
            if !blocks.is_empty() && patched.as_ref().is_err_and(|error| api::invalid(error).is_some()) {
                return Err(Stop::Doubt(format!("node {name} was served before the scenario could set its block")));
            }
            run.watch_reaches(version_of(&patched.api(format_args!("update node {name}"))?)).await?;
        }
        check_presets(run, std::slice::from_ref(&name), blocks).await?;
    }
    Ok(())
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
        run.expected.delete(name);
        run.recorder.record(Event::DeletingNode { name: name.clone() });
    }
    tell_agents(run, names, |agent, name| agent.node_leaving(name)).await?;
    let nodes = run.prepared.discovery.nodes();
    let deletions: Vec<_> = names.iter().map(|name| api::delete(&nodes, name)).collect();
    stream::iter(deletions).buffered(CONCURRENT_REQUESTS).try_collect::<Vec<_>>().await?;
    let going =
        run.observer.until(|view| names.iter().all(|it| view.nodes.get(it).is_none_or(|it| it.state.terminating)));
    run.cluster_does("report the deletion of a node", going).await?;
    tell_agents(run, names, |agent, name| agent.node_gone(name)).await
}

/// Does this for those of the nodes that no finalizer of the scenario's holds.
async fn tell_agents(
    run: &ScenarioRun,
    names: &[String],
    tell: for<'a> fn(&'a dyn NodeAgent, &'a str) -> BoxFuture<'a, Result<()>>,
) -> Played {
    for name in names.iter().filter(|name| run.expected.get(name).is_none()) {
        for agent in run.agents() {
            tell(&*agent, name).await?;
        }
    }
    Ok(())
}

async fn finalize_nodes(run: &mut ScenarioRun, names: &[String]) -> Played {
    for name in names {
        let ours = run.expected.get(name).map(|member| member.finalizers.clone()).unwrap_or_default();
        run.expected.finalize(name);
        run.recorder.record(Event::FinalizingNode { name: name.clone() });
        tell_agents(run, std::slice::from_ref(name), |agent, name| agent.node_leaving(name)).await?;
        let patch = Patch::Strategic(json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ours}}));
        let patched = run.prepared.discovery.nodes().patch(name, &PatchParams::default(), &patch).await;
        patched.api(format_args!("finalize node {name}"))?;
        let removed = run.observer.until(|view| {
            view.nodes.get(name).is_none_or(|seen| !seen.state.finalizers.iter().any(|each| ours.contains(each)))
        });
        run.cluster_does("report the removal of a finalizer", removed).await?;
    }
    tell_agents(run, names, |agent, name| agent.node_gone(name)).await
}

async fn churn(run: &mut ScenarioRun, churn: &Churn) -> Played {
    let mut nodes = VecDeque::from(select(run, churn.nodes.as_deref())?);
    for _ in 0..churn.rounds {
        let oldest: Vec<String> = nodes.drain(..churn.batch.min(nodes.len())).collect();
        let labels: Vec<_> =
            oldest.iter().filter_map(|name| run.expected.get(name)).map(|it| it.labels.clone()).collect();
        delete_nodes(run, &oldest).await?;
        let mut newest = Vec::new();
        for alike in labels.chunk_by(PartialEq::eq) {
            newest.extend(add_nodes(run, &AddNodes::numbered(CHURN_PREFIX, alike.len(), alike[0].clone())).await?);
        }
        if has_own_capacity(run) {
            await_served_if_room(run, &newest).await?
        } else {
            await_served(run, &newest).await?
        }
        nodes.extend(newest);
    }
    Ok(())
}
