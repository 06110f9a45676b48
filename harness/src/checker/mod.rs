//! From a history to a verdict. Nothing here does I/O or reads a clock.

mod blocks;
mod coverage;
mod evidence;
mod exits;
mod expectations;
mod harm;
mod nodes;
mod observations;
mod other_nodes;
mod outcome;
mod running;
mod starts;
mod take_over;
#[cfg(test)]
mod tests;

pub(crate) use coverage::Coverage;
pub(crate) use harm::Harm;
pub use outcome::Outcome;
pub(crate) use outcome::{CASE_FILE, ClusterFacts, HISTORY_FILE, Times, Tries};
pub(crate) use running::Checker;
use serde::{Deserialize, Serialize};
pub(crate) use starts::START_TOLERANCE;

use crate::model::catalogue::CATALOGUE;
use crate::model::history::{History, Micros};

/// What came of a scenario.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// It ran to its end, and nothing went wrong.
    Passed,
    /// The target broke a requirement.
    Failed,
    /// Neither a pass nor a failure was proven.
    Inconclusive,
    /// The target or the back end lacks a feature that the scenario needs.
    Unsupported,
    /// The user left it out.
    Skipped,
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// One broken requirement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Violation {
    /// An ID from the catalogue: `EXPECT` for a step of a scenario that verifies none.
    pub requirement: String,
    /// What happened.
    pub message: String,
    /// The step that was running, with its number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The few events that led there.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<String>,
    #[serde(default)]
    harm: Harm,
    /// The UIDs of the nodes involved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) nodes: Vec<String>,
    /// The index of the history's record that shows it.
    #[serde(default)]
    pub(crate) record: usize,
    /// A starved cluster at about this time could have caused it.
    #[serde(skip)]
    doubtful_at: Option<Micros>,
}

pub(crate) const OVERLAP: &str = "INV-01";
const UNLAWFUL_BLOCK: &str = "INV-02";
const IN_SERVICE_RANGE: &str = "INV-03";
const UNASKED_EXIT: &str = "INV-04";
const NODE_MODIFIED: &str = "INV-05";
const RESTLESS: &str = "INV-06";
pub(crate) const ALARM_IN_LOG: &str = "INV-07";

/// A broken target can break an invariant on every event; past this many, more say nothing new.
const MOST_VIOLATIONS: usize = 100;

#[derive(Debug, PartialEq)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub violations: Vec<Violation>,
    /// Why the verdict is inconclusive or unsupported, or why a scenario that passed ended early.
    pub reason: Option<String>,
    /// Whether the cluster cannot express the scenario, which then does not count.
    pub inexpressible: bool,
    pub times: Times,
    pub rerun: Option<Rerun>,
    /// The soonest that the target is known to serve a node once it is up.
    pub quickest_start: Option<Micros>,
}

/// Why another attempt could give a verdict where this one is inconclusive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rerun {
    Starved,
    /// The allocator starts this long after the target is up, or nobody knows when.
    LateStart(Option<Micros>),
}

impl Judgement {
    pub fn of(verdict: Verdict, reason: Option<String>) -> Self {
        let (violations, inexpressible, times, rerun, quickest_start) = Default::default();
        Self { verdict, violations, reason, inexpressible, times, rerun, quickest_start }
    }
}

pub(crate) fn judge(history: &History) -> Judgement {
    let mut checker = Checker::new(&history.header);
    history.records.iter().for_each(|record| checker.observe(record));
    let mut judgement = checker.conclude();
    for violation in &mut judgement.violations {
        evidence::attach(violation, &history.records);
    }
    judgement
}

/// What the parts of the checker have found so far.
#[derive(Default)]
struct Findings {
    /// The index of the record being judged.
    now: usize,
    violations: Vec<Violation>,
    /// What an unmet expectation is charged to.
    requirement: String,
    /// Whether the target has been up in this scenario, or has met a fault.
    is_under_way: bool,
    /// Why the blocks in this history may not be the target's.
    other_allocator: Option<String>,
}

impl Findings {
    fn violate(&mut self, requirement: &str, message: String, nodes: &[&str]) {
        self.add(requirement, Harm::of_requirement(requirement), message, nodes, None);
    }

    fn crash_unless_starved(&mut self, requirement: &str, message: String, at: Micros) {
        self.add(requirement, Harm::Crash, message, &[], Some(at));
    }

    fn add(&mut self, requirement: &str, harm: Harm, message: String, nodes: &[&str], doubtful_at: Option<Micros>) {
        let is_first_of_its_kind = || self.violations.iter().all(|earlier| earlier.requirement != requirement);
        if self.violations.len() < MOST_VIOLATIONS || is_first_of_its_kind() {
            let (requirement, nodes) = (requirement.into(), nodes.iter().map(ToString::to_string).collect());
            let (step, events, record) = (None, Vec::new(), self.now);
            self.violations.push(Violation { requirement, message, step, events, harm, nodes, record, doubtful_at });
        }
    }

    /// Until then, nothing shows that a start failed because of the scenario.
    fn requirement_for_start(&self) -> String {
        if self.is_under_way { &self.requirement } else { &CATALOGUE.start.id }.clone()
    }
}
