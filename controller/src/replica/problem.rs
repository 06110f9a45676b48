//! Problems with nodes and pools, and their Event messages.

use std::fmt;
use std::sync::Arc;

use crate::allocator::{
    Anomaly, DisabledReason, Exclusion, InvalidPool, MAX_ADDRESSES, Occupant, Shortage, WaitReason,
};
use crate::crd::FINALIZER;
use crate::protocol::CLOSED_ANNOTATION;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Problem {
    Waiting(WaitReason),
    /// The node's pools are full, and the named node claims too many addresses.
    PoolsFullBecauseOf(Arc<str>),
    Stalled(Arc<str>),
    Served(Anomaly),
    InvalidPool(InvalidPool),
    InvalidAnnotation(String),
    DeletedInUse,
    FinalizerFails(String),
}

impl Problem {
    /// The Event's `reason`.
    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::Waiting(WaitReason::Shortage(_)) | Self::PoolsFullBecauseOf(_) => "CIDRNotAvailable",
            Self::Waiting(WaitReason::WriteFails(_)) => "CIDRAssignmentFailed",
            Self::Stalled(_) => "AllocationStalled",
            Self::Served(Anomaly::Overlap { .. } | Anomaly::OversizedBlock { .. }) => "CIDRConflict",
            Self::Served(Anomaly::CoversPool { .. } | Anomaly::TooManyAddresses) => "NodeClaimsTooMuch",
            Self::Served(Anomaly::OutsidePools { .. }) => "CIDROutsidePools",
            Self::Served(Anomaly::WrongPool { .. }) => "CIDRPoolMismatch",
            Self::InvalidPool(_) | Self::InvalidAnnotation(_) => "InvalidClusterCIDR",
            Self::DeletedInUse => "ClusterCIDRInUse",
            Self::FinalizerFails(_) => "ClusterCIDRWriteFailed",
        }
    }

    /// The key that groups objects with the same cause.
    pub(super) fn cause(&self) -> Arc<str> {
        match self {
            Self::Served(Anomaly::Overlap { other, .. }) => other.to_string().into(),
            Self::Served(Anomaly::WrongPool { origin, better }) => better.as_ref().unwrap_or(origin).clone(),
            Self::Served(Anomaly::CoversPool { pool, .. }) => pool.clone(),
            Self::Waiting(WaitReason::Shortage(Shortage::OutOfService { pool, .. })) => pool.clone(),
            Self::Waiting(WaitReason::Shortage(Shortage::PoolsFull)) => "full".into(),
            Self::InvalidPool(_) | Self::InvalidAnnotation(_) => self.to_string().into(),
            _ => Arc::default(),
        }
    }

    /// Whether it explains why a node waits. Such nodes always get their own Event.
    pub(super) fn is_about_waiting_node(&self) -> bool {
        matches!(self, Self::Waiting(_) | Self::PoolsFullBecauseOf(_) | Self::Stalled(_))
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Waiting(WaitReason::Shortage(shortage)) => describe_shortage(shortage, out),
            Self::Waiting(WaitReason::WriteFails(cause)) => write!(out, "Cannot write to this node: {cause}"),
            Self::PoolsFullBecauseOf(node) => write!(
                out,
                "Every open ClusterCIDR that selects this node is full, and the node {node} claims more addresses than \
                 a node should; see its Events, or create another"
            ),
            Self::Stalled(cause) => write!(out, "This node waits for pod CIDRs: {cause}"),
            Self::Served(anomaly) => describe_anomaly(anomaly, out),
            Self::InvalidPool(problem) => write!(out, "The pool is skipped: {problem}; delete it and create it anew"),
            Self::InvalidAnnotation(problem) => write!(out, "The pool is closed, as its annotation {problem}"),
            Self::DeletedInUse => write!(
                out,
                "The pool was deleted and serves no new node, but stays until its nodes are gone. Create its successor \
                 under another name, or free this name by removing the finalizer {FINALIZER}: the nodes keep their \
                 blocks either way"
            ),
            Self::FinalizerFails(cause) => write!(out, "Cannot write the finalizer of this pool: {cause}"),
        }
    }
}

fn describe_shortage(shortage: &Shortage, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (pool, why) = match shortage {
        Shortage::NoPoolMatches => {
            return write!(out, "No ClusterCIDR selects this node; create one, or label the node");
        }
        Shortage::PoolsFull => {
            return write!(out, "Every open ClusterCIDR that selects this node is full; create another");
        }
        Shortage::OutOfService { pool, why } => (pool, why),
    };
    write!(out, "The ClusterCIDR {pool} selects this node, but ")?;
    match why {
        DisabledReason::Terminating => write!(out, "it was deleted; create one under another name, with any range"),
        DisabledReason::Closed => {
            write!(out, "it is closed; remove its annotation {CLOSED_ANNOTATION}, or create another")
        }
        DisabledReason::FinalizerRejected => write!(out, "its finalizer cannot be written; its own Events say why"),
    }
}

fn describe_anomaly(anomaly: &Anomaly, out: &mut fmt::Formatter<'_>) -> fmt::Result {
    match anomaly {
        Anomaly::Overlap { block, other, occupant } => {
            write!(out, "Pod CIDR {block} ")?;
            match occupant {
                Occupant::BlockOf(node) => write!(out, "overlaps {other} of node {node}; replace one of the two"),
                Occupant::AddressOf(node) => {
                    write!(out, "holds the address {} of node {node}; replace the node", other.addr())
                }
                Occupant::Excluded(Exclusion::Services) => {
                    write!(out, "overlaps the Service range {other}; replace the node")
                }
                Occupant::Excluded(Exclusion::Reserved) => {
                    write!(out, "overlaps the reserved range {other}; replace the node")
                }
            }
        }
        Anomaly::OutsidePools { block } => write!(out, "Pod CIDR {block} lies in no ClusterCIDR; the node keeps it"),
        Anomaly::OversizedBlock { block } => write!(
            out,
            "Pod CIDR {block} is too wide for a node, so its addresses are still given to others; replace the node"
        ),
        Anomaly::CoversPool { block, pool } => {
            write!(out, "Pod CIDR {block} covers a whole range of the ClusterCIDR {pool}; replace the node")
        }
        Anomaly::TooManyAddresses => write!(
            out,
            "This node has more than {MAX_ADDRESSES} addresses, and only the first {MAX_ADDRESSES} are kept out of \
             pod CIDRs; check its kubelet, and reserve any others that lie in a pool"
        ),
        Anomaly::WrongPool { origin, better } => {
            write!(out, "This node was served from the ClusterCIDR {origin}, ")?;
            match better {
                Some(better) => write!(out, "but would now be served from {better}")?,
                None => write!(out, "which no longer selects it")?,
            }
            write!(out, "; it keeps its blocks until it is replaced")
        }
    }
}
