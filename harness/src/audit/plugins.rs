//! The network plug-ins that an audit knows: how each shows itself, and where it gets pods' addresses.

use serde::Deserialize;

use Allocator as A;

pub(super) const FLANNEL: &str = "flannel";
pub(super) const KINDNET: &str = "kindnet";
pub(super) const KUBE_ROUTER: &str = "kube-router";
pub(super) const CALICO: &str = "Calico";
pub(super) const CILIUM: &str = "Cilium";
pub(super) const KUBE_OVN: &str = "Kube-OVN";
pub(super) const OVN: &str = "ovn-kubernetes";
pub(super) const SDN: &str = "OpenShift SDN";

/// Where a plug-in gets pods' addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ipam {
    /// From the first of these that has given the node a block. With none, from a cloud or a store that we cannot read.
    From(&'static [Allocator]),
    /// It runs behind another plug-in, which gets them.
    Chained,
}

pub(super) const POD_CIDRS: Ipam = Ipam::From(&[A::Kubernetes]);
pub(super) const BLOCKLESS: Ipam = Ipam::From(&[]);

pub(super) struct Plugin {
    pub name: &'static str,
    /// Unless its settings say otherwise.
    pub ipam: Ipam,
    /// How the names of its pods on each node start.
    pub agents: &'static [&'static str],
    /// How the keys of its annotations on nodes start, or its reason for the condition `NetworkUnavailable`.
    pub traces: &'static [&'static str],
}

/// Those with stores of their own come first, since `spec.podCIDRs` is set whether or not anything uses it.
#[rustfmt::skip]
pub(super) const PLUGINS: [Plugin; 13] = [
    Plugin { name: OVN, ipam: Ipam::From(&[A::Ovn, A::OvnHybrid]), agents: &["ovnkube-node-"], traces: &["k8s.ovn.org/"] },
    Plugin { name: SDN, ipam: Ipam::From(&[A::Sdn]), agents: &["sdn-"], traces: &[] },
    Plugin { name: KUBE_OVN, ipam: Ipam::From(&[A::KubeOvn]), agents: &["kube-ovn-cni-"], traces: &["ovn.kubernetes.io/"] },
    Plugin { name: "the Amazon VPC CNI", ipam: BLOCKLESS, agents: &["aws-node-"], traces: &[] },
    Plugin { name: "Azure CNI", ipam: BLOCKLESS, agents: &["azure-cns-", "azure-cni-"], traces: &[] },
    Plugin { name: "Terway", ipam: BLOCKLESS, agents: &["terway-"], traces: &[] },
    Plugin { name: "Weave Net", ipam: BLOCKLESS, agents: &["weave-net-"], traces: &["WeaveIsUp"] },
    Plugin { name: CILIUM, ipam: Ipam::From(&[A::Cilium]), agents: &["cilium-", "anetd-"], traces: &["io.cilium.network.", "network.cilium.io/", "CiliumIsUp"] },
    Plugin { name: CALICO, ipam: Ipam::From(&[A::Calico]), agents: &["calico-node-"], traces: &["projectcalico.org/", "CalicoIsUp"] },
    Plugin { name: KUBE_ROUTER, ipam: Ipam::From(&[A::KubeRouter, A::Kubernetes]), agents: &["kube-router-"], traces: &["kube-router.io/pod-cidr"] },
    Plugin { name: FLANNEL, ipam: POD_CIDRS, agents: &["kube-flannel-", "canal-"], traces: &["flannel.alpha.coreos.com/", "FlannelIsUp"] },
    Plugin { name: KINDNET, ipam: POD_CIDRS, agents: &["kindnet-"], traces: &[] },
    Plugin { name: "GKE's netd", ipam: POD_CIDRS, agents: &["netd-"], traces: &[] },
];

/// Words in the names of pods that look like a plug-in's agent, and hand out no address.
pub(super) const NOT_AGENTS: [&str; 8] =
    ["operator", "controller", "envoy", "termination-handler", "multus", "istio-cni", "linkerd-cni", "whereabouts"];

/// Node annotations with an address that a plug-in takes for itself: the plug-in, the end of the key, and its name.
pub(super) const OWN_ADDRESSES: [(&str, &str, &str); 7] = [
    (CILIUM, "-cilium-host", "CiliumInternalIP"),
    (CILIUM, "-health-ip", "health address"),
    (CILIUM, "-Ingress-ip", "Ingress address"),
    (CALICO, "IPIPTunnelAddr", "IPIP tunnel address"),
    (CALICO, "VXLANTunnelAddr", "VXLAN tunnel address"),
    (CALICO, "WireguardInterfaceAddr", "WireGuard address"),
    (KUBE_OVN, "ovn.kubernetes.io/ip_address", "join address"),
];

pub(super) const KUBE_OVN_SUBNET: &str = "ovn.kubernetes.io/logical_switch";

/// Pod annotations that choose another network than the cluster's, each with the value that does not. The first counts.
pub(super) const POD_NETWORKS: [(&str, &str); 4] = [
    ("ovn.kubernetes.io/logical_router", "ovn-cluster"),
    (KUBE_OVN_SUBNET, "ovn-default"),
    ("v1.multus-cni.io/default-network", ""),
    ("cni.projectcalico.org/ipAddrsNoIpam", ""),
];

/// The ranges of the bridges that containerd, Podman, CRI-O and Docker bring with them.
pub(super) const RUNTIME_BRIDGES: [&str; 4] = ["10.88.0.0/16", "10.85.0.0/16", "172.17.0.0/16", "1100:200::/24"];

/// How well an object shows that a plug-in is in use, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    /// An annotation or a block, which stay when the plug-in is replaced.
    Trace,
    Configured,
    Running,
}

/// Whose pools blocks come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Allocator {
    /// Whatever writes `spec.podCIDRs`.
    Kubernetes,
    Cilium,
    Calico,
    Ovn,
    /// ovn-kubernetes has a second range for Windows nodes.
    OvnHybrid,
    Sdn,
    KubeOvn,
    /// Whoever writes kube-router's annotation.
    KubeRouter,
    Own,
}

impl Allocator {
    /// Of several, the first that has any block counts.
    pub fn stores(self) -> &'static [Store] {
        match self {
            Self::Kubernetes => &[Store::Spec],
            Self::Cilium => &[Store::CiliumNode, Store::CiliumAnnotation],
            Self::Calico => &[Store::Calico],
            Self::Ovn => &[Store::Ovn],
            Self::OvnHybrid => &[Store::OvnHybrid],
            Self::Sdn => &[Store::HostSubnet],
            Self::KubeOvn => &[],
            Self::KubeRouter => &[Store::KubeRouter],
            Self::Own => &[Store::Own],
        }
    }

    /// Whether a pod may have any address of the pools, and not only those of its node's blocks.
    pub fn shares_pools(self) -> bool {
        matches!(self, Self::Calico | Self::KubeOvn)
    }

    /// What to ask `kubectl get` for, to have its blocks and pools.
    pub fn resources(self) -> &'static str {
        match self {
            Self::Cilium => "ciliumnodes,configmaps -A",
            Self::Calico => "blockaffinities.crd.projectcalico.org,ippools.crd.projectcalico.org",
            Self::Sdn => "hostsubnets,clusternetworks",
            Self::KubeOvn => "subnets.kubeovn.io",
            Self::OvnHybrid => "networks.operator.openshift.io",
            Self::Kubernetes | Self::Ovn | Self::KubeRouter | Self::Own => "nodes,configmaps -A",
        }
    }
}

/// Where blocks are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub(super) enum Store {
    Spec,
    CiliumNode,
    CiliumAnnotation,
    Calico,
    Ovn,
    OvnHybrid,
    HostSubnet,
    KubeRouter,
    Own,
    /// Single addresses, which stand in for blocks that were not read.
    Pods,
}

impl Store {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spec => "spec.podCIDRs",
            Self::CiliumNode => "CiliumNodes",
            Self::CiliumAnnotation => "Cilium's annotation",
            Self::Calico => "Calico's BlockAffinities",
            Self::Ovn => "ovn-kubernetes' annotation",
            Self::OvnHybrid => "ovn-kubernetes' hybrid overlay annotation",
            Self::HostSubnet => "HostSubnets",
            Self::KubeRouter => "kube-router's annotation",
            Self::Own => "the target's store",
            Self::Pods => "pods' addresses",
        }
    }

    /// The plug-in that keeps it.
    pub fn plugin(self) -> Option<&'static str> {
        let keeps = |allocators: &[Allocator]| allocators.iter().any(|it| it.stores().contains(&self));
        let plugin = PLUGINS.iter().find(|it| matches!(it.ipam, Ipam::From(allocators) if keeps(allocators)));
        plugin.filter(|_| self != Self::Spec).map(|it| it.name)
    }
}
