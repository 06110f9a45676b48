//! Runs many scenarios, some at a time, and tells a listener how it goes.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::{StreamExt, stream};

use crate::checker::Outcome;
use crate::model::error::Error;
use crate::runner::RunConfig;
use crate::spec::scenario::Scenario;
use crate::sweep;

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
    listener: Listener<'_>,
    why_skip: &(dyn Fn() -> Option<&'static str> + Sync),
) -> (Vec<Outcome>, Option<Error>) {
    let jobs = config.jobs.count();
    let fatal = OnceLock::new();
    let run_one = async |index: usize| {
        let scenario = &scenarios[index];
        let not_run = |why: &str| (index, config.not_run(scenario, why));
        // A story's cases take places of their own.
        let _place = if scenario.sweep().is_none() { config.jobs.place().await } else { None };
        if config.interrupt.is_cancelled() {
            return not_run("interrupted");
        }
        if let Some(reason) = why_skip() {
            return (index, Outcome::skipped(scenario, &config.target, reason));
        }
        if fatal.get().is_none() {
            match sweep::run(config, scenario, |step| listener(RunEvent::Step(scenario, step))).await {
                Ok(outcome) => {
                    listener(RunEvent::Finished(&outcome));
                    return (index, outcome);
                }
                Err(error) => drop(fatal.set(error)),
            }
        }
        not_run("not run: the environment broke")
    };
    let order =
        if config.stops_at_failure { Vec::from_iter(0..scenarios.len()) } else { quickest_order(scenarios, jobs) };
    let mut outcomes: Vec<_> = stream::iter(order).map(run_one).buffer_unordered(jobs).collect().await;
    outcomes.sort_by_key(|(index, _)| *index);
    (outcomes.into_iter().map(|(_, outcome)| outcome).collect(), fatal.into_inner())
}

/// Long scenarios go early, and then the later profiles, so that nothing is left to run alone at the end. The first
/// scenarios keep their places, since they are the plain ones that soon show a target which serves nobody.
fn quickest_order(scenarios: &[Scenario], jobs: usize) -> Vec<usize> {
    let usual_time = |index: usize| {
        scenarios[index].steps.iter().fold(Duration::ZERO, |sum, written| sum.saturating_add(written.step.usual_time()))
    };
    let mut order = Vec::from_iter(0..scenarios.len());
    if let Some(rest) = order.get_mut(jobs..).filter(|_| jobs > 1) {
        rest.sort_by_cached_key(|&index| Reverse((usual_time(index), index)));
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_scenarios_start_right_after_the_first_scenarios() {
        let names = ["new-node/ipv4", "new-node/ipv6", "burst/ipv4", "backs-off", "lease-deleted"];
        let scenarios = names.map(|name| Scenario::built_in(name).unwrap().remove(0));
        assert_eq!(quickest_order(&scenarios, 2), [0, 1, 4, 3, 2]);
        assert_eq!(quickest_order(&scenarios, 1), [0, 1, 2, 3, 4]);
        assert_eq!(quickest_order(&scenarios, 9), [0, 1, 2, 3, 4]);
    }
}
