//! Checks node and Service addresses against ranges and each other.

use super::{Lookup, grouped, ranges};
use crate::audit::cures::confirmed_by;
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::plan::{Holding, Named, Plan};
use crate::audit::plugins::{Allocator, KUBE_OVN};
use crate::audit::statement::{Consumer, OwnAddress};
use crate::audit::words::{addressed, bare, holder, in_stores, listed, named, subject};
use crate::model::cidr::{Cidr, Family};

const HAVE_OWN_ADDRESSES: [&str; 2] = ["has its own address", "have their own addresses"];
const LIST_SERVICES: &str = "`kubectl get services -A`";

/// An address, and its owner's name.
type Owned<'a> = (Cidr, &'a str);

pub(super) fn all(plan: &Plan<'_>) -> Vec<Finding> {
    let blocks = Lookup::new(&plan.blocks.holdings, |it| it.block);
    // GKE gives a node the first IPv6 address of its own block.
    let is_first_of_own_block = |&(address, node): &Owned<'_>| {
        let mut own = plan.blocks.of(node).iter();
        address.family() == Family::Ipv6
            && own.any(|it| it.block.contains(address) && it.block.first() == address.first())
    };
    let of_nodes: Vec<_> = plan.node_addresses().filter(|it| !is_first_of_own_block(it)).collect();
    let (in_blocks, others): (Vec<_>, Vec<_>) = of_nodes.iter().partition(|it| blocks.around(it.0).is_some());
    let services = Lookup::new(&plan.services, |it| it.cidr);
    // Addresses in a known Service range are covered by that range's finding.
    let outliers: Vec<_> = plan.cluster_ips.iter().copied().filter(|it| services.around(it.0).is_none()).collect();
    [
        nodes_in_blocks(&in_blocks, &blocks),
        nodes_in_service_ranges(&of_nodes, &plan.services),
        nodes_in_pools(plan, &others, &in_blocks),
        duplicate_node_ips(plan),
        plugins_addresses(plan, &of_nodes),
        cluster_ips_in_blocks(&outliers, &blocks),
        cluster_ips_outside(plan, outliers),
        duplicate_cluster_ips(plan, &of_nodes, &services),
    ]
    .concat()
}

fn about_nodes(finding: Finding, group: &[Owned<'_>]) -> Finding {
    finding.nodes(group.iter().map(|it| it.1)).at(group.iter().map(|it| it.0))
}

fn about_services(finding: Finding, group: &[Owned<'_>]) -> Finding {
    finding.objects("Service", group.iter().map(|it| it.1)).at(group.iter().map(|it| it.0))
}

pub(super) fn nodes_in_blocks(addresses: &[Owned<'_>], blocks: &Lookup<'_, Holding<'_>>) -> Vec<Finding> {
    let finding = |(holding, group): (&Holding<'_>, Vec<Owned<'_>>)| {
        let nodes = addressed("node", &group, HAVE_OWN_ADDRESSES);
        let (block, holder, store) = (holding.block, holder(holding), in_stores(&[*holding]));
        let message =
            format!("{nodes} in the block {block} of {holder}{store}, so traffic to that network goes to pods");
        let cure = holding.store.cure("use a pod range that the nodes' network does not touch; then for each node");
        about_nodes(Finding::violation(FindingKind::NodeAddressInBlock, message, cure).holdings(&[*holding]), &group)
    };
    grouped(addresses.iter().filter_map(|&it| Some((blocks.around(it.0)?, it)))).map(finding).collect()
}

pub(in crate::audit) fn nodes_in_service_ranges(addresses: &[Owned<'_>], services: &[Named<'_>]) -> Vec<Finding> {
    let services = Lookup::new(services, |it| it.cidr);
    let finding = |(Named { cidr, source }, group): (&Named<'_>, Vec<Owned<'_>>)| {
        let nodes = addressed("node", &group, HAVE_OWN_ADDRESSES);
        let message = format!("{nodes} in the Service range {cidr} ({source}), where a Service can take it over");
        let cure = "use a Service range that the nodes' network does not touch";
        about_nodes(Finding::violation(FindingKind::NodeAddressInServiceRange, message, cure), &group)
    };
    grouped(addresses.iter().filter_map(|&it| Some((services.around(it.0)?, it)))).map(finding).collect()
}

/// Skips ranges in which a block was already reported.
fn nodes_in_pools(plan: &Plan<'_>, addresses: &[Owned<'_>], in_blocks: &[Owned<'_>]) -> Vec<Finding> {
    let pools: Vec<_> =
        plan.pools.iter().flat_map(|pool| pool.ranges.iter().map(move |&range| (range, pool))).collect();
    let flannel = plan.expectations.iter().filter(|it| it.0 == Consumer::Flannel && plan.uses_spec());
    let flannel: Vec<_> = flannel.flat_map(|it| Named::all(it.1)).collect();
    let (pools, reserved) = (Lookup::new(&pools, |it| it.0.cidr), Lookup::new(&plan.reserved, |it| it.cidr));
    let range_of = |address: Cidr| {
        let pool = pools
            .all_around(address)
            .find(|(range, pool)| !pool.excludes(address) && ranges::is_in_reach(plan, pool, *range, address));
        let pool = pool
            .filter(|_| reserved.around(address).is_none())
            .map(|(it, pool)| Named { cidr: it.cidr, source: &pool.name });
        pool.or_else(|| flannel.iter().copied().find(|it| it.cidr.contains(address)))
    };
    let groups = grouped(addresses.iter().filter_map(|&it| Some((range_of(it.0)?, it))));
    let groups = groups.filter(|(range, _)| !in_blocks.iter().any(|it| range.cidr.contains(it.0)));
    groups.map(|(range, group)| nodes_in_range(range, &group)).collect()
}

pub(in crate::audit) fn nodes_in_range(Named { cidr, source }: Named<'_>, group: &[Owned<'_>]) -> Finding {
    let nodes = addressed("node", group, HAVE_OWN_ADDRESSES);
    let message = format!("{nodes} in the pod range {cidr} ({source}), where a future block can cover it");
    let cure = "use a pod range that the nodes' network does not touch";
    about_nodes(Finding::warning(FindingKind::NodeAddressInPool, message, cure), group)
}

/// Nodes behind one gateway share its external address, which does no harm.
fn duplicate_node_ips(plan: &Plan<'_>) -> Vec<Finding> {
    let all = plan.nodes.iter().flat_map(|(&name, node)| node.internal.iter().map(move |&address| (address, name)));
    let finding = |(address, nodes): (Cidr, Vec<&str>)| {
        let message = format!("{} have the same InternalIP {}", named("node", &nodes), bare(address));
        // A cloud gives the address of a machine that is gone to the next one.
        let is_guess = nodes.iter().filter(|it| !plan.nodes[*it].is_silent).count() < 2;
        let cure = match is_guess {
            true => "one has stopped reporting, so its machine may be gone: see `kubectl get nodes -o wide`",
            false => "give each kubelet its own --node-ip",
        };
        Finding::violation(FindingKind::DuplicateAddress, message, cure).nodes(nodes).at([address]).guess_if(is_guess)
    };
    grouped(all).filter(|(_, nodes)| nodes.len() > 1).map(finding).collect()
}

/// The addresses that plug-ins take on each node, against each other, the nodes' and another plug-in's pools.
fn plugins_addresses(plan: &Plan<'_>, of_nodes: &[Owned<'_>]) -> Vec<Finding> {
    // Cilium can be given one link-local address for all nodes.
    let link_local: Vec<Cidr> = ["169.254.0.0/16", "fe80::/10"].iter().filter_map(|it| it.parse().ok()).collect();
    let of_nodes = Lookup::new(of_nodes, |it| it.0);
    let describe = |it: &OwnAddress| format!("{}'s {} of node {}", it.plugin, it.name, it.node);
    let (mut findings, mut exposed) = (Vec::new(), Vec::new());
    for group in plan.own_addresses.chunk_by(|a, b| a.address == b.address) {
        let (address, first) = (group[0].address, group[0]);
        let host = of_nodes.around(address).map(|it| it.1).filter(|&node| node != &*first.node);
        if (group.len() > 1 || host.is_some()) && !link_local.iter().any(|it| it.contains(address)) {
            let owners = group.iter().map(|it| describe(it)).chain(host.map(|it| format!("the address of node {it}")));
            let message = format!("{} is in use twice, as {}", bare(address), listed(owners));
            let cure = "fix any overlap of their ranges, and restart the plug-in's pod on those nodes";
            let finding = Finding::violation(FindingKind::DuplicateAddress, message, cure);
            findings.push(finding.nodes(group.iter().map(|it| &*it.node).chain(host)).at([address]));
        }
        let mut pools = plan.pools.iter().filter(|it| it.allocator == Allocator::KubeOvn && first.plugin != KUBE_OVN);
        let pool = pools.find(|it| it.cidrs().any(|range| range.contains(address)) && !it.excludes(address));
        exposed.extend(pool.map(|pool| ((&pool.name, first.plugin), (address, &*first.node))));
    }
    findings.extend(grouped(exposed).map(|((pool, plugin), group)| {
        let nodes = addressed("node", &group, ["has", "have"]);
        let message = format!("{nodes} an address of {plugin}'s own in {pool}, which can give it to a pod");
        let cure = format!("keep the range that {plugin} takes it from apart from that one");
        about_nodes(Finding::warning(FindingKind::NodeAddressInPool, message, cure), &group)
    }));
    findings
}

fn cluster_ips_in_blocks(addresses: &[Owned<'_>], blocks: &Lookup<'_, Holding<'_>>) -> Vec<Finding> {
    let finding = |(holding, group): (&Holding<'_>, Vec<Owned<'_>>)| {
        let services = addressed("Service", &group, ["has its ClusterIP", "have their ClusterIPs"]);
        let message = format!("{services} in the block {} of {}", holding.block, holder(holding));
        let cure = holding.store.cure("keep the pod ranges and the Service range apart; then for that node");
        about_services(Finding::violation(FindingKind::ClusterIpInBlock, message, cure).holdings(&[*holding]), &group)
    };
    grouped(addresses.iter().filter_map(|&it| Some((blocks.around(it.0)?, it)))).map(finding).collect()
}

fn cluster_ips_outside(plan: &Plan<'_>, mut outliers: Vec<Owned<'_>>) -> Vec<Finding> {
    outliers.retain(|(address, _)| plan.services.iter().any(|it| it.cidr.family() == address.family()));
    // The API server reads a random offset of 64 bits as a signed number.
    let is_negative_offset = |address: Cidr| {
        let mut ranges =
            plan.services.iter().filter(|it| it.cidr.host_bits() >= 64 && address.family() == Family::Ipv6);
        ranges.any(|it| it.cidr.first().checked_sub(address.first()).is_some_and(|below| below <= 1 << 63))
    };
    let finding = |(is_bug, group): (bool, Vec<Owned<'_>>)| {
        let (services, ranges) =
            (addressed("Service", &group, ["lies", "lie"]), listed(plan.services.iter().map(|it| it.cidr)));
        let (cause, cure) = match is_bug {
            true => (
                ", but just below a /64, where kube-apiserver puts half of its addresses (kubernetes#134193)",
                confirmed_by(
                    LIST_SERVICES,
                    "upgrade an API server that is older than 1.34.8, or use a range of /65 or narrower, and recreate them",
                ),
            ),
            false => {
                ("", "the range may have changed: see `kubectl get servicecidrs`, and add one for the old range".into())
            }
        };
        let message = format!("{services} in no Service range ({ranges}){cause}");
        about_services(Finding::violation(FindingKind::ClusterIpOutsideRanges, message, cure), &group)
    };
    grouped(outliers.into_iter().map(|it| (is_negative_offset(it.0), it))).map(finding).collect()
}

fn duplicate_cluster_ips(plan: &Plan<'_>, of_nodes: &[Owned<'_>], services: &Lookup<'_, Named<'_>>) -> Vec<Finding> {
    let (of_nodes, mut findings) = (Lookup::new(of_nodes, |it| it.0), Vec::new());
    for group in plan.cluster_ips.chunk_by(|a, b| a.0 == b.0) {
        let (address, names) = (group[0].0, || group.iter().map(|it| it.1));
        let node = of_nodes.around(address).filter(|_| services.around(address).is_none()).map(|it| it.1);
        let message = match node {
            Some(node) => {
                format!("{} the address {} of node {node}", subject("Service", names(), ["has", "have"]), bare(address))
            }
            None if group.len() > 1 => {
                format!("{} have the same ClusterIP {}", named("Service", names()), bare(address))
            }
            None => continue,
        };
        let cure = confirmed_by(LIST_SERVICES, "recreate the Service with another ClusterIP");
        let finding = Finding::violation(FindingKind::DuplicateAddress, message, cure);
        findings.push(about_services(finding.nodes(node), group));
    }
    findings
}
