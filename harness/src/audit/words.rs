//! Phrases for findings, in singular and plural.

use std::fmt::Display;

use super::finding::distinct;
use super::inventory::Store;
use super::plan::Holding;
use crate::model::cidr::Cidr;
pub(super) use crate::report::{bare, listed};

/// `node a has`, or `nodes a, b have`.
pub(super) fn subject<T: Display>(noun: &str, names: impl IntoIterator<Item = T>, [one, many]: [&str; 2]) -> String {
    let names = distinct(names.into_iter().map(|it| it.to_string()));
    let (ending, verb) = if names.len() == 1 { ("", one) } else { ("s", many) };
    format!("{noun}{ending} {} {verb}", listed(names)).trim_end().into()
}

/// `node a`, or `nodes a, b`.
pub(super) fn named<T: Display>(noun: &str, names: impl IntoIterator<Item = T>) -> String {
    subject(noun, names, ["", ""])
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `pod a (10.0.0.1) has`, or `pods a (10.0.0.1), b (10.0.0.2) have`.
pub(super) fn addressed(noun: &str, all: &[(Cidr, &str)], verbs: [&str; 2]) -> String {
    subject(noun, all.iter().map(|&(address, name)| format!("{name} ({})", bare(address))), verbs)
}

/// `node a holds 10.0.0.0/24, which lies`, or `nodes a (10.0.0.0/24), b (10.0.1.0/24) hold blocks that lie`.
pub(super) fn hold(holdings: &[Holding<'_>], [one, many]: [&str; 2]) -> String {
    match holdings {
        [it] => format!("{} holds {}{}, which {one}", holder(it), it.block, in_stores(holdings)),
        _ => {
            let each = listed(holdings.iter().map(|it| format!("{} ({})", it.node, it.block)));
            format!("nodes {each} hold blocks{} that {many}", in_stores(holdings))
        }
    }
}

pub(super) fn holder(holding: &Holding<'_>) -> String {
    format!("{}{}", if holding.has_node { "node " } else { "" }, holding.node)
}

/// Nothing for `spec.podCIDRs` alone.
pub(super) fn in_stores(holdings: &[Holding<'_>]) -> String {
    match distinct(holdings.iter().map(|it| it.store.name())).as_slice() {
        [only] if *only == Store::Spec.name() => String::new(),
        stores => format!(" in {}", stores.join(" and ")),
    }
}

impl Store {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spec => "spec.podCIDRs",
            Self::CiliumNode => "CiliumNodes",
            Self::CiliumAnnotation => "Cilium's annotation",
            Self::Calico => "Calico's BlockAffinities",
            Self::Ovn => "ovn-kubernetes' annotation",
            Self::Own => "the target's store",
        }
    }

    /// `lead` names the nodes, and is followed by how to give one new blocks.
    pub fn cure(self, lead: &str) -> String {
        let how = match self {
            Self::Spec => "drain it, delete its Node and restart its kubelet, so that it registers again",
            Self::CiliumNode => "drain it, delete its CiliumNode and restart its Cilium agent",
            Self::CiliumAnnotation => {
                "drain it, remove or correct its pod-cidr annotation and restart its Cilium agent"
            }
            Self::Calico => "drain it, and release its block with `calicoctl ipam check` and `calicoctl ipam release`",
            Self::Ovn => "drain it, delete its Node and restart it, so that it registers again",
            Self::Own => "drain it, and have the allocator give it another block",
        };
        format!("{lead}: {how}")
    }
}
