//! Finds nodes that would be served from a different pool today.
//!
//! The work is incremental, and done in slices.

use std::collections::BTreeSet;

use super::{Allocator, Anomaly, ByUid, Uid, Usage};

#[derive(Default)]
pub(super) struct Mismatches {
    pub(super) found: ByUid<Anomaly>,
    pub(super) unreviewed: BTreeSet<Uid>,
    /// All nodes need another review after `unreviewed` is done.
    pub(super) have_pools_changed: bool,
    full_pools: BTreeSet<Uid>,
}

impl Allocator {
    /// Records which pools are full, since a full pool is not a better choice.
    pub(crate) fn note_usage(&mut self, usage: &ByUid<Usage>) {
        let full = usage.iter().filter(|(_, usage)| usage.exhausted.is_some()).map(|(uid, _)| uid.clone()).collect();
        self.mismatches.have_pools_changed |= self.mismatches.full_pools != full;
        self.mismatches.full_pools = full;
    }

    pub(crate) fn has_unreviewed_nodes(&self) -> bool {
        self.mismatches.have_pools_changed || !self.mismatches.unreviewed.is_empty()
    }

    /// Does one slice. Returns whether the findings changed.
    pub(crate) fn review_some_nodes(&mut self) -> bool {
        self.unblock();
        if self.mismatches.unreviewed.is_empty() && std::mem::take(&mut self.mismatches.have_pools_changed) {
            self.mismatches.unreviewed.extend(self.served.keys().cloned());
        }
        let mut has_changed = false;
        while !self.pools.ends_slice()
            && let Some(uid) = self.mismatches.unreviewed.pop_first()
        {
            let mismatch = self.mismatch_of(&uid);
            has_changed |= self.mismatches.found.remove(&uid) != mismatch;
            self.mismatches.found.extend(mismatch.map(|mismatch| (uid, mismatch)));
        }
        has_changed
    }

    fn mismatch_of(&mut self, uid: &Uid) -> Option<Anomaly> {
        let node = self.served.get(uid)?;
        let origin = self.valid_origin(node)?.1.clone();
        let met = origin.requirements_met(&node.name, &node.labels);
        let better = self.pools.more_specific(met, &node.name, &node.labels, &self.ledger);
        (met.is_none() || better.is_some()).then(|| Anomaly::WrongPool { origin: origin.name.clone(), better })
    }
}
