//! Lists and watches one resource, like client-go's reflector.
//!
//! A watch is resumed only if the previous one ran to its timeout. Any other ending may mean an etcd restore, and
//! causes a relist.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use http::StatusCode;
use tracing::warn;

use super::freshness::{Checks, Freshness, SAMPLE_PERIOD};
use super::tick::{Tick, is_worth_logging};
use crate::allocator::{ByUid, Uid, Version};
use crate::guard::Guard;
use crate::protocol::{
    ApiError, Object, Output, Position, REPLY_TIMEOUT, Resource, Stream, StreamEvent, StreamId, Versions, WATCH_GRACE,
};

const WATCH_LENGTH: Duration = Duration::from_secs(300);
/// For each read that an overloaded API server fails, the pause and the time-out double, up to eight times.
const OVERLOAD_PAUSE: Duration = Duration::from_secs(2);
const MAX_DOUBLINGS: u32 = 3;

pub(super) enum Update {
    Seen(Object),
    Deleted(Uid),
    /// With the known objects that the list did not show.
    Listed(BTreeSet<Uid>),
}

enum State {
    ListDue(Instant),
    Listing {
        asked_at: Instant,
        unlisted: BTreeSet<Uid>,
    },
    /// The first watch after a list.
    Opening {
        at: Position,
        ends: Instant,
    },
    Watching {
        at: Position,
        ends: Instant,
    },
    /// The cluster does not serve this kind.
    Absent,
}

pub(super) struct Reflector {
    stream: StreamId,
    state: State,
    known: ByUid<Version>,
    freshness: Freshness,
    /// When the latest list ended, and its version. `None` if the kind has never been served.
    listed: Option<(Instant, Version)>,
    failures: u32,
    overloads: u32,
    problem: Option<ApiError>,
}

impl Reflector {
    pub(super) fn new(resource: Resource, now: Instant) -> Self {
        Self {
            stream: StreamId { resource, number: 0 },
            state: State::ListDue(now),
            known: ByUid::default(),
            freshness: Freshness::of_list(now),
            listed: None,
            failures: 0,
            overloads: 0,
            problem: None,
        }
    }

    /// Whether a full list has been received, however old.
    pub(super) fn has_synced(&self) -> bool {
        matches!(self.state, State::Watching { .. } | State::Absent)
    }

    pub(super) fn is_sampled(&self, now: Instant) -> bool {
        self.freshness.is_sampled(now) || !Guard::SampleViews.is_on()
    }

    pub(super) fn is_proven_as_of(&self, time: Instant) -> bool {
        self.has_synced() && (self.freshness.is_proven_as_of(time, self.known.len()) || !Guard::ProveViews.is_on())
    }

    pub(super) fn listed_version(&self) -> Version {
        self.listed.map_or(0, |(_, version)| version)
    }

    pub(super) fn problem(&self) -> Option<&ApiError> {
        self.problem.as_ref()
    }

    /// Marks the view as unsynced until a new list has arrived.
    pub(super) fn list_again(&mut self, now: Instant) {
        if !matches!(self.state, State::ListDue(_)) {
            self.stream.number += 1;
            self.state = State::ListDue(now);
        }
    }

    pub(super) fn poll(&mut self, checks: Checks, tick: &mut Tick) {
        let view = (self.stream.resource, self.version(), self.known.len());
        if self.has_synced() && self.freshness.poll(checks, view, self.timeout(), tick) {
            self.fail(ApiError::WatchBehind, tick);
        }
        if let State::ListDue(due) = self.state
            && tick.has_reached(due)
        {
            self.state = State::Listing { asked_at: tick.now, unlisted: self.known.keys().cloned().collect() };
            self.open(Stream::List, tick);
        }
    }

    pub(super) fn handle(&mut self, stream: StreamId, event: StreamEvent, tick: &mut Tick) -> Option<Update> {
        if stream != self.stream {
            return None;
        }
        let may_be_absent = self.may_be_absent();
        match (&mut self.state, event) {
            (State::Listing { unlisted, .. }, StreamEvent::Seen(object)) => {
                unlisted.remove(object.identity().0);
                return Some(self.remember(object));
            }
            (State::Listing { .. }, StreamEvent::Listed(at)) => {
                self.listed = Some((tick.now, at.version));
                let ends = self.watch(at, tick);
                return self.end_list(State::Opening { at, ends });
            }
            (State::Listing { .. }, StreamEvent::Failed(error)) if may_be_absent && error.is(StatusCode::NOT_FOUND) => {
                self.problem = None;
                return self.end_list(State::Absent);
            }
            (&mut (State::Opening { at, ends } | State::Watching { at, ends }), StreamEvent::WatchOpened) => {
                (self.state, self.problem) = (State::Watching { at, ends }, None);
            }
            (State::Watching { .. }, StreamEvent::Seen(object)) => {
                self.reach(object.identity().1, tick.now);
                return Some(self.remember(object));
            }
            (State::Watching { .. }, StreamEvent::Deleted(object)) => {
                let (uid, version) = object.identity();
                self.reach(version, tick.now);
                self.known.remove(uid);
                return Some(Update::Deleted(uid.clone()));
            }
            (State::Watching { .. }, StreamEvent::Bookmark(version)) => self.reach(version, tick.now),
            (&mut State::Watching { at, ends }, StreamEvent::WatchEnded)
                if tick.now.max(ends) - tick.now.min(ends) < WATCH_GRACE =>
            {
                self.state = State::Watching { at, ends: self.watch(at, tick) };
            }
            (_, StreamEvent::Failed(error)) => self.fail(error, tick),
            _ => self.fail(ApiError::Connection("the watch ended early".into()), tick),
        }
        None
    }

    /// Handles the reply to [`Call::ListVersions`](crate::protocol::Call::ListVersions).
    pub(super) fn compare(
        &mut self,
        sent: Instant,
        all_pages: bool,
        result: Result<Versions, ApiError>,
        tick: &mut Tick,
    ) {
        if !self.has_synced() || !self.freshness.awaits(sent) {
            return;
        }
        let (is_absent, reached) = (matches!(self.state, State::Absent), self.version());
        match result {
            Ok(_) if is_absent => self.list_again(tick.now),
            Ok(listed) => match self.freshness.compare((listed, all_pages), (&self.known, reached), tick.now) {
                Ok(()) => self.recover(tick.now),
                Err(error) => self.fail(error, tick),
            },
            Err(error) if is_absent && error.is(StatusCode::NOT_FOUND) => {
                (self.freshness, self.problem) = (Freshness::of_list(sent), None);
            }
            Err(error) if error.is(StatusCode::NOT_FOUND) || matches!(error, ApiError::CacheAhead) => {
                self.fail(error, tick);
            }
            Err(error) => {
                let retry_at = self.back_off(error, tick);
                self.freshness.retry_at(retry_at);
            }
        }
    }

    /// During an upgrade, an older API server may lack a kind that the others serve.
    fn may_be_absent(&self) -> bool {
        self.stream.resource == Resource::ServiceCidrs && (self.listed.is_none() || !Guard::KeepMissingKind.is_on())
    }

    fn version(&self) -> Version {
        if let State::Watching { at, .. } = self.state { at.version } else { 0 }
    }

    fn reach(&mut self, version: Version, now: Instant) {
        if let State::Watching { at, .. } = &mut self.state {
            at.version = version;
        }
        self.freshness.reach(version, now);
    }

    fn remember(&mut self, object: Object) -> Update {
        let (uid, version) = object.identity();
        self.known.insert(uid.clone(), version);
        Update::Seen(object)
    }

    fn end_list(&mut self, next: State) -> Option<Update> {
        let State::Listing { asked_at, unlisted } = std::mem::replace(&mut self.state, next) else { return None };
        self.freshness = Freshness::of_list(asked_at);
        self.known.retain(|uid, _| !unlisted.contains(uid));
        Some(Update::Listed(unlisted))
    }

    /// Returns when it will end.
    fn watch(&mut self, from: Position, tick: &mut Tick) -> Instant {
        self.open(Stream::Watch { from, length: WATCH_LENGTH }, tick);
        tick.now + WATCH_LENGTH
    }

    fn open(&mut self, stream: Stream, tick: &mut Tick) {
        self.stream.number += 1;
        tick.outputs.push(Output::Open { id: self.stream, stream, timeout: self.timeout() });
    }

    fn timeout(&self) -> Duration {
        REPLY_TIMEOUT * (1 << self.overloads)
    }

    /// Backoff resets only some time after a list, so a watch that breaks after every list keeps backing off.
    fn recover(&mut self, now: Instant) {
        self.problem = None;
        if self.listed.is_none_or(|(at, _)| at + SAMPLE_PERIOD / 2 <= now) {
            (self.failures, self.overloads) = (0, 0);
        }
    }

    fn fail(&mut self, error: ApiError, tick: &mut Tick) {
        self.stream.number += 1;
        self.state = State::ListDue(self.back_off(error, tick));
    }

    /// Returns when to try again.
    fn back_off(&mut self, error: ApiError, tick: &mut Tick) -> Instant {
        if matches!(error, ApiError::WatchBehind) {
            warn!(resource = self.stream.resource.plural(), "{error}; listing again");
        } else if is_worth_logging(self.failures) && !error.is(StatusCode::GONE) {
            warn!(resource = self.stream.resource.plural(), %error, "cannot list or watch; will keep trying");
        }
        let mut retry_at = tick.retry_time(&error, self.failures);
        if error.is_overload() {
            retry_at += OVERLOAD_PAUSE * ((1 << self.overloads) - 1);
            self.overloads = MAX_DOUBLINGS.min(self.overloads + 1);
        }
        self.failures = self.failures.saturating_add(1);
        self.problem = Some(error);
        retry_at
    }
}
