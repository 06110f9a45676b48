//! The address plan: every range and address that a cluster knows of, and whose it is.

mod blocks;
mod ranges;

use std::collections::{BTreeMap, BTreeSet};

use self::blocks::Blocks;
pub(super) use self::blocks::Holding;
pub(super) use self::ranges::FLAG_POOL;
use super::Settings;
use super::finding::push_new;
use super::inventory::{
    Allocator, Body, Claim, Consumer, Inventory, Manager, Node, Plugin, Pod, Pool, Ranges, Statement,
};
use crate::model::cidr::Cidr;
use crate::model::error::Result;

pub(crate) struct Plan<'a> {
    pub(super) inventory: &'a Inventory,
    pub(super) nodes: BTreeMap<&'a str, &'a Node>,
    /// Those that have addresses of their own.
    pub(super) pods: Vec<(&'a str, &'a Pod)>,
    /// Each with its Service, sorted.
    pub(super) cluster_ips: Vec<(Cidr, &'a str)>,
    pub(super) plugins: BTreeSet<Plugin>,
    /// Those of every store, in use or not.
    claims: Vec<&'a Claim>,
    pub(super) blocks: Blocks<'a>,
    /// Those of the allocators in use.
    pub(super) pools: Vec<Pool>,
    /// Each with its name and what is wrong with it.
    pub(super) invalid_pools: Vec<(&'a str, &'a str)>,
    /// More than one only if they differ.
    pub(super) managers: Vec<&'a Manager>,
    pub(super) services: Vec<Named<'a>>,
    /// What other programs than the API server take for the Service ranges.
    pub(super) secondhand_services: Vec<Named<'a>>,
    pub(super) reserved: Vec<Named<'a>>,
    pub(super) expectations: Vec<(Consumer, &'a Ranges)>,
    pub(super) unreadable: Vec<&'a str>,
}

/// A range, and a description of its source.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Named<'a> {
    pub cidr: Cidr,
    pub source: &'a str,
}

impl<'a> Named<'a> {
    pub fn all(ranges: &'a Ranges) -> impl Iterator<Item = Self> {
        ranges.cidrs.iter().map(|&cidr| Self { cidr, source: &ranges.source })
    }
}

impl<'a> Plan<'a> {
    pub fn of(inventory: &'a Inventory, settings: &Settings) -> Result<Self> {
        let mut plan = Self {
            inventory,
            nodes: BTreeMap::new(),
            pods: Vec::new(),
            cluster_ips: Vec::new(),
            plugins: BTreeSet::new(),
            claims: Vec::new(),
            blocks: Blocks::default(),
            pools: Vec::new(),
            invalid_pools: Vec::new(),
            managers: Vec::new(),
            services: Vec::new(),
            secondhand_services: Vec::new(),
            reserved: Vec::new(),
            expectations: Vec::new(),
            unreadable: Vec::new(),
        };
        let (mut pools, mut service_ranges) = (Vec::new(), Vec::new());
        for (name, record) in inventory.records.values().flatten() {
            match &record.facts.body {
                Body::Nothing => {}
                Body::Node(node) => drop(plan.nodes.insert(name, node)),
                Body::Pod(pod) => plan.pods.push((name, pod)),
                Body::ClusterIps(addresses) => plan.cluster_ips.extend(addresses.iter().map(|&it| (it, name.as_str()))),
            }
            plan.claims.extend(&record.facts.claims);
            // Every pod of a DaemonSet repeats its statements.
            for statement in &record.facts.statements {
                match statement {
                    Statement::Plugin(plugin) => drop(plan.plugins.insert(*plugin)),
                    Statement::InvalidPool { name, flaw } => plan.invalid_pools.push((name, flaw)),
                    Statement::Reserved(ranges) => plan.reserved.extend(Named::all(ranges)),
                    Statement::Expects(consumer, ranges) => push_new(&mut plan.expectations, (*consumer, ranges)),
                    Statement::Unreadable(what) => push_new(&mut plan.unreadable, what),
                    Statement::Pool(pool) => pools.push(pool),
                    Statement::Manager(manager) => push_new(&mut plan.managers, manager),
                    Statement::ServiceRanges(authority, ranges) => push_new(&mut service_ranges, (*authority, ranges)),
                }
            }
        }
        plan.cluster_ips.sort_unstable();
        plan.blocks = Blocks::choose(&plan, settings.has_own_store());
        plan.find_service_ranges(service_ranges, &settings.current.services);
        plan.keep_trusted_managers(&pools);
        plan.find_pools(&pools, settings)?;
        Ok(plan)
    }

    /// Whether pods get their addresses from `spec.podCIDRs`, as far as can be told.
    pub(super) fn uses_spec(&self) -> bool {
        self.blocks.allocators.contains(&Allocator::Kubernetes)
    }

    /// The pools whose blocks were read.
    pub(super) fn measurable_pools(&self) -> impl Iterator<Item = &Pool> {
        self.pools.iter().filter(|pool| self.blocks.allocators.contains(&pool.allocator))
    }

    /// Each with its node.
    pub(super) fn node_addresses(&self) -> impl Iterator<Item = (Cidr, &'a str)> {
        self.nodes.iter().flat_map(|(&name, node)| node.addresses().map(move |address| (address, name)))
    }

    /// Each with its pod's name, and the pod.
    pub(super) fn pod_addresses(&self) -> impl Iterator<Item = (Cidr, &'a str, &'a Pod)> {
        self.pods.iter().flat_map(|&(name, pod)| pod.addresses.iter().map(move |&address| (address, name, pod)))
    }
}
