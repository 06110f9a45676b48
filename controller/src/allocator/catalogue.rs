//! All valid pools, and the choice among them.

use std::collections::HashMap;
use std::sync::Arc;

use ipnet::IpNet;

use super::ledger::Ledger;
use super::selector::Labels;
use super::{Line, Pool, Shortage, Uid};

/// Where a pool stands in its life.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    /// It has no finalizer yet, so its blocks may be reserved but not written.
    Unprotected,
    Protected,
    Terminating,
}

pub(super) struct Entry {
    pub(super) pool: Arc<Pool>,
    pub(super) phase: Phase,
    /// Nodes whose write waits for this pool's finalizer.
    pub(super) parked: Line,
    /// Blocks go round-robin, so that routes to a deleted node have the longest time to go before its block returns.
    last_chosen: Vec<IpNet>,
}

/// One selector term of a live pool.
struct Candidate {
    uid: Uid,
    pool: Arc<Pool>,
    term: usize,
    known_full: bool,
}

#[derive(Default)]
pub(super) struct Catalogue {
    pub(super) entries: HashMap<Uid, Entry>,
    /// Best first. `None` after a change, so that listing a thousand pools sorts them once.
    ranking: Option<Vec<Candidate>>,
}

impl Catalogue {
    /// Returns whether the set of live rules changed, and the nodes that were parked on the pool.
    pub(super) fn insert(&mut self, uid: Uid, pool: Pool, phase: Phase) -> (bool, Line) {
        let is_live = |phase| phase != Phase::Terminating;
        if let Some(entry) = self.entries.get_mut(&uid)
            && *entry.pool == pool
            && is_live(entry.phase) == is_live(phase)
        {
            entry.phase = phase;
            return (false, std::mem::take(&mut entry.parked));
        }
        let parked = self.remove(&uid).unwrap_or_default();
        self.entries.insert(uid, Entry { pool: Arc::new(pool), phase, parked: Line::new(), last_chosen: Vec::new() });
        (true, parked)
    }

    /// Returns the nodes that were parked on the pool, if it was known.
    pub(super) fn remove(&mut self, uid: &str) -> Option<Line> {
        self.ranking = None;
        self.entries.remove(uid).map(|entry| entry.parked)
    }

    pub(super) fn forget_which_are_full(&mut self) {
        self.ranking.iter_mut().flatten().for_each(|candidate| candidate.known_full = false);
    }

    /// The best pool with room for a node, and a free block in each of its families.
    pub(super) fn choose(
        &mut self,
        name: &str,
        labels: &Labels,
        ledger: &Ledger,
    ) -> Result<(Uid, Vec<IpNet>), Shortage> {
        let ranking = self.ranking.get_or_insert_with(|| rank(&self.entries));
        let mut shortage = Shortage::NoPoolMatches;
        for candidate in ranking {
            if !candidate.pool.terms[candidate.term].matches(name, labels) {
                continue;
            }
            if !candidate.known_full
                && let Some(blocks) = self.entries.get_mut(&candidate.uid).and_then(|entry| entry.next_blocks(ledger))
            {
                return Ok((candidate.uid.clone(), blocks));
            }
            candidate.known_full = true;
            shortage = Shortage::PoolsFull;
        }
        Err(shortage)
    }
}

impl Entry {
    fn next_blocks(&mut self, ledger: &Ledger) -> Option<Vec<IpNet>> {
        let ranges = self.pool.ranges.iter().enumerate();
        self.last_chosen = ranges
            .map(|(family, range)| ledger.next_free(range.cidr, range.block_len, self.last_chosen.get(family).copied()))
            .collect::<Option<_>>()?;
        Some(self.last_chosen.clone())
    }
}

fn rank(entries: &HashMap<Uid, Entry>) -> Vec<Candidate> {
    let mut ranking = Vec::new();
    for (uid, Entry { pool, .. }) in entries.iter().filter(|(_, entry)| entry.phase != Phase::Terminating) {
        let terms = 0..pool.terms.len();
        ranking.extend(terms.map(|term| Candidate { uid: uid.clone(), pool: pool.clone(), term, known_full: false }));
    }
    ranking.sort_by_cached_key(|candidate| candidate.pool.rank(&candidate.pool.terms[candidate.term]));
    ranking
}
