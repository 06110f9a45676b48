//! Copies a deleted pool's reserved ranges to the pools that replace it.

use ipnet::IpNet;

use super::flag_pool::{is_from_flags, is_outdated};
use crate::allocator::{Uid, overlap, parse_cidr};
use crate::crd::ClusterCidrSpec;
use crate::protocol::PoolView;

/// A range that must be copied before the pool `from` can be deleted.
#[derive(Debug, PartialEq)]
pub(super) struct RangeTransfer {
    pub(super) from: Uid,
    /// `None` while the pool from the flags has yet to be made.
    pub(super) to: Option<Uid>,
    pub(super) range: IpNet,
}

/// The pool from the flags inherits all its predecessors' ranges. Any other pool inherits, from a pool that it
/// overlaps, the ranges that it could allocate.
pub(super) fn range_transfers(pools: &[&PoolView], flag_pool: Option<&ClusterCidrSpec>) -> Vec<RangeTransfer> {
    let (leaving, staying): (Vec<&PoolView>, Vec<_>) =
        pools.iter().partition(|pool| pool.terminating || is_outdated(pool, flag_pool));
    let mut due = Vec::new();
    for (old, range) in leaving.iter().flat_map(|old| old.reserved_ranges().into_iter().map(move |it| (old, it))) {
        let is_successor = |new: &&&PoolView| {
            let covers = |other| ranges(new).any(|own| overlap(own, other));
            (is_from_flags(old) && is_from_flags(new)) || (covers(range) && ranges(old).any(covers))
        };
        let lacks_it = |new: &&&PoolView| !new.reserved_ranges().iter().any(|own| own.contains(&range));
        let successors = staying.iter().filter(is_successor).filter(lacks_it).map(|new| Some(new.uid.clone()));
        let is_missing = is_from_flags(old) && flag_pool.is_some() && !staying.iter().any(|it| is_from_flags(it));
        due.extend(successors.chain(is_missing.then_some(None)).map(|to| RangeTransfer {
            from: old.uid.clone(),
            to,
            range,
        }));
    }
    due
}

fn ranges(pool: &PoolView) -> impl Iterator<Item = IpNet> {
    pool.spec.iter().flat_map(|spec| [&spec.ipv4, &spec.ipv6]).filter_map(|range| parse_cidr(range))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::the_same_range("10.0.0.0/16", "", &["10.0.4.0/24"])]
    #[case::a_wider_one("10.0.0.0/15", "", &["10.0.4.0/24", "10.1.4.0/24"])]
    #[case::one_that_has_it("10.0.0.0/16", "10.0.4.0/23", &[])]
    #[case::another_part("10.0.128.0/17", "", &[])]
    #[case::no_successor("10.1.0.0/16", "", &[])]
    fn a_deleted_pool_leaves_its_ranges_to(#[case] range: &str, #[case] reserved: &str, #[case] inherited: &[&str]) {
        let old = PoolView { reserved: "10.0.4.0/24,10.1.4.0/24".into(), ..PoolView::example("old", "10.0.0.0/16") };
        let new = PoolView { reserved: reserved.into(), ..PoolView::example("new", range) };
        assert_eq!(range_transfers(&[&old, &new], None), []);
        let due = range_transfers(&[&PoolView { terminating: true, ..old }, &new], None);
        assert_eq!(Vec::from_iter(due.iter().map(|it| it.range.to_string())), inherited);
    }
}
