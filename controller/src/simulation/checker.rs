//! Checks the replicas' writes, and the cluster's final state.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::store::{Data, NODE_ADDRESS, PRESET, Store, cidr};
use crate::allocator::{Attempt, Edit, NodeView, Uid, Version};
use crate::protocol::Call;

/// Users share no lock with the controller, so a range that they take counts only after a delay: one for newly chosen
/// blocks, and one for retries.
const GRACE: Duration = Duration::from_secs(1);
const GRACE_FOR_RETRIES: Duration = Duration::from_secs(25);

#[derive(Default)]
pub(super) struct Checker {
    /// The ranges that users have taken, and since when.
    taken: BTreeMap<IpNet, Instant>,
    first_recorded: BTreeMap<(Version, IpNet), Instant>,
}

fn overlap(a: IpNet, b: IpNet) -> bool {
    a.network() <= b.broadcast() && b.network() <= a.broadcast()
}

impl Checker {
    pub(super) fn note_taken(&mut self, data: &Data, now: Instant) {
        let since = |range| (range, self.taken.get(&range).copied().unwrap_or(now));
        self.taken = data.taken_by_users().map(since).collect();
    }

    pub(super) fn violation_on_send(&mut self, call: &Call, now: Instant) -> Option<String> {
        if let Call::PutLease { intents: Some(intents), .. } = call {
            intents.iter().for_each(|it| _ = self.first_recorded.entry((it.version, it.blocks[0])).or_insert(now));
        }
        let Call::PatchNode { attempt: Attempt { edit: Edit::Assign { blocks, .. }, version, node, .. }, .. } = call
        else {
            return None;
        };
        let chosen_at = self.first_recorded.get(&(*version, blocks[0])).copied();
        let is_known = |since: Instant| Some(since + GRACE) < chosen_at || since + GRACE_FOR_RETRIES < now;
        let (range, _) = self.taken.iter().find(|&(&range, &since)| overlap(range, blocks[0]) && is_known(since))?;
        Some(format!("{} is sent to {}, but {range} is taken", blocks[0], node.name))
    }
}

impl Data {
    fn taken_by_users(&self) -> impl Iterator<Item = IpNet> {
        let presets = self.nodes.values().filter(|node| node.origin.as_deref() == Some(PRESET));
        let services = self.services.values().flat_map(|it| it.ranges.iter().copied());
        let reserved = self.pools.values().flat_map(|pool| pool.reserved_ranges());
        let blocks = presets.flat_map(|node| node.blocks.iter().flatten().copied());
        blocks.chain(services).chain(reserved).chain([cidr(NODE_ADDRESS)])
    }

    fn holders_of(&self, block: IpNet) -> impl Iterator<Item = &NodeView> {
        self.nodes.values().filter(move |node| node.blocks.iter().flatten().any(|&held| overlap(held, block)))
    }

    pub(super) fn is_free(&self, block: IpNet) -> bool {
        self.holders_of(block).next().is_none() && !self.taken_by_users().any(|range| overlap(range, block))
    }

    pub(super) fn violation_on_landing(&self, node: &str, pool: &Uid, blocks: &[IpNet]) -> Option<String> {
        let served =
            |&block| self.holders_of(block).find(|it| it.origin.as_deref() != Some(PRESET)).map(|it| (block, it));
        if let Some((block, other)) = blocks.iter().find_map(served) {
            return Some(format!("{block} of {node} overlaps {}", other.name));
        }
        let is_protected = self.pools.values().any(|it| it.uid == *pool && it.has_finalizer());
        (!is_protected).then(|| format!("{node} was served from a pool that has no finalizer, or is gone"))
    }
}

impl Store {
    /// What a working controller would still do.
    pub(super) fn unfinished_work(&self) -> Option<String> {
        let waiting = self.data.nodes.values().filter(|it| it.blocks.is_none() && !self.unwritable.contains(&it.uid));
        for pool in self.data.pools.values() {
            let spec = pool.spec.as_ref().unwrap();
            let range = cidr(&spec.ipv4);
            let has_ipv6_nodes = !spec.ipv6.is_empty() && self.data.holders_of(cidr(&spec.ipv6)).next().is_some();
            if pool.terminating && self.data.holders_of(range).next().is_none() && !has_ipv6_nodes {
                return Some(format!("the deleted pool {} is still there", pool.name));
            }
            let is_open = pool.has_finalizer() || !self.strips_finalizer_from.contains(&pool.uid);
            let mut blocks = range.subnets(32 - spec.per_node_host_bits as u8).unwrap();
            if is_open
                && !pool.terminating
                && pool.closed.is_empty()
                && let Some(node) = waiting.clone().find(|it| spec.node_selector.is_none() || !it.labels.is_empty())
                && let Some(block) = blocks.find(|&block| self.data.is_free(block))
            {
                return Some(format!("{} waits although {block} of {} is free", node.name, pool.name));
            }
        }
        None
    }
}
