//! Which pools and Service ranges were in force, and when (INV-02, INV-03).
//!
//! Watches of different kinds reach a target in any order. So a pool may be used from the moment it is requested until
//! its removal has settled, and a Service range binds only from when it has settled until its removal is requested.

use std::collections::HashMap;

use crate::model::cidr::{Cidr, Spelled};
use crate::model::cidr_index::CidrIndex;
use crate::model::history::Event;
use crate::model::pool::Pool;
use crate::model::selector::Labels;

/// Indexes of records stand for times.
type Moment = usize;

#[derive(Default)]
pub(super) struct Rules {
    /// Each pool that was ever added, with the moment at which its removal settled.
    pools: Vec<(Pool, Option<Moment>)>,
    pool_ranges: CidrIndex,
    live_pools: HashMap<String, usize>,
    pools_leaving: Vec<usize>,

    /// When each Service range settled. Only those still in force are in the index.
    services: Vec<Option<Moment>>,
    service_ranges: CidrIndex,
    live_services: HashMap<String, Vec<(Cidr, usize)>>,
    services_settled: usize,
}

/// What a pool's selector and lifetime are held against.
pub(super) struct Applicant<'a> {
    pub name: &'a str,
    pub created: Moment,
    /// Every set of labels that the node has had.
    pub labels: &'a [Labels],
}

impl Rules {
    pub fn observe(&mut self, event: &Event, now: Moment) {
        match event {
            Event::PoolAdded(pool) => {
                let id = self.pools.len();
                pool.ranges().for_each(|range| self.pool_ranges.insert(range, id));
                self.live_pools.insert(pool.name.clone(), id);
                self.pools.push((pool.clone(), None));
            }
            Event::PoolRemoved { name } => self.pools_leaving.extend(self.live_pools.remove(name)),
            Event::ServiceRangeAdded { name, range } => {
                let id = self.services.len();
                self.service_ranges.insert(*range, id);
                self.live_services.entry(name.clone()).or_default().push((*range, id));
                self.services.push(None);
            }
            Event::ServiceRangeRemoved { name } => {
                for (range, id) in self.live_services.remove(name).unwrap_or_default() {
                    self.service_ranges.remove(range, id);
                }
            }
            Event::Settled => {
                for id in self.pools_leaving.drain(..) {
                    self.pools[id].1 = Some(now);
                }
                self.services[self.services_settled..].fill(Some(now));
                self.services_settled = self.services.len();
            }
            _ => {}
        }
    }

    /// Why no pool could have given this block to this node, if so. The text continues "got BLOCK, which ...".
    pub fn objection(&self, block: Spelled, node: &Applicant<'_>) -> Option<String> {
        if !block.aligned {
            return Some(format!("is not aligned: the block starts at {}", block.cidr));
        }
        let mut nearest = (0, "lies in no pool".to_owned());
        for (_, id) in self.pool_ranges.covering(block.cidr) {
            let (pool, removed) = &self.pools[id];
            let objection = if removed.is_some_and(|removed| removed < node.created) {
                (
                    if pool.yields(block.cidr) { 2 } else { 1 },
                    format!("is from {pool}, removed before the node was made"),
                )
            } else if !pool.yields(block.cidr) {
                (2, format!("has the wrong size for pool {pool}"))
            } else if !node.labels.iter().any(|labels| pool.selects(node.name, labels)) {
                (3, format!("is from pool {pool}, whose selector does not match the node"))
            } else {
                return None;
            };
            nearest = nearest.max(objection);
        }
        Some(nearest.1)
    }

    /// A Service range that this block touches, and that the target knew of for all of the node's life.
    pub fn service_range_touched(&self, block: Cidr, created: Moment) -> Option<Cidr> {
        let known = |&(_, id): &(Cidr, usize)| self.services[id].is_some_and(|settled| settled < created);
        self.service_ranges.overlapping(block).find(known).map(|(range, _)| range)
    }
}
