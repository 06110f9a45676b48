//! Which addresses are taken, whatever pool or size they came from.
//!
//! A binary trie for each family. Only paths to taken CIDRs exist, so memory follows their number and never the size of
//! a pool. Each branch knows the widest free CIDR below it, so a search takes one walk down.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

/// A multiset of CIDRs: one that was taken twice stays taken until it has been released twice.
#[derive(Default)]
pub(super) struct Ledger {
    roots: [Link; 2],
}

impl Ledger {
    pub(super) fn take(&mut self, cidr: IpNet) {
        adjust(&mut self.roots[family(cidr)], 0, cidr.into(), 1);
    }

    /// Returns whether that was the last holder of `cidr`.
    pub(super) fn release(&mut self, cidr: IpNet) -> bool {
        adjust(&mut self.roots[family(cidr)], 0, cidr.into(), -1) == 0
    }

    /// Whether `cidr`, which is taken, shares an address with another entry.
    pub(super) fn is_contested(&self, cidr: IpNet) -> bool {
        match self.locate(cidr) {
            Place::Covered => true,
            Place::At(branch) => branch.is_some_and(|branch| branch.holders > 1 || branch.has_halves()),
        }
    }

    /// The first free block of `range` that comes after `previous`, wrapping round at the end.
    pub(super) fn next_free(&self, range: IpNet, block_len: u8, previous: Option<IpNet>) -> Option<IpNet> {
        let Place::At(branch) = self.locate(range) else { return None };
        let search = |from| first_free(branch, range.into(), block_len, from);
        let after_previous = previous.and_then(|block| Prefix::from(block).last().checked_add(1));
        let bits = after_previous.and_then(search).or_else(|| search(0))?;
        let address = match range {
            IpNet::V4(_) => Ipv4Addr::from_bits((bits >> 96) as u32).into(),
            IpNet::V6(_) => Ipv6Addr::from_bits(bits).into(),
        };
        IpNet::new(address, block_len).ok()
    }

    /// How many blocks of `range` touch something that is taken.
    pub(super) fn count_taken(&self, range: IpNet, block_len: u8) -> u128 {
        let levels = block_len - range.prefix_len();
        match self.locate(range) {
            Place::Covered => power_of_two(levels),
            Place::At(branch) => count_taken(branch, levels),
        }
    }

    fn locate(&self, cidr: IpNet) -> Place<'_> {
        let prefix = Prefix::from(cidr);
        let mut link = self.roots[family(cidr)].as_deref();
        for depth in 0..prefix.len {
            match link {
                None => break,
                Some(branch) if branch.holders > 0 => return Place::Covered,
                Some(branch) => link = branch.halves[prefix.bit(depth)].as_deref(),
            }
        }
        Place::At(link)
    }
}

/// Saturates, as `::/0` has one address more than a `u128` can count.
pub(super) fn power_of_two(exponent: u8) -> u128 {
    1u128.checked_shl(exponent.into()).unwrap_or(u128::MAX)
}

fn family(cidr: IpNet) -> usize {
    usize::from(cidr.addr().is_ipv6())
}

enum Place<'a> {
    /// Inside a wider CIDR that is taken.
    Covered,
    At(Option<&'a Branch>),
}

/// `None` is wholly free.
type Link = Option<Box<Branch>>;

#[derive(Default)]
struct Branch {
    halves: [Link; 2],
    holders: u32,
    /// The prefix length of the widest free CIDR below, or [`NOTHING_FREE`].
    widest_free: u8,
}

const NOTHING_FREE: u8 = u8::MAX;

impl Branch {
    fn has_halves(&self) -> bool {
        self.halves.iter().any(Option::is_some)
    }
}

/// Changes the number of holders of `target`, and returns the new number.
fn adjust(link: &mut Link, depth: u8, target: Prefix, change: i32) -> u32 {
    let branch = link.get_or_insert_default();
    let holders = if depth == target.len {
        branch.holders = branch.holders.saturating_add_signed(change);
        branch.holders
    } else {
        adjust(&mut branch.halves[target.bit(depth)], depth + 1, target, change)
    };
    if branch.holders > 0 {
        branch.widest_free = NOTHING_FREE;
    } else if branch.has_halves() {
        let [low, high] = branch.halves.each_ref().map(|half| half.as_ref().map_or(depth + 1, |half| half.widest_free));
        branch.widest_free = low.min(high);
    } else {
        *link = None;
    }
    holders
}

/// The lowest free block in `within` that starts at `from` or later. `from` is aligned to blocks.
fn first_free(branch: Option<&Branch>, within: Prefix, block_len: u8, from: u128) -> Option<u128> {
    match branch {
        _ if within.last() < from => None,
        None => Some(within.bits.max(from)),
        Some(branch) if branch.widest_free > block_len => None,
        Some(branch) => {
            (0..2).find_map(|side| first_free(branch.halves[side].as_deref(), within.half(side), block_len, from))
        }
    }
}

fn count_taken(branch: Option<&Branch>, levels: u8) -> u128 {
    match branch {
        None => 0,
        Some(branch) if branch.holders > 0 || levels == 0 => power_of_two(levels),
        Some(branch) => {
            branch.halves.iter().map(|half| count_taken(half.as_deref(), levels - 1)).fold(0, u128::saturating_add)
        }
    }
}

/// A CIDR of either family, with its first bit in the highest place.
#[derive(Clone, Copy)]
struct Prefix {
    bits: u128,
    len: u8,
}

impl Prefix {
    fn bit(self, depth: u8) -> usize {
        usize::from((self.bits >> (127 - depth)) & 1 == 1)
    }

    fn half(self, side: usize) -> Self {
        Self { bits: self.bits | ((side as u128) << (127 - self.len)), len: self.len + 1 }
    }

    fn last(self) -> u128 {
        self.bits | u128::MAX.checked_shr(self.len.into()).unwrap_or(0)
    }
}

impl From<IpNet> for Prefix {
    fn from(cidr: IpNet) -> Self {
        let bits = match cidr {
            IpNet::V4(cidr) => u128::from(cidr.network().to_bits()) << 96,
            IpNet::V6(cidr) => cidr.network().to_bits(),
        };
        Self { bits, len: cidr.prefix_len() }
    }
}
