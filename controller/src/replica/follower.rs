//! Keeps up with one resource: a list, and then one short watch after another.
//!
//! A watch goes on from its predecessor only if that ran its full length and ended a moment ago. After any other end,
//! nothing tells when the missed events have all come, or whether the store still has the history that they belong to.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use http::StatusCode;
use tracing::warn;

use super::tick::{Tick, is_worth_logging};
use crate::allocator::{Uid, Version};
use crate::protocol::{ApiError, Object, Output, Position, Resource, Stream, StreamEvent, StreamId, WATCH_GRACE};

/// How long a watch lasts, which bounds the time that a dead one goes unnoticed.
pub(super) const WATCH_PERIOD: Duration = Duration::from_secs(12);
/// How often to look for a kind that the cluster lacks, as an upgrade may bring it.
const ABSENCE_PERIOD: Duration = Duration::from_secs(60);
const SECOND: Duration = Duration::from_secs(1);

pub(super) enum Update {
    Seen(Object),
    Deleted(Uid),
    /// `gone` are the known objects that the list did not show.
    Listed {
        asked_at: Instant,
        version: Option<Version>,
        gone: BTreeSet<Uid>,
    },
    Interrupted,
}

enum State {
    ListDue(Instant),
    Listing {
        asked_at: Instant,
        unlisted: BTreeSet<Uid>,
    },
    /// `renew_by` is the time after which a renewed watch comes too late to trust.
    Opening {
        at: Position,
        ends: Instant,
        renew_by: Option<Instant>,
    },
    Watching {
        at: Position,
        ends: Instant,
    },
    Absent {
        look_again: Instant,
    },
}

pub(super) struct Follower {
    stream: StreamId,
    state: State,
    /// Watches end a whole number of periods after this, so that those of different resources take turns.
    rhythm: Instant,
    failures: u32,
    problem: Option<ApiError>,
}

impl Follower {
    pub(super) fn new(resource: Resource, now: Instant) -> Self {
        let rhythm = now + WATCH_PERIOD / 4 * (3 - resource as u32);
        Self {
            stream: StreamId { resource, number: 0 },
            state: State::ListDue(now),
            rhythm,
            failures: 0,
            problem: None,
        }
    }

    /// Whether the updates so far make a whole picture that is being kept up.
    pub(super) fn is_current(&self) -> bool {
        matches!(self.state, State::Watching { .. } | State::Absent { .. })
    }

    /// Whether it is not current, for longer than the moment between two watches.
    pub(super) fn is_stale(&self) -> bool {
        !self.is_current() && !matches!(self.state, State::Opening { renew_by: Some(_), .. })
    }

    pub(super) fn problem(&self) -> Option<&ApiError> {
        self.problem.as_ref()
    }

    /// Nothing is current until a list that is asked for after this call has come.
    pub(super) fn list_again(&mut self, now: Instant) {
        if !matches!(self.state, State::ListDue(_)) {
            self.stream.number += 1;
            self.state = State::ListDue(now);
        }
    }

    /// `known` gives the objects that the caller holds.
    pub(super) fn poll(&mut self, known: impl FnOnce() -> BTreeSet<Uid>, tick: &mut Tick) {
        if let State::ListDue(due) | State::Absent { look_again: due } = self.state
            && tick.has_reached(due)
        {
            self.state = State::Listing { asked_at: tick.now, unlisted: known() };
            self.open(Stream::List, tick);
        }
    }

    pub(super) fn handle(&mut self, stream: StreamId, event: StreamEvent, tick: &mut Tick) -> Option<Update> {
        if stream != self.stream {
            return None;
        }
        match (&mut self.state, event) {
            (State::Listing { unlisted, .. }, StreamEvent::Seen(object)) => {
                unlisted.remove(object.identity().0);
                return Some(Update::Seen(object));
            }
            (State::Listing { asked_at, unlisted }, StreamEvent::Listed(position)) => {
                let (asked_at, gone) = (*asked_at, std::mem::take(unlisted));
                match position {
                    Some(position) => self.watch(position, None, tick),
                    None => {
                        (self.state, self.problem) = (State::Absent { look_again: tick.now + ABSENCE_PERIOD }, None)
                    }
                }
                return Some(Update::Listed { asked_at, version: position.map(|it| it.version), gone });
            }
            (&mut State::Opening { at, ends, renew_by }, StreamEvent::WatchOpened) => {
                if renew_by.is_some_and(|renew_by| renew_by < tick.now) {
                    return self.fail(ApiError::Timeout, tick);
                }
                (self.state, self.problem) = (State::Watching { at, ends }, None);
            }
            (State::Watching { at, .. }, StreamEvent::Seen(object)) => {
                at.version = object.identity().1;
                return Some(Update::Seen(object));
            }
            (State::Watching { at, .. }, StreamEvent::Deleted(object)) => {
                at.version = object.identity().1;
                return Some(Update::Deleted(object.identity().0.clone()));
            }
            (State::Watching { at, .. }, StreamEvent::Bookmark(version)) => at.version = version,
            (&mut State::Watching { at, ends }, StreamEvent::WatchEnded) if ends <= tick.now + SECOND / 10 => {
                self.failures = 0;
                self.watch(at, Some(ends + WATCH_GRACE), tick);
            }
            (_, StreamEvent::Failed(error)) => return self.fail(error, tick),
            _ => return self.fail(ApiError::Connection("the watch ended early".into()), tick),
        }
        None
    }

    /// The newest version that it has heard of.
    pub(super) fn version(&self) -> Option<Version> {
        if let State::Opening { at, .. } | State::Watching { at, .. } = self.state { Some(at.version) } else { None }
    }

    fn watch(&mut self, from: Position, renew_by: Option<Instant>, tick: &mut Tick) {
        while self.rhythm < tick.now + 2 * SECOND {
            self.rhythm += WATCH_PERIOD;
        }
        let length = Duration::from_secs((self.rhythm - tick.now + SECOND / 2).as_secs());
        self.state = State::Opening { at: from, ends: tick.now + length, renew_by };
        self.open(Stream::Watch { from, length }, tick);
    }

    fn open(&mut self, stream: Stream, tick: &mut Tick) {
        self.stream.number += 1;
        tick.outputs.push(Output::Open(self.stream, stream));
    }

    fn fail(&mut self, error: ApiError, tick: &mut Tick) -> Option<Update> {
        if is_worth_logging(self.failures) && !error.is(StatusCode::GONE) {
            warn!(resource = self.stream.resource.plural(), %error, "cannot list or watch; will keep trying");
        }
        self.stream.number += 1;
        self.state = State::ListDue(tick.retry_time(&error, self.failures));
        self.failures = self.failures.saturating_add(1);
        self.problem = Some(error);
        Some(Update::Interrupted)
    }
}
