//! What the proxy has seen, and the faults that are in force.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::Collection;
use super::call::Call;
use crate::scenario::Fault;

/// A fault, and what it is kept to.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub name: String,
    pub fault: Fault,
    pub resource: String,
    pub node: Option<String>,
    pub replica: Option<usize>,
    pub times: Option<usize>,
}

impl Rule {
    pub(super) fn covers(&self, replica: usize) -> bool {
        self.replica.is_none_or(|only| only == replica)
    }

    pub(super) fn matches(&self, replica: usize, call: &Call) -> bool {
        // A write that only labels the node must not use up a fault that is meant for its block.
        let is_for_node = self.node.is_none() || (self.node == call.name && call.carries_block);
        let is_about_it = self.resource == call.resource() && is_for_node;
        self.covers(replica) && (is_about_it || self.fault == Fault::Partition)
    }
}

struct Injected {
    rule: Rule,
    hits: usize,
    healed: bool,
    /// Writes that it held, and that have not been answered yet.
    holding: usize,
}

impl Injected {
    fn is_armed(&self) -> bool {
        !self.healed && self.rule.times.is_none_or(|times| self.hits < times)
    }
}

#[derive(Default)]
pub(crate) struct State {
    faults: Vec<Injected>,
    pub(super) replicas: Vec<Traffic>,
    /// Writes that are on their way to the API server. Held ones are not.
    pub(super) writes_under_way: usize,
    pub(super) last_request: u64,
    /// Requests so far, those for a Lease aside.
    pub requests: u64,
    pub(super) last_lease_writer: Option<usize>,
    pub(super) last_node_writer: Option<usize>,
    /// Where the target has created objects.
    pub created_in: BTreeSet<Collection>,
}

/// What one replica's present process has done.
#[derive(Default)]
pub(super) struct Traffic {
    pub life: u64,
    pub resources: HashMap<String, Reading>,
    pub has_asked_for_lease: bool,
    pub assumed_polling: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    /// Lists that were answered.
    pub lists: u64,
    pub has_watched: bool,
    /// Lists and pieces of watches that were passed on.
    pub deliveries: u64,
}

impl State {
    pub(super) fn new(replicas: usize) -> Self {
        Self { replicas: std::iter::repeat_with(Traffic::default).take(replicas).collect(), ..Self::default() }
    }

    pub(super) fn begin_life(&mut self, replica: usize) {
        self.replicas[replica] = Traffic { life: self.replicas[replica].life + 1, ..Traffic::default() };
        self.last_lease_writer.take_if(|writer| *writer == replica);
        self.last_node_writer.take_if(|writer| *writer == replica);
    }

    pub fn reading(&self, replica: usize, resource: &str) -> Reading {
        self.replicas[replica].resources.get(resource).copied().unwrap_or_default()
    }

    pub fn has_asked_for_lease(&self, replica: usize) -> bool {
        self.replicas[replica].has_asked_for_lease
    }

    pub(super) fn polls(&self, replica: usize, resource: &str) -> bool {
        self.replicas[replica].assumed_polling && !self.reading(replica, resource).has_watched
    }

    /// Whether this replica watches or polls a resource, and so will hear of changes to it.
    pub fn follows(&self, replica: usize, resource: &str) -> bool {
        let reading = self.reading(replica, resource);
        reading.has_watched || (reading.lists > 0 && self.replicas[replica].assumed_polling)
    }

    /// The replica that last wrote a Lease, or else a node.
    pub fn leader(&self) -> Option<usize> {
        self.last_lease_writer.or(self.last_node_writer)
    }

    pub fn has_writes_under_way(&self) -> bool {
        self.writes_under_way > 0
    }

    pub fn hits(&self, name: &str) -> usize {
        self.named(name).map_or(0, |fault| fault.hits)
    }

    /// How late a watch event that is on its way may come.
    pub fn watch_delay(&self) -> Duration {
        let delays = self.faults.iter().filter(|fault| !fault.healed).filter_map(|fault| match fault.rule.fault {
            Fault::DelayWatch(delay) => Some(delay.0),
            _ => None,
        });
        delays.max().unwrap_or_default()
    }

    /// Whether any fault is in force.
    pub fn is_faulty(&self) -> bool {
        self.faults.iter().any(|fault| fault.is_armed() || fault.holding > 0)
    }

    /// Whether a fault keeps this replica from learning of changes to a resource until it is healed.
    pub fn is_blind(&self, replica: usize, resource: &str) -> bool {
        self.is_cut_off(replica, resource) || self.suffers(replica, resource, Fault::StallWatch)
    }

    /// Whether a fault keeps this replica from opening a watch of a resource.
    pub fn is_cut_off(&self, replica: usize, resource: &str) -> bool {
        let is_partition =
            |it: &Injected| it.is_armed() && it.rule.fault == Fault::Partition && it.rule.covers(replica);
        self.faults.iter().any(is_partition) || self.suffers(replica, resource, Fault::CutWatch)
    }

    fn suffers(&self, replica: usize, resource: &str, fault: Fault) -> bool {
        let mut rules = self.faults.iter().filter(|it| !it.healed).map(|it| &it.rule);
        rules.any(|rule| rule.fault == fault && rule.resource == resource && rule.covers(replica))
    }

    pub(super) fn inject(&mut self, rule: Rule) {
        self.faults.push(Injected { rule, hits: 0, healed: false, holding: 0 });
    }

    pub(super) fn heal(&mut self, name: &str) {
        self.faults.iter_mut().filter(|fault| fault.rule.name == name).for_each(|fault| fault.healed = true);
    }

    pub(super) fn is_healed(&self, index: usize) -> bool {
        self.faults[index].healed
    }

    pub(super) fn has_released(&self, name: &str) -> bool {
        self.named(name).is_none_or(|fault| fault.holding == 0)
    }

    pub(super) fn fault_count(&self) -> usize {
        self.faults.len()
    }

    /// The faults that came after the first `count`.
    pub(super) fn rules_since(&self, count: usize) -> impl Iterator<Item = &Rule> {
        self.faults[count..].iter().map(|fault| &fault.rule)
    }

    pub(super) fn armed(&self, applies: impl Fn(&Rule) -> bool) -> Option<usize> {
        self.faults.iter().position(|fault| fault.is_armed() && applies(&fault.rule))
    }

    pub(super) fn count_hit(&mut self, index: usize) -> &Rule {
        let fault = &mut self.faults[index];
        fault.hits += 1;
        fault.holding += usize::from(fault.rule.fault == Fault::HoldWrite);
        &fault.rule
    }

    pub(super) fn count_release(&mut self, index: usize) {
        self.faults[index].holding -= 1;
    }

    fn named(&self, name: &str) -> Option<&Injected> {
        self.faults.iter().find(|fault| fault.rule.name == name)
    }
}
