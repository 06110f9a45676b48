//! The network between a replica and the store: delays, losses, rejections and outages.

use std::time::{Duration, Instant};

use http::StatusCode;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;

use super::store::status;
use super::world::{Event, World};
use crate::allocator::{Attempt, Edit, Version};
use crate::protocol::{ApiError, Call, Input, Output, Position, Resource, Stream, StreamEvent, StreamId, WATCH_GRACE};

/// Failure rates and latency.
pub(super) struct NetworkFaults {
    /// The share of writes to nodes and pools that go wrong, and of other requests.
    pub(super) failing_writes: f64,
    pub(super) failing_others: f64,
    pub(super) longest_lag_millis: u64,
}

impl NetworkFaults {
    pub(super) const NONE: Self = Self { failing_writes: 0.0, failing_others: 0.0, longest_lag_millis: 5 };

    pub(super) fn random(random: &mut SmallRng) -> Self {
        Self {
            failing_writes: *[0.0, 0.1, 0.4].choose(random).unwrap(),
            failing_others: *[0.0, 0.0, 0.03, 0.1].choose(random).unwrap(),
            longest_lag_millis: *[5, 100, 3000].choose(random).unwrap(),
        }
    }
}

pub(super) struct Request {
    process: usize,
    call: Call,
    sent: Instant,
    timeout: Duration,
    restores_before: u32,
    /// Otherwise its sender has been told that it timed out.
    pub(super) is_awaited: bool,
}

pub(super) struct Watch {
    id: StreamId,
    server: usize,
    /// It is told of changes after this, however far in the future that is.
    version: Version,
    /// How many of the store's changes it has been offered.
    pub(super) offered: usize,
    last_delivery: Instant,
    /// Its connection has died without a reset.
    pub(super) is_dead: bool,
}

impl World {
    pub(super) fn send(&mut self, process: usize, output: Output) {
        self.trace(format_args!("replica {process} asks {output:?}"));
        self.requests += 1;
        let (mut at, is_cut_off) = (self.within(20), self.is_cut_off(process));
        match output {
            Output::Open { id, timeout, .. } if is_cut_off => {
                self.deliver(self.now + timeout, process, Input::Stream(id, StreamEvent::Failed(ApiError::Timeout)));
            }
            Output::Open { id, stream, .. } => {
                let is_watch = matches!(stream, Stream::Watch { .. });
                let has_listed_services = id.resource == Resource::ServiceCidrs && is_watch;
                self.processes.entry(process).and_modify(|it| it.knows_service_cidrs |= has_listed_services);
                self.schedule(at, Event::Open { process, id, stream });
            }
            Output::Send { call, timeout } => {
                self.store.violation = self.store.violation.take().or(self.checker.violation_on_send(&call, self.now));
                let (sent, assigns) = (self.now, assignment(&call).is_some());
                if assigns {
                    self.disrupt_during_write();
                }
                let is_late = is_cut_off || self.should_fail(&call, 0.3);
                if is_late {
                    let result = Err(ApiError::Timeout);
                    self.deliver(sent + timeout, process, Input::Answer { call: call.clone(), sent, result });
                    let longest = *[1000, 60_000].choose(&mut self.random).unwrap();
                    at = self.within(longest);
                }
                let restores_before = if assigns { self.restores_before_write(process) } else { self.restores.count };
                let request = Request { process, call, sent, timeout, restores_before, is_awaited: !is_late };
                if !is_late || self.random.random_bool(0.4) {
                    self.schedule(at, Event::Arrive(request));
                } else if assigns {
                    self.held_writes.push(request);
                }
            }
        }
    }

    /// Delays are unbounded: a held write lands at the first moment at which it would cause a violation.
    pub(super) fn land_harmful_write(&mut self) {
        let is_harmful = |request: &Request| {
            let Some(attempt @ Attempt { edit: Edit::Assign { pool, blocks }, .. }) = assignment(&request.call) else {
                return false;
            };
            self.may_arrive(request.process, &request.call, request.restores_before)
                && self
                    .store
                    .admit(attempt)
                    .is_ok_and(|it| self.store.data.violation_on_landing(&it.name, pool, blocks).is_some())
        };
        if let Some(index) = self.held_writes.iter().position(is_harmful) {
            let request = self.held_writes.swap_remove(index);
            self.trace(format_args!("a held write of replica {} lands: {:?}", request.process, request.call));
            _ = self.store.answer(&request.call);
        }
    }

    pub(super) fn serve(&mut self, request: Request) {
        let Request { process, call, sent, timeout, restores_before, is_awaited } = request;
        let (mut at, server) = (self.within(20), self.random.random_range(0..2));
        let mut result = if !self.may_arrive(process, &call, restores_before) || self.now < self.down_until {
            Err(ApiError::Connection("refused".into()))
        } else if self.should_fail(&call, 0.4) {
            let codes = [StatusCode::TOO_MANY_REQUESTS, StatusCode::INTERNAL_SERVER_ERROR, StatusCode::FORBIDDEN];
            Err(status(*codes.choose(&mut self.random).unwrap()))
        } else {
            match call {
                Call::GetCachedLease => {
                    self.processes.entry(process).and_modify(|it| it.since_restore.has_read_cache = true);
                    self.cached_lease(server)
                }
                Call::ListVersions { resource, all_pages } => {
                    at += self.servers[server].list_delay(self.now);
                    self.list_versions((process, server), resource, all_pages)
                }
                _ => self.store.answer(&call).inspect(|_| self.note_lease_write(process, &call)),
            }
        };
        self.trace(format_args!("the server answers replica {process}: {call:?} with {result:?}"));
        if self.is_cut_off(process) {
            (at, result) = (at.max(sent + timeout), Err(ApiError::Timeout));
        } else if self.should_fail(&call, 0.3) {
            result = Err(status(StatusCode::GATEWAY_TIMEOUT));
        }
        if is_awaited {
            self.deliver(at, process, Input::Answer { call, sent, result });
        }
    }

    pub(super) fn open(&mut self, process: usize, id: StreamId, stream: Stream) {
        let (mut at, server) = (self.within(20), self.random.random_range(0..2));
        let is_refused = self.now < self.down_until || self.random.random_bool(self.faults.failing_others);
        let events = match stream {
            _ if is_refused => vec![StreamEvent::Failed(status(StatusCode::SERVICE_UNAVAILABLE))],
            Stream::List => {
                at += self.servers[server].list_delay(self.now);
                let listed = self.consistent_read((process, server), id.resource, true, |data| {
                    let end = StreamEvent::Listed(Position { path: "", version: data.revision });
                    data.list(id.resource).into_iter().map(StreamEvent::Seen).chain([end]).collect()
                });
                listed.unwrap_or_else(|error| vec![StreamEvent::Failed(error)])
            }
            Stream::Watch { from, .. } if from.version < self.store.oldest_watchable => {
                vec![StreamEvent::Failed(status(StatusCode::GONE))]
            }
            Stream::Watch { from, length } => {
                let watch = Watch { id, server, version: from.version, offered: 0, last_delivery: at, is_dead: false };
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
        let (mut deliveries, lost) = (Vec::new(), self.restores.lost.as_ref().map_or(0, |cache| cache.revision));
        for (&number, process) in &mut self.processes {
            for watch in process.watches.iter_mut().flatten().filter(|watch| !watch.is_dead) {
                for change in &self.store.changes[watch.offered..] {
                    if change.resource == watch.id.resource && change.object.identity().1 > watch.version.max(lost) {
                        let lag = Duration::from_millis(self.random.random_range(0..self.faults.longest_lag_millis));
                        watch.last_delivery =
                            watch.last_delivery.max(self.servers[watch.server].learns_at(self.now) + lag);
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

    pub(super) fn close_watches(&mut self) {
        let live = self.processes.iter().flat_map(|(&number, process)| {
            process.watches.iter().flatten().filter(|watch| !watch.is_dead).map(move |watch| (number, watch.id))
        });
        for (process, id) in Vec::from_iter(live) {
            self.end_watch(process, id);
        }
    }

    pub(super) fn deliver(&mut self, at: Instant, process: usize, input: Input) {
        self.schedule(at, Event::Deliver { process, input });
    }

    fn is_cut_off(&self, process: usize) -> bool {
        self.processes.get(&process).is_some_and(|process| self.now < process.cut_off_until)
    }

    /// `share` is the part of all failures that are of the kind in question.
    fn should_fail(&mut self, call: &Call, share: f64) -> bool {
        let is_write = matches!(call, Call::PatchNode { .. } | Call::PatchPool { .. });
        self.random.random_bool(share * if is_write { self.faults.failing_writes } else { self.faults.failing_others })
    }
}

fn assignment(call: &Call) -> Option<&Attempt> {
    if let Call::PatchNode { attempt, .. } = call { Some(attempt).filter(|it| it.edit != Edit::Fence) } else { None }
}
