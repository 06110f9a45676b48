//! The few facts that an audit keeps about each object.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::complaints::{Diagnosis, Reason};
use super::statement::{Claim, Statement};
use crate::model::cidr::Cidr;
use crate::model::selector::Labels;

/// A kind of object that an audit reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum KindId {
    Node,
    Pod,
    Service,
    ConfigMap,
    Event,
    ClusterCidr,
    ServiceCidr,
    CiliumNode,
    CiliumPool,
    BlockAffinity,
    IpamBlock,
    CalicoPool,
    OpenShiftNetwork,
    OpenShiftOperator,
    HostSubnet,
    ClusterNetwork,
    KubeOvnSubnet,
    /// An installer's config, which describes a cluster that may not exist yet.
    Config,
    /// Another kind, in which the user's target keeps blocks.
    Own(usize),
}

#[derive(Clone, Default)]
pub(crate) struct Inventory {
    /// By name, which is `namespace/name` where there is a namespace.
    pub(super) records: BTreeMap<KindId, BTreeMap<Box<str>, Record>>,
    /// The kinds for which the input has a list, even an empty one.
    pub(super) listed: BTreeSet<KindId>,
    /// The kinds that the user may not list, each with its resource name.
    pub(super) forbidden: BTreeMap<KindId, String>,
    /// What the input has and was not read, each with its place and cause.
    pub(super) skipped: Vec<String>,
    /// Whether objects that an audit needs were among that.
    pub(super) is_incomplete: bool,
    /// The Events of saved lists. Those of a watch are records, since they can be deleted.
    pub(super) complaints: Vec<Complaint>,
    pub(super) past_overlaps: Vec<PastOverlap>,
    /// When the objects were read from the cluster, or as near before as they show.
    pub(super) time: Option<Timestamp>,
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
}

#[derive(Clone, Default, PartialEq)]
pub(super) enum Body {
    #[default]
    Nothing,
    Node(Box<Node>),
    /// A pod that has addresses of its own now.
    Pod(Pod),
    /// A pod that is scheduled, and has yet to get an address.
    Waiting(Box<Waiting>),
    ClusterIps(Box<[Cidr]>),
    Complaint(Box<Complaint>),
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
    /// Its kubelet no longer reports, so what its pods say may be out of date.
    pub is_silent: bool,
    /// A cloud's route controller says that it has a route.
    pub has_route: bool,
    /// Those of its conditions.
    pub complaints: Vec<Complaint>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Pod {
    pub node: Box<str>,
    pub addresses: Box<[Cidr]>,
    pub network: Network,
}

/// Names are kept as hashes, to save memory.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Network {
    Cluster,
    /// One of Kube-OVN's, which is part of the cluster's network unless it is in another VPC.
    Subnet(u32),
    /// One whose addresses may repeat those of others.
    Own(u32),
}

#[derive(Clone, PartialEq)]
pub(super) struct Waiting {
    pub node: Box<str>,
    pub since: Option<Timestamp>,
}

/// An Event or a condition that says that something is wrong.
#[derive(Clone, PartialEq)]
pub(super) struct Complaint {
    pub reason: &'static Reason,
    pub diagnosis: &'static Diagnosis,
    /// One on each line, or none if it is about a node.
    pub pods: String,
    /// Empty if it is not known.
    pub node: Box<str>,
    /// The first and last address of the range that the message calls full.
    pub range: Option<Box<[Cidr; 2]>>,
}

impl Inventory {
    pub(super) fn get(&self, kind_id: KindId, name: &str) -> Option<&Record> {
        self.records.get(&kind_id)?.get(name)
    }

    pub(super) fn of(&self, kind_id: KindId) -> impl Iterator<Item = (&str, &Record)> {
        self.records.get(&kind_id).into_iter().flatten().map(|(name, record)| (&**name, record))
    }

    pub(super) fn has(&self, kind_id: KindId) -> bool {
        self.of(kind_id).next().is_some()
    }

    /// Whether it has any of a cluster's nodes or blocks.
    pub(super) fn has_cluster(&self) -> bool {
        self.has(KindId::Node) || self.records.values().flatten().any(|(_, it)| it.facts.claims().next().is_some())
    }

    pub(super) fn put(&mut self, kind_id: KindId, name: Box<str>, record: Record) {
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

    /// A node with another UID may be of another cluster.
    pub fn is_same_object(&self, other: &Self) -> bool {
        self.node().map(|node| &node.uid) == other.node().map(|node| &node.uid)
    }

    /// Whether `other` is a later state of this object.
    pub fn is_superseded_by(&self, other: &Self) -> bool {
        self.version.zip(other.version).is_some_and(|(this, other)| this < other) && self.is_same_object(other)
    }
}

impl Facts {
    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.statements.iter().filter_map(|it| if let Statement::Claim(claim) = it { Some(claim) } else { None })
    }
}

impl Node {
    pub fn addresses(&self) -> impl Iterator<Item = Cidr> {
        self.internal.iter().chain(&self.external).copied()
    }
}
