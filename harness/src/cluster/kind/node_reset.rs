//! What an operator does on the machines, to have a node join afresh.

use std::net::IpAddr;

use super::KindCluster;
use crate::model::error::Result;

/// The folders are those of kindnet and of `host-local`.
const RESET: &str = r#"systemctl stop kubelet || exit
    rm -rf /etc/cni/net.d/* /run/cni-ipam-state /var/lib/cni/networks
    for link in /sys/class/net/veth* /sys/class/net/cni0; do ip link delete "${link##*/}" 2>/dev/null; done
    true"#;
const FORGET_ROUTES: &str = r#"for address; do
        case $address in *:*) family=-6 ;; *) family=-4 ;; esac
        ip $family route flush via "$address" || exit
    done"#;

impl KindCluster {
    /// Stops a drained node's kubelet, and clears its CNI state and the other nodes' routes to it.
    pub async fn reset_node(&self, node: &str, addresses: &[IpAddr], others: &[String]) -> Result<()> {
        self.shell(node, RESET).read().await?;
        let forget = |other: &String| self.shell(other, FORGET_ROUTES).args(addresses.iter().map(IpAddr::to_string));
        futures::future::try_join_all(others.iter().map(|other| forget(other).read())).await.map(drop)
    }

    pub async fn start_kubelet(&self, node: &str) -> Result<()> {
        self.shell(node, "systemctl start kubelet").read().await.map(drop)
    }
}
