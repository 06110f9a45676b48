//! What can be wrong with a node or a pool, and what to tell its operator.

use std::fmt;
use std::sync::Arc;

use crate::allocator::{Anomaly, Exclusion, Hindrance, InvalidPool, Occupant, Shortage, Withdrawal};
use crate::crd::FINALIZER;
use crate::protocol::CLOSED_ANNOTATION;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Trouble {
    Waiting(Hindrance),
    Stalled(Arc<str>),
    Served(Anomaly),
    InvalidPool(InvalidPool),
    InvalidAnnotation(String),
    DeletedInUse,
    FinalizerFails(String),
}

impl Trouble {
    /// That of its Event.
    pub(super) fn reason(&self) -> &'static str {
        match self {
            Self::Waiting(Hindrance::Shortage(_)) => "CIDRNotAvailable",
            Self::Waiting(Hindrance::WriteFails(_)) => "CIDRAssignmentFailed",
            Self::Stalled(_) => "AllocationStalled",
            Self::Served(Anomaly::Overlap { .. }) => "CIDRConflict",
            Self::Served(Anomaly::OutsidePools { .. }) => "CIDROutsidePools",
            Self::Served(Anomaly::WrongPool { .. }) => "CIDRPoolMismatch",
            Self::InvalidPool(_) | Self::InvalidAnnotation(_) => "InvalidClusterCIDR",
            Self::DeletedInUse => "ClusterCIDRInUse",
            Self::FinalizerFails(_) => "ClusterCIDRWriteFailed",
        }
    }
}

impl fmt::Display for Trouble {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Waiting(Hindrance::Shortage(shortage)) => describe_shortage(shortage, out),
            Self::Waiting(Hindrance::WriteFails(cause)) => write!(out, "Cannot write to this node: {cause}"),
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
        Withdrawal::Terminating => write!(out, "it was deleted; create one under another name, with any range"),
        Withdrawal::Closed => write!(out, "it is closed; remove its annotation {CLOSED_ANNOTATION}, or create another"),
        Withdrawal::Unprotectable => write!(out, "its finalizer cannot be written; its own Events say why"),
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
