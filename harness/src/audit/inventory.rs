//! The few facts that an audit keeps about each object.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::cidr::{Cidr, Family};
use crate::model::selector::{Labels, Term};

/// A kind of object that an audit reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum KindId {
    Node,
    Pod,
    Service,
    ConfigMap,
    ClusterCidr,
    ServiceCidr,
    CiliumNode,
    CiliumPool,
    BlockAffinity,
    CalicoPool,
    OpenShiftNetwork,
    /// Another kind, in which the user's target keeps blocks.
    Own(usize),
}

#[derive(Clone, Default)]
pub(crate) struct Inventory {
    /// By name, which is `namespace/name` where there is a namespace.
    pub(super) records: BTreeMap<KindId, BTreeMap<String, Record>>,
    /// The kinds for which the input has a list, even an empty one.
    pub(super) listed: BTreeSet<KindId>,
    /// The kinds that the user may not list, each with its resource name.
    pub(super) forbidden: BTreeMap<KindId, String>,
    /// Why files in a folder could not be read.
    pub(super) bad_files: Vec<String>,
    pub(super) past_overlaps: Vec<PastOverlap>,
}

/// Two nodes that shared addresses until one was deleted.
#[derive(Clone)]
pub(super) struct PastOverlap {
    pub deleted: (String, Cidr),
    pub other: (String, Cidr),
}

#[derive(Clone)]
pub(super) struct Record {
    pub version: Option<u64>,
    pub facts: Facts,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Facts {
    pub body: Body,
    pub statements: Box<[Statement]>,
    pub claims: Box<[Claim]>,
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Body {
    #[default]
    Nothing,
    Node(Box<Node>),
    /// A pod that has addresses of its own now.
    Pod(Pod),
    ClusterIps(Box<[Cidr]>),
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Node {
    pub uid: String,
    /// `spec.podCIDRs`, in their order.
    pub blocks: Vec<Cidr>,
    pub internal: Vec<Cidr>,
    pub external: Vec<Cidr>,
    pub max_pods: Option<u32>,
    /// Kept only for nodes without a block, to save memory.
    pub labels: Labels,
    /// It is terminating or virtual, or its block is invalid.
    pub needs_no_block: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Pod {
    pub node: Box<str>,
    pub addresses: Box<[Cidr]>,
}

/// Where blocks are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
pub(super) enum Store {
    Spec,
    CiliumNode,
    CiliumAnnotation,
    Calico,
    Ovn,
    Own,
}

/// Whose pools blocks come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Allocator {
    /// Whatever writes `spec.podCIDRs`.
    Kubernetes,
    Cilium,
    Calico,
    Ovn,
    Own,
}

/// A block of any store. Those of `spec.podCIDRs` are claims only if they are no CIDRs.
#[derive(Clone, PartialEq)]
pub(super) struct Claim {
    pub store: Store,
    /// The node's name, or the object's if it names none.
    pub holder: String,
    pub has_node: bool,
    /// The error describes a value that is not a CIDR.
    pub block: Result<Cidr, String>,
}

/// What an object says about the cluster as a whole.
#[derive(Clone, PartialEq)]
pub(super) enum Statement {
    Pool(Pool),
    InvalidPool {
        name: String,
        flaw: String,
    },
    Manager(Manager),
    ServiceRanges(Authority, Ranges),
    Reserved(Ranges),
    /// A component assumes that all pod addresses are in these ranges.
    Expects(Consumer, Ranges),
    Plugin(Plugin),
    /// Names a value that should hold addresses, but is redacted or malformed.
    Unreadable(String),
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

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Consumer {
    Flannel,
    Kindnet,
    KubeProxy,
    /// Is given only the first range, which is harmless.
    GkeProxy,
    Kubeadm,
}

/// A sign of the network plug-in that a cluster runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Plugin {
    /// One that takes pods' addresses from `spec.podCIDRs`.
    UsesSpec,
    /// flannel's annotations, which stay when it is replaced.
    FlannelTraces,
    Calico,
    Cilium,
    CiliumMode(CiliumMode),
    CiliumWithout(Family),
    Ovn,
    /// One that gives nodes no blocks.
    Blockless(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CiliumMode {
    Kubernetes,
    ClusterPool,
    MultiPool,
    /// Pods' addresses come from a cloud.
    Cloud,
    /// They come from another plug-in.
    Chained,
}

/// The settings of kube-controller-manager's allocator.
#[derive(Clone, PartialEq)]
pub(super) struct Manager {
    pub source: String,
    pub authority: Authority,
    pub allocates: bool,
    pub ranges: Vec<Cidr>,
    pub mask: Option<u8>,
    pub mask_ipv4: Option<u8>,
    pub mask_ipv6: Option<u8>,
    pub services: Vec<Cidr>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Pool {
    pub name: String,
    pub allocator: Allocator,
    /// A node gets a block of each family that they have.
    pub ranges: Vec<Range>,
    pub selector: Vec<Term>,
    /// It serves no more nodes.
    pub closed: bool,
    /// It is an object of its own, so its nodes may be older than it is.
    pub is_object: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Range {
    pub cidr: Cidr,
    /// The prefix length of a block.
    pub mask: u8,
    pub mask_source: MaskSource,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MaskSource {
    Stated,
    Default,
    /// It is that of most blocks.
    Guessed,
}

impl Inventory {
    pub(super) fn get(&self, kind_id: KindId, name: &str) -> Option<&Record> {
        self.records.get(&kind_id)?.get(name)
    }

    pub(super) fn of(&self, kind_id: KindId) -> impl Iterator<Item = (&str, &Record)> {
        self.records.get(&kind_id).into_iter().flatten().map(|(name, record)| (name.as_str(), record))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Record> {
        self.records.values().flat_map(BTreeMap::values)
    }

    pub(super) fn put(&mut self, kind_id: KindId, name: String, record: Record) {
        self.records.entry(kind_id).or_default().insert(name, record);
    }

    pub(super) fn remove(&mut self, kind_id: KindId, name: &str) {
        self.records.entry(kind_id).or_default().remove(name);
    }
}

impl Record {
    pub fn node(&self) -> Option<&Node> {
        if let Body::Node(node) = &self.facts.body { Some(node) } else { None }
    }

    /// Whether `other` is a later state of this object. A node with another UID may be of another cluster.
    pub fn is_superseded_by(&self, other: &Self) -> bool {
        self.version.zip(other.version).is_some_and(|(this, other)| this < other)
            && self.node().map(|node| &node.uid) == other.node().map(|node| &node.uid)
    }
}

impl Node {
    pub fn addresses(&self) -> impl Iterator<Item = Cidr> {
        self.internal.iter().chain(&self.external).copied()
    }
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

impl Manager {
    pub fn ranges_with_masks(&self) -> Vec<Range> {
        let mask = |cidr: Cidr| if cidr.family() == Family::Ipv4 { self.mask_ipv4 } else { self.mask_ipv6 };
        self.ranges
            .iter()
            .map(|&cidr| Range::new(cidr, mask(cidr).or(self.mask.filter(|_| self.ranges.len() == 1))))
            .collect()
    }
}

impl Pool {
    /// An open pool for all nodes.
    pub fn new(name: impl Into<String>, allocator: Allocator, ranges: Vec<Range>) -> Self {
        Self { name: name.into(), allocator, ranges, selector: Vec::new(), closed: false, is_object: false }
    }

    pub fn selects(&self, node: &str, labels: &Labels) -> bool {
        self.selector.is_empty() || self.selector.iter().any(|term| term.matches(node, labels))
    }

    pub fn cidrs(&self) -> impl Iterator<Item = Cidr> {
        self.ranges.iter().map(|range| range.cidr)
    }

    pub fn families(&self) -> BTreeSet<Family> {
        self.cidrs().map(Cidr::family).collect()
    }
}

impl Range {
    /// Without a mask, blocks have kube-controller-manager's default size.
    pub fn new(cidr: Cidr, mask: Option<u8>) -> Self {
        let default = if cidr.family() == Family::Ipv4 { 24 } else { 64 };
        let mask_source = if mask.is_some() { MaskSource::Stated } else { MaskSource::Default };
        Self { cidr, mask: mask.unwrap_or(default), mask_source }
    }

    pub fn holds_a_block(self) -> bool {
        (self.cidr.prefix()..=self.cidr.family().bits()).contains(&self.mask)
    }
}
