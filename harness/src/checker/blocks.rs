//! Whether each new block is free (INV-01), from a pool that may serve its node (INV-02), and clear of Service ranges
//! (INV-03).
//!
//! Watches of different kinds reach a target in any order, and a write can be slow. So a pool's removal or a new Service
//! range binds only for blocks that the target must have chosen after that change had settled.

use std::collections::HashSet;

use super::{Findings, IN_SERVICE_RANGE, OVERLAP, UNLAWFUL_BLOCK};
use crate::model::cidr::{Cidr, Spelled};
use crate::model::cidr_index::CidrIndex;
use crate::model::history::{Event, Header, Micros};
use crate::model::world::{Moment, Node, NodeChange, World};

/// A target that has written nothing for this long has no chosen block left in a queue.
const AT_REST: Micros = 5_000_000;

#[derive(Default)]
pub(super) struct Blocks {
    /// The names that the target has written to, where its writes can be seen. A late write can hit a recreated node.
    written: Option<HashSet<String>>,
    /// The blocks of deleted nodes, and when each came free. Only those after a pool or a range has changed matter.
    freed: Option<CidrIndex>,
    open_writes: HashSet<u64>,
    last_failed_write: Moment,
    last_activity: Micros,
    /// When the target last began to write after a rest.
    woke: Moment,
}

impl Blocks {
    pub fn new(header: &Header) -> Self {
        Self { written: header.writes_visible.then(HashSet::new), ..Self::default() }
    }

    pub fn observe(&mut self, event: &Event, change: Option<&NodeChange>, world: &World, findings: &mut Findings) {
        match event {
            Event::Request { id, verb, resource, name, .. } if verb.may_allocate(resource) => {
                self.note_activity(world);
                self.open_writes.insert(*id);
                if let Some(written) = self.written.as_mut().filter(|_| resource == "nodes") {
                    written.extend(name.clone());
                }
            }
            Event::Response { id, status } if self.open_writes.remove(id) => {
                self.last_activity = world.now;
                if !matches!(status, Some(200..300)) {
                    self.last_failed_write = world.moment;
                }
            }
            Event::Settled | Event::Replica { .. } => self.last_activity = world.now,
            Event::PoolRemoved { .. } | Event::ServiceRangeAdded { .. } => _ = self.freed.get_or_insert_default(),
            Event::TargetSwitched { writes_visible: false, .. } => self.written = None,
            Event::UnreadableClaim { .. } => findings.violate(UNLAWFUL_BLOCK, event.to_string(), &[]),
            _ => {}
        }
        let Some(NodeChange { before, gone, .. }) = change else { return };
        if let Some((node, freed)) = gone.as_ref().zip(self.freed.as_mut()) {
            node.blocks().for_each(|block| freed.insert(block, world.moment));
        }
        let Some(node) = world.nodes.get(&before.name) else { return };
        for text in node.state.blocks.iter().filter(|text| !before.blocks.contains(text)) {
            self.check(node, text, world, findings);
        }
    }

    fn note_activity(&mut self, world: &World) {
        let has_rested = world.elapsed_since(self.last_activity) >= AT_REST;
        if has_rested && self.open_writes.is_empty() && !world.has_active_fault() {
            self.woke = world.moment;
        }
        self.last_activity = world.now;
    }

    fn check(&mut self, node: &Node, text: &str, world: &World, findings: &mut Findings) {
        let (name, uid) = (&node.state.name, &node.state.uid);
        let mut violate = |requirement, which: String, other: Option<&Node>| {
            let uids = Vec::from_iter([Some(node), other].into_iter().flatten().map(|it| it.state.uid.as_str()));
            findings.violate(requirement, format!("node {name} got {text}, which {which}"), &uids);
        };
        let Some(block) = Cidr::lenient(text) else {
            return findings.violate(UNLAWFUL_BLOCK, format!("node {name} got {text:?}, which is not a CIDR"), &[uid]);
        };
        if node.has_preset(block.cidr) {
            return;
        }
        self.note_activity(world);
        // The scenario set up the clash, if it preset a block that was still on record under a deleted node's name.
        let clashes = |&(theirs, other): &(Cidr, &Node)| {
            other.id != node.id && !(node.state.inherited && other.has_preset(theirs))
        };
        if let Some((theirs, other)) = world.nodes.overlapping(block.cidr).find(clashes) {
            violate(OVERLAP, format!("overlaps {theirs} of node {}", other.state.name), Some(other));
        }
        // An inherited block was lawful when it was written, whatever has become of its pool.
        if !node.state.inherited {
            let chosen = || self.earliest_choice(node, block.cidr);
            if let Some(objection) = objection(block, node, world, chosen) {
                violate(UNLAWFUL_BLOCK, objection, None);
            }
            if let Some((range, _)) = world.pools.services_touching(block.cidr).find(|&(_, known)| known < chosen()) {
                violate(IN_SERVICE_RANGE, format!("touches the Service range {range}"), None);
            }
        }
        if self.written.as_ref().is_some_and(|written| !written.contains(name)) {
            findings.other_allocator.get_or_insert_with(|| {
                format!(
                    "node {name} got {text}, but not from the target: another allocator is serving this cluster; turn it off"
                )
            });
        }
    }

    /// The target cannot have chosen this block for this node any earlier. A write that failed may be a retry's model.
    fn earliest_choice(&self, node: &Node, block: Cidr) -> Moment {
        let freed = self.freed.iter().flat_map(|it| it.overlapping(block)).map(|(_, moment)| moment);
        freed.chain((self.last_failed_write < node.id).then_some(self.woke)).fold(node.id, Moment::max)
    }
}

/// Why no pool could have given this block to this node, if so. The text continues "got BLOCK, which ...".
fn objection(block: Spelled, node: &Node, world: &World, chosen: impl Fn() -> Moment) -> Option<String> {
    if !block.aligned {
        return Some(format!("is not aligned: the block starts at {}", block.cidr));
    }
    let mut nearest = (0, "lies in no pool".to_owned());
    for (pool, removed) in world.pools.covering(block.cidr) {
        let objection = if let Some(removed) = removed.filter(|&removed| removed < chosen()) {
            let event = if removed < node.id { "the node was made" } else { "the target chose that block" };
            (if pool.yields(block.cidr) { 2 } else { 1 }, format!("is from {pool}, removed before {event}"))
        } else if !pool.yields(block.cidr) {
            (2, format!("has the wrong size for pool {pool}"))
        } else if !node.was_selected_by(pool) {
            (3, format!("is from pool {pool}, whose selector does not match the node"))
        } else if world.kept_in(pool).any(|kept| kept == block.cidr) {
            (4, format!("the target declares that it keeps for itself in pool {pool}"))
        } else {
            return None;
        };
        nearest = nearest.max(objection);
    }
    Some(nearest.1)
}
