//! Writes to nodes. One that fails waits for its retry apart, and holds up no other.

use std::time::{Duration, Instant};

use http::StatusCode;
use tracing::{debug, info, warn};

use super::stalls::{Target, WriteHealth};
use super::tick::{Tick, is_worth_logging};
use super::write_window::WriteWindow;
use crate::allocator::{Allocator, Attempt, Edit, Failure, Outcome};
use crate::metrics::Metrics;
use crate::protocol::{ApiError, Call, Metadata};

/// The least time between two retries, for as long as retries fail.
const RETRY_SPACING: Duration = Duration::from_millis(50);

pub(super) struct NodeWriter {
    pub(super) window: WriteWindow,
    in_flight: usize,
    next_retry: Option<Instant>,
    /// How long the latest write took, if it succeeded.
    round_trip: Option<Duration>,
}

impl NodeWriter {
    pub(super) fn new(concurrent_writes: usize) -> Self {
        Self { window: WriteWindow::new(concurrent_writes), in_flight: 0, next_retry: None, round_trip: None }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.in_flight == 0
    }

    pub(super) fn has_room(&self) -> bool {
        self.in_flight < self.window.size()
    }

    /// The time that a write takes, while nodes are being served as fast as the API server allows.
    pub(super) fn round_trip_at_full_speed(&self) -> Option<Duration> {
        self.round_trip.filter(|_| !self.has_room())
    }

    pub(super) fn may_retry(&self, tick: &mut Tick) -> bool {
        self.next_retry.is_none_or(|next| tick.has_reached(next))
    }

    pub(super) fn start(&mut self, attempt: Attempt, ipv6_first: bool, tick: &mut Tick) {
        if attempt.earlier_failures > 0 && self.next_retry.is_some() {
            self.next_retry = Some(tick.now + RETRY_SPACING);
        }
        self.in_flight += 1;
        tick.send(Call::PatchNode { attempt, ipv6_first });
    }

    /// Renewals queue behind these writes, and a lost Lease costs a fence on every waiting node, which is more of them.
    pub(super) fn make_way(&mut self, renewal_sent: Instant, metrics: &Metrics, now: Instant) {
        if !self.is_idle() {
            self.window.turn_away(renewal_sent, now, now);
            metrics.set_write_window(self.window.size());
            info!(window = self.window.size(), "the lease is slow to answer, so fewer nodes are written at once");
        }
    }

    /// Returns whether nodes must be listed again.
    pub(super) fn conclude(
        &mut self,
        attempt: &Attempt,
        result: Result<Metadata, ApiError>,
        allocator: &mut Allocator,
        (health, metrics): (&mut WriteHealth, &Metrics),
        tick: &mut Tick,
    ) -> bool {
        self.in_flight -= 1;
        let outcome = match result {
            Ok(node) if node.version == attempt.version => {
                Outcome::Refused(self.fail(attempt, &ApiError::Undone("the node did not change"), health, tick))
            }
            Ok(_) if attempt.edit != Edit::Fence && allocator.was_assigned_in_vain(&attempt.node.uid) => {
                Outcome::Unknown(self.fail(attempt, &ApiError::Undone("the node has no pod CIDRs"), health, tick))
            }
            Ok(_) => {
                health.succeed(Target::Nodes, tick.now);
                self.window.succeed(tick.now);
                self.next_retry.take_if(|_| attempt.earlier_failures > 0);
                self.round_trip = Some(tick.now - attempt.planned_at);
                if let Edit::Assign { blocks, .. } = &attempt.edit {
                    metrics.count_allocation(tick.now - attempt.waiting_since);
                    info!(node = &*attempt.node.name, ?blocks, "served");
                }
                Outcome::Landed
            }
            Err(error) if error.is_refusal() => Outcome::Refused(self.fail(attempt, &error, health, tick)),
            Err(error) => Outcome::Unknown(self.fail(attempt, &error, health, tick)),
        };
        metrics.set_write_window(self.window.size());
        allocator.finish(attempt, outcome, tick.now)
    }

    fn fail(&mut self, attempt: &Attempt, error: &ApiError, health: &mut WriteHealth, tick: &mut Tick) -> Failure {
        let node = &*attempt.node.name;
        let retry_at = tick.retry_time(error, attempt.earlier_failures);
        self.round_trip = None;
        if attempt.earlier_failures > 0 {
            self.next_retry.get_or_insert(tick.now);
        }
        // The watch brings a changed node well within three tries.
        if error.is_race() && attempt.earlier_failures < 3 {
            debug!(node, %error, "the node changed during its write");
            return Failure { retry_at, cause: None };
        }
        // A node that keeps timing out on its own says nothing about the server.
        if error.is(StatusCode::TOO_MANY_REQUESTS)
            || (matches!(error, ApiError::Timeout) && attempt.earlier_failures == 0)
        {
            self.window.turn_away(attempt.planned_at, retry_at, tick.now);
        }
        if let Some(since) = attempt.failing_since {
            health.fail(Target::Nodes, error, since, tick.now);
        }
        if is_worth_logging(attempt.earlier_failures) {
            warn!(node, %error, "cannot write to the node; will keep trying");
        }
        // After a race, the node's next version deserves a try at once.
        Failure { retry_at, cause: (!error.is_race()).then(|| error.to_string().into()) }
    }
}
