//! Keeps a kind cluster's own nodes out of scenarios, where each would take a block from a tiny pool.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Service};
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams, PostParams};
use serde_json::json;

use super::KindCluster;
use crate::cluster::access::eventually;
use crate::cluster::api::{ApiContext, unless_gone};
use crate::model::error::{Context, Error, Result};

/// The label that numbers a cluster's own nodes, from 0.
pub(crate) const REAL_NODE: &str = "ipamcheck/real-node";

/// An IPv4 and an IPv6 block, from the ranges that are set aside for benchmarks.
fn parking(index: usize) -> [String; 2] {
    [format!("198.19.{index}.0/24"), format!("2001:2:0:{:x}::/64", index + 1)]
}

/// A pod's own address, which is in such a block, does not count.
pub(crate) fn mentions_parking(log: &str) -> bool {
    (0..=u8::MAX.into()).flat_map(parking).any(|block| log.contains(&block))
}

/// What becomes of the Node objects of a kind cluster's own nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum RealNodes {
    /// Deleted, for a target that runs outside the cluster.
    #[default]
    Removed,
    /// Given blocks that no pool has, for a target that needs them to run on.
    Parked { has_workers: bool },
    /// Left alone, with kind's usual network add-ons, for the target to serve.
    Ordinary,
}

impl RealNodes {
    pub(super) async fn arrange(self, kind: &KindCluster, client: &kube::Client, count: usize) -> Result<()> {
        if self != Self::Ordinary {
            remove_add_ons(client).await?;
        }
        let api = Api::<Node>::all(client.clone());
        // From 1.34, `kubeadm join` does not wait for its Node.
        let registered = async || {
            let nodes = api.list(&ListParams::default()).await.cannot("list kind's nodes")?.items;
            let missing = || Error::environment(format!("only {} of {count} nodes have registered", nodes.len()));
            if nodes.len() >= count { Ok(nodes) } else { Err(missing()) }
        };
        let nodes = eventually("its nodes register", || Ok(()), registered).await?;
        for (index, name) in nodes.iter().filter_map(|node| node.metadata.name.as_deref()).enumerate() {
            match self {
                Self::Removed => remove(kind, &api, name).await?,
                Self::Parked { .. } => park(kind, client, name, index).await?,
                Self::Ordinary => {
                    eventually("its nodes take pods", || Ok(()), async || untaint(&api, name).await).await?
                }
            }
        }
        Ok(())
    }
}

/// Their pods could never run, and DNS holds an address of the tiny Service range.
async fn remove_add_ons(client: &kube::Client) -> Result<()> {
    let services = Api::<Service>::namespaced(client.clone(), "kube-system");
    let at_once = DeleteParams::background();
    let doing = "remove kind's add-ons";
    for (namespace, name) in [("kube-system", "coredns"), ("local-path-storage", "local-path-provisioner")] {
        unless_gone(Api::<Deployment>::namespaced(client.clone(), namespace).delete(name, &at_once).await)
            .api(doing)?;
    }
    unless_gone(services.delete("kube-dns", &at_once).await).map(drop).api(doing)
}

/// Scenarios remove the only worker, and a target need not tolerate the control plane.
async fn untaint(api: &Api<Node>, name: &str) -> Result<()> {
    let mut node = api.get(name).await.cannot(format!("read the node {name}"))?;
    let taints = node.spec.get_or_insert_default().taints.get_or_insert_default();
    taints.retain(|taint| !taint.key.starts_with("node-role.kubernetes.io/"));
    api.replace(name, &PostParams::default(), &node).await.map(drop).cannot(format!("untaint the node {name}"))
}

async fn remove(kind: &KindCluster, api: &Api<Node>, name: &str) -> Result<()> {
    // A kubelet registers as it starts, and kubeadm may just have restarted this one.
    let stop_registering = "echo 'registerNode: false' >>/var/lib/kubelet/config.yaml && systemctl restart kubelet";
    kind.shell(name, stop_registering).read().await?;
    api.delete(name, &DeleteParams::default()).await.map(drop).cannot(format!("delete the node {name}"))
}

/// Does the least of a CNI's and kube-proxy's work that lets a pod start and reach the API server.
async fn park(kind: &KindCluster, client: &kube::Client, name: &str, index: usize) -> Result<()> {
    const SET_UP: &str = r#"echo "$1" >/etc/cni/net.d/10-parked.conflist
        for chain in OUTPUT PREROUTING; do
            "$2" -t nat -A $chain -d "$3" -p tcp --dport 443 -j DNAT --to-destination "$4" || exit
        done"#;
    let service = api_service_address(client).await?;
    let [ipv4, ipv6] = parking(index);
    let (block, everywhere, iptables) = match service {
        IpAddr::V4(_) => (ipv4, "0.0.0.0/0", "iptables"),
        IpAddr::V6(_) => (ipv6, "::/0", "ip6tables"),
    };
    let ipam = json!({"type": "host-local", "ranges": [[{"subnet": block}]], "routes": [{"dst": everywhere}]});
    let cni =
        json!({"cniVersion": "0.3.1", "name": "parked", "plugins": [{"type": "ptp", "ipMasq": true, "ipam": ipam}]});
    let api_server: SocketAddr = kind.in_cluster_api_address().await?;
    let arguments = [cni.to_string(), iptables.into(), service.to_string(), api_server.to_string()];
    kind.shell(name, SET_UP).args(arguments).read().await?;

    // No controller is left to lift the not-ready taint.
    let patch = json!({"spec": {"podCIDR": block, "podCIDRs": [block], "taints": null}});
    let api = Api::<Node>::all(client.clone());
    api.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop).api(format!("park the node {name}"))
}

pub(super) async fn api_service_address(client: &kube::Client) -> Result<IpAddr> {
    let service = Api::<Service>::namespaced(client.clone(), "default").get("kubernetes").await;
    let address = service.cannot("read the kubernetes Service")?.spec.and_then(|spec| spec.cluster_ip?.parse().ok());
    address.ok_or_else(|| Error::environment("the kubernetes Service has no address"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_pods_own_address_is_no_parked_block() {
        assert!(super::mentions_parking("failed to mark cidr[198.19.1.0/24] at idx [0] as occupied"));
        assert!(!super::mentions_parking("read tcp 198.19.0.2:43210->10.96.0.1:443: connection reset by peer"));
    }
}
