//! Pools, and which of them a node should be served from.

use std::cmp::Reverse;
use std::path::Path;

use clap::ValueEnum;
use ipnet::IpNet;
use k8s_openapi::api::core::v1::NodeSelector;
use kube::api::DynamicObject;
use serde_json::{Map, Value};

use crate::api::{Cluster, GROUP, Objects, Result};
use crate::cidr::{self, Range};
use crate::node::Node;
use crate::selector;
use crate::switches::Fault;

pub const FINALIZER: &str = "mutants.example.com/in-use";
/// The annotation of `Bug::ProtectsPoolHalfway`.
pub const ADOPTED: &str = "mutants.example.com/adopted";

#[derive(Clone, Copy, ValueEnum)]
pub enum PoolKind {
    /// KEP-2593's.
    ClusterCidr,
    /// One of its own, as a vendor might have.
    AddressPool,
}

#[derive(Clone, Default)]
pub struct Pool {
    pub name: String,
    pub version: String,
    pub finalizers: Vec<String>,
    pub terminating: bool,
    pub is_adopted: bool,
    /// One for each family, IPv4 first.
    pub ranges: Vec<Range>,
    pub selector: Option<NodeSelector>,
}

impl PoolKind {
    pub fn objects(self, cluster: &Cluster) -> Objects {
        match self {
            Self::ClusterCidr => cluster.all("networking.x-k8s.io", "ClusterCIDR"),
            Self::AddressPool => cluster.all(GROUP, "AddressPool"),
        }
    }

    pub fn read(self, DynamicObject { metadata, data, .. }: DynamicObject) -> Pool {
        let spec = &data["spec"];
        Pool {
            name: metadata.name.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            terminating: metadata.deletion_timestamp.is_some(),
            is_adopted: metadata.annotations.is_some_and(|all| all.contains_key(ADOPTED)),
            ranges: self.ranges(spec),
            selector: serde_json::from_value(spec["nodeSelector"].clone()).unwrap_or_default(),
        }
    }

    fn ranges(self, spec: &Value) -> Vec<Range> {
        let cut = |whole: IpNet, host_bits: &Value| Range::new(whole, host_bits.as_u64()?.try_into().ok()?);
        match self {
            Self::ClusterCidr => {
                let host_bits = &spec["perNodeHostBits"];
                [("ipv4", host_bits), ("ipv6", spec.get("perNodeHostBitsIPv6").unwrap_or(host_bits))]
                    .into_iter()
                    .filter_map(|(family, host_bits)| cut(cidr::parse(spec[family].as_str()?)?, host_bits))
                    .collect()
            }
            Self::AddressPool => {
                cidr::parse_list(&spec["cidrs"]).into_iter().filter_map(|whole| cut(whole, &spec["hostBits"])).collect()
            }
        }
    }
}

pub fn read_file(path: &Path) -> Result<Vec<Pool>> {
    let read = || -> Result<Map<String, Value>> { Ok(serde_json::from_slice(&std::fs::read(path)?)?) };
    let specs = read().map_err(|error| format!("{}: {error}", path.display()))?;
    let pool = |(name, spec)| Pool { name, ranges: PoolKind::AddressPool.ranges(&spec), ..Pool::default() };
    Ok(specs.into_iter().map(pool).collect())
}

/// The pools that may serve this node, best first. Ties keep their order.
pub fn ranked<'a>(pools: impl Iterator<Item = &'a Pool>, node: &Node) -> Vec<Pool> {
    let is_open =
        |pool: &&Pool| !pool.ranges.is_empty() && (!pool.terminating || Fault::ServesFromTerminatingPools.is_on());
    let mut ranked: Vec<_> = pools.filter(is_open).filter_map(|pool| Some((pool.rank(node)?, pool))).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, pool)| pool.clone()).collect()
}

/// KEP-2593's tie-breaks, in order. The least wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    requirements: Reverse<usize>,
    capacity: u128,
    host_bits: u8,
}

impl Pool {
    pub fn is_protected(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }

    pub fn contains(&self, block: IpNet) -> bool {
        self.ranges.iter().any(|range| range.whole.contains(&block))
    }

    fn rank(&self, node: &Node) -> Option<Rank> {
        let requirements = Reverse(match &self.selector {
            Some(selector) if !Fault::IgnoresSelectors.is_on() => selector::requirements_met(selector, node)?,
            None if Fault::PrefersOpenPools.is_on() => usize::MAX,
            _ => 0,
        });
        let mut capacity = self.ranges.iter().map(|range| range.capacity()).min()?;
        let mut host_bits = self.ranges.first()?.host_bits;
        if Fault::RanksByAddresses.is_on() {
            capacity = capacity.unbounded_shl(host_bits.into());
        } else if Fault::PrefersLargeBlocks.is_on() {
            host_bits = u8::MAX - host_bits;
        } else if Fault::RanksOpenPoolsByName.is_on() && self.selector.is_none() {
            (capacity, host_bits) = (0, 0);
        }
        Some(Rank { requirements, capacity, host_bits })
    }
}
