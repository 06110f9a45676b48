//! Runs many scenarios, some at a time, and tells a listener how it goes.

use std::sync::{Arc, OnceLock};

use futures::{StreamExt, stream};

use super::{Rig, run_scenario};
use crate::checker::Verdict;
use crate::cluster::Backend;
use crate::error::Error;
use crate::report::Outcome;
use crate::scenario::Scenario;

pub(crate) enum Happening<'a> {
    /// A scenario is at this step.
    Step(&'a Scenario, &'a str),
    Finished(&'a Outcome),
}

pub(crate) type Listener<'a> = &'a (dyn Fn(Happening<'_>) + Sync);

/// An outcome for each scenario, in their order, and the error that cut the run short, if one did.
pub(crate) async fn run_suite(
    rig: &Arc<Rig>,
    scenarios: &[Scenario],
    jobs: usize,
    listener: Listener<'_>,
) -> (Vec<Outcome>, Option<Error>) {
    // Scenarios take turns on one kind cluster.
    let jobs = if rig.spec.backend == Backend::Kind { 1 } else { jobs };
    let fatal = OnceLock::new();
    let run_one = async |index: usize| {
        let scenario = &scenarios[index];
        let not_run = |why: &str| {
            let unsupported = rig.why_unsupported(scenario).map(|lack| (Verdict::Unsupported, lack));
            let (verdict, reason) = unsupported.unwrap_or((Verdict::Inconclusive, why.into()));
            (index, Outcome::not_run(scenario, &rig.target, verdict, reason))
        };
        if rig.interrupt.is_cancelled() {
            return not_run("interrupted");
        }
        if fatal.get().is_none() {
            match run_scenario(rig, scenario, |step| listener(Happening::Step(scenario, step))).await {
                Ok(outcome) => {
                    listener(Happening::Finished(&outcome));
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
