//! Whether a target can give a scenario what it needs.

use super::{BlockSource, Feature, Target};
use crate::catalogue::{CATALOGUE, Judged};
use crate::cluster::Backend;
use crate::scenario::{CLUSTER_CIDR, Need, Scenario};

impl Target {
    /// The profiles that it claims, and that this back end can run.
    pub fn claims_on(&self, backend: Backend) -> Vec<String> {
        let runs_here =
            |name: &&String| CATALOGUE.profile(name).and_then(|it| it.backend).is_none_or(|it| it == backend);
        self.file.profiles.iter().filter(runs_here).cloned().collect()
    }

    /// Whether the scenario is for an address family that the target does not claim.
    pub fn lacks_family_of(&self, scenario: &Scenario) -> bool {
        let is_unclaimed = |need: &Need| matches!(need, Need::Family(family) if !self.file.families.contains(family));
        scenario.judges() == Judged::Target && scenario.needs.iter().any(is_unclaimed)
    }

    /// Why the target cannot meet this need, if so.
    pub fn lacks(&self, need: Need) -> Option<String> {
        let file = &self.file;
        match need {
            Need::Proxy | Need::Signals | Need::ApiServerRestart | Need::Feature(Feature::Replicas)
                if file.runs_in_cluster() =>
            {
                Some("the target runs in the cluster, where the proxy cannot see its requests".into())
            }
            Need::Family(family) => {
                (!file.families.contains(&family)).then(|| format!("the target does not claim {family}"))
            }
            Need::Feature(feature) => (!file.features.contains(&feature)).then(|| {
                format!("the target lacks the feature `{}`", serde_json::json!(feature).as_str().unwrap_or_default())
            }),
            Need::LivePools => file.pool_object.is_none().then(|| "the target has no `poolObject`".into()),
            Need::ClusterCidr => (self.pool_kind().is_none_or(|(_, kind)| kind != CLUSTER_CIDR))
                .then(|| "the target's pools are not ClusterCIDR objects".into()),
            Need::PoolFinalizer => file.pool_finalizer.is_none().then(|| "the target has no `poolFinalizer`".into()),
            Need::PresetBlocks => matches!(file.blocks, Some(BlockSource::Object { .. }))
                .then(|| "blocks that are kept in another object cannot be preset".into()),
            Need::RealNodes => (!file.has_package()).then(|| "the target has no `chart` or `manifests`".into()),
            Need::Proxy | Need::Signals | Need::ApiServerRestart | Need::ServiceCidrApi => None,
        }
    }
}
