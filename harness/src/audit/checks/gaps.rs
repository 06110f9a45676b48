//! What could not be checked, why, and the command that would add it.

use std::collections::BTreeSet;

use super::grouped;
use crate::audit::Settings;
use crate::audit::cures::leaves_services_to_kube_proxy;
use crate::audit::inventory::{KindId, Network};
use crate::audit::plan::{Design, Plan, Trust};
use crate::audit::plugins::Allocator;
use crate::audit::statement::Consumer;
use crate::audit::words::{counted, listed, named, subject};

pub(in crate::audit) struct Gaps {
    pub lines: Vec<String>,
    /// Whether what is forbidden or unreadable makes a clean result meaningless.
    pub is_essential: bool,
}

pub(in crate::audit) fn of(plan: &Plan<'_>, settings: &Settings) -> Gaps {
    let (reader, inventory) = (&settings.reader, plan.inventory);
    let mut lines = if plan.is_planned() { of_planned(plan) } else { of_cluster(plan, settings) };
    lines.extend(plan.unreadable.iter().map(|what| format!("{what}: the value is redacted or malformed")));
    if !inventory.skipped.is_empty() {
        lines.push(format!("what could not be read: {}", listed(&inventory.skipped)));
    }
    let is_unread = |allocator| plan.blocks.unread().any(|it| it == allocator);
    let is_essential = |kind_id: &KindId| match kind_id {
        KindId::ClusterCidr => plan.pools.is_empty(),
        KindId::ServiceCidr => plan.services.is_empty(),
        KindId::CiliumNode => {
            !plan.uses_spec() || is_unread(Allocator::Cilium) || inventory.forbidden.contains_key(&KindId::Pod)
        }
        KindId::BlockAffinity => is_unread(Allocator::Calico) || inventory.forbidden.contains_key(&KindId::Pod),
        KindId::HostSubnet => is_unread(Allocator::Sdn),
        kind_id => reader.is_own(*kind_id),
    };
    Gaps { lines, is_essential: inventory.is_incomplete || inventory.forbidden.keys().any(is_essential) }
}

fn of_cluster(plan: &Plan<'_>, settings: &Settings) -> Vec<String> {
    let (reader, inventory) = (&settings.reader, plan.inventory);
    let has = |kind_id| inventory.listed.contains(&kind_id) || inventory.forbidden.contains_key(&kind_id);
    let mut lines = blocks(plan);
    let missing = |kind_id, what: &str, resources: &str| {
        let kind = reader.kind_of(kind_id);
        (!has(kind_id)).then(|| format!("{what}: there is no {kind} in the input; {}", add(resources)))
    };
    let or_add = |is_missing, resources| if is_missing { format!(", or {}", add(resources)) } else { String::new() };
    for kind_id in reader.own_kinds() {
        let resources = format!("{} -A", reader.kind_of(kind_id).to_lowercase());
        lines.extend(missing(kind_id, "the target's blocks", &resources));
    }
    if plan.pools.is_empty() && !plan.blocks.holdings.is_empty() {
        let cure = match plan.blocks.allocators.first() {
            Some(Allocator::Calico) => or_add(!has(KindId::CalicoPool), "ippools.crd.projectcalico.org"),
            Some(Allocator::Sdn) => or_add(!has(KindId::ClusterNetwork), "clusternetworks"),
            Some(Allocator::Cilium | Allocator::Ovn) => or_add(!has(KindId::ConfigMap), "configmaps -A"),
            Some(Allocator::Kubernetes) if !has(KindId::Pod) || !has(KindId::ConfigMap) => {
                format!(", or {}, with clustercidrs if there are any", add("pods,configmaps -n kube-system"))
            }
            _ => String::new(),
        };
        lines.push(format!("blocks outside the pools: no pool is known; give --cluster-cidr{cure}"));
    }
    if plan.services.is_empty() {
        let cure = or_add(!has(KindId::ServiceCidr), "servicecidrs");
        lines.push(format!("clashes with a Service range: none is known; give --service-cluster-ip-range{cure}"));
    }
    lines.extend(missing(KindId::Node, "nodes, and blocks whose node is gone", "nodes"));
    lines.extend(missing(KindId::Pod, "pods' addresses", "pods -A"));
    lines.extend(missing(KindId::Service, "ClusterIPs", "services -A"));
    lines.extend(missing(KindId::Event, "complaints of failed pods, blocks and routes", "events -A"));
    lines.extend(missing(
        KindId::ConfigMap,
        "the ranges of kubeadm, kube-proxy and the network plug-in",
        "configmaps -A",
    ));
    if !plan.nodes.is_empty() && plan.node_addresses().next().is_none() {
        lines.push("the nodes' own addresses: no node has one in its status".into());
    }
    let absent = plan.pods.iter().map(|(_, pod)| &*pod.node);
    let absent: BTreeSet<_> = absent.filter(|node| plan.blocks.design(node).is_none()).collect();
    if !absent.is_empty() && !plan.nodes.is_empty() {
        let nodes = subject("node", absent, ["is", "are"]);
        lines.push(format!("some pods against their nodes' blocks: {nodes} gone, or not in the input"));
    }
    let apart = plan.pods.iter().filter(|(_, pod)| plan.network(pod) != Network::Cluster).count();
    if apart > 0 {
        lines.push(format!("{} on other networks than the cluster's, except for duplicates", counted(apart, "pod")));
    }
    if inventory.has(KindId::Config) {
        lines.push("an installer's config, since the cluster's own objects say more; audit it alone".into());
    }
    for (_, ranges) in plan.expectations.iter().filter(|it| it.0 == Consumer::KubeProxy) {
        let is_open = |allocator| !leaves_services_to_kube_proxy(plan, allocator);
        if plan.blocks.holdings.iter().any(|it| is_open(it.allocator) && !ranges.cover(it.block)) {
            let (source, cidrs) = (&ranges.source, listed(&ranges.cidrs));
            lines.push(format!(
                "whether it matters that {source} {cidrs} does not cover the plug-in's blocks: kube-proxy then \
                 masquerades pods' traffic to Services, unless the plug-in does its work"
            ));
        }
    }
    for (&kind_id, resource) in &inventory.forbidden {
        lines.push(format!(
            "{} objects: this user may not run `kubectl get {resource} -A`; bind it to `kubectl create clusterrole \
             ipamcheck-{resource} --verb=list,watch --resource={resource}`",
            reader.kind_of(kind_id)
        ));
    }
    lines
}

fn add(resources: &str) -> String {
    format!("add `kubectl get {resources} -o json`")
}

/// The nodes whose blocks could not be checked.
fn blocks(plan: &Plan<'_>) -> Vec<String> {
    let why = |design: &Design<'_>| match (design.plugins.first(), design.unread) {
        (Some(plugin), Some(allocator)) => {
            let keeps = if design.trust == Trust::Doubtful { "may keep" } else { "keeps" };
            Some(format!("{plugin} {keeps} its own records, and none was read; {}", add(allocator.resources())))
        }
        (Some(plugin), None) if design.allocators.iter().all(|it| it.stores().is_empty()) => {
            Some(format!("pods get their addresses from {plugin}, which gives nodes no blocks"))
        }
        _ if design.trust == Trust::Unknown => Some(
            "their pods lie outside them, and the input does not show who hands out the addresses; add the \
             plug-in's pods and objects, or name its store with --target"
                .into(),
        ),
        _ => None,
    };
    let unchecked =
        plan.blocks.designs.iter().filter_map(|design| Some((why(design)?, design))).flat_map(|(why, design)| {
            let nodes =
                design.nodes.iter().filter(|it| design.trust == Trust::Doubtful || plan.blocks.of(it).is_empty());
            nodes.map(move |&node| (why.clone(), node))
        });
    let mut lines: Vec<_> = grouped(unchecked)
        .map(|(why, nodes)| match nodes.len() < plan.nodes.len() {
            true => format!("the blocks of {}: {why}", named("node", nodes)),
            false => format!("the nodes' blocks: {why}"),
        })
        .collect();
    if lines.is_empty() && plan.blocks.holdings.is_empty() {
        lines.push(match plan.pools.is_empty() && plan.uses_spec() {
            true => format!(
                "blocks: no node has one in spec.podCIDRs. Either the allocator is off (--allocate-node-cidrs), or pods \
                 get their addresses elsewhere, as from a cloud; {} to tell, or give another store with --target",
                add("pods,configmaps -A"),
            ),
            false => "blocks: no node has one".into(),
        });
    }
    lines
}

fn of_planned(plan: &Plan<'_>) -> Vec<String> {
    let gaps = [
        (
            plan.pools.is_empty(),
            "blocks: the config sets no pod range or turns the allocator off, so nodes get no spec.podCIDRs",
        ),
        (plan.node_addresses().next().is_none(), "clashes with the nodes' network: the config has no node's address"),
        (true, "the network plug-in's own ranges, which have to match: audit the cluster once it runs"),
    ];
    gaps.into_iter().filter(|it| it.0).map(|it| it.1.into()).collect()
}
