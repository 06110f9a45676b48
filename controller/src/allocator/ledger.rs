//! Tracks the addresses in use across all pools, and picks the next free block.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::cidr::overlap;
use super::pool::Range;
use super::trie::Trie;

/// How long routes to a deleted node may linger.
pub(super) const COOLDOWN: Duration = Duration::from_secs(300);
/// With more narrow blocks than this in cooldown, one is reused rather than splitting a wide block.
const MAX_COOLING_BEFORE_SPLIT: usize = 4;

#[derive(Default)]
pub(super) struct Ledger {
    taken: Trie,
    taken_or_cooling: Trie,
    /// The blocks of deleted nodes, oldest first, each with the end of its cooldown.
    cooling: VecDeque<(IpNet, Instant)>,
}

impl Ledger {
    /// Reference-counted: a CIDR taken twice must be released twice.
    pub(super) fn take(&mut self, cidr: IpNet) {
        self.taken.insert(cidr);
        self.taken_or_cooling.insert(cidr);
    }

    /// Returns whether that was the last holder of `cidr`.
    pub(super) fn release(&mut self, cidr: IpNet) -> bool {
        self.taken_or_cooling.remove(cidr);
        self.taken.remove(cidr)
    }

    /// Avoids `block` until the cooldown ends, unless nothing else is free.
    pub(super) fn start_cooldown(&mut self, block: IpNet, now: Instant) {
        self.expire_cooldowns(now);
        self.taken_or_cooling.insert(block);
        self.cooling.push_back((block, now + COOLDOWN));
    }

    /// Whether `cidr`, which is taken, shares an address with another entry.
    pub(super) fn has_overlap(&self, cidr: IpNet) -> bool {
        self.taken.has_overlap(cidr)
    }

    pub(super) fn count_taken(&self, range: Range) -> u128 {
        self.taken.count_touched(range.cidr, range.block_len)
    }

    pub(super) fn has_room(&self, range: Range) -> bool {
        self.taken.tightest_gap(range.cidr, range.block_len).is_some()
    }

    /// A free block from the tightest gap, which leaves wide gaps whole. `widest_len` is the prefix length of the
    /// widest blocks that any pool hands out in `range`.
    pub(super) fn next_free(&mut self, range: Range, widest_len: u8, now: Instant) -> Option<IpNet> {
        self.expire_cooldowns(now);
        loop {
            let gap = self.taken_or_cooling.tightest_gap(range.cidr, range.block_len);
            let keep_cooling = match gap {
                None => 0,
                Some(gap) if widest_len < range.block_len && gap.prefix_len() <= widest_len => MAX_COOLING_BEFORE_SPLIT,
                Some(gap) => return IpNet::new(gap.addr(), range.block_len).ok(),
            };
            // A wide block in cooldown can still serve a wide node, so it is split only as a last resort.
            let would_help =
                |block: IpNet| overlap(block, range.cidr) && (gap.is_none() || block.prefix_len() > widest_len);
            let mut reusable = (0..self.cooling.len()).filter(|&index| would_help(self.cooling[index].0));
            let oldest = reusable.clone().next().filter(|_| reusable.nth(keep_cooling).is_some());
            match oldest.and_then(|oldest| self.cooling.remove(oldest)) {
                Some((block, _)) => self.taken_or_cooling.remove(block),
                None => return IpNet::new(gap?.addr(), range.block_len).ok(),
            };
        }
    }

    fn expire_cooldowns(&mut self, now: Instant) {
        while let Some((block, _)) = self.cooling.pop_front_if(|(_, end)| *end <= now) {
            self.taken_or_cooling.remove(block);
        }
    }
}
