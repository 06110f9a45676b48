//! The results of a run, and the forms in which they are written.

mod comparison;
mod html;
mod junit;
mod outcome;
mod render;
mod shards;
mod standing;
mod stored;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashSet;
use std::path::Path;

pub(crate) use comparison::compare;
pub use outcome::Outcome;
pub(crate) use outcome::{ClusterFacts, HISTORY_FILE};
use serde::{Deserialize, Serialize};
pub(crate) use shards::{IN_ANOTHER_SHARD, join};
pub(crate) use stored::{Stored, prepare_out};
pub(crate) use text::printable;

use crate::catalogue::{CATALOGUE, Judged};
use crate::checker::Verdict;
use crate::cluster::Backend;
use crate::error::Result;
use crate::files::write_atomically;
use crate::runner::Rig;
use crate::scenario::Scenario;
use crate::yaml::API_VERSION;

pub(crate) const REPORT_FILE: &str = "report.json";

/// What report.json holds. docs/reports.md explains each field.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub api_version: String,
    pub kind: String,
    /// The version of ipamcheck.
    pub ipamcheck: String,
    pub target: TargetFacts,
    pub backend: Backend,
    /// Absent if no cluster was started.
    pub cluster: Option<ClusterFacts>,
    pub command: String,
    pub strict: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    pub started: jiff::Timestamp,
    pub seconds: f64,
    #[serde(default)]
    pub interrupted: bool,
    /// What cut the run short.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub profiles: Vec<ProfileReport>,
    pub scenarios: Vec<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TargetFacts {
    pub name: String,
    pub digest: String,
    pub claims: Vec<String>,
}

/// Part `index` of `of`, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shard {
    pub index: usize,
    pub of: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ProfileReport {
    pub name: String,
    pub result: ProfileResult,
    /// The target's name, or `cluster`.
    pub subject: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ProfileResult {
    Conformant,
    Partial,
    Failed,
}

/// The exit codes of the command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Success = 0,
    Failed = 1,
    Usage = 2,
    Undecided = 3,
    Interrupted = 130,
}

impl Report {
    /// A report of a run that starts now.
    pub fn begin(rig: &Rig, command: String, strict: bool, shard: Option<Shard>) -> Self {
        let target = &rig.target;
        Self {
            api_version: API_VERSION.into(),
            kind: "Report".into(),
            ipamcheck: env!("CARGO_PKG_VERSION").into(),
            target: TargetFacts {
                name: target.name().into(),
                digest: target.digest.clone(),
                claims: target.file.profiles.clone(),
            },
            backend: rig.spec.backend,
            cluster: None,
            command,
            strict,
            shard,
            started: jiff::Timestamp::now(),
            seconds: 0.0,
            interrupted: false,
            error: None,
            profiles: Vec::new(),
            scenarios: Vec::new(),
        }
    }

    /// Takes the outcomes, and works out what follows from them.
    pub fn conclude(&mut self, scenarios: Vec<Outcome>) {
        self.scenarios = scenarios;
        self.cluster = self.scenarios.iter().find_map(|outcome| outcome.cluster.clone()).or(self.cluster.take());
        let present = CATALOGUE.profiles.iter().filter(|profile| self.outcomes_in(&profile.name).next().is_some());
        self.profiles = present
            .map(|profile| ProfileReport {
                name: profile.name.clone(),
                result: self.result_of(&profile.name),
                subject: if profile.judges == Judged::Cluster { "cluster" } else { &self.target.name }.into(),
            })
            .collect();
    }

    pub fn outcomes_in<'a>(&'a self, profile: &'a str) -> impl Iterator<Item = &'a Outcome> {
        self.scenarios.iter().filter(move |outcome| outcome.profile.as_deref() == Some(profile))
    }

    /// Whether a scenario bears on its profile's result.
    pub fn counts(&self, outcome: &Outcome) -> bool {
        !outcome.unclaimed_family && (self.strict || !outcome.extended)
    }

    /// Whether it bears on the exit code too.
    pub fn bears_on_status(&self, outcome: &Outcome) -> bool {
        self.counts(outcome) && !outcome.is_known_failure()
    }

    fn result_of(&self, profile: &str) -> ProfileResult {
        let verdicts: Vec<_> = self.outcomes_in(profile).filter(|it| self.counts(it)).map(|it| it.verdict).collect();
        // A user's own files may name a profile, but only the built-in scenarios can earn it.
        let digests: HashSet<&str> = self.outcomes_in(profile).map(|outcome| outcome.digest.as_str()).collect();
        let mut required =
            Scenario::suite().iter().filter(|it| it.profile() == Some(profile) && (self.strict || !it.is_extended()));
        let is_whole = !verdicts.is_empty() && required.all(|scenario| digests.contains(scenario.digest.as_str()));
        if verdicts.contains(&Verdict::Failed) {
            ProfileResult::Failed
        } else if is_whole && verdicts.iter().all(|verdict| *verdict == Verdict::Passed) {
            ProfileResult::Conformant
        } else {
            ProfileResult::Partial
        }
    }

    pub fn status(&self) -> Status {
        let counted = |verdict| self.scenarios.iter().any(|it| it.verdict == verdict && self.bears_on_status(it));
        if self.interrupted {
            Status::Interrupted
        } else if counted(Verdict::Failed) {
            Status::Failed
        } else if self.error.is_some() || counted(Verdict::Inconclusive) {
            Status::Undecided
        } else if self
            .scenarios
            .iter()
            .all(|outcome| matches!(outcome.verdict, Verdict::Unsupported | Verdict::Skipped))
        {
            Status::Usage
        } else {
            Status::Success
        }
    }

    /// Writes every form of the report into the folder that holds its histories.
    pub fn write(&self, out: &Path) -> Result<()> {
        write_atomically(&out.join(REPORT_FILE), |file| {
            serde_json::to_writer_pretty(&mut *file, self)?;
            writeln!(file)
        })?;
        write_atomically(&out.join("junit.xml"), |file| {
            junit::of(self).serialize(file).map_err(std::io::Error::other)
        })?;
        let page = html::page(self, out)?;
        write_atomically(&out.join("report.html"), |file| file.write_all(page.as_bytes()))
    }
}
