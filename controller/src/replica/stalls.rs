//! Why a replica is not serving, or could not. Each cause shows in readiness, a metric, the log and Events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use tracing::{info, warn};

use super::tick::Tick;
use crate::metrics::{Metrics, StallReason};
use crate::protocol::ApiError;

/// Startup and failover normally take less than this, and need no warning.
const GRACE: Duration = Duration::from_secs(2);
const LOG_INTERVAL: Duration = Duration::from_secs(60);
/// Failed writes are retried sooner than this, so an older failure no longer applies.
const FAILURE_MEMORY: Duration = Duration::from_secs(12);

struct Stall {
    reason: StallReason,
    cause: Arc<str>,
    since: Instant,
    next_log: Instant,
}

#[derive(Default)]
pub(super) struct Stalls(Vec<Stall>);

impl Stalls {
    /// Replaces all stalls. Returns whether Events may now be due.
    pub(super) fn update(&mut self, found: Vec<(StallReason, String)>, metrics: &Metrics, tick: &mut Tick) -> bool {
        let mut has_changed = false;
        for over in self.0.extract_if(.., |stall| found.iter().all(|(reason, _)| *reason != stall.reason)) {
            metrics.set_stalled(over.reason, false);
            if over.since + GRACE < over.next_log {
                info!(reason = ?over.reason, "no longer stalled");
                has_changed = true;
            }
        }
        for (reason, cause) in found {
            let (cause, since) = (cause.into(), tick.now);
            match self.0.iter_mut().find(|stall| stall.reason == reason) {
                Some(stall) => stall.cause = cause,
                None => {
                    metrics.set_stalled(reason, true);
                    self.0.push(Stall { reason, cause, since, next_log: since + GRACE });
                }
            }
        }
        for stall in &mut self.0 {
            if tick.has_reached(stall.next_log) {
                warn!(reason = ?stall.reason, "stalled: {}", stall.cause);
                stall.next_log = tick.now + LOG_INTERVAL;
                has_changed = true;
            }
        }
        has_changed
    }

    /// Describes the stalls that have lasted longer than the grace period.
    pub(super) fn lasting(&self, now: Instant) -> Option<Arc<str>> {
        describe(self.0.iter().filter(|stall| stall.since + GRACE <= now)).map(Arc::from)
    }

    pub(super) fn all(&self) -> Option<String> {
        describe(self.0.iter())
    }
}

fn describe<'a>(stalls: impl Iterator<Item = &'a Stall>) -> Option<String> {
    stalls.map(|stall| stall.cause.to_string()).reduce(|all, cause| format!("{all}; {cause}"))
}

/// The kinds of write, which RBAC grants separately.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Nodes,
    Finalizers,
    Statuses,
    Events,
}

/// Distinguishes a single failing object from a failure of all writes.
#[derive(Default)]
pub(super) struct WriteHealth {
    last_success: [Option<Instant>; 4],
    /// For each target: the latest error, and when it came.
    failures: [Option<(ApiError, Instant)>; 4],
}

impl WriteHealth {
    pub(super) fn succeed(&mut self, target: Target, now: Instant) {
        self.last_success[target as usize] = Some(now);
        self.failures[target as usize] = None;
        if let Target::Nodes = target {
            self.failures[Target::Finalizers as usize].take_if(|(error, _)| !error.is(StatusCode::FORBIDDEN));
        }
    }

    /// Call it from an object's second failure on, with the time of its first.
    pub(super) fn fail(&mut self, target: Target, error: &ApiError, failing_since: Instant, now: Instant) {
        // One pool that cannot get its finalizer is no stall while nodes are being served from others.
        let is_one_pool = matches!(target, Target::Finalizers)
            && !error.is(StatusCode::FORBIDDEN)
            && self.last_success[Target::Nodes as usize] > Some(failing_since);
        if self.last_success[target as usize] <= Some(failing_since) && !is_one_pool {
            self.failures[target as usize] = Some((error.clone(), now));
        }
    }

    pub(super) fn problem(&mut self, tick: &mut Tick) -> Option<String> {
        let names = ["to nodes", "the finalizer of a ClusterCIDR", "the status of ClusterCIDRs", "Events"];
        names.into_iter().zip(&mut self.failures).find_map(|(name, failure)| {
            failure.take_if(|(_, at)| tick.has_reached(*at + FAILURE_MEMORY));
            failure.as_ref().map(|(error, _)| format!("cannot write {name}: {error}"))
        })
    }
}
