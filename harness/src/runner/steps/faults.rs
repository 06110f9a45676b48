//! Steps that work the proxy.

use std::time::Duration;

use kube::api::ListParams;

use super::lifecycle::resolve;
use crate::cluster::api::{self, ApiContext};
use crate::model::history::Expectation;
use crate::runner::proxy::Rule;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::{AwaitFault, Fault, FaultStep, Injection};

pub(super) async fn play(run: &mut ScenarioRun, step: &FaultStep) -> Played {
    match step {
        FaultStep::Inject(injection) => inject(run, injection).await,
        FaultStep::AwaitFault(wait) => await_fault(run, wait).await,
        FaultStep::Heal(names) => heal(run, names).await,
    }
}

async fn inject(run: &ScenarioRun, injection: &Injection) -> Played {
    let Injection { name, fault, resource, node, object, replica, times, verbs, after, optional } = injection.clone();
    let resource = match resource.as_deref() {
        Some("pools") => run.pool_state.resource().unwrap_or_default(),
        Some("blocks") => run.observer.block_objects().next().map_or("nodes".into(), api::resource_of),
        _ => resource.unwrap_or_else(|| "nodes".into()),
    };
    let replica = match replica {
        Some(replica) => Some(resolve(run, replica).await?),
        None => None,
    };
    let times = times.or((fault.kills() || matches!(fault, Fault::ExpireWatch | Fault::Silence)).then_some(1));
    let mut version = String::new();
    if fault == Fault::StaleLists {
        let list = run.prepared.discovery.nodes().list_metadata(&ListParams::default().limit(1)).await;
        version = list.api("list the nodes")?.metadata.resource_version.unwrap_or_default();
    }
    run.proxy.inject(Rule { name, fault, resource, node, object, replica, verbs, after, times, optional, version });
    Ok(())
}

async fn await_fault(run: &ScenarioRun, AwaitFault { name, hits, during }: &AwaitFault) -> Played {
    let that = Expectation::FaultHits { name: name.clone(), hits: *hits };
    if let Some(during) = during.filter(|_| run.proxy.read(|state| state.is_optional(name))) {
        run.clock.within(run.recorder.now(), during.0, run.recorder.until(|checker| checker.is_met(&that))).await?;
    } else {
        tokio::select! {
            hit = run.expect(that) => hit?,
            waited = out_of_reach(run, name) => waited?,
        }
    }
    // A write whose reply is to be lost counts as a hit before it lands.
    Ok(run.catch_up().await?)
}

/// Resolves once the target has had its chance to meet a fault that it need not, or cannot, meet now.
async fn out_of_reach(run: &ScenarioRun, name: &str) -> Played {
    let running = run.replicas.running();
    run.proxy
        .until(|state| {
            let has_started = running.iter().any(|&replica| state.follows(replica, "nodes"));
            state.is_behind_write(name) || (state.is_optional(name) && has_started)
        })
        .await;
    run.stay_quiet(Duration::ZERO).await
}

pub(super) async fn heal(run: &mut ScenarioRun, names: &[String]) -> Played {
    for name in names {
        run.cluster_does("answer a write that was held", run.proxy.heal(name)).await?;
    }
    run.settle().await?;
    Ok(run.catch_up().await?)
}
