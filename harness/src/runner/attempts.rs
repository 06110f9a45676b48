//! Runs a scenario, and again if the checker finds that another attempt could prove what this one did not.

use std::sync::Arc;
use std::time::Duration;

use super::health::warm_up_for;
use super::{RunConfig, ScenarioRun};
use crate::checker::{Outcome, Rerun};
use crate::model::cidr::Family;
use crate::model::error::{Context, Result};
use crate::spec::scenario::{Need, Scenario};

const MOST_ATTEMPTS: usize = 3;

/// An error means that no cluster could be had, and so that no other scenario would fare better.
pub(crate) async fn run_scenario(
    config: &Arc<RunConfig>,
    scenario: &Scenario,
    on_step: impl Fn(&str),
) -> Result<Outcome> {
    if let Some(reason) = config.why_unsupported(scenario).or_else(|| config.health.why_give_up()) {
        return Ok(config.not_run(scenario, &reason));
    }
    let config = &config.for_scenario(scenario)?;
    // Whoever pauses a scenario wants to see it once.
    let most_attempts = if config.pauses.any() { 1 } else { MOST_ATTEMPTS };
    if config.pauses.any() && config.is_timed {
        time_start(config).await?;
    }
    let (mut reruns, mut warm_up) = (Vec::new(), None);
    loop {
        let (outcome, rerun) = attempt(config, scenario, warm_up, &on_step).await?;
        match rerun {
            _ if reruns.len() + 1 == most_attempts || config.interrupt.is_cancelled() => {}
            None => {}
            Some(rerun) => {
                match rerun {
                    Rerun::Starved => {}
                    Rerun::LateStart(None) => time_start(config).await?,
                    Rerun::LateStart(Some(took)) => {
                        warm_up = Some(warm_up_for(took));
                        config.health.start_is_measured.set();
                    }
                }
                reruns.extend(outcome.reason);
                continue;
            }
        }
        return Ok(Outcome { reruns, ..outcome });
    }
}

async fn attempt(
    config: &Arc<RunConfig>,
    scenario: &Scenario,
    warm_up: Option<Duration>,
    on_step: &dyn Fn(&str),
) -> Result<(Outcome, Option<Rerun>)> {
    on_step("waiting for a cluster");
    let Some(run) = config.interrupt.run_until_cancelled(ScenarioRun::open(config, scenario)).await else {
        return Ok((config.not_run(scenario, "interrupted"), None));
    };
    let mut run = run?;
    run.warm_up = warm_up;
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

/// Finds out, once in a run, how soon the target serves a node after it is up.
pub(crate) async fn time_start(config: &Arc<RunConfig>) -> Result<()> {
    let health = &config.health;
    let measure = async || {
        let range = if config.target.file.families.contains(&Family::Ipv4) { "10.60.0.0/21" } else { "fd00:60::/117" };
        let file = format!(
            "{{apiVersion: ipamcheck/v1, kind: Scenario, name: start, pools: [{{name: main, range: '{range}', hostBits: 8}}], \
              steps: [addNodes: [first], updateNodes: {{nodes: [first]}}, expect: {{}}]}}"
        );
        let mut scenario = Scenario::parse(&file)?.swap_remove(0);
        // It is no verdict on the target, so it must not end the run as a plain scenario can.
        scenario.needs.insert(Need::Proxy);
        let (out, mut config) = (tempfile::tempdir().cannot("make a folder for a history")?, (**config).clone());
        (config.out, config.pauses, config.clusters_to_keep) = (out.path().into(), Default::default(), Arc::default());
        config.patience = config.first_node_patience();
        let _ = Box::pin(attempt(&Arc::new(config), &scenario, None, &|_| {})).await?;
        health.start_is_measured.set();
        Ok(())
    };
    if health.starts_at_once() || config.target.file.ready.is_some() || config.target.file.is_running() {
        return Ok(());
    }
    health.start_timed.get_or_try_init(measure).await.map(drop)
}
