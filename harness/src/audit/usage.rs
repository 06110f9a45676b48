//! How full pools are.

use serde::Serialize;

use super::plan::{Named, Plan};
use super::plugins::Allocator;
use super::pool::{Pool, Range};
use super::words::listed;
use crate::model::cidr::Cidr;

/// One range of a pool, counted in its own blocks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Usage {
    pub name: String,
    pub range: Cidr,
    /// The prefix length of a block.
    pub mask: u8,
    pub capacity: u128,
    /// The blocks that touch what any node holds, a Service range or what is reserved.
    pub used: u128,
    pub free: u128,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub closed: bool,
    /// Why it could serve no node even if it were empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unusable: Option<String>,
    /// The Service ranges that take a part of it, and how many blocks that is.
    #[serde(skip)]
    pub lost_to_services: (String, u128),
}

/// The addresses that no new node can get.
pub(super) struct Taken {
    all: Vec<Cidr>,
    services: Vec<Cidr>,
    /// Service ranges and what is reserved.
    pub set_aside: Vec<Cidr>,
}

impl Taken {
    pub fn new(plan: &Plan<'_>, services: &[Named<'_>]) -> Self {
        let set_aside = outermost(services.iter().chain(&plan.reserved).map(|it| it.cidr));
        let blocks = plan.blocks.holdings.iter().map(|it| it.block).chain(plan.orphans.iter().copied());
        // Kube-OVN hands out single addresses.
        let pods = plan.blocks.allocators.contains(&Allocator::KubeOvn).then(|| plan.pod_addresses().map(|it| *it.0));
        let all = outermost(blocks.chain(pods.into_iter().flatten()).chain(set_aside.iter().copied()));
        Self { all, services: outermost(services.iter().map(|it| it.cidr)), set_aside }
    }

    pub fn measure(&self, pool: &Pool) -> Vec<Usage> {
        let usage = |&range: &Range| {
            let count = |taken| range.blocks_touching(taken);
            let capacity = range.capacity();
            let stated =
                pool.free.iter().find(|it| it.0 == range.cidr.family()).map(|it| capacity.saturating_sub(it.1));
            let used = stated.unwrap_or_else(|| count(&self.all));
            let services = listed(self.services.iter().filter(|it| it.overlaps(range.cidr)));
            let causes = [
                (0, "smaller than a block".into()),
                (count(&self.services), format!("in the Service range {services}")),
                (count(&self.set_aside), "reserved".into()),
            ];
            Usage {
                name: pool.name.clone(),
                range: range.cidr,
                mask: range.mask,
                capacity,
                used,
                free: capacity - used,
                closed: pool.closed,
                unusable: causes.into_iter().find(|it| it.0 == capacity).map(|(_, cause)| cause),
                lost_to_services: (services, count(&self.services)),
            }
        };
        pool.ranges.iter().map(usage).collect()
    }
}

/// Sorted, and without those that lie in others.
pub(super) fn outermost(ranges: impl Iterator<Item = Cidr>) -> Vec<Cidr> {
    let mut ranges: Vec<_> = ranges.collect();
    ranges.sort();
    ranges.dedup_by(|inner, outer| outer.contains(*inner));
    ranges
}

/// `ranges` is as [`outermost`] gives it.
pub(super) fn covers(ranges: &[Cidr], cidr: Cidr) -> bool {
    ranges[..ranges.partition_point(|&it| it <= cidr)].last().is_some_and(|it| it.contains(cidr))
}

impl Range {
    pub fn capacity(self) -> u128 {
        if self.holds_a_block() { 2u128.saturating_pow((self.mask - self.cidr.prefix()).into()) } else { 0 }
    }

    /// `taken` is as [`outermost`] gives it.
    pub fn blocks_touching(self, taken: &[Cidr]) -> u128 {
        let Self { cidr, mask, .. } = self;
        let (before, rest) = taken.split_at(taken.partition_point(|&it| it <= cidr));
        if !self.holds_a_block() || before.last().is_some_and(|outer| outer.contains(cidr)) {
            return self.capacity();
        }
        let inside = rest.iter().take_while(|&&it| cidr.contains(it));
        let mut whole: Vec<_> = inside.map(|it| Cidr::around(it.family(), it.first(), it.prefix().min(mask))).collect();
        whole.dedup();
        whole.into_iter().map(|cidr| Self { cidr, ..self }.capacity()).fold(0, u128::saturating_add)
    }
}
