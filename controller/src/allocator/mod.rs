//! Decides which node gets which blocks. It takes the cluster's state, and returns the writes to make.

mod anomalies;
mod cidr;
mod ledger;
mod limits;
mod mismatches;
mod plan;
mod pool;
mod pool_set;
mod rival;
mod selector;
mod term_index;
#[cfg(test)]
mod tests;
mod trie;
mod usage;
mod waiting;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use ipnet::IpNet;

pub(crate) use self::anomalies::{Anomaly, Occupant};
pub(crate) use self::cidr::{overlap, parse_cidr, parse_cidr_or_address};
use self::ledger::Ledger;
use self::limits::WidestBlock;
pub(crate) use self::limits::{Addresses, MAX_ADDRESSES};
use self::mismatches::Mismatches;
pub(crate) use self::plan::{Action, Attempt, Edit};
pub(crate) use self::pool::{InvalidPool, Pool};
use self::pool_set::PoolSet;
pub(crate) use self::pool_set::{DisabledReason, Phase, Shortage};
pub(crate) use self::rival::RIVAL_TIMEOUT;
use self::selector::{Interner, Labels};
pub(crate) use self::usage::Usage;
pub(crate) use self::waiting::WaitReason;
use self::waiting::{Queue, WaitingNode};
pub(crate) use self::writes::{Failure, Intent, Outcome, Refusal};

/// An object's `metadata.uid`. Objects are keyed by UID because names are reused.
pub(crate) type Uid = Arc<str>;
/// An object's `metadata.resourceVersion`.
pub(crate) type Version = u64;
/// Uses a fixed hash seed, so that simulations are repeatable. UIDs come from the API server, so clients cannot choose
/// collisions.
pub(crate) type ByUid<T> = HashMap<Uid, T, foldhash::fast::FixedState>;
/// Nodes in arrival order.
type ByArrival = BTreeMap<u64, Uid>;

/// The fields of a Node that the allocator uses.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeView {
    pub(crate) uid: Uid,
    pub(crate) name: String,
    pub(crate) version: Version,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) terminating: bool,
    /// Has the taint `node.cloudprovider.kubernetes.io/uninitialized`.
    pub(crate) uninitialized: bool,
    /// The node's own IPs.
    pub(crate) addresses: Addresses,
    /// `None` until the node has been served.
    pub(crate) blocks: Option<Vec<IpNet>>,
    /// The UID of the pool that served it, from its annotation.
    pub(crate) origin: Option<String>,
    /// The field manager that set its blocks, if that is another allocator.
    pub(crate) other_allocator: Option<String>,
}

/// Names a node in a write or an Event.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeId {
    pub(crate) uid: Uid,
    pub(crate) name: Arc<str>,
}

/// Why a range is excluded from allocation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exclusion {
    Services,
    /// Reserved by a pool's annotation.
    Reserved,
}

struct ServedNode {
    name: Arc<str>,
    labels: Labels,
    blocks: Box<[IpNet]>,
    origin: Option<Uid>,
}

#[derive(Default)]
pub(crate) struct Allocator {
    /// Every node's blocks and addresses, every reservation and every exclusion.
    ledger: Ledger,
    pools: PoolSet,
    /// Keyed by the UID of the pool or ServiceCIDR.
    exclusions: ByUid<(Exclusion, Vec<IpNet>)>,
    addresses: ByUid<Addresses>,
    served: ByUid<ServedNode>,
    waiting: ByUid<Box<WaitingNode>>,
    queue: Queue,
    /// Waiting nodes with a planned write, whose reservations must be recorded in the Lease.
    intended: BTreeSet<Uid>,
    attempts: u64,
    /// How many waiting nodes are `unfenced`.
    unfenced: usize,
    widest_block: WidestBlock,
    mismatches: Mismatches,
    /// How many dual-stack nodes have IPv4 first, and how many IPv6.
    family_orders: [usize; 2],
    strings: Interner,
}

impl Allocator {
    /// Updates a node. Returns whether anything changed; a served node's heartbeat changes nothing.
    pub(crate) fn observe_node(&mut self, node: &NodeView, now: Instant) -> bool {
        let has_moved = self.set_addresses(&node.uid, &node.addresses);
        let has_changed = match &node.blocks {
            Some(blocks) => self.observe_served(node, blocks, now),
            None => self.observe_waiting(node, now),
        };
        has_moved || has_changed
    }

    fn observe_served(&mut self, node: &NodeView, blocks: &[IpNet], now: Instant) -> bool {
        match self.served.get(&node.uid) {
            Some(known) if known.is_same_as(node, blocks) => return false,
            // A client that creates a node with its blocks, such as a restore tool, is not an allocator.
            None if self.waiting.contains_key(&node.uid) => match (&node.other_allocator, &node.origin) {
                (Some(manager), _) => self.note_rival(manager, blocks, now),
                (None, Some(pool)) => self.note_own_allocation(pool, now),
                (None, None) => {}
            },
            _ => {}
        }
        // Take before releasing, so that the reserved blocks never look free and no blocked node is requeued.
        blocks.iter().filter(|&&block| self.widest_block.admits(block)).for_each(|&block| self.ledger.take(block));
        self.remove_served(&node.uid);
        let earlier_labels = self.remove_waiting(&node.uid).map(|waiting| waiting.labels);
        if let [first, _] = blocks {
            self.family_orders[usize::from(first.addr().is_ipv6())] += 1;
        }
        let served = ServedNode {
            name: node.name.as_str().into(),
            labels: earlier_labels
                .filter(|labels| labels.are(&node.labels))
                .unwrap_or_else(|| Labels::new(&node.labels, &mut self.strings)),
            blocks: blocks.into(),
            origin: node.origin.as_deref().map(|origin| self.strings.intern(origin)),
        };
        self.served.insert(node.uid.clone(), served);
        self.mismatches.unreviewed.insert(node.uid.clone());
        true
    }

    /// Frees all that a node held or had reserved.
    pub(crate) fn forget_node(&mut self, uid: &Uid, now: Instant) {
        self.set_addresses(uid, &Addresses::default());
        self.remove_waiting(uid);
        for block in self.remove_served(uid) {
            self.ledger.start_cooldown(block, now);
        }
    }

    /// Returns the blocks that it had taken.
    fn remove_served(&mut self, uid: &Uid) -> Vec<IpNet> {
        let Some(node) = self.served.remove(uid) else { return Vec::new() };
        self.mismatches.found.remove(uid);
        self.mismatches.unreviewed.remove(uid);
        if let [first, _] = *node.blocks {
            self.family_orders[usize::from(first.addr().is_ipv6())] -= 1;
        }
        let taken = Vec::from_iter(node.blocks.into_iter().filter(|&block| self.widest_block.admits(block)));
        self.release(taken.iter().copied());
        taken
    }

    fn set_addresses(&mut self, uid: &Uid, addresses: &Addresses) -> bool {
        if self.addresses.get(uid).unwrap_or(&Addresses::default()) == addresses {
            return false;
        }
        addresses.counted.iter().for_each(|&address| self.ledger.take(address.into()));
        let previous = self.addresses.remove(uid).unwrap_or_default();
        self.release(previous.counted.into_iter().map(IpNet::from));
        if !addresses.counted.is_empty() {
            self.addresses.insert(uid.clone(), addresses.clone());
        }
        true
    }

    /// Adds or updates a pool.
    pub(crate) fn observe_pool(&mut self, uid: Uid, pool: Pool, phase: Phase) {
        if let Some(widest) = self.widest_block.widened_for(&pool) {
            let held = self.served.values().flat_map(|node| node.blocks.iter().copied());
            let admitted = held.filter(|&block| widest.admits(block) && !self.widest_block.admits(block));
            admitted.for_each(|block| self.ledger.take(block));
            self.widest_block = widest;
        }
        let (rules_changed, parked) = self.pools.insert(uid, pool, phase);
        self.mismatches.have_pools_changed |= rules_changed;
        self.requeue(parked.into_values());
        self.queue.should_unblock |= rules_changed;
    }

    /// Stops serving from a pool. The blocks that came from it stay taken.
    pub(crate) fn forget_pool(&mut self, uid: &str) {
        if let Some(parked) = self.pools.remove(uid) {
            self.requeue(parked.into_values());
            (self.queue.should_unblock, self.mismatches.have_pools_changed) = (true, true);
        }
    }

    /// Replaces the ranges that one object excludes. An empty list removes the entry.
    pub(crate) fn exclude(&mut self, owner: &Uid, purpose: Exclusion, ranges: Vec<IpNet>) {
        ranges.iter().for_each(|&range| self.ledger.take(range));
        let previous = self.exclusions.remove(owner);
        self.release(previous.into_iter().flat_map(|(_, ranges)| ranges));
        if !ranges.is_empty() {
            self.exclusions.insert(owner.clone(), (purpose, ranges));
        }
    }

    /// Whether dual-stack nodes have IPv6 first, if there are some and they agree.
    pub(crate) fn are_nodes_ipv6_first(&self) -> Option<bool> {
        let [ipv4_first, ipv6_first] = self.family_orders.map(|count| count > 0);
        (ipv4_first != ipv6_first).then_some(ipv6_first)
    }

    pub(crate) fn node_count(&self) -> usize {
        self.served.len() + self.waiting.len()
    }

    fn release(&mut self, cidrs: impl IntoIterator<Item = IpNet>) {
        for cidr in cidrs {
            self.queue.should_unblock |= self.ledger.release(cidr);
        }
    }
}

impl ServedNode {
    fn is_same_as(&self, node: &NodeView, blocks: &[IpNet]) -> bool {
        *self.blocks == *blocks && self.origin.as_deref() == node.origin.as_deref() && self.labels.are(&node.labels)
    }
}
