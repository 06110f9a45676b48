//! Leader election on a Lease, which also holds the leader's intents.
//!
//! Lease updates are compare-and-swap against etcd. So a term lasts until someone else writes the Lease, and a replaced
//! leader cannot record more blocks. The local clock only decides when to try to acquire it; timestamps in the object
//! are not used for that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use tracing::{info, warn};

use super::tick::{Tick, is_worth_logging};
use crate::allocator::Intent;
use crate::guard::Guard;
use crate::protocol::{Answer, ApiError, Call, LeaseChange, LeaseView, Output, REPLY_TIMEOUT};

#[derive(Clone)]
pub(crate) struct ElectionSettings {
    /// Unique to this process.
    pub(crate) identity: Arc<str>,
    /// Otherwise it takes the Lease from any holder at once.
    pub(crate) waits_for_holder: bool,
    pub(crate) lease_duration: Duration,
    pub(crate) renew_deadline: Duration,
    pub(crate) retry_period: Duration,
}

/// The state that a new leader starts with.
pub(super) struct Claim {
    /// What earlier leaders may still write, if that is known.
    pub(super) inherited: Option<Vec<Intent>>,
    /// The Lease was missing, and its holder may not notice until this time.
    pub(super) holder_stops_by: Option<Instant>,
}

#[derive(Clone, Copy)]
enum State {
    /// Another holds the Lease, as of `read_at`.
    StandingBy {
        read_at: Instant,
        expiry: Instant,
    },
    ReadDue(Instant),
    Reading,
    /// Comparing with the cached Lease first. A write would hide that an API server's cache predates a restore.
    ReadingCache,
    /// A renewal during a term, and otherwise an attempt to acquire.
    WriteDue(Instant),
    Writing,
    Released,
}

/// One continuous period of leadership.
#[derive(Clone, Copy)]
struct Term {
    /// From this time on, a standby may soon take over.
    deadline: Instant,
    /// Whether the latest request for the Lease was a write that succeeded.
    is_confirmed: bool,
}

pub(super) struct Election {
    settings: ElectionSettings,
    state: State,
    term: Option<Term>,
    /// The Lease as it was last seen, and since when it has shown no renewal.
    seen: Option<(LeaseView, Instant)>,
    /// Both are reset when the Lease is acquired.
    has_been_missing: bool,
    was_rolled_back: bool,
    is_leaving: bool,
    /// `None` until the first try for the Lease is over.
    failures: Option<u32>,
    problem: Option<ApiError>,
}

impl Election {
    pub(super) fn new(settings: ElectionSettings, now: Instant) -> Self {
        Self {
            settings,
            state: State::ReadDue(now),
            term: None,
            seen: None,
            has_been_missing: false,
            was_rolled_back: false,
            is_leaving: false,
            failures: None,
            problem: None,
        }
    }

    pub(super) fn has_term(&self) -> bool {
        self.term.is_some()
    }

    pub(super) fn is_leader(&self, tick: &mut Tick) -> bool {
        self.term.is_some_and(|term| !tick.has_reached(term.deadline) || !Guard::RenewDeadline.is_on())
    }

    pub(super) fn may_write(&self, tick: &mut Tick) -> bool {
        self.is_leader(tick) && self.term.is_some_and(|term| term.is_confirmed)
    }

    pub(super) fn has_tried(&self) -> bool {
        self.failures.is_some()
    }

    pub(super) fn problem(&self) -> Option<&ApiError> {
        self.problem.as_ref()
    }

    /// Whether a request that took this long came close to its timeout.
    pub(super) fn is_slow(&self, round_trip: Duration) -> bool {
        round_trip > self.timeout() / 2
    }

    /// Makes the next write a release, which lets a standby take over at once. Never write to a node again.
    pub(super) fn leave(&mut self) {
        self.is_leaving = true;
    }

    /// A leader writes the Lease at once if `has_work`, and a standby then reads it more often. Returns whether a
    /// write with the `intents` has been sent.
    pub(super) fn poll(
        &mut self,
        has_work: bool,
        intents: impl FnOnce() -> Option<Vec<Intent>>,
        tick: &mut Tick,
    ) -> bool {
        let ElectionSettings { retry_period, lease_duration, .. } = self.settings;
        match self.state {
            State::StandingBy { read_at, expiry } => {
                let pause = if has_work { retry_period } else { retry_period.max(lease_duration / 2) };
                if tick.has_reached(expiry.min(read_at + pause)) {
                    self.send(State::Reading, Call::GetLease, tick);
                }
            }
            State::ReadDue(due) if tick.has_reached(due) => self.send(State::Reading, Call::GetLease, tick),
            // The process was paused past its deadline, so read the Lease again.
            State::WriteDue(_) if self.term.is_some_and(|term| term.is_confirmed && term.deadline <= tick.now) => {
                self.send(State::Reading, Call::GetLease, tick)
            }
            State::WriteDue(_) if self.term.is_none() => {
                let inherited = self.seen.as_ref().and_then(|(lease, _)| lease.intents.clone());
                let change = LeaseChange::Claim { holder: self.settings.identity.clone(), duration: lease_duration };
                self.write(change, inherited.filter(|_| !self.was_rolled_back), tick);
            }
            State::WriteDue(due) if has_work || self.is_leaving || tick.has_reached(due) => {
                self.write(if self.is_leaving { LeaseChange::Release } else { LeaseChange::Renew }, intents(), tick);
                return true;
            }
            _ => {}
        }
        false
    }

    pub(super) fn read(&mut self, result: Result<Answer, ApiError>, tick: &mut Tick) {
        self.term.iter_mut().for_each(|term| term.is_confirmed = false);
        match result.and_then(Answer::into_lease) {
            Ok(lease) => {
                if let Some(expiry) = self.observe(lease, tick.now).filter(|&expiry| tick.now < expiry) {
                    return self.succeed(State::StandingBy { read_at: tick.now, expiry });
                }
            }
            Err(error) if error.is(StatusCode::NOT_FOUND) => {
                self.step_down("it was deleted");
                (self.seen, self.has_been_missing) = (None, self.settings.waits_for_holder);
            }
            Err(error) => return self.fail(error, tick),
        }
        self.send(State::ReadingCache, Call::GetCachedLease, tick);
    }

    /// Returns the Lease's expiry, if this replica must wait for it.
    fn observe(&mut self, lease: LeaseView, now: Instant) -> Option<Instant> {
        let earlier = self.seen.take();
        let since = earlier.as_ref().filter(|(it, _)| shows_no_renewal(it, &lease)).map_or(now, |&(_, since)| since);
        let was_rolled_back = earlier.as_ref().is_some_and(|(earlier, _)| was_rolled_back(earlier, &lease));
        let is_own = lease.holder.as_ref() == Some(&self.settings.identity)
            && (lease.trusted_renewal.is_some() || earlier.is_some_and(|(it, _)| it.version == lease.version))
            && !lease.is_released;
        if was_rolled_back {
            warn!("the store has gone back in time");
            self.was_rolled_back = Guard::DistrustRestoredRecord.is_on();
        }
        if was_rolled_back || !is_own {
            self.step_down("it was changed by someone else, or restored from a backup");
        }
        let expiry = since + self.settings.lease_duration.max(lease.duration.unwrap_or_default());
        let must_wait = self.settings.waits_for_holder && !is_own && !lease.is_released;
        self.seen = Some((lease, since));
        must_wait.then_some(expiry)
    }

    pub(super) fn read_cache(&mut self, result: Result<Answer, ApiError>, tick: &mut Tick) {
        let stored = self.seen.as_ref().map(|(lease, _)| lease.version);
        match result.and_then(Answer::into_lease) {
            Ok(cached) if Some(cached.version) > stored && Guard::CompareCachedLease.is_on() => {
                self.fail(ApiError::CacheAhead, tick);
            }
            Err(error) if !error.is(StatusCode::NOT_FOUND) => self.fail(error, tick),
            _ => self.state = State::WriteDue(tick.now),
        }
    }

    /// Returns the claim, if that is what succeeded.
    pub(super) fn written(
        &mut self,
        (change, intents): (LeaseChange, Option<Vec<Intent>>),
        sent: Instant,
        result: Result<Answer, ApiError>,
        tick: &mut Tick,
    ) -> Option<Claim> {
        let lease = result.and_then(Answer::into_lease).map_err(|error| self.fail(error, tick)).ok()?;
        self.seen = Some((lease, tick.now));
        self.term = Some(Term { deadline: sent + self.settings.renew_deadline, is_confirmed: true });
        self.succeed(State::WriteDue(tick.now + self.settings.retry_period));
        match change {
            LeaseChange::Renew => None,
            LeaseChange::Release => {
                info!("released the lease");
                (self.state, self.term) = (State::Released, None);
                None
            }
            LeaseChange::Claim { .. } => {
                self.was_rolled_back = false;
                let was_missing = std::mem::take(&mut self.has_been_missing) && Guard::WaitAfterMissingLease.is_on();
                let holder_stops_by = was_missing.then(|| tick.now + self.settings.lease_duration);
                Some(Claim { inherited: intents, holder_stops_by })
            }
        }
    }

    fn write(&mut self, change: LeaseChange, intents: Option<Vec<Intent>>, tick: &mut Tick) {
        let replaces = self.seen.as_ref().map(|(lease, _)| lease.clone().into());
        self.send(State::Writing, Call::PutLease { replaces, change, intents }, tick);
    }

    fn send(&mut self, state: State, call: Call, tick: &mut Tick) {
        self.state = state;
        tick.outputs.push(Output::Send { call, timeout: self.timeout() });
    }

    /// A dead connection must leave time for another try.
    fn timeout(&self) -> Duration {
        REPLY_TIMEOUT.min(self.settings.renew_deadline / 2)
    }

    fn step_down(&mut self, why: &str) {
        if self.term.take().is_some() {
            warn!("lost the lease: {why}");
        }
    }

    fn succeed(&mut self, state: State) {
        // Whoever recreated the Lease has already waited for the previous holder.
        self.has_been_missing &= !matches!(state, State::StandingBy { .. });
        (self.state, self.failures, self.problem) = (state, Some(0), None);
    }

    fn fail(&mut self, error: ApiError, tick: &mut Tick) {
        self.term.iter_mut().for_each(|term| term.is_confirmed = false);
        let failures = self.failures.unwrap_or_default();
        if is_worth_logging(failures) {
            warn!(%error, "cannot read or write the lease; will keep trying");
        }
        let latest = tick.now + error.retry_after().unwrap_or(self.settings.retry_period);
        self.state = State::ReadDue(tick.retry_time(&error, failures).min(latest));
        self.failures = Some(failures.saturating_add(1));
        // A single conflict or newer cached copy just means that another replica won a race.
        let may_be_race = error.is(StatusCode::CONFLICT) || matches!(error, ApiError::CacheAhead);
        self.problem = Some(error).filter(|_| failures > 0 || !may_be_race);
    }
}

/// Metadata changes must not delay a takeover, but restoring an old record must.
fn shows_no_renewal(earlier: &LeaseView, later: &LeaseView) -> bool {
    let is_same_record = earlier.holder == later.holder && earlier.trusted_renewal == later.trusted_renewal;
    earlier.uid == later.uid && is_same_record && (later.trusted_renewal.is_some() || earlier.version == later.version)
}

/// An edit after a restore can raise the version past the lost one, so compare `renewTime` too.
fn was_rolled_back(earlier: &LeaseView, later: &LeaseView) -> bool {
    let renewals = earlier.trusted_renewal.zip(later.trusted_renewal).filter(|_| earlier.holder == later.holder);
    later.version < earlier.version || renewals.is_some_and(|(earlier, later)| later < earlier)
}
