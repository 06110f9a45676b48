//! Whether the target had a reason to exit (INV-04), or failed to start.

use std::collections::{HashMap, HashSet};

use super::{Findings, UNASKED_EXIT};
use crate::model::history::{Event, ReplicaChange};
use crate::model::world::World;

/// After this many writes to its Lease, a leader has recovered. One or two prove nothing: a renewal can land
/// after its sender gave up, and a leader may release the Lease as it leaves.
const RENEWALS_TO_RECOVER: u8 = 3;

/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE and SIGSEGV, as Linux numbers them.
const CRASH_SIGNALS: [i32; 6] = [4, 5, 6, 7, 8, 11];

#[derive(Default)]
pub(super) struct Exits {
    /// Whether it may reject its configuration. Histories before suite 4 do not tell, and have a failed start as `Unmet`.
    may_refuse: Option<bool>,
    lives: HashMap<usize, Life>,
    /// Whether the API server is still out of reach, for each replica that an outage has hit. It outlasts a restart.
    cut_off: HashMap<usize, bool>,
    /// Who sent each unanswered request, among those replicas.
    senders: HashMap<u64, usize>,
    /// Requests that have no answer yet, and whose failure would excuse an exit.
    vital: HashMap<u64, Request>,
}

struct Request {
    replica: usize,
    resource: String,
    writes: bool,
}

/// One replica, from its latest start.
#[derive(Default)]
struct Life {
    has_led: bool,
    /// Until it has made these, its lease may be lost.
    renewals_owed: u8,
    /// Its latest request for a Lease, until that is answered.
    asking: Option<LeaseRequest>,
    /// The resources whose latest vital read, or write, a fault has kept from succeeding.
    out_of_reach: HashSet<(String, bool)>,
}

struct LeaseRequest {
    id: u64,
    writes: bool,
}

impl Life {
    fn doubt_lease(&mut self) {
        self.renewals_owed = RENEWALS_TO_RECOVER;
    }

    fn answered(&mut self, request: &LeaseRequest, status: Option<u16>) {
        match status {
            Some(200..300) if request.writes => {
                self.renewals_owed = if self.has_led { self.renewals_owed.saturating_sub(1) } else { 0 };
                self.has_led = true;
            }
            Some(200..300) => {}
            _ => self.doubt_lease(),
        }
    }
}

impl Exits {
    pub fn observe(&mut self, event: &Event, world: &World, findings: &mut Findings) {
        self.follow_outages(event);
        self.follow_vital_requests(event, world);
        match event {
            Event::Replica { replica, change } => {
                let life = self.lives.entry(*replica).or_default();
                match change {
                    ReplicaChange::Started => *life = Life::default(),
                    ReplicaChange::Ready | ReplicaChange::Stopping => {}
                    ReplicaChange::Paused
                    | ReplicaChange::Resumed
                    | ReplicaChange::Partitioned
                    | ReplicaChange::Delayed => life.doubt_lease(),
                }
            }
            Event::RefusalAllowed(is_allowed) => self.may_refuse = Some(*is_allowed),
            Event::ApiServerRestarting => self.lives.values_mut().for_each(Life::doubt_lease),
            Event::Request { id, replica, verb, resource, .. } if resource == "leases" => {
                self.lives.entry(*replica).or_default().asking = Some(LeaseRequest { id: *id, writes: verb.writes() });
            }
            Event::Response { id, status } => {
                for life in self.lives.values_mut() {
                    if let Some(request) = life.asking.take_if(|request| request.id == *id) {
                        life.answered(&request, *status);
                    }
                }
            }
            Event::Exited { signal: Some(signal), .. } if CRASH_SIGNALS.contains(signal) => {
                findings.violate(UNASKED_EXIT, format!("{event}, which is a crash"), &[]);
            }
            Event::Exited { replica, code, .. } => {
                let Some(state) = world.replicas.get(*replica) else { return };
                // An allocator that starts late refuses late.
                let is_starting = !state.is_ready || (self.may_refuse == Some(true) && !world.start.has_served);
                match code.filter(|&code| code != 0 && is_starting) {
                    _ if state.is_stopping || self.is_owed_a_restart(*replica, *code) => {}
                    Some(code) if self.may_refuse == Some(false) => {
                        let message = format!("the target did not start: it ended with exit code {code}");
                        findings.crash_unless_starved(&findings.requirement_for_start(), message, world.now);
                    }
                    Some(_) => {}
                    None => {
                        let message = format!("{event}, though nobody asked it to stop");
                        findings.crash_unless_starved(UNASKED_EXIT, message, world.now);
                    }
                }
            }
            Event::AgentFailed { .. } => findings.crash_unless_starved(UNASKED_EXIT, event.to_string(), world.now),
            _ => {}
        }
    }

    fn follow_outages(&mut self, event: &Event) {
        match *event {
            Event::Replica { replica, change: ReplicaChange::Partitioned } => {
                self.cut_off.insert(replica, true);
            }
            Event::ApiServerRestarting => self.cut_off.extend(self.lives.keys().map(|&replica| (replica, true))),
            Event::Request { id, replica, .. } if self.cut_off.contains_key(&replica) => {
                self.senders.insert(id, replica);
            }
            Event::Response { id, status } => {
                // An API server that is still starting answers with errors, which settle nothing.
                if let (Some(replica), None | Some(200..300)) = (self.senders.remove(&id), status) {
                    self.cut_off.insert(replica, status.is_none());
                }
            }
            _ => {}
        }
    }

    /// Any read is vital. So is a write of a target that is still starting, which may be to set itself up.
    fn follow_vital_requests(&mut self, event: &Event, world: &World) {
        let (id, is_out_of_reach) = match event {
            Event::Request { id, replica, verb, resource, .. } => {
                let is_starting = world.replicas.get(*replica).is_some_and(|it| !it.is_ready)
                    || !(world.start.is_up || world.start.has_served);
                if is_starting || !verb.writes() {
                    let (replica, resource, writes) = (*replica, resource.clone(), verb.writes());
                    self.vital.insert(*id, Request { replica, resource, writes });
                }
                return;
            }
            Event::FaultHit { request: Some(id), .. } => (id, true),
            Event::Response { id, status: Some(200..300) } => (id, false),
            Event::Response { id, .. } => return drop(self.vital.remove(id)),
            _ => return,
        };
        let Some(Request { replica, resource, writes }) = self.vital.get(id) else { return };
        let (life, key) = (self.lives.entry(*replica).or_default(), (resource.clone(), *writes));
        if is_out_of_reach {
            life.out_of_reach.insert(key);
        } else {
            life.out_of_reach.remove(&key);
            self.vital.remove(id);
        }
    }

    /// Whether it may exit now, for a kubelet to start it again: it may have lost its lease, or it reports an outage.
    pub fn is_owed_a_restart(&self, replica: usize, code: Option<i32>) -> bool {
        let may_have_lost_lease = |life: &Life| life.has_led && (life.renewals_owed > 0 || life.asking.is_some());
        let life = self.lives.get(&replica);
        let is_cut_off =
            self.cut_off.get(&replica) == Some(&true) || life.is_some_and(|it| !it.out_of_reach.is_empty());
        life.is_some_and(may_have_lost_lease) || (is_cut_off && code.is_some_and(|code| code != 0))
    }
}
