//! What to do next for the nodes that wait.

use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::waiting::{Reservation, WRITE_LIFETIME, WaitingNode, WriteState};
use super::{Allocator, NodeId, Phase, Uid, Version};

/// How long a node may wait for its cloud provider's labels.
pub(super) const INITIALIZATION: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    /// Patch a node, then call [`Allocator::finish`].
    Write(Attempt),
    /// Put the finalizer on this pool: a node waits for it.
    Protect(Uid),
    /// A node cannot be served, for a new reason.
    Explain,
}

/// One try at patching a node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Attempt {
    pub(crate) node: NodeId,
    /// The patch must fail unless the node still has this version.
    pub(crate) version: Version,
    pub(crate) edit: Edit,
    pub(crate) planned_at: Instant,
    pub(crate) waiting_since: Instant,
    pub(crate) earlier_failures: u32,
    pub(crate) failing_since: Option<Instant>,
}

impl Attempt {
    pub(super) fn lands_by(&self) -> Instant {
        self.planned_at + WRITE_LIFETIME
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edit {
    /// Give the node its blocks, IPv4 first.
    Assign { pool: Uid, blocks: Vec<IpNet> },
    /// Only move the node's version, so that no write that is under way can land.
    Fence,
}

impl Allocator {
    /// Call this only while nodes, pools and Service ranges are all completely known.
    pub(crate) fn next_action(&mut self, now: Instant, may_retry: bool) -> Option<Action> {
        while self.next_timer().is_some_and(|due| due <= now) {
            let due = self.queue.timers.pop_first();
            self.requeue(due.map(|(_, uid)| uid));
        }
        loop {
            self.unblock();
            let next = self.queue.ready.first_entry().filter(|next| may_retry || next.key().0 == 0)?;
            let uid = next.remove();
            let Some(mut node) = self.waiting.remove(&uid) else { continue };
            let action = self.plan(&uid, &mut node, now);
            self.waiting.insert(uid, node);
            if let Some(Action::Write(attempt)) = &action {
                self.open_writes.start(attempt);
            }
            if action.is_some() {
                return action;
            }
        }
    }

    /// When a node that was told to wait is due again.
    pub(crate) fn next_timer(&self) -> Option<Instant> {
        self.queue.timers.first().map(|(due, _)| *due)
    }

    pub(super) fn unblock(&mut self) {
        if std::mem::take(&mut self.queue.should_unblock) {
            self.pools.forget_which_are_full();
            let blocked = std::mem::take(&mut self.queue.blocked);
            self.requeue(blocked.into_values());
        }
    }

    fn plan(&mut self, uid: &Uid, node: &mut WaitingNode, now: Instant) -> Option<Action> {
        let is_backing_off = node.failures.as_ref().is_some_and(|failures| now < failures.latest.retry_at);
        if node.write != WriteState::Idle || is_backing_off {
            return None;
        }
        if node.unfenced {
            return Some(node.start_write(uid, Edit::Fence, now));
        }
        if node.terminating {
            return None;
        }
        if self.is_fencing() {
            return self.block(uid, node, None);
        }
        if node.reservation.as_ref().is_some_and(|reservation| !self.is_still_lawful(reservation, node)) {
            if node.exposed_until.is_some() {
                return Some(node.start_write(uid, Edit::Fence, now));
            }
            self.cancel_reservation(node);
            // Through the queue again, so that the choice sees the freed blocks.
            self.queue.ready.insert(node.place(), uid.clone());
            return None;
        }
        if node.reservation.is_none() {
            let choice = self.pools.choose(&node.name, &node.labels, &self.ledger);
            let is_news = node.shortage.as_ref() != choice.as_ref().err();
            node.shortage = choice.as_ref().err().cloned();
            let Ok(pool) = choice else {
                return self.block(uid, node, None).or(is_news.then_some(Action::Explain));
            };
            if let Some(later) = self.reason_to_wait(&pool, node, now) {
                return self.block(uid, node, Some(later));
            }
            let blocks = self.pools.next_blocks(&pool, &mut self.ledger, now)?;
            blocks.iter().for_each(|&block| self.ledger.take(block));
            node.reservation = Some(Reservation { pool, blocks });
        }

        let Reservation { pool, blocks } = node.reservation.as_ref()?;
        let entry = self.pools.entries.get_mut(pool)?;
        if entry.phase == Phase::Unprotected {
            entry.parked.insert(node.arrival, uid.clone());
            return (entry.parked.len() == 1).then(|| Action::Protect(pool.clone()));
        }
        let edit = Edit::Assign { pool: pool.clone(), blocks: blocks.clone() };
        Some(node.start_write(uid, edit, now))
    }

    fn block(&mut self, uid: &Uid, node: &WaitingNode, until: Option<Instant>) -> Option<Action> {
        self.queue.blocked.insert(node.arrival, uid.clone());
        self.queue.timers.extend(until.map(|until| (until, uid.clone())));
        None
    }

    /// A node's blocks never change, so it is better served late than from the wrong pool, or beside a rival.
    fn reason_to_wait(&mut self, pool: &Uid, node: &WaitingNode, now: Instant) -> Option<Instant> {
        let labelled_by = node.since + INITIALIZATION;
        if node.uninitialized
            && now < labelled_by
            && self.pools.could_more_labels_matter(pool, &node.name, &node.labels)
        {
            return Some(labelled_by);
        }
        let rival = &mut self.pools.entries.get_mut(pool)?.rival;
        let gone_at = rival.as_mut()?.gone_at(node.since, now);
        rival.take_if(|_| gone_at <= now).is_none().then_some(gone_at)
    }

    /// While a reservation waited, its pool may have gone, or something else may have come over its blocks.
    fn is_still_lawful(&self, reservation: &Reservation, node: &WaitingNode) -> bool {
        self.pools.entries.get(&reservation.pool).is_some_and(|entry| {
            entry.phase.withdrawal().is_none()
                && entry.rival.is_none()
                && entry.pool.requirements_met(&node.name, &node.labels).is_some()
                && entry.pool.ranges.len() == reservation.blocks.len()
                && reservation.blocks.iter().all(|&block| entry.pool.fits(block) && !self.ledger.is_contested(block))
        })
    }
}

impl WaitingNode {
    fn start_write(&mut self, uid: &Uid, edit: Edit, now: Instant) -> Action {
        self.write = WriteState::InFlight;
        Action::Write(Attempt {
            node: self.id(uid),
            version: self.version,
            edit,
            planned_at: now,
            waiting_since: self.since,
            earlier_failures: self.place().0,
            failing_since: self.failures.as_ref().map(|failures| failures.since),
        })
    }
}
