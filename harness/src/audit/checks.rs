//! What is wrong with the nodes as they stand.

use super::inventory::{Inventory, Offer};
use super::usage::Usage;
use super::{Finding, Holding, Kind};
use crate::cidr::Cidr;
use crate::cidr_index::CidrIndex;

/// Pairs each block with the nearest that covers it. That names every node involved, without listing all n² pairs.
pub(super) fn overlaps(holdings: &[Holding<'_>]) -> Vec<Finding> {
    let (mut findings, mut around) = (Vec::new(), Vec::<Holding<'_>>::new());
    for &inner in holdings {
        while around.pop_if(|outer| !outer.block.contains(inner.block)).is_some() {}
        if let Some(&outer) = around.iter().rfind(|outer| outer.node != inner.node) {
            let message = format!("{inner}, which overlaps {} of node {}", outer.block, outer.node);
            findings.push(Finding::about(Kind::Overlap, &[inner, outer], message));
        }
        around.push(inner);
    }
    findings
}

pub(super) fn in_service_ranges(holdings: &[Holding<'_>], services: &[Cidr]) -> Vec<Finding> {
    let services = index(services.iter().copied());
    let finding = |&holding: &Holding<'_>| {
        let (range, _) = services.overlapping(holding.block).next()?;
        let message = format!("{holding}, which touches the Service range {range}");
        Some(Finding::about(Kind::InServiceRange, &[holding], message))
    };
    holdings.iter().filter_map(finding).collect()
}

/// Selectors and sizes are not held against a block: labels and masks change, and blocks stay.
pub(super) fn outside(holdings: &[Holding<'_>], pools: &[Offer]) -> Vec<Finding> {
    let ranges = index(pools.iter().flat_map(|offer| offer.pool.ranges()));
    let strays = holdings.iter().filter(|holding| ranges.covering(holding.block).next().is_none());
    strays.map(|&it| Finding::about(Kind::OutsidePools, &[it], format!("{it}, which lies in no pool"))).collect()
}

pub(super) fn invalid_blocks(inventory: &Inventory) -> impl Iterator<Item = Finding> {
    inventory.nodes.iter().flat_map(|(name, node)| {
        node.garbled.iter().map(move |text| Finding {
            kind: Kind::InvalidBlock,
            message: format!("node {name} holds {text:?}, which is not a CIDR"),
            nodes: vec![name.clone()],
            blocks: vec![text.clone()],
        })
    })
}

pub(super) fn invalid_pools(inventory: &Inventory) -> impl Iterator<Item = Finding> {
    inventory.pools.iter().filter_map(|(name, stored)| {
        let flaw = stored.flaw.as_ref()?.lines().next()?;
        Some(Finding::about(Kind::InvalidPool, &[], format!("pool {name} can serve no node: {flaw}")))
    })
}

/// `usage` has the ranges of each of the `pools`.
pub(super) fn unserved(inventory: &Inventory, pools: &[Offer], usage: &[Vec<Usage>]) -> impl Iterator<Item = Finding> {
    inventory.nodes.iter().filter_map(move |(name, node)| {
        let labels = node.waiting.as_ref()?;
        let mut willing =
            pools.iter().zip(usage).filter(|(it, _)| !it.closed && it.pool.selects(name, labels)).peekable();
        let is_selected = willing.peek().is_some();
        let why = match willing.find(|(_, ranges)| ranges.iter().all(|range| range.free > 0)) {
            Some((offer, _)) => format!(", though pool {} has room", offer.pool.name),
            None if is_selected => ": every pool that selects it is full".into(),
            None if pools.is_empty() => String::new(),
            None => ": no pool selects it".into(),
        };
        let message = format!("node {name} has no block{why}");
        Some(Finding { kind: Kind::Unserved, message, nodes: vec![name.clone()], blocks: Vec::new() })
    })
}

fn index(ranges: impl Iterator<Item = Cidr>) -> CidrIndex {
    let mut index = CidrIndex::default();
    ranges.for_each(|range| index.insert(range, 0));
    index
}
