//! The nodes that exist, the blocks that they hold, and what the scenario has asked of each.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Moment;
use crate::model::cidr::Cidr;
use crate::model::cidr_index::CidrIndex;
use crate::model::history::{Event, Micros, NodeState};
use crate::model::pool::Pool;
use crate::model::selector::Labels;
use crate::model::settings::Settings;

#[derive(Clone, Default)]
pub(crate) struct Nodes {
    live: HashMap<Moment, Node>,
    by_name: HashMap<String, Moment>,
    /// Nodes that the scenario is creating, and that the watch has not shown yet.
    announced: HashMap<String, Node>,
    /// The names of nodes that were deleted before they were served.
    left_unserved: HashSet<String>,
    /// What the scenario had asked of its nodes when etcd was copied, by UID.
    backed_up: HashMap<String, Asked>,
    held: CidrIndex,
}

#[derive(Clone, Default)]
pub(crate) struct Node {
    /// The record that first showed it.
    pub id: Moment,
    pub state: NodeState,
    pub asked: Asked,
    /// Whether the scenario created it.
    pub is_ours: bool,
    pub created: Micros,
    /// Whether the target was ready then, and free of faults.
    pub came_unhindered: bool,
    /// Whether an earlier node of its name was never served, so that a write for that one may land on this one.
    pub replaces_unserved: bool,
    /// Each set of labels that it had while it waited.
    pub label_sets: Vec<Labels>,
    /// The first blocks that it had, and when they appeared.
    pub first_blocks: Option<(Vec<String>, Micros)>,
    /// Those of its blocks that an earlier node of its name left behind.
    pub inherited: Vec<String>,
}

/// What the scenario has sent to a node.
#[derive(Clone, Default)]
pub(crate) struct Asked {
    pub labels: Labels,
    /// Those labels that no patch can have changed since.
    pub labels_to_keep: Labels,
    pub settings: Settings,
    pub finalizers: Vec<String>,
    pub presets: Vec<String>,
    pub deletion: bool,
}

/// What one record did to a node.
pub(crate) struct NodeChange {
    /// For a new node, only its name and UID.
    pub before: NodeState,
    pub inherited_before: Vec<String>,
    pub is_new: bool,
    pub is_first_service: bool,
    /// The node, if it no longer exists.
    pub gone: Option<Node>,
}

pub(crate) fn cidrs(texts: &[String]) -> impl Iterator<Item = Cidr> + Clone + '_ {
    texts.iter().filter_map(|text| Cidr::lenient(text)).map(|block| block.cidr)
}

impl Node {
    pub fn blocks(&self) -> impl Iterator<Item = Cidr> + Clone + '_ {
        cidrs(&self.state.blocks)
    }

    pub fn is_served(&self) -> bool {
        !self.state.blocks.is_empty()
    }

    /// Whether the scenario created it, and has given it no block.
    pub fn came_bare(&self) -> bool {
        self.is_ours && self.asked.presets.is_empty()
    }

    pub fn has_preset(&self, block: Cidr) -> bool {
        cidrs(&self.asked.presets).any(|preset| preset == block)
    }

    /// Whether the pool's selector has matched it at some time while it waited.
    pub fn was_selected_by(&self, pool: &Pool) -> bool {
        self.label_sets.iter().any(|labels| pool.selects(&self.state.name, labels))
    }

    /// Whether the scenario has deleted it, and no finalizer of the scenario's holds it.
    pub fn is_let_go(&self) -> bool {
        self.is_ours && self.asked.deletion && self.asked.finalizers.is_empty()
    }

    fn update(&mut self, state: &NodeState, now: Micros, is_new: bool) -> NodeChange {
        if !self.is_served() && self.label_sets.last() != Some(&state.labels) {
            self.label_sets.push(state.labels.clone());
        }
        let (before, inherited_before) = (std::mem::replace(&mut self.state, state.clone()), self.inherited.clone());
        if state.inherited {
            self.inherited.clone_from(&state.blocks);
        }
        self.inherited.retain(|block| state.blocks.contains(block));
        // An allocator may take back what an earlier node left behind, and serve this one anew.
        self.first_blocks.take_if(|_| before.inherited && before.blocks != state.blocks);
        let mut is_first_service = false;
        if self.first_blocks.is_none() && self.is_served() {
            let own = state.blocks.iter().filter(|block| state.inherited || !self.inherited.contains(block));
            self.first_blocks = Some((own.cloned().collect(), now));
            is_first_service = !state.inherited && self.blocks().any(|block| !self.has_preset(block));
        }
        NodeChange { before, inherited_before, is_new, is_first_service, gone: None }
    }
}

impl Nodes {
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.live.get(self.by_name.get(name)?)
    }

    pub fn all(&self) -> impl Iterator<Item = &Node> {
        self.live.values()
    }

    /// As spelled in the cluster.
    pub fn blocks(&self, name: &str) -> &[String] {
        self.get(name).map_or(&[], |node| &node.state.blocks)
    }

    pub fn is_served(&self, name: &str) -> bool {
        !self.blocks(name).is_empty()
    }

    pub fn served_among(&self, names: &[String]) -> Vec<String> {
        names.iter().filter(|name| self.is_served(name)).cloned().collect()
    }

    pub fn served_at(&self, name: &str) -> Option<Micros> {
        self.get(name)?.first_blocks.as_ref().map(|&(_, at)| at)
    }

    pub fn is_gone_or_terminating(&self, name: &str) -> bool {
        self.get(name).is_none_or(|node| node.state.terminating)
    }

    /// The held blocks that share an address with this one, and their nodes.
    pub fn overlapping(&self, block: Cidr) -> impl Iterator<Item = (Cidr, &Node)> {
        self.held.overlapping(block).map(|(held, id)| (held, &self.live[&id]))
    }

    pub(super) fn apply(&mut self, event: &Event, id: Moment, now: Micros, unhindered: bool) -> Option<NodeChange> {
        match event {
            Event::CreatingNode { name, labels, finalizers, blocks } => {
                let (labels, finalizers, presets) = (labels.clone(), finalizers.clone(), blocks.clone());
                let asked = Asked { labels_to_keep: labels.clone(), labels, finalizers, presets, ..Asked::default() };
                let node = Node { asked, is_ours: true, created: now, came_unhindered: unhindered, ..Node::default() };
                self.announced.insert(name.clone(), node);
            }
            Event::UpdatingNode { name, labels, blocks } => {
                let asked = self.asked(name)?;
                asked.presets.extend_from_slice(blocks);
                change(&mut asked.labels, labels);
                change(&mut asked.labels_to_keep, labels);
            }
            Event::SettingNode { name, settings } => match self.announced.get_mut(name) {
                Some(node) => change(&mut node.asked.settings, settings),
                None => change(&mut self.asked(name)?.settings, settings),
            },
            Event::PatchingNode { name } => {
                let asked = self.asked(name)?;
                (asked.labels_to_keep, asked.settings) = Default::default();
            }
            Event::DeletingNode { name } => self.asked(name)?.deletion = true,
            Event::FinalizingNode { name } => self.asked(name)?.finalizers.clear(),
            Event::BackingUpEtcd => {
                let ours = self.all().filter(|node| node.is_ours);
                self.backed_up = ours.map(|node| (node.state.uid.clone(), node.asked.clone())).collect();
            }
            Event::RestoringEtcd => {
                self.live.values_mut().for_each(|node| node.asked = Asked { deletion: true, ..Asked::default() });
            }
            // The new target's watch does not show them.
            Event::TargetSwitched { .. } => self.live.values_mut().for_each(|node| node.asked.settings.clear()),
            Event::Node(state) => return self.show(state, id, now),
            Event::NodeGone { uid, name } if self.get(name)?.state.uid == *uid => return self.remove(name),
            _ => {}
        }
        None
    }

    fn asked(&mut self, name: &str) -> Option<&mut Asked> {
        self.live.get_mut(self.by_name.get(name)?).map(|node| &mut node.asked)
    }

    fn show(&mut self, state: &NodeState, id: Moment, now: Micros) -> Option<NodeChange> {
        let NodeState { uid, name, blocks, .. } = state;
        let is_new = self.get(name).is_none_or(|node| node.state.uid != *uid);
        if is_new {
            self.remove(name);
            // One that was not announced came back from a copy, or with the cluster, the target's objects or a Rust test.
            let mut node = self.announced.remove(name).unwrap_or_else(|| {
                let restored = self.backed_up.get(uid);
                let asked = restored.cloned().unwrap_or(Asked { deletion: true, ..Asked::default() });
                let asked = Asked { presets: blocks.clone(), ..asked };
                Node { asked, is_ours: restored.is_some(), ..Node::default() }
            });
            node.replaces_unserved = self.left_unserved.remove(name) && node.asked.presets.is_empty();
            (node.id, node.state.uid, node.state.name) = (id, uid.clone(), name.clone());
            self.by_name.insert(name.clone(), id);
            self.live.insert(id, node);
        }
        let node = self.live.get_mut(self.by_name.get(name)?)?;
        if node.state.blocks != *blocks {
            node.blocks().for_each(|block| self.held.remove(block, node.id));
            cidrs(blocks).for_each(|block| self.held.insert(block, node.id));
        }
        Some(node.update(state, now, is_new))
    }

    fn remove(&mut self, name: &str) -> Option<NodeChange> {
        let node = self.live.remove(&self.by_name.remove(name)?)?;
        node.blocks().for_each(|block| self.held.remove(block, node.id));
        self.left_unserved.extend((!node.is_served()).then(|| name.to_owned()));
        let (before, inherited_before) = Default::default();
        Some(NodeChange { before, inherited_before, is_new: false, is_first_service: false, gone: Some(node) })
    }
}

fn change(values: &mut BTreeMap<String, String>, changes: &BTreeMap<String, Option<String>>) {
    for (key, value) in changes {
        match value {
            Some(value) => values.insert(key.clone(), value.clone()),
            None => values.remove(key),
        };
    }
}
