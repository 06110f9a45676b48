//! Tracks writes to nodes, by this leader and previous ones.
//!
//! A write carries the node's `resourceVersion`, and can land as long as the node has that version. So its blocks are
//! freed only by a new version or a definite rejection, never by a timeout.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use ipnet::IpNet;

use super::waiting::{Failures, Reservation, WaitingNode, WriteState};
use super::{Allocator, Attempt, Edit, Phase, Uid, Version};
use crate::guard::Guard;

/// The number of intents that always fits in one annotation.
pub(super) const MAX_INTENTS: usize = 2500;

/// Blocks that may be written to a node. Versions are unique, so `version` identifies the node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Intent {
    pub(crate) version: Version,
    pub(crate) blocks: Vec<IpNet>,
}

#[derive(Clone, Debug)]
pub(crate) struct Failure {
    pub(crate) retry_at: Instant,
    /// `None` if the write only conflicted with another update.
    pub(crate) cause: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Landed,
    /// It had no effect, and never will.
    Refused(Failure, Refusal),
    /// It may have landed, or may yet.
    Unknown(Failure),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    /// The resulting node was rejected as invalid.
    Invalid,
    /// The node would exceed etcd's size limit.
    TooLarge,
    Other,
}

impl Allocator {
    /// Whether a planned write is still valid. If so, send it at once, and then call [`Allocator::finish`].
    pub(crate) fn begin(&mut self, attempt: &Attempt) -> bool {
        let begin = |this: &mut Self, node: &mut WaitingNode| {
            if node.write != WriteState::Planned(attempt.number) {
                return false;
            }
            if let Edit::Assign { pool, .. } = &attempt.edit {
                let is_protected = this.pools.entries.get(pool).is_some_and(|entry| entry.phase == Phase::Protected);
                if Guard::RecheckBeforeSending.is_on() && !(is_protected && this.is_reservation_valid(node)) {
                    node.write = WriteState::Idle;
                    this.queue.ready.insert(node.place(), attempt.node.uid.clone());
                    return false;
                }
                node.reservation.iter_mut().for_each(|reservation| reservation.was_sent = true);
            }
            node.write = WriteState::Sent(attempt.number);
            true
        };
        self.with_waiting(&attempt.node.uid, begin).unwrap_or(false)
    }

    /// Records how a write ended.
    pub(crate) fn finish(&mut self, attempt: &Attempt, outcome: Outcome, now: Instant) {
        let uid = &attempt.node.uid;
        self.with_waiting(uid, |this, node| {
            let is_latest = node.write == WriteState::Sent(attempt.number);
            if is_latest {
                this.settle(attempt, &outcome, node);
            }
            match outcome {
                Outcome::Landed if attempt.edit == Edit::Fence => node.failures = None,
                Outcome::Landed => node.accepted = node.accepted.saturating_add(1),
                Outcome::Refused(Failure { cause: None, .. }, _) if !is_latest => {}
                Outcome::Refused(latest, _) | Outcome::Unknown(latest) => {
                    this.queue.timers.insert((latest.retry_at, uid.clone()));
                    let (count, since) = node.failures.as_ref().map_or((0, now), |it| (it.count, it.since));
                    node.failures = Some(Box::new(Failures { count: count.saturating_add(1), since, latest }));
                }
            }
        });
    }

    fn settle(&mut self, attempt: &Attempt, outcome: &Outcome, node: &mut WaitingNode) {
        let (uid, is_fence) = (&attempt.node.uid, attempt.edit == Edit::Fence);
        node.write = if matches!(outcome, Outcome::Landed) { WriteState::Landed } else { WriteState::Idle };
        if let Outcome::Refused(_, refusal @ (Refusal::Invalid | Refusal::TooLarge)) = outcome {
            node.avoids_annotations = true;
            // Any write of blocks is larger than this fence, so it cannot land either.
            if is_fence && !attempt.annotates && *refusal == Refusal::TooLarge {
                self.close_writes(uid, node);
            }
        }
        let Some(reservation) = &mut node.reservation else { return };
        reservation.should_release = false;
        match outcome {
            _ if is_fence => {}
            Outcome::Landed => reservation.may_land = true,
            Outcome::Unknown(_) => reservation.may_land |= Guard::KeepUnansweredBlocks.is_on(),
            Outcome::Refused(..) => {
                reservation.should_release = !self.queue.blocked.is_empty();
                if reservation.should_release && !reservation.may_land {
                    self.cancel_reservation(uid, node);
                }
            }
        }
    }

    /// No write to this version of the node can land any more.
    pub(super) fn close_writes(&mut self, uid: &Uid, node: &mut WaitingNode) {
        self.cancel_reservation(uid, node);
        if std::mem::take(&mut node.unfenced) {
            self.unfenced -= 1;
            self.queue.should_unblock |= self.unfenced == 0;
        }
    }

    pub(super) fn cancel_reservation(&mut self, uid: &Uid, node: &mut WaitingNode) {
        let Some(reservation) = node.reservation.take() else { return };
        self.queue.should_unblock |= self.intended.len() >= MAX_INTENTS;
        self.intended.remove(uid);
        self.release(reservation.blocks);
        if let Some(entry) = reservation.pool.and_then(|pool| self.pools.entries.get_mut(&pool)) {
            entry.parked.remove(&node.arrival);
        }
    }

    /// Whether the API server accepted an assignment to this node, which is still waiting.
    pub(crate) fn was_assignment_undone(&self, uid: &Uid) -> bool {
        self.waiting.get(uid).is_some_and(|node| node.accepted > 0)
    }

    /// Starts a term with the previous leaders' intents. If those are unknown, no node is served until every node that
    /// was waiting at `listed` (the version of a list made after winning the Lease) has a new version.
    pub(crate) fn take_over(&mut self, inherited: Option<&[Intent]>, listed: Version) {
        let by_version: HashMap<_, _> = inherited.into_iter().flatten().map(|it| (it.version, &it.blocks)).collect();
        for uid in Vec::from_iter(self.waiting.keys().cloned()) {
            self.with_waiting(&uid, |this, node| {
                this.close_writes(&uid, node);
                node.write = WriteState::Idle;
                let may_be_written = node.version <= listed && !node.terminating;
                node.unfenced = inherited.is_none() && may_be_written && Guard::FenceWithoutRecord.is_on();
                this.unfenced += usize::from(node.unfenced);
                if let Some(&blocks) = by_version.get(&node.version).filter(|_| Guard::InheritIntents.is_on()) {
                    blocks.iter().for_each(|&block| this.ledger.take(block));
                    node.reservation.insert(Reservation::new(None, blocks.clone())).may_land = true;
                    this.intended.insert(uid.clone());
                }
                this.queue.ready.insert(node.place(), uid.clone());
            });
        }
    }

    pub(crate) fn is_fencing(&self) -> bool {
        self.unfenced > 0
    }

    /// A node that blocks fencing because writes to it fail.
    pub(crate) fn unfenceable_node(&self) -> Option<&Arc<str>> {
        let due = self.queue.timers.iter().filter_map(|(_, uid)| self.waiting.get(uid));
        due.filter(|node| node.unfenced).map(|node| &node.name).next()
    }

    /// Every write that may land or is about to be sent. `None` while some are unknown.
    pub(crate) fn intents(&self) -> Option<Vec<Intent>> {
        self.intents_of(|_| true)
    }

    /// Like `intents`, but without planned writes. For a leader that is stopping.
    pub(crate) fn open_intents(&self) -> Option<Vec<Intent>> {
        self.intents_of(|node| match node.write {
            WriteState::Sent(_) => true,
            WriteState::Landed => false,
            WriteState::Idle | WriteState::Planned(_) => node.may_land(),
        })
    }

    fn intents_of(&self, is_chosen: impl Fn(&WaitingNode) -> bool) -> Option<Vec<Intent>> {
        let nodes = self.intended.iter().filter_map(|uid| self.waiting.get(uid)).filter(|node| is_chosen(node));
        let intents = nodes.filter_map(|node| {
            Some(Intent { version: node.version, blocks: node.reservation.as_ref()?.blocks.clone() })
        });
        (!self.is_fencing()).then(|| intents.collect())
    }
}
