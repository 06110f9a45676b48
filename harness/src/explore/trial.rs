//! Runs scripts on real clusters, as the scenario files that they make.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::sync::Semaphore;

use crate::checker::{Outcome, Verdict, Violation};
use crate::model::error::{Context, Result};
use crate::runner::{RunConfig, run_scenario};
use crate::spec::scenario::read_source;
use crate::spec::yaml::Source;

/// What went wrong, in the broadest terms. Failures with different symptoms are never the same finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Symptom {
    Overlap,
    WrongBlock,
    ServiceOverlap,
    Exit,
    DamagedNode,
    /// A node was not served as it should have been.
    Unserved,
    /// Any other step failed, such as a start.
    Stuck,
}

impl Symptom {
    fn of(violation: &Violation) -> Self {
        let step = violation.step.as_deref().and_then(|step| step.split(": ").nth(1));
        match violation.requirement.as_str() {
            "INV-01" => Self::Overlap,
            "INV-02" => Self::WrongBlock,
            "INV-03" => Self::ServiceOverlap,
            "INV-04" => Self::Exit,
            "INV-05" => Self::DamagedNode,
            _ if matches!(step, Some("expect" | "fill")) => Self::Unserved,
            _ => Self::Stuck,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Overlap => "overlap",
            Self::WrongBlock => "wrong-block",
            Self::ServiceOverlap => "service-overlap",
            Self::Exit => "exit",
            Self::DamagedNode => "damaged-node",
            Self::Unserved => "unserved",
            Self::Stuck => "stuck",
        }
    }

    /// Whether a target that is merely slow can show it.
    pub fn may_be_slowness(self) -> bool {
        matches!(self, Self::Unserved | Self::Stuck)
    }
}

/// One run of a script. Its history and logs go when it is dropped.
pub(super) struct Trial {
    pub outcome: Outcome,
    files: TempDir,
}

impl Trial {
    pub fn symptom(&self) -> Option<Symptom> {
        self.outcome.violations.first().map(Symptom::of)
    }

    pub fn passed(&self) -> bool {
        self.outcome.verdict == Verdict::Passed
    }

    /// Moves its history and logs to `folder`, under `out`.
    pub fn keep(self, out: &Path, folder: String) -> Result<Outcome> {
        let Some(from) = self.outcome.folder.as_ref().map(|it| self.files.path().join(it)) else {
            return Ok(self.outcome);
        };
        let to = out.join(&folder);
        let _ = std::fs::remove_dir_all(&to);
        let moved = std::fs::create_dir_all(&to).and_then(|()| std::fs::rename(from, &to));
        moved.cannot(format_args!("write {}", to.display()))?;
        Ok(Outcome { out: out.into(), folder: Some(folder), ..self.outcome })
    }
}

/// Shares a number of clusters between the search and the shrinking, first come first served.
pub(super) struct Trials<'a> {
    config: &'a RunConfig,
    clusters: Semaphore,
}

impl<'a> Trials<'a> {
    pub fn new(config: &'a RunConfig, jobs: usize) -> Self {
        Self { config, clusters: Semaphore::new(jobs) }
    }

    /// Nothing comes of a run that is interrupted before it has failed.
    pub async fn run(&self, yaml: &str, patience: Duration, on_step: impl Fn(&str)) -> Result<Option<Trial>> {
        let scenario = read_source(&Source::new("<generated>", yaml))?.swap_remove(0);
        let _cluster = self.clusters.acquire().await;
        if self.config.interrupt.is_cancelled() {
            return Ok(None);
        }
        let files = TempDir::with_prefix_in(".run-", &self.config.out).cannot("make a folder for a run")?;
        let mut config = self.config.clone();
        (config.patience, config.out) = (patience, files.path().into());
        let outcome = run_scenario(&Arc::new(config), &scenario, on_step).await?;
        let counts = outcome.verdict == Verdict::Failed || !self.config.interrupt.is_cancelled();
        Ok(counts.then_some(Trial { outcome, files }))
    }
}
