//! Steps that start, stop and pause the target, or restart the API server.

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::StepFamily;
use crate::model::duration::Period;
use crate::model::history::Event;
use crate::runner::proxy::State;
use crate::runner::replicas::Configuration;
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::scenario::{Checked, Need, Needs, Validator};
use crate::spec::yaml::{Node, Problem, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum LifecycleStep {
    /// Starts the replicas that are down.
    StartTarget(StartTarget),
    /// SIGTERM to every replica.
    StopTarget,
    /// SIGKILL to every replica.
    KillTarget,
    /// `stopTarget`, then `startTarget`.
    RestartTarget,
    /// SIGTERM to one replica.
    StopReplica(ReplicaRef),
    /// SIGKILL to one replica.
    KillReplica(ReplicaRef),
    /// SIGSTOP to one replica.
    PauseReplica(ReplicaRef),
    /// SIGCONT to the paused replicas.
    ResumeReplicas,
    /// Kills the API server and starts it again.
    #[serde(rename = "restartAPIServer")]
    RestartApiServer,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartTarget {
    /// Whether to wait until it has listed nodes.
    #[serde(default = "yes")]
    pub wait: bool,
}

/// `leader`, `standby`, or a replica's number from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("type" = ["string", "integer"], "pattern" = "^(leader|standby|[0-9]+)$", "minimum" = 0))]
pub(crate) enum ReplicaRef {
    Leader,
    Standby,
    Number(usize),
}

impl TryFrom<String> for ReplicaRef {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "leader" => Ok(Self::Leader),
            "standby" => Ok(Self::Standby),
            _ => text
                .parse()
                .map(Self::Number)
                .map_err(|_| format!("unknown replica `{text}`\nuse `leader`, `standby` or a number from 0")),
        }
    }
}

fn yes() -> bool {
    true
}

impl ReplicaRef {
    pub(super) fn check(self, paper: &Validator) -> Checked {
        let needed = match self {
            Self::Leader => 1,
            Self::Standby => 2,
            Self::Number(number) => number.saturating_add(1),
        };
        if needed > paper.replicas.unwrap_or(1) {
            return Err(Problem::new("there is no such replica").help(format!("set `replicas: {needed}`")));
        }
        Ok(())
    }
}

impl LifecycleStep {
    /// If it starts or stops replicas, whether it finds them running.
    pub(super) fn finds_running(&self) -> Option<bool> {
        match self {
            Self::StartTarget(_) => Some(false),
            Self::StopTarget | Self::KillTarget | Self::RestartTarget | Self::StopReplica(_) | Self::KillReplica(_) => {
                Some(true)
            }
            Self::PauseReplica(_) | Self::ResumeReplicas | Self::RestartApiServer => None,
        }
    }
}

impl StepFamily for LifecycleStep {
    fn needs(&self, needs: &mut Needs) {
        match self {
            Self::StartTarget(_) | Self::StopTarget | Self::KillTarget | Self::RestartTarget | Self::ResumeReplicas => {
            }
            Self::StopReplica(_) | Self::KillReplica(_) | Self::PauseReplica(_) => {
                needs.0.extend([Need::Proxy, Need::Signals])
            }
            Self::RestartApiServer => needs.add(Need::ApiServerRestart),
        }
    }

    fn validate(&self, paper: &mut Validator, _: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::StartTarget(_) | Self::RestartTarget => paper.running = true,
            Self::StopTarget | Self::KillTarget => paper.running = false,
            Self::StopReplica(replica) | Self::KillReplica(replica) | Self::PauseReplica(replica) => {
                paper.must_be_running().and(replica.check(paper))?
            }
            Self::RestartApiServer => super::background::check_no_churn(paper)?,
            Self::ResumeReplicas => {}
        }
        Ok(())
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        match self {
            Self::StartTarget(start) => start_target(run, start.wait).await,
            Self::StopTarget => stop_replicas(run, &run.replicas.running(), false).await,
            Self::KillTarget => stop_replicas(run, &run.replicas.running(), true).await,
            Self::RestartTarget => {
                stop_replicas(run, &run.replicas.running(), false).await?;
                start_target(run, true).await
            }
            Self::StopReplica(replica) => stop_replicas(run, &[resolve(run, *replica).await?], false).await,
            Self::KillReplica(replica) => stop_replicas(run, &[resolve(run, *replica).await?], true).await,
            Self::PauseReplica(replica) => Ok(run.replicas.set_paused(resolve(run, *replica).await?, true).await?),
            Self::ResumeReplicas => resume_replicas(run).await,
            Self::RestartApiServer => restart_api_server(run).await,
        }
    }
}

pub(in crate::runner) async fn start_target(run: &mut ScenarioRun, wait: bool) -> Played {
    launch(run, false).await?;
    if wait { await_ready(run).await } else { Ok(()) }
}

pub(super) async fn launch(run: &mut ScenarioRun, may_refuse: bool) -> Played {
    let configuration =
        Configuration { pools: &run.pool_state.in_force(), service_ranges: run.pool_state.service_ranges() };
    Ok(run.replicas.start(configuration, may_refuse).await?)
}

pub(super) async fn await_ready(run: &ScenarioRun) -> Played {
    await_first_list(run).await?;
    // A lone replica may follow nodes while it still waits for its predecessor's Lease, and its silence means nothing.
    if run.replicas.count() == 1 {
        let is_waiting = |state: &State| state.has_asked_for_lease(0) && state.leader().is_none() && !state.is_faulty();
        tokio::select! {
            _ = timeout(run.config.patience, run.proxy.until(|state| !is_waiting(state))) => {}
            () = run.replicas.any_down() => {}
        }
    }
    // A target works through what it has listed some time later. Whether the next step came before or after that
    // would be left to chance, and the verdict with it.
    if run.observer.read(|view| view.nodes.values().any(|node| node.served.is_some())) {
        run.stay_quiet().await;
    }
    Ok(())
}

async fn await_first_list(run: &ScenarioRun) -> Played {
    let unseen = !run.config.launcher.abilities().proxied || run.config.target.file.has_only_agents();
    let everyone = 0..run.replicas.count();
    let knows_nodes = |state: &State| {
        let has_watched = everyone.clone().any(|it| state.reading(it, "nodes").has_watched);
        unseen
            || has_watched
            || (!run.config.health.has_watched.get() && everyone.clone().any(|it| state.reading(it, "nodes").lists > 0))
    };
    let mut ready = std::pin::pin!(async {
        if !run.replicas.come_up().await {
            return Err(Stop::Exited);
        }
        tokio::select! {
            () = run.proxy.until(knows_nodes) => Ok(()),
            () = run.replicas.any_down() => Err(Stop::Exited),
        }
    });
    let mut waited = run.config.startup;
    if let Ok(played) = timeout(waited, &mut ready).await {
        return played;
    }
    // Waiting for a lease to run out, or for a fault to pass, is a retry and not a slow start.
    if run.proxy.read(|state| state.is_faulty() || everyone.clone().any(|it| state.has_asked_for_lease(it))) {
        if let Ok(played) = timeout(run.config.patience, ready).await {
            return played;
        }
        waited += run.config.patience;
    } else if run.is_plain() {
        run.config.health.note_lifeless(&run.scenario.name);
    }
    if unseen {
        return Err(Stop::Unmet(format!("the target's pods were not Ready {} after its start", Period(waited))));
    }
    let requests = run.proxy.read(|state| state.requests);
    Err(Stop::Unmet(format!(
        "the target had not listed or watched nodes {} after its start, and had made {requests} requests \
             (it must use {{{{ kubeconfig }}}}; one that is only slow can raise `startup` in its file)",
        Period(waited),
    )))
}

pub(in crate::runner) async fn stop_replicas(run: &mut ScenarioRun, replicas: &[usize], kill: bool) -> Played {
    run.replicas.stop(replicas, kill).await;
    // A write that lands after its sender's successor has listed is a fault of its own, which `holdWrite` injects.
    run.writes_land().await;
    run.settle().await;
    Ok(())
}

async fn resume_replicas(run: &mut ScenarioRun) -> Played {
    for replica in run.replicas.paused() {
        run.replicas.set_paused(replica, false).await?;
    }
    run.settle().await;
    Ok(())
}

async fn restart_api_server(run: &ScenarioRun) -> Played {
    run.catch_up().await?;
    run.recorder.record(Event::ApiServerRestarting);
    run.prepared.cluster.restart_api_server().await?;
    // The watch must be back before a node comes or goes, or it would have a gap.
    run.cluster_does("take up the harness's watch again", run.observer.resumed()).await
}

pub(super) async fn resolve(run: &ScenarioRun, replica: ReplicaRef) -> Played<usize> {
    if let ReplicaRef::Number(number) = replica {
        return Ok(number);
    }
    let (running, paused) = (run.replicas.running(), run.replicas.paused());
    let leader = |state: &State| match running.as_slice() {
        [only] if run.replicas.count() == 1 => Some(*only),
        _ => state.leader().filter(|it| running.contains(it) && !paused.contains(it)),
    };
    let _ = timeout(run.config.patience, run.proxy.until(|state| leader(state).is_some())).await;
    let leader = run.proxy.read(leader).ok_or_else(|| {
        Stop::Unmet(format!(
            "no replica took the lead, by a Lease or a write to a node, in {}",
            Period(run.config.patience)
        ))
    })?;
    match replica {
        ReplicaRef::Standby => {
            running.iter().copied().find(|&it| it != leader).ok_or_else(|| Stop::Doubt("no standby is running".into()))
        }
        _ => Ok(leader),
    }
}
