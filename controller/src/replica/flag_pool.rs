//! Keeps exactly one live ClusterCIDR for `--cluster-cidr`, or none without that flag.

use std::time::{Duration, Instant};

use http::StatusCode;
use ipnet::IpNet;
use serde_json::json;
use sha2::{Digest, Sha256};
use tracing::info;

use super::tick::Tick;
use crate::crd::ClusterCidrSpec;
use crate::protocol::{ApiError, Call, PoolView};

const NAME_PREFIX: &str = "created-from-flags-";
/// How long nodes wait for it, as it may be the best pool for them, before the other pools serve without it.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct FlagPool {
    wanted: Option<ClusterCidrSpec>,
    /// Those of its predecessor, which the next one inherits.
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
        self.wanted.is_some() && self.missing_since.is_some_and(|since| !tick.has_reached(since + PATIENCE))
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

    /// The watch brings the change that calls for the next step, unless a policy has undone this one.
    pub(super) fn conclude(&mut self, step: &Call, error: Option<ApiError>, tick: &mut Tick) {
        self.is_busy = false;
        match (step, &error) {
            (Call::CreatePool { name, .. }, None) => info!(pool = name, "created the pool from the flags"),
            (Call::DeletePool { name, .. }, None) => info!(pool = &**name, "deleted the pool of earlier flags"),
            _ => {}
        }
        // Without a pause, a policy that changes the pool as it is created would have it made and deleted at speed.
        let is_repeated = self.missing_since.is_some_and(|since| since + PATIENCE <= tick.now);
        let Some(error) = error.or(is_repeated.then_some(ApiError::Undone("the pool is not as the flags ask"))) else {
            self.failures = 0;
            return;
        };
        self.check_due = Some(tick.retry_time(&error, self.failures));
        self.failures = self.failures.saturating_add(1);
        // A conflict is this very step, taken already and not yet seen.
        self.problem = Some(error).filter(|error| !error.is(StatusCode::CONFLICT));
    }

    /// Deleting comes first, so that two are never live at once.
    fn next_step<'p>(&mut self, pools: impl Iterator<Item = &'p PoolView>) -> Option<Call> {
        let mut own: Vec<_> = pools.filter(|pool| pool.name.starts_with(NAME_PREFIX)).collect();
        own.sort_unstable_by_key(|pool| (pool.terminating, &pool.name));
        if let Some(latest) = own.first() {
            self.reserved = latest.reserved_ranges();
        }
        let mut live = own.iter().filter(|pool| !pool.terminating);
        let kept = live.clone().find(|pool| !is_outdated(pool, self.wanted.as_ref())).map(|pool| &pool.uid);
        if let Some(stale) = live.find(|pool| Some(&pool.uid) != kept) {
            return Some(Call::DeletePool { uid: stale.uid.clone(), name: stale.name.clone() });
        }
        let spec = self.wanted.clone().filter(|_| kept.is_none())?;
        // When the flags change back, a terminating pool may still have the first name.
        let name = (0..).map(|salt| name_for(&spec, salt)).find(|name| own.iter().all(|pool| *pool.name != *name))?;
        Some(Call::CreatePool { name, spec, reserved: self.reserved.clone() })
    }
}

/// Whether a pool was made from other flags than those that ask for `wanted`.
pub(super) fn is_outdated(pool: &PoolView, wanted: Option<&ClusterCidrSpec>) -> bool {
    pool.name.starts_with(NAME_PREFIX) && wanted.is_none_or(|wanted| pool.spec.as_ref() != Ok(wanted))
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
    fn changed_or_dropped_flags_delete_the_old_pool_first() {
        let old = from_flags("10.0.0.0/16", 0);
        for wanted in [Some(spec("10.1.0.0/16")), None] {
            let step = FlagPool::new(wanted).next_step([&old].into_iter());
            assert!(matches!(step, Some(Call::DeletePool { uid, .. }) if uid == old.uid));
        }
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
    fn reserved_ranges_outlive_a_change_of_flags() {
        let old = PoolView { reserved: "10.0.4.0/24".into(), ..from_flags("10.0.0.0/16", 0) };
        let mut flag_pool = FlagPool::new(Some(spec("10.0.0.0/15")));
        flag_pool.next_step([&old].into_iter());
        let step = flag_pool.next_step([].into_iter());
        assert!(matches!(step, Some(Call::CreatePool { reserved, .. }) if reserved == old.reserved_ranges()));
    }
}
