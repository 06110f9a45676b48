//! The API servers, whose watch caches may lag, freeze, or hold a history that etcd has lost.

use std::time::{Duration, Instant};

use http::StatusCode;

use super::store::{Data, status};
use super::world::World;
use crate::guard::Guard;
use crate::protocol::{Answer, ApiError, LeaseView, Resource, Versions};

/// How long an API server waits for its cache before it lists from etcd.
const CACHE_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct ApiServer {
    /// Until `lags_until`, changes reach its cache this late, or not at all.
    pub(super) lag: Option<Duration>,
    pub(super) lags_until: Instant,
    pub(super) lagging_lease: Option<LeaseView>,
    /// Until this time it runs a release without ServiceCIDRs.
    pub(super) is_old_until: Instant,
}

impl ApiServer {
    pub(super) fn new(now: Instant) -> Self {
        Self { lag: None, lags_until: now, lagging_lease: None, is_old_until: now }
    }

    /// When its cache learns of a change that is made now.
    pub(super) fn learns_at(&self, now: Instant) -> Instant {
        self.lag.map_or(self.lags_until, |lag| self.lags_until.min(now + lag)).max(now)
    }

    pub(super) fn list_delay(&self, now: Instant) -> Duration {
        (self.learns_at(now) - now).min(CACHE_WAIT)
    }
}

impl World {
    /// The cache of an API server that ran through a restore. It sees no changes until etcd passes its revision.
    fn lost_cache(&self) -> Option<Data> {
        let mut cache = self.restores.lost.clone()?;
        let (lost, stored) = (cache.revision, &self.store.data);
        self.store.changes.iter().filter(|it| it.object.identity().1 > lost).for_each(|change| cache.apply(change));
        cache.lease = stored.lease.clone().filter(|lease| lease.version > lost).or(cache.lease);
        cache.revision = lost.max(stored.revision);
        Some(cache)
    }

    /// Reads what a consistent list would.
    pub(super) fn consistent_read<T>(
        &self,
        (process, server): (usize, usize),
        resource: Resource,
        is_confirmed: bool,
        read: impl FnOnce(&Data) -> T,
    ) -> Result<T, ApiError> {
        // A replica that has never seen the kind cannot miss it.
        let knows_services = self.processes.get(&process).is_some_and(|it| it.knows_service_cidrs);
        if resource == Resource::ServiceCidrs && knows_services && self.now < self.servers[server].is_old_until {
            return Err(status(StatusCode::NOT_FOUND));
        }
        let cache = self.lost_cache();
        let data = cache.as_ref().unwrap_or(&self.store.data);
        if is_confirmed && data.revision > self.store.data.revision && Guard::ConfirmListRevision.is_on() {
            return Err(ApiError::CacheAhead);
        }
        Ok(read(data))
    }

    pub(super) fn list_versions(
        &self,
        route: (usize, usize),
        resource: Resource,
        all_pages: bool,
    ) -> Result<Answer, ApiError> {
        self.consistent_read(route, resource, all_pages, |data| {
            let mut objects = data.versions(resource);
            let rest = objects.split_off(if all_pages { objects.len() } else { objects.len().min(self.page_size) });
            Answer::Versions(Versions { revision: data.revision, objects, remaining: Some(rest.len()) })
        })
    }

    pub(super) fn cached_lease(&self, server: usize) -> Result<Answer, ApiError> {
        let lease = match (self.lost_cache(), &self.servers[server]) {
            (Some(cache), _) => cache.lease,
            (None, server) if self.now < server.lags_until => server.lagging_lease.clone(),
            (None, _) => self.store.data.lease.clone(),
        };
        lease.map(|lease| Answer::Lease(lease.into())).ok_or(status(StatusCode::NOT_FOUND))
    }
}
