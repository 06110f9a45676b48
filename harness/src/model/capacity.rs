//! The model of capacity: which pools have a free block, given what is really held.
//!
//! An allocator may pick any free block, and once blocks differ in size its picks decide how many more fit. So the
//! model never predicts a count. It only tells whether there is room for one more node.

use crate::model::cidr::Cidr;
use crate::model::pool::Pool;

/// The addresses that are not to be handed out. They may overlap.
pub(crate) struct Taken(Vec<Cidr>);

impl FromIterator<Cidr> for Taken {
    fn from_iter<T: IntoIterator<Item = Cidr>>(ranges: T) -> Self {
        let mut ranges = Vec::from_iter(ranges);
        ranges.sort_unstable();
        Self(ranges)
    }
}

impl Taken {
    /// The lowest free block in each of the pool's ranges, unless one of them is full.
    pub fn room_in(&self, pool: &Pool) -> Option<Vec<Cidr>> {
        pool.ranges().map(|range| self.first_free(range, pool.host_bits_in(range.family()))).collect()
    }

    fn first_free(&self, range: Cidr, host_bits: u8) -> Option<Cidr> {
        let block_at = |address| Cidr::around(range.family(), address, range.family().bits() - host_bits);
        let mut block = block_at(range.first());
        for &taken in &self.0 {
            if taken.overlaps(block) {
                let end = taken.last().max(block.last());
                block = block_at((end < range.last()).then(|| end + 1)?);
            }
        }
        Some(block)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;
    use serde_json::json;

    use super::*;
    use crate::model::cidr::Family;

    fn taken(ranges: &[&str]) -> Taken {
        ranges.iter().map(|text| text.parse().unwrap()).collect()
    }

    #[test]
    fn finds_the_block_that_trying_each_in_turn_finds() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        let (mut full, mut roomy) = (0, 0);
        for _ in 0..5000 {
            let family = if random.random() { Family::Ipv4 } else { Family::Ipv6 };
            // At the very end of the address space, where a careless step would overflow.
            let top = u128::MAX >> (128 - family.bits());
            let (count, host_bits, range_bits) =
                (random.random_range(0..8), random.random_range(0..=4), random.random_range(4..=6));
            let mut any = |bits: Option<u8>| {
                let bits = bits.unwrap_or_else(|| random.random_range(0..=6));
                Cidr::around(family, top - random.random_range(0..128), family.bits() - bits)
            };
            let range = any(Some(range_bits));
            let held: Vec<Cidr> = (0..count).map(|_| any(None)).collect();

            let expected = (range.first()..=range.last())
                .map(|address| Cidr::around(family, address, family.bits() - host_bits))
                .find(|block| held.iter().all(|it| !it.overlaps(*block)));
            let found = Taken::from_iter(held.clone()).first_free(range, host_bits);
            assert_eq!(found, expected, "{range} in blocks of {host_bits} bits, with {held:?}");
            *(if found.is_some() { &mut roomy } else { &mut full }) += 1;
        }
        assert!(full > 500 && roomy > 500, "{full} full and {roomy} with room");
    }

    #[test]
    fn a_dual_stack_pool_needs_room_in_both_families() {
        let pool = json!({"name": "p", "ipv4": "10.0.0.0/23", "ipv6": "fd00::/120", "hostBits": 8});
        let pool: Pool = serde_json::from_value(pool).unwrap();
        let free = ["10.0.1.0/24", "fd00::/120"].map(|text| text.parse().unwrap());
        assert_eq!(taken(&["10.0.0.64/26"]).room_in(&pool), Some(free.into()));
        assert_eq!(taken(&["fd00::80/121"]).room_in(&pool), None);
    }
}
