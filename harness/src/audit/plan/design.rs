//! Who hands out a node's addresses. Signs of plug-ins name the candidates, and the pods' addresses decide among them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::blocks::{ByNode, Holding};
use super::evidence::{Attested, Signs};
use crate::audit::inventory::Pod;
use crate::audit::plugins::{Allocator, Evidence};
use crate::audit::usage::covers;
use crate::model::cidr::Cidr;

/// How a group of nodes gets its pods' addresses.
pub(in crate::audit) struct Design<'a> {
    pub nodes: Vec<&'a str>,
    /// The plug-ins that hand them out, as far as is known.
    pub plugins: Vec<&'static str>,
    /// Those in use, preferred first. It is empty if no block of these nodes can be checked.
    pub allocators: Vec<Allocator>,
    /// The allocator of their plug-in, if the input has none of its blocks.
    pub unread: Option<Allocator>,
    pub trust: Trust,
    /// Some pods speak against it, and too few for it.
    pub is_contested: bool,
}

/// How sure it is that the nodes' pods must lie in those allocators' blocks, least sure first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::audit) enum Trust {
    /// Most pods lie elsewhere, for a reason that we cannot see.
    Unknown,
    /// No pod shows it, and a plug-in may well ignore the blocks.
    Doubtful,
    /// Little speaks against it.
    Assumed,
    /// It is the only plug-in, but no pod bears that out, or only its config is seen.
    Configured,
    /// Most pods of several nodes do.
    Likely,
    /// It is the only plug-in on these nodes, and pods bear that out.
    Known,
}

/// What each allocator has handed out, whether or not anything uses that.
#[derive(Default)]
pub(super) struct Candidates<'a> {
    /// Of each allocator that the input shows, even with no block.
    pub blocks: BTreeMap<Allocator, ByNode<'a>>,
    /// The blocks and pools of allocators that share them among nodes, as [`covers`] takes them.
    pub shared: BTreeMap<Allocator, Vec<Cidr>>,
    pub pods: HashMap<&'a str, Vec<&'a Pod>>,
}

/// A plug-in that may be in use.
pub(super) struct Contender {
    pub sign: Attested,
    pub allocators: &'static [Allocator],
    /// It runs, and its settings name these allocators.
    pub is_settled: bool,
}

const SPEC: &[Allocator] = &[Allocator::Kubernetes];

impl<'a> Candidates<'a> {
    pub fn of(&self, allocator: Allocator, node: &str) -> &[Holding<'a>] {
        self.blocks.get(&allocator).and_then(|it| it.get(node)).map_or(&[], Vec::as_slice)
    }

    pub fn pods_on(&self, node: &str) -> &[&'a Pod] {
        self.pods.get(node).map_or(&[], Vec::as_slice)
    }

    /// Whether the allocator may have given the node's pod its address. Under `strictly`, not by borrowing it.
    fn fit(&self, allocators: &[Allocator], node: &str, strictly: bool) -> impl Iterator<Item = bool> {
        let own: Vec<_> = allocators.iter().flat_map(|&it| self.of(it, node)).map(|it| it.block).collect();
        let shared = allocators.iter().filter(|it| !strictly || it.stores().is_empty());
        let shared: Vec<_> = shared.filter_map(|it| self.shared.get(it)).collect();
        let holds =
            move |address| own.iter().any(|it| it.contains(address)) || shared.iter().any(|it| covers(it, address));
        self.pods_on(node).iter().map(move |pod| pod.addresses.iter().any(|&address| holds(address)))
    }

    pub fn count(&self, allocators: &[Allocator], nodes: &[&str], strictly: bool) -> usize {
        nodes.iter().map(|node| self.fit(allocators, node, strictly).filter(|&fits| fits).count()).sum()
    }

    pub fn decide(&self, signs: &Signs, contenders: &[Contender], nodes: Vec<&'a str>) -> Design<'a> {
        let pods: usize = nodes.iter().map(|node| self.pods_on(node).len()).sum();
        let best = contenders.first().map(|it| it.sign.evidence);
        let leaders: Vec<_> = contenders.iter().filter(|it| Some(it.sign.evidence) == best).collect();
        let mut chosen = self.borne_out(contenders, &nodes);
        // A plug-in without blocks has no pods to show, so it wins unless another has them all.
        let in_use: Vec<_> = chosen.iter().flat_map(|it| it.allocators).copied().collect();
        if leaders.iter().any(|it| it.allocators.is_empty()) && self.count(&in_use, &nodes, false) < pods {
            chosen.clear();
        }
        let is_read = |it: &&Contender| it.allocators.iter().any(|it| self.blocks.contains_key(it));
        if chosen.is_empty() && (pods == 0 || leaders.iter().all(is_read)) {
            chosen.extend(leaders.iter().copied().find(is_read));
        }
        let mut design = Design {
            plugins: chosen.iter().map(|it| it.sign.name).collect(),
            allocators: chosen.iter().flat_map(|it| it.allocators).copied().collect(),
            unread: None,
            trust: Trust::Assumed,
            is_contested: false,
            nodes,
        };

        // Many plug-ins can be set to use `spec.podCIDRs`, and those that we do not know mostly do.
        let may_use_spec = !leaders.iter().any(|it| it.is_settled);
        let misses_pods = || self.count(&design.allocators, &design.nodes, false) < pods;
        if contenders.is_empty() || (may_use_spec && misses_pods() && self.count(SPEC, &design.nodes, true) == pods) {
            (design.plugins, design.allocators) = (Vec::new(), SPEC.into());
        } else if let Some(unread) = leaders.iter().find(|it| chosen.is_empty() && !is_read(it)) {
            (design.plugins, design.unread) = (vec![unread.sign.name], unread.allocators.first().copied());
            let has_spec = design.nodes.iter().any(|node| !self.of(Allocator::Kubernetes, node).is_empty());
            if pods == 0 && has_spec && may_use_spec && design.unread.is_some_and(|it| it != Allocator::KubeOvn) {
                return Design { allocators: SPEC.into(), trust: Trust::Doubtful, ..design };
            }
        }

        let in_use = [&*design.allocators, design.unread.as_slice()].concat();
        let inside = self.count(&in_use, &design.nodes, false);
        let nodes_that_fit = design.nodes.iter().filter(|node| self.fit(&in_use, node, false).any(|it| it)).count();
        let only = leaders
            .first()
            .map(|it| it.sign)
            .filter(|it| leaders.len() == 1 && it.evidence > Evidence::Trace && design.plugins == [it.name]);
        design.trust = match only.filter(|_| !signs.has_unknown_plugin) {
            Some(sign) if inside > 0 && (sign.is_on_node || sign.evidence == Evidence::Running) => Trust::Known,
            _ if nodes_that_fit >= 2 && inside >= 2 * (pods - inside) => Trust::Likely,
            Some(_) => Trust::Configured,
            None if inside >= pods - inside => Trust::Assumed,
            None => Trust::Unknown,
        };
        design.is_contested = design.trust <= Trust::Assumed && inside < pods;
        design
    }

    /// The plug-in whose blocks have the most pods, and any other leading one that has pods which that one lacks. One
    /// that was replaced leaves its objects behind, but no pods in their blocks.
    fn borne_out<'c>(&self, contenders: &'c [Contender], nodes: &[&str]) -> Vec<&'c Contender> {
        let mut ranked: Vec<_> = contenders.iter().map(|it| (self.count(it.allocators, nodes, true), it)).collect();
        ranked.sort_by_key(|it| Reverse(it.0));
        let (mut chosen, mut allocators) = (Vec::new(), Vec::new());
        for (_, contender) in ranked.into_iter().filter(|it| it.0 > 0) {
            let more = [&*allocators, contender.allocators].concat();
            let leads = contender.sign.evidence == contenders[0].sign.evidence;
            if chosen.is_empty() || (leads && self.count(&more, nodes, false) > self.count(&allocators, nodes, false)) {
                chosen.push(contender);
                allocators = more;
            }
        }
        chosen
    }
}
