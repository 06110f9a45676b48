//! Whether a target can give a scenario what it needs.

use super::Target;
use crate::model::backend::Backend;
use crate::model::catalogue::{CATALOGUE, Judged};
use crate::spec::scenario::{CLUSTER_CIDR, Need, Scenario};

impl Target {
    /// The profiles that it claims, and that this back end can run.
    pub fn claims_on(&self, backend: Backend) -> Vec<String> {
        let runs_here =
            |name: &&String| CATALOGUE.profile(name).and_then(|it| it.backend).is_none_or(|it| it == backend);
        self.file.profiles.iter().filter(runs_here).cloned().collect()
    }

    /// Whether the scenario is for an address family that the target does not claim, or it is otherwise exempt.
    pub fn is_exempt_from(&self, scenario: &Scenario) -> bool {
        let is_unclaimed = |need: &Need| matches!(need, Need::Family(family) if !self.file.families.contains(family));
        scenario.judges() == Judged::Target
            && (scenario.needs.iter().any(is_unclaimed) || self.exemption_from(scenario).is_some())
    }

    /// A target that never serves both families at once, or that takes its pools as flags, can still earn the profiles that
    /// are not about that.
    pub fn exemption_from(&self, scenario: &Scenario) -> Option<String> {
        let is_about_faults = matches!(scenario.profile(), Some("faults" | "ha"));
        let changes_pools = scenario.all_pools().count() > scenario.pools.len();
        let is_about_more = is_about_faults || scenario.profile() == Some("disasters");
        let exemption = if is_about_more && scenario.families().count() == 2 {
            (!self.file.profiles.iter().any(|it| it == "dual-stack"))
                .then(|| "the target does not claim `dual-stack`".into())
        } else if changes_pools && (is_about_faults || scenario.profile() == Some("core")) {
            self.lacks(Need::LivePools)
        } else {
            None
        };
        let has_usual_size = scenario.families().all(|family| self.file.block_sizes.include_the_usual(family));
        let exemption = exemption.or_else(|| self.lacks_block_size(scenario).filter(|_| has_usual_size));
        exemption.filter(|_| Scenario::suite().iter().any(|it| it.digest == scenario.digest))
    }

    pub fn lacks_block_size(&self, scenario: &Scenario) -> Option<String> {
        let (family, mask) = self.file.block_sizes.first_missing(scenario.all_pools())?;
        Some(format!("the target's `blockSizes` have no {family} /{mask}"))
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
            Need::PresetBlocks => {
                (!file.blocks.can_be_preset()).then(|| "its blocks cannot be preset without `blocks.preset`".into())
            }
            Need::RealNodes => (!file.has_package()).then(|| "the target has no `chart` or `manifests`".into()),
            Need::Signals => file.has_only_agents().then(|| "the target has only node agents".into()),
            Need::Proxy | Need::Port | Need::ApiServerRestart | Need::EtcdRestore | Need::ServiceCidrApi => None,
        }
    }
}
