//! Which blocks each node really uses. Most plug-ins that keep their own leave `spec.podCIDRs` set, and unused.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use foldhash::HashMap;

use super::Plan;
use super::design::{Candidates, Contender, Design, Trust};
use crate::audit::finding::distinct;
use crate::audit::inventory::{KindId, Network};
use crate::audit::plugins::{Allocator, CILIUM, Evidence, Ipam, PLUGINS, POD_CIDRS, Store};
use crate::audit::pool::Pool;
use crate::audit::statement::{Claim, Trait};
use crate::audit::usage::outermost;
use crate::model::cidr::Cidr;
use crate::model::cidr_index::CidrIndex;

/// A block, and who holds it. Sorted, each comes just before those inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::audit) struct Holding<'a> {
    pub block: Cidr,
    /// Or the object that claims the block, where that names no node.
    pub node: &'a str,
    pub has_node: bool,
    pub store: Store,
    pub allocator: Allocator,
    /// Nothing shows that it is in use, and the node's plug-in may well ignore it.
    pub is_doubtful: bool,
}

pub(super) type ByNode<'a> = HashMap<&'a str, Vec<Holding<'a>>>;

#[derive(Default)]
pub(in crate::audit) struct Blocks<'a> {
    /// The blocks in use, sorted.
    pub holdings: Vec<Holding<'a>>,
    by_node: ByNode<'a>,
    /// The allocators that are in use and whose store was read, even if it is empty.
    pub allocators: BTreeSet<Allocator>,
    /// The claims in those stores that are no CIDRs.
    pub malformed: Vec<&'a Claim>,
    pub designs: Vec<Design<'a>>,
    /// Each node's place in `designs`.
    places: HashMap<&'a str, usize>,
}

impl<'a> Blocks<'a> {
    pub(super) fn choose(plan: &Plan<'a>, pools: &[&Pool], has_own_store: bool) -> Self {
        let candidates = plan.candidates(pools, has_own_store);
        let mut nodes: BTreeSet<_> = plan.nodes.keys().copied().collect();
        if nodes.is_empty() {
            nodes.extend(plan.claims.iter().map(|it| &*it.holder));
        }
        let mut blocks = Self::default();
        let ipams = plan.ipams(&candidates);
        let designs = match nodes.iter().copied() {
            nodes if has_own_store => {
                let (plugins, allocators) = (Vec::new(), vec![Allocator::Own]);
                vec![Design {
                    nodes: nodes.collect(),
                    plugins,
                    allocators,
                    unread: None,
                    trust: Trust::Known,
                    is_contested: false,
                }]
            }
            nodes => plan.designs(nodes, &candidates, &ipams),
        };
        for design in designs {
            // Cilium routes by its own copy of `spec.podCIDRs`, which can be out of date.
            let has_copy = design.plugins.contains(&CILIUM) && ipams[CILIUM] == POD_CIDRS;
            design.nodes.iter().for_each(|node| blocks.add_node(node, &design, &candidates, has_copy));
            blocks.places.extend(design.nodes.iter().map(|&node| (node, blocks.designs.len())));
            blocks.designs.push(design);
        }
        if plan.is_planned() {
            blocks.allocators.insert(Allocator::Kubernetes);
        }
        for (_, by_node) in candidates.blocks.iter().filter(|it| blocks.allocators.contains(it.0)) {
            blocks.holdings.extend(by_node.iter().filter(|it| !nodes.contains(it.0)).flat_map(|it| it.1));
        }
        let is_in_use = |claim: &Claim| {
            let of_node = blocks.design(&claim.holder).map(|it| &it.allocators);
            let mut allocators = blocks.allocators.iter().filter(|it| of_node.is_none_or(|all| all.contains(it)));
            allocators.any(|it| it.stores().contains(&claim.store))
        };
        blocks.malformed = plan.claims.iter().copied().filter(|it| it.block.is_err() && is_in_use(it)).collect();
        blocks.holdings.sort_unstable();
        blocks.holdings.dedup_by_key(|it| (it.block, it.node));
        blocks.by_node = by_node(blocks.holdings.iter().copied());
        blocks
    }

    /// A node uses the first allocator that gave it a block, and any other in whose blocks more of its pods lie.
    fn add_node(&mut self, node: &str, design: &Design<'_>, candidates: &Candidates<'a>, has_copy: bool) {
        let count = |allocators: &[Allocator]| candidates.count(allocators, &[node], false);
        let mut used = Vec::new();
        for &allocator in design.allocators.iter().filter(|&&it| !candidates.of(it, node).is_empty()) {
            if used.is_empty() || count(&[&*used, &[allocator]].concat()) > count(&used) {
                used.push(allocator);
            }
        }
        if design.trust == Trust::Unknown && count(&used) < candidates.pods_on(node).len().max(1) {
            return;
        }
        let is_doubtful = design.trust == Trust::Doubtful || design.is_contested;
        let held = used.iter().flat_map(|&it| candidates.of(it, node));
        self.holdings.extend(held.map(|&it| Holding { is_doubtful, ..it }));
        let copies = candidates.of(Allocator::Cilium, node).iter().filter(|_| has_copy);
        self.holdings.extend(copies.map(|&it| Holding { allocator: Allocator::Kubernetes, ..it }));
        self.allocators.extend(design.allocators.iter().filter(|it| candidates.blocks.contains_key(it)));
    }

    pub fn of(&self, node: &str) -> &[Holding<'a>] {
        self.by_node.get(node).map_or(&[], Vec::as_slice)
    }

    pub fn design(&self, node: &str) -> Option<&Design<'a>> {
        self.places.get(node).map(|&place| &self.designs[place])
    }

    /// The allocator that a node waits for if it has no block.
    pub fn allocator_of(&self, node: &str) -> Option<Allocator> {
        let design = self.design(node).filter(|it| it.trust > Trust::Doubtful)?;
        design.allocators.iter().copied().find(|it| *it != Allocator::KubeRouter)
    }

    /// The first of the allocators in use, or else of those whose blocks were not read.
    pub fn allocator(&self) -> Allocator {
        self.allocators.iter().copied().chain(self.unread()).next().unwrap_or(Allocator::Kubernetes)
    }

    pub fn unread(&self) -> impl Iterator<Item = Allocator> {
        self.designs.iter().filter_map(|it| it.unread)
    }
}

fn by_node<'a>(holdings: impl Iterator<Item = Holding<'a>>) -> ByNode<'a> {
    let mut by_node = ByNode::default();
    holdings.for_each(|holding| by_node.entry(holding.node).or_default().push(holding));
    by_node
}

impl<'a> Plan<'a> {
    /// Every node's `spec.podCIDRs`, in use or not.
    pub(in crate::audit) fn pod_cidrs(&self) -> impl Iterator<Item = Holding<'a>> {
        self.nodes.iter().flat_map(|(&node, it)| it.blocks.iter().map(move |&block| Holding::in_spec(node, block)))
    }

    /// The blocks in use that `is_wanted`. For a node whose blocks were not read, a pod's address stands in for them.
    pub(in crate::audit) fn in_use(&self, is_wanted: impl Fn(&Holding<'a>) -> bool) -> Vec<Holding<'a>> {
        let mut found: Vec<_> = self.blocks.holdings.iter().copied().filter(&is_wanted).collect();
        if self.blocks.unread().next().is_none() {
            return found;
        }
        let mut sampled = HashSet::new();
        for (&address, _, pod) in self.pod_addresses() {
            let Some(allocator) = self.blocks.design(&pod.node).and_then(|it| it.unread) else { continue };
            let sample = Holding { store: Store::Pods, allocator, ..Holding::in_spec(&pod.node, address) };
            if self.network(pod) == Network::Cluster && is_wanted(&sample) && sampled.insert(sample.node) {
                found.push(sample);
            }
        }
        found
    }

    fn candidates(&self, pools: &[&Pool], has_own_store: bool) -> Candidates<'a> {
        let mut candidates = Candidates::default();
        for (_, pod) in self.pods.iter().filter(|it| self.network(it.1) == Network::Cluster) {
            candidates.pods.entry(&pod.node).or_default().push(pod);
        }
        candidates.blocks.insert(Allocator::Kubernetes, by_node(self.pod_cidrs()));
        let stores: HashSet<_> = self.claims.iter().map(|it| it.store).collect();
        let of_plugins = PLUGINS.iter().flat_map(|it| if let Ipam::From(all) = it.ipam { all } else { &[] });
        for allocator in distinct(of_plugins.copied().filter(|it| *it != Allocator::Kubernetes).chain([Allocator::Own]))
        {
            let store = allocator.stores().iter().find(|it| stores.contains(it));
            // Cilium makes up a block for a family that is turned off.
            let counts = |it: &Cidr| allocator != Allocator::Cilium || !self.has(Trait::CiliumWithout(it.family()));
            let holdings = self.claims.iter().filter(|it| Some(&it.store) == store).filter_map(|it| {
                let holding = Holding::in_spec(&it.holder, it.block.clone().ok().filter(counts)?);
                Some(Holding { has_node: it.has_node, store: it.store, allocator, ..holding })
            });
            let by_node = by_node(holdings);
            let ranges = || pools.iter().filter(|it| it.allocator == allocator).flat_map(|it| it.cidrs());
            if allocator.shares_pools() {
                let blocks = by_node.values().flatten().map(|it| it.block);
                candidates.shared.insert(allocator, outermost(blocks.chain(ranges())));
            }
            let is_read_while_empty = match allocator {
                Allocator::Cilium => self.inventory.listed.contains(&KindId::CiliumNode) && ranges().next().is_some(),
                Allocator::KubeOvn => ranges().next().is_some(),
                Allocator::Own => has_own_store,
                _ => false,
            };
            if store.is_some() || is_read_while_empty {
                candidates.blocks.insert(allocator, by_node);
            }
        }
        candidates
    }

    /// Where each plug-in gets addresses.
    fn ipams(&self, candidates: &Candidates<'a>) -> BTreeMap<&'static str, Ipam> {
        let mut ipams: BTreeMap<_, _> = PLUGINS.iter().map(|it| (it.name, it.ipam)).collect();
        // Without its config, Cilium's mode shows in how its blocks relate to `spec.podCIDRs`.
        if let Some(own) = candidates.blocks.get(&Allocator::Cilium).filter(|it| !it.is_empty()) {
            let is_copy =
                |it: &Holding<'_>| self.nodes.get(it.node).is_some_and(|node| node.blocks.contains(&it.block));
            let mut index = CidrIndex::default();
            own.values()
                .flatten()
                .filter(|it| it.store == Store::CiliumAnnotation)
                .for_each(|it| index.insert(it.block, 0));
            if own.values().flatten().all(is_copy) {
                ipams.insert(CILIUM, POD_CIDRS);
            } else if self.pod_cidrs().any(|it| index.overlapping(it.block).next().is_some()) {
                ipams.insert(CILIUM, Ipam::From(&[Allocator::Cilium, Allocator::Kubernetes]));
            }
        }
        ipams.extend(self.modes.iter().map(|(&plugin, &(_, ipam))| (plugin, ipam)));
        ipams
    }

    fn designs(
        &self,
        nodes: impl Iterator<Item = &'a str>,
        candidates: &Candidates<'a>,
        ipams: &BTreeMap<&'static str, Ipam>,
    ) -> Vec<Design<'a>> {
        let allocators = |plugin: &str| if let Ipam::From(all) = ipams[plugin] { Some(all) } else { None };
        let groups = self.signs.group(nodes, |it| allocators(it).is_some(), |it| !candidates.pods_on(it).is_empty());
        let designs = groups.into_iter().map(|(signs, nodes)| {
            let contenders = signs.plugins.iter().filter_map(|&sign| {
                let is_settled = sign.evidence == Evidence::Running && self.modes.contains_key(sign.name);
                Some(Contender { sign, allocators: allocators(sign.name)?, is_settled })
            });
            candidates.decide(&signs, &Vec::from_iter(contenders), nodes)
        });
        designs.collect()
    }
}

impl<'a> Holding<'a> {
    pub fn in_spec(node: &'a str, block: Cidr) -> Self {
        Self { block, node, has_node: true, store: Store::Spec, allocator: Allocator::Kubernetes, is_doubtful: false }
    }
}
