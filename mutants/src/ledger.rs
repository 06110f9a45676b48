//! Which addresses are taken, and which block comes next.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ipnet::IpNet;

use crate::cidr::{Range, overlap};
use crate::memory;
use crate::pool::Pool;
use crate::switches::{Fault, Habit};

const COOLDOWN: Duration = Duration::from_secs(3);

/// The blocks that one node has, or is about to get.
#[derive(Clone)]
pub struct Claim {
    pub blocks: Vec<IpNet>,
    /// The pool that they came from, if this process chose them.
    pub pool: Option<String>,
}

#[derive(Default)]
pub struct Ledger {
    /// By the node's UID.
    claims: HashMap<String, Claim>,
    /// Blocks that a fault has lost for good.
    leaked: Vec<IpNet>,
    /// Blocks that were freed, and when.
    cooling: Vec<(IpNet, Instant)>,
    /// Where the next search of a range starts. Round-robin, as in real allocators, hides bugs the longest.
    cursors: HashMap<Range, u128>,
    /// A folder with a file for each claim.
    checkpoint: Option<PathBuf>,
}

impl Ledger {
    pub fn new(state_dir: Option<PathBuf>) -> Self {
        let checkpoint = state_dir.filter(|_| Fault::TrustsItsCheckpoint.is_on());
        let files = checkpoint.as_deref().map(memory::read_folder).unwrap_or_default();
        let claims = files.into_iter().map(|(uid, blocks)| (uid, Claim { blocks, pool: None }));
        Self { claims: claims.collect(), checkpoint, ..Self::default() }
    }

    pub fn claim(&mut self, uid: &str, claim: Claim) {
        if let Some(folder) = &self.checkpoint {
            memory::write_file(&folder.join(uid), &claim.blocks);
        }
        self.claims.insert(uid.into(), claim);
    }

    /// Returns the blocks that the node had claimed.
    pub fn free(&mut self, uid: &str) -> Vec<IpNet> {
        if let Some(folder) = &self.checkpoint {
            let _ = fs::remove_file(folder.join(uid));
        }
        let blocks = self.claims.remove(uid).map(|claim| claim.blocks).unwrap_or_default();
        if Habit::RestsBlocks.is_on()
            || Fault::FreesTerminatingNodesLate.is_on()
            || Fault::FreesWholeWideBlockLate.is_on()
        {
            self.cooling.extend(blocks.iter().map(|&block| (block, Instant::now())));
        }
        blocks
    }

    /// Frees these addresses, whoever has them.
    pub fn wipe(&mut self, addresses: impl IntoIterator<Item = IpNet>) {
        for wiped in addresses {
            self.claims.values_mut().for_each(|claim| claim.blocks.retain(|&block| !overlap(block, wiped)));
        }
    }

    pub fn leak(&mut self, blocks: impl IntoIterator<Item = IpNet>) {
        self.leaked.extend(blocks);
    }

    /// Whether another node has some of the addresses that this one has claimed.
    pub fn has_overlap(&self, uid: &str, blocks: &[IpNet]) -> bool {
        let mut others = self.claims.iter().filter(|(holder, _)| *holder != uid).flat_map(|(_, claim)| &claim.blocks);
        others.any(|&other| blocks.iter().any(|&block| overlap(block, other)))
    }

    pub fn is_in_use(&self, pool: &Pool) -> bool {
        let counts = |claim: &&Claim| claim.pool.is_some() || !Fault::ReleasesPoolsOfAdoptedNodes.is_on();
        let mut blocks = self.claims.values().filter(counts).flat_map(|claim| &claim.blocks);
        blocks.any(|&block| pool.ranges.iter().any(|range| range.yields(block)))
    }

    /// A free block in each family of the pool, or none at all.
    pub fn choose(&mut self, pool: &Pool, excluded: &[IpNet]) -> Option<Vec<IpNet>> {
        self.cooling.retain(|(_, freed)| freed.elapsed() < COOLDOWN);
        let excluded = excluded.iter().chain(self.cooling.iter().map(|(block, _)| block));
        let counted = self.claims.values().filter(|claim| claim.counts_against(pool));
        let taken: Vec<_> = counted.flat_map(|claim| &claim.blocks).chain(&self.leaked).chain(excluded).collect();
        let first_free = |&range: &Range| {
            let is_free = |&index: &u128| !taken.iter().any(|&&block| overlap(block, range.block(index)));
            self.search_order(range).find(is_free).map(|index| (range, index))
        };
        let found: Vec<_> = pool.ranges.iter().filter_map(first_free).collect();
        let blocks: Vec<_> = found.iter().map(|(range, index)| range.block(*index)).collect();
        if found.len() < pool.ranges.len() {
            if Fault::LeaksSpareFamily.is_on() {
                self.leak(blocks);
            }
            return None;
        }
        self.cursors.extend(found.into_iter().map(|(range, index)| (range, index + 1)));
        Some(blocks)
    }

    fn search_order(&self, range: Range) -> impl Iterator<Item = u128> {
        let first = u128::from(Fault::SkipsFirstBlock.is_on());
        let end = match range.capacity() {
            1 if Fault::NeedsTwoBlocks.is_on() => 0,
            0x1_0001.. if Fault::EmptiesHugePools.is_on() => 0,
            capacity if Fault::SkipsLastBlock.is_on() => capacity - 1,
            capacity if Fault::RunsPastTheEnd.is_on() => capacity + 1,
            capacity => capacity,
        };
        let cursor = match self.cursors.get(&range) {
            _ if Habit::RandomBlocks.is_on() => rand::random_range(0..range.capacity()),
            Some(&cursor) if !Fault::ReservesNothing.is_on() => cursor,
            _ => first,
        };
        (cursor..end).chain(first..if Fault::NeverWrapsAround.is_on() { first } else { cursor })
    }
}

impl Claim {
    fn counts_against(&self, pool: &Pool) -> bool {
        let is_from_another = self.pool.as_ref().is_some_and(|name| *name != pool.name);
        let has_fewer_families = self.blocks.len() < pool.ranges.len();
        let is_ignored = (Fault::KeepsLedgerPerPool.is_on() && is_from_another)
            || (Fault::OverlooksSingleStackNodes.is_on() && has_fewer_families);
        !is_ignored
    }
}
