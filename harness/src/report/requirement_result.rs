//! The result of each requirement in a run.

use serde::Serialize;

use super::{Outcome, Report};
use crate::checker::Verdict;
use crate::model::catalogue::{CATALOGUE, Level, Requirement};

#[derive(Serialize)]
pub(super) struct RequirementResult<'a> {
    pub id: &'a str,
    pub text: &'a str,
    pub should: bool,
    /// A verdict, or `partial` if only some of its scenarios ran.
    pub result: String,
    /// The scenarios behind this result.
    pub scenarios: Vec<(&'a str, Verdict)>,
}

impl<'a> RequirementResult<'a> {
    pub fn of_requirement(report: &'a Report, requirement: &'a Requirement) -> Self {
        let outcomes: Vec<_> = report.scenarios.iter().filter(|it| it.verifies.contains(&requirement.id)).collect();
        // A target that did not start has not been tested.
        let is_untested = |it: &Outcome| it.violations.first().is_some_and(|it| it.requirement == CATALOGUE.start.id);
        let any = |verdict| {
            outcomes.iter().any(|it| verdict == if is_untested(it) { Verdict::Inconclusive } else { it.verdict })
        };
        let is_whole = outcomes
            .iter()
            .all(|outcome| outcome.verdict == Verdict::Passed || outcome.unclaimed_family || outcome.inexpressible);
        let by_weight = [Verdict::Failed, Verdict::Inconclusive, Verdict::Passed, Verdict::Unsupported];
        let result = match by_weight.into_iter().find(|&verdict| any(verdict)).unwrap_or(Verdict::Skipped) {
            Verdict::Passed if !is_whole => "partial".into(),
            verdict => verdict.to_string(),
        };
        Self::new(requirement, result, &outcomes)
    }

    /// Every scenario checks every invariant, so only those that broke it are listed.
    pub fn of_invariant(report: &'a Report, invariant: &'a Requirement) -> Self {
        let breaks = |outcome: &&Outcome| outcome.violations.iter().any(|it| it.requirement == invariant.id);
        let broken: Vec<_> = report.scenarios.iter().filter(breaks).collect();
        let verdict = if !broken.is_empty() {
            Verdict::Failed
        } else if report.scenarios.iter().any(|outcome| outcome.verdict == Verdict::Passed) {
            Verdict::Passed
        } else {
            Verdict::Inconclusive
        };
        Self::new(invariant, verdict.to_string(), &broken)
    }

    fn new(requirement: &'a Requirement, result: String, outcomes: &[&'a Outcome]) -> Self {
        Self {
            id: &requirement.id,
            text: &requirement.text,
            should: requirement.level == Level::Should,
            result,
            scenarios: outcomes.iter().map(|outcome| (outcome.name.as_str(), outcome.verdict)).collect(),
        }
    }
}

impl Report {
    /// A note that qualifies a profile's result.
    pub(super) fn caveat(&self, profile: Option<&str>) -> Option<&'static str> {
        let profile = self.profile(profile)?;
        if profile.subject != self.target.name {
            Some("judges the cluster")
        } else {
            (!self.target.claims.contains(&profile.name)).then_some("not claimed")
        }
    }
}
