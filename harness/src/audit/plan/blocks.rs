//! Which blocks a cluster really uses. Most plug-ins that keep their own leave `spec.podCIDRs` set, and unused.

use std::collections::{BTreeSet, HashMap};

use super::Plan;
use crate::audit::inventory::{Allocator, CiliumMode, Claim, KindId, Node, Plugin, Pod, Store};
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
}

#[derive(Default)]
pub(in crate::audit) struct Blocks<'a> {
    /// The blocks in use, sorted.
    pub holdings: Vec<Holding<'a>>,
    pub by_node: HashMap<&'a str, Vec<Holding<'a>>>,
    /// The allocators that are in use and whose store was read, even if it is empty.
    pub allocators: BTreeSet<Allocator>,
    /// The claims in those stores that are no CIDRs.
    pub malformed: Vec<&'a Claim>,
    /// A plug-in that may not use `spec.podCIDRs`, and of which the input has no blocks.
    pub unread: Option<Plugin>,
    /// Whether Cilium gives a node more blocks as it needs them.
    is_multi_pool: bool,
}

impl<'a> Blocks<'a> {
    pub(super) fn choose(plan: &Plan<'a>, has_own_store: bool) -> Self {
        let mut blocks = Self::default();
        if has_own_store {
            blocks.add(plan, Store::Own, Allocator::Own);
        } else {
            blocks.find(plan);
        }
        blocks.holdings.sort_unstable();
        blocks.holdings.dedup_by_key(|it| (it.block, it.node));
        blocks.by_node = by_node(&blocks.holdings);
        blocks
    }

    /// The first of the allocators in use.
    pub fn allocator(&self) -> Allocator {
        self.allocators.first().copied().unwrap_or(Allocator::Kubernetes)
    }

    /// Whether a node of this allocator gets its blocks when it joins, and no more later.
    pub fn are_fixed(&self, allocator: Allocator) -> bool {
        match allocator {
            Allocator::Kubernetes => self.unread.is_none(),
            Allocator::Cilium => !self.is_multi_pool,
            Allocator::Ovn => true,
            Allocator::Calico | Allocator::Own => false,
        }
    }

    fn find(&mut self, plan: &Plan<'a>) {
        // Prefer the mode in `cilium-config`, which sorts first, to one inferred from CiliumNodes.
        let mode =
            plan.plugins.iter().find_map(|it| if let Plugin::CiliumMode(mode) = it { Some(*mode) } else { None });
        self.is_multi_pool = plan.plugins.contains(&Plugin::CiliumMode(CiliumMode::MultiPool));
        let cilium_store = [Store::CiliumNode, Store::CiliumAnnotation].into_iter().find(|&it| plan.has_claims_in(it));
        let has_own_pools = matches!(mode, Some(CiliumMode::ClusterPool | CiliumMode::MultiPool));
        let copies_spec = |store| plan.holdings(store, Allocator::Cilium).iter().all(|it| plan.is_in_spec(it));
        let follows_spec =
            mode == Some(CiliumMode::Kubernetes) || (mode.is_none() && cilium_store.is_some_and(copies_spec));

        let mut stores = vec![(Store::Calico, Allocator::Calico), (Store::Ovn, Allocator::Ovn)];
        stores.extend(cilium_store.filter(|_| mode.is_none() && !follows_spec).map(|it| (it, Allocator::Cilium)));
        stores.retain(|&(store, _)| plan.has_claims_in(store));
        // A plug-in that was replaced leaves its objects behind, but no pods in their blocks.
        let has_pods = |&(store, allocator): &(Store, Allocator)| plan.pods_in(store, allocator) > 0;
        let configured = cilium_store.filter(|_| has_own_pools).map(|store| (store, Allocator::Cilium));
        if !stores.is_empty() && (stores.iter().chain(&configured).any(has_pods) || plan.spec_has_all_pods()) {
            stores.retain(has_pods);
        }
        stores.extend(configured);
        if stores.is_empty() && has_own_pools && plan.inventory.listed.contains(&KindId::CiliumNode) {
            stores.push((Store::CiliumNode, Allocator::Cilium));
        }

        if !stores.is_empty() {
            stores.into_iter().for_each(|(store, allocator)| self.add(plan, store, allocator));
            if mode.is_none() && cilium_store == Some(Store::CiliumAnnotation) {
                self.add_spec_of_nodes_without_annotation(plan);
            }
        } else if has_own_pools {
            self.unread = Some(Plugin::Cilium);
        } else if mode == Some(CiliumMode::Cloud) {
            self.unread = Some(Plugin::Blockless("Cilium, from a cloud"));
        } else {
            self.unread = plan.other_plugin(follows_spec || mode.is_some()).filter(|_| !plan.spec_has_all_pods());
            if self.unread.is_none() || plan.pods.is_empty() {
                self.add(plan, Store::Spec, Allocator::Kubernetes);
            }
            // Cilium routes by its own copy, which can be out of date.
            if let Some(store) = cilium_store.filter(|_| follows_spec) {
                self.add(plan, store, Allocator::Kubernetes);
            }
        }
    }

    fn add(&mut self, plan: &Plan<'a>, store: Store, allocator: Allocator) {
        self.allocators.insert(allocator);
        self.holdings.extend(plan.holdings(store, allocator));
        self.malformed.extend(plan.claims.iter().filter(|claim| claim.store == store && claim.block.is_err()));
    }

    /// Where annotations share addresses with `spec.podCIDRs`, they only override that field on some nodes.
    fn add_spec_of_nodes_without_annotation(&mut self, plan: &Plan<'a>) {
        let (annotated, mut index) = (by_node(&self.holdings), CidrIndex::default());
        self.holdings.iter().for_each(|it| index.insert(it.block, 0));
        let spec = plan.holdings(Store::Spec, Allocator::Cilium);
        if self.allocators.contains(&Allocator::Cilium)
            && spec.iter().any(|it| index.overlapping(it.block).next().is_some())
        {
            self.holdings.extend(spec.into_iter().filter(|it| !annotated.contains_key(it.node)));
        }
    }
}

fn by_node<'a>(holdings: &[Holding<'a>]) -> HashMap<&'a str, Vec<Holding<'a>>> {
    let mut by_node = HashMap::<_, Vec<_>>::new();
    holdings.iter().for_each(|&holding| by_node.entry(holding.node).or_default().push(holding));
    by_node
}

impl<'a> Plan<'a> {
    fn has_claims_in(&self, store: Store) -> bool {
        self.claims.iter().any(|claim| claim.store == store)
    }

    fn holdings(&self, store: Store, allocator: Allocator) -> Vec<Holding<'a>> {
        let holding = |block, node, has_node| Holding { block, node, has_node, store, allocator };
        if store == Store::Spec {
            let of_node =
                |(&name, &node): (&&'a str, &&'a Node)| node.blocks.iter().map(move |&it| holding(it, name, true));
            return self.nodes.iter().flat_map(of_node).collect();
        }
        // Cilium makes up a block for a family that is turned off.
        let is_cilium = matches!(store, Store::CiliumNode | Store::CiliumAnnotation);
        let counts = |block: &Cidr| !is_cilium || !self.plugins.contains(&Plugin::CiliumWithout(block.family()));
        let claims = self.claims.iter().filter(|claim| claim.store == store);
        claims.filter_map(|it| Some(holding(it.block.clone().ok().filter(counts)?, &it.holder, it.has_node))).collect()
    }

    fn is_in_spec(&self, holding: &Holding<'_>) -> bool {
        self.nodes.get(holding.node).is_some_and(|node| node.blocks.contains(&holding.block))
    }

    /// How many pods have an address in a block that their node has in this store.
    fn pods_in(&self, store: Store, allocator: Allocator) -> usize {
        let by_node = by_node(&self.holdings(store, allocator));
        let is_inside = |pod: &Pod| {
            let mut blocks = by_node.get(&*pod.node).into_iter().flatten();
            blocks.any(|it| pod.addresses.iter().any(|&address| it.block.contains(address)))
        };
        self.pods.iter().filter(|(_, pod)| is_inside(pod)).count()
    }

    fn spec_has_all_pods(&self) -> bool {
        let on_known_nodes = self.pods.iter().filter(|(_, pod)| self.nodes.contains_key(&*pod.node)).count();
        on_known_nodes > 0 && self.pods_in(Store::Spec, Allocator::Kubernetes) == on_known_nodes
    }

    /// A plug-in that may hand out addresses of its own.
    fn other_plugin(&self, is_cilium_known: bool) -> Option<Plugin> {
        // Beside flannel, Calico only enforces policy.
        let has_flannel = self.plugins.contains(&Plugin::UsesSpec)
            || (self.pods.is_empty() && self.plugins.contains(&Plugin::FlannelTraces));
        // Beside a cloud's plug-in, so do both Calico and Cilium.
        self.plugins.iter().rev().copied().find(|plugin| match plugin {
            Plugin::Calico => !has_flannel,
            Plugin::Cilium => !is_cilium_known,
            Plugin::Ovn | Plugin::Blockless(_) => true,
            _ => false,
        })
    }
}
