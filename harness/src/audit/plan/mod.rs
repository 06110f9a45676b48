//! The address plan: every range and address that a cluster knows of, and whose it is.

mod blocks;
mod ranges;

use std::collections::{BTreeMap, BTreeSet};

pub(super) use self::blocks::Holding;
use self::blocks::{Blocks, Evidence};
pub(super) use self::ranges::FLAG_POOL;
use super::Settings;
use super::inventory::{Allocator, Body, Consumer, Inventory, Manager, Node, Plugin, Pod, Pool, Ranges, Statement};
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
        let (mut statements, mut claims) = (Vec::<&Statement>::new(), Vec::new());
        for (name, record) in inventory.records.values().flatten() {
            match &record.facts.body {
                Body::Nothing => {}
                Body::Node(node) => drop(plan.nodes.insert(name, node)),
                Body::Pod(pod) => plan.pods.push((name, pod)),
                Body::ClusterIps(addresses) => plan.cluster_ips.extend(addresses.iter().map(|&it| (it, name.as_str()))),
            }
            claims.extend(&record.facts.claims);
            for statement in &record.facts.statements {
                plan.note(statement, &mut statements);
            }
        }
        plan.cluster_ips.sort_unstable();
        let evidence = Evidence { inventory, nodes: &plan.nodes, pods: &plan.pods, claims, plugins: &plan.plugins };
        plan.blocks = Blocks::choose(&evidence, settings.has_own_store());
        plan.find_service_ranges(&statements, &settings.current.services);
        plan.find_managers(&statements);
        plan.find_pools(&statements, settings)?;
        Ok(plan)
    }

    /// Records a statement once, though every pod of a DaemonSet repeats it. Those that can conflict go to `rest`.
    fn note(&mut self, statement: &'a Statement, rest: &mut Vec<&'a Statement>) {
        fn once<T: PartialEq>(all: &mut Vec<T>, one: T) {
            if !all.contains(&one) {
                all.push(one);
            }
        }
        match statement {
            Statement::Plugin(plugin) => drop(self.plugins.insert(*plugin)),
            Statement::InvalidPool { name, flaw } => self.invalid_pools.push((name, flaw)),
            Statement::Reserved(ranges) => self.reserved.extend(Named::all(ranges)),
            Statement::Expects(consumer, ranges) => once(&mut self.expectations, (*consumer, ranges)),
            Statement::Unreadable(what) => once(&mut self.unreadable, what),
            Statement::Pool(_) => rest.push(statement),
            Statement::Manager(_) | Statement::ServiceRanges(..) => once(rest, statement),
        }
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
