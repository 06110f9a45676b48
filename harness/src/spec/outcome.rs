//! Outcomes that say what their scenario's file says.

use super::scenario::Scenario;
use super::target::Target;
use crate::checker::{Judgement, Outcome, Verdict};

impl Outcome {
    pub(crate) fn not_run(scenario: &Scenario, target: &Target, verdict: Verdict, reason: String) -> Self {
        let judgement = Judgement { verdict, violations: Vec::new(), reason: Some(reason) };
        Self { folder: None, ..Self::judged(scenario, target, judgement, 0.0) }
    }

    pub(crate) fn judged(scenario: &Scenario, target: &Target, judgement: Judgement, seconds: f64) -> Self {
        Self {
            unclaimed_family: target.lacks_family_of(scenario),
            description: scenario.description.clone(),
            sources: scenario.sources.clone(),
            digest: scenario.digest.clone(),
            folder: Some(format!("scenarios/{}", scenario.name)),
            ..Self::new(&scenario.header(target.name()), judgement, (seconds * 1000.0).round() / 1000.0)
        }
    }
}
