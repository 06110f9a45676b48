//! What a ClusterCIDR's status should say, and when to write it.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use http::StatusCode;
use jiff::Timestamp;
use tracing::warn;

use super::pool_manager::PoolRecord;
use super::stalls::{Target, WriteHealth};
use super::tick::{Tick, is_worth_logging};
use crate::allocator::{ByUid, InvalidPool, Uid, Usage};
use crate::crd::{ClusterCidrStatus, Condition};
use crate::protocol::{ApiError, CLOSED_ANNOTATION, PoolPatch, PoolView};

/// Beyond this, JSON clients lose digits.
const MAX_COUNT: u128 = 1 << 53;
/// The least time between two writes to one pool.
const INTERVAL: Duration = Duration::from_secs(2);
/// The least time between two writes to any pools.
const SPACING: Duration = Duration::from_millis(50);
/// The same while the API server takes none, as under node-ipam-controller's CRD until that is upgraded.
const SPACING_WHILE_REFUSED: Duration = Duration::from_secs(8);

pub(super) struct StatusWriter {
    /// With the earliest time for each.
    due: BTreeSet<(Instant, Uid)>,
    /// `None` while a write is under way.
    next_write: Option<Instant>,
    failures: u32,
}

impl StatusWriter {
    pub(super) fn new(now: Instant) -> Self {
        Self { due: BTreeSet::new(), next_write: Some(now), failures: 0 }
    }

    pub(super) fn review(&mut self, records: &ByUid<PoolRecord>, date: Timestamp) {
        let outdated = records.iter().filter(|(_, record)| new_status(record, date).is_some());
        self.due = outdated.map(|(uid, record)| (record.next_status, uid.clone())).collect();
    }

    pub(super) fn poll(&mut self, records: &mut ByUid<PoolRecord>, tick: &mut Tick) {
        while let Some((next_write, (due, _))) = self.next_write.zip(self.due.first())
            && tick.has_reached(next_write.max(*due))
        {
            if let Some(record) = self.due.pop_first().and_then(|(_, uid)| records.get_mut(&uid))
                && let Some(status) = new_status(record, tick.date).filter(|_| !record.is_busy)
            {
                self.next_write = None;
                record.start(PoolPatch::Status(status), tick);
            }
        }
    }

    /// The next review plans a failed write anew, behind those of the other pools.
    pub(super) fn handle_reply(
        &mut self,
        record: Option<&mut PoolRecord>,
        error: Option<ApiError>,
        health: &mut WriteHealth,
        tick: &mut Tick,
    ) {
        self.next_write = Some(tick.now + SPACING);
        let Some(record) = record else { return };
        (record.is_busy, record.next_status) = (false, tick.now + INTERVAL);
        let Some(error) = error.filter(|error| !error.is(StatusCode::CONFLICT)) else {
            self.failures = 0;
            return health.succeed(Target::Statuses, tick.now);
        };
        if error.is(StatusCode::FORBIDDEN) {
            health.fail(Target::Statuses, &error, tick.now, tick.now);
        }
        if is_worth_logging(self.failures) {
            let hint = error.is(StatusCode::NOT_FOUND).then_some("the CRD may lack a status; upgrade it");
            warn!(pool = &*record.view.name, %error, hint, "cannot write the pool's status; will keep trying");
        }
        let pause = SPACING.saturating_mul(1 << self.failures.min(16)).min(SPACING_WHILE_REFUSED);
        self.next_write = Some(tick.now + pause.max(error.retry_after().unwrap_or_default()));
        self.failures = self.failures.saturating_add(1);
    }
}

fn new_status(record: &PoolRecord, date: Timestamp) -> Option<ClusterCidrStatus> {
    let state = match &record.problem {
        Some(problem) => Err(problem),
        None => Ok(record.usage.as_ref()?),
    };
    Some(status_of(&record.view, state, date)).filter(|status| *status != record.view.status)
}

fn status_of(pool: &PoolView, state: Result<&Usage, &InvalidPool>, now: Timestamp) -> ClusterCidrStatus {
    let unused = Usage::default();
    let usage = state.unwrap_or(&unused);
    let invalid = state.err().map(|problem| ("Invalid", format!("The pool is skipped: {problem}.")));
    let full = usage.exhausted.map(|range| {
        ("Full", format!("Every block of {range} touches a node's block or address, or a Service or reserved range."))
    });
    let terminating = pool.terminating.then(|| {
        let message = match (&usage.first_dependent, usage.dependents) {
            (None, _) => "No node depends on the pool; it goes with its last finalizer.".to_owned(),
            (Some(node), 1) => format!("The pool stays until the node {node} is gone."),
            (Some(node), count) => format!("The pool stays until {count} nodes are gone, such as {node}."),
        };
        ("Terminating", message)
    });
    let closed = pool.is_closed().then(|| {
        let why = pool.annotation_problem().unwrap_or_else(|| format!("{CLOSED_ANNOTATION} says so"));
        ("Closed", format!("The pool serves no new node, as its annotation {why}."))
    });
    let not_ready_reason = terminating.clone().or(invalid).or(closed).or(full.clone());

    let condition = |kind: &str, holds: bool, cause: Option<(&str, String)>, usual_reason: &str| {
        let status = if holds { "True" } else { "False" };
        let (reason, message) = cause.unwrap_or((usual_reason, String::new()));
        let unchanged = pool.status.conditions.iter().find(|old| old.r#type == kind && old.status == status);
        Condition {
            r#type: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message,
            last_transition_time: unchanged.map_or_else(|| format!("{now:.0}"), |old| old.last_transition_time.clone()),
        }
    };
    ClusterCidrStatus {
        capacity: usage.capacity.min(MAX_COUNT) as i64,
        used: usage.used.min(MAX_COUNT) as i64,
        nodes: usage.dependents as i64,
        conditions: vec![
            condition("Ready", not_ready_reason.is_none(), not_ready_reason, "Ready"),
            condition("Full", full.is_some(), full, "NotFull"),
            condition("Terminating", terminating.is_some(), terminating, "NotDeleted"),
        ],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_changes_with_the_pool_and_not_with_the_time() {
        let mut pool = PoolView::example("p", "10.0.0.0/24");
        let mut usage = Usage { capacity: u128::MAX, ..Usage::default() };
        pool.status = status_of(&pool, Ok(&usage), Timestamp::UNIX_EPOCH);
        assert_eq!(pool.status.capacity, 1 << 53);
        let later = "2026-01-01T00:00:00.5Z".parse().unwrap();
        assert_eq!(status_of(&pool, Ok(&usage), later), pool.status);

        usage.exhausted = "10.0.0.0/24".parse().ok();
        let conditions = status_of(&pool, Ok(&usage), later).conditions;
        let summary =
            conditions.iter().map(|c| format!("{}={} {} {}", c.r#type, c.status, c.reason, c.last_transition_time));
        assert_eq!(
            Vec::from_iter(summary),
            [
                "Ready=False Full 2026-01-01T00:00:00Z",
                "Full=True Full 2026-01-01T00:00:00Z",
                "Terminating=False NotDeleted 1970-01-01T00:00:00Z",
            ]
        );
    }
}
