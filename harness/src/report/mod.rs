//! The results of a run, and the forms in which they are written.

mod broken;
mod bug;
mod changes;
mod comparison;
mod html;
mod junit;
mod out_folder;
mod render;
mod requirement_result;
mod shards;
mod stored;
mod telling_lines;
#[cfg(test)]
mod tests;
mod text;
mod tries;

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

pub(crate) use bug::bug_report;
pub(crate) use changes::Changes;
pub(crate) use comparison::compare;
pub(crate) use out_folder::OutFolder;
pub(crate) use render::template;
use serde::{Deserialize, Serialize};
pub(crate) use shards::{AFTER_A_FAILURE, IN_ANOTHER_SHARD, join};
pub(crate) use stored::Stored;
pub(crate) use text::{bare, defused, listed, printable, table};

pub(crate) use crate::checker::{CASE_FILE, ClusterFacts, HISTORY_FILE, Outcome, Tries};
use crate::checker::{Times, Verdict};
use crate::host::files::write_text;
use crate::model::backend::Backend;
use crate::model::catalogue::{CATALOGUE, Judged};
use crate::model::error::Result;
use crate::spec::known_failures::KnownFailures;
use crate::spec::scenario::Scenario;
use crate::spec::target::Target;
use crate::spec::yaml::API_VERSION;

pub(crate) const REPORT_FILE: &str = "report.json";

/// Makes one form of a report, given the folder that holds its histories.
type Reporter = fn(&Report, &Path) -> Result<String>;

const REPORTERS: &[(&str, Reporter)] = &[
    (REPORT_FILE, |report, _| {
        let mut fields = serde_json::json!(report);
        fields["brokenRequirements"] = serde_json::json!(report.broken());
        Ok(format!("{fields:#}\n"))
    }),
    ("junit.xml", |report, _| junit::xml(report)),
    ("report.html", html::page),
];

/// What report.json holds. docs/reports.md explains each field.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Report {
    pub api_version: String,
    pub kind: String,
    /// The version of ipamcheck.
    pub ipamcheck: String,
    /// The version of the suite that it was judged by. The first did not say.
    #[serde(default = "first_suite")]
    pub suite: u32,
    pub target: TargetFacts,
    pub backend: Backend,
    /// Absent if no cluster was started.
    pub cluster: Option<ClusterFacts>,
    pub command: String,
    /// The flags that shards must agree on, and their values. The first release wrote none.
    pub settings: Option<BTreeMap<String, String>>,
    pub strict: bool,
    /// The flags that name the other build, in a run of two.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<String>,
    /// Whether a known failure that is mended fails the run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fail_on_mended: bool,
    /// The sweep's findings that are listed as known, and that it no longer has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mended_findings: Vec<String>,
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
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

impl std::fmt::Display for TargetFacts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)?;
        self.version.iter().try_for_each(|version| write!(f, " {version}"))
    }
}

fn first_suite() -> u32 {
    1
}

impl Report {
    /// A report of a run that starts now.
    pub fn begin(target: &Target, backend: Backend, command: String, strict: bool, shard: Option<Shard>) -> Self {
        Self {
            api_version: API_VERSION.into(),
            kind: "Report".into(),
            ipamcheck: env!("CARGO_PKG_VERSION").into(),
            suite: CATALOGUE.suite,
            target: TargetFacts {
                name: target.name().into(),
                version: None,
                digest: target.digest.clone(),
                claims: target.file.profiles.clone(),
            },
            backend,
            cluster: None,
            command,
            settings: None,
            strict,
            upgrade: None,
            fail_on_mended: false,
            mended_findings: Vec::new(),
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
        let with_findings = |mut outcome: Outcome| {
            let findings = std::mem::take(&mut outcome.findings);
            std::iter::once(outcome).chain(findings)
        };
        // Many stories can find one cause.
        let mut shown = HashSet::new();
        let is_news = |it: &Outcome| it.found_in.is_none() || shown.insert(it.name.clone());
        self.scenarios = scenarios.into_iter().flat_map(with_findings).filter(is_news).collect();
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

    /// Its outcomes as `conclude` takes them, with each story's findings inside it.
    pub fn stories_with_findings(&self) -> Vec<Outcome> {
        let finding =
            |name: &String| self.scenarios.iter().find(|it| it.found_in.is_some() && it.name == *name).cloned();
        let whole = |outcome: &Outcome| {
            let findings = outcome.sweep.iter().flat_map(|it| &it.causes).filter_map(finding).collect();
            Outcome { findings, ..outcome.clone() }
        };
        self.scenarios.iter().filter(|it| it.found_in.is_none()).map(whole).collect()
    }

    pub fn outcomes_in<'a>(&'a self, profile: &'a str) -> impl Iterator<Item = &'a Outcome> {
        self.scenarios.iter().filter(move |outcome| outcome.profile.as_deref() == Some(profile))
    }

    fn profile(&self, name: Option<&str>) -> Option<&ProfileReport> {
        self.profiles.iter().find(|profile| Some(&*profile.name) == name)
    }

    /// Whether a scenario bears on its profile's result.
    pub fn counts(&self, outcome: &Outcome) -> bool {
        outcome.counts(self.strict)
    }

    /// Whether it bears on the exit code too.
    pub fn bears_on_status(&self, outcome: &Outcome) -> bool {
        self.counts(outcome) && !outcome.is_known_failure()
    }

    /// The longest that the target took in the scenarios that count, of one profile or of all.
    fn times_in(&self, profile: Option<&str>) -> Times {
        let chosen = self.scenarios.iter().filter(|it| profile.is_none() || it.profile.as_deref() == profile);
        chosen.filter(|it| self.counts(it)).map(|it| it.times).fold(Times::default(), Times::max)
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
        } else if is_whole
            && self.upgrade.is_none()
            && !self.outcomes_in(profile).any(|it| self.counts(it) && it.is_sampled())
            && self.times_in(Some(profile)).are_within_ceiling()
            && verdicts.iter().all(|verdict| *verdict == Verdict::Passed)
        {
            ProfileResult::Conformant
        } else {
            ProfileResult::Partial
        }
    }

    /// The findings that this list has, and that a sweep of every story in the claimed profiles no longer does.
    pub fn findings_mended_since(&self, known: &KnownFailures) -> Vec<String> {
        let is_claimed = |it: &&Scenario| self.target.claims.iter().any(|claim| it.profile() == Some(claim));
        let stories = Vec::from_iter(Scenario::suite().iter().filter(is_claimed).filter(|it| it.sweep().is_some()));
        let is_whole = |it: &Outcome| it.sweep.is_some() && !it.is_sampled() && it.verdict != Verdict::Inconclusive;
        let is_settled = |story: &&Scenario| {
            let is_done = |it: &Outcome| is_whole(it) || it.verdict == Verdict::Unsupported;
            self.scenarios.iter().any(|it| it.name == story.name && is_done(it))
        };
        let has_swept_all =
            self.upgrade.is_none() && self.scenarios.iter().any(is_whole) && stories.iter().all(is_settled);
        if has_swept_all { known.mended_findings(&self.stories_with_findings()) } else { Vec::new() }
    }

    pub fn status(&self) -> Status {
        let counted = |verdict| self.scenarios.iter().any(|it| it.verdict == verdict && self.bears_on_status(it));
        if self.interrupted {
            Status::Interrupted
        } else if counted(Verdict::Failed) || (self.fail_on_mended && !self.mended().is_empty()) {
            Status::Failed
        } else if self.error.is_some() || counted(Verdict::Inconclusive) {
            Status::Undecided
        } else if self.scenarios.iter().all(|it| matches!(it.verdict, Verdict::Unsupported | Verdict::Skipped)) {
            Status::Usage
        } else {
            Status::Success
        }
    }

    /// Writes every form of the report into the folder that holds its histories.
    pub fn write(&self, out: &Path) -> Result<()> {
        REPORTERS.iter().try_for_each(|(name, make)| write_text(&out.join(name), &make(self, out)?))
    }
}
