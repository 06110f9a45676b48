//! The result of one scenario.

use serde::{Deserialize, Serialize};

use super::{Coverage, Judgement, OVERLAP, Verdict, Violation, judge};
use crate::model::catalogue::CATALOGUE;
use crate::model::history::{Header, History};

pub(crate) const HISTORY_FILE: &str = "history.jsonl";
/// The scenario of a finding of the sweep, beside its history.
pub(crate) const CASE_FILE: &str = "case.yaml";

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
    /// Why it neither passed nor failed, or why it passed before its last step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Whether it verifies only SHOULD requirements.
    #[serde(default)]
    pub extended: bool,

    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) unclaimed_family: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) inexpressible: bool,
    #[serde(default)]
    pub(crate) times: Times,
    /// Why each earlier attempt at it was inconclusive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) reruns: Vec<String>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) tries: Option<Tries>,
    /// What was covered, if it is a story.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) sweep: Option<Coverage>,
    /// The story that it is a case of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) found_in: Option<String>,
    /// A case for each cause of a story's failure. A report lists them after it.
    #[serde(skip)]
    pub(crate) findings: Vec<Outcome>,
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

/// The longest that the target took over a start, and over anything else, in seconds of its own time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Times {
    pub start: f64,
    pub wait: f64,
}

impl Times {
    /// What a conformant target may take, whatever its `startup` and `patience` allow.
    pub const CEILING: Self = Self { start: 300.0, wait: 120.0 };

    pub fn are_within_ceiling(self) -> bool {
        self.start <= Self::CEILING.start && self.wait <= Self::CEILING.wait
    }

    pub fn max(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), wait: self.wait.max(other.wait) }
    }
}

/// How often a scenario got each verdict under `--repeat`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tries {
    pub passed: u32,
    pub failed: u32,
    pub inconclusive: u32,
}

impl Outcome {
    /// What a history says without its scenario and its run.
    pub(crate) fn of_history(history: &History) -> Self {
        let seconds = history.records.last().map_or(0.0, |record| record.micros as f64 / 1e6);
        Self::new(&history.header, judge(history), seconds)
    }

    pub(crate) fn new(header: &Header, judgement: Judgement, seconds: f64) -> Self {
        let Judgement { verdict, violations, reason, inexpressible, times, .. } = judgement;
        Self {
            name: header.scenario.clone(),
            profile: header.profile.clone(),
            verifies: header.verifies.clone(),
            verdict,
            seconds,
            violations,
            reason,
            extended: CATALOGUE.are_all_optional(&header.verifies),
            unclaimed_family: false,
            inexpressible,
            times,
            reruns: Vec::new(),
            description: None,
            sources: Vec::new(),
            digest: String::new(),
            folder: None,
            log_tail: None,
            repeat: None,
            tries: None,
            sweep: None,
            found_in: None,
            findings: Vec::new(),
            known_failure: None,
            out: Default::default(),
            cluster: None,
        }
    }

    pub(crate) fn set_judgement(&mut self, judgement: Judgement) {
        (self.inexpressible, self.times) = (judgement.inexpressible, judgement.times);
        Judgement { verdict: self.verdict, violations: self.violations, reason: self.reason, .. } = judgement;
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

    pub(crate) fn is_sampled(&self) -> bool {
        self.sweep.as_ref().is_some_and(|it| it.left_out > 0)
    }

    pub(crate) fn was_played(&self) -> bool {
        self.folder.is_some() || self.sweep.is_some()
    }

    /// Whether it bears on its profile's result. An overlap always does.
    pub(crate) fn counts(&self, strict: bool) -> bool {
        self.overlap().is_some() || (!self.unclaimed_family && !self.inexpressible && (strict || !self.extended))
    }

    pub(crate) fn overlap(&self) -> Option<&Violation> {
        self.violations.iter().find(|violation| violation.requirement == OVERLAP)
    }
}
