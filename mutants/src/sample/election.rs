//! Hooks for leader election.

use std::time::Duration;

use kube::api::{DeleteParams, DynamicObject};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::Bug;
use crate::api::{self, Cluster, Objects};
use crate::lease::NAME;

/// How long work goes on after SIGTERM.
const DRAIN: Duration = Duration::from_secs(2);

/// Stands in for the garbage collector, which deletes the lock of a leader for life along with its Pod.
pub fn unlock_on_sigterm(leases: Objects) {
    if Bug::LeadsForLife.is_on()
        && let Ok(mut sigterm) = signal(SignalKind::terminate())
    {
        tokio::spawn(async move {
            sigterm.recv().await;
            let _ = leases.delete(NAME, &DeleteParams::default()).await;
            std::process::exit(0);
        });
    }
}

pub async fn finds_leases(cluster: &Cluster) -> bool {
    if !Bug::SkipsElectionAfterError.is_on() {
        return true;
    }
    let lease = cluster.namespaced("coordination.k8s.io", "Lease").get(NAME).await;
    lease.err().is_none_or(|error| api::status(&error) == Some(404))
}

pub async fn read_as_candidate(leases: &Objects) -> kube::Result<DynamicObject> {
    leases.get(NAME).await.inspect_err(|error| {
        if Bug::CrashesOnLeaseError.is_on() && api::status(error).is_some_and(|status| status != 404) {
            eprintln!("crashing: {error}");
            std::process::exit(2);
        }
    })
}

/// Runs the renewals until SIGTERM, and then gives up the Lease while the main loop goes on.
pub async fn release_on_sigterm(leases: Objects, renewals: impl Future<Output = ()>) {
    let sigterm = Bug::ReleasesLeaseBeforeDraining.is_on().then(|| signal(SignalKind::terminate()));
    let Some(Ok(mut sigterm)) = sigterm else { return renewals.await };
    tokio::select! {
        () = renewals => return,
        _ = sigterm.recv() => {}
    }
    let release = api::merge(&leases, NAME, json!({"spec": {"holderIdentity": ""}}));
    let _ = tokio::join!(timeout(DRAIN, release), sleep(DRAIN));
    std::process::exit(0);
}

pub fn is_released(lease: &DynamicObject) -> bool {
    Bug::ReleasesLeaseBeforeDraining.is_on() && lease.data["spec"]["holderIdentity"] == ""
}
