//! The ledger against a plain list of CIDRs.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use proptest::prelude::*;

use crate::allocator::cidr::overlap;
use crate::allocator::ledger::Ledger;

/// CIDRs among the last 64 addresses of a family, where arithmetic would overflow.
fn cidr() -> impl Strategy<Value = IpNet> {
    (any::<bool>(), 0..64u8, 0..=6u8).prop_map(|(is_ipv6, offset, host_bits)| {
        let cidr = if is_ipv6 {
            IpNet::new(Ipv6Addr::from_bits(u128::MAX - u128::from(offset)).into(), 128 - host_bits)
        } else {
            IpNet::new(Ipv4Addr::from_bits(u32::MAX - u32::from(offset)).into(), 32 - host_bits)
        };
        cidr.unwrap().trunc()
    })
}

proptest! {
    #![proptest_config(super::seeded(500))]

    #[test]
    fn agrees_with_a_list(
        changes in prop::collection::vec((cidr(), prop::option::of(0..16usize)), 0..16),
        range in cidr(),
        index_bits in 0..=6u8,
        previous in prop::option::of(0..64usize),
    ) {
        let (mut ledger, mut list) = (Ledger::default(), Vec::new());
        for (added, removed) in changes {
            ledger.take(added);
            list.push(added);
            if let Some(index) = removed {
                let removed = list.swap_remove(index % list.len());
                prop_assert_eq!(ledger.release(removed), !list.contains(&removed));
            }
        }
        let touching = |cidr| list.iter().filter(|&&taken| overlap(taken, cidr)).count();
        for &taken in &list {
            prop_assert_eq!(ledger.is_contested(taken), touching(taken) > 1);
        }

        let block_len = (range.prefix_len() + index_bits).min(range.max_prefix_len());
        let mut blocks: Vec<_> = range.subnets(block_len).unwrap().collect();
        let taken = blocks.iter().filter(|&&block| touching(block) > 0).count();
        prop_assert_eq!(ledger.count_taken(range, block_len), taken as u128);

        let previous = previous.map(|index| index % blocks.len());
        let found = ledger.next_free(range, block_len, previous.map(|index| blocks[index]));
        blocks.rotate_left(previous.map_or(0, |index| index + 1));
        prop_assert_eq!(found, blocks.into_iter().find(|&block| touching(block) == 0));
    }
}
