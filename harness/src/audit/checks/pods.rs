//! Checks pod addresses against their nodes' blocks and all other addresses.

use std::collections::BTreeSet;

use super::{Lookup, grouped};
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::inventory::{Allocator, Plugin, Pod, Pool};
use crate::audit::plan::{Holding, Named, Plan};
use crate::audit::words::{bare, holder, listed, named, subject};
use crate::model::cidr::Cidr;

/// An address, the name of the pod that has it, and the pod.
type Used<'a> = (Cidr, &'a str, &'a Pod);

pub(super) fn all(plan: &Plan<'_>) -> Vec<Finding> {
    let is_the_nodes =
        |&(address, _, pod): &Used<'_>| plan.nodes.get(&*pod.node).is_some_and(|it| it.internal.contains(&address));
    let blocks = Lookup::new(&plan.blocks.holdings, |it| it.block);
    // A pod that has its node's address is not a clash, unless the address came from a block.
    let used = plan.pod_addresses().filter(|it| blocks.around(it.0).is_some() || !is_the_nodes(it));
    let mut used: Vec<_> = used.collect();
    used.sort_unstable_by_key(|it| (it.0, it.1));
    let mut findings = [duplicates(plan, &used), outside_blocks(plan, &used, &blocks)].concat();
    // Addresses in a block are covered by that block's findings.
    used.retain(|it| blocks.around(it.0).is_none());
    findings.extend(among_other_addresses(plan, &used));
    findings
}

fn about(finding: Finding, group: &[Used<'_>]) -> Finding {
    let nodes = group.iter().map(|it| &*it.2.node).filter(|node| !node.is_empty());
    finding.objects("Pod", group.iter().map(|it| it.1)).nodes(nodes).at(group.iter().map(|it| it.0))
}

fn pods(group: &[Used<'_>], verbs: [&str; 2]) -> String {
    subject(
        "pod",
        group.iter().map(|(address, name, pod)| format!("{name} ({} on {})", bare(*address), pod.node)),
        verbs,
    )
}

fn own_blocks<'a>(plan: &'a Plan<'_>, pod: &Pod) -> &'a [Holding<'a>] {
    plan.blocks.by_node.get(&*pod.node).map_or(&[], Vec::as_slice)
}

fn is_in_own_block(plan: &Plan<'_>, &(address, _, pod): &Used<'_>) -> bool {
    own_blocks(plan, pod).iter().any(|it| it.block.contains(address))
}

/// One finding for each cause.
fn duplicates(plan: &Plan<'_>, used: &[Used<'_>]) -> Vec<Finding> {
    let cause = |group: &[Used<'_>]| match group.iter().map(|it| &it.2.node).collect::<BTreeSet<_>>().len() {
        1 => (", on one node", "the plug-in lost its record of the addresses in use there; delete the pods"),
        _ if group.iter().all(|it| is_in_own_block(plan, it)) => {
            (", because their nodes' blocks overlap", "fix the overlap, and then delete the pods")
        }
        _ => ("", "delete the pods, once each node hands out addresses of its own"),
    };
    let clashes = used.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1);
    let finding = |((cause, cure), clashes): ((&str, &str), Vec<&[Used<'_>]>)| {
        let names = named("pod", clashes[0].iter().map(|it| format!("{} (on {})", it.1, it.2.node)));
        let more = match &clashes[1..] {
            [] => String::new(),
            more => format!(", and other pods share {}", listed(more.iter().map(|it| bare(it[0].0)))),
        };
        let message = format!("{names} share the address {}{more}{cause}", bare(clashes[0][0].0));
        about(Finding::violation(FindingKind::DuplicateAddress, message, cure), &clashes.concat())
    };
    grouped(clashes.map(|group| (cause(group), group))).map(finding).collect()
}

fn outside_blocks(plan: &Plan<'_>, used: &[Used<'_>], blocks: &Lookup<'_, Holding<'_>>) -> Vec<Finding> {
    // Calico borrows addresses from other nodes' blocks, so check its pods against its pools. The same goes if the
    // blocks are unknown.
    if plan.blocks.allocators.contains(&Allocator::Calico) || plan.blocks.unread.is_some() {
        return outside_pools(plan, used, blocks);
    }
    let is_outlier = |it: &&Used<'_>| !is_in_own_block(plan, it) && !own_blocks(plan, it.2).is_empty();
    let outliers: Vec<_> = used.iter().filter(is_outlier).copied().collect();
    let Some(first) = outliers.first() else { return Vec::new() };
    let own = listed(own_blocks(plan, first.2).iter().map(|it| it.block));
    let mut message = format!(
        "{} block: that of {} is {own}",
        pods(&outliers, ["lies outside its node's", "lie outside their node's"]),
        first.2.node
    );
    if let Some(other) = blocks.around(first.0) {
        message += &format!(", and {} belongs to {}", bare(first.0), holder(other));
    }
    let is_certain = plan.plugins.contains(&Plugin::UsesSpec)
        || !plan.uses_spec()
        || used.iter().any(|it| is_in_own_block(plan, it));
    let cure = if is_certain {
        "the node hands out an earlier block or another plug-in's range: clear its /etc/cni/net.d of other files, \
         remove its old bridge and /var/lib/cni/networks, and delete the pods"
    } else {
        "no pod is in its block, so another file may come first in /etc/cni/net.d; if the plug-in has blocks of its own, \
         name them with --target"
    };
    vec![about(Finding::warning(FindingKind::PodOutsideBlock, message, cure), &outliers).violation_if(is_certain)]
}

fn outside_pools(plan: &Plan<'_>, used: &[Used<'_>], blocks: &Lookup<'_, Holding<'_>>) -> Vec<Finding> {
    let ranges: Vec<_> = plan.pools.iter().flat_map(Pool::cidrs).collect();
    let lookup = Lookup::new(&ranges, |&it| it);
    let is_outlier =
        |it: &&Used<'_>| !ranges.is_empty() && lookup.around(it.0).is_none() && blocks.around(it.0).is_none();
    let outliers: Vec<_> = used.iter().filter(is_outlier).copied().collect();
    if outliers.is_empty() {
        return Vec::new();
    }
    let message = format!("{} in no block and no pool ({})", pods(&outliers, ["lies", "lie"]), listed(&ranges));
    let cure =
        "they come from an earlier pool or another plug-in: clear /etc/cni/net.d of other files, and delete the pods";
    vec![about(Finding::violation(FindingKind::PodOutsideBlock, message, cure), &outliers)]
}

fn among_other_addresses(plan: &Plan<'_>, used: &[Used<'_>]) -> Vec<Finding> {
    let services = Lookup::new(&plan.services, |it| it.cidr);
    let in_range = |(Named { cidr, source }, group): (&Named<'_>, Vec<Used<'_>>)| {
        let message = format!("{} in the Service range {cidr} ({source})", pods(&group, ["lies", "lie"]));
        let cure = "keep the network that pods' addresses come from and the Service range apart";
        about(Finding::violation(FindingKind::PodInServiceRange, message, cure), &group)
    };
    let mut findings: Vec<_> =
        grouped(used.iter().filter_map(|&it| Some((services.around(it.0)?, it)))).map(in_range).collect();

    let cluster_ips =
        plan.cluster_ips.iter().filter(|it| services.around(it.0).is_none()).map(|it| (it.0, "Service", it.1));
    let others: Vec<_> = plan.node_addresses().map(|it| (it.0, "node", it.1)).chain(cluster_ips).collect();
    let others = Lookup::new(&others, |it| it.0);
    for (noun, group) in
        grouped(used.iter().filter_map(|&it| others.around(it.0).map(|other| (other.1, (other.2, it)))))
    {
        let (owners, group): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let message = format!("{} of {}", pods(&group, ["has the address", "have the addresses"]), named(noun, owners));
        let cure = "keep that network apart from the one that pods' addresses come from, and delete the pods";
        findings.push(about(Finding::violation(FindingKind::DuplicateAddress, message, cure), &group));
    }
    findings
}
