//! The result of one scenario.

use serde::{Deserialize, Serialize};

use crate::checker::{Judgement, OVERLAP, Verdict, Violation, judge};
use crate::cluster::Cluster;
use crate::history::History;
use crate::scenario::{Scenario, is_extended};
use crate::target::Target;

pub(crate) const HISTORY_FILE: &str = "history.jsonl";

/// What came of one scenario. Its `Display` form explains a failure in full.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[must_use = "an outcome fails no test until `assert_passed` is called"]
pub struct Outcome {
    /// The scenario's name.
    pub name: String,
    /// Its profile.
    pub profile: Option<String>,
    /// The requirements that it verifies.
    pub verifies: Vec<String>,
    /// What came of it.
    pub verdict: Verdict,
    /// How long it took, once it had a cluster.
    pub seconds: f64,
    /// What the target did wrong.
    pub violations: Vec<Violation>,
    /// Why it neither passed nor failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether it verifies only SHOULD requirements.
    #[serde(default)]
    pub extended: bool,

    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unclaimed_family: bool,
    /// The reason that a file of known failures gives for it, whether it failed or unexpectedly passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) known_failure: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sources: Vec<String>,
    #[serde(default)]
    pub(crate) digest: String,
    /// Where its history and logs are, from the report's folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) folder: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) log_tail: Option<String>,
    /// The command that runs this scenario alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) repeat: Option<String>,
    /// Where `folder` starts, in the process that wrote it.
    #[serde(skip)]
    pub(crate) out: std::path::PathBuf,
    #[serde(skip)]
    pub(crate) cluster: Option<ClusterFacts>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ClusterFacts {
    pub kubernetes: String,
    pub etcd: Option<String>,
}

impl From<&Cluster> for ClusterFacts {
    fn from(cluster: &Cluster) -> Self {
        Self { kubernetes: cluster.kubernetes_version().into(), etcd: cluster.etcd_version().map(Into::into) }
    }
}

impl Outcome {
    pub(crate) fn not_run(scenario: &Scenario, target: &Target, verdict: Verdict, reason: String) -> Self {
        let judgement = Judgement { verdict, violations: Vec::new(), reason: Some(reason) };
        Self { folder: None, ..Self::judged(scenario, target, judgement, 0.0) }
    }

    pub(crate) fn judged(scenario: &Scenario, target: &Target, judgement: Judgement, seconds: f64) -> Self {
        Self {
            name: scenario.name.clone(),
            profile: scenario.profile.clone(),
            verifies: scenario.verifies.clone(),
            verdict: judgement.verdict,
            seconds: (seconds * 1000.0).round() / 1000.0,
            violations: judgement.violations,
            reason: judgement.reason,
            extended: scenario.is_extended(),
            unclaimed_family: target.lacks_family_of(scenario),
            known_failure: None,
            description: scenario.description.clone(),
            sources: scenario.sources.clone(),
            digest: scenario.digest.clone(),
            folder: Some(format!("scenarios/{}", scenario.name)),
            log_tail: None,
            repeat: None,
            out: Default::default(),
            cluster: None,
        }
    }

    /// What a history says without its scenario and its run.
    pub(crate) fn of_history(history: &History) -> Self {
        let (header, Judgement { verdict, violations, reason }) = (&history.header, judge(history));
        Self {
            name: header.scenario.clone(),
            profile: header.profile.clone(),
            verifies: header.verifies.clone(),
            verdict,
            seconds: history.records.last().map_or(0.0, |record| record.micros as f64 / 1e6),
            violations,
            reason,
            extended: is_extended(&header.verifies),
            unclaimed_family: false,
            description: None,
            sources: Vec::new(),
            digest: String::new(),
            folder: None,
            log_tail: None,
            repeat: None,
            known_failure: None,
            out: Default::default(),
            cluster: None,
        }
    }

    pub(crate) fn set_judgement(&mut self, judgement: Judgement) {
        Judgement { verdict: self.verdict, violations: self.violations, reason: self.reason } = judgement;
    }

    /// Fails the calling test unless the scenario passed.
    ///
    /// # Panics
    ///
    /// With the whole explanation, on any other verdict. A scenario that could not run has not passed.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.verdict == Verdict::Passed, "\n{self}");
    }

    /// Whether it failed as the file of known failures says that it does.
    pub fn is_known_failure(&self) -> bool {
        self.verdict == Verdict::Failed && self.known_failure.is_some()
    }

    pub(crate) fn overlap(&self) -> Option<&Violation> {
        self.violations.iter().find(|violation| violation.requirement == OVERLAP)
    }
}
