//! How full pools are.

use serde::Serialize;

use super::Holding;
use super::inventory::Offer;
use crate::cidr::Cidr;

/// One range of a pool, counted in the pool's blocks.
#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Usage {
    pub name: String,
    pub range: Cidr,
    /// The prefix length of a block.
    pub mask: u8,
    pub capacity: u128,
    /// The blocks that touch what any node holds, or a Service range.
    pub used: u128,
    pub free: u128,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
}

/// The ranges of each pool.
pub(super) fn measure(pools: &[Offer], holdings: &[Holding<'_>], services: &[Cidr]) -> Vec<Vec<Usage>> {
    let mut taken: Vec<Cidr> = holdings.iter().map(|holding| holding.block).chain(services.iter().copied()).collect();
    taken.sort();
    taken.dedup_by(|inner, outer| outer.contains(*inner));
    let usage = |offer: &Offer, range: Cidr| {
        let mask = range.family().bits() - offer.pool.host_bits_in(range.family());
        let (capacity, used) = (blocks_in(range, mask), blocks_taken(range, mask, &taken));
        Usage {
            name: offer.pool.name.clone(),
            range,
            mask,
            capacity,
            used,
            free: capacity - used,
            closed: offer.closed,
        }
    };
    pools.iter().map(|offer| offer.pool.ranges().map(|range| usage(offer, range)).collect()).collect()
}

/// `taken` is sorted, and none of it overlaps.
fn blocks_taken(range: Cidr, mask: u8, taken: &[Cidr]) -> u128 {
    let (before, rest) = taken.split_at(taken.partition_point(|&it| it <= range));
    if before.last().is_some_and(|outer| outer.contains(range)) {
        return blocks_in(range, mask);
    }
    let inside = rest.iter().take_while(|&&it| range.contains(it));
    let mut whole: Vec<_> = inside.map(|it| Cidr::around(it.family(), it.first(), it.prefix().min(mask))).collect();
    whole.dedup();
    whole.into_iter().map(|it| blocks_in(it, mask)).fold(0, u128::saturating_add)
}

fn blocks_in(range: Cidr, mask: u8) -> u128 {
    2u128.saturating_pow((mask - range.prefix()).into())
}
