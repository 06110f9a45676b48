//! Runs generated scenarios, whose files are kept only if they tell something.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use tempfile::TempDir;

use crate::checker::{HISTORY_FILE, Outcome, Verdict, Violation};
use crate::model::error::{Context, Result};
use crate::model::history::History;
use crate::runner::{RunConfig, run_scenario};
use crate::spec::scenario::Scenario;

/// What went wrong, in the broadest terms. Failures with different symptoms are never the same finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symptom {
    Overlap,
    WrongBlock,
    ServiceOverlap,
    Exit,
    DamagedNode,
    Restless,
    Alarm,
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
            "INV-06" => Self::Restless,
            "INV-07" => Self::Alarm,
            _ if matches!(step, Some("expect" | "fill" | "finish")) => Self::Unserved,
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
            Self::Restless => "restless",
            Self::Alarm => "alarm",
            Self::Unserved => "unserved",
            Self::Stuck => "stuck",
        }
    }

    /// Whether a target that is merely slow can show it.
    pub fn may_be_slowness(self) -> bool {
        matches!(self, Self::Unserved | Self::Stuck)
    }
}

/// One run of a generated scenario. Its history and logs go when it is dropped.
pub(crate) struct Trial {
    pub outcome: Outcome,
    files: TempDir,
}

impl Trial {
    /// Waits for a place among the run's jobs.
    pub async fn run(config: &RunConfig, scenario: &Scenario, on_step: impl Fn(&str)) -> Result<Self> {
        let _place = config.jobs.place().await;
        let files = fs::create_dir_all(&config.out).and_then(|()| TempDir::with_prefix_in(".run-", &config.out));
        let (files, mut config) = (files.cannot("make a folder for a run")?, config.clone());
        config.out = files.path().into();
        Ok(Self { outcome: Box::pin(run_scenario(&Arc::new(config), scenario, on_step)).await?, files })
    }

    pub fn symptom(&self) -> Option<Symptom> {
        self.outcome.violations.first().map(Symptom::of)
    }

    pub fn passed(&self) -> bool {
        self.outcome.verdict == Verdict::Passed
    }

    pub fn history(&self) -> Result<History> {
        History::read(&self.files.path().join(self.outcome.folder.as_deref().unwrap_or_default()).join(HISTORY_FILE))
    }

    /// Moves its history and logs to `folder`, under `out`.
    pub fn keep(&self, out: &Path, folder: String) -> Result<Outcome> {
        let Some(from) = self.outcome.folder.as_ref().map(|it| self.files.path().join(it)) else {
            return Ok(self.outcome.clone());
        };
        let to = out.join(&folder);
        let _ = fs::remove_dir_all(&to);
        let moved = fs::create_dir_all(&to).and_then(|()| fs::rename(from, &to));
        moved.cannot(format_args!("write {}", to.display()))?;
        Ok(Outcome { out: out.into(), folder: Some(folder), ..self.outcome.clone() })
    }
}
