//! The target's replicas: which run, what each has been given, and which leads.

use std::collections::{BTreeMap, HashMap};

use crate::model::history::{Delivery, Event, Micros, ReplicaChange, Verb};

#[derive(Clone, Default)]
pub(crate) struct Replicas {
    /// Node agents send requests too, under a number that never starts.
    all: BTreeMap<usize, Replica>,
    /// Requests so far of the replicas and of the node agents, those for a Lease aside.
    pub requests: u64,
    pub agent_requests: u64,
    /// Who last wrote each Lease. One that was only created has no name in its request, and goes by its creator.
    lease_holders: HashMap<Result<String, usize>, usize>,
    has_elected: bool,
    lease_writes: HashMap<u64, (usize, Option<String>)>,
    /// Who last sent a write to an object of each name, and to any.
    writers: HashMap<String, usize>,
    last_writer: Option<usize>,
    /// Whose write last served a node.
    allocator: Option<usize>,
}

/// One replica, since its latest start.
#[derive(Clone, Default)]
pub(crate) struct Replica {
    pub is_running: bool,
    pub is_ready: bool,
    pub is_paused: bool,
    pub is_stopping: bool,
    started: Micros,
    /// The highest `resourceVersion` that it has been given of each resource.
    given: HashMap<String, u64>,
}

impl Replicas {
    pub(super) fn apply(&mut self, event: &Event, now: Micros) {
        match event {
            Event::Replica { replica, change } => {
                let state = self.all.entry(*replica).or_default();
                match change {
                    ReplicaChange::Started => *state = Replica { is_running: true, started: now, ..Replica::default() },
                    ReplicaChange::Ready => state.is_ready = true,
                    ReplicaChange::Stopping => state.is_stopping = true,
                    ReplicaChange::Paused | ReplicaChange::Resumed => {
                        state.is_paused = *change == ReplicaChange::Paused
                    }
                    ReplicaChange::Partitioned | ReplicaChange::Delayed => {}
                }
            }
            Event::Exited { replica, .. } => {
                self.all.entry(*replica).and_modify(|it| it.is_running = false);
                self.lease_holders.retain(|_, holder| holder != replica);
                self.lease_writes.retain(|_, (sender, _)| sender != replica);
                self.allocator.take_if(|it| it == replica);
            }
            Event::Delivered(Delivery { replica, resource, version }) => {
                if let Some(state) = self.all.get_mut(replica) {
                    let given = state.given.entry(resource.clone()).or_default();
                    *given = (*given).max(*version);
                }
            }
            // Versions start again from those of the copy.
            Event::RestoringEtcd => self.all.values_mut().for_each(|it| it.given.clear()),
            Event::Request { id, replica, verb, resource, name } => self.request(*id, *replica, *verb, resource, name),
            Event::Response { id, status } => {
                if let (Some((sender, lease)), Some(200..300)) = (self.lease_writes.remove(id), status) {
                    self.has_elected = true;
                    self.lease_holders.remove(&Err(sender));
                    self.lease_holders.insert(lease.ok_or(sender), sender);
                }
            }
            _ => {}
        }
    }

    fn request(&mut self, id: u64, replica: usize, verb: Verb, resource: &str, name: &Option<String>) {
        let Some(sender) = self.all.get(&replica) else {
            return self.agent_requests += u64::from(resource != "leases");
        };
        self.requests += u64::from(resource != "leases");
        match resource {
            _ if !verb.writes() || !sender.is_running => {}
            "leases" => _ = self.lease_writes.insert(id, (replica, name.clone())),
            "events" => {}
            _ => {
                self.last_writer = Some(replica);
                self.writers.extend(name.clone().filter(|_| self.all.len() > 1).map(|name| (name, replica)));
            }
        }
    }

    pub(super) fn note_service(&mut self, node: &str) {
        let writer = self.writers.remove(node).or(self.last_writer);
        self.allocator = writer.filter(|it| self.all[it].is_running);
    }

    pub fn get(&self, replica: usize) -> Option<&Replica> {
        self.all.get(&replica)
    }

    /// Those that run, and are not paused.
    pub fn awake(&self) -> impl Iterator<Item = usize> + Clone {
        self.all.iter().filter(|(_, it)| it.is_running && !it.is_paused).map(|(&number, _)| number)
    }

    pub fn paused(&self) -> Vec<usize> {
        self.all.iter().filter(|(_, it)| it.is_running && it.is_paused).map(|(&number, _)| number).collect()
    }

    pub fn any_running(&self) -> bool {
        self.all.values().any(|it| it.is_running)
    }

    /// Whether the scenario has stopped them all, or never started one.
    pub fn are_stopped(&self) -> bool {
        self.all.values().all(|it| it.is_stopping)
    }

    pub fn are_all_ready(&self) -> bool {
        self.all.values().all(|it| it.is_running && it.is_ready && !it.is_paused)
    }

    /// A replica that has exited `since` is owed nothing.
    pub fn has_been_given(&self, Delivery { replica, resource, version }: &Delivery, since: Micros) -> bool {
        self.get(*replica)
            .is_some_and(|it| !it.is_running || it.started > since || it.given.get(resource) >= Some(version))
    }

    pub fn are_between_leaders(&self) -> bool {
        self.has_elected && self.leader().is_none()
    }

    /// The replica that is seen to be in charge. A Lease that each replica has for itself elects nobody, so the leader
    /// holds more Leases than the others, or as many and served the last node.
    pub fn leader(&self) -> Option<usize> {
        let rank = |replica: usize| {
            (self.lease_holders.values().filter(|&&it| it == replica).count(), self.allocator == Some(replica))
        };
        let best = self.awake().max_by_key(|&it| rank(it)).filter(|&it| rank(it) > (0, false))?;
        self.awake().all(|other| other == best || rank(other) < rank(best)).then_some(best)
    }
}
