//! Whether the target had a reason to exit (INV-04).

use std::collections::HashMap;

use super::{Findings, UNASKED_EXIT};
use crate::history::{Event, ReplicaChange};

/// After this many writes to its Lease, a leader has got over an upset. One or two prove nothing: a renewal can land
/// after its sender gave up, and a leader may release the Lease as it leaves.
const RENEWALS_TO_RECOVER: u8 = 3;

#[derive(Default)]
pub(super) struct Replicas(HashMap<usize, Life>);

/// One replica, from its latest start.
#[derive(Default)]
struct Life {
    ready: bool,
    asked_to_stop: bool,
    has_led: bool,
    /// Until it has made these, its lease may be lost.
    renewals_owed: u8,
    /// Its latest request for a Lease, until that is answered.
    asking: Option<LeaseRequest>,
}

struct LeaseRequest {
    id: u64,
    writes: bool,
}

impl Life {
    fn upset(&mut self) {
        self.renewals_owed = RENEWALS_TO_RECOVER;
    }

    fn answered(&mut self, request: &LeaseRequest, status: Option<u16>) {
        match status {
            Some(200..300) if request.writes => {
                self.renewals_owed = if self.has_led { self.renewals_owed.saturating_sub(1) } else { 0 };
                self.has_led = true;
            }
            Some(200..300) => {}
            _ => self.upset(),
        }
    }
}

impl Replicas {
    pub fn observe(&mut self, event: &Event, findings: &mut Findings) {
        match event {
            Event::Replica { replica, change } => {
                let life = self.0.entry(*replica).or_default();
                match change {
                    ReplicaChange::Started => *life = Life::default(),
                    ReplicaChange::Ready => life.ready = true,
                    ReplicaChange::Stopping => life.asked_to_stop = true,
                    ReplicaChange::Paused
                    | ReplicaChange::Resumed
                    | ReplicaChange::Partitioned
                    | ReplicaChange::Delayed => life.upset(),
                }
            }
            Event::ApiServerRestarting => self.0.values_mut().for_each(Life::upset),
            Event::Request { id, replica, verb, resource, .. } if resource == "leases" => {
                self.0.entry(*replica).or_default().asking = Some(LeaseRequest { id: *id, writes: verb.writes() });
            }
            Event::Response { id, status } => {
                for life in self.0.values_mut() {
                    if let Some(request) = life.asking.take_if(|request| request.id == *id) {
                        life.answered(&request, *status);
                    }
                }
            }
            Event::Exited { replica, code, .. } => {
                let Some(life) = self.0.get(replica) else { return };
                let refused_to_start = !life.ready && code.is_some_and(|code| code != 0);
                if !(life.asked_to_stop || refused_to_start || self.may_have_lost_lease(*replica)) {
                    findings.violate(UNASKED_EXIT, format!("{event}, though nobody asked it to stop"), &[]);
                }
            }
            _ => {}
        }
    }

    pub fn may_have_lost_lease(&self, replica: usize) -> bool {
        self.0.get(&replica).is_some_and(|life| life.has_led && (life.renewals_owed > 0 || life.asking.is_some()))
    }
}
