//! Outcomes that say what their scenario's file says.

use super::scenario::Scenario;
use super::target::Target;
use crate::checker::{Judgement, Outcome, Verdict};

impl Outcome {
    pub(crate) fn not_run(scenario: &Scenario, target: &Target, verdict: Verdict, reason: String) -> Self {
        let judgement = Judgement::of(verdict, Some(reason));
        Self { folder: None, ..Self::judged(scenario, target, judgement, 0.0) }
    }

    /// Unsupported if the target or the cluster lacks something, and else inconclusive for this reason.
    pub(crate) fn not_played(scenario: &Scenario, target: &Target, lack: Option<String>, reason: &str) -> Self {
        let (verdict, reason) =
            lack.map_or((Verdict::Inconclusive, reason.into()), |lack| (Verdict::Unsupported, lack));
        Self::not_run(scenario, target, verdict, reason)
    }

    pub(crate) fn skipped(scenario: &Scenario, target: &Target, reason: &str) -> Self {
        Self::not_run(scenario, target, Verdict::Skipped, reason.into())
    }

    pub(crate) fn judged(scenario: &Scenario, target: &Target, judgement: Judgement, seconds: f64) -> Self {
        Self {
            unclaimed_family: target.is_exempt_from(scenario),
            description: scenario.description.clone(),
            sources: scenario.sources.clone(),
            digest: scenario.digest.clone(),
            folder: Some(format!("scenarios/{}", scenario.name)),
            ..Self::new(&scenario.header(target.name()), judgement, (seconds * 1000.0).round() / 1000.0)
        }
    }
}
