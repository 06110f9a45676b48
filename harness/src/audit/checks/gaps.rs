//! What could not be checked, why, and the command that would add it.

use std::collections::BTreeSet;

use crate::audit::Settings;
use crate::audit::inventory::{Allocator, Consumer, KindId, Plugin};
use crate::audit::plan::Plan;
use crate::audit::words::{listed, subject};

const CILIUM: &str = "ciliumnodes";
const CALICO: &str = "blockaffinities.crd.projectcalico.org,ippools.crd.projectcalico.org";

pub(in crate::audit) struct Gaps {
    pub lines: Vec<String>,
    /// Whether a forbidden list makes a clean result meaningless.
    pub is_essential: bool,
}

pub(in crate::audit) fn of(plan: &Plan<'_>, settings: &Settings) -> Gaps {
    let (reader, inventory) = (&settings.reader, plan.inventory);
    let has = |kind_id| inventory.listed.contains(&kind_id) || inventory.forbidden.contains_key(&kind_id);
    let mut lines = Vec::from_iter(blocks(plan));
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
    lines.extend(missing(
        KindId::ConfigMap,
        "the ranges of kubeadm, kube-proxy and the network plug-in",
        "configmaps -A",
    ));
    if !plan.nodes.is_empty() && plan.node_addresses().next().is_none() {
        lines.push("the nodes' own addresses: no node has one in its status".into());
    }
    let absent = plan.pods.iter().map(|(_, pod)| &*pod.node).filter(|node| !plan.blocks.by_node.contains_key(node));
    let absent: BTreeSet<_> = absent.filter(|node| !plan.nodes.contains_key(node)).collect();
    if !absent.is_empty() && !plan.nodes.is_empty() {
        let nodes = subject("node", absent, ["is", "are"]);
        lines.push(format!("some pods against their nodes' blocks: {nodes} gone, or not in the input"));
    }
    for (_, ranges) in plan.expectations.iter().filter(|it| it.0 == Consumer::KubeProxy && !plan.uses_spec()) {
        if plan.blocks.holdings.iter().any(|it| !ranges.cover(it.block)) {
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
    lines.extend(plan.unreadable.iter().map(|what| format!("{what}: the value is redacted or malformed")));
    if !inventory.bad_files.is_empty() {
        lines.push(format!("files that could not be read: {}", listed(&inventory.bad_files)));
    }
    let is_essential = |kind_id: &KindId| match kind_id {
        KindId::ClusterCidr => plan.pools.is_empty(),
        KindId::ServiceCidr => plan.services.is_empty(),
        KindId::CiliumNode | KindId::BlockAffinity => !plan.uses_spec() || plan.blocks.unread.is_some(),
        kind_id => reader.is_own(*kind_id),
    };
    Gaps { lines, is_essential: inventory.forbidden.keys().any(is_essential) }
}

fn add(resources: &str) -> String {
    format!("add `kubectl get {resources} -o json`")
}

fn blocks(plan: &Plan<'_>) -> Option<String> {
    let may = if plan.uses_spec() && !plan.blocks.holdings.is_empty() { "may keep" } else { "keeps" };
    Some(match plan.blocks.unread {
        Some(Plugin::Cilium) => {
            format!("Cilium's blocks: it {may} them in CiliumNodes, and none was read; {}", add(CILIUM))
        }
        Some(Plugin::Calico) => {
            format!("Calico's blocks: it {may} them in BlockAffinities, and none was read; {}", add(CALICO))
        }
        Some(Plugin::Blockless(name)) => {
            format!("blocks: pods get their addresses from {name}, which gives nodes no blocks")
        }
        Some(_) => "ovn-kubernetes' blocks: no node has the annotation k8s.ovn.org/node-subnets".into(),
        None if plan.blocks.holdings.is_empty() && plan.pools.is_empty() && plan.uses_spec() => format!(
            "blocks: no node has one in spec.podCIDRs. Either the allocator is off (--allocate-node-cidrs), or pods get \
             their addresses elsewhere, as from a cloud; for Cilium {}, for Calico {}, and for another store give --target",
            add(CILIUM),
            add(CALICO)
        ),
        None if plan.blocks.holdings.is_empty() => "blocks: no node has one".into(),
        None => return None,
    })
}
