//! The nodes that have no blocks, and what has become of the writes to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::selector::Labels;
use super::{Allocator, Attempt, ByArrival, Edit, NodeId, NodeView, Shortage, Uid, Version};

/// No write lands later than this after it was planned. The client gives up after 10 s and its kernel 5 s later; the
/// API server is told to give up 10 s after it got the request; and etcd gets 5 s to commit.
pub(crate) const WRITE_LIFETIME: Duration = Duration::from_secs(30);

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
    /// Assignments that the API server took. More than one means that something undoes them.
    accepted: u8,

    // The rest is about this version of the node.
    pub(super) reservation: Option<Reservation>,
    pub(super) write: WriteState,
    /// A write may be under way whose blocks are not reserved.
    pub(super) unfenced: bool,
    /// A write has landed or may have, or may yet until this time.
    pub(super) exposed_until: Option<Instant>,
}

pub(super) struct Reservation {
    pub(super) pool: Uid,
    pub(super) blocks: Vec<IpNet>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum WriteState {
    Idle,
    InFlight,
    /// The watch will show the node's next version.
    Landed,
}

/// The writes to a node that have failed in a row.
pub(super) struct Failures {
    pub(super) count: u32,
    pub(super) since: Instant,
    pub(super) latest: Failure,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) retry_at: Instant,
    /// `None` if the node had merely changed.
    pub(crate) cause: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Landed,
    /// It had no effect, and never will.
    Refused(Failure),
    /// It may have landed, or may yet.
    Unknown(Failure),
}

/// What keeps one node waiting.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Hindrance {
    Shortage(Shortage),
    WriteFails(Arc<str>),
}

/// The order in which waiting nodes are planned for. Planning twice does no harm, so an entry may be stale.
#[derive(Default)]
pub(super) struct Queue {
    /// By failures and arrival: first come, first served, but a node whose writes keep failing holds up no other.
    pub(super) ready: BTreeMap<(u32, u64), Uid>,
    /// Nothing can be done for these until a block is freed, a pool changes or the fence is complete.
    pub(super) blocked: ByArrival,
    pub(super) should_unblock: bool,
    pub(super) timers: BTreeSet<(Instant, Uid)>,
    arrivals: u64,
}

impl WaitingNode {
    pub(super) fn id(&self, uid: &Uid) -> NodeId {
        NodeId { uid: uid.clone(), name: self.name.clone() }
    }

    pub(super) fn place(&self) -> (u32, u64) {
        (self.failures.as_ref().map_or(0, |failures| failures.count), self.arrival)
    }

    fn await_fence(&mut self, writes_end: Instant) {
        self.unfenced = true;
        self.exposed_until = self.exposed_until.max(Some(writes_end));
    }

    fn hindrance(&self) -> Option<Hindrance> {
        let failing = self.failures.as_ref().filter(|failures| failures.count > 1);
        let cause = || failing?.latest.cause.clone().map(Hindrance::WriteFails);
        self.shortage.clone().map(Hindrance::Shortage).or_else(cause)
    }
}

impl Allocator {
    pub(super) fn observe_waiting(&mut self, view: &NodeView, now: Instant) -> bool {
        // The labels are compared as well, since a restored store uses its versions again.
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
            reservation: None,
            write: WriteState::Idle,
            unfenced: false,
            exposed_until: None,
        };
        if let Some(WaitingNode { since, arrival, shortage, failures, accepted, .. }) = earlier {
            let failures = failures.filter(|failures| failures.latest.cause.is_some());
            node = WaitingNode { since, arrival, shortage, failures, accepted, ..node };
        }
        self.queue.ready.insert(node.place(), view.uid.clone());
        self.waiting.insert(view.uid.clone(), Box::new(node));
        true
    }

    pub(super) fn remove_waiting(&mut self, uid: &Uid) -> Option<WaitingNode> {
        let mut node = *self.waiting.remove(uid)?;
        self.queue.ready.remove(&node.place());
        self.queue.blocked.remove(&node.arrival);
        self.count_fenced(node.unfenced.into());
        self.cancel_reservation(&mut node);
        Some(node)
    }

    pub(super) fn cancel_reservation(&mut self, node: &mut WaitingNode) {
        let Some(Reservation { pool, blocks }) = node.reservation.take() else { return };
        self.release(blocks);
        if let Some(entry) = self.pools.entries.get_mut(&pool) {
            entry.parked.remove(&node.arrival);
        }
    }

    pub(super) fn requeue(&mut self, uids: impl IntoIterator<Item = Uid>) {
        let places = uids.into_iter().filter_map(|uid| Some((self.waiting.get(&uid)?.place(), uid)));
        self.queue.ready.extend(places);
    }

    /// Whether the API server has taken an assignment to this node before, which evidently did not last.
    pub(crate) fn was_assigned_in_vain(&self, uid: &Uid) -> bool {
        self.waiting.get(uid).is_some_and(|node| node.accepted > 0)
    }

    /// Records how a write ended. Returns whether only a new list can tell if an earlier one landed.
    pub(crate) fn finish(&mut self, attempt: &Attempt, outcome: Outcome, now: Instant) -> bool {
        self.open_writes.finish(attempt, &outcome);
        let uid = &attempt.node.uid;
        let Some(mut node) = self.waiting.remove(uid) else { return false };
        let mut needs_list = false;
        if node.version == attempt.version {
            node.write = WriteState::Idle;
            match outcome {
                Outcome::Landed => (node.write, node.exposed_until) = (WriteState::Landed, Some(now)),
                Outcome::Unknown(_) if attempt.edit != Edit::Fence => {
                    node.exposed_until = node.exposed_until.max(Some(attempt.lands_by()));
                }
                // The blocks may be just what another node waits for.
                _ if node.exposed_until.is_none() => self.cancel_reservation(&mut node),
                _ => needs_list = node.exposed_until < Some(attempt.planned_at),
            }
        }
        match outcome {
            Outcome::Landed if attempt.edit == Edit::Fence => node.failures = None,
            Outcome::Landed => node.accepted = node.accepted.saturating_add(1),
            Outcome::Refused(Failure { cause: None, .. }) if node.version != attempt.version => {}
            Outcome::Refused(latest) | Outcome::Unknown(latest) => {
                self.queue.timers.insert((latest.retry_at, uid.clone()));
                let (count, since) = node.failures.as_ref().map_or((0, now), |it| (it.count, it.since));
                node.failures = Some(Box::new(Failures { count: count.saturating_add(1), since, latest }));
            }
        }
        self.waiting.insert(uid.clone(), node);
        needs_list
    }

    /// Call this after each complete list of nodes, with the time at which it was asked for. A node that it showed
    /// unchanged was not touched by any write whose life had ended by then.
    pub(crate) fn nodes_listed(&mut self, asked_at: Instant) {
        self.knows_all_nodes = true;
        let mut fenced = 0;
        for (uid, node) in &mut self.waiting {
            if node.exposed_until.take_if(|until| *until <= asked_at).is_some() {
                fenced += usize::from(std::mem::take(&mut node.unfenced));
            }
            // If the store went back in time, the watch will never show that write.
            if node.write == WriteState::Landed {
                node.write = WriteState::Idle;
            }
            node.accepted = 0;
            self.queue.ready.insert(node.place(), uid.clone());
        }
        self.count_fenced(fenced);
        self.fence_off_revived_writes(asked_at);
    }

    /// A node that is back at the version of an open write, with no reservation, has come from a restored store.
    fn fence_off_revived_writes(&mut self, listed_at: Instant) {
        for (end, uid, version) in self.open_writes.alive_at(listed_at) {
            if let Some(node) = self.waiting.get_mut(uid)
                && node.version == *version
                && node.reservation.is_none()
            {
                self.unfenced += usize::from(!node.unfenced);
                node.await_fence(*end);
            }
        }
    }

    /// Serves nobody until each node that now lacks blocks has been seen at a new version, or in a list that was asked
    /// for after `writes_end`.
    pub(crate) fn fence_off_earlier_leaders(&mut self, writes_end: Instant) {
        for (uid, node) in &mut self.waiting {
            node.await_fence(writes_end);
            self.queue.ready.insert(node.place(), uid.clone());
        }
        self.unfenced = self.waiting.len();
    }

    fn count_fenced(&mut self, count: usize) {
        self.unfenced -= count;
        self.queue.should_unblock |= count > 0 && self.unfenced == 0;
    }

    pub(crate) fn is_fencing(&self) -> bool {
        self.unfenced > 0
    }

    /// Whether no write, of this leader or an earlier one, can still land.
    pub(crate) fn is_settled(&self, now: Instant) -> bool {
        self.waiting.values().all(|node| node.write != WriteState::InFlight && node.exposed_until <= Some(now))
    }

    /// The nodes that should get blocks, each with its own trouble if it has one.
    pub(crate) fn waiting_nodes(&self) -> impl Iterator<Item = (NodeId, Option<Hindrance>)> {
        self.waiting.iter().filter(|(_, node)| !node.terminating).map(|(uid, node)| (node.id(uid), node.hindrance()))
    }
}
