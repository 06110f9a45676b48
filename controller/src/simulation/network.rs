//! What lies between a replica and the store: delays, losses, refusals and outages.

use std::time::{Duration, Instant};

use http::StatusCode;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::store::status;
use super::world::{Blindfold, Event, World};
use crate::allocator::{Version, WRITE_LIFETIME};
use crate::protocol::{
    Answer, ApiError, Call, Handover, Input, LeaseView, Metadata, Output, Position, REPLY_TIMEOUT, Stream, StreamEvent,
    StreamId, WATCH_GRACE,
};

/// How badly requests fare.
pub(super) struct Weather {
    /// The share of writes to nodes and pools that go wrong, and of other requests.
    pub(super) failing_writes: f64,
    pub(super) failing_others: f64,
    pub(super) longest_lag_millis: u64,
}

impl Weather {
    pub(super) const CALM: Self = Self { failing_writes: 0.0, failing_others: 0.0, longest_lag_millis: 5 };

    pub(super) fn random(random: &mut SmallRng) -> Self {
        Self {
            failing_writes: *[0.0, 0.1, 0.4].choose(random).unwrap(),
            failing_others: *[0.0, 0.0, 0.03, 0.1].choose(random).unwrap(),
            longest_lag_millis: *[5, 100, 3000].choose(random).unwrap(),
        }
    }
}

pub(super) struct Watch {
    id: StreamId,
    /// It is told of changes after this, however far in the future that is.
    version: Version,
    /// How many of the store's changes it has been offered.
    pub(super) offered: usize,
    last_delivery: Instant,
    /// Its connection has died without a word.
    pub(super) is_dead: bool,
}

impl World {
    pub(super) fn send(&mut self, process: usize, output: Output) {
        self.tell(format_args!("replica {process} asks {output:?}"));
        let (mut at, is_cut_off) = (self.within(20), self.is_cut_off(process));
        match output {
            Output::Open(id, _) if is_cut_off => {
                self.deliver(
                    self.now + REPLY_TIMEOUT,
                    process,
                    Input::Stream(id, StreamEvent::Failed(ApiError::Timeout)),
                );
            }
            Output::Open(id, stream) => self.schedule(at, Event::Open { process, id, stream }),
            Output::Send { call, timeout } => {
                let (sent, epoch) = (self.now, self.epoch);
                let is_late = is_cut_off || self.goes_wrong(&call, 0.3);
                if is_late {
                    let result = Err(ApiError::Timeout);
                    self.deliver(sent + timeout, process, Input::Answer { call: call.clone(), sent, result });
                    let longest = *[1000, WRITE_LIFETIME.as_millis() as u64 - 1].choose(&mut self.random).unwrap();
                    at = self.within(longest);
                }
                if !is_late || self.random.random_bool(0.7) {
                    self.schedule(at, Event::Arrive { process, call, sent, timeout, epoch, is_awaited: !is_late });
                }
            }
        }
    }

    pub(super) fn serve(
        &mut self,
        process: usize,
        call: Call,
        (sent, timeout): (Instant, Duration),
        epoch: u32,
        is_awaited: bool,
    ) {
        let mut at = self.within(20);
        let mut result = if epoch != self.epoch || self.now < self.down_until {
            Err(ApiError::Connection("refused".into()))
        } else if self.goes_wrong(&call, 0.4) {
            let codes = [StatusCode::TOO_MANY_REQUESTS, StatusCode::INTERNAL_SERVER_ERROR, StatusCode::FORBIDDEN];
            Err(status(*codes.choose(&mut self.random).unwrap()))
        } else {
            self.answer(&call)
        };
        self.tell(format_args!("the server answers replica {process}: {call:?} with {result:?}"));
        if self.is_cut_off(process) {
            (at, result) = (at.max(sent + timeout), Err(ApiError::Timeout));
        } else if self.goes_wrong(&call, 0.3) {
            result = Err(status(StatusCode::GATEWAY_TIMEOUT));
        }
        if is_awaited {
            self.deliver(at, process, Input::Answer { call, sent, result });
        }
    }

    fn answer(&mut self, call: &Call) -> Result<Answer, ApiError> {
        match (self.blindfold, call) {
            (Some(Blindfold::Restore), Call::GetRevision) => {
                return Ok(Answer::Metadata(Metadata { version: Version::MAX, ..Metadata::default() }));
            }
            (Some(Blindfold::DeletedLease), Call::GetLease) if self.store.data.lease.is_none() => {
                let (uid, version) = (self.store.new_uid(), self.store.next_version());
                self.store.data.lease =
                    Some(LeaseView { uid, version, released: Some(Handover::Clean), ..LeaseView::default() });
            }
            _ => {}
        }
        self.store.answer(call)
    }

    pub(super) fn open(&mut self, process: usize, id: StreamId, stream: Stream) {
        let at = self.within(20);
        let is_refused = self.now < self.down_until || self.random.random_bool(self.weather.failing_others);
        let events = match stream {
            _ if is_refused => vec![StreamEvent::Failed(status(StatusCode::SERVICE_UNAVAILABLE))],
            Stream::List => {
                let end = StreamEvent::Listed(Some(Position { path: "", version: self.store.data.revision }));
                self.store.list(id.resource).into_iter().map(StreamEvent::Seen).chain([end]).collect()
            }
            Stream::Watch { from, length } => {
                let watch = Watch { id, version: from.version, offered: 0, last_delivery: at, is_dead: false };
                if let Some(slot) = self.processes.get_mut(&process).map(|it| &mut it.watches[id.resource as usize])
                    && slot.as_ref().is_none_or(|other| other.id.number < id.number)
                {
                    *slot = Some(watch);
                }
                self.schedule(self.now + length, Event::EndWatch { process, id });
                vec![StreamEvent::WatchOpened]
            }
        };
        events.into_iter().for_each(|event| self.deliver(at, process, Input::Stream(id, event)));
    }

    pub(super) fn feed_watches(&mut self) {
        let mut deliveries = Vec::new();
        for (&number, process) in &mut self.processes {
            for watch in process.watches.iter_mut().flatten().filter(|watch| !watch.is_dead) {
                for change in &self.store.changes[watch.offered..] {
                    if change.resource == watch.id.resource && change.object.identity().1 > watch.version {
                        let lag = Duration::from_millis(self.random.random_range(0..self.weather.longest_lag_millis));
                        watch.last_delivery = watch.last_delivery.max(self.now + lag);
                        let event = if change.is_deletion { StreamEvent::Deleted } else { StreamEvent::Seen };
                        deliveries.push((
                            watch.last_delivery,
                            number,
                            Input::Stream(watch.id, event(change.object.clone())),
                        ));
                    }
                }
                watch.offered = self.store.changes.len();
            }
        }
        deliveries.into_iter().for_each(|(at, process, input)| self.deliver(at, process, input));
    }

    pub(super) fn end_watch(&mut self, process: usize, id: StreamId) {
        let slot = self.processes.get_mut(&process).map(|process| &mut process.watches[id.resource as usize]);
        let Some(watch) = slot.and_then(|slot| slot.take_if(|watch| watch.id == id)) else { return };
        let (at, end) = match watch.is_dead {
            true => (self.now + WATCH_GRACE, StreamEvent::Failed(ApiError::Timeout)),
            false => (self.now, StreamEvent::WatchEnded),
        };
        self.deliver(at.max(watch.last_delivery), process, Input::Stream(id, end));
    }

    /// The server closes its connections, and whoever can hear it notices before it is back.
    pub(super) fn begin_outage(&mut self, length: Duration) {
        let last_delivery =
            self.processes.values().flat_map(|it| it.watches.iter().flatten()).map(|it| it.last_delivery);
        self.down_until = last_delivery.fold(self.down_until.max(self.now), Instant::max) + length;
        self.epoch += 1;
        let live = self.processes.iter().flat_map(|(&number, process)| {
            process.watches.iter().flatten().filter(|watch| !watch.is_dead).map(move |watch| (number, watch.id))
        });
        for (process, id) in Vec::from_iter(live) {
            self.end_watch(process, id);
        }
    }

    fn deliver(&mut self, at: Instant, process: usize, input: Input) {
        self.schedule(at, Event::Deliver { process, input });
    }

    fn is_cut_off(&self, process: usize) -> bool {
        self.processes.get(&process).is_some_and(|process| self.now < process.cut_off_until)
    }

    /// `share` is the part of all failures that are of the kind in question.
    fn goes_wrong(&mut self, call: &Call, share: f64) -> bool {
        let is_write = matches!(call, Call::PatchNode { .. } | Call::PatchPool { .. });
        self.random
            .random_bool(share * if is_write { self.weather.failing_writes } else { self.weather.failing_others })
    }
}
