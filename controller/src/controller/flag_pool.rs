//! Keeps exactly one live ClusterCIDR for `--cluster-cidr`, or none without that flag.

use http::{Method, StatusCode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{info, warn};

use super::Context;
use crate::allocator::Uid;
use crate::api::{Api, ApiError, CLUSTER_CIDRS, ClusterCidr, is_worth_logging};
use crate::crd::{API_VERSION, ClusterCidrSpec, KIND};
use crate::error::Error;

const NAME_PREFIX: &str = "created-from-flags-";

#[derive(Debug, PartialEq)]
enum Step {
    Delete { name: String, uid: Uid },
    Create { name: String, object: Value },
}

pub(super) struct FlagPool<'a> {
    context: &'a Context,
    /// At most one; it gives whether it succeeded.
    step: JoinSet<bool>,
    failures: u32,
    check_due: bool,
    has_been_in_place: bool,
}

impl<'a> FlagPool<'a> {
    pub(super) fn new(context: &'a Context) -> Self {
        Self { context, step: JoinSet::new(), failures: 0, check_due: true, has_been_in_place: false }
    }

    /// Until then no node is served, as it might get a block from the pool of the previous flags.
    pub(super) fn has_been_in_place(&self) -> bool {
        self.has_been_in_place
    }

    pub(super) fn pools_changed(&mut self) {
        self.check_due = true;
    }

    pub(super) fn reconcile<'p>(&mut self, pools: impl Iterator<Item = &'p ClusterCidr>) {
        if !self.step.is_empty() || !std::mem::take(&mut self.check_due) {
            return;
        }
        let Some(step) = next_step(self.context.flag_pool.as_ref(), pools) else {
            self.has_been_in_place = true;
            return;
        };
        let (api, earlier_failures) = (self.context.api.clone(), self.failures);
        self.step.spawn(async move {
            let Err(error) = step.take(&api).await else { return true };
            // A conflict is this very step, taken already and not yet seen.
            if error.code() != Some(StatusCode::CONFLICT) && is_worth_logging(earlier_failures) {
                warn!(%error, "cannot bring the ClusterCIDRs in line with the flags; will keep trying");
            }
            sleep(error.backoff(earlier_failures)).await;
            false
        });
    }

    /// After a step that succeeded, the watch brings the change that calls for the next.
    pub(super) async fn step_done(&mut self) {
        match self.step.join_next().await {
            None => std::future::pending().await,
            Some(Ok(true)) => self.failures = 0,
            Some(_) => (self.failures, self.check_due) = (self.failures.saturating_add(1), true),
        }
    }
}

impl Step {
    async fn take(&self, api: &Api) -> Result<(), ApiError> {
        match self {
            Self::Delete { name, uid } => {
                let options = json!({"preconditions": {"uid": uid}});
                api.write_only(Method::DELETE, &format!("{CLUSTER_CIDRS}/{name}"), &options).await?;
                info!(pool = name, "deleted the pool of earlier flags");
            }
            Self::Create { name, object } => {
                api.write_only(Method::POST, &format!("{CLUSTER_CIDRS}?fieldValidation=Strict"), object).await?;
                info!(pool = name, "created the pool from the flags");
            }
        }
        Ok(())
    }
}

/// Deleting comes first, so that two are never live at once.
fn next_step<'p>(wanted: Option<&ClusterCidrSpec>, pools: impl Iterator<Item = &'p ClusterCidr>) -> Option<Step> {
    let mut own: Vec<_> = pools.filter(|pool| pool.metadata.name.starts_with(NAME_PREFIX)).collect();
    own.sort_unstable_by_key(|pool| &pool.metadata.name);
    let mut live = own.iter().filter(|pool| !pool.is_terminating());
    let kept = live
        .clone()
        .find(|pool| wanted.is_some_and(|wanted| pool.spec().as_ref() == Ok(wanted)))
        .map(|pool| &pool.metadata.uid);
    if let Some(stale) = live.find(|pool| Some(&pool.metadata.uid) != kept) {
        return Some(Step::Delete { name: stale.metadata.name.clone(), uid: stale.metadata.uid.clone() });
    }
    let spec = wanted.filter(|_| kept.is_none())?;
    // When the flags change back, a terminating pool may still have the first name.
    let name =
        (0..).map(|salt| name_for(spec, salt)).find(|name| own.iter().all(|pool| pool.metadata.name != *name))?;
    Some(Step::Create { object: object(&name, spec), name })
}

fn name_for(spec: &ClusterCidrSpec, salt: u32) -> String {
    let digest = Sha256::digest(json!([spec, salt]).to_string());
    format!("{NAME_PREFIX}{:08x}", u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]))
}

fn object(name: &str, spec: &ClusterCidrSpec) -> Value {
    json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec})
}

/// Fails if the installed CRD would silently drop a field of `spec`. Waits for as long as it cannot tell.
pub(crate) async fn check_crd_can_hold(api: &Api, spec: &ClusterCidrSpec) -> Result<(), Error> {
    if spec.per_node_host_bits_ipv6.is_none() {
        return Ok(());
    }
    let (path, trial) =
        (format!("{CLUSTER_CIDRS}?dryRun=All&fieldValidation=Strict"), object(&name_for(spec, 0), spec));
    let mut failures = 0u32;
    while let Err(error) = api.write_only(Method::POST, &path, &trial).await {
        match error.code() {
            // The server parses the object before it finds the name taken.
            Some(StatusCode::CONFLICT) => break,
            Some(StatusCode::BAD_REQUEST) if error.to_string().contains("perNodeHostBitsIPv6") => {
                return Err(Error::OutdatedCrd);
            }
            _ if is_worth_logging(failures) => warn!(%error, "cannot check the ClusterCIDR CRD; will keep trying"),
            _ => {}
        }
        sleep(error.backoff(failures)).await;
        failures = failures.saturating_add(1);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(range: &str) -> ClusterCidrSpec {
        ClusterCidrSpec { per_node_host_bits: 8, ipv4: range.into(), ..ClusterCidrSpec::default() }
    }

    fn stored(name: &str, spec: &ClusterCidrSpec, deleted: Option<&str>) -> ClusterCidr {
        let metadata = json!({"name": name, "uid": name, "deletionTimestamp": deleted});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[test]
    fn unchanged_flags_keep_their_pool_and_leave_others_alone() {
        let wanted = spec("10.0.0.0/16");
        let pools = [stored(&name_for(&wanted, 3), &wanted, None), stored("mine", &spec("10.1.0.0/16"), None)];
        assert_eq!(next_step(Some(&wanted), pools.iter()), None);
    }

    #[test]
    fn changed_or_dropped_flags_delete_the_old_pool_first() {
        let old = spec("10.0.0.0/16");
        let name = name_for(&old, 0);
        for wanted in [Some(spec("10.1.0.0/16")), None] {
            let step = next_step(wanted.as_ref(), [stored(&name, &old, None)].iter());
            assert_eq!(step, Some(Step::Delete { name: name.clone(), uid: name.as_str().into() }));
        }
    }

    #[test]
    fn flags_that_change_back_take_another_name() {
        let wanted = spec("10.0.0.0/16");
        let pools = [stored(&name_for(&wanted, 0), &wanted, Some("2026-01-01T00:00:00Z"))];
        let name = name_for(&wanted, 1);
        assert_ne!(name, pools[0].metadata.name);
        assert_eq!(next_step(Some(&wanted), pools.iter()), Some(Step::Create { object: object(&name, &wanted), name }));
    }
}
