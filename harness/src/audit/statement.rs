//! What an object says about other things than itself.

use super::plugins::{CILIUM, Evidence, FLANNEL, Ipam, KINDNET, Store};
use super::pool::{Manager, Pool};
use crate::model::cidr::{Cidr, Family};

#[derive(Clone, PartialEq)]
pub(super) enum Statement {
    Claim(Claim),
    /// A block that no node holds, and that none can get.
    Orphan(Cidr),
    Pool(Box<Pool>),
    InvalidPool {
        name: String,
        flaw: String,
    },
    Manager(Box<Manager>),
    ServiceRanges(Authority, Ranges),
    Reserved(Ranges),
    /// A component assumes that all pod addresses are in these ranges.
    Expects(Consumer, Ranges),
    Sign(Sign),
    /// A plug-in's settings say where it gets addresses.
    Mode(&'static str, Authority, Ipam),
    OwnAddress(OwnAddress),
    Trait(Trait),
    Planned(Planned),
    /// Names a value that should hold addresses, but is redacted or malformed.
    Unreadable(String),
}

/// A block of any store. Those of `spec.podCIDRs` are claims only if they are no CIDRs.
#[derive(Clone, PartialEq)]
pub(super) struct Claim {
    pub store: Store,
    /// The node's name, or the object's if it names none.
    pub holder: Box<str>,
    pub has_node: bool,
    /// The error describes a value that is not a CIDR.
    pub block: Result<Cidr, String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Ranges {
    pub source: String,
    pub cidrs: Vec<Cidr>,
}

/// How far a statement can be trusted, most trusted first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Authority {
    /// From the running component that owns the setting.
    Running,
    /// From another component's flags, or an installer's config.
    Secondhand,
    /// It is a distribution's default, which counts unless the cluster contradicts it.
    Default,
}

/// What keeps a copy of the pod range, in the order in which the copies are changed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Consumer {
    Flannel,
    Kindnet,
    CiliumRouting,
    KubeProxy,
    /// Is given only the first range, which is harmless.
    GkeProxy,
    CloudRoutes,
    Kubeadm,
}

/// A sign of a network plug-in.
#[derive(Clone, PartialEq)]
pub(super) struct Sign {
    /// `None` for one that we do not know.
    pub plugin: Option<&'static str>,
    pub evidence: Evidence,
    /// Empty for the whole cluster.
    pub node: Box<str>,
}

/// An address that a plug-in takes for itself on a node.
#[derive(Clone, PartialEq)]
pub(super) struct OwnAddress {
    pub plugin: &'static str,
    pub name: &'static str,
    pub node: Box<str>,
    pub address: Cidr,
}

/// Something that is true of the whole cluster.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trait {
    /// The cloud routes each node's `spec.podCIDRs` to it.
    CloudRoutes,
    KubeProxyRuns,
    /// kube-proxy takes `spec.podCIDRs` for the addresses of its node's pods.
    KubeProxyUsesPodCidrs,
    /// Cilium does not start on a node without `spec.podCIDRs`.
    CiliumNeedsPodCidrs,
    /// Cilium gives a node more blocks as it needs them.
    CiliumMultiPool,
    CiliumWithout(Family),
    /// This plug-in carries pods' traffic between nodes itself, by a tunnel or by routes of its own.
    CarriesTraffic(&'static str),
    /// This plug-in leaves that to the network.
    NeedsRoutes(&'static str),
    /// The Kube-OVN Subnet with this hash of its name is no part of the cluster's network.
    SubnetApart(u32),
    /// How the distribution has its pod range set, in place of kube-controller-manager's flag.
    RangeSetting(&'static str),
}

/// What an installer's config says about the nodes to come.
#[derive(Clone, PartialEq)]
pub(super) enum Planned {
    /// There will be at least this many.
    Nodes(usize),
    /// A node's name and address.
    Address(String, Cidr),
    MaxPods(u32),
    /// The default plug-in is turned off, so `spec.podCIDRs` may go unused.
    OtherPlugin,
}

impl Ranges {
    pub fn cover(&self, cidr: Cidr) -> bool {
        self.cidrs.iter().any(|range| range.contains(cidr))
    }

    /// Whether there are ranges of its family, and it lies in none.
    pub fn exclude(&self, cidr: Cidr) -> bool {
        self.cidrs.iter().any(|range| range.family() == cidr.family()) && !self.cover(cidr)
    }
}

impl Consumer {
    /// The plug-in that it is, if it is one.
    pub fn plugin(self) -> Option<&'static str> {
        match self {
            Self::Flannel => Some(FLANNEL),
            Self::Kindnet => Some(KINDNET),
            Self::CiliumRouting => Some(CILIUM),
            _ => None,
        }
    }

    /// What happens to a node whose block its copy leaves out.
    pub fn effect_of_an_outlier(self) -> &'static str {
        match self {
            Self::Flannel => "flannel does not start on such a node, or masquerades its pods' traffic",
            Self::Kindnet => "kindnet masquerades the traffic to those pods",
            Self::CiliumRouting => "Cilium masquerades the traffic to those pods",
            Self::KubeProxy | Self::GkeProxy => {
                "kube-proxy treats those pods as external clients, and masquerades them"
            }
            Self::CloudRoutes => "the cloud controller does not clean up such a node's route",
            Self::Kubeadm => {
                "the next `kubeadm upgrade` gives kube-controller-manager that range, with which it will not start"
            }
        }
    }
}
