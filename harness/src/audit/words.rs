//! Phrases for findings, in singular and plural.

use std::fmt::Display;

use super::finding::distinct;
use super::plan::Holding;
use super::plugins::Store;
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
        [first, ..] if first.store == Store::Pods => {
            let nodes = named("node", holdings.iter().map(|it| format!("{} ({})", it.node, bare(it.block))));
            format!("pods on {nodes} have addresses that {many}")
        }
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
