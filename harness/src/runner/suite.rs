//! Runs many scenarios, some at a time, and tells a listener how it goes.

use std::sync::{Arc, OnceLock};

use futures::{StreamExt, stream};

use super::{RunConfig, run_scenario};
use crate::checker::{Outcome, Verdict};
use crate::model::error::Error;
use crate::spec::scenario::Scenario;

pub(crate) enum RunEvent<'a> {
    /// A scenario is at this step.
    Step(&'a Scenario, &'a str),
    Finished(&'a Outcome),
}

pub(crate) type Listener<'a> = &'a (dyn Fn(RunEvent<'_>) + Sync);

/// An outcome for each scenario, in their order, and the error that cut the run short, if one did.
pub(crate) async fn run_suite(
    config: &Arc<RunConfig>,
    scenarios: &[Scenario],
    jobs: usize,
    listener: Listener<'_>,
    why_skip: &(dyn Fn() -> Option<&'static str> + Sync),
) -> (Vec<Outcome>, Option<Error>) {
    let jobs = if config.spec.abilities().side_by_side { jobs } else { 1 };
    let fatal = OnceLock::new();
    let run_one = async |index: usize| {
        let scenario = &scenarios[index];
        let not_run = |why: &str| (index, config.not_run(scenario, why));
        if config.interrupt.is_cancelled() {
            return not_run("interrupted");
        }
        if let Some(reason) = why_skip() {
            return (index, Outcome::not_run(scenario, &config.target, Verdict::Skipped, reason.into()));
        }
        if fatal.get().is_none() {
            match run_scenario(config, scenario, |step| listener(RunEvent::Step(scenario, step))).await {
                Ok(outcome) => {
                    listener(RunEvent::Finished(&outcome));
                    return (index, outcome);
                }
                Err(error) => drop(fatal.set(error)),
            }
        }
        not_run("not run: the environment broke")
    };
    let mut outcomes: Vec<_> = stream::iter(0..scenarios.len()).map(run_one).buffer_unordered(jobs).collect().await;
    outcomes.sort_by_key(|(index, _)| *index);
    (outcomes.into_iter().map(|(_, outcome)| outcome).collect(), fatal.into_inner())
}
