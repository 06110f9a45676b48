//! Larger pools for a target that keeps blocks for itself or takes several for a node. In the small pools that
//! scenarios have, it would serve few nodes or none, and so prove nothing.

use super::steps::{PoolStep, Step};
use super::{Need, Scenario};
use crate::model::cidr::Cidr;
use crate::model::history::BlockUse;
use crate::model::pool::Pool;

/// A scenario with a pool of more blocks has room to spare, and would take long to fill if it were wider.
const MOST_BLOCKS: u128 = 64;

impl Scenario {
    /// The same, with every pool up to four times as wide, unless a pool would then reach an address that it did not.
    pub(crate) fn widened_for(&self, block_use: BlockUse) -> Self {
        let capacities = || self.all_pools().map(Pool::capacity);
        let most_bits = if block_use.several_blocks || capacities().any(|it| it == 1) { 2 } else { 1 };
        // Steps that are about ClusterCIDR objects spell their ranges out.
        let may_widen = !block_use.is_plain()
            && !self.needs.contains(&Need::ClusterCidr)
            && capacities().all(|it| it <= MOST_BLOCKS);
        let mut widened = self.clone();
        if let Some(bits) = (1..=most_bits).rev().find(|&bits| may_widen && self.keeps_its_meaning(bits)) {
            let of_steps = widened.steps.iter_mut().flat_map(|written| match &mut written.step {
                Step::Pools(PoolStep::SetPools(pools) | PoolStep::TryPools(pools) | PoolStep::AddPools(pools)) => {
                    &mut pools[..]
                }
                _ => &mut [],
            });
            for pool in widened.pools.iter_mut().chain(of_steps) {
                (pool.ipv4, pool.ipv6) = (pool.ipv4.map(|it| wider(it, bits)), pool.ipv6.map(|it| wider(it, bits)));
            }
        }
        widened
    }

    fn keeps_its_meaning(&self, bits: u8) -> bool {
        let ranges = Vec::from_iter(self.all_pools().flat_map(Pool::ranges));
        let texts = self.steps.iter().filter(|it| {
            !matches!(it.step, Step::Pools(PoolStep::SetPools(_) | PoolStep::TryPools(_) | PoolStep::AddPools(_)))
        });
        let words = texts.flat_map(|it| it.text.split(|c: char| !c.is_ascii_hexdigit() && !".:/".contains(c)));
        let address = |word: &str| word.parse::<std::net::IpAddr>().ok().map(Cidr::from);
        let fixed = words.filter_map(|word| Cidr::lenient(word).map(|it| it.cidr).or_else(|| address(word)));
        let fixed = fixed.chain(self.service_ranges.iter().copied()).map(|it| (it, it));
        let others = Vec::from_iter(fixed.chain(ranges.iter().map(|&it| (it, wider(it, bits)))));
        let relation = |a: Cidr, b: Cidr| (a.contains(b), b.contains(a));
        ranges
            .iter()
            .all(|&range| others.iter().all(|&(old, new)| relation(range, old) == relation(wider(range, bits), new)))
    }
}

fn wider(range: Cidr, bits: u8) -> Cidr {
    Cidr::around(range.family(), range.first(), range.prefix().saturating_sub(bits))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("waiting-node/ipv4", true, "10.60.0.0/22")]
    #[case("waiting-node/ipv4", false, "10.60.0.0/23")]
    #[case("one-block-pool/ipv4", true, "10.60.0.0/22")]
    fn only_a_target_that_needs_it_gets_wider_pools(
        #[case] name: &str,
        #[case] keeps_first: bool,
        #[case] range: &str,
    ) {
        let widened = Scenario::built_in(name).unwrap()[0].widened_for(BlockUse { keeps_first, ..BlockUse::default() });
        assert_eq!(widened.pools[0].ipv4.unwrap().to_string(), range);
    }

    #[test]
    fn no_pool_grows_over_a_block_that_is_to_lie_outside() {
        let file = "{apiVersion: ipamcheck/v1, kind: Scenario, name: a, pools: [{name: p, ipv4: 10.60.0.0/23, hostBits: 8}], \
                    steps: [addNodes: {count: 1, blocks: [10.60.2.0/24]}]}";
        let scenario = Scenario::parse(file).unwrap().remove(0);
        assert_eq!(scenario.widened_for(BlockUse { keeps_last: true, ..BlockUse::default() }).pools, scenario.pools);
    }
}
