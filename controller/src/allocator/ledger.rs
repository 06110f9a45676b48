//! Which addresses are taken, whatever pool or size they came from, and which free block should go next.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ipnet::IpNet;

use super::cidr::overlap;
use super::pool::Range;
use super::trie::Trie;

/// How long routes to a deleted node may linger.
pub(super) const REST: Duration = Duration::from_secs(300);
/// How many narrow blocks may rest at the price of breaking into a wide one.
const RESTING_BESIDE_WIDE_BLOCKS: usize = 4;

#[derive(Default)]
pub(super) struct Ledger {
    taken: Trie,
    taken_or_resting: Trie,
    /// The blocks of deleted nodes, oldest first, each with the end of its rest.
    resting: VecDeque<(IpNet, Instant)>,
}

impl Ledger {
    /// What is taken twice stays taken until it has been released twice.
    pub(super) fn take(&mut self, cidr: IpNet) {
        self.taken.insert(cidr);
        self.taken_or_resting.insert(cidr);
    }

    /// Returns whether that was the last holder of `cidr`.
    pub(super) fn release(&mut self, cidr: IpNet) -> bool {
        self.taken_or_resting.remove(cidr);
        self.taken.remove(cidr)
    }

    /// Keeps `block` out of use for a while, as long as another will do.
    pub(super) fn rest(&mut self, block: IpNet, now: Instant) {
        self.end_rests(now);
        self.taken_or_resting.insert(block);
        self.resting.push_back((block, now + REST));
    }

    /// Whether `cidr`, which is taken, shares an address with another entry.
    pub(super) fn is_contested(&self, cidr: IpNet) -> bool {
        self.taken.is_contested(cidr)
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
        self.end_rests(now);
        loop {
            let gap = self.taken_or_resting.tightest_gap(range.cidr, range.block_len);
            let spared = match gap {
                None => 0,
                Some(gap) if widest_len < range.block_len && gap.prefix_len() <= widest_len => {
                    RESTING_BESIDE_WIDE_BLOCKS
                }
                Some(gap) => return IpNet::new(gap.addr(), range.block_len).ok(),
            };
            // A wide block that rests is as good to a wide node as a gap, so it is woken only as a last resort.
            let would_help =
                |block: IpNet| overlap(block, range.cidr) && (gap.is_none() || block.prefix_len() > widest_len);
            let mut sleepers = (0..self.resting.len()).filter(|&index| would_help(self.resting[index].0));
            let oldest = sleepers.clone().next().filter(|_| sleepers.nth(spared).is_some());
            match oldest.and_then(|oldest| self.resting.remove(oldest)) {
                Some((block, _)) => self.taken_or_resting.remove(block),
                None => return IpNet::new(gap?.addr(), range.block_len).ok(),
            };
        }
    }

    fn end_rests(&mut self, now: Instant) {
        while let Some((block, _)) = self.resting.pop_front_if(|(_, end)| *end <= now) {
            self.taken_or_resting.remove(block);
        }
    }
}
