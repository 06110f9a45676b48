//! The checks of an address plan.

pub(super) mod addresses;
pub(super) mod blocks;
pub(super) mod gaps;
pub(super) mod nodes;
mod planned;
mod pods;
pub(super) mod ranges;
pub(super) mod routes;
pub(super) mod startup;
pub(super) mod unserved;

use std::collections::BTreeMap;

use super::finding::Finding;
use super::plan::Plan;
use super::usage::Taken;
use crate::model::cidr::Cidr;
use crate::model::cidr_index::CidrIndex;

/// The findings, and a line on the pods that could not be judged.
pub(super) fn all(plan: &Plan<'_>, taken: &Taken) -> (Vec<Finding>, Option<String>) {
    let startup_errors = startup::of_cluster(plan);
    let (of_pods, unjudged) = pods::all(plan);
    let findings = [
        blocks::all(plan, &startup_errors),
        ranges::all(plan, &startup_errors),
        nodes::all(plan, &startup_errors),
        addresses::all(plan),
        routes::all(plan),
        of_pods,
        unserved::all(plan, taken, &startup_errors),
        if plan.is_planned() { planned::all(plan, taken) } else { Vec::new() },
        startup_errors,
    ];
    (findings.into_iter().flatten().collect(), unjudged)
}

/// Finds things by their ranges.
pub(super) struct Lookup<'a, T> {
    things: &'a [T],
    index: CidrIndex,
}

impl<'a, T> Lookup<'a, T> {
    pub fn new(things: &'a [T], range_of: impl Fn(&T) -> Cidr) -> Self {
        let mut index = CidrIndex::default();
        things.iter().enumerate().for_each(|(place, thing)| index.insert(range_of(thing), place));
        Self { things, index }
    }

    pub fn all_around(&self, cidr: Cidr) -> impl Iterator<Item = &'a T> {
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
pub(super) fn grouped<K: Ord, T>(all: impl IntoIterator<Item = (K, T)>) -> impl Iterator<Item = (K, Vec<T>)> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    all.into_iter().for_each(|(cause, it)| groups.entry(cause).or_default().push(it));
    groups.into_iter()
}
