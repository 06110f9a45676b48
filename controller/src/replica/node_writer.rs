//! Writes to nodes. Failed writes are retried separately, and do not delay others.

use std::time::{Duration, Instant};

use http::StatusCode;
use tracing::{debug, info, warn};

use super::stalls::{Target, WriteHealth};
use super::tick::{Tick, is_worth_logging};
use super::write_queue::WriteQueue;
use super::write_window::WriteWindow;
use crate::allocator::{Allocator, Attempt, Edit, Failure, Outcome, Refusal};
use crate::metrics::Metrics;
use crate::protocol::{ApiError, Call, Metadata};

/// The least time between two retries, for as long as retries fail.
const RETRY_SPACING: Duration = Duration::from_millis(50);
/// How many windows of writes are planned ahead, so that the next batch is ready before this one is sent.
const LOOK_AHEAD: usize = 16;

pub(super) struct NodeWriter {
    pub(super) window: WriteWindow,
    pub(super) write_queue: WriteQueue,
    /// When a write last conflicted with a change that the watch had not shown.
    pub(super) unexplained_race: Option<Instant>,
    in_flight: usize,
    next_retry: Option<Instant>,
    /// How long the latest write took, if it succeeded.
    round_trip: Option<Duration>,
}

impl NodeWriter {
    pub(super) fn new(concurrent_writes: usize) -> Self {
        let (window, write_queue) = (WriteWindow::new(concurrent_writes), WriteQueue::default());
        Self { window, write_queue, unexplained_race: None, in_flight: 0, next_retry: None, round_trip: None }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    /// The time that a write takes, while nodes are being served as fast as the API server allows.
    pub(super) fn round_trip_at_full_speed(&self) -> Option<Duration> {
        self.round_trip.filter(|_| self.in_flight >= self.window.size())
    }

    /// How many more writes to plan now: none, or enough to be worth a write of the Lease.
    pub(super) fn batch_size(&self) -> usize {
        let most = LOOK_AHEAD * self.window.size();
        Some(most.saturating_sub(self.write_queue.len())).filter(|&room| room >= most / 2).unwrap_or_default()
    }

    /// Retries are planned only when they can be sent at once, so they never delay newer nodes.
    pub(super) fn may_retry(&self, tick: &mut Tick) -> bool {
        self.in_flight + self.write_queue.ready.len() < self.window.size()
            && self.next_retry.is_none_or(|next| tick.has_reached(next))
    }

    pub(super) fn plan(&mut self, attempt: Attempt, now: Instant) {
        if attempt.earlier_failures > 0 && self.next_retry.is_some() {
            self.next_retry = Some(now + RETRY_SPACING);
        }
        self.write_queue.push(attempt, now);
    }

    /// Returns whether some plan was dropped, and must be made again.
    pub(super) fn send_ready(&mut self, allocator: &mut Allocator, ipv6_first: bool, tick: &mut Tick) -> bool {
        let mut has_dropped = false;
        while self.in_flight < self.window.size()
            && let Some(attempt) = self.write_queue.ready.pop_front()
        {
            if allocator.begin(&attempt) {
                self.in_flight += 1;
                tick.send(Call::PatchNode { attempt, ipv6_first });
            } else {
                has_dropped = true;
            }
        }
        has_dropped
    }

    /// Reduces concurrency when Lease requests are slow, since no node is served without a Lease update.
    pub(super) fn yield_to_lease(&mut self, renewal_sent: Instant, metrics: &Metrics, now: Instant) {
        if !self.is_idle() {
            self.window.shrink(renewal_sent, now, now);
            metrics.set_write_window(self.window.size());
            info!(window = self.window.size(), "the lease is slow to answer, so fewer nodes are written at once");
        }
    }

    pub(super) fn handle_reply(
        &mut self,
        (attempt, sent): (&Attempt, Instant),
        result: Result<Metadata, ApiError>,
        allocator: &mut Allocator,
        (health, metrics): (&mut WriteHealth, &Metrics),
        tick: &mut Tick,
    ) {
        self.in_flight -= 1;
        let mut fail = |error: &ApiError| self.fail((attempt, sent), error, health, tick);
        let outcome = match result {
            Ok(node) if node.version == attempt.version => {
                Outcome::Refused(fail(&ApiError::Undone("the node did not change")), Refusal::Invalid)
            }
            Ok(_) if attempt.edit != Edit::Fence && allocator.was_assignment_undone(&attempt.node.uid) => {
                Outcome::Unknown(fail(&ApiError::Undone("the node has no pod CIDRs")))
            }
            Ok(_) => {
                health.succeed(Target::Nodes, tick.now);
                self.window.succeed(tick.now);
                self.next_retry.take_if(|_| attempt.earlier_failures > 0);
                self.round_trip = Some(tick.now - sent);
                if let Edit::Assign { blocks, .. } = &attempt.edit {
                    metrics.count_allocation(tick.now - attempt.waiting_since);
                    info!(node = &*attempt.node.name, ?blocks, "served");
                }
                Outcome::Landed
            }
            Err(error) if error.is_too_large() => Outcome::Refused(fail(&error), Refusal::TooLarge),
            Err(error) if error.is(StatusCode::UNPROCESSABLE_ENTITY) => {
                Outcome::Refused(fail(&error), Refusal::Invalid)
            }
            Err(error) if error.is_refusal() => Outcome::Refused(fail(&error), Refusal::Other),
            Err(error) => Outcome::Unknown(fail(&error)),
        };
        metrics.set_write_window(self.window.size());
        allocator.finish(attempt, outcome, tick.now);
    }

    fn fail(
        &mut self,
        (attempt, sent): (&Attempt, Instant),
        error: &ApiError,
        health: &mut WriteHealth,
        tick: &mut Tick,
    ) -> Failure {
        let node = &*attempt.node.name;
        let retry_at = tick.retry_time(error, attempt.earlier_failures);
        self.round_trip = None;
        if attempt.earlier_failures > 0 {
            self.next_retry.get_or_insert(tick.now);
        }
        // The watch normally delivers the new version within three attempts.
        if error.is_race() && attempt.earlier_failures < 3 {
            debug!(node, %error, "the node changed during its write");
            return Failure { retry_at, cause: None };
        }
        self.unexplained_race = self.unexplained_race.max(error.is_race().then_some(tick.now));
        // A node that keeps timing out on its own says nothing about the server.
        if error.is(StatusCode::TOO_MANY_REQUESTS)
            || (matches!(error, ApiError::Timeout) && attempt.earlier_failures == 0)
        {
            self.window.shrink(sent, retry_at, tick.now);
        }
        if let Some(since) = attempt.failing_since.filter(|_| !error.is_too_large()) {
            health.fail(Target::Nodes, error, since, tick.now);
        }
        if is_worth_logging(attempt.earlier_failures) {
            warn!(node, %error, "cannot write to the node; will keep trying");
        }
        // After a conflict, the node's next version is tried without backoff.
        Failure { retry_at, cause: (!error.is_race()).then(|| error.to_string().into()) }
    }
}
