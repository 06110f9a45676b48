//! Whether a target can give a scenario what it needs.

use super::{BlockSource, Target};
use crate::catalogue::Judged;
use crate::scenario::{CLUSTER_CIDR, Need, Scenario};

impl Target {
    /// Whether the scenario is for an address family that the target does not claim.
    pub fn lacks_family_of(&self, scenario: &Scenario) -> bool {
        let is_unclaimed = |need: &Need| matches!(need, Need::Family(family) if !self.file.families.contains(family));
        scenario.judges() == Judged::Target && scenario.needs.iter().any(is_unclaimed)
    }

    /// Why the target cannot meet this need, if so.
    pub fn lacks(&self, need: Need) -> Option<String> {
        let file = &self.file;
        match need {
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
            Need::Proxy | Need::Signals | Need::ApiServerRestart | Need::ServiceCidrApi => None,
        }
    }
}
