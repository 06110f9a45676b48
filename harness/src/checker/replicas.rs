//! Whether the target had a reason to exit (INV-04).

use std::collections::HashMap;

use super::{Findings, UNASKED_EXIT};
use crate::history::{Event, ReplicaChange};

#[derive(Default)]
pub(super) struct Replicas(HashMap<usize, Life>);

/// One replica, from its latest start.
#[derive(Default)]
struct Life {
    ready: bool,
    asked_to_stop: bool,
    has_led: bool,
    /// It was paused or cut off while it led.
    disrupted: bool,
    /// The answer to its latest request for a Lease came late.
    delayed: bool,
    /// Its latest write to a Lease, until that succeeds.
    renewal: Option<u64>,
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
                    ReplicaChange::Paused | ReplicaChange::Partitioned => life.disrupted |= life.has_led,
                    ReplicaChange::Delayed => life.delayed = true,
                    ReplicaChange::Resumed => {}
                }
            }
            Event::ApiServerRestarting => self.0.values_mut().for_each(|life| life.disrupted |= life.has_led),
            Event::Request { id, replica, verb, resource, .. } if verb.writes() && resource == "leases" => {
                self.0.entry(*replica).or_default().renewal = Some(*id);
            }
            Event::Response { id, status: Some(200..300) } => {
                if let Some(life) = self.0.values_mut().find(|life| life.renewal == Some(*id)) {
                    (life.has_led, life.delayed, life.renewal) = (true, false, None);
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
        self.0
            .get(&replica)
            .is_some_and(|life| life.has_led && (life.disrupted || life.delayed || life.renewal.is_some()))
    }
}
