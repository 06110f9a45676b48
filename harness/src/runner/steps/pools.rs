//! Steps that change what the target may hand out, and the wait until it can be held to the change.

use std::collections::HashMap;

use serde_json::json;
use tokio::time::timeout;

use crate::cidr::Cidr;
use crate::error::{Error, Result};
use crate::history::Event;
use crate::pool::Pool;
use crate::runner::api::{self, ApiContext, Objects};
use crate::runner::observer::Subject;
use crate::runner::replicas::Configuration;
use crate::runner::{Played, Stage, Stop};
use crate::scenario::{ExpectPool, OWN_FINALIZER, PoolState, ServiceCidr};

/// The pools and Service ranges on offer.
#[derive(Default)]
pub(crate) struct Offers {
    /// As the scenario names them.
    pools: Vec<Pool>,
    /// The last pool of each name, under the name that the target knows. A pool's object may outlive it, so a namesake
    /// gets a number.
    latest: HashMap<String, Pool>,
    names_used: Vec<String>,
    service_ranges: Vec<Cidr>,
    pub(super) service_cidrs: HashMap<String, (ServiceCidr, bool)>,
    /// Where the target's pool objects live.
    objects: Option<Objects>,
    /// Changes that the target may not know of yet.
    unsettled: Option<Vec<Awaited>>,
}

/// How much of a resource the proxy had passed to a replica before a change.
pub(crate) struct Awaited {
    replica: usize,
    resource: String,
    deliveries: u64,
}

impl Offers {
    pub fn pools(&self) -> &[Pool] {
        &self.pools
    }

    /// The pools under the names that the target knows.
    pub fn in_force(&self) -> Vec<Pool> {
        self.pools.iter().filter_map(|pool| self.latest(&pool.name)).cloned().collect()
    }

    pub fn latest(&self, name: &str) -> Option<&Pool> {
        self.latest.get(name)
    }

    pub fn service_ranges(&self) -> &[Cidr] {
        &self.service_ranges
    }

    /// The Service ranges and ServiceCIDRs that blocks must keep out of.
    pub fn reserved(&self) -> impl Iterator<Item = Cidr> {
        let existing = self.service_cidrs.values().filter(|(it, deleted)| !deleted || !it.finalizers.is_empty());
        self.service_ranges.iter().chain(existing.flat_map(|(object, _)| &object.ranges)).copied()
    }

    pub fn resource(&self) -> Option<String> {
        self.objects.as_ref().map(api::resource_of)
    }

    fn name_anew(&mut self, pool: &Pool) -> Pool {
        let mut names = std::iter::once(pool.name.clone()).chain((2..).map(|number| format!("{}-{number}", pool.name)));
        let name = names.find(|name| !self.names_used.contains(name)).unwrap_or_default();
        self.names_used.push(name.clone());
        self.latest.insert(pool.name.clone(), Pool { name: name.clone(), ..pool.clone() });
        Pool { name, ..pool.clone() }
    }

    fn object(&self, name: &str) -> Result<(&Objects, &str)> {
        let found = self.objects.as_ref().zip(self.latest(name).filter(|pool| !pool.via_flags));
        found
            .map(|(objects, pool)| (objects, &*pool.name))
            .ok_or_else(|| Error::usage(format!("pool {name} has no object")))
    }
}

impl Stage {
    pub(in crate::runner) async fn follow_pools(&mut self) -> Result<()> {
        self.offers.objects = None;
        if let Some(template) = &self.rig.target.file.pool_object {
            let objects = self.site.kinds.home_of(template).await?;
            self.observer.follow(Subject::Pools, objects.clone()).await?;
            self.offers.objects = Some(objects);
        }
        Ok(())
    }

    pub(super) async fn set_pools(&mut self, pools: Vec<Pool>, may_refuse: bool) -> Played {
        self.reconfigure(pools, self.offers.service_ranges.clone(), may_refuse).await
    }

    /// Moves to these pools and ranges: by objects where the target takes them, and by a restart if its flags change.
    pub(in crate::runner) async fn reconfigure(
        &mut self,
        pools: Vec<Pool>,
        ranges: Vec<Cidr>,
        may_refuse: bool,
    ) -> Played {
        let old = std::mem::replace(&mut self.offers.pools, pools.clone());
        let leaving = old.iter().filter(|pool| !pools.contains(pool));
        let removed: Vec<Pool> = leaving.filter_map(|pool| self.offers.latest(&pool.name)).cloned().collect();
        let added: Vec<Pool> =
            pools.iter().filter(|pool| !old.contains(pool)).map(|it| self.offers.name_anew(it)).collect();
        let old_ranges = std::mem::replace(&mut self.offers.service_ranges, ranges.clone());

        let configuration = Configuration { pools: &self.offers.in_force(), service_ranges: &ranges };
        let restart = self.replicas.need_restart_for(configuration)?;
        if restart {
            self.stop_replicas(&self.replicas.running(), false).await?;
        }
        for range in old_ranges.iter().filter(|range| !ranges.contains(range)) {
            self.recorder.record(Event::ServiceRangeRemoved { name: range.to_string() });
        }
        for &range in ranges.iter().filter(|range| !old_ranges.contains(range)) {
            self.recorder.record(Event::ServiceRangeAdded { name: range.to_string(), range });
        }
        self.offers.unsettled.get_or_insert_default();
        for pool in &removed {
            self.withdraw(pool).await?;
        }
        for pool in &added {
            self.offer(pool, may_refuse).await?;
        }
        self.settle().await;
        if restart {
            self.launch(may_refuse).await?;
            match self.await_ready().await {
                Err(Stop::Exited) if may_refuse => return Err(Stop::Decided),
                ready => ready?,
            }
            self.replicas.insist();
        }
        Ok(())
    }

    async fn withdraw(&mut self, pool: &Pool) -> Played {
        self.recorder.record(Event::PoolRemoved { name: pool.name.clone() });
        if let Some(objects) = self.offers.objects.clone().filter(|_| !pool.via_flags) {
            self.expect_delivery(&api::resource_of(&objects));
            api::delete(&objects, &pool.name).await?;
        }
        Ok(())
    }

    async fn offer(&mut self, pool: &Pool, may_refuse: bool) -> Played {
        self.recorder.record(Event::PoolAdded(pool.clone()));
        let object = self.rig.target.pool_object(pool)?.filter(|_| !pool.via_flags);
        let Some((mut object, objects)) = object.zip(self.offers.objects.clone()) else { return Ok(()) };
        if !pool.finalizers.is_empty() {
            object["metadata"]["finalizers"] = json!(self.spell_out(&pool.finalizers));
        }
        self.expect_delivery(&api::resource_of(&objects));
        self.created.push((objects.clone(), api::name_of(&object).into()));
        let applied = api::apply(&objects, &object).await;
        match applied.as_ref().err().and_then(api::invalid) {
            Some(_) if may_refuse => Err(Stop::Decided),
            Some(why) => Err(Stop::Unmet(format!("pool {pool} was refused: {why}"))),
            None => Ok(applied.map(drop).api(format_args!("create pool {}", pool.name))?),
        }
    }

    fn spell_out(&self, finalizers: &[String]) -> Vec<String> {
        let own = self.rig.target.file.pool_finalizer.as_ref();
        finalizers.iter().map(|each| own.filter(|_| each == OWN_FINALIZER).unwrap_or(each).clone()).collect()
    }

    pub(super) async fn strip_pools(&mut self, names: &[String]) -> Played {
        self.expect_delivery(&self.offers.resource().unwrap_or_default());
        for name in names {
            let (objects, name) = self.offers.object(name)?;
            api::strip_finalizers(objects, name).await?;
        }
        self.settle().await;
        Ok(())
    }

    pub(super) async fn expect_pool(&self, expect: &ExpectPool) -> Played {
        let (objects, name) = self.offers.object(&expect.name)?;
        let read = || async {
            let object = objects.get_opt(name).await.api(format_args!("read pool {name}"))?;
            Ok::<_, Error>(
                object.map(|it| (it.metadata.deletion_timestamp.is_some(), it.metadata.finalizers.unwrap_or_default())),
            )
        };
        if let Some(wanted) = &expect.finalizers {
            let wanted = self.spell_out(wanted);
            self.eventually(|| async {
                // A pool that is gone cannot come back, and the check below says so at once.
                let found = read().await?.map(|(_, found)| found);
                let differ =
                    |found: &Vec<String>| found.len() != wanted.len() || !wanted.iter().all(|it| found.contains(it));
                Ok(found
                    .filter(differ)
                    .map(|found| format!("pool {name} has the finalizers {found:?}, not {wanted:?}")))
            })
            .await?;
        }
        if expect.is == PoolState::Gone {
            let lingering = |(_, finalizers)| format!("pool {name} is still there, with the finalizers {finalizers:?}");
            return self.eventually(|| async { Ok(read().await?.map(lingering)) }).await;
        }
        if expect.is == PoolState::Terminating {
            self.stay_quiet().await;
        }
        match (expect.is, read().await?) {
            (_, None) => Err(Stop::Unmet(format!("pool {name} is gone, but should have stayed"))),
            (PoolState::Terminating, Some((false, _))) => Err(Stop::Unmet(format!("pool {name} is not terminating"))),
            (_, Some((_, finalizers))) if finalizers.is_empty() => {
                Err(Stop::Unmet(format!("pool {name} has no finalizer")))
            }
            _ => Ok(()),
        }
    }

    /// How much of a resource each replica that follows it has been given so far.
    pub(super) fn deliveries(&self, resource: &str) -> Vec<Awaited> {
        let running = self.replicas.running();
        self.proxy.read(|state| {
            let following = running.into_iter().filter(|&replica| state.follows(replica, resource));
            let now = |replica| state.reading(replica, resource).deliveries;
            following.map(|replica| Awaited { replica, resource: resource.into(), deliveries: now(replica) }).collect()
        })
    }

    /// Waits until more has been passed to those replicas that can take it, and tells whether all can.
    pub(super) async fn await_deliveries(&self, awaited: &[Awaited]) -> bool {
        let (running, paused) = (self.replicas.running(), self.replicas.paused());
        let is_cut_off = |it: &Awaited| {
            paused.contains(&it.replica) || self.proxy.read(|state| state.is_blind(it.replica, &it.resource))
        };
        let (cut_off, reachable): (Vec<_>, Vec<_>) =
            awaited.iter().filter(|it| running.contains(&it.replica)).partition(|it| is_cut_off(it));
        let delivered = self.proxy.until(|state| {
            // A replica that was restarted meanwhile counts from nothing again, and lists afresh.
            reachable.iter().all(|it| state.reading(it.replica, &it.resource).deliveries != it.deliveries)
        });
        // A target whose watch filters the change out is never given it. The quiet period that follows must do.
        let _ = timeout(self.rig.patience, delivered).await;
        cut_off.is_empty()
    }

    /// To be called just before a change to this resource.
    pub(super) fn expect_delivery(&mut self, resource: &str) {
        let awaited = self.deliveries(resource);
        self.offers.unsettled.get_or_insert_default().extend(awaited);
    }

    /// Marks the changes so far as known to the target, once they are. While a fault blinds it, they stay open.
    pub(super) async fn settle(&mut self) {
        let Some(awaited) = &self.offers.unsettled else { return };
        if !self.replicas.running().is_empty() {
            if !self.await_deliveries(awaited).await {
                return;
            }
            self.stay_quiet().await;
        }
        self.offers.unsettled = None;
        self.recorder.record(Event::Settled);
    }
}
