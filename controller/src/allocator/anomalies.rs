//! Finds problems with the blocks and addresses that nodes already hold.

use std::sync::Arc;

use ipnet::IpNet;

use super::usage::RangeIndex;
use super::{Allocator, Exclusion, NodeId, ServedNode, Uid};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Anomaly {
    Overlap {
        block: IpNet,
        other: IpNet,
        occupant: Occupant,
    },
    OutsidePools {
        block: IpNet,
    },
    /// The block is implausibly wide, and is ignored.
    OversizedBlock {
        block: IpNet,
    },
    /// The block covers a whole range of a pool.
    CoversPool {
        block: IpNet,
        pool: Arc<str>,
    },
    TooManyAddresses,
    /// The node would be served from a different pool today.
    WrongPool {
        origin: Arc<str>,
        better: Option<Arc<str>>,
    },
}

/// What a block overlaps.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Occupant {
    BlockOf(Arc<str>),
    AddressOf(Arc<str>),
    Excluded(Exclusion),
}

impl Allocator {
    /// O(nodes).
    pub(crate) fn anomalies(&self) -> Vec<(NodeId, Anomaly)> {
        let (index, mut occupants) = (RangeIndex::new(&self.pools), None);
        let mut of_blocks = |uid: &Uid, node: &ServedNode| {
            let blocks = || node.blocks.iter().copied();
            if let Some(block) = blocks().find(|&block| !self.widest_block.admits(block)) {
                return Some(Anomaly::OversizedBlock { block });
            }
            let mut overlapping = blocks().filter(|&block| self.ledger.has_overlap(block));
            let overlap = overlapping
                .find_map(|block| occupants.get_or_insert_with(|| self.occupants()).overlap_with(uid, block));
            if overlap.is_some() || self.valid_origin(node).is_some() {
                return overlap.or_else(|| self.mismatches.found.get(uid).cloned());
            }
            let covers = |block| Some(Anomaly::CoversPool { block, pool: index.covered_by(block)?.name.clone() });
            let outside = |block| index.containing(block).next().is_none().then_some(Anomaly::OutsidePools { block });
            blocks().find_map(covers).or_else(|| blocks().find_map(outside))
        };
        let of_blocks = self.served.iter().filter_map(|(uid, node)| Some((uid, of_blocks(uid, node)?)));
        let of_addresses = self.addresses.iter().filter(|(_, addresses)| addresses.has_more);
        let all = of_blocks.chain(of_addresses.map(|(uid, _)| (uid, Anomaly::TooManyAddresses)));
        all.map(|(uid, anomaly)| (NodeId { uid: uid.clone(), name: self.name_of(uid) }, anomaly)).collect()
    }

    fn name_of(&self, uid: &Uid) -> Arc<str> {
        let served = self.served.get(uid).map(|node| &node.name);
        served.or_else(|| Some(&self.waiting.get(uid)?.name)).cloned().unwrap_or_default()
    }

    fn occupants(&self) -> Occupants<'_> {
        let mut all = Vec::new();
        for (uid, node) in &self.served {
            let blocks = node.blocks.iter().filter(|&&block| self.widest_block.admits(block));
            all.extend(blocks.map(|&block| (block, Some(uid), Occupant::BlockOf(node.name.clone()))));
        }
        for (uid, addresses) in &self.addresses {
            let occupant = Occupant::AddressOf(self.name_of(uid));
            all.extend(addresses.counted.iter().map(|&address| (address.into(), Some(uid), occupant.clone())));
        }
        for (purpose, ranges) in self.exclusions.values() {
            all.extend(ranges.iter().map(|&range| (range, None, Occupant::Excluded(*purpose))));
        }
        all.sort_by_key(|&(cidr, ..)| cidr);
        Occupants(all)
    }
}

/// Everything that holds addresses, sorted by CIDR, with the node's UID if it belongs to one.
struct Occupants<'a>(Vec<(IpNet, Option<&'a Uid>, Occupant)>);

impl Occupants<'_> {
    /// `None` if the block overlaps only the node's own address, or a reservation that will be cancelled.
    fn overlap_with(&self, uid: &Uid, block: IpNet) -> Option<Anomaly> {
        let from = |cidr| self.0[self.0.partition_point(|&(other, ..)| other < cidr)..].iter();
        let wider = std::iter::successors(block.supernet(), IpNet::supernet);
        let around = wider.filter_map(|cidr| from(cidr).next().filter(|(other, ..)| *other == cidr));
        let inside = from(block).take_while(|(other, ..)| block.contains(other));
        let (other, _, occupant) = inside.chain(around).find(|(_, holder, _)| *holder != Some(uid))?;
        Some(Anomaly::Overlap { block, other: *other, occupant: occupant.clone() })
    }
}
