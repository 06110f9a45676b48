//! Who holds which addresses (INV-01), whether each block was lawful, and what the scenario set (INV-05).

use std::collections::{BTreeMap, HashMap, HashSet};

use super::rules::{Applicant, Rules};
use super::{Findings, IN_SERVICE_RANGE, OVERLAP, UNLAWFUL_BLOCK, VANDALISM};
use crate::model::cidr::Cidr;
use crate::model::cidr_index::CidrIndex;
use crate::model::history::{Event, Header, NodeState};
use crate::model::selector::Labels;
use crate::model::settings::spell_setting;

pub(super) struct Nodes {
    /// The names that the target has written to, where its writes can be seen. A late write can hit a namesake.
    written: Option<HashSet<String>>,
    blocks_stay: bool,
    /// Existing nodes, by the index of the record that first showed them.
    live: HashMap<usize, Holder>,
    by_uid: HashMap<String, usize>,
    /// Requests name nodes, and not their UIDs.
    by_name: HashMap<String, usize>,
    /// What was asked for nodes that the watch has not shown yet.
    announced: HashMap<String, Asked>,
    /// The names of nodes that went before they were served.
    left_unserved: HashSet<String>,
    held: CidrIndex,
}

struct Holder {
    uid: String,
    name: String,
    label_sets: Vec<Labels>,
    blocks: Vec<String>,
    /// Those of them that a namesake left behind.
    inherited: Vec<String>,
    /// Whether its first blocks may have been meant for a namesake, and have yet to be taken back.
    may_be_mistaken: bool,
    asked: Asked,
}

/// What the scenario has sent to a node.
#[derive(Default)]
struct Asked {
    labels: Kept,
    settings: Kept,
    finalizers: Vec<String>,
    planted: Vec<String>,
    deletion: bool,
}

/// Values that must stay once the node has been seen with them, and whether it has.
#[derive(Default)]
struct Kept(BTreeMap<String, (String, bool)>);

impl Kept {
    fn change(&mut self, changes: &BTreeMap<String, Option<String>>) {
        for (key, value) in changes {
            match value {
                Some(value) => self.0.insert(key.clone(), (value.clone(), false)),
                None => self.0.remove(key),
            };
        }
    }

    /// Those that were there at the last look, and are not now.
    fn lost<'a>(&'a mut self, now: &'a BTreeMap<String, String>) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.iter_mut().filter_map(|(key, (value, seen))| {
            let present = now.get(key) == Some(value);
            (std::mem::replace(seen, present) && !present).then_some((key.as_str(), value.as_str()))
        })
    }
}

impl Nodes {
    pub fn new(header: &Header) -> Self {
        Self {
            written: header.writes_visible.then(HashSet::new),
            blocks_stay: header.blocks_stay,
            live: HashMap::new(),
            by_uid: HashMap::new(),
            by_name: HashMap::new(),
            announced: HashMap::new(),
            left_unserved: HashSet::new(),
            held: CidrIndex::default(),
        }
    }

    pub fn observe(&mut self, event: &Event, rules: &Rules, findings: &mut Findings) {
        match event {
            Event::CreatingNode { name, labels, finalizers, blocks } => {
                let labels = Kept(labels.iter().map(|(key, value)| (key.clone(), (value.clone(), false))).collect());
                let asked =
                    Asked { labels, finalizers: finalizers.clone(), planted: blocks.clone(), ..Asked::default() };
                self.announced.insert(name.clone(), asked);
            }
            Event::UpdatingNode { name, labels, blocks } => self.ask(name, |asked| {
                asked.planted.extend_from_slice(blocks);
                asked.labels.change(labels);
            }),
            Event::SettingNode { name, settings } => match self.announced.get_mut(name) {
                Some(asked) => asked.settings.change(settings),
                None => self.ask(name, |asked| asked.settings.change(settings)),
            },
            Event::PatchingNode { name } => self.ask(name, |asked| (asked.labels, asked.settings) = Default::default()),
            Event::RestoringEtcd => {
                self.live.values_mut().for_each(|holder| holder.asked = Asked { deletion: true, ..Asked::default() });
            }
            Event::DeletingNode { name } => self.ask(name, |asked| asked.deletion = true),
            Event::FinalizingNode { name } => self.ask(name, |asked| asked.finalizers.clear()),
            Event::Request { verb, resource, name: Some(name), .. } if verb.writes() && resource == "nodes" => {
                if let Some(written) = &mut self.written {
                    written.insert(name.clone());
                }
            }
            Event::TargetSwitched { writes_visible, .. } => {
                self.written.take_if(|_| !writes_visible);
                // The new target may keep its blocks elsewhere.
                self.blocks_stay = false;
                self.live.values_mut().for_each(|holder| holder.asked.settings = Kept::default());
            }
            Event::UnreadableClaim { .. } => findings.violate(UNLAWFUL_BLOCK, event.to_string(), &[]),
            Event::Node(node) => self.seen(node, rules, findings),
            Event::NodeGone { uid, .. } => self.gone(uid, findings),
            _ => {}
        }
    }

    fn ask(&mut self, name: &str, change: impl FnOnce(&mut Asked)) {
        if let Some(holder) = self.by_name.get(name).and_then(|id| self.live.get_mut(id)) {
            change(&mut holder.asked);
        }
    }

    fn seen(&mut self, node: &NodeState, rules: &Rules, findings: &mut Findings) {
        let id = self.by_uid.get(&node.uid).copied().unwrap_or_else(|| self.admit(node, findings.now));
        let Some(holder) = self.live.get_mut(&id) else { return };
        if holder.blocks.is_empty() && holder.label_sets.last() != Some(&node.labels) {
            holder.label_sets.push(node.labels.clone());
        }
        holder.check_untouched(node, findings);
        if self.blocks_stay {
            holder.check_blocks_kept(node, findings);
        }
        if node.inherited {
            holder.inherited.clone_from(&node.blocks);
        }
        holder.inherited.retain(|block| node.blocks.contains(block));
        if holder.blocks == node.blocks {
            return;
        }
        let before = std::mem::replace(&mut holder.blocks, node.blocks.clone());
        cidrs(&before).for_each(|block| self.held.remove(block, id));
        for text in node.blocks.iter().filter(|text| !before.contains(text)) {
            self.check_new_block(id, text, node.inherited, rules, findings);
        }
        cidrs(&node.blocks).for_each(|block| self.held.insert(block, id));
    }

    fn admit(&mut self, node: &NodeState, id: usize) -> usize {
        // A node that the scenario did not announce came with the cluster, the target's objects or a Rust test.
        let bystander = || Asked { planted: node.blocks.clone(), deletion: true, ..Asked::default() };
        let asked = self.announced.remove(&node.name).unwrap_or_else(bystander);
        let (uid, name) = (node.uid.clone(), node.name.clone());
        self.by_uid.insert(uid.clone(), id);
        self.by_name.insert(name.clone(), id);
        let may_be_mistaken = self.left_unserved.remove(&name) && asked.planted.is_empty();
        let (label_sets, blocks, inherited) = Default::default();
        self.live.insert(id, Holder { uid, name, label_sets, blocks, inherited, may_be_mistaken, asked });
        id
    }

    fn check_new_block(&self, id: usize, text: &str, inherited: bool, rules: &Rules, findings: &mut Findings) {
        let holder @ Holder { uid, name, label_sets, .. } = &self.live[&id];
        let Some(block) = Cidr::lenient(text) else {
            return findings.violate(UNLAWFUL_BLOCK, format!("node {name} got {text:?}, which is not a CIDR"), &[uid]);
        };
        if holder.was_given(block.cidr) {
            return;
        }
        if self.written.as_ref().is_some_and(|written| !written.contains(name)) {
            findings.stranger.get_or_insert_with(|| {
                format!("node {name} got {text}, but not from the target: another allocator is serving this cluster")
            });
        }
        // The scenario set up the clash, if it planted a block that was still on record under a departed node's name.
        let is_exempt = |theirs: Cidr, other: usize| inherited && self.live[&other].was_given(theirs);
        if let Some((theirs, other)) = self.held.overlapping(block.cidr).find(|&(cidr, id)| !is_exempt(cidr, id)) {
            let other = &self.live[&other];
            let message = format!("node {name} got {text}, which overlaps {theirs} of node {}", other.name);
            findings.violate(OVERLAP, message, &[uid, &other.uid]);
        }
        // It was lawful when it was written, whatever has become of its pool.
        if inherited {
            return;
        }
        if let Some(objection) = rules.objection(block, &Applicant { name, created: id, labels: label_sets }) {
            findings.violate(UNLAWFUL_BLOCK, format!("node {name} got {text}, which {objection}"), &[uid]);
        }
        if let Some(range) = rules.service_range_touched(block.cidr, id) {
            let message = format!("node {name} got {text}, which touches the Service range {range}");
            findings.violate(IN_SERVICE_RANGE, message, &[uid]);
        }
    }

    fn gone(&mut self, uid: &str, findings: &mut Findings) {
        let Some((id, holder)) = self.by_uid.remove(uid).and_then(|id| self.live.remove_entry(&id)) else { return };
        if self.by_name.get(&holder.name) == Some(&id) {
            self.by_name.remove(&holder.name);
        }
        cidrs(&holder.blocks).for_each(|block| self.held.remove(block, id));
        if holder.blocks.is_empty() {
            self.left_unserved.insert(holder.name.clone());
        }
        if !holder.asked.deletion {
            findings.violate(VANDALISM, format!("node {} was deleted, but not by the scenario", holder.name), &[uid]);
        } else if let Some(finalizer) = holder.asked.finalizers.first() {
            findings.violate(VANDALISM, format!("node {} lost its finalizer {finalizer}", holder.name), &[uid]);
        }
    }
}

impl Holder {
    /// Whether this block is from the scenario.
    fn was_given(&self, block: Cidr) -> bool {
        cidrs(&self.asked.planted).any(|planted| planted == block)
    }

    fn check_blocks_kept(&mut self, node: &NodeState, findings: &mut Findings) {
        let has = |block: Cidr| cidrs(&node.blocks).any(|held| held == block);
        let is_own = |block: Cidr| cidrs(&self.inherited).all(|left| left != block);
        let Some(lost) = cidrs(&self.blocks).find(|&block| !has(block) && is_own(block)) else { return };
        let is_let_go = self.asked.deletion && self.asked.finalizers.is_empty();
        let is_replaced =
            cidrs(&self.asked.planted).any(|planted| has(planted) && !cidrs(&self.blocks).any(|it| it == planted));
        if !is_let_go && !is_replaced && !std::mem::take(&mut self.may_be_mistaken) {
            findings.violate(VANDALISM, format!("node {} lost its block {lost}", node.name), &[&node.uid]);
        }
    }

    /// Reports each piece of damage once.
    fn check_untouched(&mut self, node: &NodeState, findings: &mut Findings) {
        let mut damage = |what: String| findings.violate(VANDALISM, format!("node {} {what}", node.name), &[&node.uid]);
        if node.terminating && !std::mem::replace(&mut self.asked.deletion, true) {
            damage("was deleted, but not by the scenario".into());
        }
        for (key, value) in self.asked.labels.lost(&node.labels) {
            damage(format!("lost its label {key}={value}"));
        }
        for (what, value) in self.asked.settings.lost(&node.settings) {
            damage(format!("lost its {}", spell_setting(what, value)));
        }
        for finalizer in self.asked.finalizers.extract_if(.., |finalizer| !node.finalizers.contains(finalizer)) {
            damage(format!("lost its finalizer {finalizer}"));
        }
    }
}

fn cidrs(texts: &[String]) -> impl Iterator<Item = Cidr> + '_ {
    texts.iter().filter_map(|text| Cidr::lenient(text)).map(|block| block.cidr)
}
