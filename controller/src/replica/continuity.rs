//! Notices when the store has gone back in time, as it does when etcd is restored from a backup.
//!
//! A watch from a version in the future hears nothing, and gives no error. So the store is asked for its revision now
//! and then, and after each sign of an outage before anything more is written.

use std::time::Instant;

use tracing::warn;

use super::follower::WATCH_PERIOD;
use super::tick::Tick;
use crate::allocator::Version;
use crate::protocol::{ApiError, Call};

pub(super) struct Continuity {
    /// The highest version that nodes have been seen at.
    newest: Version,
    /// What `newest` was when the check under way was sent, and whether that was after the last doubt.
    check: Option<(Version, bool)>,
    is_confirmed: bool,
    next_check: Instant,
    retry_at: Instant,
    failures: u32,
    problem: Option<ApiError>,
    /// An API server that was not restarted with the store replays the lost history, up to this version, at the start
    /// of a watch. It is looked out for until this time.
    lost: Option<(Version, Instant)>,
}

impl Continuity {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            newest: 0,
            check: None,
            is_confirmed: true,
            next_check: now + WATCH_PERIOD,
            retry_at: now,
            failures: 0,
            problem: None,
            lost: None,
        }
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    /// Why it cannot be confirmed.
    pub(super) fn problem(&self) -> Option<&ApiError> {
        self.problem.as_ref().filter(|_| !self.is_confirmed)
    }

    pub(super) fn doubt(&mut self) {
        self.is_confirmed = false;
        self.check = self.check.map(|(expected, _)| (expected, false));
    }

    /// Takes in the version that the watch of nodes has come to.
    pub(super) fn observe(&mut self, version: Version, now: Instant) {
        if version > self.newest {
            self.newest = version;
            if self.lost.is_some_and(|(lost, until)| version <= lost && now < until) {
                self.doubt();
            }
        }
    }

    /// Takes in the version of a list of nodes. Returns whether history was rewritten.
    pub(super) fn listed(&mut self, version: Version, now: Instant) -> bool {
        let is_rewritten = self.has_lost(self.newest, version, now);
        self.newest = version;
        is_rewritten
    }

    pub(super) fn poll(&mut self, tick: &mut Tick) {
        if self.check.is_none() && tick.has_reached(if self.is_confirmed { self.next_check } else { self.retry_at }) {
            while self.next_check <= tick.now {
                self.next_check += WATCH_PERIOD;
            }
            self.check = Some((self.newest, true));
            tick.send(Call::GetRevision);
        }
    }

    /// Returns whether history was rewritten.
    pub(super) fn checked(&mut self, revision: Result<Version, ApiError>, tick: &mut Tick) -> bool {
        let Some((expected, is_after_doubt)) = self.check.take() else { return false };
        match revision {
            Ok(revision) => {
                (self.failures, self.problem) = (0, None);
                self.is_confirmed |= is_after_doubt;
                self.has_lost(expected, revision, tick.now)
            }
            Err(error) => {
                self.retry_at = tick.retry_time(&error, self.failures);
                self.failures = self.failures.saturating_add(1);
                self.problem = Some(error);
                false
            }
        }
    }

    fn has_lost(&mut self, seen: Version, revision: Version, now: Instant) -> bool {
        if revision < seen {
            warn!(seen, revision, "the store has gone back in time; if this repeats, restart every API server");
            self.newest = 0;
            self.lost = Some((seen, now + WATCH_PERIOD));
        }
        revision < seen
    }
}
