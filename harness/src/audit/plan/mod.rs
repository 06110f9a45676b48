//! The address plan: every range and address that a cluster knows of, and whose it is.

mod blocks;
mod design;
mod evidence;
mod ranges;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use self::blocks::Blocks;
pub(super) use self::blocks::Holding;
pub(super) use self::design::{Design, Trust};
use self::evidence::AllSigns;
pub(super) use self::ranges::FLAG_POOL;
use super::Settings;
use super::finding::push_new;
use super::inventory::{Body, Complaint, Inventory, KindId, Network, Node, Pod, Waiting};
use super::plugins::{Allocator, Evidence, Ipam};
use super::pool::{Manager, Pool};
use super::statement::{Authority, Claim, Consumer, OwnAddress, Planned, Ranges, Statement, Trait};
use crate::model::cidr::Cidr;
use crate::model::error::Result;

pub(crate) struct Plan<'a> {
    pub(super) inventory: &'a Inventory,
    pub(super) nodes: BTreeMap<&'a str, &'a Node>,
    /// Those that have addresses of their own.
    pub(super) pods: Vec<(&'a str, &'a Pod)>,
    pub(super) waiting_pods: Vec<(&'a str, &'a Waiting)>,
    /// Each with its Service, sorted.
    pub(super) cluster_ips: Vec<(Cidr, &'a str)>,
    pub(super) complaints: Vec<&'a Complaint>,
    /// Those of plug-ins that are in use.
    pub(super) own_addresses: Vec<&'a OwnAddress>,
    pub(super) traits: BTreeSet<Trait>,
    signs: AllSigns<'a>,
    modes: BTreeMap<&'static str, (Authority, Ipam)>,
    /// Those of every store, in use or not.
    claims: Vec<&'a Claim>,
    pub(super) orphans: Vec<Cidr>,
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
    /// The copies of the pod range.
    pub(super) expectations: Vec<(Consumer, &'a Ranges)>,
    pub(super) planned: Vec<&'a Planned>,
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
        let mut plan = Self::empty(inventory);
        let (mut pools, mut service_ranges) = (Vec::new(), Vec::new());
        // A config may be out of date once its cluster exists.
        let has_cluster = inventory.has_cluster();
        let kinds = inventory.records.iter().filter(|it| !has_cluster || *it.0 != KindId::Config);
        for (name, record) in kinds.flat_map(|it| it.1) {
            plan.add_body(name, &record.facts.body);
            for statement in &record.facts.statements {
                match statement {
                    Statement::Pool(pool) => pools.push(&**pool),
                    Statement::ServiceRanges(authority, ranges) => push_new(&mut service_ranges, (*authority, ranges)),
                    other => plan.add_statement(other),
                }
            }
        }
        plan.complaints.extend(&inventory.complaints);
        plan.cluster_ips.sort_unstable();
        plan.blocks = Blocks::choose(&plan, &pools, settings.has_own_store());
        plan.drop_leftovers();
        plan.find_service_ranges(service_ranges, &settings.current.services);
        plan.keep_trusted_managers(&pools);
        plan.find_pools(&pools, settings)?;
        Ok(plan)
    }

    fn empty(inventory: &'a Inventory) -> Self {
        let (nodes, pods, waiting_pods, cluster_ips, complaints, own_addresses, traits) = Default::default();
        let (signs, modes, claims, orphans, blocks, pools, invalid_pools, managers) = Default::default();
        let (services, secondhand_services, reserved, expectations, planned, unreadable) = Default::default();
        Self {
            inventory,
            nodes,
            pods,
            waiting_pods,
            cluster_ips,
            complaints,
            own_addresses,
            traits,
            signs,
            modes,
            claims,
            orphans,
            blocks,
            pools,
            invalid_pools,
            managers,
            services,
            secondhand_services,
            reserved,
            expectations,
            planned,
            unreadable,
        }
    }

    fn add_body(&mut self, name: &'a str, body: &'a Body) {
        match body {
            Body::Nothing => {}
            Body::Node(node) => {
                self.nodes.insert(name, node);
                self.complaints.extend(&node.complaints);
            }
            Body::Pod(pod) => self.pods.push((name, pod)),
            Body::Waiting(pod) => self.waiting_pods.push((name, pod)),
            Body::ClusterIps(addresses) => self.cluster_ips.extend(addresses.iter().map(|&it| (it, name))),
            Body::Complaint(complaint) => self.complaints.push(complaint),
        }
    }

    /// Every pod of a DaemonSet repeats its statements.
    fn add_statement(&mut self, statement: &'a Statement) {
        match statement {
            Statement::Claim(claim) => {
                self.claims.push(claim);
                claim
                    .store
                    .plugin()
                    .into_iter()
                    .for_each(|it| self.signs.note(Some(it), Evidence::Trace, &claim.holder));
            }
            Statement::Orphan(block) => self.orphans.push(*block),
            Statement::Sign(sign) => self.signs.add(sign),
            Statement::Mode(plugin, authority, ipam) => {
                let best = self.modes.entry(plugin).or_insert((*authority, *ipam));
                *best = (*authority, *ipam).min(*best);
            }
            Statement::OwnAddress(address) => self.own_addresses.push(address),
            Statement::Trait(r#trait) => drop(self.traits.insert(*r#trait)),
            Statement::Planned(planned) => push_new(&mut self.planned, planned),
            Statement::InvalidPool { name, flaw } => self.invalid_pools.push((name, flaw)),
            Statement::Reserved(ranges) => self.reserved.extend(Named::all(ranges)),
            Statement::Expects(consumer, ranges) => push_new(&mut self.expectations, (*consumer, ranges)),
            Statement::Unreadable(what) => push_new(&mut self.unreadable, what),
            Statement::Manager(manager) => push_new(&mut self.managers, manager),
            Statement::Pool(_) | Statement::ServiceRanges(..) => {}
        }
    }

    /// A plug-in that was replaced leaves its config and its annotations behind.
    fn drop_leftovers(&mut self) {
        let (blocks, signs, modes) = (&self.blocks, &self.signs, &self.modes);
        self.own_addresses.retain(|it| {
            let evidence = signs.evidence(it.plugin, &it.node);
            let is_chained = modes.get(it.plugin).is_some_and(|mode| mode.1 == Ipam::Chained);
            let is_in_use = |design: &Design<'_>| {
                design.plugins.contains(&it.plugin) || is_chained || evidence == Some(Evidence::Running)
            };
            blocks.design(&it.node).is_some_and(is_in_use)
        });
        self.own_addresses.sort_unstable_by_key(|it| (it.address, &it.node));
        self.own_addresses.dedup_by_key(|it| (it.address, &it.node));
        let is_in_use = |plugin| blocks.designs.iter().any(|it| it.plugins.contains(&plugin));
        self.expectations.retain(|it| it.0.plugin().is_none_or(is_in_use));
        if !blocks.allocators.contains(&Allocator::Calico) {
            self.orphans.clear();
        }
    }

    pub(super) fn has(&self, r#trait: Trait) -> bool {
        self.traits.contains(&r#trait)
    }

    /// Whether that is true of a plug-in that hands out the node's addresses.
    pub(super) fn plugin_has(&self, node: &str, r#trait: fn(&'static str) -> Trait) -> bool {
        self.blocks.design(node).is_some_and(|design| design.plugins.iter().any(|it| self.has(r#trait(it))))
    }

    pub(super) fn network(&self, pod: &Pod) -> Network {
        match pod.network {
            Network::Subnet(name) if !self.has(Trait::SubnetApart(name)) => Network::Cluster,
            network => network,
        }
    }

    /// Whether the cluster does not exist yet.
    pub(super) fn is_planned(&self) -> bool {
        self.nodes.is_empty() && self.claims.is_empty() && self.inventory.has(KindId::Config)
    }

    /// Whether pods get their addresses from `spec.podCIDRs`, as far as can be told.
    pub(super) fn uses_spec(&self) -> bool {
        self.blocks.allocators.contains(&Allocator::Kubernetes)
    }

    /// Whether a node of this allocator gets its blocks when it joins, and no more later.
    pub(super) fn has_fixed_blocks(&self, allocator: Allocator) -> bool {
        match allocator {
            Allocator::Cilium => !self.has(Trait::CiliumMultiPool),
            other => !other.shares_pools() && other != Allocator::Own,
        }
    }

    /// Each with its pool.
    pub(super) fn pool_ranges(&self) -> Vec<(Cidr, &Pool)> {
        self.pools.iter().flat_map(|pool| pool.cidrs().map(move |cidr| (cidr, pool))).collect()
    }

    /// How many pods on each node have addresses of their own.
    pub(super) fn pod_counts(&self) -> HashMap<&'a str, u128> {
        let mut counts = HashMap::new();
        self.pods.iter().for_each(|(_, pod)| *counts.entry(&*pod.node).or_default() += 1);
        counts
    }

    /// The pools whose blocks were read.
    pub(super) fn measurable_pools(&self) -> impl Iterator<Item = &Pool> {
        self.pools.iter().filter(|pool| self.blocks.allocators.contains(&pool.allocator))
    }

    /// Each with its node.
    pub(super) fn node_addresses(&self) -> impl Iterator<Item = (Cidr, &'a str)> {
        let planned = self.planned.iter().filter_map(|it| match it {
            Planned::Address(name, address) => Some((*address, name.as_str())),
            _ => None,
        });
        self.nodes.iter().flat_map(|(&name, node)| node.addresses().map(move |address| (address, name))).chain(planned)
    }

    /// Each with its pod's name, and the pod.
    pub(super) fn pod_addresses(&self) -> impl Iterator<Item = (&'a Cidr, &'a str, &'a Pod)> {
        self.pods.iter().flat_map(|&(name, pod)| pod.addresses.iter().map(move |address| (address, name, pod)))
    }
}
