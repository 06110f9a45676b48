//! In a run of two builds, whether the second has begun to matter.

use std::collections::HashSet;

use super::{Judgement, Verdict};
use crate::model::history::{Direction, Event, Expectation, ReplicaChange};

#[derive(Default)]
pub(super) struct TakeOver {
    /// Until the second build is in charge, or has done something that a standby does not.
    awaited: Option<Direction>,
    of_second_build: HashSet<usize>,
}

impl TakeOver {
    pub fn new(builds: Option<Direction>) -> Self {
        Self { awaited: builds, of_second_build: HashSet::new() }
    }

    pub fn is_awaited(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn observe(&mut self, event: &Event) {
        let has_begun = match event {
            // The first build is only ever replica 0.
            Event::NextBuild { replica } => self.of_second_build.insert(*replica) && *replica == 0,
            Event::Request { replica, verb, resource, .. } => {
                self.of_second_build.contains(replica) && verb.may_allocate(resource)
            }
            Event::Exited { .. }
            | Event::Replica { change: ReplicaChange::Paused | ReplicaChange::Partitioned, .. }
            | Event::Expected { that: Expectation::Start { missing: Some(_) }, .. } => !self.of_second_build.is_empty(),
            _ => false,
        };
        self.awaited.take_if(|_| has_begun);
    }

    /// Without a take-over, a pass proves nothing of it, and a failure of the last release is not this build's.
    pub fn qualify(&self, judgement: Judgement, step: usize) -> Judgement {
        let reason = match (self.awaited, judgement.violations.first()) {
            (Some(Direction::Upgrade), Some(it)) if step == 0 => {
                let cure = "if its flags differ from the new build's, give --upgrade-from a target file for it";
                return Judgement::of(
                    Verdict::Inconclusive,
                    Some(format!("with the old build, {}; {cure}", it.message)),
                );
            }
            (Some(Direction::Upgrade), Some(it)) => {
                format!("the old build fails before the new one takes over: {}: {}", it.requirement, it.message)
            }
            (Some(_), _) if judgement.verdict == Verdict::Passed => {
                "it ends before the other build can take over".into()
            }
            _ => return judgement,
        };
        Judgement::of(Verdict::Unsupported, Some(reason))
    }
}
