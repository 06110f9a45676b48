//! Leader election on a Lease. Expiry is judged by this process's own clock, never by the times in the object.
//!
//! A leader stops writing one renew deadline after its last renewal was sent. So whoever has seen no renewal for a
//! lease duration may lead, whatever else people and tools have done to the object.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use tracing::{info, warn};

use super::tick::{Tick, is_worth_logging};
use crate::allocator::{Uid, Version};
use crate::protocol::{Answer, ApiError, Call, Handover, LeaseChange, LeaseView, Output, REPLY_TIMEOUT};

#[derive(Clone)]
pub(crate) struct ElectionSettings {
    /// Unique to this process.
    pub(crate) identity: Arc<str>,
    pub(crate) lease_duration: Duration,
    pub(crate) renew_deadline: Duration,
    pub(crate) retry_period: Duration,
}

/// An unbroken hold on the Lease.
#[derive(Clone, Copy)]
pub(super) struct Term {
    pub(super) number: u64,
    pub(super) predecessor: Predecessor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Predecessor {
    /// It said so itself, and none of its writes can still land.
    Finished,
    /// It starts no write after `by`, but earlier ones may land late.
    Stops { by: Instant },
    /// The same, unless the cluster shows that there never was one.
    Unknown { by: Instant },
}

pub(super) struct Election {
    settings: ElectionSettings,
    /// With the time after which it must not write.
    term: Option<(Term, Instant)>,
    terms: u64,
    /// The Lease as it was last seen, and since when it has shown no renewal.
    seen: Option<(LeaseView, Instant)>,
    /// The Lease that this replica last tried to write, and the newest version that it knows to be its own.
    own: Option<(Uid, Version)>,
    /// The holder of a Lease that was deleted may not notice until then.
    orphan_stops_by: Instant,
    /// What the claim under way will lead to.
    claim: Option<Predecessor>,
    next_request: Instant,
    is_busy: bool,
    /// Whether `seen` can be written over without reading it first.
    is_fresh: bool,
    /// Whether nothing has cast doubt on the term since the last request, or the last answered one, was sent.
    is_asking_in_good_faith: bool,
    is_confirmed: bool,
    failures: u32,
    problem: Option<ApiError>,
    has_tried: bool,
    leaving: Option<Handover>,
}

impl Election {
    pub(super) fn new(settings: ElectionSettings, now: Instant) -> Self {
        Self {
            settings,
            term: None,
            terms: 0,
            seen: None,
            own: None,
            orphan_stops_by: now,
            claim: None,
            next_request: now,
            is_busy: false,
            is_fresh: false,
            is_asking_in_good_faith: false,
            is_confirmed: false,
            failures: 0,
            problem: None,
            has_tried: false,
            leaving: None,
        }
    }

    pub(super) fn term(&self) -> Option<Term> {
        self.term.map(|(term, _)| term)
    }

    pub(super) fn is_confirmed(&self) -> bool {
        self.is_confirmed
    }

    /// Whether the first try for the Lease is over.
    pub(super) fn has_tried(&self) -> bool {
        self.has_tried
    }

    pub(super) fn problem(&self) -> Option<&ApiError> {
        self.problem.as_ref()
    }

    /// Whether an answer that took this long came close to being given up on.
    pub(super) fn is_slow(&self, round_trip: Duration) -> bool {
        round_trip > self.timeout() / 2
    }

    /// Suspends the term until the Lease has been read again, and is still ours.
    pub(super) fn doubt(&mut self) {
        (self.is_confirmed, self.is_asking_in_good_faith, self.is_fresh) = (false, false, false);
    }

    /// Lets a standby take over at once. Call it only when no earlier leader can be running, and never write again.
    pub(super) fn leave(&mut self, handover: Handover, now: Instant) {
        (self.leaving, self.next_request) = (Some(handover), now);
    }

    pub(super) fn has_left(&self) -> bool {
        self.term.is_none()
    }

    pub(super) fn poll(&mut self, tick: &mut Tick) {
        if self.term.is_some_and(|(_, deadline)| tick.has_reached(deadline)) {
            self.step_down("it was not renewed in time");
        }
        let is_urgent = self.term.is_some() && !self.is_confirmed && self.failures == 0;
        if self.is_busy || !(is_urgent || tick.has_reached(self.next_request)) {
            return;
        }
        if self.term.is_some() && self.is_fresh {
            self.write(self.leaving.map_or(LeaseChange::Renew, LeaseChange::Release), tick);
        } else {
            self.is_asking_in_good_faith = true;
            self.send(Call::GetLease, tick);
        }
    }

    pub(super) fn read(&mut self, result: Result<Answer, ApiError>, tick: &mut Tick) {
        self.is_busy = false;
        let lease = match result.and_then(Answer::into_lease) {
            Ok(lease) => lease,
            Err(error) if error.is(StatusCode::NOT_FOUND) => return self.claim_missing(tick),
            Err(error) => return self.fail(error, tick),
        };
        let own_version = self.own.as_ref().filter(|(uid, _)| *uid == lease.uid).map(|&(_, version)| version);
        let is_own = lease.holder.as_ref() == Some(&self.settings.identity)
            && lease.released.is_none()
            && own_version.is_some_and(|version| version == lease.version || lease.genuine_renewal.is_some());
        if !is_own || Some(lease.version) < own_version {
            self.step_down("it was changed by someone else, or restored from a backup");
        }
        let unrenewed = self.seen.take().filter(|(earlier, _)| shows_no_renewal(earlier, &lease));
        let since = unrenewed.map_or(tick.now, |(_, since)| since);
        let expiry = since + self.settings.lease_duration.max(lease.duration.unwrap_or_default());
        let released = lease.released;
        self.seen = Some((lease, since));
        if self.term.is_some() {
            (self.is_fresh, self.is_confirmed) = (self.is_asking_in_good_faith, self.is_asking_in_good_faith);
            return;
        }
        match released {
            Some(Handover::Clean) => self.claim(Predecessor::Finished, tick),
            Some(Handover::NeedsFence) => self.claim(Predecessor::Stops { by: tick.now }, tick),
            None if is_own => self.claim(Predecessor::Stops { by: self.orphan_stops_by }, tick),
            None if expiry <= tick.now => self.claim(Predecessor::Stops { by: tick.now }, tick),
            None => {
                self.succeed();
                self.next_request = expiry.min(tick.now + self.settings.retry_period);
            }
        }
    }

    pub(super) fn written(&mut self, call: &Call, sent: Instant, result: Result<Answer, ApiError>, tick: &mut Tick) {
        self.is_busy = false;
        let claim = self.claim.take();
        let lease = match result.and_then(Answer::into_lease) {
            Ok(lease) => lease,
            Err(error) => return self.fail(error, tick),
        };
        self.succeed();
        self.own = Some((lease.uid.clone(), lease.version));
        self.seen = Some((lease, tick.now));
        (self.is_fresh, self.is_confirmed) = (self.is_asking_in_good_faith, self.is_asking_in_good_faith);
        self.next_request = if self.leaving.is_some() { tick.now } else { tick.now + self.settings.retry_period };
        let deadline = sent + self.settings.renew_deadline;
        if let Call::PutLease { change: LeaseChange::Release(handover), .. } = call {
            info!(?handover, "released the lease");
            self.term = None;
        } else if let Some(mut predecessor) = claim {
            if let Call::PutLease { replaces: None, .. } = call
                && let Predecessor::Stops { by } | Predecessor::Unknown { by } = &mut predecessor
            {
                self.orphan_stops_by = tick.now + self.settings.lease_duration;
                *by = self.orphan_stops_by;
            }
            self.terms += 1;
            self.term = Some((Term { number: self.terms, predecessor }, deadline));
        } else if let Some((_, old_deadline)) = &mut self.term {
            *old_deadline = deadline;
        }
    }

    /// A missing Lease proves nothing: it may have been deleted under a leader. The wait starts once it exists again.
    fn claim_missing(&mut self, tick: &mut Tick) {
        self.step_down("it was deleted");
        let was_there = self.seen.take().is_some() || self.terms > 0;
        let by = tick.now;
        self.claim(if was_there { Predecessor::Stops { by } } else { Predecessor::Unknown { by } }, tick);
    }

    fn claim(&mut self, predecessor: Predecessor, tick: &mut Tick) {
        if self.leaving.is_none() {
            self.claim = Some(predecessor);
            self.own = self.seen.as_ref().map(|(lease, _)| (lease.uid.clone(), 0));
            let ElectionSettings { identity, lease_duration, .. } = &self.settings;
            self.write(LeaseChange::Claim { holder: identity.clone(), duration: *lease_duration }, tick);
        }
    }

    fn write(&mut self, change: LeaseChange, tick: &mut Tick) {
        self.send(Call::PutLease { replaces: self.seen.as_ref().map(|(lease, _)| lease.clone().into()), change }, tick);
    }

    fn send(&mut self, call: Call, tick: &mut Tick) {
        self.is_busy = true;
        tick.outputs.push(Output::Send { call, timeout: self.timeout() });
    }

    /// A dead connection must leave time for another try, and nothing is written while a doubt awaits the answer.
    fn timeout(&self) -> Duration {
        REPLY_TIMEOUT.min(self.settings.renew_deadline / 2)
    }

    fn step_down(&mut self, why: &str) {
        if self.term.take().is_some() {
            warn!("lost the lease: {why}");
        }
    }

    fn succeed(&mut self) {
        (self.failures, self.problem, self.has_tried) = (0, None, true);
    }

    fn fail(&mut self, error: ApiError, tick: &mut Tick) {
        self.doubt();
        if is_worth_logging(self.failures) {
            warn!(%error, "cannot read or write the lease; will keep trying");
        }
        let latest = tick.now + error.retry_after().unwrap_or(self.settings.retry_period);
        self.next_request = tick.retry_time(&error, self.failures).min(latest);
        self.failures = self.failures.saturating_add(1);
        self.has_tried = true;
        // One conflict is a race that another won.
        self.problem = Some(error).filter(|error| self.failures > 1 || !error.is(StatusCode::CONFLICT));
    }
}

/// A label that a tool keeps changing must not hold off a take-over; an old record that it puts back must.
fn shows_no_renewal(earlier: &LeaseView, later: &LeaseView) -> bool {
    let is_same_record = earlier.holder == later.holder && earlier.genuine_renewal == later.genuine_renewal;
    earlier.uid == later.uid && is_same_record && (later.genuine_renewal.is_some() || earlier.version == later.version)
}
