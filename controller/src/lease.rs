//! Leader election on a Lease. Expiry is judged by this process's own clock, never by the times in the object.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tracing::{info, warn};

use crate::api::{Api, ApiError, is_worth_logging};
use crate::cli::ElectionFlags;
use crate::endpoints::Readiness;

const OWN_NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

/// The right to write.
#[derive(Clone)]
pub(crate) struct Term {
    deadline: Rc<Cell<Option<Instant>>>,
    /// Whether an earlier leader's writes may still land.
    pub(crate) needs_fence: bool,
}

impl Term {
    /// The term of a controller that runs without election.
    pub(crate) fn endless() -> Self {
        Self { deadline: Rc::default(), needs_fence: false }
    }

    pub(crate) fn is_valid(&self) -> bool {
        self.deadline.get().is_none_or(|deadline| Instant::now() < deadline)
    }
}

/// How a leader leaves things.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Handover {
    /// None of its writes can still land.
    Clean,
    NeedsFence,
}

pub(crate) struct Elector<'a> {
    api: Api,
    flags: &'a ElectionFlags,
    readiness: Arc<Readiness>,
    identity: String,
    collection: String,
    /// The Lease as it was last seen, and when it first looked like that.
    seen: Option<(Lease, Instant)>,
    failures: u32,
}

impl<'a> Elector<'a> {
    pub(crate) fn new(api: Api, flags: &'a ElectionFlags, readiness: Arc<Readiness>) -> Self {
        let own_namespace = || std::fs::read_to_string(OWN_NAMESPACE_FILE).ok();
        let namespace = flags.namespace.clone().or_else(own_namespace).unwrap_or_else(|| "kube-system".into());
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| env!("CARGO_PKG_NAME").into());
        Self {
            api,
            flags,
            readiness,
            identity: format!("{host}_{:016x}", rand::random::<u64>()),
            collection: format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", namespace.trim()),
            seen: None,
            failures: 0,
        }
    }

    pub(crate) async fn acquire(&mut self) -> Term {
        loop {
            let next_poll = Instant::now() + self.flags.retry_period;
            let expiry = self.rival_expiry().filter(|&expiry| expiry > Instant::now());
            sleep_until(expiry.map_or(next_poll, |expiry| expiry.min(next_poll))).await;
            if let Some(term) = self.try_acquire().await {
                return term;
            }
        }
    }

    pub(crate) async fn try_acquire(&mut self) -> Option<Term> {
        let result = timeout(self.flags.renew_deadline / 2, self.claim()).await;
        self.note(result.unwrap_or_else(|elapsed| Err(elapsed.into()))).await.flatten()
    }

    /// Extends `term` for as long as it can, and returns when it is over.
    pub(crate) async fn hold(&mut self, term: &Term) {
        while let Some(deadline) = term.deadline.get()
            && term.is_valid()
            && let Ok(Some(renewed_at)) = timeout_at(deadline, self.renew_until_answered()).await
        {
            term.deadline.set(Some(renewed_at + self.flags.renew_deadline));
        }
    }

    /// Lets a standby take over at once. After an unclean end the Lease is left to expire within a second, which tells
    /// the next leader to fence.
    pub(crate) async fn release(&mut self, handover: Handover) {
        let released = timeout(RELEASE_TIMEOUT, async {
            while let Some(mut lease) = self.fetch().await?.filter(|lease| self.is_own(lease)) {
                let spec = lease.spec.get_or_insert_default();
                spec.lease_duration_seconds = Some(1);
                spec.holder_identity.take_if(|_| handover == Handover::Clean);
                match self.store(lease).await {
                    // A renewal was still under way.
                    Err(error) if error.code() == Some(StatusCode::CONFLICT) => sleep(error.backoff(0)).await,
                    result => return result,
                }
            }
            Ok(())
        });
        match released.await.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(()) => info!(?handover, "released the lease"),
            Err(error) => warn!(%error, "cannot release the lease; it will expire"),
        }
    }

    async fn claim(&mut self) -> Result<Option<Term>, ApiError> {
        let current = self.fetch().await?;
        if self.rival_expiry().is_some_and(|expiry| Instant::now() < expiry) {
            return Ok(None);
        }
        // `seen` outlives a deleted Lease, whose holder may not have noticed yet.
        let needs_fence = self.seen.as_ref().is_some_and(|(lease, _)| holder(lease).is_some());
        let transitions = current.as_ref().map(|lease| lease.spec.as_ref().and_then(|spec| spec.lease_transitions));
        let mut lease = current.unwrap_or_default();
        lease.metadata.name = Some(self.flags.name.clone());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.flags.lease_duration.as_secs_f64().ceil() as i32),
            acquire_time: Some(now()),
            renew_time: Some(now()),
            lease_transitions: Some(transitions.map_or(0, |count| count.unwrap_or(0).saturating_add(1))),
            ..LeaseSpec::default()
        });
        let deadline = Instant::now() + self.flags.renew_deadline;
        match self.store(lease).await {
            Ok(()) => Ok(Some(Term { deadline: Rc::new(Cell::new(Some(deadline))), needs_fence })),
            Err(error) if error.code() == Some(StatusCode::CONFLICT) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns when the successful renewal was sent, or `None` if the Lease is no longer ours.
    async fn renew_until_answered(&mut self) -> Option<Instant> {
        sleep(self.flags.retry_period).await;
        loop {
            let result = timeout(self.flags.renew_deadline / 2, self.renew()).await;
            if let Some(answer) = self.note(result.unwrap_or_else(|elapsed| Err(elapsed.into()))).await {
                return answer;
            }
        }
    }

    async fn renew(&mut self) -> Result<Option<Instant>, ApiError> {
        let lease = if self.failures == 0 { self.seen.clone().map(|(lease, _)| lease) } else { self.fetch().await? };
        let Some(mut lease) = lease.filter(|lease| self.is_own(lease)) else { return Ok(None) };
        lease.spec.get_or_insert_default().renew_time = Some(now());
        let sent = Instant::now();
        self.store(lease).await.map(|()| Some(sent))
    }

    /// Records whether the Lease can be reached, and backs off if not.
    async fn note<T>(&mut self, result: Result<T, ApiError>) -> Option<T> {
        self.readiness.set_lease_reachable(result.is_ok());
        let earlier_failures = std::mem::take(&mut self.failures);
        if let Err(error) = &result {
            self.failures = earlier_failures.saturating_add(1);
            if is_worth_logging(earlier_failures) {
                warn!(lease = self.path(), %error, "cannot read or write the lease; will keep trying");
            }
            sleep(error.retry_after().unwrap_or(error.backoff(earlier_failures).min(self.flags.retry_period))).await;
        }
        result.ok()
    }

    async fn fetch(&mut self) -> Result<Option<Lease>, ApiError> {
        let lease: Lease = match self.api.get(&self.path()).await {
            Err(error) if error.code() == Some(StatusCode::NOT_FOUND) => return Ok(None),
            lease => lease?,
        };
        if self.seen.as_ref().is_none_or(|(seen, _)| seen.spec != lease.spec) {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        Ok(Some(lease))
    }

    async fn store(&mut self, lease: Lease) -> Result<(), ApiError> {
        let stored = match lease.metadata.resource_version {
            Some(_) => self.api.write(Method::PUT, &self.path(), &lease).await?,
            None => self.api.write(Method::POST, &self.collection, &lease).await?,
        };
        self.seen = Some((stored, Instant::now()));
        Ok(())
    }

    /// When another's hold on the Lease runs out, unless it is renewed.
    fn rival_expiry(&self) -> Option<Instant> {
        let (lease, since) = self.seen.as_ref().filter(|(lease, _)| holder(lease).is_some() && !self.is_own(lease))?;
        let seconds = lease.spec.as_ref()?.lease_duration_seconds.and_then(|seconds| seconds.try_into().ok());
        Some(*since + seconds.map_or(self.flags.lease_duration, Duration::from_secs))
    }

    fn is_own(&self, lease: &Lease) -> bool {
        holder(lease) == Some(&self.identity)
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, self.flags.name)
    }
}

fn holder(lease: &Lease) -> Option<&String> {
    lease.spec.as_ref()?.holder_identity.as_ref().filter(|holder| !holder.is_empty())
}

fn now() -> MicroTime {
    MicroTime(jiff::Timestamp::now())
}
