//! What a generated scenario may ask of a target.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::ValueEnum;

use crate::model::catalogue::Judged;
use crate::model::cidr::Family;
use crate::model::error::{Error, Result};
use crate::runner::RunConfig;
use crate::spec::scenario::Need;
use crate::spec::target::Feature;

/// The kinds of step that an exploration can be kept to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum StepGroup {
    /// Nodes come and go, as they do in every run
    Nodes,
    /// Nodes stay terminating for a while
    Finalizers,
    /// Nodes come with blocks already set
    Presets,
    /// Nodes are relabelled, and pools select them
    Labels,
    /// Pools come and go, and their ranges change
    Pools,
    /// The size of a pool's blocks changes
    Masks,
    /// Service ranges lie in pools
    Services,
    /// The target is stopped or killed
    Restarts,
    /// The leader of two replicas is stopped or killed
    Failovers,
    /// Writes, lists and watches go wrong
    Faults,
    /// Nodes have dotted names, go NotReady, are cordoned and recover
    Lives,
    /// The target is paused, or the API server restarts
    Stops,
}

/// The needs that only some targets and clusters meet.
pub(super) const NEEDS: [Need; 14] = [
    Need::Family(Family::Ipv4),
    Need::Family(Family::Ipv6),
    Need::Feature(Feature::MultiplePools),
    Need::Feature(Feature::Selectors),
    Need::Feature(Feature::SplitHostBits),
    Need::Feature(Feature::ServiceRanges),
    Need::Feature(Feature::ServiceCidrs),
    Need::Feature(Feature::Replicas),
    Need::LivePools,
    Need::PresetBlocks,
    Need::Proxy,
    Need::Signals,
    Need::ApiServerRestart,
    Need::ServiceCidrApi,
];

#[derive(Clone, Debug)]
pub(crate) struct Scope {
    pub(super) kinds: BTreeSet<StepGroup>,
    pub(super) met: BTreeSet<Need>,
    pub(super) profiles: Vec<String>,
    /// Whether SHOULD requirements count.
    pub(super) strict: bool,
    /// How many replicas the target runs as, unless a scenario says.
    pub(super) replicas: usize,
    /// Whether blocks are kept in the pool's object, and so go when a scenario replaces it.
    pub(super) pools_hold_blocks: bool,
    pub(super) quiet: Duration,
}

impl Scope {
    /// With no kinds chosen, all that the target supports.
    pub fn of(config: &RunConfig, chosen: &[StepGroup], strict: bool) -> Result<Self> {
        let file = &config.target.file;
        let mut scope = Self {
            kinds: BTreeSet::new(),
            met: NEEDS.into_iter().filter(|&need| config.lacks(need, Judged::Target).is_none()).collect(),
            profiles: file.profiles.clone(),
            strict,
            replicas: file.replicas.unwrap_or(1),
            quiet: file.quiet(),
            pools_hold_blocks: (file.pool_object.iter())
                .any(|pool| file.blocks.claims.iter().any(|source| pool["kind"] == source.kind)),
        };
        for &kind in if chosen.is_empty() { StepGroup::value_variants() } else { chosen } {
            match scope.why_not(kind) {
                None => drop(scope.kinds.insert(kind)),
                Some(_) if chosen.is_empty() => {}
                Some(needed) => {
                    let message = format!("`{kind}` cannot be explored on `{}`: it takes {needed}", file.name);
                    return Err(Error::usage(message).help("leave it out of --steps"));
                }
            }
        }
        Ok(scope)
    }

    pub fn kinds(&self) -> impl Iterator<Item = StepGroup> {
        self.kinds.iter().copied()
    }

    /// What this kind of step takes, if that is lacking.
    pub(super) fn why_not(&self, kind: StepGroup) -> Option<&'static str> {
        let (possible, needed) = match kind {
            StepGroup::Presets => (self.meets(Need::PresetBlocks), "`blocks.preset`"),
            StepGroup::Pools | StepGroup::Masks => (
                !self.pools_hold_blocks || self.claims("reconfigure"),
                "blocks that are kept outside the pool's object, or a claim of `reconfigure`",
            ),
            StepGroup::Faults => (self.meets(Need::Proxy), "a target behind the proxy"),
            StepGroup::Stops => {
                (self.meets(Need::Proxy) && self.meets(Need::ApiServerRestart), "a target behind the proxy")
            }
            StepGroup::Failovers => (
                self.has(Feature::Replicas) && self.meets(Need::Proxy) && self.meets(Need::Signals),
                "the feature `replicas`, in a target behind the proxy",
            ),
            StepGroup::Services => (
                self.service_cidrs() || self.service_ranges(),
                "the feature `serviceCIDRs`, or `serviceRanges` and --strict",
            ),
            _ => return None,
        };
        (!possible).then_some(needed)
    }

    pub(super) fn meets(&self, need: Need) -> bool {
        self.met.contains(&need)
    }

    pub(super) fn has(&self, feature: Feature) -> bool {
        self.meets(Need::Feature(feature))
    }

    fn claims(&self, profile: &str) -> bool {
        self.profiles.iter().any(|claimed| claimed == profile)
    }

    pub(super) fn dual_stack(&self) -> bool {
        self.claims("dual-stack") && self.meets(Need::Family(Family::Ipv4)) && self.meets(Need::Family(Family::Ipv6))
    }

    /// Whether pools may overlap, be none at all, and be deleted under their nodes.
    pub(super) fn cluster_cidr(&self) -> bool {
        self.claims("cluster-cidr") && self.meets(Need::LivePools) && self.has(Feature::MultiplePools)
    }

    /// Whether the target may be started while a block lies outside all pools (RECONF-04).
    pub(super) fn strays(&self) -> bool {
        self.strict && self.claims("reconfigure")
    }

    /// To use the rest of a pool with a configured Service range in it is only a SHOULD (CORE-13).
    pub(super) fn service_ranges(&self) -> bool {
        self.strict && self.has(Feature::ServiceRanges)
    }

    pub(super) fn service_cidrs(&self) -> bool {
        self.has(Feature::ServiceCidrs) && self.meets(Need::ServiceCidrApi)
    }
}

impl std::fmt::Display for StepGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
