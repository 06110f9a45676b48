//! What an audit finds: the objects, the cause and the cure.

use std::collections::HashSet;

use std::hash::Hash;

use serde::Serialize;

use super::plan::Holding;
use super::plugins::Store;
use crate::model::cidr::Cidr;

/// docs/audit.md explains each. Findings are shown in this order, which puts causes before their effects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum FindingKind {
    RangeTooSmall,
    PoolInServiceRange,
    FamilyOrder,
    WillNotStart,
    Overlap,
    InServiceRange,
    OutsidePools,
    InvalidBlock,
    OutsideConfiguredRange,
    BlocksDisagree,
    RoutedElsewhere,
    MissingFamily,
    NodeAddressInBlock,
    NodeAddressInServiceRange,
    NodeAddressInPool,
    DuplicateAddress,
    PodOutsideBlock,
    PodInServiceRange,
    ClusterIpInBlock,
    ClusterIpOutsideRanges,
    PodsDoNotFit,
    LeakedAddresses,
    NoAddressLeft,
    ReportedFault,
    InvalidPool,
    PoolsOverlap,
    ServiceRangeInPool,
    RangesDisagree,
    InReservedRange,
    NodeGone,
    PastOverlap,
    Unserved,
    SharesWiderBlock,
    TooSmall,
    NotAllowed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Finding {
    pub kind: FindingKind,
    pub message: String,
    pub cure: String,
    pub nodes: Vec<String>,
    pub blocks: Vec<String>,
    /// Pods and Services, as `KIND NAMESPACE/NAME`.
    pub objects: Vec<String>,
    #[serde(skip)]
    pub is_violation: bool,
    /// Its cause is not proven, so it is a warning, and its cure destroys nothing.
    #[serde(skip)]
    pub is_guess: bool,
    /// The ranges to highlight on the map.
    #[serde(skip)]
    pub places: Vec<Cidr>,
}

impl Finding {
    pub fn violation(kind: FindingKind, message: impl Into<String>, cure: impl Into<String>) -> Self {
        let (nodes, blocks, objects, places) = Default::default();
        Self {
            kind,
            message: message.into(),
            cure: cure.into(),
            nodes,
            blocks,
            objects,
            is_violation: true,
            is_guess: false,
            places,
        }
    }

    pub fn warning(kind: FindingKind, message: impl Into<String>, cure: impl Into<String>) -> Self {
        Self::violation(kind, message, cure).violation_if(false)
    }

    pub fn violation_if(self, is_violation: bool) -> Self {
        Self { is_violation, ..self }
    }

    pub fn guess_if(self, is_guess: bool) -> Self {
        Self { is_violation: self.is_violation && !is_guess, is_guess: self.is_guess || is_guess, ..self }
    }

    pub fn nodes<'a>(mut self, nodes: impl IntoIterator<Item = &'a str>) -> Self {
        self.nodes = distinct(self.nodes.into_iter().chain(nodes.into_iter().map(Into::into)));
        self
    }

    /// What is found about a block that may be unused is a guess.
    pub fn holdings(mut self, holdings: &[Holding<'_>]) -> Self {
        if holdings.iter().any(|it| it.is_doubtful) {
            self.message += ", if their plug-in uses those blocks";
            self.cure =
                "it may not: to tell, add the plug-in's pods and config, with `kubectl get pods,configmaps -A -o json`"
                    .into();
            self = self.guess_if(true);
        }
        self.blocks = distinct(holdings.iter().filter(|it| it.store != Store::Pods).map(|it| it.block.to_string()));
        self.at(holdings.iter().map(|it| it.block)).nodes(holdings.iter().filter(|it| it.has_node).map(|it| it.node))
    }

    pub fn objects<'a>(mut self, kind: &str, names: impl IntoIterator<Item = &'a str>) -> Self {
        self.objects.extend(distinct(names).into_iter().map(|name| format!("{kind} {name}")));
        self
    }

    /// Replaces the ranges to highlight.
    pub fn at(self, places: impl IntoIterator<Item = Cidr>) -> Self {
        Self { places: distinct(places), ..self }
    }

    pub fn has_same_cure(&self, other: &Self) -> bool {
        self.kind == other.kind && self.cure == other.cure
    }

    /// The keys that identify this finding when it spreads to more nodes.
    pub fn subjects(&self) -> Vec<(FindingKind, String)> {
        let names = [&self.objects, &self.nodes].into_iter().find(|names| !names.is_empty());
        let names = names.map_or(std::slice::from_ref(&self.message), Vec::as_slice);
        names.iter().map(|it| (self.kind, it.clone())).collect()
    }
}

/// Removes duplicates, keeping the order.
pub(super) fn distinct<T: Clone + Eq + Hash>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    all.into_iter().filter(|it| seen.insert(it.clone())).collect()
}

pub(super) fn push_new<T: PartialEq>(all: &mut Vec<T>, one: T) {
    if !all.contains(&one) {
        all.push(one);
    }
}
