//! Leader election.

use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use serde_json::json;
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::time::sleep;

use crate::api::{self, Cluster, GROUP, Objects, RETRY_PAUSE};
use crate::switches::Fault;

const NAME: &str = "ipamcheck-mutants";
/// How long a standby sees no renewal before it takes over.
const DURATION: Duration = Duration::from_secs(3);
/// How long a renewal lets the leader write.
const VALIDITY: Duration = Duration::from_secs(2);

/// One replica's time as the leader. When another takes over, the process ends.
pub struct Term {
    pub has_predecessor: bool,
    valid_until: Receiver<Instant>,
}

impl Term {
    pub fn is_valid(&self) -> bool {
        Instant::now() < *self.valid_until.borrow() || Fault::OutstaysItsLease.is_on()
    }
}

/// Returns once this replica leads, and no write of an earlier leader can land.
pub async fn win(cluster: &Cluster) -> Term {
    let leases = cluster.namespaced("coordination.k8s.io", "Lease");
    let identity = format!("{:x}", rand::random::<u64>());
    let (lease, has_predecessor) = campaign(&leases, &identity).await;
    eprintln!("leading as {identity}");
    let (renewals, valid_until) = channel(Instant::now());
    tokio::spawn(keep(leases, lease, identity.clone(), renewals));
    if has_predecessor && !Fault::SkipsFence.is_on() {
        fence(&cluster.nodes(), &identity).await;
    }
    Term { has_predecessor, valid_until }
}

/// Tells the lease that it won, and whether it was another's before.
async fn campaign(leases: &Objects, identity: &str) -> (DynamicObject, bool) {
    let (mut version, mut since) = (None, Instant::now());
    loop {
        match api::insist(|| leases.get(NAME)).await {
            None => {
                let lease = json!({"metadata": {"name": NAME}, "spec": {"holderIdentity": identity}});
                if let Ok(won) = api::create(leases, lease).await {
                    return (won, false);
                }
            }
            Some(lease) if lease.resource_version() != version => {
                (version, since) = (lease.resource_version(), Instant::now());
            }
            Some(lease) if since.elapsed() > DURATION => {
                if let Ok(won) = claim(leases, &lease, identity).await {
                    return (won, true);
                }
            }
            Some(_) => {}
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn claim(leases: &Objects, lease: &DynamicObject, identity: &str) -> kube::Result<DynamicObject> {
    let spec = json!({"holderIdentity": identity, "renewTime": format!("{:.6}", jiff::Timestamp::now())});
    api::merge(leases, NAME, json!({"metadata": {"resourceVersion": lease.resource_version()}, "spec": spec})).await
}

async fn keep(leases: Objects, mut lease: DynamicObject, identity: String, valid_until: Sender<Instant>) {
    loop {
        let sent = Instant::now();
        match claim(&leases, &lease, &identity).await {
            Ok(renewed) => {
                lease = renewed;
                valid_until.send_replace(sent + VALIDITY);
            }
            Err(error) if api::status(&error) != Some(409) => eprintln!("cannot renew the lease: {error}"),
            Err(_) if Fault::OutstaysItsLease.is_on() => return,
            Err(_) => {
                eprintln!("lost the lease");
                std::process::exit(1);
            }
        }
        sleep(RETRY_PAUSE).await;
    }
}

/// A write carries its node's version, so moving that version makes the write fail.
async fn fence(nodes: &Objects, identity: &str) {
    let everything = ListParams::default();
    let listed = api::insist(|| nodes.list(&everything)).await.into_iter().flatten();
    let waiting: Vec<_> = listed.filter(|node| node.data["spec"]["podCIDRs"].is_null()).collect();
    let patch = json!({"metadata": {"annotations": {format!("{GROUP}/leader"): identity}}});
    for name in waiting.iter().map(ResourceExt::name_any) {
        api::insist(|| api::merge(nodes, &name, patch.clone())).await;
    }
}
