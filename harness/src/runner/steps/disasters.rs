//! Steps for what operators do to a cluster on a bad day.

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::StepFamily;
use super::background::check_no_churn;
use crate::cluster::api;
use crate::model::history::Event;
use crate::runner::proxy::{Fault, Rule};
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::scenario::{Checked, Need, Needs, Validator};
use crate::spec::yaml::{Node, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum DisasterStep {
    /// Deletes the Lease that the target's leader renews, if it has one.
    DeleteLease,
    /// Copies etcd's data.
    BackUpEtcd,
    /// Restarts the control plane from that copy.
    RestoreEtcd,
}

impl StepFamily for DisasterStep {
    fn needs(&self, needs: &mut Needs) {
        needs.add(Need::Proxy);
        needs.add_if(!matches!(self, Self::DeleteLease), Need::EtcdRestore);
    }

    fn validate(&self, paper: &mut Validator, _: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::DeleteLease => paper.must_be_running(),
            Self::BackUpEtcd => check_no_churn(paper).map(|()| paper.back_up()),
            Self::RestoreEtcd => check_no_churn(paper).and_then(|()| paper.restore()),
        }
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        match self {
            Self::DeleteLease => delete_lease(run).await,
            Self::BackUpEtcd => {
                run.catch_up().await?;
                run.made.spoil_cluster();
                run.backed_up = run.expected.clone();
                Ok(run.prepared.cluster.back_up().await?)
            }
            Self::RestoreEtcd => restore_etcd(run).await,
        }
    }
}

async fn delete_lease(run: &ScenarioRun) -> Played {
    if !run.proxy.read(|state| (0..run.replicas.count()).any(|it| state.has_asked_for_lease(it))) {
        return Ok(());
    }
    let _ = timeout(run.config.patience, run.proxy.until(|state| state.lease.is_some())).await;
    let Some((leases, name)) = run.proxy.read(|state| state.lease.clone()) else {
        return Err(Stop::Doubt("the target asked for a Lease, but never tried to renew one".into()));
    };
    run.recorder.record(Event::DeletingLease { name: name.clone() });
    Ok(api::delete(&run.prepared.discovery.collection(&leases), &name).await.map(drop)?)
}

async fn restore_etcd(run: &mut ScenarioRun) -> Played {
    // Until the harness watches again, it could not tell the target's blocks from those of the copy.
    let outage = format!("etcd-restore-{}", run.pace.epoch());
    run.proxy.inject(Rule { optional: true, ..Rule::new(&outage, Fault::Partition) });
    run.catch_up().await?;
    run.recorder.record(Event::RestoringEtcd);
    run.observer.forget_all().await;
    run.prepared.cluster.restore().await?;
    run.expected = run.backed_up.clone();
    run.observe_anew().await?;
    run.cluster_does("end its outage", run.proxy.heal(&outage)).await
}
