//! The requests that a replica can make, and their replies. Implemented by the HTTP client and by the simulation.

mod error;
mod views;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;

pub(crate) use self::error::ApiError;
pub(crate) use self::views::{LeaseView, PoolView, ServiceCidrView};
use crate::allocator::{Attempt, Intent, NodeView, Uid, Version};
use crate::crd::{ClusterCidrSpec, ClusterCidrStatus};

/// On a node: the UID of the pool that served it.
pub(crate) const POOL_ANNOTATION: &str = "networking.x-k8s.io/cluster-cidr-uid";
/// On a node: written only to move its resource version.
pub(crate) const FENCE_ANNOTATION: &str = "networking.x-k8s.io/cluster-cidr-fence";
/// The fence for a node that rejects annotations. It must add fewer bytes than any pod CIDR does.
pub(crate) const FENCE_LABEL: &str = "cidr-fence";
/// On a pool: whether it is closed to new nodes.
pub(crate) const CLOSED_ANNOTATION: &str = "networking.x-k8s.io/cluster-cidr-closed";
/// On a pool: ranges that no pool may hand out.
pub(crate) const RESERVED_ANNOTATION: &str = "networking.x-k8s.io/cluster-cidr-reserved";

/// How long a request may take.
pub(crate) const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// A watch that is silent this long after its requested timeout has a dead connection.
pub(crate) const WATCH_GRACE: Duration = Duration::from_secs(4);

/// A kind that is listed and watched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Resource {
    Nodes,
    Pools,
    ServiceCidrs,
}

impl Resource {
    pub(crate) const ALL: [Self; 3] = [Self::Nodes, Self::Pools, Self::ServiceCidrs];

    pub(crate) fn plural(self) -> &'static str {
        ["nodes", "ClusterCIDRs", "ServiceCIDRs"][self as usize]
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Object {
    Node(NodeView),
    Pool(Box<PoolView>),
    ServiceCidr(ServiceCidrView),
}

impl Object {
    pub(crate) fn identity(&self) -> (&Uid, Version) {
        match self {
            Self::Node(node) => (&node.uid, node.version),
            Self::Pool(pool) => (&pool.uid, pool.version),
            Self::ServiceCidr(cidr) => (&cidr.uid, cidr.version),
        }
    }
}

/// `timeout` applies to each page of a list, and to opening a watch.
#[derive(Debug)]
pub(crate) enum Output {
    /// Replaces the resource's previous stream.
    Open { id: StreamId, stream: Stream, timeout: Duration },
    /// It gets exactly one [`Input::Answer`].
    Send { call: Call, timeout: Duration },
}

#[derive(Debug)]
pub(crate) enum Input {
    Stream(StreamId, StreamEvent),
    Answer { call: Call, sent: Instant, result: Result<Answer, ApiError> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct StreamId {
    pub(crate) resource: Resource,
    pub(crate) number: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Stream {
    /// A consistent list. Fails if its revision is ahead of etcd's.
    List,
    Watch {
        from: Position,
        length: Duration,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    /// Where the resource is served.
    pub(crate) path: &'static str,
    pub(crate) version: Version,
}

#[derive(Debug)]
pub(crate) enum StreamEvent {
    Seen(Object),
    Deleted(Object),
    /// The end of a list.
    Listed(Position),
    WatchOpened,
    Bookmark(Version),
    WatchEnded,
    Failed(ApiError),
}

#[derive(Clone, Debug)]
pub(crate) enum Call {
    /// The objects' versions, from a consistent list or from only its first page.
    ListVersions {
        resource: Resource,
        all_pages: bool,
    },
    GetLease,
    /// Reads the Lease from the API server's watch cache.
    GetCachedLease,
    /// Updates `replaces`, or creates the Lease if that is `None`.
    PutLease {
        replaces: Option<Box<LeaseView>>,
        change: LeaseChange,
        intents: Option<Vec<Intent>>,
    },
    PatchNode {
        attempt: Attempt,
        ipv6_first: bool,
    },
    PatchPool {
        uid: Uid,
        name: Arc<str>,
        version: Version,
        patch: PoolPatch,
    },
    CreatePool {
        name: String,
        spec: ClusterCidrSpec,
        reserved: Vec<IpNet>,
    },
    DeletePool {
        uid: Uid,
        name: Arc<str>,
    },
    GetCrd,
    CreateEvent(Event),
}

#[derive(Clone, Debug)]
pub(crate) enum LeaseChange {
    Claim { holder: Arc<str>, duration: Duration },
    Renew,
    Release,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PoolPatch {
    /// With a new value for the annotation of reserved ranges, if it inherits any.
    Finalizers(Vec<String>, Option<String>),
    Status(ClusterCidrStatus),
}

#[derive(Clone, Debug)]
pub(crate) struct Event {
    /// Part of its name, so that a retry makes no second Event.
    pub(crate) nonce: u64,
    pub(crate) about: Subject,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Subject {
    pub(crate) resource: Resource,
    pub(crate) uid: Uid,
    pub(crate) name: Arc<str>,
}

#[derive(Debug)]
pub(crate) enum Answer {
    Lease(Box<LeaseView>),
    Versions(Versions),
    /// The metadata of any other object.
    Metadata(Metadata),
}

#[derive(Debug, Default)]
pub(crate) struct Versions {
    /// etcd's revision at the time of the list.
    pub(crate) revision: Version,
    pub(crate) objects: Vec<(Uid, Version)>,
    /// The list's `remainingItemCount`, if known.
    pub(crate) remaining: Option<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Metadata {
    pub(crate) version: Version,
    pub(crate) finalizers: Vec<String>,
    pub(crate) terminating: bool,
}

impl Answer {
    pub(crate) fn into_lease(self) -> Result<LeaseView, ApiError> {
        if let Self::Lease(lease) = self { Ok(*lease) } else { Err(self.unexpected()) }
    }

    pub(crate) fn into_versions(self) -> Result<Versions, ApiError> {
        if let Self::Versions(versions) = self { Ok(versions) } else { Err(self.unexpected()) }
    }

    pub(crate) fn into_metadata(self) -> Result<Metadata, ApiError> {
        if let Self::Metadata(metadata) = self { Ok(metadata) } else { Err(self.unexpected()) }
    }

    fn unexpected(&self) -> ApiError {
        ApiError::Unreadable("it is for another request".into())
    }
}
