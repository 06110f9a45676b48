//! What a scenario asks of the target and the cluster, as follows from its pools and steps.

use std::collections::BTreeSet;

use super::{ObjectRef, Step};
use crate::cidr::{Cidr, Family};
use crate::pool::Pool;
use crate::target::Feature;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Family(Family),
    Feature(Feature),
    /// Pools are objects, and can change without a restart.
    LivePools,
    /// Those objects are ClusterCIDRs.
    ClusterCidr,
    PoolFinalizer,
    PresetBlocks,
    /// The target's requests pass the proxy.
    Proxy,
    /// Single replicas can be signalled.
    Signals,
    ApiServerRestart,
    /// Kubernetes 1.33 or later.
    ServiceCidrApi,
    /// A fresh, ordinary kind cluster, with the target installed in it.
    RealNodes,
}

/// The word in a pool's `finalizers` for the target's own.
pub(crate) const OWN_FINALIZER: &str = "target";
pub(crate) const CLUSTER_CIDR: &str = "ClusterCIDR";

#[derive(Clone, Default)]
pub(super) struct Needs(pub BTreeSet<Need>);

impl Needs {
    pub fn add_if(&mut self, condition: bool, need: Need) {
        self.0.extend(condition.then_some(need));
    }

    /// Notes what it takes to have these pools at one time.
    pub fn of_pools(&mut self, pools: &[Pool]) {
        self.add_if(pools.is_empty(), Need::LivePools);
        self.add_if(pools.len() > 1, Need::Feature(Feature::MultiplePools));
        for pool in pools {
            self.of_ranges(pool.ranges());
            self.add_if(pool.selector.is_some(), Need::Feature(Feature::Selectors));
            self.add_if(pool.host_bits_ipv6.is_some(), Need::Feature(Feature::SplitHostBits));
            self.add_if(pool.via_flags, Need::Feature(Feature::FlagPool));
            self.add_if(!pool.finalizers.is_empty(), Need::LivePools);
            self.of_finalizers(&pool.finalizers);
        }
    }

    pub fn of_service_ranges(&mut self, ranges: &[Cidr]) {
        self.add_if(!ranges.is_empty(), Need::Feature(Feature::ServiceRanges));
        self.of_ranges(ranges.iter().copied());
    }

    /// Notes what a step takes, beside the pools that it leaves in force.
    pub fn of_step(&mut self, step: &Step) {
        match step {
            Step::AddNodes(add) => self.of_blocks(&add.blocks),
            Step::UpdateNodes(update) => self.of_blocks(&update.blocks),
            Step::AddPools(_) | Step::DeletePools(_) | Step::StripPools(_) => self.add_if(true, Need::LivePools),
            Step::ExpectPool(expect) => {
                self.add_if(true, Need::LivePools);
                self.of_finalizers(expect.finalizers.as_deref().unwrap_or_default());
            }
            Step::SetServiceRanges(ranges) => self.of_service_ranges(ranges),
            Step::AddServiceCidrs(_) => self.0.extend([Need::Feature(Feature::ServiceCidrs), Need::ServiceCidrApi]),
            Step::StopReplica(_) | Step::KillReplica(_) | Step::PauseReplica(_) => {
                self.0.extend([Need::Proxy, Need::Signals]);
            }
            Step::ExpectIpAddresses | Step::ExpectDefaultServiceCidr => self.add_if(true, Need::ServiceCidrApi),
            Step::RestartApiServer => self.add_if(true, Need::ApiServerRestart),
            Step::ExpectRealNodes(_) | Step::ExpectPodAddresses | Step::ExpectPodsConnect | Step::DeleteLeaderPod => {
                self.add_if(true, Need::RealNodes);
            }
            Step::ExpectRequests(_) => self.add_if(true, Need::Proxy),
            Step::Inject(injection) => {
                self.add_if(true, Need::Proxy);
                self.add_if(injection.resource.as_deref() == Some("pools"), Need::LivePools);
            }
            Step::Apply(apply) => {
                if let Some(ObjectRef { api_version, kind, .. }) = apply.object_ref() {
                    self.of_kind(api_version.as_deref(), &kind);
                }
            }
            Step::Patch(patch) => self.of_kind(patch.api_version.as_deref(), &patch.kind),
            Step::Delete(object) => self.of_kind(object.api_version.as_deref(), &object.kind),
            Step::ExpectObjects(expect) => self.of_kind(expect.api_version.as_deref(), &expect.kind),
            _ => {}
        }
    }

    fn of_ranges(&mut self, ranges: impl Iterator<Item = Cidr>) {
        self.0.extend(ranges.map(|range| Need::Family(range.family())));
    }

    fn of_blocks(&mut self, blocks: &[String]) {
        self.add_if(!blocks.is_empty(), Need::PresetBlocks);
        self.of_ranges(blocks.iter().filter_map(|text| Cidr::lenient(text)).map(|block| block.cidr));
    }

    fn of_finalizers(&mut self, finalizers: &[String]) {
        self.add_if(finalizers.iter().any(|each| each == OWN_FINALIZER), Need::PoolFinalizer);
    }

    fn of_kind(&mut self, api_version: Option<&str>, kind: &str) {
        self.add_if(api_version.is_none(), Need::ClusterCidr);
        self.add_if(matches!(kind, "ServiceCIDR" | "IPAddress"), Need::ServiceCidrApi);
    }
}
