//! Looks for faults that no scenario was written for: generates scenarios, runs them, and shrinks those that fail.
//!
//! ```text
//! generate ─▶ plan ─▶ draft (keeps what is fair) ─▶ script ─▶ trial ─▶ triage ─▶ finding
//!              ▲                                                         │
//!              └───────────────────────── shrink ◀───────────────────────┘
//! ```

mod disruptions;
mod draft;
mod generate;
mod plan;
mod scope;
mod script;
mod shrink;
#[cfg(test)]
mod tests;
mod triage;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt, stream};
pub(crate) use scope::{Scope, StepGroup};
use script::Script;
use triage::{Signature, Suspect};

use crate::checker::{Outcome, Verdict};
use crate::model::error::{Error, Result};
use crate::runner::RunConfig;
use crate::spec::scenario::Scenario;
use crate::sweep::trial::{Symptom, Trial};

/// While searching, an expectation waits at first for this many of the target's quiet periods...
const BRIEF_QUIETS: u32 = 8;
/// ...or for this long, if that is more.
const BRIEFEST: Duration = Duration::from_secs(4);
/// A standby may have to wait for a lease to run out.
const STANDBY_FACTOR: u32 = 3;

pub(crate) struct Settings {
    pub scope: Scope,
    pub seed: u64,
    pub runs: Option<u64>,
    /// No run starts after this.
    pub deadline: Option<Instant>,
}

pub(crate) enum News<'a> {
    /// A run, or the work on its failure, has come to this.
    Working(u64, &'a str),
    /// Nothing more will be done about this run.
    Finished(u64, Option<&'a Finding>),
}

/// A scenario that did not pass, as it was written down.
pub(crate) struct Finding {
    pub file: PathBuf,
    pub steps: usize,
    pub outcome: Outcome,
    /// Why it is not to be relied on, if so.
    pub doubt: Option<&'static str>,
}

/// What came of the runs. Each is counted once.
#[derive(Default)]
pub(crate) struct Tally {
    pub passed: usize,
    /// Those that were taken for a finding that had been made already.
    pub repeats: usize,
    pub findings: Vec<Finding>,
}

/// Returns what it has when it is interrupted, or beside the error that cut it short.
pub(crate) async fn explore(
    config: &RunConfig,
    settings: &Settings,
    listener: &dyn Fn(News<'_>),
) -> (Tally, Option<Error>) {
    let explorer = Explorer {
        config,
        settings,
        listener,
        brief_patience: Cell::new((config.target.file.quiet() * BRIEF_QUIETS).max(BRIEFEST)),
        known: RefCell::default(),
        shrinking: RefCell::default(),
        tally: RefCell::default(),
    };
    // The search goes on while failures are looked into.
    let (found, suspects) = mpsc::unbounded();
    let triage = suspects.map(Ok).try_for_each_concurrent(None, |suspect| explorer.triage(suspect));
    let result = futures::try_join!(explorer.search(found), triage);
    (explorer.tally.into_inner(), result.err())
}

struct Explorer<'a> {
    config: &'a RunConfig,
    settings: &'a Settings,
    listener: &'a dyn Fn(News<'_>),
    /// A leak shows only when the patience runs out, so the search uses less than the target is owed.
    brief_patience: Cell<Duration>,
    /// Only what is confirmed may explain another failure.
    known: RefCell<Vec<Signature>>,
    /// Failures with one symptom are shrunk in turn, as the first may explain the rest.
    shrinking: RefCell<BTreeMap<Symptom, Rc<tokio::sync::Mutex<()>>>>,
    tally: RefCell<Tally>,
}

impl Explorer<'_> {
    async fn search(&self, suspects: mpsc::UnboundedSender<Suspect>) -> Result<()> {
        let Settings { scope, seed, runs, deadline } = self.settings;
        let goes_on =
            |_: &u64| !self.config.interrupt.is_cancelled() && deadline.is_none_or(|end| Instant::now() < end);
        let run_one = async |run| {
            if let Some(reason) = self.config.health.why_give_up() {
                return Err(Error::environment(reason).help("get `ipamcheck run --profile core` to pass first"));
            }
            let script = generate::generate(scope, *seed, run);
            match self.try_briefly(run, &script, "").await? {
                Some(trial) if trial.passed() => self.count(run, |tally| &mut tally.passed),
                Some(trial) => drop(suspects.unbounded_send(Suspect { run, script, trial })),
                None => {}
            }
            Ok(())
        };
        let numbers = (1..=runs.unwrap_or(u64::MAX)).take_while(goes_on);
        stream::iter(numbers).map(run_one).buffer_unordered(self.config.jobs.count()).try_collect().await
    }

    async fn try_briefly(&self, run: u64, script: &Script, purpose: &str) -> Result<Option<Trial>> {
        let has_standby = script.plan.standby || self.settings.scope.replicas > 1;
        let patience = self.brief_patience.get() * if has_standby { STANDBY_FACTOR } else { 1 };
        self.try_with(patience.min(self.config.patience), run, &script.yaml(&self.name_of(run), None), purpose).await
    }

    /// Nothing comes of a run that is interrupted before it has failed.
    async fn try_with(&self, patience: Duration, run: u64, yaml: &str, purpose: &str) -> Result<Option<Trial>> {
        let (scenario, mut config) = (Scenario::generated(yaml)?, self.config.clone());
        config.patience = patience;
        let on_step = |step: &str| (self.listener)(News::Working(run, &format!("{purpose}{step}")));
        let trial = Trial::run(&config, &scenario, on_step).await?;
        Ok(Some(trial).filter(|it| it.outcome.verdict == Verdict::Failed || !config.interrupt.is_cancelled()))
    }

    fn name_of(&self, run: u64) -> String {
        format!("seed-{}-run-{run}", self.settings.seed)
    }

    fn count(&self, run: u64, counter: fn(&mut Tally) -> &mut usize) {
        *counter(&mut self.tally.borrow_mut()) += 1;
        (self.listener)(News::Finished(run, None));
    }
}
