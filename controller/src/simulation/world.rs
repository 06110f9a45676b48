//! The clock, and the processes that it drives.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

use super::network::{Watch, Weather};
use super::store::{Data, Store};
use crate::metrics::Metrics;
use crate::protocol::{Call, Input, LeaseView, Stream, StreamId};
use crate::replica::{Replica, Settings, Tick};

/// How long the replicas have to finish their work once the trouble is over.
const TIME_TO_RECOVER: Duration = Duration::from_secs(150);

/// Hides a kind of damage from the replicas, as if their defence against it were taken out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Blindfold {
    DeletedLease,
    Restore,
}

pub(super) enum Event {
    Upset,
    Calm,
    Inspect,
    Start,
    Deliver {
        process: usize,
        input: Input,
    },
    /// A request reaches the server, unless that has been down since `epoch`.
    Arrive {
        process: usize,
        call: Call,
        sent: Instant,
        timeout: Duration,
        epoch: u32,
        is_awaited: bool,
    },
    Open {
        process: usize,
        id: StreamId,
        stream: Stream,
    },
    EndWatch {
        process: usize,
        id: StreamId,
    },
}

pub(super) struct Process {
    pub(super) replica: Replica,
    tick: Tick,
    inbox: Vec<Input>,
    pub(super) wake_at: Option<Instant>,
    pub(super) paused_until: Instant,
    pub(super) cut_off_until: Instant,
    pub(super) watches: [Option<Watch>; 3],
}

pub(super) struct World {
    pub(super) random: SmallRng,
    pub(super) start: Instant,
    pub(super) now: Instant,
    events: BTreeMap<(Instant, u64), Box<Event>>,
    scheduled: u64,
    pub(super) store: Store,
    pub(super) backup: Option<Data>,
    /// Copies of the Lease that a tool may put back.
    pub(super) old_leases: Vec<LeaseView>,
    pub(super) down_until: Instant,
    pub(super) epoch: u32,
    pub(super) weather: Weather,
    pub(super) settings: Settings,
    /// By a number that is never used again. What a process knew ends with it.
    pub(super) processes: BTreeMap<usize, Box<Process>>,
    started: usize,
    metrics: Arc<Metrics>,
    pub(super) calm_since: Option<Instant>,
    pub(super) blindfold: Option<Blindfold>,
    pub(super) is_telling: bool,
}

impl World {
    pub(super) fn new(seed: u64, blindfold: Option<Blindfold>) -> Self {
        let mut random = SmallRng::seed_from_u64(seed);
        let now = Instant::now() + Duration::from_secs(3600);
        let mut world = Self {
            weather: Weather::random(&mut random),
            settings: super::story::settings(&mut random),
            random,
            start: now,
            now,
            events: BTreeMap::new(),
            scheduled: 0,
            store: Store::default(),
            backup: None,
            old_leases: Vec::new(),
            down_until: now,
            epoch: 0,
            processes: BTreeMap::new(),
            started: 0,
            metrics: Arc::new(Metrics::new()),
            calm_since: None,
            blindfold,
            is_telling: false,
        };
        world.set_the_scene();
        world
    }

    pub(super) fn run(mut self) -> Result<(), String> {
        for _ in 0..1_000_000 {
            let wakings = self.processes.iter().filter_map(|(&id, it)| Some((it.wake_at?.max(it.paused_until), id)));
            let next_event = self.events.first_key_value().map(|(&(at, _), _)| at).unwrap();
            if let Some((at, process)) = wakings.min().filter(|&(at, _)| at < next_event) {
                self.now = self.now.max(at);
                self.wake(process);
            } else if let Some(((at, _), event)) = self.events.pop_first() {
                self.now = at;
                if let Some(verdict) = self.happen(*event) {
                    return verdict;
                }
                self.feed_watches();
            }
            if let Some(violation) = self.store.violation.take() {
                return Err(violation);
            }
        }
        Err("the replicas never come to rest".into())
    }

    pub(super) fn schedule(&mut self, at: Instant, event: Event) {
        self.scheduled += 1;
        self.events.insert((at, self.scheduled), event.into());
    }

    pub(super) fn within(&mut self, millis: u64) -> Instant {
        self.now + Duration::from_micros(self.random.random_range(1..=millis * 1000))
    }

    pub(super) fn tell(&self, what: std::fmt::Arguments<'_>) {
        if self.is_telling {
            println!("{:8.3} @{} {what}", (self.now - self.start).as_secs_f64(), self.store.data.revision);
        }
    }

    fn happen(&mut self, event: Event) -> Option<Result<(), String>> {
        match event {
            Event::Upset => self.upset(),
            Event::Calm => self.calm_down(),
            Event::Inspect => return self.inspect(),
            Event::Start => self.start_process(),
            Event::Deliver { process, input } => {
                let process = self.processes.get_mut(&process)?;
                process.inbox.push(input);
                process.wake_at = Some(self.now);
            }
            Event::Arrive { process, call, sent, timeout, epoch, is_awaited } => {
                self.serve(process, call, (sent, timeout), epoch, is_awaited);
            }
            Event::Open { process, id, stream } => self.open(process, id, stream),
            Event::EndWatch { process, id } => self.end_watch(process, id),
        }
        None
    }

    fn inspect(&mut self) -> Option<Result<(), String>> {
        let is_any_late = self.events.values().any(|event| matches!(**event, Event::Arrive { is_awaited: false, .. }));
        match self.store.unfinished_work() {
            None if !is_any_late => return Some(Ok(())),
            Some(work) if self.calm_since? + TIME_TO_RECOVER < self.now => return Some(Err(work)),
            _ => self.schedule(self.now + Duration::from_secs(2), Event::Inspect),
        }
        None
    }

    fn start_process(&mut self) {
        if self.processes.len() >= if self.settings.election.is_some() { 2 } else { 1 } {
            return;
        }
        self.started += 1;
        self.tell(format_args!("replica {} starts", self.started));
        let mut settings = self.settings.clone();
        settings.election.iter_mut().for_each(|election| election.identity = self.started.to_string().into());
        let process = Process {
            replica: Replica::new(settings, self.metrics.clone(), self.now),
            tick: Tick::new(self.now, Timestamp::UNIX_EPOCH, SmallRng::from_rng(&mut self.random)),
            inbox: Vec::new(),
            wake_at: Some(self.now),
            paused_until: self.now,
            cut_off_until: self.now,
            watches: Default::default(),
        };
        self.processes.insert(self.started, process.into());
    }

    fn wake(&mut self, id: usize) {
        let mut process = self.processes.remove(&id).unwrap();
        process.tick.now = self.now;
        // After a pause, its timer may fire before it has read its sockets.
        if process.paused_until == self.now && self.random.random() {
            process.replica.poll(&mut process.tick);
        }
        for input in process.inbox.drain(..) {
            self.tell(format_args!("replica {id} hears {input:?}"));
            process.replica.handle(input, &mut process.tick);
        }
        process.replica.poll(&mut process.tick);
        process.wake_at = process.tick.alarm;
        let (outputs, has_stopped) = (std::mem::take(&mut process.tick.outputs), process.replica.has_stopped());
        self.processes.insert(id, process);
        outputs.into_iter().for_each(|output| self.send(id, output));
        if has_stopped {
            self.end_process(id);
        }
    }

    /// As under a kubelet, another follows.
    pub(super) fn end_process(&mut self, id: usize) {
        self.tell(format_args!("replica {id} ends"));
        self.processes.remove(&id);
        let at = self.within(2000);
        self.schedule(at, Event::Start);
    }
}
