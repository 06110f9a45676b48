//! Plans the next action for waiting nodes.

use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::waiting::{Reservation, WaitingNode, WriteState};
use super::writes::MAX_INTENTS;
use super::{Allocator, NodeId, Phase, Uid, Version};

/// How long a node may wait for its cloud provider's labels.
pub(super) const CLOUD_LABELS_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    /// Patch a node, if [`Allocator::begin`] still agrees when its turn comes.
    Write(Attempt),
    /// Put the finalizer on this pool: a node waits for it.
    AddFinalizer(Uid),
    /// The reason why a node cannot be served has changed.
    ReportShortage,
    /// More work may remain; call again after handling other events.
    Yield,
}

/// One attempt to patch a node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Attempt {
    pub(super) number: u64,
    pub(crate) node: NodeId,
    /// The patch must fail unless the node still has this version.
    pub(crate) version: Version,
    pub(crate) edit: Edit,
    /// Whether it may add an annotation.
    pub(crate) annotates: bool,
    /// Its blocks must be recorded in the Lease, and the views verified, before it is sent.
    pub(crate) needs_record: bool,
    pub(crate) waiting_since: Instant,
    pub(crate) earlier_failures: u32,
    pub(crate) failing_since: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edit {
    /// Give the node its blocks, IPv4 first.
    Assign { pool: Uid, blocks: Vec<IpNet> },
    /// Only change the node's `resourceVersion`, so that writes in flight fail.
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
            if self.pools.ends_slice() {
                return Some(Action::Yield);
            }
            self.unblock();
            let next = self.queue.ready.first_entry().filter(|next| may_retry || next.key().0 == 0)?;
            let uid = next.remove();
            if let Some(action) = self.with_waiting(&uid, |this, node| this.plan(&uid, node, now)).flatten() {
                return Some(action);
            }
        }
    }

    /// When the next delayed node is due.
    pub(crate) fn next_timer(&self) -> Option<Instant> {
        self.queue.timers.first().map(|(due, _)| *due)
    }

    pub(super) fn unblock(&mut self) {
        if std::mem::take(&mut self.queue.should_unblock) {
            self.pools.reset_full_flags();
            let blocked = std::mem::take(&mut self.queue.blocked);
            self.requeue(blocked.into_values());
        }
    }

    fn plan(&mut self, uid: &Uid, node: &mut WaitingNode, now: Instant) -> Option<Action> {
        let is_backing_off = node.failures.as_ref().is_some_and(|failures| now < failures.latest.retry_at);
        if node.write != WriteState::Idle || is_backing_off || node.terminating {
            return None;
        }
        if node.unfenced {
            return Some(self.write(uid, node, Edit::Fence));
        }
        if self.is_fencing() {
            return self.block(uid, node, None);
        }
        if node.reservation.as_ref().is_some_and(|it| it.should_release || !self.is_reservation_valid(node)) {
            if node.may_land() {
                return Some(self.write(uid, node, Edit::Fence));
            }
            self.cancel_reservation(uid, node);
            // Requeue, so that pool selection sees the freed blocks.
            self.queue.ready.insert(node.place(), uid.clone());
            return None;
        }
        if self.intended.len() >= MAX_INTENTS && !self.intended.contains(uid) {
            return self.block(uid, node, None);
        }
        if node.reservation.is_none() {
            let choice = self.pools.choose(&node.name, &node.labels, &self.ledger);
            let has_changed = node.shortage.as_ref() != choice.as_ref().err();
            node.shortage = choice.as_ref().err().cloned();
            let Ok(pool) = choice else {
                return self.block(uid, node, None).or(has_changed.then_some(Action::ReportShortage));
            };
            if let Some(later) = self.reason_to_wait(&pool, node, now) {
                return self.block(uid, node, Some(later));
            }
            let blocks = self.pools.next_blocks(&pool, &mut self.ledger, now)?;
            blocks.iter().for_each(|&block| self.ledger.take(block));
            node.reservation = Some(Reservation::new(Some(pool), blocks));
        }

        let Reservation { pool: Some(pool), blocks, .. } = &**node.reservation.as_ref()? else { return None };
        let entry = self.pools.entries.get_mut(pool)?;
        if entry.phase == Phase::Unprotected {
            entry.parked.insert(node.arrival, uid.clone());
            return (entry.parked.len() == 1).then(|| Action::AddFinalizer(pool.clone()));
        }
        let edit = Edit::Assign { pool: pool.clone(), blocks: blocks.clone() };
        self.intended.insert(uid.clone());
        Some(self.write(uid, node, edit))
    }

    fn write(&mut self, uid: &Uid, node: &mut WaitingNode, edit: Edit) -> Action {
        self.attempts += 1;
        node.write = WriteState::Planned(self.attempts);
        Action::Write(Attempt {
            number: self.attempts,
            node: node.id(uid),
            version: node.version,
            annotates: !node.avoids_annotations,
            needs_record: edit != Edit::Fence && node.reservation.as_ref().is_some_and(|it| !it.was_sent),
            edit,
            waiting_since: node.since,
            earlier_failures: node.place().0,
            failing_since: node.failures.as_ref().map(|failures| failures.since),
        })
    }

    fn block(&mut self, uid: &Uid, node: &WaitingNode, until: Option<Instant>) -> Option<Action> {
        self.queue.blocked.insert(node.arrival, uid.clone());
        self.queue.timers.extend(until.map(|until| (until, uid.clone())));
        None
    }

    /// When to look at the node again, if it should wait. Blocks are permanent, so waiting is better than using the
    /// wrong pool or racing another allocator.
    fn reason_to_wait(&mut self, pool: &Uid, node: &WaitingNode, now: Instant) -> Option<Instant> {
        let labelled_by = node.since + CLOUD_LABELS_TIMEOUT;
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

    /// Since the reservation was made, its pool may have gone, or something may have overlapped its blocks.
    pub(super) fn is_reservation_valid(&self, node: &WaitingNode) -> bool {
        let Some(Reservation { pool: Some(pool), blocks, .. }) = node.reservation.as_deref() else { return false };
        self.pools.entries.get(pool).is_some_and(|entry| {
            entry.phase.disabled_reason().is_none()
                && entry.rival.is_none()
                && entry.pool.requirements_met(&node.name, &node.labels).is_some()
                && entry.pool.ranges.len() == blocks.len()
                && blocks.iter().all(|&block| entry.pool.fits(block) && !self.ledger.has_overlap(block))
        })
    }
}
