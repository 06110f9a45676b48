//! What the proxy has seen, and the faults that are in force.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use super::Fault;
use super::call::Call;
use crate::cluster::api::Collection;
use crate::cluster::store::BlockStore;
use crate::model::history::Verb;

/// A fault, and what it is kept to.
#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub name: String,
    pub fault: Fault,
    pub resource: String,
    pub node: Option<String>,
    pub object: Option<String>,
    pub replica: Option<usize>,
    /// With none, all that the fault is for.
    pub verbs: Vec<Verb>,
    /// How many requests it lets pass first.
    pub after: usize,
    pub times: Option<usize>,
    pub optional: bool,
    /// The version of its resource when it began, if it needs that.
    pub version: String,
}

impl Rule {
    /// For all that any replica does with nodes.
    pub fn new(name: &str, fault: Fault) -> Self {
        let (node, object, replica, verbs, after, times, optional, version) = Default::default();
        Self {
            name: name.into(),
            fault,
            resource: "nodes".into(),
            node,
            object,
            replica,
            verbs,
            after,
            times,
            optional,
            version,
        }
    }

    pub(super) fn effect(&self) -> String {
        let verbs = Vec::from_iter(self.verbs.iter().map(Verb::to_string)).join(", ");
        let effect = match self.fault {
            fault if verbs.is_empty() => fault.to_string(),
            Fault::Refuse(status) => format!("requests to {verbs} are refused with {status}"),
            fault => format!("{fault}, for {verbs}"),
        };
        let limits = [
            Some(self.resource.clone()).filter(|it| it != "nodes"),
            self.node.as_ref().map(|it| format!("node {it}")),
            self.object.as_ref().map(|it| format!("object {it}")),
            self.replica.map(|it| format!("replica {it}")),
        ];
        limits.into_iter().flatten().fold(effect, |text, limit| format!("{text}, for {limit}"))
    }

    pub(super) fn covers(&self, replica: usize) -> bool {
        self.replica.is_none_or(|only| only == replica)
    }

    pub(super) fn matches(&self, replica: usize, call: &Call) -> bool {
        // A write that only labels the node must not use up a fault that is meant for its block.
        let is_for_node = self.node.as_ref().is_none_or(|node| call.gives_block_to(node));
        let is_for_object = self.object.is_none() || self.object == call.name;
        let has_verb = match &self.verbs[..] {
            [] => call.verb.writes() || !self.fault.acts_on_requests(),
            verbs => verbs.contains(&call.verb) || (call.streams_list && verbs.contains(&Verb::List)),
        };
        let is_about_it =
            [call.resource(), call.topic()].contains(&&*self.resource) && has_verb && is_for_node && is_for_object;
        self.covers(replica) && (is_about_it || self.fault == Fault::Partition)
    }
}

pub(super) struct Injected {
    pub rule: Rule,
    pub hits: usize,
    pub healed: bool,
    /// Whether a list has come since its first hit.
    saw_list: bool,
    since: Instant,
    /// Requests that it held, and that have not been answered yet.
    pub holding: usize,
}

impl Injected {
    pub fn is_armed(&self) -> bool {
        !self.healed && self.rule.times.is_none_or(|times| self.hits < times)
    }
}

#[derive(Default)]
pub(crate) struct State {
    pub(super) faults: Vec<Injected>,
    pub(super) replicas: Vec<Traffic>,
    /// Writes that are on their way to the API server. Held ones are not.
    pub(super) writes_under_way: usize,
    /// Hits whose request has yet to get to where the fault keeps it.
    pub(super) taking_effect: usize,
    /// The replicas that a fault is about to kill.
    pub(super) doomed: BTreeSet<usize>,
    /// Watch events that a fault keeps waiting.
    pub(super) waiting_events: usize,
    /// The names of the objects whose writes have met a fault.
    pub troubled: BTreeSet<String>,
    pub(super) last_request: u64,
    /// The Lease that the target last tried to renew.
    pub lease: Option<(Collection, String)>,
    pub(super) stand_ins: StandIns,
    /// Where the target has created objects.
    pub created_in: BTreeSet<Collection>,
    /// By the replica and the life that has ended.
    pub(super) lasting_tokens: HashMap<(usize, u64), http::HeaderValue>,
}

/// The resources that play the part of nodes for a target.
#[derive(Default)]
pub(crate) struct StandIns {
    /// It may learn of nodes by reading these.
    pub read: Vec<String>,
    /// It gives blocks by writing these.
    pub written: Vec<String>,
    pub stores: Vec<Box<dyn BlockStore>>,
}

impl StandIns {
    pub(super) fn include(&self, call: &Call) -> bool {
        let resources = if call.verb.writes() { &self.written } else { &self.read };
        resources.iter().any(|it| it == call.resource())
    }
}

/// What one replica's present process has done.
#[derive(Default)]
pub(super) struct Traffic {
    pub life: u64,
    pub resources: HashMap<String, Reading>,
    /// By the resource itself, where `resources` goes by the one that it stands for.
    pub feeds: HashMap<String, Feed>,
    pub has_asked_for_lease: bool,
    pub assumed_polling: bool,
}

/// How a replica learns of all changes to a resource. A watch with a selector does not count.
#[derive(Default)]
pub(super) struct Feed {
    pub has_listed: bool,
    pub has_watched: bool,
    pub open_watches: usize,
    /// When it last opened a watch that begins with the present objects, and tells no version for that state.
    pub caught_up: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    /// Lists that were answered.
    pub lists: u64,
    pub has_watched: bool,
    /// It was told that its version is too old, and has not asked for the present state since.
    pub is_expired: bool,
}

impl State {
    pub(super) fn new(replicas: usize) -> Self {
        Self { replicas: std::iter::repeat_with(Traffic::default).take(replicas).collect(), ..Self::default() }
    }

    pub(super) fn begin_life(&mut self, replica: usize) {
        self.replicas[replica] = Traffic { life: self.replicas[replica].life + 1, ..Traffic::default() };
    }

    pub fn reading(&self, replica: usize, resource: &str) -> Reading {
        self.replicas[replica].resources.get(resource).copied().unwrap_or_default()
    }

    pub fn has_asked_for_lease(&self, replica: usize) -> bool {
        self.replicas[replica].has_asked_for_lease
    }

    pub fn polls(&self, replica: usize, resource: &str) -> bool {
        self.replicas[replica].assumed_polling && !self.reading(replica, resource).has_watched
    }

    /// Whether this replica watches or polls a resource, and so will hear of changes to it.
    pub fn follows(&self, replica: usize, resource: &str) -> bool {
        let reading = self.reading(replica, resource);
        reading.has_watched || (reading.lists > 0 && self.replicas[replica].assumed_polling)
    }

    /// Whether a change that was `seen` then will reach this replica. A standby may stop watching, but not a leader.
    pub fn is_owed(&self, replica: usize, resource: &str, seen: Instant, is_in_charge: bool) -> bool {
        self.replicas[replica].feeds.get(resource).is_some_and(|feed| {
            let polls = feed.has_listed && self.polls(replica, self.topic(resource));
            (polls || feed.open_watches > 0 || (is_in_charge && feed.has_watched)) && feed.caught_up < Some(seen)
        })
    }

    fn topic<'a>(&self, resource: &'a str) -> &'a str {
        if self.stand_ins.read.iter().any(|it| it == resource) { "nodes" } else { resource }
    }

    /// The most lists of nodes that a polling replica has been given.
    pub fn polls_of_nodes(&self) -> u64 {
        let pollers = (0..self.replicas.len()).filter(|&it| self.polls(it, "nodes"));
        pollers.map(|it| self.reading(it, "nodes").lists).max().unwrap_or(0)
    }

    pub fn has_writes_under_way(&self) -> bool {
        self.writes_under_way + self.taking_effect + self.doomed.len() > 0
    }

    pub fn has_paced_events(&self) -> bool {
        let is_paced = self.armed(|rule| matches!(rule.fault, Fault::PaceWatch(_))).is_some();
        let is_stalled = self.faults.iter().any(|it| !it.healed && it.rule.fault == Fault::StallWatch);
        self.waiting_events > 0 && is_paced && !is_stalled
    }

    pub fn unhealed(&self) -> Vec<String> {
        self.faults.iter().filter(|it| !it.healed).map(|it| it.rule.name.clone()).collect()
    }

    /// How long the oldest fault that is in force has been.
    pub fn longest_fault(&self) -> Duration {
        self.in_force().map(|it| it.since.elapsed()).max().unwrap_or_default()
    }

    fn in_force(&self) -> impl Iterator<Item = &Injected> {
        self.faults.iter().filter(|it| it.is_armed() || it.holding > 0)
    }

    /// Whether a fault may keep this replica from getting on with its start.
    pub fn hinders(&self, replica: usize) -> bool {
        let stops =
            |it: &Injected| it.hits > 0 && (it.rule.fault.acts_on_requests() || it.rule.fault == Fault::CutWatch);
        self.keeps_from_lease(replica) || self.in_force().any(|it| it.rule.covers(replica) && stops(it))
    }

    pub fn keeps_from_lease(&self, replica: usize) -> bool {
        self.in_force().filter(|it| it.rule.covers(replica)).any(|it| match it.rule.fault {
            Fault::Partition => true,
            Fault::Silence => it.holding > 0,
            _ => it.rule.resource == "leases",
        })
    }

    pub fn is_optional(&self, name: &str) -> bool {
        self.named(name).is_some_and(|fault| fault.rule.optional)
    }

    /// Whether this fault waits for a read by a poller, which may do nothing else until its write succeeds.
    pub fn is_behind_write(&self, name: &str) -> bool {
        let is_for_reads = |fault: &Injected| !fault.rule.fault.acts_on_requests();
        let is_stuck = |replica| self.polls(replica, "nodes") && self.is_stuck_on_write(replica);
        self.named(name).is_some_and(is_for_reads) && (0..self.replicas.len()).any(is_stuck)
    }

    /// Whether it may be doing nothing but wait for a write, or retry one: it has not listed since a fault hit that.
    fn is_stuck_on_write(&self, replica: usize) -> bool {
        let stops = |it: &Injected| it.hits > 0 && !it.healed && (it.is_armed() || it.holding > 0) && !it.saw_list;
        self.faults.iter().any(|it| it.rule.fault.acts_on_requests() && it.rule.covers(replica) && stops(it))
    }

    pub(super) fn note_list(&mut self, replica: usize) {
        self.faults.iter_mut().filter(|it| it.rule.covers(replica)).for_each(|it| it.saw_list = it.hits > 0);
    }

    /// How late a watch event that is on its way may come.
    pub fn watch_delay(&self) -> Duration {
        let delays = self.faults.iter().filter(|fault| !fault.healed).filter_map(|fault| match fault.rule.fault {
            Fault::DelayWatch(delay) => Some(delay.0),
            _ => None,
        });
        delays.max().unwrap_or_default()
    }

    /// Whether a fault keeps this replica from learning of changes to a resource until it is healed.
    pub fn is_blind(&self, replica: usize, resource: &str) -> bool {
        let hides = |resource: &str| {
            let is_stale = self.polls(replica, resource) && self.suffers(replica, resource, Fault::StaleLists);
            self.is_cut_off(replica, resource) || self.suffers(replica, resource, Fault::StallWatch) || is_stale
        };
        let has_open_watch = self.replicas[replica].feeds.get(resource).is_some_and(|it| it.open_watches > 0);
        hides(resource) || hides(self.topic(resource)) || (self.is_stuck_on_write(replica) && !has_open_watch)
    }

    /// Whether a fault keeps this replica from opening a watch of a resource.
    pub fn is_cut_off(&self, replica: usize, resource: &str) -> bool {
        let refuses_reads = |rule: &Rule| rule.resource == resource && rule.verbs.iter().any(|verb| !verb.writes());
        let cuts_off = |it: &Injected| match it.rule.fault {
            Fault::Partition => true,
            Fault::Silence => it.holding > 0,
            _ => refuses_reads(&it.rule),
        };
        self.in_force().any(|it| it.rule.covers(replica) && cuts_off(it))
            || self.suffers(replica, resource, Fault::CutWatch)
    }

    fn suffers(&self, replica: usize, resource: &str, fault: Fault) -> bool {
        let mut rules = self.faults.iter().filter(|it| !it.healed).map(|it| &it.rule);
        rules.any(|rule| rule.fault == fault && rule.resource == resource && rule.covers(replica))
    }

    pub(super) fn inject(&mut self, rule: Rule) {
        self.faults.push(Injected { rule, hits: 0, healed: false, saw_list: false, since: Instant::now(), holding: 0 });
    }

    pub(super) fn heal(&mut self, name: &str) {
        self.faults.iter_mut().filter(|fault| fault.rule.name == name).for_each(|fault| fault.healed = true);
    }

    pub(super) fn has_released(&self, name: &str) -> bool {
        self.named(name).is_none_or(|fault| fault.holding == 0) && self.doomed.is_empty()
    }

    /// The faults that came after the first `count`.
    pub(super) fn rules_since(&self, count: usize) -> impl Iterator<Item = &Rule> {
        self.faults[count..].iter().map(|fault| &fault.rule)
    }

    pub(super) fn armed(&self, applies: impl Fn(&Rule) -> bool) -> Option<usize> {
        self.faults.iter().position(|fault| fault.is_armed() && applies(&fault.rule))
    }

    fn named(&self, name: &str) -> Option<&Injected> {
        self.faults.iter().find(|fault| fault.rule.name == name)
    }
}
