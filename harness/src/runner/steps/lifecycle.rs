//! Steps that start, stop and pause the target, and that restart or damage the control plane.

use crate::cluster::api;
use crate::model::error::Error;
use crate::model::history::{Event, Expectation};
use crate::runner::proxy::Rule;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::{DisasterStep, Fault, LifecycleStep, ReplicaRef};

pub(super) async fn play(run: &mut ScenarioRun, step: &LifecycleStep) -> Played {
    match step {
        LifecycleStep::StartTarget(start) => run.start_target(start.wait, false).await,
        LifecycleStep::StopTarget => run.stop_replicas(&run.replicas.running(), false).await,
        LifecycleStep::KillTarget => run.stop_replicas(&run.replicas.running(), true).await,
        LifecycleStep::RestartTarget => {
            run.stop_replicas(&run.replicas.running(), false).await?;
            run.start_target(true, false).await
        }
        LifecycleStep::StopReplica(replica) => run.stop_replicas(&[resolve(run, *replica).await?], false).await,
        LifecycleStep::KillReplica(replica) => run.stop_replicas(&[resolve(run, *replica).await?], true).await,
        LifecycleStep::PauseReplica(replica) => {
            Ok(run.replicas.set_paused(resolve(run, *replica).await?, true).await?)
        }
        LifecycleStep::ResumeReplicas => resume(run).await,
        LifecycleStep::RestartApiServer => {
            run.catch_up().await?;
            run.recorder.record(Event::ApiServerRestarting);
            run.prepared.cluster.restart_api_server().await?;
            // The watch must be back before a node comes or goes, or it would have a gap.
            Ok(run.cluster_does("take up the harness's watch again", run.observer.resumed()).await?)
        }
    }
}

pub(super) async fn resume(run: &mut ScenarioRun) -> Played {
    for replica in run.world(|world| world.replicas.paused()) {
        run.replicas.set_paused(replica, false).await?;
    }
    run.settle().await
}

pub(super) async fn resolve(run: &ScenarioRun, replica: ReplicaRef) -> Played<usize> {
    // A chart's other pods, such as a webhook, ask for no Lease.
    let contenders = || {
        Vec::from_iter((0..run.replicas.count()).filter(|&it| run.proxy.read(|state| state.has_asked_for_lease(it))))
    };
    match replica {
        ReplicaRef::Number(number) => return Ok(number),
        ReplicaRef::Leader if run.replicas.counted.asked == 1 && contenders().len() <= 1 => {
            let reader = (0..run.replicas.count()).find(|&it| run.proxy.read(|state| state.follows(it, "nodes")));
            return Ok(contenders().first().copied().or(reader).unwrap_or(0));
        }
        _ => {}
    }
    let leader = loop {
        run.expect(Expectation::Leader).await?;
        if let Some(leader) = run.world(|world| world.replicas.leader()) {
            break leader;
        }
    };
    let fitting = run.replicas.running().into_iter().filter(|&it| (it == leader) == (replica == ReplicaRef::Leader));
    let chosen = fitting.min_by_key(|it| !contenders().contains(it));
    Ok(chosen.ok_or_else(|| Error::environment("no standby is running").help("put `startTarget` first"))?)
}

pub(super) async fn play_disaster(run: &mut ScenarioRun, step: &DisasterStep) -> Played {
    match step {
        DisasterStep::DeleteLease => delete_lease(run).await,
        DisasterStep::BackUpEtcd => {
            run.catch_up().await?;
            run.made.forbid_reuse();
            run.backed_up_names = run.node_names.clone();
            run.recorder.record(Event::BackingUpEtcd);
            Ok(run.prepared.cluster.back_up().await?)
        }
        DisasterStep::RestoreEtcd => restore_etcd(run).await,
    }
}

async fn delete_lease(run: &ScenarioRun) -> Played {
    if !run.proxy.read(|state| (0..run.replicas.count()).any(|it| state.has_asked_for_lease(it))) {
        return Ok(());
    }
    run.clock.within(run.recorder.now(), run.config.patience, run.proxy.until(|state| state.lease.is_some())).await?;
    let unknown =
        || Error::environment("the target asked for a Lease, but never tried to renew one").help("raise `patience`");
    let (leases, name) = run.proxy.read(|state| state.lease.clone()).ok_or_else(unknown)?;
    run.recorder.record(Event::DeletingLease { name: name.clone() });
    Ok(api::delete(&run.prepared.discovery.collection(&leases), &name).await.map(drop)?)
}

async fn restore_etcd(run: &mut ScenarioRun) -> Played {
    // Until the harness watches again, it could not tell the target's blocks from those of the copy.
    let outage = format!("etcd-restore-{}", run.steps_played);
    run.proxy.inject(Rule { optional: true, ..Rule::new(&outage, Fault::Partition) });
    run.catch_up().await?;
    run.recorder.record(Event::RestoringEtcd);
    run.observer.forget_all().await;
    run.prepared.cluster.restore().await?;
    run.node_names = run.backed_up_names.clone();
    run.observe_anew().await?;
    Ok(run.cluster_does("end its outage", run.proxy.heal(&outage)).await?)
}
