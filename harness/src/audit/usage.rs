//! How full pools are.

use serde::Serialize;

use super::inventory::{Pool, Range};
use super::plan::{Named, Plan};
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
    pub unusable: Option<&'static str>,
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
        let all = outermost(plan.blocks.holdings.iter().map(|it| it.block).chain(set_aside.iter().copied()));
        Self { all, services: outermost(services.iter().map(|it| it.cidr)), set_aside }
    }

    pub fn measure(&self, pool: &Pool) -> Vec<Usage> {
        let usage = |&range: &Range| {
            let count = |taken| range.blocks_touching(taken);
            let (capacity, used) = (range.capacity(), count(&self.all));
            let causes = [
                (0, "smaller than a block"),
                (count(&self.services), "in a Service range"),
                (count(&self.set_aside), "reserved"),
            ];
            Usage {
                name: pool.name.clone(),
                range: range.cidr,
                mask: range.mask,
                capacity,
                used,
                free: capacity - used,
                closed: pool.closed,
                unusable: causes.into_iter().find(|&(lost, _)| lost == capacity).map(|(_, cause)| cause),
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
