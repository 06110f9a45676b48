//! Whether the target left nodes as the scenario made them (INV-05).

use std::collections::{BTreeMap, HashSet};

use super::{Findings, NODE_MODIFIED};
use crate::model::cidr::Cidr;
use crate::model::history::{Event, Header};
use crate::model::settings::spell_setting;
use crate::model::world::{Moment, Node, NodeChange, World, cidrs};

#[derive(Default)]
pub(super) struct Nodes {
    blocks_stay: bool,
    /// Nodes that have given back a block which was meant for their predecessor. Each may do so once.
    corrected: HashSet<Moment>,
}

impl Nodes {
    pub fn new(header: &Header) -> Self {
        Self { blocks_stay: header.blocks_stay, corrected: HashSet::new() }
    }

    pub fn observe(&mut self, event: &Event, change: Option<&NodeChange>, world: &World, findings: &mut Findings) {
        // The new target may keep its blocks elsewhere.
        self.blocks_stay &= !matches!(event, Event::TargetSwitched { .. });
        let Some(change) = change else { return };
        let Some(node) = change.gone.as_ref().or_else(|| world.nodes.get(&change.before.name)) else { return };
        let (name, uid) = (&node.state.name, &node.state.uid);
        let mut damage = |what: String| findings.violate(NODE_MODIFIED, format!("node {name} {what}"), &[uid]);
        let (before, now) =
            if change.gone.is_some() { (&node.state, None) } else { (&change.before, Some(&node.state)) };

        if now.is_none_or(|it| it.terminating) && !before.terminating && !node.asked.deletion {
            return damage("was deleted, but not by the scenario".into());
        }
        for finalizer in node.asked.finalizers.iter().filter(|it| change.is_new || before.finalizers.contains(it)) {
            if now.is_none_or(|now| !now.finalizers.contains(finalizer)) {
                damage(format!("lost its finalizer {finalizer}"));
            }
        }
        let Some(now) = now else { return };
        for (key, value) in lost(&node.asked.labels_to_keep, &before.labels, &now.labels) {
            damage(format!("lost its label {key}={value}"));
        }
        for (what, value) in lost(&node.asked.settings, &before.settings, &now.settings) {
            damage(format!("lost its {}", spell_setting(what, value)));
        }
        if let Some(block) = lost_block(node, change).filter(|_| self.blocks_stay)
            && !(node.replaces_unserved && self.corrected.insert(node.id))
        {
            damage(format!("lost its block {block}"));
        }
    }
}

type Values = BTreeMap<String, String>;

fn lost<'a>(asked: &'a Values, before: &'a Values, now: &'a Values) -> impl Iterator<Item = (&'a String, &'a String)> {
    asked.iter().filter(|&(key, value)| before.get(key) == Some(value) && now.get(key) != Some(value))
}

/// A recreated node may release its predecessor's blocks, and any node those that a preset replaces.
fn lost_block(node: &Node, NodeChange { before, inherited_before, .. }: &NodeChange) -> Option<Cidr> {
    if before.blocks == node.state.blocks || (node.asked.deletion && node.asked.finalizers.is_empty()) {
        return None;
    }
    let is_replaced = node.blocks().any(|it| node.has_preset(it) && !cidrs(&before.blocks).any(|old| old == it));
    let is_lost = |&block: &Cidr| !node.blocks().chain(cidrs(inherited_before)).any(|it| it == block);
    cidrs(&before.blocks).find(is_lost).filter(|_| !is_replaced)
}
