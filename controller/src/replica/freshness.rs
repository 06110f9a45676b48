//! Verifies that a view (the local cache of one kind) is current.
//!
//! An open watch may have a dead connection or a lagging cache. So object versions are listed and compared. A view is
//! proven as of a list if it matches, or once its watch reaches the list's revision.

use std::time::{Duration, Instant};

use super::tick::Tick;
use crate::allocator::{ByUid, Version};
use crate::protocol::{ApiError, Call, Output, Resource, Versions};

/// How often a first page is compared, where a view that is behind would keep nodes waiting.
pub(super) const SAMPLE_PERIOD: Duration = Duration::from_secs(12);
pub(super) const IDLE_SAMPLE_PERIOD: Duration = Duration::from_secs(120);

/// The checks that a view currently needs.
#[derive(Clone, Copy)]
pub(super) struct Checks {
    pub(super) proof_as_of: Option<Instant>,
    pub(super) sample_period: Option<Duration>,
}

#[derive(Clone, Copy)]
enum State {
    Idle {
        not_before: Instant,
    },
    /// `version` is the view's version when the list was sent.
    Comparing {
        sent: Instant,
        version: Version,
    },
    /// The watch must bring this version by this time.
    Behind {
        version: Version,
        deadline: Instant,
    },
}

pub(super) struct Freshness {
    state: State,
    /// The view includes every change made before this time.
    proven_at: Instant,
    /// The same, but checked only by one page and a count.
    sampled_at: Instant,
    /// Reaching this version proves the view as of this time.
    mark: Option<(Version, Instant)>,
}

/// How much older than a decision its proof may be. A longer list is asked for less often, and the API server takes up
/// to 100 ms over consistent lists that follow each other closely.
fn tolerance(objects: usize) -> Duration {
    Duration::from_millis((250 + 3 * objects as u64).min(15_000))
}

impl Freshness {
    pub(super) fn of_list(asked_at: Instant) -> Self {
        Self { state: State::Idle { not_before: asked_at }, proven_at: asked_at, sampled_at: asked_at, mark: None }
    }

    pub(super) fn is_proven_as_of(&self, time: Instant, objects: usize) -> bool {
        time <= self.proven_at + tolerance(objects)
    }

    pub(super) fn is_sampled(&self, now: Instant) -> bool {
        now < self.sampled_at + 2 * SAMPLE_PERIOD
    }

    /// Records the version that the watch has reached.
    pub(super) fn reach(&mut self, reached: Version, now: Instant) {
        if let Some((_, asked_at)) = self.mark.take_if(|(version, _)| *version <= reached) {
            self.prove(asked_at);
        }
        if matches!(self.state, State::Behind { version, .. } if version <= reached) {
            self.state = State::Idle { not_before: now };
        }
    }

    /// Returns whether the watch failed to catch up in time, and must be restarted.
    pub(super) fn poll(
        &mut self,
        checks: Checks,
        (resource, version, objects): (Resource, Version, usize),
        timeout: Duration,
        tick: &mut Tick,
    ) -> bool {
        match self.state {
            State::Idle { not_before } => {
                let all_pages = checks.proof_as_of.is_some_and(|time| !self.is_proven_as_of(time, objects));
                let is_due = all_pages || checks.sample_period.is_some_and(|it| tick.has_reached(self.sampled_at + it));
                if is_due && tick.has_reached(not_before) {
                    self.state = State::Comparing { sent: tick.now, version };
                    tick.outputs.push(Output::Send { call: Call::ListVersions { resource, all_pages }, timeout });
                }
                false
            }
            State::Comparing { .. } => false,
            State::Behind { deadline, .. } => tick.has_reached(deadline),
        }
    }

    /// Whether an answer is for the comparison under way.
    pub(super) fn awaits(&self, asked_at: Instant) -> bool {
        matches!(self.state, State::Comparing { sent, .. } if sent == asked_at)
    }

    pub(super) fn retry_at(&mut self, not_before: Instant) {
        self.state = State::Idle { not_before };
    }

    /// `known` are the view's objects, and `reached` is its version.
    pub(super) fn compare(
        &mut self,
        (listed, all_pages): (Versions, bool),
        (known, reached): (&ByUid<Version>, Version),
        now: Instant,
    ) -> Result<(), ApiError> {
        let State::Comparing { sent, version } = self.state else { return Ok(()) };
        self.state = State::Idle { not_before: now };
        if listed.revision < version {
            return Err(ApiError::CacheAhead);
        }
        self.mark = Some((listed.revision, sent));
        let unseen = listed.objects.iter().filter(|(uid, version)| known.get(uid) != Some(version));
        let unseen = unseen.map(|&(_, version)| version);
        let is_same_count = listed.remaining.is_none_or(|more| listed.objects.len() + more == known.len());
        if listed.revision < reached {
            self.prove(sent);
        } else if unseen.clone().any(|version| version <= reached) {
            // The watch has passed that change without showing it.
            return Err(ApiError::WatchBehind);
        } else if unseen.clone().next().is_some() || !is_same_count {
            // A list has no version for deletions. Missing one is safe: it only keeps addresses in use.
            let version = unseen.max().unwrap_or(reached + 1);
            self.mark = self.mark.map(|(revision, _)| (if all_pages { version } else { revision }, sent));
            self.state = State::Behind { version, deadline: now + Duration::from_secs(1) + tolerance(known.len()) };
        } else if all_pages {
            self.prove(sent);
        } else {
            self.sampled_at = sent;
        }
        Ok(())
    }

    fn prove(&mut self, as_of: Instant) {
        (self.proven_at, self.sampled_at) = (self.proven_at.max(as_of), self.sampled_at.max(as_of));
    }
}
