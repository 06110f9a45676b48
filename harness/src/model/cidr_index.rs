//! Finds overlapping ranges in O(log n).

use std::collections::{BTreeMap, BTreeSet};

use crate::model::cidr::{Cidr, Family};

/// Ranges, each with the number of its owner. Two ranges either nest or are disjoint, so those that overlap one are
/// its few possible ancestors and a run of neighbours in sorted order.
#[derive(Clone, Default)]
pub(crate) struct CidrIndex {
    entries: BTreeSet<(Cidr, usize)>,
    /// How many entries have each prefix length, so that only ancestors that can exist are looked up.
    prefixes: BTreeMap<(Family, u8), usize>,
}

impl CidrIndex {
    pub fn insert(&mut self, cidr: Cidr, owner: usize) {
        if self.entries.insert((cidr, owner)) {
            *self.prefixes.entry((cidr.family(), cidr.prefix())).or_default() += 1;
        }
    }

    pub fn remove(&mut self, cidr: Cidr, owner: usize) {
        let key = (cidr.family(), cidr.prefix());
        if self.entries.remove(&(cidr, owner))
            && let Some(count) = self.prefixes.get_mut(&key)
        {
            *count -= 1;
            if *count == 0 {
                self.prefixes.remove(&key);
            }
        }
    }

    /// The entries that equal or contain `cidr`.
    pub fn covering(&self, cidr: Cidr) -> impl Iterator<Item = (Cidr, usize)> + '_ {
        let family = cidr.family();
        self.prefixes.range((family, 0)..=(family, cidr.prefix())).flat_map(move |(&(_, prefix), _)| {
            let ancestor = Cidr::around(family, cidr.first(), prefix);
            self.entries.range((ancestor, 0)..=(ancestor, usize::MAX)).copied()
        })
    }

    /// The entries that share an address with `cidr`.
    pub fn overlapping(&self, cidr: Cidr) -> impl Iterator<Item = (Cidr, usize)> + '_ {
        let after = self.entries.range((cidr, usize::MAX)..).copied();
        self.covering(cidr).chain(after.take_while(move |(other, _)| cidr.contains(*other)))
    }
}
