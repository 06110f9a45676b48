//! Who holds which addresses (INV-01), whether each block was lawful, and what the scenario set (INV-05).

use std::collections::{BTreeMap, HashMap, HashSet};

use super::rules::{Applicant, Rules};
use super::{Findings, IN_SERVICE_RANGE, OVERLAP, UNLAWFUL_BLOCK, VANDALISM};
use crate::cidr::Cidr;
use crate::cidr_index::CidrIndex;
use crate::history::{Event, NodeState};
use crate::selector::Labels;

pub(super) struct Nodes {
    /// The names that the target has written to, where its writes can be seen. A late write can hit a namesake.
    written: Option<HashSet<String>>,
    /// Existing nodes, by the index of the record that first showed them.
    live: HashMap<usize, Holder>,
    by_uid: HashMap<String, usize>,
    /// Requests name nodes, and not their UIDs.
    by_name: HashMap<String, usize>,
    /// What was asked for nodes that the watch has not shown yet.
    announced: HashMap<String, Asked>,
    held: CidrIndex,
}

struct Holder {
    uid: String,
    name: String,
    label_sets: Vec<Labels>,
    blocks: Vec<String>,
    asked: Asked,
}

/// What the scenario has sent to a node.
#[derive(Default)]
struct Asked {
    /// Each value, and whether the node has been seen with it.
    labels: BTreeMap<String, (String, bool)>,
    finalizers: Vec<String>,
    planted: Vec<String>,
    deletion: bool,
}

impl Nodes {
    pub fn new(writes_visible: bool) -> Self {
        Self {
            written: writes_visible.then(HashSet::new),
            live: HashMap::new(),
            by_uid: HashMap::new(),
            by_name: HashMap::new(),
            announced: HashMap::new(),
            held: CidrIndex::default(),
        }
    }

    pub fn observe(&mut self, event: &Event, rules: &Rules, findings: &mut Findings) {
        match event {
            Event::CreatingNode { name, labels, finalizers, blocks } => {
                let labels = labels.iter().map(|(key, value)| (key.clone(), (value.clone(), false))).collect();
                let asked =
                    Asked { labels, finalizers: finalizers.clone(), planted: blocks.clone(), ..Asked::default() };
                self.announced.insert(name.clone(), asked);
            }
            Event::UpdatingNode { name, labels, blocks } => self.ask(name, |asked| {
                asked.planted.extend_from_slice(blocks);
                for (key, value) in labels {
                    match value {
                        Some(value) => asked.labels.insert(key.clone(), (value.clone(), false)),
                        None => asked.labels.remove(key),
                    };
                }
            }),
            Event::DeletingNode { name } => self.ask(name, |asked| asked.deletion = true),
            Event::FinalizingNode { name } => self.ask(name, |asked| asked.finalizers.clear()),
            Event::Request { verb, resource, name: Some(name), .. } if verb.writes() && resource == "nodes" => {
                if let Some(written) = &mut self.written {
                    written.insert(name.clone());
                }
            }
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
        if holder.blocks == node.blocks {
            return;
        }
        let before = std::mem::replace(&mut holder.blocks, node.blocks.clone());
        cidrs(&before).for_each(|block| self.held.remove(block, id));
        for text in node.blocks.iter().filter(|text| !before.contains(text)) {
            self.check_new_block(id, text, rules, findings);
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
        self.live.insert(id, Holder { uid, name, label_sets: Vec::new(), blocks: Vec::new(), asked });
        id
    }

    fn check_new_block(&self, id: usize, text: &str, rules: &Rules, findings: &mut Findings) {
        let Holder { uid, name, label_sets, asked, .. } = &self.live[&id];
        let Some(block) = Cidr::lenient(text) else {
            return findings.violate(UNLAWFUL_BLOCK, format!("node {name} got {text:?}, which is not a CIDR"), &[uid]);
        };
        if cidrs(&asked.planted).any(|planted| planted == block.cidr) {
            return;
        }
        if self.written.as_ref().is_some_and(|written| !written.contains(name)) {
            findings.stranger.get_or_insert_with(|| {
                format!("node {name} got {text}, but not from the target: another allocator is serving this cluster")
            });
        }
        if let Some((theirs, other)) = self.held.overlapping(block.cidr).next() {
            let other = &self.live[&other];
            let message = format!("node {name} got {text}, which overlaps {theirs} of node {}", other.name);
            findings.violate(OVERLAP, message, &[uid, &other.uid]);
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
        if !holder.asked.deletion {
            findings.violate(VANDALISM, format!("node {} was deleted, but not by the scenario", holder.name), &[uid]);
        } else if let Some(finalizer) = holder.asked.finalizers.first() {
            findings.violate(VANDALISM, format!("node {} lost its finalizer {finalizer}", holder.name), &[uid]);
        }
    }
}

impl Holder {
    /// Reports each piece of damage once.
    fn check_untouched(&mut self, node: &NodeState, findings: &mut Findings) {
        let mut damage = |what: String| findings.violate(VANDALISM, format!("node {} {what}", node.name), &[&node.uid]);
        if node.terminating && !std::mem::replace(&mut self.asked.deletion, true) {
            damage("was deleted, but not by the scenario".into());
        }
        for (key, (value, seen)) in &mut self.asked.labels {
            let present = node.labels.get(key) == Some(value);
            if std::mem::replace(seen, present) && !present {
                damage(format!("lost its label {key}={value}"));
            }
        }
        for finalizer in self.asked.finalizers.extract_if(.., |finalizer| !node.finalizers.contains(finalizer)) {
            damage(format!("lost its finalizer {finalizer}"));
        }
    }
}

fn cidrs(texts: &[String]) -> impl Iterator<Item = Cidr> + '_ {
    texts.iter().filter_map(|text| Cidr::lenient(text)).map(|block| block.cidr)
}
