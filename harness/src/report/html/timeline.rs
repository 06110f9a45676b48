//! Turns a history into spans and marks.

use std::collections::{HashMap, HashSet};

use crate::model::cidr::Cidr;
use crate::model::history::{Event, History, NodeState, Record, ReplicaChange};
use crate::model::world::{World, cidrs};

const AND_OTHERS: &str = " and others";

/// An interval between two record indexes.
#[derive(Debug, PartialEq)]
pub(super) struct Span {
    pub from: usize,
    /// `None` if it is still open at the end.
    pub to: Option<usize>,
    /// Its class in the style sheet.
    pub class: &'static str,
    pub label: String,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Place {
    Lane(Lane),
    /// Addresses that a node held.
    Block {
        range: Cidr,
        uid: String,
    },
    /// A pool's or a Service range's addresses, and the size of the pool's blocks.
    Range {
        range: Cidr,
        host_bits: Option<u8>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lane {
    Pools,
    Replica(usize),
    Faults,
    Waiting,
}

/// An instantaneous event.
pub(super) struct Mark {
    pub at: usize,
    pub class: &'static str,
    /// `None` if it crosses the whole picture.
    pub lane: Option<Lane>,
}

#[derive(Default)]
pub(super) struct Timeline {
    pub spans: Vec<Span>,
    pub marks: Vec<Mark>,
    /// The index of the record being read.
    now: usize,
    /// The spans that have not ended, by what they belong to.
    open: HashMap<Owner, Vec<usize>>,
    waiting: HashSet<String>,
    world: World,
}

#[derive(PartialEq, Eq, Hash)]
enum Owner {
    Node(String),
    /// The name of a node that is gone.
    Departed(String),
    Pool(String),
    Services(String),
    Fault(String),
    Replica(usize),
    Waiting,
}

impl Timeline {
    pub fn of(history: &History) -> Self {
        let mut timeline = Self { world: World::new(&history.header), ..Self::default() };
        for (index, record) in history.records.iter().enumerate() {
            timeline.now = index;
            timeline.observe(record);
        }
        timeline
    }

    fn observe(&mut self, record: &Record) {
        let before = self.world.apply(record).map(|change| change.before).unwrap_or_default();
        match &record.event {
            Event::Step { .. } => self.mark("step", None),
            Event::ApiServerRestarting => self.mark("restart", Some(Lane::Faults)),
            Event::PoolAdded(pool) => {
                let owner = || Owner::Pool(pool.name.clone());
                self.begin(owner(), "pool", pool.to_string(), Place::Lane(Lane::Pools));
                for range in pool.ranges() {
                    let place = Place::Range { range, host_bits: Some(pool.host_bits_in(range.family())) };
                    self.begin(owner(), "range", format!("pool {}", pool.name), place);
                }
            }
            Event::PoolRemoved { name } => self.end(&Owner::Pool(name.clone())),
            Event::ServiceRangeAdded { name, range } => {
                let place = Place::Range { range: *range, host_bits: None };
                self.begin(Owner::Services(name.clone()), "services", "Services".into(), place);
            }
            Event::ServiceRangeRemoved { name } => self.end(&Owner::Services(name.clone())),
            Event::Node(node) => self.node(node, &before),
            Event::LeftBehind { name, blocks } => {
                let owner = || Owner::Departed(name.clone());
                self.end(&owner());
                for range in cidrs(blocks) {
                    self.begin(owner(), "left", format!("{name} (gone)"), Place::Block { range, uid: String::new() });
                }
            }
            Event::NodeGone { uid, .. } => {
                self.end(&Owner::Node(uid.clone()));
                self.stop_waiting(uid);
            }
            Event::FaultInjected { name, effect, .. } => {
                let label = format!("{name}: {effect}");
                self.begin(Owner::Fault(name.clone()), "fault", label, Place::Lane(Lane::Faults));
            }
            Event::FaultHit { .. } => self.mark("hit", Some(Lane::Faults)),
            Event::FaultHealed { name } => self.end(&Owner::Fault(name.clone())),
            Event::Replica { replica, change } => self.replica(*replica, *change),
            Event::Exited { replica, .. } => {
                self.end(&Owner::Replica(*replica));
                self.mark("exit", Some(Lane::Replica(*replica)));
            }
            _ => {}
        }
    }

    fn node(&mut self, node: &NodeState, before: &NodeState) {
        self.end(&Owner::Departed(node.name.clone()));
        if node.blocks.is_empty() {
            self.start_waiting(node);
        } else {
            self.stop_waiting(&node.uid);
        }
        if before.blocks == node.blocks && before.terminating == node.terminating {
            return;
        }
        let owner = || Owner::Node(node.uid.clone());
        let class = if node.terminating { "terminating" } else { "block" };
        self.end(&owner());
        for range in cidrs(&node.blocks) {
            self.begin(owner(), class, node.name.clone(), Place::Block { range, uid: node.uid.clone() });
        }
    }

    /// One span stands for all the nodes that wait at a time, and is named after the first.
    fn start_waiting(&mut self, node: &NodeState) {
        if self.waiting.is_empty() {
            self.begin(Owner::Waiting, "waiting", node.name.clone(), Place::Lane(Lane::Waiting));
        }
        if self.waiting.insert(node.uid.clone()) && self.waiting.len() > 1 {
            let label = &mut self.spans[self.open[&Owner::Waiting][0]].label;
            label.push_str(if label.ends_with(AND_OTHERS) { "" } else { AND_OTHERS });
        }
    }

    fn stop_waiting(&mut self, uid: &str) {
        if self.waiting.remove(uid) && self.waiting.is_empty() {
            self.end(&Owner::Waiting);
        }
    }

    fn replica(&mut self, replica: usize, change: ReplicaChange) {
        let is_ready = self.world.replicas.get(replica).is_some_and(|it| it.is_ready);
        let (class, label) = match change {
            ReplicaChange::Ready => ("running", "running"),
            ReplicaChange::Resumed if is_ready => ("running", "running"),
            ReplicaChange::Started | ReplicaChange::Resumed => ("idle", "starting"),
            ReplicaChange::Stopping => ("idle", "stopping"),
            ReplicaChange::Paused => ("fault", "paused"),
            // The fault that cuts it off has a span of its own.
            ReplicaChange::Partitioned | ReplicaChange::Delayed => {
                return self.mark("hit", Some(Lane::Replica(replica)));
            }
        };
        self.end(&Owner::Replica(replica));
        self.begin(Owner::Replica(replica), class, label.into(), Place::Lane(Lane::Replica(replica)));
    }

    fn begin(&mut self, owner: Owner, class: &'static str, label: String, place: Place) {
        self.open.entry(owner).or_default().push(self.spans.len());
        self.spans.push(Span { from: self.now, to: None, class, label, place });
    }

    fn end(&mut self, owner: &Owner) {
        for span in self.open.remove(owner).unwrap_or_default() {
            self.spans[span].to = Some(self.now);
        }
    }

    fn mark(&mut self, class: &'static str, lane: Option<Lane>) {
        self.marks.push(Mark { at: self.now, class, lane });
    }

    /// The spans in which a node held addresses.
    fn held_by<'a>(&'a self, node: &'a str) -> impl Iterator<Item = (&'a Span, Cidr)> {
        self.spans.iter().filter_map(move |span| match &span.place {
            Place::Block { range, uid } if uid == node => Some((span, *range)),
            _ => None,
        })
    }

    /// The addresses that two nodes shared, and when.
    pub fn shared(&self, one: &str, other: &str) -> Vec<Span> {
        let mut shared = Vec::new();
        for (ours, our_range) in self.held_by(one) {
            for (theirs, their_range) in self.held_by(other).filter(|(_, range)| range.overlaps(our_range)) {
                let (from, to) = (ours.from.max(theirs.from), ours.to.into_iter().chain(theirs.to).min());
                if to.is_none_or(|to| from < to) {
                    // Of two ranges that overlap, the inner sorts last.
                    let place = Place::Range { range: our_range.max(their_range), host_bits: None };
                    let label = format!("{} overlaps {}", ours.label, theirs.label);
                    shared.push(Span { from, to, class: "overlap", label, place });
                }
            }
        }
        shared
    }
}
