//! Writes to nodes.
//!
//! A failed write keeps its slot while it backs off, so the limit on concurrency bounds the rate of failures too.

use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tracing::{debug, info, warn};

use super::Context;
use crate::allocator::{Allocator, Attempt, Edit, Outcome};
use crate::api::{ApiError, FENCE_ANNOTATION, NODES, POOL_ANNOTATION, is_worth_logging};

pub(super) enum Done {
    Answered { attempt: Attempt, sent: Instant, result: Result<(), ApiError> },
    BackedOff(Attempt),
}

pub(super) struct NodeWriter<'a> {
    context: &'a Context,
    slots: JoinSet<Done>,
    unanswered: usize,
    /// Over all nodes, so that an outage slows down first tries as well.
    failures_in_a_row: u32,
    paused_until: Option<Instant>,
    /// How long the latest successful write took.
    round_trip: Duration,
}

impl<'a> NodeWriter<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self {
            context,
            slots: JoinSet::new(),
            unanswered: 0,
            failures_in_a_row: 0,
            paused_until: None,
            round_trip: Duration::ZERO,
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.slots.len() < self.context.concurrent_writes
    }

    /// Whether nodes are being served as fast as the API server allows.
    pub(super) fn is_at_full_speed(&self) -> bool {
        !self.has_room() && self.failures_in_a_row == 0
    }

    /// The end of a pause that the API server asked for.
    pub(super) fn paused_until(&self) -> Option<Instant> {
        self.paused_until.filter(|&end| Instant::now() < end)
    }

    pub(super) fn start(&mut self, attempt: Attempt) {
        let api = self.context.api.clone();
        let patch = patch(&attempt, self.context.ipv6_first);
        // Looking for unknown fields would cost the server a second, strict, parse.
        let path = format!("{NODES}/{}?fieldValidation=Ignore", attempt.node.name);
        self.unanswered += 1;
        let sent = Instant::now();
        self.slots.spawn(async move {
            Done::Answered { attempt, sent, result: api.write_only(Method::PATCH, &path, &patch).await }
        });
        if !self.has_room() {
            // Most of the writes will still be under way afterwards, so the server is never left idle.
            self.context.nap.request(self.round_trip / 4);
        }
    }

    pub(super) async fn next_done(&mut self) -> Option<Done> {
        Some(self.slots.join_next().await?.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }

    pub(super) fn conclude(&mut self, done: Done, allocator: &mut Allocator) {
        let (attempt, sent, result) = match done {
            Done::BackedOff(attempt) => return allocator.retry(&attempt),
            Done::Answered { attempt, sent, result } => (attempt, sent, result),
        };
        self.unanswered -= 1;
        match result {
            Ok(()) => {
                allocator.finish(&attempt, Outcome::Landed);
                self.failures_in_a_row = 0;
                self.round_trip = sent.elapsed();
                if let Edit::Assign { blocks, .. } = &attempt.edit {
                    self.context.metrics.count_allocation(attempt.waiting_since.elapsed());
                    info!(node = &*attempt.node.name, ?blocks, "served");
                }
            }
            Err(error) => {
                allocator.finish(&attempt, if error.is_refusal() { Outcome::Refused } else { Outcome::Unknown });
                self.back_off(attempt, &error);
            }
        }
    }

    /// Waits for the answers to the writes that are under way.
    pub(super) async fn drain(&mut self, allocator: &mut Allocator) {
        while self.unanswered > 0
            && let Some(done) = self.next_done().await
        {
            self.conclude(done, allocator);
        }
    }

    fn back_off(&mut self, attempt: Attempt, error: &ApiError) {
        let node = &*attempt.node.name;
        let delay = error.backoff(attempt.earlier_failures.max(self.failures_in_a_row));
        if attempt.earlier_failures == 0 && matches!(error.code(), Some(StatusCode::CONFLICT | StatusCode::NOT_FOUND)) {
            debug!(node, %error, "the node changed during its write");
        } else {
            self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
            if is_worth_logging(attempt.earlier_failures) {
                warn!(node, %error, "cannot write to the node; will keep trying");
            }
        }
        if error.code() == Some(StatusCode::TOO_MANY_REQUESTS) {
            self.paused_until = self.paused_until.max(Some(Instant::now() + delay));
        }
        self.slots.spawn(async move {
            sleep(delay).await;
            Done::BackedOff(attempt)
        });
    }
}

fn patch(attempt: &Attempt, ipv6_first: bool) -> Value {
    let version = &attempt.version;
    match &attempt.edit {
        // A patch that changes nothing moves nothing. No earlier fence can have written the present version.
        Edit::Fence => json!({"metadata": {"resourceVersion": version, "annotations": {FENCE_ANNOTATION: version}}}),
        Edit::Assign { pool, blocks } => {
            let mut cidrs: Vec<_> = blocks.iter().map(ToString::to_string).collect();
            if ipv6_first {
                cidrs.reverse();
            }
            json!({
                "metadata": {"resourceVersion": version, "annotations": {POOL_ANNOTATION: pool}},
                "spec": {"podCIDR": cidrs.first(), "podCIDRs": cidrs},
            })
        }
    }
}
