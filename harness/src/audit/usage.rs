//! How full pools are.

use serde::Serialize;

use super::inventory::{Pool, Range};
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
    set_aside: Vec<Cidr>,
}

impl Taken {
    pub fn new(blocks: impl Iterator<Item = Cidr>, services: &[Cidr], reserved: &[Cidr]) -> Self {
        let set_aside = outermost(services.iter().chain(reserved).copied());
        let all = outermost(blocks.chain(set_aside.iter().copied()));
        Self { all, services: outermost(services.iter().copied()), set_aside }
    }

    pub fn measure(&self, pool: &Pool) -> Vec<Usage> {
        let usage = |&range: &Range| {
            let count = |taken: &[Cidr]| if range.holds_a_block() { blocks_taken(range, taken) } else { 0 };
            let (capacity, used) = (count(std::slice::from_ref(&range.cidr)), count(&self.all));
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

/// `taken` is as [`outermost`] gives it.
fn blocks_taken(Range { cidr, mask, .. }: Range, taken: &[Cidr]) -> u128 {
    let (before, rest) = taken.split_at(taken.partition_point(|&it| it <= cidr));
    if before.last().is_some_and(|outer| outer.contains(cidr)) {
        return blocks_in(cidr, mask);
    }
    let inside = rest.iter().take_while(|&&it| cidr.contains(it));
    let mut whole: Vec<_> = inside.map(|it| Cidr::around(it.family(), it.first(), it.prefix().min(mask))).collect();
    whole.dedup();
    whole.into_iter().map(|it| blocks_in(it, mask)).fold(0, u128::saturating_add)
}

fn blocks_in(range: Cidr, mask: u8) -> u128 {
    2u128.saturating_pow((mask - range.prefix()).into())
}
