//! Counts the capacity and usage of each pool.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use ipnet::IpNet;

use super::pool_set::PoolSet;
use super::trie::power_of_two;
use super::{Allocator, ByUid, Pool, ServedNode, Uid};

/// How one pool is used.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    /// How many nodes it could serve if all its addresses were free.
    pub(crate) capacity: u128,
    /// The capacity taken by nodes of any pool, or by excluded ranges.
    pub(crate) used: u128,
    /// A range that has no free block.
    pub(crate) exhausted: Option<IpNet>,
    /// How many nodes keep it from being deleted.
    pub(crate) dependents: usize,
    /// The first of them by name.
    pub(crate) first_dependent: Option<Arc<str>>,
}

impl Allocator {
    /// The usage of every pool. O(nodes).
    pub(crate) fn pool_usage(&self) -> ByUid<Usage> {
        let mut taken = HashMap::new();
        let mut usages = ByUid::default();
        for (uid, entry) in &self.pools.entries {
            let mut usage = Usage { capacity: u128::MAX, ..Usage::default() };
            let mut least_free = u128::MAX;
            for &range in &entry.pool.ranges {
                let blocks = power_of_two(range.index_bits());
                let free = blocks - *taken.entry(range).or_insert_with(|| self.ledger.count_taken(range));
                usage.capacity = usage.capacity.min(blocks);
                usage.exhausted = usage.exhausted.or((free == 0).then_some(range.cidr));
                least_free = least_free.min(free);
            }
            usage.used = usage.capacity - least_free;
            usages.insert(uid.clone(), usage);
        }

        let mut count = |pool: &Uid, name: &Arc<str>| {
            let Some(usage) = usages.get_mut(pool) else { return };
            usage.dependents += 1;
            if usage.first_dependent.as_ref().is_none_or(|first| name < first) {
                usage.first_dependent = Some(name.clone());
            }
        };
        let index = RangeIndex::new(&self.pools);
        for node in self.served.values() {
            match self.valid_origin(node) {
                Some((pool, _)) => count(pool, &node.name),
                None => index.likely_origins(&node.blocks).for_each(|pool| count(pool, &node.name)),
            }
        }
        for node in self.waiting.values() {
            let Some(reservation) = &node.reservation else { continue };
            match &reservation.pool {
                Some(pool) => count(pool, &node.name),
                None => index.likely_origins(&reservation.blocks).for_each(|pool| count(pool, &node.name)),
            }
        }
        usages
    }

    /// The pool named by the node's annotation, if its blocks fit that pool. Anyone can write or restore an annotation.
    pub(super) fn valid_origin<'a>(&'a self, node: &'a ServedNode) -> Option<(&'a Uid, &'a Arc<Pool>)> {
        let origin = node.origin.as_ref()?;
        let pool = &self.pools.entries.get(origin)?.pool;
        node.blocks.iter().all(|&block| pool.fits(block)).then_some((origin, pool))
    }
}

/// Finds the pools that contain a block, without a linear search.
pub(super) struct RangeIndex<'a> {
    prefix_lens: BTreeSet<u8>,
    pools: BTreeMap<IpNet, Vec<(&'a Uid, &'a Pool)>>,
}

impl<'a> RangeIndex<'a> {
    pub(super) fn new(pools: &'a PoolSet) -> Self {
        let mut index = Self { prefix_lens: BTreeSet::new(), pools: BTreeMap::new() };
        for (uid, entry) in &pools.entries {
            for range in &entry.pool.ranges {
                index.prefix_lens.insert(range.cidr.prefix_len());
                index.pools.entry(range.cidr).or_default().push((uid, &entry.pool));
            }
        }
        index
    }

    pub(super) fn containing(&self, block: IpNet) -> impl Iterator<Item = (&'a Uid, &'a Pool)> {
        self.prefix_lens
            .range(..=block.prefix_len())
            .filter_map(move |&len| self.pools.get(&IpNet::new(block.addr(), len).ok()?.trunc()))
            .flatten()
            .copied()
    }

    /// A pool of several blocks that lies wholly inside `block`.
    pub(super) fn covered_by(&self, block: IpNet) -> Option<&'a Pool> {
        let inside = self.pools.range(block..).take_while(|(range, _)| block.contains(*range));
        inside.flat_map(|(_, pools)| pools).map(|&(_, pool)| pool).find(|pool| !pool.fits(block))
    }

    /// The pools whose ranges and sizes fit the blocks, or else all that contain one of them.
    fn likely_origins(&self, blocks: &[IpNet]) -> impl Iterator<Item = &'a Uid> {
        let mut pools: Vec<_> = blocks.iter().flat_map(|&block| self.containing(block)).collect();
        pools.sort_unstable_by_key(|&(uid, _)| uid);
        pools.dedup_by_key(|&mut (uid, _)| uid);
        let fits = |pool: &Pool| blocks.iter().all(|&block| pool.fits(block));
        if pools.iter().any(|(_, pool)| fits(pool)) {
            pools.retain(|(_, pool)| fits(pool));
        }
        pools.into_iter().map(|(uid, _)| uid)
    }
}
