//! Leader election.

use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::json;
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::time::sleep;

use crate::api::{self, Cluster, GROUP, Objects, RETRY_PAUSE};
use crate::sample::{Bug, election};
use crate::store::Store;
use crate::switches::{Fault, Habit};

pub const NAME: &str = "ipamcheck-mutants";

struct Timing {
    /// How long a standby sees no renewal before it takes over.
    duration: Duration,
    /// How long a renewal lets the leader write.
    validity: Duration,
    /// The time between renewals.
    period: Duration,
}

fn timing() -> Timing {
    let seconds = Duration::from_secs;
    if Habit::HasLongLease.is_on() {
        Timing { duration: seconds(15), validity: seconds(10), period: seconds(2) }
    } else {
        Timing { duration: seconds(3), validity: seconds(2), period: RETRY_PAUSE }
    }
}

/// One replica's time as the leader. When another takes over, the process ends.
pub struct Term {
    pub identity: String,
    pub has_predecessor: bool,
    /// The nodes on which its predecessor's writes could still land when it began.
    pub unfenced: Vec<String>,
    valid_until: Receiver<Instant>,
}

impl Term {
    pub fn is_valid(&self) -> bool {
        Instant::now() < *self.valid_until.borrow()
            || Fault::OutstaysItsLease.is_on()
            || Fault::IgnoresFailedRenewals.is_on()
    }
}

/// How a replica acquired the Lease.
enum Win {
    Expired,
    /// There was none, so this is the first term, or somebody deleted it.
    Missing {
        was_seen: bool,
    },
}

/// Returns once this replica leads, and no write of an earlier leader can land.
pub async fn win(cluster: &Cluster) -> Term {
    let leases = cluster.namespaced("coordination.k8s.io", "Lease");
    let identity = format!("{:x}", rand::random::<u64>());
    let (lease, win) = acquire(&leases, &identity).await;
    eprintln!("leading as {identity}");
    election::unlock_on_sigterm(leases.clone());
    let (renewals, valid_until) = channel(Instant::now());
    tokio::spawn(election::release_on_sigterm(leases.clone(), renew(leases, lease, identity.clone(), renewals)));
    let has_predecessor = match win {
        Win::Expired => true,
        Win::Missing { .. } if Fault::TrustsMissingLease.is_on() => false,
        Win::Missing { was_seen: false } if Fault::TrustsUnseenLease.is_on() => false,
        Win::Missing { was_seen } => {
            // A replica may never have seen the lease, but a served node shows that somebody led, and may still.
            let was_deleted = was_seen || !api::list_all(&cluster.nodes()).await.iter().all(is_waiting);
            if was_deleted {
                sleep(timing().duration).await;
            }
            was_deleted
        }
    };
    let mut unfenced = Vec::new();
    let skips_fence = [Fault::SkipsFence, Fault::IgnoresFailedRenewals, Fault::TakesOverFromLaggingCache];
    if has_predecessor && !skips_fence.into_iter().any(Fault::is_on) {
        let nodes = api::list_all(&cluster.nodes()).await;
        let waiting: Vec<_> = nodes.into_iter().filter(is_waiting).map(|node| node.name_any()).collect();
        if Fault::FencesInBackground.is_on() {
            unfenced.clone_from(&waiting);
            tokio::spawn(fence(cluster.nodes(), waiting, identity.clone()));
        } else {
            fence(cluster.nodes(), waiting, identity.clone()).await;
        }
    }
    Term { identity, has_predecessor, unfenced, valid_until }
}

async fn acquire(leases: &Objects, identity: &str) -> (DynamicObject, Win) {
    let (mut version, mut since) = (None, Instant::now());
    loop {
        match api::retry(|| election::read_as_candidate(leases)).await {
            None => {
                let lease = json!({"metadata": {"name": NAME}, "spec": {"holderIdentity": identity}});
                if let Ok(won) = api::create(leases, lease).await {
                    return (won, Win::Missing { was_seen: version.is_some() });
                }
            }
            Some(lease) if lease.resource_version() != version => {
                (version, since) = (lease.resource_version(), Instant::now());
            }
            Some(lease)
                if (since.elapsed() > timing().duration && !Bug::LeadsForLife.is_on())
                    || election::is_released(&lease) =>
            {
                if let Ok(won) = claim(leases, &lease, identity).await {
                    return (won, Win::Expired);
                }
            }
            Some(_) => {}
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn claim(leases: &Objects, lease: &DynamicObject, identity: &str) -> kube::Result<DynamicObject> {
    let mut spec = json!({"holderIdentity": identity, "renewTime": format!("{:.6}", jiff::Timestamp::now())});
    if Habit::HasLongLease.is_on() {
        spec["leaseDurationSeconds"] = timing().duration.as_secs().into();
    }
    api::merge(leases, NAME, json!({"metadata": {"resourceVersion": lease.resource_version()}, "spec": spec})).await
}

async fn renew(leases: Objects, mut lease: DynamicObject, identity: String, valid_until: Sender<Instant>) {
    loop {
        let sent = Instant::now();
        match claim(&leases, &lease, &identity).await {
            Ok(renewed) => {
                lease = renewed;
                valid_until.send_replace(sent + timing().validity);
                sleep(timing().period).await;
                continue;
            }
            Err(_) if Bug::IdlesAfterLostLease.is_on() && *valid_until.borrow() < Instant::now() => return,
            Err(error) if api::status(&error) != Some(409) => eprintln!("cannot renew the lease: {error}"),
            Err(_) if Fault::RenewsAnothersLease.is_on() => {
                lease = leases.get(NAME).await.unwrap_or(lease);
                continue;
            }
            // The conflict may be with a renewal of its own, whose reply was lost.
            Err(_) => match api::retry(|| leases.get(NAME)).await {
                Some(current) if current.data["spec"]["holderIdentity"] == identity => lease = current,
                _ if Fault::OutstaysItsLease.is_on() || Bug::IdlesAfterLostLease.is_on() => return,
                _ => {
                    eprintln!("lost the lease");
                    std::process::exit(1);
                }
            },
        }
        sleep(RETRY_PAUSE).await;
    }
}

fn is_waiting(node: &DynamicObject) -> bool {
    Store::Spec.blocks_on(node).is_empty()
}

async fn fence(nodes: Objects, names: Vec<String>, identity: String) {
    for name in names {
        fence_node(&nodes, &name, &identity).await;
    }
}

/// A write carries its node's version, so moving that version makes the write fail.
pub async fn fence_node(nodes: &Objects, name: &str, identity: &str) -> Option<DynamicObject> {
    let patch = json!({"metadata": {"annotations": {format!("{GROUP}/leader"): identity}}});
    api::retry(|| api::merge(nodes, name, patch.clone())).await
}

pub async fn renew_own(cluster: Cluster) {
    let (leases, name) =
        (cluster.namespaced("coordination.k8s.io", "Lease"), format!("replica-{:x}", rand::random::<u64>()));
    for renewal in 0.. {
        let renewed = api::merge(&leases, &name, json!({"spec": {"leaseTransitions": renewal}})).await;
        if renewed.is_err_and(|error| api::status(&error) == Some(404)) {
            let _ = api::create(&leases, json!({"metadata": {"name": name}})).await;
        }
        sleep(RETRY_PAUSE / 4).await;
    }
}
