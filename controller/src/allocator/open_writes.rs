//! Assignments with no definite answer. They are remembered after their node has changed or gone, since a restored store
//! can bring the node back at the very version that they name.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{Attempt, Edit, Outcome, Uid, Version, WRITE_LIFETIME};

/// Each by the end of its life, its node and the version that it names.
#[derive(Default)]
pub(super) struct OpenWrites(BTreeSet<(Instant, Uid, Version)>);

impl OpenWrites {
    pub(super) fn start(&mut self, attempt: &Attempt) {
        // The margin is for a list that is under way.
        while self.0.first().is_some_and(|(end, ..)| *end + WRITE_LIFETIME < attempt.planned_at) {
            self.0.pop_first();
        }
        if attempt.edit != Edit::Fence {
            self.0.insert(key(attempt));
        }
    }

    pub(super) fn finish(&mut self, attempt: &Attempt, outcome: &Outcome) {
        if attempt.edit != Edit::Fence && !matches!(outcome, Outcome::Unknown(_)) {
            self.0.remove(&key(attempt));
        }
    }

    pub(super) fn alive_at(&self, time: Instant) -> impl Iterator<Item = &(Instant, Uid, Version)> {
        self.0.iter().filter(move |(end, ..)| time < *end)
    }
}

fn key(attempt: &Attempt) -> (Instant, Uid, Version) {
    (attempt.lands_by(), attempt.node.uid.clone(), attempt.version)
}
