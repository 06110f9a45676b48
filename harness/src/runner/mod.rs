//! Plays scenarios against a real cluster, and leaves the judging to the checker.

mod agents;
mod cluster_pool;
mod config;
mod health;
mod install;
pub(crate) mod launcher;
mod made;
mod observer;
mod pace;
mod pause;
mod pool_state;
pub(crate) mod proxy;
mod recorder;
mod replicas;
mod scenario_run;
pub(crate) mod steps;
mod suite;
#[cfg(test)]
mod tests;
mod waits;
mod wrap_up;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use cluster_pool::{PreparedCluster, stop_idle_clusters};
pub(crate) use config::RunConfig;
pub(crate) use pause::Pauses;
pub(crate) use recorder::Recorder;
pub(crate) use scenario_run::ScenarioRun;
pub(crate) use suite::{RunEvent, run_suite};

use crate::checker::Outcome;
use crate::model::error::{Error, Result};
use crate::spec::scenario::Scenario;

/// How often a condition is read again where no watch reports it.
const POLL: Duration = Duration::from_millis(20);
/// How long the cluster, as opposed to the target, may take over anything.
const SETUP_PATIENCE: Duration = Duration::from_secs(60);
const CONCURRENT_REQUESTS: usize = 16;

/// Why a scenario ends before its last step.
pub(crate) enum Stop {
    /// The target did not do what was expected.
    Unmet(String),
    /// The step asks for what no target could do.
    Mistake(String),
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
pub(crate) async fn run_scenario(
    config: &Arc<RunConfig>,
    scenario: &Scenario,
    on_step: impl Fn(&str),
) -> Result<Outcome> {
    if let Some(reason) = config.why_unsupported(scenario).or_else(|| config.health.why_give_up()) {
        return Ok(config.not_run(scenario, &reason));
    }
    let config = &config.for_scenario(scenario)?;
    on_step("waiting for a cluster");
    let Some(run) = config.interrupt.run_until_cancelled(ScenarioRun::open(config, scenario)).await else {
        return Ok(config.not_run(scenario, "interrupted"));
    };
    let mut run = run?;
    on_step("starting the target");
    run.begin().await;
    // `begin` may have fitted them to the cluster.
    for written in &run.scenario.steps.clone() {
        if run.is_over() {
            break;
        }
        on_step(&written.text);
        run.play(written).await;
    }
    run.close().await
}
