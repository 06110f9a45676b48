//! The ClusterCIDR that stands for `--cluster-cidr`.

use std::hash::{DefaultHasher, Hash, Hasher};

use ipnet::IpNet;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use serde_json::json;

use crate::api::{self, Cluster, Result};
use crate::cidr::is_ipv4;
use crate::pool::PoolKind;
use crate::switches::Fault;

const PREFIX: &str = "created-from-flags-";

/// Leaves exactly one such pool live: the one that the flags describe.
pub async fn establish(cluster: &Cluster, ranges: &[IpNet], host_bits: u8) -> Result {
    let mut spec = json!({"perNodeHostBits": if Fault::IgnoresMaskFlag.is_on() { 8 } else { host_bits }});
    for &range in ranges {
        spec[if is_ipv4(range) { "ipv4" } else { "ipv6" }] = range.to_string().into();
    }

    let pools = PoolKind::ClusterCidr.objects(cluster);
    let mut earlier = pools.list(&ListParams::default()).await?.items;
    earlier.retain(|pool| pool.name_any().starts_with(PREFIX));
    let mut is_there = false;
    for pool in earlier.iter().filter(|pool| pool.metadata.deletion_timestamp.is_none()) {
        if pool.data["spec"] == spec && !Fault::RecreatesFlagPool.is_on() {
            is_there = true;
        } else if !Fault::KeepsOldFlagPool.is_on() {
            pools.delete(&pool.name_any(), &DeleteParams::default()).await?;
        }
    }
    if is_there {
        return Ok(());
    }

    let mut hasher = DefaultHasher::new();
    (ranges, host_bits).hash(&mut hasher);
    if !Fault::ReusesFlagPoolName.is_on() {
        // A terminating pool may have come from the same flags.
        earlier.iter().for_each(|pool| pool.metadata.uid.hash(&mut hasher));
    }
    let metadata = json!({"name": format!("{PREFIX}{:x}", hasher.finish())});
    let pool =
        json!({"apiVersion": "networking.x-k8s.io/v1", "kind": "ClusterCIDR", "metadata": metadata, "spec": spec});
    api::create(&pools, pool).await?;
    Ok(())
}
