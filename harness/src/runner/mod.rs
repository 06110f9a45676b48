//! Plays scenarios against a real cluster, and leaves the judging to the checker.

pub(crate) mod api;
mod fleet;
mod install;
mod instance;
mod observer;
mod replicas;
mod rig;
mod stage;
mod steps;
mod suite;
mod vitals;
mod wrap_up;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use fleet::{Site, stop_idle_clusters};
pub(crate) use rig::Rig;
pub(crate) use stage::Stage;
pub(crate) use suite::{Happening, run_suite};

use crate::checker::Verdict;
use crate::error::{Error, Result};
use crate::report::Outcome;
use crate::scenario::Scenario;

/// How often a condition is read again where no watch reports it.
const POLL: Duration = Duration::from_millis(20);
/// How long the cluster, as opposed to the target, may take over anything.
const SETUP_PATIENCE: Duration = Duration::from_secs(60);
const CONCURRENT_REQUESTS: usize = 16;

/// Why a scenario ends before its last step.
pub(crate) enum Stop {
    /// The target did not do what was expected.
    Unmet(String),
    /// The step could not prove what it is for.
    Doubt(String),
    Broken(Error),
    /// A replica exited before the target was ready. The history has its exit.
    Exited,
    /// The history already holds the failure, or the scenario allows a refusal and got one.
    Decided,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}

/// The result of a step, or of a part of one.
pub(crate) type Played<T = ()> = Result<T, Stop>;

/// Runs one scenario. An error means that no cluster could be had, and so that no other would fare better.
pub(crate) async fn run_scenario(rig: &Arc<Rig>, scenario: &Scenario, on_step: impl Fn(&str)) -> Result<Outcome> {
    if let Some(reason) = rig.why_unsupported(scenario) {
        return Ok(Outcome::not_run(scenario, &rig.target, Verdict::Unsupported, reason));
    }
    if let Some(reason) = rig.vitals.why_give_up() {
        return Ok(Outcome::not_run(scenario, &rig.target, Verdict::Inconclusive, reason));
    }
    let rig = &rig.for_scenario(scenario)?;
    on_step("waiting for a cluster");
    let Some(stage) = rig.interrupt.run_until_cancelled(Stage::open(rig, scenario)).await else {
        return Ok(Outcome::not_run(scenario, &rig.target, Verdict::Inconclusive, "interrupted".into()));
    };
    let mut stage = stage?;
    on_step("starting the target");
    stage.begin().await;
    for written in &scenario.steps {
        on_step(&written.text);
        stage.play(written).await;
    }
    stage.close().await
}
