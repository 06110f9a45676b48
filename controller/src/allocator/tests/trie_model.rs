//! The trie against a plain list of CIDRs.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use proptest::prelude::*;

use crate::allocator::cidr::overlap;
use crate::allocator::trie::Trie;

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
    ) {
        let (mut trie, mut list) = (Trie::default(), Vec::new());
        for (added, removed) in changes {
            trie.insert(added);
            list.push(added);
            if let Some(index) = removed {
                let removed = list.swap_remove(index % list.len());
                prop_assert_eq!(trie.remove(removed), !list.contains(&removed));
            }
        }
        let touching = |cidr| list.iter().filter(|&&taken| overlap(taken, cidr)).count();
        for &taken in &list {
            prop_assert_eq!(trie.has_overlap(taken), touching(taken) > 1);
        }

        let block_len = (range.prefix_len() + index_bits).min(range.max_prefix_len());
        let blocks: Vec<_> = range.subnets(block_len).unwrap().collect();
        let taken = blocks.iter().filter(|&&block| touching(block) > 0).count();
        prop_assert_eq!(trie.count_touched(range, block_len), taken as u128);

        let is_gap = |cidr: IpNet| {
            touching(cidr) == 0 && (cidr == range || cidr.supernet().is_some_and(|wider| touching(wider) > 0))
        };
        let mut narrowest_first = (range.prefix_len()..=block_len).rev().flat_map(|len| range.subnets(len).unwrap());
        prop_assert_eq!(trie.tightest_gap(range, block_len), narrowest_first.find(|&cidr| is_gap(cidr)));
    }
}
