//! Which pools and Service ranges are in force, and when the target came to know of each change.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use super::Moment;
use crate::model::cidr::Cidr;
use crate::model::cidr_index::CidrIndex;
use crate::model::history::Event;
use crate::model::pool::Pool;

#[derive(Clone, Default)]
pub(crate) struct Pools {
    /// Each pool that was ever added, with the moment at which its removal settled.
    all: Vec<(Pool, Option<Moment>)>,
    ranges: CidrIndex,
    live: BTreeSet<usize>,
    /// The last pool of each name.
    latest: HashMap<String, usize>,
    leaving: Vec<usize>,

    /// When each Service range settled. Only those still in force are in the index.
    services: Vec<Option<Moment>>,
    service_ranges: CidrIndex,
    live_services: HashMap<String, Vec<(Cidr, usize)>>,
    services_settled: usize,

    /// The addresses that steps have given to nodes, by the node's name.
    node_addresses: HashMap<String, Vec<IpAddr>>,
    /// Of each pool object, whether it is terminating, and its finalizers.
    pub objects: HashMap<String, (bool, Vec<String>)>,
}

impl Pools {
    pub(super) fn apply(&mut self, event: &Event, now: Moment) {
        match event {
            Event::PoolAdded(pool) => {
                let id = self.all.len();
                pool.ranges().for_each(|range| self.ranges.insert(range, id));
                self.live.insert(id);
                self.latest.insert(pool.name.clone(), id);
                self.all.push((pool.clone(), None));
            }
            Event::PoolRemoved { name } => self.leaving.extend(self.latest.get(name).and_then(|id| self.live.take(id))),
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
                self.leaving.drain(..).for_each(|id| self.all[id].1 = Some(now));
                self.services[self.services_settled..].fill(Some(now));
                self.services_settled = self.services.len();
            }
            Event::SettingNode { name, settings } => {
                if let Some(Some(list)) = settings.get("addresses") {
                    self.node_addresses.insert(name.clone(), serde_json::from_str(list).unwrap_or_default());
                }
            }
            Event::PoolObject { name, finalizers, terminating } => {
                self.objects.insert(name.clone(), (*terminating, finalizers.clone()));
            }
            Event::PoolObjectGone { name } => _ = self.objects.remove(name),
            _ => {}
        }
    }

    pub fn in_force(&self) -> impl Iterator<Item = &Pool> {
        self.live.iter().map(|&id| &self.all[id].0)
    }

    /// Those that have been in force at any time since then.
    pub fn in_force_since(&self, since: Moment) -> impl Iterator<Item = &Pool> {
        self.all.iter().filter(move |(_, removed)| removed.is_none_or(|it| it > since)).map(|(pool, _)| pool)
    }

    pub fn ever_offered(&self) -> impl ExactSizeIterator<Item = &Pool> {
        self.all.iter().map(|(pool, _)| pool)
    }

    /// The last pool of this name.
    pub fn named(&self, name: &str) -> Option<&Pool> {
        self.latest.get(name).map(|&id| &self.all[id].0)
    }

    /// The pools that ever contained this block, each with the moment at which its removal settled.
    pub fn covering(&self, block: Cidr) -> impl Iterator<Item = &(Pool, Option<Moment>)> {
        self.ranges.covering(block).map(|(_, id)| &self.all[id])
    }

    /// The Service ranges that overlap this block and have settled, each with that moment.
    pub fn services_touching(&self, block: Cidr) -> impl Iterator<Item = (Cidr, Moment)> {
        self.service_ranges.overlapping(block).filter_map(|(range, id)| Some((range, self.services[id]?)))
    }

    /// The Service ranges and the nodes' own addresses, which a target is right to keep out of.
    pub fn reserved(&self) -> impl Iterator<Item = Cidr> {
        let addresses = self.node_addresses.values().flatten().map(|&address| Cidr::from(address));
        self.live_services.values().flatten().map(|&(range, _)| range).chain(addresses)
    }
}
