//! Steps that change nodes.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{StepFamily, one};
use crate::model::cidr::Cidr;
use crate::model::history::Event;
use crate::model::selector::Labels;
use crate::model::settings::{Changes, ConditionStatus, LifeStage, Taint};
use crate::model::world::{World, cidrs};
use crate::spec::scenario::{
    CAME_WHILE_DOWN, Checked, Need, NodeNames, Validator, check_finalizer, check_label, check_name, one_a_family,
};
use crate::spec::yaml::{Node, Problem, Problems};

/// Nodes that one scenario may create, and repeats of one update.
const MOST_NODES: usize = 200_000;
pub(crate) const CHURN_PREFIX: &str = "churn";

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
    /// Deletes a node, and gives its blocks to one that waits, as another party would.
    MoveBlocks(MoveBlocks),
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
    pub fn changes(&self) -> Changes {
        let Self { state, annotations, taints, unschedulable, conditions, addresses, .. } = self.clone();
        let annotations = annotations.into_iter().map(|(key, value)| (key, Some(value))).collect();
        Changes { annotations, taints, unschedulable, conditions, addresses }.at(state)
    }

    pub fn numbered(prefix: &str, count: usize, labels: Labels) -> Self {
        Self { count: Some(count), prefix: Some(prefix.into()), labels, ..Self::default() }
    }

    /// The names that it stands for.
    pub fn names(&self, names: &mut NodeNames, world: &World) -> Vec<String> {
        match self.count {
            Some(count) => (0..count).map(|_| names.next(world, self.prefix.as_deref().unwrap_or("node"))).collect(),
            None => self.names.iter().map(|name| names.full_name(name)).collect(),
        }
    }

    pub fn creation(&self, name: &str) -> Event {
        let (labels, finalizers, blocks) = (self.labels.clone(), self.finalizers.clone(), self.blocks.clone());
        Event::CreatingNode { name: name.into(), labels, finalizers, blocks }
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

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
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
    pub fn changes(&self) -> Changes {
        let Self { state, annotations, taints, unschedulable, conditions, addresses, .. } = self.clone();
        Changes { annotations, taints, unschedulable, conditions, addresses }.at(state)
    }

    pub fn of(&self, name: String) -> Event {
        Event::UpdatingNode { name, labels: self.labels.clone(), blocks: self.blocks.clone() }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MoveBlocks {
    pub from: String,
    pub to: String,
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
    fn validate(&self, validator: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::AddNodes(add) => check_added(validator, add, place),
            Self::UpdateNodes(update) => check_update(validator, update, place),
            Self::DeleteNodes(nodes) => each_node(validator, nodes, place, |name| Event::DeletingNode { name }),
            Self::FinalizeNodes(nodes) => each_node(validator, nodes, place, |name| Event::FinalizingNode { name }),
            Self::MoveBlocks(MoveBlocks { from, to }) => {
                validator.needs.add(Need::PresetBlocks);
                each_node(validator, std::slice::from_ref(from), place, |name| Event::DeletingNode { name })?;
                validator.select(Some(std::slice::from_ref(to)), place).map(drop)
            }
            Self::Churn(churn) => check_churn(validator, churn, place),
        }
    }
}

fn each_node(
    validator: &mut Validator,
    patterns: &[String],
    place: &Node,
    change: impl Fn(String) -> Event,
) -> Checked {
    validator.select(Some(patterns), place)?.into_iter().for_each(|name| validator.forecast.plan(change(name)));
    Ok(())
}

pub fn check_added(validator: &mut Validator, add: &AddNodes, place: &Node) -> Checked {
    if add.names.is_empty() == add.count.is_none() || (add.prefix.is_some() && add.count.is_none()) {
        return Err(Problem::new("it is unclear which nodes to add").help("give `names`, or `count` and `prefix`"));
    }
    within_limit(validator, add.count.unwrap_or(add.names.len()))?;
    validator.expand(
        add.count.unwrap_or(add.names.len()),
        1 + add.labels.len() + add.finalizers.len() + add.changes().to_keep().len(),
    )?;
    check_changes(validator, &add.changes(), place)?;
    let mut checked = check_blocks(validator, &add.blocks, place);
    for name in add.names(&mut validator.node_names, &validator.forecast.world) {
        if validator.forecast.world.nodes.get(&name).is_some() {
            let help = "delete it first, and finalize it if it has finalizers";
            checked = checked.and(Err(place.find(&name).problem(format!("node `{name}` exists already")).help(help)));
        }
        checked = checked.and_then(|()| check_name("node", &name, place));
        if !validator.running && add.blocks.is_empty() {
            validator.define(CAME_WHILE_DOWN, &name);
        }
        validator.node_names.add(&name);
        validator.forecast.plan(add.creation(&name));
    }
    add.labels.iter().try_for_each(|(key, value)| check_label(key, value, place))?;
    add.finalizers.iter().try_for_each(|finalizer| check_finalizer(finalizer, place))?;
    checked
}

fn check_update(validator: &mut Validator, update: &UpdateNodes, place: &Node) -> Checked {
    if !(1..=MOST_NODES).contains(&update.times) {
        return Err(Problem::new("`times` is out of range").help(format!("use 1 to {MOST_NODES}")));
    }
    let names = validator.select(Some(&update.nodes), place)?;
    validator.expand(names.len(), update.labels.len() + update.changes().to_keep().len())?;
    check_changes(validator, &update.changes(), place)?;
    if !update.blocks.is_empty() {
        validator.forget(CAME_WHILE_DOWN, &names);
    }
    each_node(validator, &update.nodes, place, |name| update.of(name))?;
    let mut labels = update.labels.iter();
    labels.try_for_each(|(key, value)| check_label(key, value.as_deref().unwrap_or_default(), place))?;
    check_blocks(validator, &update.blocks, place)
}

fn check_churn(validator: &mut Validator, churn: &Churn, place: &Node) -> Checked {
    validator.must_be_running()?;
    let mut nodes = VecDeque::from(validator.select(churn.nodes.as_deref(), place)?);
    if !(1..=nodes.len()).contains(&churn.batch) || churn.rounds == 0 {
        let help = format!("use one round or more, and a `batch` from 1 to {}, the number of nodes", nodes.len());
        return Err(Problem::new("this churn cannot be done").help(help));
    }
    let count = churn.batch.saturating_mul(churn.rounds);
    within_limit(validator, count)?;
    validator.expand(count, 1)?;
    let add = AddNodes::numbered(CHURN_PREFIX, count, Default::default());
    for name in add.names(&mut validator.node_names, &validator.forecast.world) {
        validator.node_names.add(&name);
        validator.forecast.plan(add.creation(&name));
        nodes.push_back(name);
    }
    nodes.drain(..count).for_each(|name| validator.forecast.plan(Event::DeletingNode { name }));
    Ok(())
}

fn within_limit(validator: &Validator, more: usize) -> Checked {
    if validator.node_names.added().saturating_add(more) > MOST_NODES {
        return Err(Problem::new(format!("a scenario may create at most {MOST_NODES} nodes")).help("use fewer"));
    }
    Ok(())
}

fn check_blocks(validator: &mut Validator, blocks: &[String], place: &Node) -> Checked {
    validator.needs.add_if(!blocks.is_empty(), Need::PresetBlocks);
    // A target of either family has one of a pair to look after, and must live with the other.
    validator.needs.of_ranges(cidrs(blocks).filter(|_| blocks.len() == 1));
    let read = |text: &String| {
        let malformed =
            || place.find(text).problem(format!("{text:?} is not a CIDR")).help("write it like 10.60.1.0/24");
        Cidr::lenient(text).map(|block| block.cidr).ok_or_else(malformed)
    };
    one_a_family(&blocks.iter().map(read).collect::<Checked<Vec<_>>>()?, place)
}

fn check_changes(validator: &mut Validator, changes: &Changes, place: &Node) -> Checked {
    // An address may lie in a pool, and take a block out of it.
    validator.is_open_ended |= changes.addresses.is_some();
    changes.annotations.keys().try_for_each(|key| check_label(key, "", place))?;
    changes.taints.iter().try_for_each(|taint| check_label(&taint.key, &taint.value, place))
}
