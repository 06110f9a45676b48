//! All valid pools, and pool selection.

use std::sync::Arc;
use std::time::Instant;

use ipnet::IpNet;

use super::cidr::overlap;
use super::ledger::Ledger;
use super::pool::Range;
use super::rival::Rival;
use super::selector::{Labels, Term};
use super::term_index::TermIndex;
use super::{ByArrival, ByUid, Pool, Uid};

/// Selection is O(nodes × terms) at worst, so it yields after this many terms: a few milliseconds.
const TERMS_IN_A_SLICE: usize = 20_000;
/// The fixed cost of one node, counted in terms.
const TERMS_PER_NODE: usize = 10;

/// Whether a pool may serve.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Phase {
    /// It has no finalizer yet, so its blocks may be reserved but not written.
    Unprotected,
    Protected,
    OutOfService(DisabledReason),
}

/// Why a pool serves no new node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum DisabledReason {
    Terminating,
    Closed,
    /// Its finalizer cannot be written.
    FinalizerRejected,
}

impl Phase {
    pub(super) fn disabled_reason(self) -> Option<DisabledReason> {
        if let Self::OutOfService(disabled_reason) = self { Some(disabled_reason) } else { None }
    }
}

/// Why a node cannot be served.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shortage {
    NoPoolMatches,
    PoolsFull,
    OutOfService { pool: Arc<str>, why: DisabledReason },
}

pub(super) struct PoolEntry {
    pub(super) pool: Arc<Pool>,
    pub(super) phase: Phase,
    /// Nodes whose write waits for this pool's finalizer.
    pub(super) parked: ByArrival,
    pub(super) rival: Option<Rival>,
}

/// One selector term of a pool.
struct Candidate {
    uid: Uid,
    pool: Arc<Pool>,
    term: usize,
    disabled_reason: Option<DisabledReason>,
    known_full: bool,
}

impl Candidate {
    fn term(&self) -> &Term {
        &self.pool.terms[self.term]
    }

    fn has_room(&mut self, ledger: &Ledger) -> bool {
        self.known_full = self.known_full || !self.pool.ranges.iter().all(|&range| ledger.has_room(range));
        !self.known_full
    }
}

struct Ranking {
    /// Best first.
    candidates: Vec<Candidate>,
    index: TermIndex,
    /// The ranges of the pools in service, those with the widest blocks first.
    ranges: Vec<Range>,
}

#[derive(Default)]
pub(super) struct PoolSet {
    pub(super) entries: ByUid<PoolEntry>,
    /// `None` after a change, so that listing a thousand pools sorts them once.
    ranking: Option<Ranking>,
    terms_tried: usize,
}

impl PoolSet {
    /// Returns whether the rules changed, and the nodes that were parked on the pool.
    pub(super) fn insert(&mut self, uid: Uid, pool: Pool, phase: Phase) -> (bool, ByArrival) {
        let Some(entry) = self.entries.get_mut(&uid).filter(|entry| *entry.pool == pool) else {
            let parked = self.remove(&uid).unwrap_or_default();
            self.entries.insert(uid, PoolEntry { pool: Arc::new(pool), phase, parked: ByArrival::new(), rival: None });
            return (true, parked);
        };
        let rules_changed = std::mem::replace(&mut entry.phase, phase).disabled_reason() != phase.disabled_reason();
        self.ranking.take_if(|_| rules_changed);
        (rules_changed, std::mem::take(&mut entry.parked))
    }

    /// Returns the nodes that were parked on the pool, if it was known.
    pub(super) fn remove(&mut self, uid: &str) -> Option<ByArrival> {
        self.ranking = None;
        self.entries.remove(uid).map(|entry| entry.parked)
    }

    /// Returns true once per slice of work, and starts the next slice.
    pub(super) fn ends_slice(&mut self) -> bool {
        let is_done = self.terms_tried >= TERMS_IN_A_SLICE;
        self.terms_tried *= usize::from(!is_done);
        is_done
    }

    /// Visits the terms that a node matches, best first, until `visit` returns a value.
    fn find_match<T>(
        &mut self,
        name: &str,
        labels: &Labels,
        mut visit: impl FnMut(&mut Candidate) -> Option<T>,
    ) -> Option<T> {
        let places = self.ranking().index.shortlist(name, labels);
        self.terms_tried += TERMS_PER_NODE + places.len();
        let candidates = &mut self.ranking().candidates;
        places.into_iter().find_map(|place| {
            Some(&mut candidates[place]).filter(|it| it.term().matches(name, labels)).and_then(&mut visit)
        })
    }

    pub(super) fn reset_full_flags(&mut self) {
        let candidates = self.ranking.iter_mut().flat_map(|ranking| &mut ranking.candidates);
        candidates.for_each(|candidate| candidate.known_full = false);
    }

    /// The best pool in service that selects a node and has room for it.
    pub(super) fn choose(&mut self, name: &str, labels: &Labels, ledger: &Ledger) -> Result<Uid, Shortage> {
        let mut shortage = Shortage::NoPoolMatches;
        let chosen = self.find_match(name, labels, |candidate| {
            match candidate.disabled_reason {
                None => match candidate.has_room(ledger) {
                    true => return Some(candidate.uid.clone()),
                    false => shortage = Shortage::PoolsFull,
                },
                Some(why) if shortage == Shortage::NoPoolMatches => {
                    shortage = Shortage::OutOfService { pool: candidate.pool.name.clone(), why };
                }
                Some(_) => {}
            }
            None
        });
        chosen.ok_or(shortage)
    }

    /// Whether a label that the node lacks could make another pool than `chosen` the best.
    pub(super) fn could_more_labels_matter(&mut self, chosen: &Uid, name: &str, labels: &Labels) -> bool {
        self.terms_tried += self.ranking().candidates.len();
        for candidate in self.ranking().candidates.iter().filter(|it| it.disabled_reason.is_none()) {
            let term = candidate.term();
            if candidate.uid == *chosen && term.matches(name, labels) {
                return term.depends_on_missing_label(name, labels);
            }
            if candidate.uid != *chosen && term.depends_on_missing_label(name, labels) {
                return true;
            }
        }
        false
    }

    /// A pool that would serve the node with more matching requirements than `requirements`.
    pub(super) fn more_specific(
        &mut self,
        requirements: Option<usize>,
        name: &str,
        labels: &Labels,
        ledger: &Ledger,
    ) -> Option<Arc<str>> {
        self.find_match(name, labels, |it| {
            let is_better = Some(it.term().requirements()) > requirements && it.disabled_reason.is_none();
            (is_better && it.has_room(ledger)).then(|| it.pool.name.clone())
        })
    }

    /// A free block in each family of a pool that has room.
    pub(super) fn next_blocks(&mut self, uid: &Uid, ledger: &mut Ledger, now: Instant) -> Option<Vec<IpNet>> {
        let pool = self.entries.get(uid)?.pool.clone();
        let all_ranges = &self.ranking().ranges;
        let blocks = pool.ranges.iter().map(|&range| {
            let mut wider = all_ranges.iter().take_while(|other| other.block_len < range.block_len);
            let widest = wider.find(|other| overlap(other.cidr, range.cidr)).unwrap_or(&range);
            ledger.next_free(range, widest.block_len, now)
        });
        blocks.collect()
    }

    fn ranking(&mut self) -> &mut Ranking {
        self.ranking.get_or_insert_with(|| rank(&self.entries))
    }
}

fn rank(entries: &ByUid<PoolEntry>) -> Ranking {
    let (mut candidates, mut ranges) = (Vec::new(), Vec::new());
    for (uid, PoolEntry { pool, phase, .. }) in entries {
        let disabled_reason = phase.disabled_reason();
        let candidate =
            |term| Candidate { uid: uid.clone(), pool: pool.clone(), term, disabled_reason, known_full: false };
        candidates.extend((0..pool.terms.len()).map(candidate));
        ranges.extend(pool.ranges.iter().filter(|_| disabled_reason.is_none()));
    }
    candidates.sort_by_cached_key(|candidate| candidate.pool.rank(candidate.term()));
    ranges.sort_unstable_by_key(|range: &Range| range.block_len);
    Ranking { index: TermIndex::new(candidates.iter().map(Candidate::term)), candidates, ranges }
}
