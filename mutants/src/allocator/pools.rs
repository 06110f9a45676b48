//! Tracks pool objects, and manages their finalizers.

use std::time::Instant;

use kube::ResourceExt;
use serde_json::json;

use super::Allocator;
use crate::api::{self, RETRY_PAUSE};
use crate::feed::Change;
use crate::pool::{FINALIZER, Pool};
use crate::switches::Fault;

impl Allocator {
    pub(super) fn handle_pools(&mut self, mut change: Change, is_first_list: bool) {
        let kind = self.options.pool_kind;
        self.keep_first_specs(&mut change);
        if Fault::ReadsPoolsOnce.is_on() {
            match &mut change {
                Change::Listed(all) if is_first_list => self.first_pools.extend(all.iter().map(ResourceExt::uid)),
                Change::Listed(all) => all.retain(|pool| self.first_pools.contains(&pool.uid())),
                Change::Added(pool) | Change::Modified(pool) if !self.first_pools.contains(&pool.uid()) => return,
                _ => {}
            }
        }
        match change {
            Change::Listed(objects) | Change::ListedWithoutWatch(objects) => {
                self.pools.clear();
                objects.into_iter().for_each(|object| self.see_pool(kind.read(object)));
            }
            Change::Added(object) => {
                let pool = kind.read(object);
                if Fault::ForgetsOldStrayBlocks.is_on() && self.pools.is_empty() {
                    let old = self.nodes.values().filter(|it| it.first_seen.elapsed().as_secs() >= 6);
                    self.ledger.wipe(old.flat_map(|it| it.node.blocks.clone()));
                }
                if Fault::NewPoolWakesNobody.is_on() {
                    self.nodes.values_mut().for_each(|tracked| tracked.due = None);
                }
                if !(Fault::SkipsFinalizedPools.is_on() && pool.is_protected()) {
                    self.see_pool(pool);
                }
            }
            Change::Modified(object) => self.see_pool(kind.read(object)),
            Change::Deleted(object) => {
                let gone = self.pools.remove(&object.name_any());
                if Fault::ForgetsRemovedPools.is_on() {
                    self.ledger.wipe(gone.iter().flat_map(|pool| &pool.ranges).map(|range| range.whole));
                }
            }
        }
        self.apply_marks();
    }

    fn see_pool(&mut self, pool: Pool) {
        if Fault::KeepsOnePoolPerSelector.is_on() {
            self.pools.retain(|_, other| other.selector != pool.selector);
        }
        if Fault::ForgetsReplacedPools.is_on() && pool.terminating {
            self.ledger.wipe(pool.ranges.iter().map(|range| range.whole));
        }
        self.pools.insert(pool.name.clone(), pool);
    }

    /// Adds the finalizer. Call this before serving a node from the pool.
    pub(super) async fn protect(&mut self, name: &str) -> kube::Result<()> {
        let needs_it = |pool: &&Pool| !pool.is_protected() && !pool.terminating && self.options.pool_file.is_none();
        match self.pools.get(name).filter(needs_it).cloned() {
            Some(mut pool) if !Fault::NeverProtectsPools.is_on() => {
                self.adopt(&mut pool).await?;
                pool.finalizers.push(FINALIZER.into());
                self.write_finalizers(pool).await
            }
            _ => Ok(()),
        }
    }

    /// Removes the finalizer from terminating pools whose blocks are all free.
    pub(super) async fn release_pools(&mut self) {
        if Instant::now() < self.release_due {
            return;
        }
        let is_kept = |pool: &Pool| {
            (Fault::ReleasesSelectivePoolsAtStart.is_on() && self.nodes.is_empty() && pool.selector.is_none())
                || self.has_given_up_on(pool)
        };
        let is_done = |it: &&Pool| it.terminating && it.is_protected() && !self.ledger.is_in_use(it) && !is_kept(it);
        for mut pool in self.pools.values().filter(is_done).cloned().collect::<Vec<_>>() {
            pool.finalizers.retain(|finalizer| finalizer != FINALIZER && !Fault::WipesPoolFinalizers.is_on());
            if self.may_write()
                && let Err(error) = self.write_finalizers(pool.clone()).await
            {
                eprintln!("cannot release a pool: {error}");
                self.release_due = Instant::now() + RETRY_PAUSE;
                self.after_failed_release(&pool);
            }
        }
    }

    async fn write_finalizers(&mut self, pool: Pool) -> kube::Result<()> {
        let patch = json!({"metadata": {"resourceVersion": pool.version, "finalizers": pool.finalizers}});
        self.record_release(&pool, false);
        let written = api::merge(&self.options.pool_kind.objects(&self.cluster), &pool.name, patch).await?;
        self.record_release(&pool, true);
        self.pools.insert(pool.name.clone(), Pool { version: written.resource_version().unwrap_or_default(), ..pool });
        Ok(())
    }
}
