//! A multiset of CIDRs, as a binary trie for each family.
//!
//! Only paths to its CIDRs exist, so memory follows their number and never the size of a pool. Each branch knows the
//! sizes of the gaps below it, so a search takes one walk down.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

/// A CIDR that was inserted twice stays until it has been removed twice.
#[derive(Default)]
pub(super) struct Trie {
    roots: [Link; 2],
}

impl Trie {
    pub(super) fn insert(&mut self, cidr: IpNet) {
        adjust(&mut self.roots[family(cidr)], 0, cidr.into(), 1);
    }

    /// Returns whether that was the last copy of `cidr`.
    pub(super) fn remove(&mut self, cidr: IpNet) -> bool {
        adjust(&mut self.roots[family(cidr)], 0, cidr.into(), -1) == 0
    }

    /// Whether `cidr`, which is in the trie, shares an address with another entry.
    pub(super) fn has_overlap(&self, cidr: IpNet) -> bool {
        match self.locate(cidr) {
            Place::Covered => true,
            Place::At(branch) => branch.is_some_and(|branch| branch.copies > 1 || branch.has_halves()),
        }
    }

    /// The narrowest gap in `range` that can hold a block, and the lowest of those.
    pub(super) fn tightest_gap(&self, range: IpNet, block_len: u8) -> Option<IpNet> {
        let Place::At(mut link) = self.locate(range) else { return None };
        let mut gap = Prefix::from(range);
        while let Some(branch) = link {
            let fitting = branch.gaps & !u128::MAX.checked_shl(block_len.into()).unwrap_or(0);
            let tightest = 1 << fitting.checked_ilog2()?;
            let side = usize::from(gaps_of(&branch.halves[0], gap.len + 1) & tightest == 0);
            (link, gap) = (branch.halves[side].as_deref(), gap.half(side));
        }
        let address = match range {
            IpNet::V4(_) => Ipv4Addr::from_bits((gap.bits >> 96) as u32).into(),
            IpNet::V6(_) => Ipv6Addr::from_bits(gap.bits).into(),
        };
        IpNet::new(address, gap.len).ok()
    }

    /// How many blocks of `range` touch an entry.
    pub(super) fn count_touched(&self, range: IpNet, block_len: u8) -> u128 {
        let levels = block_len - range.prefix_len();
        match self.locate(range) {
            Place::Covered => power_of_two(levels),
            Place::At(branch) => count_touched(branch, levels),
        }
    }

    fn locate(&self, cidr: IpNet) -> Place<'_> {
        let prefix = Prefix::from(cidr);
        let mut link = self.roots[family(cidr)].as_deref();
        for depth in 0..prefix.len {
            match link {
                None => break,
                Some(branch) if branch.copies > 0 => return Place::Covered,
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
    /// Inside a wider entry.
    Covered,
    At(Option<&'a Branch>),
}

/// `None` is a gap.
type Link = Option<Box<Branch>>;

/// Packed, as a `u128` would otherwise pad each of a great many branches by a third.
#[derive(Default)]
#[repr(Rust, packed(8))]
struct Branch {
    halves: [Link; 2],
    copies: u32,
    /// Bit `n` is set if there is a gap with the prefix length `n + 1` below.
    gaps: u128,
}

impl Branch {
    fn has_halves(&self) -> bool {
        self.halves.iter().any(Option::is_some)
    }
}

fn gaps_of(link: &Link, prefix_len: u8) -> u128 {
    link.as_ref().map_or(1 << (prefix_len - 1), |branch| branch.gaps)
}

/// Changes the number of copies of `target`, and returns the new number.
fn adjust(link: &mut Link, depth: u8, target: Prefix, change: i32) -> u32 {
    let branch = link.get_or_insert_default();
    let copies = if depth == target.len {
        branch.copies = branch.copies.saturating_add_signed(change);
        branch.copies
    } else {
        adjust(&mut branch.halves[target.bit(depth)], depth + 1, target, change)
    };
    if branch.copies > 0 {
        branch.gaps = 0;
    } else if branch.has_halves() {
        branch.gaps = gaps_of(&branch.halves[0], depth + 1) | gaps_of(&branch.halves[1], depth + 1);
    } else {
        *link = None;
    }
    copies
}

fn count_touched(branch: Option<&Branch>, levels: u8) -> u128 {
    match branch {
        None => 0,
        Some(branch) if branch.copies > 0 || levels == 0 => power_of_two(levels),
        Some(branch) => {
            branch.halves.iter().map(|half| count_touched(half.as_deref(), levels - 1)).fold(0, u128::saturating_add)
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
