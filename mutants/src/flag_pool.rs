//! The ClusterCIDR that stands for `--cluster-cidr`.

use std::hash::{DefaultHasher, Hash, Hasher};

use ipnet::IpNet;
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, Preconditions};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::api::{self, Cluster, Objects, RETRY_PAUSE, Result};
use crate::cidr::is_ipv4;
use crate::pool::PoolKind;
use crate::sample::{Bug, feeds};
use crate::switches::Fault;

const PREFIX: &str = "created-from-flags-";
/// Flags that the API server rejects must end in an error.
const ATTEMPTS: u32 = 100;

/// Leaves exactly one such pool live: the one that the flags describe.
pub async fn establish(cluster: &Cluster, ranges: &[IpNet], host_bits: u8) -> Result {
    let mut spec = json!({"perNodeHostBits": if Fault::IgnoresMaskFlag.is_on() { 8 } else { host_bits }});
    for &range in ranges {
        spec[if is_ipv4(range) { "ipv4" } else { "ipv6" }] = range.to_string().into();
    }

    let pools = PoolKind::ClusterCidr.objects(cluster);
    let mut earlier = if Bug::TrustsStaleFlagPool.is_on() {
        feeds::list_any_version(&pools).await
    } else {
        api::list_all(&pools).await
    };
    earlier.retain(|pool| pool.name_any().starts_with(PREFIX));
    let mut is_there = false;
    for pool in earlier.iter().filter(|pool| pool.metadata.deletion_timestamp.is_none()) {
        if pool.data["spec"] == spec && !Fault::RecreatesFlagPool.is_on() {
            is_there = true;
        } else if !Fault::KeepsOldFlagPool.is_on() && !Bug::RetiresFlagPoolOnlyOnChange.is_on() {
            retire(&pools, pool).await;
        }
    }
    let is_mid_swap = !earlier.is_empty() && earlier.iter().all(|pool| pool.metadata.deletion_timestamp.is_some());
    if is_there || (is_mid_swap && Bug::LosesFlagPoolMidSwap.is_on()) {
        return Ok(());
    }

    let mut hasher = DefaultHasher::new();
    (ranges, host_bits).hash(&mut hasher);
    if !Fault::ReusesFlagPoolName.is_on() {
        // A terminating pool may have come from the same flags.
        earlier.iter().for_each(|pool| pool.metadata.uid.hash(&mut hasher));
    }
    create(&pools, &format!("{PREFIX}{:x}", hasher.finish()), &spec).await?;
    for pool in earlier.iter().filter(|_| Bug::RetiresFlagPoolOnlyOnChange.is_on()) {
        retire(&pools, pool).await;
    }
    Ok(())
}

async fn retire(pools: &Objects, pool: &DynamicObject) {
    let (name, only_this) = (pool.name_any(), Preconditions { uid: pool.uid(), resource_version: None });
    let params = DeleteParams::default().preconditions(only_this);
    api::retry(|| pools.delete(&name, &params)).await;
}

/// Every attempt has the same name, so one that lands late makes no second pool.
async fn create(pools: &Objects, name: &str, spec: &Value) -> Result {
    let metadata = json!({"name": name});
    let pool =
        json!({"apiVersion": "networking.x-k8s.io/v1", "kind": "ClusterCIDR", "metadata": metadata, "spec": spec});
    let mut attempts = 1;
    while let Err(error) = api::create(pools, pool.clone()).await {
        match api::retry(|| pools.get(name)).await {
            Some(landed) if landed.metadata.deletion_timestamp.is_none() => break,
            None if attempts < ATTEMPTS => attempts += 1,
            _ => return Err(error.into()),
        }
        sleep(RETRY_PAUSE).await;
    }
    Ok(())
}
