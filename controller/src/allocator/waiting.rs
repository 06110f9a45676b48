//! Nodes without blocks, and their work queue.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use ipnet::IpNet;

use super::selector::Labels;
use super::{Allocator, ByArrival, Failure, NodeId, NodeView, Shortage, Uid, Version};

pub(super) struct WaitingNode {
    pub(super) name: Arc<str>,
    pub(super) since: Instant,
    pub(super) arrival: u64,
    pub(super) version: Version,
    pub(super) labels: Labels,
    pub(super) terminating: bool,
    pub(super) uninitialized: bool,
    pub(super) shortage: Option<Shortage>,
    pub(super) failures: Option<Box<Failures>>,
    /// Assignments that the API server accepted. More than one means that something is undoing them.
    pub(super) accepted: u8,
    /// Annotations were rejected, by a policy or by etcd's size limit.
    pub(super) avoids_annotations: bool,

    // The remaining fields are reset when the node's version changes.
    pub(super) reservation: Option<Box<Reservation>>,
    pub(super) write: WriteState,
    /// A previous leader's write may be in flight, with unknown blocks.
    pub(super) unfenced: bool,
}

pub(super) struct Reservation {
    /// `None` if an earlier leader chose the blocks.
    pub(super) pool: Option<Uid>,
    pub(super) blocks: Vec<IpNet>,
    /// A write of these blocks was sent, so they are already recorded and verified.
    pub(super) was_sent: bool,
    /// A write of these blocks has landed, or still can.
    pub(super) may_land: bool,
    /// Writes to the node are rejected, and another node needs the blocks.
    pub(super) should_release: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WriteState {
    Idle,
    /// `Planned` and `Sent` hold the attempt's number.
    Planned(u64),
    Sent(u64),
    /// The watch will show the node's next version.
    Landed,
}

/// The writes to a node that have failed in a row.
pub(super) struct Failures {
    pub(super) count: u32,
    pub(super) since: Instant,
    pub(super) latest: Failure,
}

/// Why a node has no blocks yet.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum WaitReason {
    Shortage(Shortage),
    WriteFails(Arc<str>),
}

/// Planning twice does no harm, so an entry may be stale.
#[derive(Default)]
pub(super) struct Queue {
    /// Ordered by failure count, then arrival, so that a failing node does not delay others.
    pub(super) ready: BTreeMap<(u32, u64), Uid>,
    /// These wait until a block is freed, a pool changes or fencing ends.
    pub(super) blocked: ByArrival,
    pub(super) should_unblock: bool,
    pub(super) timers: BTreeSet<(Instant, Uid)>,
    arrivals: u64,
}

impl Reservation {
    pub(super) fn new(pool: Option<Uid>, blocks: Vec<IpNet>) -> Box<Self> {
        Box::new(Self { pool, blocks, was_sent: false, may_land: false, should_release: false })
    }
}

impl WaitingNode {
    pub(super) fn id(&self, uid: &Uid) -> NodeId {
        NodeId { uid: uid.clone(), name: self.name.clone() }
    }

    pub(super) fn place(&self) -> (u32, u64) {
        (self.failures.as_ref().map_or(0, |failures| failures.count), self.arrival)
    }

    pub(super) fn may_land(&self) -> bool {
        self.reservation.as_ref().is_some_and(|reservation| reservation.may_land)
    }

    fn wait_reason(&self) -> Option<WaitReason> {
        let failing = self.failures.as_ref().filter(|failures| failures.count > 1);
        let cause = || failing?.latest.cause.clone().map(WaitReason::WriteFails);
        self.shortage.clone().map(WaitReason::Shortage).or_else(cause)
    }
}

impl Allocator {
    pub(super) fn observe_waiting(&mut self, view: &NodeView, now: Instant) -> bool {
        // Compare labels too, since versions are reused after an etcd restore.
        if self.waiting.get(&view.uid).is_some_and(|it| it.version == view.version && it.labels.are(&view.labels)) {
            return false;
        }
        self.remove_served(&view.uid);
        let earlier = self.remove_waiting(&view.uid);
        self.queue.arrivals += 1;
        let mut node = WaitingNode {
            name: view.name.as_str().into(),
            since: now,
            arrival: self.queue.arrivals,
            version: view.version,
            labels: Labels::new(&view.labels, &mut self.strings),
            terminating: view.terminating,
            uninitialized: view.uninitialized,
            shortage: None,
            failures: None,
            accepted: 0,
            avoids_annotations: false,
            reservation: None,
            write: WriteState::Idle,
            unfenced: false,
        };
        if let Some(WaitingNode { since, arrival, shortage, failures, accepted, avoids_annotations, .. }) = earlier {
            let failures = failures.filter(|failures| failures.latest.cause.is_some());
            node = WaitingNode { since, arrival, shortage, failures, accepted, avoids_annotations, ..node };
        }
        self.queue.ready.insert(node.place(), view.uid.clone());
        self.waiting.insert(view.uid.clone(), Box::new(node));
        true
    }

    pub(super) fn remove_waiting(&mut self, uid: &Uid) -> Option<WaitingNode> {
        let mut node = *self.waiting.remove(uid)?;
        self.queue.ready.remove(&node.place());
        self.queue.blocked.remove(&node.arrival);
        self.close_writes(uid, &mut node);
        Some(node)
    }

    /// Runs `change` on a waiting node, which is removed from the map during the call.
    pub(super) fn with_waiting<T>(
        &mut self,
        uid: &Uid,
        change: impl FnOnce(&mut Self, &mut WaitingNode) -> T,
    ) -> Option<T> {
        let (uid, mut node) = self.waiting.remove_entry(uid)?;
        let result = change(self, &mut node);
        self.waiting.insert(uid, node);
        Some(result)
    }

    pub(super) fn requeue(&mut self, uids: impl IntoIterator<Item = Uid>) {
        let places = uids.into_iter().filter_map(|uid| Some((self.waiting.get(&uid)?.place(), uid)));
        self.queue.ready.extend(places);
    }

    /// Call this after each complete list of nodes.
    pub(crate) fn nodes_listed(&mut self) {
        for (uid, node) in &mut self.waiting {
            // After an etcd restore, the watch will never show that write.
            if node.write == WriteState::Landed {
                node.write = WriteState::Idle;
            }
            node.accepted = 0;
            self.queue.ready.insert(node.place(), uid.clone());
        }
    }

    pub(crate) fn has_waiting_nodes(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// The nodes that need blocks, each with the reason for waiting if it is specific to that node.
    pub(crate) fn waiting_nodes(&self) -> impl Iterator<Item = (NodeId, Option<WaitReason>)> {
        self.waiting.iter().filter(|(_, node)| !node.terminating).map(|(uid, node)| (node.id(uid), node.wait_reason()))
    }
}
