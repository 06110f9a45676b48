//! From a history to a verdict. Nothing here does I/O or reads a clock.

mod bystanders;
mod evidence;
mod nodes;
mod outcome;
mod replicas;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use outcome::Outcome;
pub(crate) use outcome::{ClusterFacts, HISTORY_FILE, Tries};
use serde::{Deserialize, Serialize};

use crate::model::catalogue::CATALOGUE;
use crate::model::history::{Event, Header, History};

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
    /// The UIDs of the nodes involved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) nodes: Vec<String>,
    /// The index of the history's record that shows it.
    #[serde(default)]
    pub(crate) record: usize,
}

pub(crate) const OVERLAP: &str = "INV-01";
const UNLAWFUL_BLOCK: &str = "INV-02";
const IN_SERVICE_RANGE: &str = "INV-03";
const UNASKED_EXIT: &str = "INV-04";
const VANDALISM: &str = "INV-05";

/// A broken target can break an invariant on every event; past this many, more say nothing new.
const MOST_VIOLATIONS: usize = 100;

#[derive(Debug, PartialEq)]
pub(crate) struct Judgement {
    pub verdict: Verdict,
    pub violations: Vec<Violation>,
    /// Why the verdict is inconclusive or unsupported.
    pub reason: Option<String>,
}

pub(crate) fn judge(history: &History) -> Judgement {
    let mut checker = Checker::new(&history.header);
    history.records.iter().for_each(|record| checker.observe(&record.event));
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
    /// Why the blocks in this history may not be the target's.
    stranger: Option<String>,
}

impl Findings {
    fn violate(&mut self, requirement: &str, message: String, nodes: &[&str]) {
        let is_first_of_its_kind = || self.violations.iter().all(|earlier| earlier.requirement != requirement);
        if self.violations.len() < MOST_VIOLATIONS || is_first_of_its_kind() {
            self.violations.push(Violation {
                requirement: requirement.into(),
                message,
                step: None,
                events: Vec::new(),
                nodes: nodes.iter().map(ToString::to_string).collect(),
                record: self.now,
            });
        }
    }
}

/// Judges one event at a time, each in O(log n).
pub(crate) struct Checker {
    expectation: String,
    findings: Findings,
    rules: rules::Rules,
    nodes: nodes::Nodes,
    replicas: replicas::Replicas,
    /// Only in a borrowed cluster.
    bystanders: Option<bystanders::Bystanders>,
    faults_not_hit: BTreeSet<String>,
    doubt: Option<String>,
    /// Why the scenario could not go on, through no fault of the target, and what that makes of it.
    broken: Option<(Verdict, String)>,
    ended: bool,
}

impl Checker {
    pub fn new(header: &Header) -> Self {
        Self {
            expectation: header.verifies.first().unwrap_or(&CATALOGUE.expectation.id).clone(),
            findings: Findings::default(),
            rules: rules::Rules::default(),
            nodes: nodes::Nodes::new(header),
            replicas: replicas::Replicas::default(),
            bystanders: header.borrowed.then(Default::default),
            faults_not_hit: BTreeSet::new(),
            doubt: None,
            broken: None,
            ended: false,
        }
    }

    pub fn observe(&mut self, event: &Event) {
        self.rules.observe(event, self.findings.now);
        self.nodes.observe(event, &self.rules, &mut self.findings);
        self.replicas.observe(event, &mut self.findings);
        if let Some(bystanders) = &mut self.bystanders {
            let damage = self.findings.violations.iter().find(|it| it.requirement == VANDALISM);
            let excuse =
                bystanders.observe(event).or(damage.map(|it| format!("someone else interfered: {}", it.message)));
            self.broken = self.broken.take().or(excuse.map(|reason| (Verdict::Inconclusive, reason)));
        }
        match event {
            Event::FaultInjected { name, optional: false, .. } => drop(self.faults_not_hit.insert(name.clone())),
            Event::FaultHit { name, .. } => drop(self.faults_not_hit.remove(name)),
            Event::Unmet { message } => self.findings.violate(&self.expectation, message.clone(), &[]),
            Event::Doubt { reason } => drop(self.doubt.get_or_insert_with(|| reason.clone())),
            Event::Broken { reason } => drop(self.broken.get_or_insert((Verdict::Inconclusive, reason.clone()))),
            Event::Unsupported { reason } => drop(self.broken.get_or_insert((Verdict::Unsupported, reason.clone()))),
            Event::End => self.ended = true,
            _ => {}
        }
        self.findings.now += 1;
    }

    /// Whether nothing that comes later can make the scenario pass, or is worth waiting for.
    pub fn is_decided(&self) -> bool {
        !self.findings.violations.is_empty() || self.findings.stranger.is_some() || self.broken.is_some()
    }

    pub fn is_owed_a_restart(&self, replica: usize, code: Option<i32>) -> bool {
        self.replicas.is_owed_a_restart(replica, code)
    }

    pub fn is_refusal_to_start(&self, replica: usize, code: Option<i32>) -> bool {
        self.replicas.is_refusal_to_start(replica, code)
    }

    fn conclude(self) -> Judgement {
        let Findings { mut violations, stranger, .. } = self.findings;
        if stranger.is_some() {
            violations.clear();
        } else if self.broken.is_some() {
            // A broken cluster can stall or crash a target, but does not excuse a wrong block.
            violations.retain(|each| [OVERLAP, UNLAWFUL_BLOCK, IN_SERVICE_RANGE].contains(&&*each.requirement));
        }
        if !violations.is_empty() {
            return Judgement { verdict: Verdict::Failed, violations, reason: None };
        }
        let never_hit = self.faults_not_hit.first().map(|name| format!("the fault `{name}` never hit"));
        let unfinished = (!self.ended).then(|| "the history has no end".to_owned());
        let unproven = |reason: Option<String>| reason.map(|reason| (Verdict::Inconclusive, reason));
        let (verdict, reason) =
            unproven(stranger).or(self.broken).or(unproven(self.doubt.or(never_hit).or(unfinished))).unzip();
        Judgement { verdict: verdict.unwrap_or(Verdict::Passed), violations, reason }
    }
}
