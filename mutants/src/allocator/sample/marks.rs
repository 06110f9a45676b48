//! Hooks for bugs that mark a pool, and treat it differently until its name is gone.

use kube::ResourceExt;

use crate::allocator::Allocator;
use crate::ledger::Claim;
use crate::pool::Pool;
use crate::sample::{Bug, feeds};

impl Allocator {
    pub(in crate::allocator) async fn mark_terminating_pools(&mut self) {
        if Bug::DrainsRecreatedPool.is_on() {
            let pools = feeds::list_any_version(&self.options.pool_kind.objects(&self.cluster)).await;
            let terminating = pools.iter().filter(|pool| pool.metadata.deletion_timestamp.is_some());
            self.notes.marked.extend(terminating.map(ResourceExt::name_any));
        }
    }

    pub(in crate::allocator) fn fail_pool_if(&mut self, has_failed: bool, plan: &Claim) {
        if Bug::FailsPoolForGood.is_on() && has_failed {
            self.notes.marked.extend(plan.pool.clone());
            self.apply_marks();
        }
    }

    pub(in crate::allocator) fn after_failed_release(&mut self, pool: &Pool) {
        if Bug::SwallowsFailedRelease.is_on() {
            self.notes.marked.insert(pool.name.clone());
        }
    }

    pub(in crate::allocator) fn has_given_up_on(&self, pool: &Pool) -> bool {
        Bug::SwallowsFailedRelease.is_on() && self.notes.marked.contains(&pool.name)
    }

    /// Call this after each change to the pools, which overwrites what the marks did.
    pub(in crate::allocator) fn apply_marks(&mut self) {
        self.notes.marked.retain(|name| self.pools.contains_key(name));
        for pool in self.pools.values_mut().filter(|pool| self.notes.marked.contains(&pool.name)) {
            pool.terminating |= Bug::DrainsRecreatedPool.is_on();
            if Bug::FailsPoolForGood.is_on() {
                pool.ranges.clear();
            }
        }
    }
}
