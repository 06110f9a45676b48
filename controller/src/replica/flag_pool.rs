//! Keeps exactly one live ClusterCIDR for `--cluster-cidr`, or none without that flag.

use std::time::{Duration, Instant};

use http::StatusCode;
use ipnet::IpNet;
use serde_json::json;
use sha2::{Digest, Sha256};
use tracing::info;

use super::inheritance::range_transfers;
use super::tick::Tick;
use crate::crd::ClusterCidrSpec;
use crate::protocol::{ApiError, Call, PoolView};

const NAME_PREFIX: &str = "created-from-flags-";
/// How long nodes wait for it, as it may be the best pool for them, before the other pools serve without it.
const CREATE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct FlagPool {
    wanted: Option<ClusterCidrSpec>,
    /// The reserved ranges to give a recreated pool, since a deleted one may disappear at once.
    reserved: Vec<IpNet>,
    /// When to compare the pools with the flags.
    check_due: Option<Instant>,
    is_busy: bool,
    missing_since: Option<Instant>,
    failures: u32,
    problem: Option<ApiError>,
}

impl FlagPool {
    pub(super) fn new(wanted: Option<ClusterCidrSpec>) -> Self {
        let reserved = Vec::new();
        Self { wanted, reserved, check_due: None, is_busy: false, missing_since: None, failures: 0, problem: None }
    }

    pub(super) fn is_awaited(&self, tick: &mut Tick) -> bool {
        self.wanted.is_some() && self.missing_since.is_some_and(|since| !tick.has_reached(since + CREATE_TIMEOUT))
    }

    pub(super) fn problem(&self) -> Option<&ApiError> {
        self.problem.as_ref()
    }

    pub(super) fn pools_changed(&mut self, now: Instant) {
        self.check_due.get_or_insert(now);
    }

    pub(super) fn poll<'p>(&mut self, pools: impl Iterator<Item = &'p PoolView>, tick: &mut Tick) {
        if self.is_busy || self.check_due.take_if(|due| tick.has_reached(*due)).is_none() {
            return;
        }
        match self.next_step(pools) {
            Some(step) => {
                self.missing_since.get_or_insert(tick.now);
                self.is_busy = true;
                tick.send(step);
            }
            None => (self.missing_since, self.problem) = (None, None),
        }
    }

    /// On success, the resulting watch event triggers the next step.
    pub(super) fn handle_reply(&mut self, step: &Call, error: Option<ApiError>, tick: &mut Tick) {
        self.is_busy = false;
        match (step, &error) {
            (Call::CreatePool { name, .. }, None) => info!(pool = name, "created the pool from the flags"),
            (Call::DeletePool { name, .. }, None) => info!(pool = &**name, "deleted the pool of earlier flags"),
            _ => {}
        }
        // Back off if a mutating policy keeps changing the pool, to avoid a create/delete loop.
        let is_repeated = self.missing_since.is_some_and(|since| since + CREATE_TIMEOUT <= tick.now);
        let Some(error) = error.or(is_repeated.then_some(ApiError::Undone("the pool is not as the flags ask"))) else {
            self.failures = 0;
            return;
        };
        self.check_due = Some(tick.retry_time(&error, self.failures));
        self.failures = self.failures.saturating_add(1);
        // A conflict means that this step already succeeded, and the watch has not shown it yet.
        self.problem = Some(error).filter(|error| !error.is(StatusCode::CONFLICT));
    }

    /// Creates before deleting, so that the reserved ranges are always stored. An outdated pool serves no nodes.
    fn next_step<'p>(&mut self, pools: impl Iterator<Item = &'p PoolView>) -> Option<Call> {
        let (all, wanted) = (Vec::from_iter(pools), self.wanted.as_ref());
        let mut own = Vec::from_iter(all.iter().filter(|pool| is_from_flags(pool)));
        own.sort_unstable_by_key(|pool| &pool.name);
        let mut live = own.iter().filter(|pool| !pool.terminating);
        let kept = live.clone().find(|pool| !is_outdated(pool, wanted));
        if let (Some(spec), None) = (wanted, kept) {
            let mut reserved = Vec::from_iter(own.iter().flat_map(|pool| pool.reserved_ranges()));
            reserved.extend(&self.reserved);
            reserved.sort_unstable();
            reserved.dedup();
            // When the flags change back, a terminating pool may still have the first name.
            let name = (0..).map(|salt| name_for(spec, salt)).find(|name| own.iter().all(|it| *it.name != *name))?;
            return Some(Call::CreatePool { name, spec: spec.clone(), reserved });
        }
        self.reserved = kept.map(|pool| pool.reserved_ranges()).unwrap_or_default();
        let has_pending_transfer =
            |pool: &PoolView| range_transfers(&all, wanted).iter().any(|transfer| transfer.from == pool.uid);
        let stale = live.find(|pool| Some(&pool.uid) != kept.map(|kept| &kept.uid) && !has_pending_transfer(pool))?;
        Some(Call::DeletePool { uid: stale.uid.clone(), name: stale.name.clone() })
    }
}

pub(super) fn is_from_flags(pool: &PoolView) -> bool {
    pool.name.starts_with(NAME_PREFIX)
}

/// Whether a pool was created from flags that differ from `wanted`.
pub(super) fn is_outdated(pool: &PoolView, wanted: Option<&ClusterCidrSpec>) -> bool {
    is_from_flags(pool) && wanted.is_none_or(|wanted| pool.spec.as_ref() != Ok(wanted))
}

pub(crate) fn name_for(spec: &ClusterCidrSpec, salt: u32) -> String {
    let digest = Sha256::digest(json!([spec, salt]).to_string());
    format!("{NAME_PREFIX}{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(range: &str) -> ClusterCidrSpec {
        PoolView::example("", range).spec.unwrap()
    }

    fn from_flags(range: &str, salt: u32) -> PoolView {
        PoolView::example(&name_for(&spec(range), salt), range)
    }

    #[test]
    fn unchanged_flags_keep_their_pool_and_leave_others_alone() {
        let pools = [from_flags("10.0.0.0/16", 3), PoolView::example("mine", "10.1.0.0/16")];
        assert!(FlagPool::new(Some(spec("10.0.0.0/16"))).next_step(pools.iter()).is_none());
    }

    #[test]
    fn the_old_pool_is_deleted_once_its_successor_has_its_reserved_ranges() {
        let reserving = |pool| PoolView { reserved: "10.0.4.0/24".into(), ..pool };
        let (old, new) = (reserving(from_flags("10.0.0.0/16", 0)), from_flags("10.1.0.0/16", 0));
        let step = |pools: &[&PoolView]| FlagPool::new(new.spec.clone().ok()).next_step(pools.iter().copied());
        assert!(matches!(step(&[&old]), Some(Call::CreatePool { .. })));
        assert!(step(&[&old, &new]).is_none());
        assert!(matches!(step(&[&old, &reserving(new.clone())]), Some(Call::DeletePool { uid, .. }) if uid == old.uid));
        assert!(matches!(FlagPool::new(None).next_step([&old].into_iter()), Some(Call::DeletePool { .. })));
    }

    #[test]
    fn flags_that_change_back_take_another_name() {
        let wanted = spec("10.0.0.0/16");
        let old = PoolView { terminating: true, ..from_flags("10.0.0.0/16", 0) };
        let step = FlagPool::new(Some(wanted.clone())).next_step([&old].into_iter());
        assert!(
            matches!(step, Some(Call::CreatePool { name, .. }) if name == name_for(&wanted, 1) && *name != *old.name)
        );
    }

    #[test]
    fn a_new_pool_inherits_from_every_predecessor() {
        let first = PoolView { reserved: "10.0.4.0/24".into(), terminating: true, ..from_flags("10.0.0.0/16", 0) };
        let second = PoolView { reserved: "10.0.5.0/24".into(), ..from_flags("10.0.0.0/15", 0) };
        let mut flag_pool = FlagPool::new(second.spec.clone().ok());
        flag_pool.next_step([&first, &second].into_iter());
        let both = [first.reserved_ranges(), second.reserved_ranges()].concat();
        let after_deletion = flag_pool.next_step([&first].into_iter());
        let after_change = FlagPool::new(Some(spec("10.0.0.0/14"))).next_step([&first, &second].into_iter());
        for step in [after_deletion, after_change] {
            assert!(matches!(step, Some(Call::CreatePool { reserved, .. }) if reserved == both));
        }
    }
}
