//! What is wrong with the blocks that nodes already hold.

use std::sync::Arc;

use ipnet::IpNet;

use super::census::RangeIndex;
use super::{Allocator, Exclusion, NodeId, Uid};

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
    /// It would not get its blocks from the same pool today.
    WrongPool {
        origin: Arc<str>,
        better: Option<Arc<str>>,
    },
}

/// What else lies where a block does.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Occupant {
    BlockOf(Arc<str>),
    AddressOf(Arc<str>),
    Excluded(Exclusion),
}

impl Allocator {
    /// At most one for each node. Takes time in proportion to the number of nodes.
    pub(crate) fn anomalies(&mut self) -> Vec<(NodeId, Anomaly)> {
        self.unblock();
        let (mut found, mut with_origin) = (Vec::new(), Vec::new());
        let index = RangeIndex::new(&self.pools);
        let mut occupants = None;
        for (uid, node) in &self.served {
            let id = || NodeId { uid: uid.clone(), name: node.name.clone() };
            let mut contested = node.blocks.iter().filter(|&&block| self.ledger.is_contested(block));
            if let Some(overlap) =
                contested.find_map(|&block| occupants.get_or_insert_with(|| self.occupants()).overlap_with(uid, block))
            {
                found.push((id(), overlap));
            } else if let Some((_, origin)) = self.valid_origin(node) {
                with_origin.push((uid, node, origin.clone()));
            } else if let Some(&block) = node.blocks.iter().find(|&&block| index.containing(block).next().is_none()) {
                found.push((id(), Anomaly::OutsidePools { block }));
            }
        }
        for (uid, node, origin) in with_origin {
            let met = origin.requirements_met(&node.name, &node.labels);
            let better = self.pools.more_specific(met, &node.name, &node.labels, &self.ledger);
            if met.is_none() || better.is_some() {
                let id = NodeId { uid: uid.clone(), name: node.name.clone() };
                found.push((id, Anomaly::WrongPool { origin: origin.name.clone(), better }));
            }
        }
        found
    }

    fn occupants(&self) -> Occupants<'_> {
        let mut all = Vec::new();
        for (uid, node) in &self.served {
            all.extend(node.blocks.iter().map(|&block| (block, Some(uid), Occupant::BlockOf(node.name.clone()))));
        }
        for (uid, addresses) in &self.addresses {
            let name = self.served.get(uid).map(|it| &it.name).or(self.waiting.get(uid).map(|it| &it.name));
            let occupant = Occupant::AddressOf(name.cloned().unwrap_or_default());
            all.extend(addresses.iter().map(|&address| (address.into(), None, occupant.clone())));
        }
        for (purpose, ranges) in self.exclusions.values() {
            all.extend(ranges.iter().map(|&range| (range, None, Occupant::Excluded(*purpose))));
        }
        all.sort_by_key(|&(cidr, ..)| cidr);
        Occupants(all)
    }
}

/// Everything that holds addresses, in their order. A node's block comes with the node's UID.
struct Occupants<'a>(Vec<(IpNet, Option<&'a Uid>, Occupant)>);

impl Occupants<'_> {
    /// `None` if the block is contested only by a reservation, which will give way.
    fn overlap_with(&self, uid: &Uid, block: IpNet) -> Option<Anomaly> {
        let from = |cidr| self.0[self.0.partition_point(|&(other, ..)| other < cidr)..].iter();
        let wider = std::iter::successors(block.supernet(), IpNet::supernet);
        let around = wider.filter_map(|cidr| from(cidr).next().filter(|(other, ..)| *other == cidr));
        let inside = from(block).take_while(|(other, ..)| block.contains(other));
        let (other, _, occupant) = inside.chain(around).find(|(_, holder, _)| *holder != Some(uid))?;
        Some(Anomaly::Overlap { block, other: *other, occupant: occupant.clone() })
    }
}
