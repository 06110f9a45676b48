//! Tracks ClusterCIDRs, reports their state to the allocator, and manages their finalizers.
//!
//! A pool gets its finalizer when the first node depends on it, or when it has reserved ranges to pass on.
//! Every write names the version that it was planned for.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use http::StatusCode;
use ipnet::IpNet;
use tracing::{debug, info, warn};

use super::flag_pool::{is_from_flags, is_outdated};
use super::inheritance::{RangeTransfer, range_transfers};
use super::problem::Problem;
use super::stalls::{Target, WriteHealth};
use super::tick::{Tick, is_worth_logging};
use crate::allocator::{Allocator, ByUid, DisabledReason, Exclusion, InvalidPool, Phase, Pool, Uid, Usage, Version};
use crate::crd::{ClusterCidrSpec, FINALIZER};
use crate::protocol::{ApiError, Call, Metadata, PoolPatch, PoolView, Resource, Subject};

const CONCURRENT_WRITES: usize = 8;
/// A node's pool is permanent, so the best pool is skipped only after this many rejections, over at least this long.
const REFUSALS_BEFORE_SKIP: u32 = 5;
const MIN_TIME_BEFORE_SKIP: Duration = Duration::from_secs(10);
/// How often to check whether the CRD is being deleted, while nodes block a pool's deletion.
const CRD_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct PoolRecord {
    pub(super) view: PoolView,
    pub(super) problem: Option<InvalidPool>,
    /// As of the last scan.
    pub(super) usage: Option<Usage>,
    pub(super) is_busy: bool,
    pub(super) next_status: Instant,
    failure: Option<FinalizerFailure>,
    /// The CRD is being deleted, and is waiting for this pool.
    blocks_crd_deletion: bool,
    /// As of the last review: the reserved ranges to copy to this pool, and whether its own still need copying.
    inherits: BTreeSet<IpNet>,
    has_pending_transfers: bool,
}

struct FinalizerFailure {
    error: ApiError,
    count: u32,
    refusals: u32,
    since: Instant,
    retry_at: Instant,
    is_skipped: bool,
}

pub(super) struct PoolManager {
    flag_pool: Option<ClusterCidrSpec>,
    pub(super) records: ByUid<PoolRecord>,
    with_finalizer: usize,
    /// Pools whose finalizer should be added or, if they are terminating, removed.
    due: BTreeSet<Uid>,
    in_flight: usize,
    is_any_deletion_blocked: bool,
    /// `None` while the request is in flight.
    next_crd_check: Option<Instant>,
}

impl PoolManager {
    pub(super) fn new(flag_pool: Option<ClusterCidrSpec>, now: Instant) -> Self {
        Self {
            flag_pool,
            records: ByUid::default(),
            with_finalizer: 0,
            due: BTreeSet::new(),
            in_flight: 0,
            is_any_deletion_blocked: false,
            next_crd_check: Some(now),
        }
    }

    pub(super) fn has_any_finalizer(&self) -> bool {
        self.with_finalizer > 0
    }

    pub(super) fn observe(&mut self, view: PoolView, allocator: &mut Allocator, now: Instant) {
        let uid = view.uid.clone();
        self.with_finalizer += usize::from(view.has_finalizer());
        let record = match self.records.remove(&uid) {
            Some(mut known) => {
                self.with_finalizer -= usize::from(known.view.has_finalizer());
                if (known.view.has_finalizer(), known.view.terminating) != (view.has_finalizer(), view.terminating) {
                    known.failure = None;
                    self.due.remove(&uid);
                }
                if known.view.reserved != view.reserved {
                    self.due.remove(&uid);
                    known.inherits.clear();
                }
                PoolRecord { view, ..known }
            }
            None => PoolRecord {
                view,
                problem: None,
                usage: None,
                is_busy: false,
                next_status: now,
                failure: None,
                blocks_crd_deletion: false,
                inherits: BTreeSet::new(),
                has_pending_transfers: false,
            },
        };
        self.records.insert(uid.clone(), record);
        self.sync_allocator(&uid, allocator);
    }

    fn sync_allocator(&mut self, uid: &Uid, allocator: &mut Allocator) {
        let Some(record) = self.records.get_mut(uid) else { return };
        let view = &record.view;
        let phase = if view.terminating || is_outdated(view, self.flag_pool.as_ref()) {
            Phase::OutOfService(DisabledReason::Terminating)
        } else if view.is_closed() {
            Phase::OutOfService(DisabledReason::Closed)
        } else if view.has_finalizer() {
            Phase::Protected
        } else if record.failure.as_ref().is_some_and(|failure| failure.is_skipped) {
            Phase::OutOfService(DisabledReason::FinalizerRejected)
        } else {
            Phase::Unprotected
        };
        allocator.exclude(uid, Exclusion::Reserved, view.reserved_ranges());
        let pool = view.spec.as_ref().map_err(Clone::clone).and_then(|spec| Pool::new(&view.name, spec));
        let synced = pool.map(|pool| allocator.observe_pool(uid.clone(), pool, phase));
        record.problem = synced.inspect_err(|_| allocator.forget_pool(uid)).err();
    }

    pub(super) fn forget(&mut self, uid: &Uid, allocator: &mut Allocator) {
        allocator.forget_pool(uid);
        allocator.exclude(uid, Exclusion::Reserved, Vec::new());
        self.with_finalizer -= usize::from(self.records.remove(uid).is_some_and(|record| record.view.has_finalizer()));
        self.due.remove(uid);
    }

    pub(super) fn protect(&mut self, uid: Uid) {
        self.due.insert(uid);
    }

    /// Drops writes that were planned from an older view.
    pub(super) fn drop_plans(&mut self) {
        self.due.clear();
    }

    /// Works out the writes that are due. The usage must be fresh, as it decides whether a pool may go.
    pub(super) fn review(&mut self) {
        let pools = Vec::from_iter(self.records.values().map(|record| &record.view));
        let range_transfers = range_transfers(&pools, self.flag_pool.as_ref());
        self.records.values_mut().for_each(|it| (it.inherits, it.has_pending_transfers) = (BTreeSet::new(), false));
        for RangeTransfer { from, to, range } in range_transfers {
            self.records.entry(from).and_modify(|record| record.has_pending_transfers = true);
            to.and_then(|to| self.records.get_mut(&to))
                .into_iter()
                .for_each(|successor| _ = successor.inherits.insert(range));
        }
        let is_due = |record: &PoolRecord| match (record.view.terminating, record.view.has_finalizer()) {
            (false, _) if !record.inherits.is_empty() => true,
            (false, false) => record.needs_finalizer(),
            (true, true) => !record.is_deletion_blocked(),
            _ => false,
        };
        self.due = self.records.iter().filter(|(_, record)| is_due(record)).map(|(uid, _)| uid.clone()).collect();
        self.is_any_deletion_blocked = self.records.values().any(PoolRecord::is_deletion_blocked);
    }

    pub(super) fn poll(&mut self, window: usize, tick: &mut Tick) {
        while self.in_flight < CONCURRENT_WRITES.min(window) {
            let is_ready = |uid: &Uid| {
                self.records.get(uid).is_some_and(|record| {
                    !record.is_busy && record.failure.as_ref().is_none_or(|it| tick.has_reached(it.retry_at))
                })
            };
            let Some(uid) = self.due.extract_if(.., is_ready).next() else { break };
            let Some(record) = self.records.get_mut(&uid) else { break };
            // Other parties' finalizers stay as they are.
            let mut finalizers = record.view.finalizers.clone();
            finalizers.retain(|name| name != FINALIZER);
            finalizers.extend((!record.view.terminating).then(|| FINALIZER.to_owned()));
            self.in_flight += 1;
            let reserved = record.reserved_with_inheritance();
            record.start(PoolPatch::Finalizers(finalizers, reserved), tick);
        }
        if self.is_any_deletion_blocked && self.next_crd_check.take_if(|due| tick.has_reached(*due)).is_some() {
            tick.send(Call::GetCrd);
        }
    }

    /// A write that failed is planned anew by the next review.
    pub(super) fn handle_reply(
        &mut self,
        (uid, name, version): (&Uid, &str, Version),
        inherits: bool,
        result: Result<Metadata, ApiError>,
        allocator: &mut Allocator,
        health: &mut WriteHealth,
        tick: &mut Tick,
    ) {
        self.in_flight -= 1;
        let is_as_wanted = |pool: &Metadata| pool.terminating != pool.finalizers.iter().any(|name| name == FINALIZER);
        let result = result
            .and_then(|pool| Some(pool).filter(is_as_wanted).ok_or(ApiError::Undone("the finalizers did not change")));
        let result = result.and_then(|pool| match inherits && pool.version == version {
            true => Err(ApiError::Undone("the reserved ranges did not change")),
            false => Ok(pool),
        });
        // The watch may have shown the end of a released pool before this answer came.
        if let Ok(pool) = &result {
            health.succeed(Target::Finalizers, tick.now);
            if pool.terminating {
                info!(pool = name, "released the deleted pool");
            }
        }
        let Some(record) = self.records.get_mut(uid) else { return };
        record.is_busy = false;
        // Only the watch updates the view, since only that is verified.
        let Err(error) = result else { return };
        record.back_off(error, health, tick);
        if record.failure.as_ref().is_some_and(|failure| failure.is_skipped) {
            self.sync_allocator(uid, allocator);
        }
    }

    pub(super) fn crd_checked(&mut self, result: Result<Metadata, ApiError>, now: Instant) {
        self.next_crd_check = Some(now + CRD_INTERVAL);
        match result {
            Ok(crd) => {
                let records = self.records.values_mut();
                records.for_each(|record| record.blocks_crd_deletion = crd.terminating && record.view.terminating);
            }
            Err(error) => warn!(%error, "cannot tell whether the ClusterCIDR CRD is being deleted"),
        }
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = (Subject, Problem)> {
        self.records.values().flat_map(|record| {
            let PoolView { uid, name, .. } = &record.view;
            let invalid = record.problem.clone().map(Problem::InvalidPool);
            let failure = record.failure.as_ref().filter(|failure| failure.count > 1 && !failure.error.is_race());
            let problems = [
                invalid.or_else(|| record.view.annotation_problem().map(Problem::InvalidAnnotation)),
                // The pool of earlier flags has a successor already.
                (record.is_deletion_blocked() && record.has_nodes() && !is_from_flags(&record.view))
                    .then_some(Problem::DeletedInUse),
                failure.map(|failure| Problem::FinalizerFails(failure.error.to_string())),
            ];
            let about = || Subject { resource: Resource::Pools, uid: uid.clone(), name: name.clone() };
            problems.into_iter().flatten().map(move |problem| (about(), problem))
        })
    }
}

impl PoolRecord {
    pub(super) fn start(&mut self, patch: PoolPatch, tick: &mut Tick) {
        self.is_busy = true;
        let PoolView { uid, name, version, .. } = &self.view;
        tick.send(Call::PatchPool { uid: uid.clone(), name: name.clone(), version: *version, patch });
    }

    fn has_nodes(&self) -> bool {
        self.usage.as_ref().is_some_and(|usage| usage.dependents > 0)
    }

    /// The pool from the flags needs none for its ranges, as its successor is made before it is deleted.
    fn needs_finalizer(&self) -> bool {
        self.has_nodes()
            || (!self.view.reserved_ranges().is_empty() && !is_from_flags(&self.view))
            || self.failure.as_ref().is_some_and(|failure| failure.is_skipped)
    }

    fn is_deletion_blocked(&self) -> bool {
        let is_needed = self.has_nodes() || self.has_pending_transfers;
        self.view.terminating && self.view.has_finalizer() && is_needed && !self.blocks_crd_deletion
    }

    /// Appends to the annotation, keeping the user's text unchanged.
    fn reserved_with_inheritance(&self) -> Option<String> {
        let own = Some(self.view.reserved.trim().to_owned()).filter(|own| !own.is_empty());
        let all = Vec::from_iter(own.into_iter().chain(self.inherits.iter().map(IpNet::to_string)));
        (!self.inherits.is_empty()).then(|| all.join(","))
    }

    fn back_off(&mut self, error: ApiError, health: &mut WriteHealth, tick: &mut Tick) {
        let (count, mut refusals, since) =
            self.failure.as_ref().map_or((0, 0, tick.now), |it| (it.count, it.refusals, it.since));
        let pool = &*self.view.name;
        if error.is_race() {
            debug!(pool, %error, "the pool changed during its write");
        } else if count > 0 {
            health.fail(Target::Finalizers, &error, since, tick.now);
        }
        // A webhook that cannot be reached gives a 500.
        let is_about_pool = error.is_denial() || error.is(StatusCode::INTERNAL_SERVER_ERROR);
        refusals = refusals.saturating_add(is_about_pool.into());
        if is_worth_logging(count) && !error.is_race() {
            warn!(pool, %error, "cannot write the pool's finalizer; will keep trying");
        }
        self.failure = Some(FinalizerFailure {
            count: count.saturating_add(1),
            refusals,
            since,
            retry_at: tick.retry_time(&error, count),
            is_skipped: refusals >= REFUSALS_BEFORE_SKIP && since + MIN_TIME_BEFORE_SKIP <= tick.now,
            error,
        });
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn a_release_counts_though_the_watch_has_shown_the_pool_gone_first() {
        let mut tick = Tick::new(Instant::now(), Timestamp::UNIX_EPOCH, SeedableRng::seed_from_u64(0));
        let mut manager = PoolManager { in_flight: 1, ..PoolManager::new(None, tick.now) };
        let mut health = WriteHealth::default();
        health.fail(Target::Finalizers, &ApiError::Timeout, tick.now, tick.now);
        assert!(health.problem(&mut tick).is_some());

        let released = Metadata { terminating: true, ..Metadata::default() };
        manager.handle_reply(
            (&"uid".into(), "main", 1),
            false,
            Ok(released),
            &mut Allocator::default(),
            &mut health,
            &mut tick,
        );
        assert_eq!(health.problem(&mut tick), None);
    }
}
