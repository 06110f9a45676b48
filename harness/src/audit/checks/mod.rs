//! The checks of an address plan.

pub(super) mod addresses;
pub(super) mod blocks;
pub(super) mod gaps;
pub(super) mod nodes;
mod pods;
pub(super) mod ranges;
pub(super) mod startup;
mod unserved;

use std::collections::BTreeMap;

use super::finding::Finding;
use super::plan::Plan;
use super::usage::Taken;
use crate::model::cidr::Cidr;
use crate::model::cidr_index::CidrIndex;

pub(super) fn all(plan: &Plan<'_>, taken: &Taken) -> Vec<Finding> {
    let startup_errors = startup::of_cluster(plan);
    let mut findings = [
        blocks::all(plan, &startup_errors),
        ranges::all(plan, &startup_errors),
        nodes::all(plan, &startup_errors),
        addresses::all(plan),
        pods::all(plan),
        unserved::all(plan, taken, &startup_errors),
        startup_errors,
    ]
    .concat();
    findings.sort_by_key(|finding| finding.kind);
    findings
}

/// Finds things by their ranges.
struct Lookup<'a, T> {
    things: &'a [T],
    index: CidrIndex,
}

impl<'a, T> Lookup<'a, T> {
    fn new(things: &'a [T], range_of: impl Fn(&T) -> Cidr) -> Self {
        let mut index = CidrIndex::default();
        things.iter().enumerate().for_each(|(place, thing)| index.insert(range_of(thing), place));
        Self { things, index }
    }

    fn all_around(&self, cidr: Cidr) -> impl Iterator<Item = &'a T> {
        self.index.covering(cidr).map(|(_, place)| &self.things[place])
    }

    fn around(&self, cidr: Cidr) -> Option<&'a T> {
        self.all_around(cidr).next()
    }

    fn touching(&self, cidr: Cidr) -> Option<&'a T> {
        self.index.overlapping(cidr).next().map(|(_, place)| &self.things[place])
    }
}

/// Groups items by cause, so that each cause makes one finding.
fn grouped<K: Ord, T>(all: impl IntoIterator<Item = (K, T)>) -> impl Iterator<Item = (K, Vec<T>)> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    all.into_iter().for_each(|(cause, it)| groups.entry(cause).or_default().push(it));
    groups.into_iter()
}
