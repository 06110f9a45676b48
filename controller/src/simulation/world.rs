//! The clock, and the processes that it drives.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use jiff::Timestamp;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::caches::ApiServer;
use super::checker::Checker;
use super::network::{NetworkFaults, Request, Watch};
use super::old_release::OldRelease;
use super::restore::{Restores, SinceRestore};
use super::store::{Store, status};
use crate::guard::{DISABLED, Guard};
use crate::metrics::Metrics;
use crate::protocol::{Answer, Call, Input, LeaseView, Output, Stream, StreamId};
use crate::replica::{Replica, Settings, Tick};

/// How long the replicas have to finish their work after the disruptions end.
const TIME_TO_RECOVER: Duration = Duration::from_secs(150);

pub(super) enum Event {
    Disrupt,
    Churn,
    EndDisruptions,
    Inspect,
    Heartbeat,
    Restore,
    CatchUp,
    RestartStaleServers,
    Start,
    Deliver { process: usize, input: Input },
    Arrive(Request),
    Open { process: usize, id: StreamId, stream: Stream },
    EndWatch { process: usize, id: StreamId },
}

pub(super) struct Process {
    pub(super) replica: Replica,
    tick: Tick,
    inbox: Vec<Input>,
    pub(super) wake_at: Option<Instant>,
    pub(super) paused_until: Instant,
    pub(super) cut_off_until: Instant,
    pub(super) watches: [Option<Watch>; 3],
    pub(super) knows_service_cidrs: bool,
    pub(super) since_restore: SinceRestore,
    pub(super) old_release: Option<OldRelease>,
}

pub(super) struct World {
    pub(super) random: SmallRng,
    pub(super) start: Instant,
    pub(super) now: Instant,
    events: BTreeMap<(Instant, u64), Box<Event>>,
    scheduled: u64,
    pub(super) store: Store,
    pub(super) checker: Checker,
    pub(super) servers: [ApiServer; 2],
    pub(super) page_size: usize,
    pub(super) restores: Restores,
    pub(super) held_writes: Vec<Request>,
    /// The weight of each disruption for this seed.
    pub(super) weights: Vec<u32>,
    /// Copies of the Lease that a tool may put back.
    pub(super) old_leases: Vec<LeaseView>,
    pub(super) down_until: Instant,
    pub(super) faults: NetworkFaults,
    pub(super) settings: Settings,
    /// Keyed by a number that is never reused.
    pub(super) processes: BTreeMap<usize, Box<Process>>,
    started: usize,
    metrics: Arc<Metrics>,
    pub(super) stable_since: Option<Instant>,
    /// Replicas are of this release or of an old one.
    pub(super) is_upgrading: bool,
    pub(super) requests: usize,
    pub(super) is_tracing: bool,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        let mut world = Self::empty(seed);
        world.set_up();
        world
    }

    pub(super) fn empty(seed: u64) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let now = Instant::now() + Duration::from_secs(3600);
        Self {
            faults: NetworkFaults::random(&mut random),
            page_size: random.random_range(2..20),
            settings: super::disruptions::settings(&mut random),
            is_upgrading: random.random_bool(0.2),
            random,
            start: now,
            now,
            events: BTreeMap::new(),
            scheduled: 0,
            store: Store::default(),
            checker: Checker::default(),
            servers: [(); 2].map(|()| ApiServer::new(now)),
            restores: Restores::default(),
            held_writes: Vec::new(),
            weights: Vec::new(),
            old_leases: Vec::new(),
            down_until: now,
            processes: BTreeMap::new(),
            started: 0,
            metrics: Arc::new(Metrics::new()),
            stable_since: None,
            requests: 0,
            is_tracing: false,
        }
    }

    pub(super) fn run(&mut self) -> Result<(), String> {
        for _ in 0..1_000_000 {
            let wakings = self.processes.iter().filter_map(|(&id, it)| Some((it.wake_at?.max(it.paused_until), id)));
            let next_event = self.events.first_key_value().map(|(&(at, _), _)| at).unwrap();
            if let Some((at, process)) = wakings.min().filter(|&(at, _)| at < next_event) {
                self.now = self.now.max(at);
                self.wake(process);
            } else if let Some(((at, _), event)) = self.events.pop_first() {
                self.now = at;
                let before = (self.store.data.revision, self.restores.count, self.store.unwritable.len());
                if let Some(verdict) = self.dispatch(*event) {
                    return verdict;
                }
                if before != (self.store.data.revision, self.restores.count, self.store.unwritable.len()) {
                    self.checker.note_taken(&self.store.data, self.now);
                    self.restart_undetectable_stale_servers();
                    self.land_harmful_write();
                }
                self.feed_watches();
            }
            if let Some(violation) = self.store.violation.take() {
                return Err(violation);
            }
        }
        Err("the replicas never become idle".into())
    }

    pub(super) fn schedule(&mut self, at: Instant, event: Event) {
        self.scheduled += 1;
        self.events.insert((at, self.scheduled), event.into());
    }

    pub(super) fn within(&mut self, millis: u64) -> Instant {
        self.now + Duration::from_micros(self.random.random_range(1..=millis * 1000))
    }

    pub(super) fn trace(&self, what: std::fmt::Arguments<'_>) {
        if self.is_tracing {
            println!("{:8.3} @{} {what}", (self.now - self.start).as_secs_f64(), self.store.data.revision);
        }
    }

    fn dispatch(&mut self, event: Event) -> Option<Result<(), String>> {
        match event {
            Event::Disrupt => self.disrupt(),
            Event::Churn => self.churn(),
            Event::EndDisruptions => self.end_disruptions(),
            Event::Inspect => return self.inspect(),
            Event::Restore => self.restore(),
            Event::CatchUp => self.catch_up(),
            Event::Heartbeat => self.heartbeat(),
            Event::RestartStaleServers => self.restart_stale_servers(),
            Event::Start => self.start_process(),
            Event::Deliver { process, input } => {
                let process = self.processes.get_mut(&process)?;
                process.inbox.push(input);
                process.wake_at = Some(self.now);
            }
            Event::Arrive(request) => self.serve(request),
            Event::Open { process, id, stream } => self.open(process, id, stream),
            Event::EndWatch { process, id } => self.end_watch(process, id),
        }
        None
    }

    fn inspect(&mut self) -> Option<Result<(), String>> {
        let is_any_late = self.events.values().any(|event| matches!(&**event, Event::Arrive(it) if !it.is_awaited));
        match self.store.unfinished_work() {
            None if !is_any_late => return Some(Ok(())),
            Some(work) if self.stable_since? + TIME_TO_RECOVER < self.now => return Some(Err(work)),
            _ => self.schedule(self.now + Duration::from_secs(2), Event::Inspect),
        }
        None
    }

    fn start_process(&mut self) {
        if self.processes.len() >= if self.settings.election.waits_for_holder { 2 } else { 1 } {
            return;
        }
        self.started += 1;
        self.trace(format_args!("replica {} starts", self.started));
        let mut settings = self.settings.clone();
        settings.election.identity = self.started.to_string().into();
        let process = Process {
            replica: Replica::new(settings, self.metrics.clone(), self.now),
            tick: Tick::new(self.now, Timestamp::UNIX_EPOCH, SmallRng::from_rng(&mut self.random)),
            inbox: Vec::new(),
            wake_at: Some(self.now),
            paused_until: self.now,
            cut_off_until: self.now,
            watches: Default::default(),
            knows_service_cidrs: false,
            since_restore: SinceRestore::default(),
            old_release: (self.is_upgrading && self.random.random()).then(OldRelease::default),
        };
        self.processes.insert(self.started, process.into());
    }

    fn wake(&mut self, id: usize) {
        let mut process = self.processes.remove(&id).unwrap();
        process.tick.now = self.now;
        let under_test = DISABLED.get();
        if let Some(old) = &mut process.old_release {
            DISABLED.set(Some(Guard::RecordBeforeWriting));
            process.inbox.iter_mut().for_each(|input| old.filter_input(input));
        }
        // After a pause, its timer may fire before it has read its sockets.
        if process.paused_until == self.now && self.random.random() {
            process.replica.poll(&mut process.tick);
        }
        for input in process.inbox.drain(..) {
            self.trace(format_args!("replica {id} hears {input:?}"));
            if let Input::Answer { result: Ok(Answer::Lease(lease)), call, .. } = &input
                && matches!(call, Call::PutLease { .. })
            {
                process.since_restore.last_lease_write = Some(lease.version);
            }
            process.replica.handle(input, &mut process.tick);
        }
        process.replica.poll(&mut process.tick);
        DISABLED.set(under_test);
        process.wake_at = process.tick.wake_at;
        let (outputs, has_stopped) = (std::mem::take(&mut process.tick.outputs), process.replica.has_stopped());
        self.processes.insert(id, process);
        for mut output in outputs {
            let old_release = self.processes.get_mut(&id).and_then(|it| it.old_release.as_mut());
            match (old_release.is_none_or(|old| old.filter_output(&mut output)), output) {
                (false, Output::Send { call, .. }) => {
                    let result = Err(status(StatusCode::TOO_MANY_REQUESTS));
                    self.deliver(self.now, id, Input::Answer { call, sent: self.now, result });
                }
                (_, output) => self.send(id, output),
            }
        }
        if has_stopped {
            self.end_process(id);
        }
    }

    /// Ends a replica and schedules its restart, as a kubelet would.
    pub(super) fn end_process(&mut self, id: usize) {
        self.trace(format_args!("replica {id} ends"));
        self.processes.remove(&id);
        let at = self.within(2000);
        self.schedule(at, Event::Start);
    }
}
