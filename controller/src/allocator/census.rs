//! Looking over all nodes at once: how pools are used, and which holdings are wrong.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use ipnet::IpNet;

use super::catalogue::Catalogue;
use super::cidr::overlap;
use super::ledger::power_of_two;
use super::{Allocator, Holder, NodeId, Pool, Uid};

/// How one pool is used.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Usage {
    /// How many nodes it could serve if all its addresses were free.
    pub(crate) capacity: u128,
    /// How much of that is gone, to any node or Service range.
    pub(crate) used: u128,
    /// A range that has no free block.
    pub(crate) exhausted: Option<IpNet>,
    /// How many nodes keep it from being deleted.
    pub(crate) dependents: usize,
    /// The first of them by name.
    pub(crate) first_dependent: Option<Arc<str>>,
}

/// Something wrong with a block that a node already holds.
#[derive(Debug, PartialEq)]
pub(crate) enum Anomaly {
    OverlapsNode { block: IpNet, other: Arc<str>, other_block: IpNet },
    OverlapsServices { block: IpNet, range: IpNet },
    OutsidePools { block: IpNet },
}

/// How far a holder has been checked for anomalies.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Audit {
    Due,
    Clean,
    ReportedOutside,
    ReportedOverlap,
}

impl Allocator {
    /// The usage of every pool. Takes time in proportion to the number of nodes.
    pub(crate) fn census(&self) -> HashMap<Uid, Usage> {
        let mut taken = HashMap::new();
        let mut census = HashMap::new();
        for (uid, entry) in &self.pools.entries {
            let mut usage = Usage { capacity: u128::MAX, ..Usage::default() };
            let mut least_free = u128::MAX;
            for &range in &entry.pool.ranges {
                let blocks = power_of_two(range.index_bits());
                let free = blocks
                    - *taken.entry(range).or_insert_with(|| self.ledger.count_taken(range.cidr, range.block_len));
                usage.capacity = usage.capacity.min(blocks);
                usage.exhausted = usage.exhausted.or((free == 0).then_some(range.cidr));
                least_free = least_free.min(free);
            }
            usage.used = usage.capacity - least_free;
            census.insert(uid.clone(), usage);
        }

        let mut count = |pool: &Uid, name: &Arc<str>| {
            let Some(usage) = census.get_mut(pool) else { return };
            usage.dependents += 1;
            if usage.first_dependent.as_ref().is_none_or(|first| name < first) {
                usage.first_dependent = Some(name.clone());
            }
        };
        let index = RangeIndex::new(&self.pools);
        for holder in self.holders.values() {
            match self.valid_origin(holder) {
                Some(pool) => count(pool, &holder.name),
                None => index.likely_origins(&holder.blocks).for_each(|pool| count(pool, &holder.name)),
            }
        }
        for applicant in self.applicants.values() {
            applicant.reservation.iter().for_each(|reservation| count(&reservation.pool, &applicant.name));
        }
        census
    }

    /// Up to `limit` anomalies that have not been reported yet.
    pub(crate) fn new_anomalies(&mut self, limit: usize) -> Vec<(NodeId, Anomaly)> {
        let index = RangeIndex::new(&self.pools);
        let mut found = Vec::new();
        let mut audited = Vec::new();
        for (uid, holder) in &self.holders {
            if found.len() == limit {
                break;
            }
            if holder.audit == Audit::ReportedOverlap || (holder.audit != Audit::Due && !self.should_audit_all) {
                continue;
            }
            let outside = || holder.blocks.iter().copied().find(|&block| index.containing(block).next().is_none());
            let (audit, anomaly) = match holder.blocks.iter().find_map(|&block| self.overlap_of(uid, block)) {
                Some(overlap) => (Audit::ReportedOverlap, Some(overlap)),
                None if holder.audit == Audit::ReportedOutside => continue,
                None => match outside() {
                    Some(block) => (Audit::ReportedOutside, Some(Anomaly::OutsidePools { block })),
                    None => (Audit::Clean, None),
                },
            };
            found.extend(anomaly.map(|anomaly| (NodeId { uid: uid.clone(), name: holder.name.clone() }, anomaly)));
            audited.push((uid.clone(), audit));
        }
        for (uid, audit) in audited {
            self.holders.entry(uid).and_modify(|holder| holder.audit = audit);
        }
        self.should_audit_all &= found.len() == limit;
        found
    }

    fn overlap_of(&self, uid: &Uid, block: IpNet) -> Option<Anomaly> {
        if !self.ledger.is_contested(block) {
            return None;
        }
        let mut service_ranges = self.service_ranges.values().flatten().chain(&self.fixed_service_ranges);
        if let Some(&range) = service_ranges.find(|&&range| overlap(range, block)) {
            return Some(Anomaly::OverlapsServices { block, range });
        }
        self.holders.iter().filter(|(other, _)| *other != uid).find_map(|(_, other)| {
            let &other_block = other.blocks.iter().find(|&&other_block| overlap(other_block, block))?;
            Some(Anomaly::OverlapsNode { block, other: other.name.clone(), other_block })
        })
    }

    /// Anyone can write an annotation, or restore one from another cluster, so it counts only if it could be true.
    fn valid_origin<'a>(&self, holder: &'a Holder) -> Option<&'a Uid> {
        let origin = holder.origin.as_ref()?;
        let pool = &self.pools.entries.get(origin)?.pool;
        holder.blocks.iter().all(|&block| pool.fits(block)).then_some(origin)
    }
}

/// Finds the pools round a block without trying each.
struct RangeIndex<'a> {
    prefix_lens: BTreeSet<u8>,
    pools: HashMap<IpNet, Vec<(&'a Uid, &'a Pool)>>,
}

impl<'a> RangeIndex<'a> {
    fn new(catalogue: &'a Catalogue) -> Self {
        let mut index = Self { prefix_lens: BTreeSet::new(), pools: HashMap::new() };
        for (uid, entry) in &catalogue.entries {
            for range in &entry.pool.ranges {
                index.prefix_lens.insert(range.cidr.prefix_len());
                index.pools.entry(range.cidr).or_default().push((uid, &entry.pool));
            }
        }
        index
    }

    fn containing(&self, block: IpNet) -> impl Iterator<Item = (&'a Uid, &'a Pool)> {
        self.prefix_lens
            .range(..=block.prefix_len())
            .filter_map(move |&len| self.pools.get(&IpNet::new(block.addr(), len).ok()?.trunc()))
            .flatten()
            .copied()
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
