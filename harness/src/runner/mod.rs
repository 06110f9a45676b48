//! Plays scenarios against a real cluster, and leaves the judging to the checker.

mod agents;
mod attempts;
mod builds;
mod clock;
mod cluster_pool;
mod config;
mod health;
mod install;
mod jobs;
pub(crate) mod launcher;
mod logs;
mod made;
mod observer;
mod pause;
mod pool_command;
mod pool_state;
mod proxy;
mod recorder;
mod replicas;
mod rest;
mod scenario_run;
mod startup;
mod steps;
#[cfg(test)]
mod tests;
mod waits;
mod wrap_up;

use std::time::Duration;

pub(crate) use attempts::{run_scenario, time_start};
pub(crate) use cluster_pool::{PreparedCluster, stop_idle_clusters};
pub(crate) use config::RunConfig;
pub(crate) use jobs::Jobs;
pub(crate) use pause::Pauses;
pub(crate) use recorder::Recorder;
pub(crate) use scenario_run::ScenarioRun;

use crate::model::error::{Error, Result};

/// How often a condition is read again where no watch reports it.
const POLL: Duration = Duration::from_millis(20);
/// How long the cluster, as opposed to the target, may take over anything.
const SETUP_PATIENCE: Duration = Duration::from_secs(60);
const CONCURRENT_REQUESTS: usize = 16;

/// Why a scenario ends before its last step.
pub(crate) enum Stop {
    Error(Error),
    /// A replica exited before the target was ready. The history has its exit.
    Exited,
    /// The history already decides the scenario, or the scenario allows a refusal and got one.
    Ended,
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// The result of a step, or of a part of one.
pub(crate) type Played<T = ()> = Result<T, Stop>;
