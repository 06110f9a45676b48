//! What a scenario asks of the target and the cluster, as follows from its pools and steps.

use std::collections::BTreeSet;

use crate::model::cidr::{Cidr, Family};
use crate::model::pool::Pool;
use crate::spec::target::Feature;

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
    /// A replica's own port can be reached.
    Port,
    ApiServerRestart,
    EtcdRestore,
    /// Kubernetes 1.33 or later.
    ServiceCidrApi,
    /// A fresh, ordinary kind cluster, with the target installed in it.
    RealNodes,
}

/// The word in a pool's `finalizers` for the target's own.
pub(crate) const OWN_FINALIZER: &str = "target";
pub(crate) const CLUSTER_CIDR: &str = "ClusterCIDR";

#[derive(Clone, Default)]
pub(crate) struct Needs(pub BTreeSet<Need>);

impl Needs {
    pub fn add(&mut self, need: Need) {
        self.0.insert(need);
    }

    pub fn add_if(&mut self, condition: bool, need: Need) {
        self.0.extend(condition.then_some(need));
    }

    /// Notes what it takes to have these pools at one time.
    pub fn of_pools(&mut self, pools: &[&Pool]) {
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

    pub fn of_ranges(&mut self, ranges: impl Iterator<Item = Cidr>) {
        self.0.extend(ranges.map(|range| Need::Family(range.family())));
    }

    pub fn of_finalizers(&mut self, finalizers: &[String]) {
        self.add_if(finalizers.iter().any(|each| each == OWN_FINALIZER), Need::PoolFinalizer);
    }
}
