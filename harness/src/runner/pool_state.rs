//! The pools and Service ranges that the target is configured with, under the names that it knows.

use std::collections::{BTreeSet, HashMap};

use crate::cluster::api::{self, Objects};
use crate::model::cidr::Cidr;
use crate::model::error::{Error, Result};
use crate::model::pool::Pool;
use crate::spec::scenario::steps::ServiceCidr;

#[derive(Default)]
pub(super) struct PoolState {
    /// As the scenario names them.
    pools: Vec<Pool>,
    /// Every pool so far, with the name that the target knows it by. A pool's object may outlive it, so a reused name gets
    /// a number.
    offered: Vec<(Pool, String)>,
    service_ranges: Vec<Cidr>,
    pub service_cidrs: HashMap<String, (ServiceCidr, bool)>,
    /// Where the target's pool objects live.
    pub objects: Option<Objects>,
    /// The resources with changes that the target may not know of yet. Its flags count as one.
    pub unsettled: BTreeSet<String>,
}

/// How one configuration differs from the last.
pub(super) struct Change {
    /// The scenario's name for each, and the pool as the target knows it.
    pub removed: Vec<(String, Pool)>,
    pub added: Vec<Pool>,
    pub old_ranges: Vec<Cidr>,
}

impl PoolState {
    pub fn move_to(&mut self, pools: Vec<Pool>, ranges: Vec<Cidr>) -> Change {
        let old = std::mem::replace(&mut self.pools, pools.clone());
        let leaving = old.iter().filter(|pool| !pools.contains(pool));
        let removed = leaving.map(|pool| (pool.name.clone(), self.for_target(pool))).collect();
        let added: Vec<Pool> = pools.into_iter().filter(|pool| !old.contains(pool)).collect();
        added.iter().for_each(|pool| self.name_anew(pool));
        Change { removed, added, old_ranges: std::mem::replace(&mut self.service_ranges, ranges) }
    }

    /// Gives up a move halfway.
    pub fn stay_at(&mut self, pools: Vec<Pool>) {
        self.pools = pools;
    }

    pub fn pools(&self) -> &[Pool] {
        &self.pools
    }

    /// The pools under the names that the target knows.
    pub fn in_force(&self) -> Vec<Pool> {
        self.pools.iter().map(|pool| self.for_target(pool)).collect()
    }

    pub fn for_target(&self, pool: &Pool) -> Pool {
        Pool { name: self.last_named(&pool.name).map_or(&pool.name, |(_, alias)| alias).clone(), ..pool.clone() }
    }

    fn last_named(&self, name: &str) -> Option<&(Pool, String)> {
        self.offered.iter().rfind(|(pool, _)| pool.name == name)
    }

    pub fn service_ranges(&self) -> &[Cidr] {
        &self.service_ranges
    }

    pub fn resource(&self) -> Option<String> {
        self.objects.as_ref().map(api::resource_of)
    }

    fn name_anew(&mut self, pool: &Pool) {
        let mut names = std::iter::once(pool.name.clone()).chain((2..).map(|number| format!("{}-{number}", pool.name)));
        let name = names.find(|name| self.offered.iter().all(|(_, used)| used != name)).unwrap_or_default();
        self.offered.push((pool.clone(), name));
    }

    /// Gives the name of an object that is gone to the pool that replaces it.
    pub fn pass_on_name(&mut self, name: &str, of_object: String) {
        if let Some((_, alias)) = self.offered.iter_mut().rfind(|(pool, _)| pool.name == name) {
            *alias = of_object;
        }
    }

    pub fn object(&self, name: &str) -> Result<(&Objects, &str)> {
        let found = self.objects.as_ref().zip(self.last_named(name).filter(|(pool, _)| !pool.via_flags));
        found
            .map(|(objects, (_, alias))| (objects, &**alias))
            .ok_or_else(|| Error::usage(format!("pool {name} has no object")))
    }
}
