//! What a violation would do to a cluster.

use serde::{Deserialize, Serialize};

use super::{ALARM_IN_LOG, IN_SERVICE_RANGE, OVERLAP, Outcome, UNASKED_EXIT, Violation};
use crate::model::history::Expectation;
use crate::model::world::World;

/// The worst first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Harm {
    #[serde(rename = "overlap")]
    Overlap,
    #[serde(rename = "crash")]
    Crash,
    #[serde(rename = "never served")]
    NeverServed,
    #[serde(rename = "leak")]
    Leak,
    #[default]
    #[serde(rename = "other")]
    Other,
}

impl Harm {
    pub(super) fn of_requirement(id: &str) -> Self {
        match id {
            OVERLAP | IN_SERVICE_RANGE => Self::Overlap,
            UNASKED_EXIT | ALARM_IN_LOG => Self::Crash,
            _ => Self::Other,
        }
    }

    /// A target that is at work, and has no block for a new node, has lost one. Any other node that waits was dropped.
    pub(super) fn of_unmet(expectation: &Expectation, world: &World) -> Self {
        match expectation {
            Expectation::Served { nodes, .. } | Expectation::ServedIfRoom { nodes } => {
                let mut waiting = nodes.iter().filter_map(|name| world.nodes.get(name)).filter(|it| !it.is_served());
                let is_at_work = world.last_service.is_some() || world.nodes.all().any(|it| !it.came_bare());
                let has_lost_a_block = is_at_work
                    && !world.has_active_fault()
                    && world.may_have_lost_blocks()
                    && waiting.all(|it| world.is_fresh(it));
                if has_lost_a_block { Self::Leak } else { Self::NeverServed }
            }
            Expectation::Start { .. } | Expectation::Leader | Expectation::FaultHits { .. } => Self::NeverServed,
            _ => Self::Other,
        }
    }
}

impl std::fmt::Display for Harm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(serde_json::json!(self).as_str().unwrap_or_default())
    }
}

impl Violation {
    /// Reports before suite 4 have only the requirement.
    pub(crate) fn harm(&self) -> Harm {
        self.harm.min(Harm::of_requirement(&self.requirement))
    }
}

impl Outcome {
    pub(crate) fn harm(&self) -> Harm {
        self.violations.iter().map(Violation::harm).min().unwrap_or_default()
    }
}
