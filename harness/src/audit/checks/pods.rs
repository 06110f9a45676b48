//! Checks pod addresses against their nodes' blocks and all other addresses.

use std::collections::BTreeSet;

use super::{Lookup, grouped};
use crate::audit::cures::{LIST_PODS, confirmed_by};
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::inventory::{Network, Pod};
use crate::audit::plan::{Holding, Named, Plan, Trust};
use crate::audit::plugins::RUNTIME_BRIDGES;
use crate::audit::pool::Pool;
use crate::audit::usage::{covers, outermost};
use crate::audit::words::{bare, holder, listed, named, subject};
use crate::model::cidr::Cidr;

/// An address, the name of the pod that has it, and the pod.
type Used<'a> = (&'a Cidr, &'a str, &'a Pod);

const LIST_CONFIGS: &str = "`ls /etc/cni/net.d` and `ip address` on the node";

/// Where an address lies that should have been in its node's block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    OtherBlock,
    Pool,
    RuntimeBridge,
    Elsewhere,
}

/// The findings, and what could not be judged.
pub(super) fn all(plan: &Plan<'_>) -> (Vec<Finding>, Option<String>) {
    let blocks = Lookup::new(&plan.blocks.holdings, |it| it.block);
    let node = |pod: &Pod| plan.nodes.get(&*pod.node);
    let mut used: Vec<_> = plan.pod_addresses().collect();
    used.sort_unstable_by_key(|it| (it.0, plan.network(it.2), it.1));
    let clashes: Vec<Vec<_>> = (used.chunk_by(|a, b| a.0 == b.0 && plan.network(a.2) == plan.network(b.2)))
        .filter(|group| group.len() > 1)
        .map(|group| {
            // Neither is a clash: a pod that has its node's address, nor what a lost node last reported.
            let is_the_nodes = |it: &Used<'_>| node(it.2).is_some_and(|node| node.internal.contains(it.0));
            let is_stale = |it: &Used<'_>| node(it.2).is_some_and(|it| it.is_silent) && !is_in_own_block(plan, it);
            let counts = |it: &&Used<'_>| !is_stale(it) && (!is_the_nodes(it) || blocks.around(*it.0).is_some());
            let mut group: Vec<_> = group.iter().filter(counts).copied().collect();
            // While a virtual machine migrates, both of its pods have its address.
            let machine =
                |name: &str| Some(name.rsplit_once('-')?.0.to_owned()).filter(|it| it.contains("/virt-launcher-"));
            group.dedup_by(|a, b| machine(a.1).is_some() && machine(a.1) == machine(b.1));
            group
        })
        .filter(|group: &Vec<_>| group.len() > 1)
        .collect();

    used.retain(|it| plan.network(it.2) == Network::Cluster);
    let mut findings = [duplicates(plan, &clashes), with_plugins_addresses(plan, &used)].concat();
    used.retain(|it| !is_in_own_block(plan, it) && node(it.2).is_none_or(|node| !node.internal.contains(it.0)));
    let (outside, unjudged) = outside_blocks(plan, &used, &blocks, &clashes);
    findings.extend(outside);
    // Addresses in a block are covered by that block's findings.
    used.retain(|it| blocks.around(*it.0).is_none());
    findings.extend(among_other_addresses(plan, &used));
    let gap = |pods| format!("why {pods} block: the input does not show which plug-in gave such an address");
    (
        findings,
        (!unjudged.is_empty()).then(|| gap(pods(&unjudged, ["lies outside its node's", "lie outside their node's"]))),
    )
}

fn about(finding: Finding, group: &[Used<'_>]) -> Finding {
    let nodes = group.iter().map(|it| &*it.2.node).filter(|node| !node.is_empty());
    finding.objects("Pod", group.iter().map(|it| it.1)).nodes(nodes).at(group.iter().map(|it| *it.0))
}

fn pods(group: &[Used<'_>], verbs: [&str; 2]) -> String {
    subject(
        "pod",
        group.iter().map(|(address, name, pod)| format!("{name} ({} on {})", bare(**address), pod.node)),
        verbs,
    )
}

fn is_in_own_block(plan: &Plan<'_>, &(&address, _, pod): &Used<'_>) -> bool {
    plan.blocks.of(&pod.node).iter().any(|it| it.block.contains(address))
}

/// One finding for each cause.
fn duplicates(plan: &Plan<'_>, clashes: &[Vec<Used<'_>>]) -> Vec<Finding> {
    let cause = |group: &[Used<'_>]| match group.iter().map(|it| &it.2.node).collect::<BTreeSet<_>>().len() {
        1 => (", on one node", "delete the pods; the plug-in may have lost its record of the addresses in use there"),
        _ if group.iter().all(|it| is_in_own_block(plan, it)) => {
            (", because their nodes' blocks overlap", "fix the overlap, and delete the pods")
        }
        _ => ("", "delete the pods, once each node hands out addresses of its own"),
    };
    let finding = |((cause, cure), clashes): ((&str, &str), Vec<&[Used<'_>]>)| {
        let names = named("pod", clashes[0].iter().map(|it| format!("{} (on {})", it.1, it.2.node)));
        let more = match &clashes[1..] {
            [] => String::new(),
            more => format!(", and other pods share {}", listed(more.iter().map(|it| bare(*it[0].0)))),
        };
        let message = format!("{names} share the address {}{more}{cause}", bare(*clashes[0][0].0));
        about(
            Finding::violation(FindingKind::DuplicateAddress, message, confirmed_by(LIST_PODS, cure)),
            &clashes.concat(),
        )
    };
    grouped(clashes.iter().map(|group| (cause(group), group.as_slice()))).map(finding).collect()
}

/// `used` is sorted.
fn with_plugins_addresses(plan: &Plan<'_>, used: &[Used<'_>]) -> Vec<Finding> {
    let clashes = plan.own_addresses.iter().flat_map(|own| {
        let same = used[used.partition_point(|it| *it.0 < own.address)..].iter().take_while(|it| *it.0 == own.address);
        same.map(|&it| ((own.plugin, own.name), (&*own.node, it)))
    });
    let finding = |((plugin, name), group): ((&str, &str), Vec<(&str, Used<'_>)>)| {
        let (owners, group): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let message = format!("{} {plugin}'s {name} of {}", pods(&group, ["has", "have"]), named("node", &owners));
        let cure = format!("keep the range that {plugin} takes that from apart from the pods', and delete the pods");
        let cure = confirmed_by(&format!("{LIST_PODS} and `ip address` on the node"), &cure);
        about(Finding::violation(FindingKind::DuplicateAddress, message, cure), &group).nodes(owners)
    };
    grouped(clashes).map(finding).collect()
}

/// `outliers` lie in no block of their own nodes. The better a node's design is known, the less must speak against them.
fn outside_blocks<'a>(
    plan: &Plan<'_>,
    outliers: &[Used<'a>],
    blocks: &Lookup<'_, Holding<'_>>,
    clashes: &[Vec<Used<'_>>],
) -> (Vec<Finding>, Vec<Used<'a>>) {
    let ranges = outermost(plan.pools.iter().flat_map(Pool::cidrs));
    let bridges = outermost(RUNTIME_BRIDGES.iter().filter_map(|it| it.parse().ok()));
    let (mut judged, mut unjudged) = (Vec::new(), Vec::new());
    for &outlier in outliers {
        let (&address, _, pod) = outlier;
        let Some(design) = plan.blocks.design(&pod.node).filter(|it| it.trust > Trust::Unknown) else { continue };
        let place = match blocks.around(address) {
            Some(_) => Place::OtherBlock,
            None if covers(&ranges, address) => Place::Pool,
            None if covers(&bridges, address) => Place::RuntimeBridge,
            None => Place::Elsewhere,
        };
        // Without its node's blocks, or where it may borrow from others, a pod is held only to the pools.
        let is_shared = design.unread.is_some() || design.allocators.iter().any(|it| it.shares_pools());
        let is_own = |it: &Pool| design.allocators.contains(&it.allocator) || design.unread == Some(it.allocator);
        let is_excused = match is_shared {
            true => place <= Place::Pool || !plan.pools.iter().any(is_own),
            false => plan.blocks.of(&pod.node).iter().all(|it| it.block.family() != address.family()),
        };
        let is_clash = || clashes.binary_search_by_key(&address, |group| *group[0].0).is_ok();
        let is_proven = match (design.trust, place) {
            _ if is_excused => continue,
            (Trust::Known, _) | (Trust::Likely, Place::OtherBlock) => true,
            (Trust::Configured, Place::OtherBlock | Place::RuntimeBridge) => true,
            (_, Place::OtherBlock) if is_clash() => true,
            (Trust::Configured, _) | (Trust::Likely, Place::Pool) | (_, Place::RuntimeBridge) => false,
            _ => {
                unjudged.push(outlier);
                continue;
            }
        };
        judged.push(((!is_proven, is_shared, place == Place::RuntimeBridge), outlier));
    }
    let finding = |((is_guess, is_shared, is_bridge), group): ((bool, bool, bool), Vec<Used<'_>>)| {
        let (&address, _, first) = group[0];
        let mut message = if is_shared {
            format!("{} in no block and no pool ({})", pods(&group, ["lies", "lie"]), listed(&ranges))
        } else {
            let pods = pods(&group, ["lies outside its node's", "lie outside their node's"]);
            let own = listed(plan.blocks.of(&first.node).iter().map(|it| it.block));
            format!("{pods} block: that of {} is {own}", first.node)
        };
        if let Some(other) = blocks.around(address) {
            message += &format!(", and {} belongs to {}", bare(address), holder(other));
        } else if is_bridge {
            message += &format!(", and {} is in the range of a container runtime's own bridge", bare(address));
        }
        let cure = match (is_guess, is_bridge) {
            (true, _) => format!("they may come from an earlier block or from another plug-in: look at {LIST_CONFIGS}"),
            (false, true) => {
                confirmed_by(LIST_CONFIGS, "move the runtime's own file out of that folder, and delete the pods")
            }
            (false, false) => confirmed_by(
                LIST_CONFIGS,
                "if another plug-in's file comes first there, move it away; if the bridge has an earlier block, drain \
                 the node, delete the bridge and restart the plug-in's pod. Delete the pods last",
            ),
        };
        about(Finding::violation(FindingKind::PodOutsideBlock, message, cure), &group).guess_if(is_guess)
    };
    (grouped(judged).map(finding).collect(), unjudged)
}

fn among_other_addresses(plan: &Plan<'_>, used: &[Used<'_>]) -> Vec<Finding> {
    let services = Lookup::new(&plan.services, |it| it.cidr);
    let in_range = |(Named { cidr, source }, group): (&Named<'_>, Vec<Used<'_>>)| {
        let message = format!("{} in the Service range {cidr} ({source})", pods(&group, ["lies", "lie"]));
        let cure = "keep the network that pods' addresses come from and the Service range apart";
        about(Finding::violation(FindingKind::PodInServiceRange, message, cure), &group)
    };
    let mut findings: Vec<_> =
        grouped(used.iter().filter_map(|&it| Some((services.around(*it.0)?, it)))).map(in_range).collect();

    let cluster_ips =
        plan.cluster_ips.iter().filter(|it| services.around(it.0).is_none()).map(|it| (it.0, "Service", it.1));
    let others: Vec<_> = plan.node_addresses().map(|it| (it.0, "node", it.1)).chain(cluster_ips).collect();
    let others = Lookup::new(&others, |it| it.0);
    for (noun, group) in
        grouped(used.iter().filter_map(|&it| others.around(*it.0).map(|other| (other.1, (other.2, it)))))
    {
        let (owners, group): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let message = format!("{} of {}", pods(&group, ["has the address", "have the addresses"]), named(noun, owners));
        let cure = "keep that network apart from the one that pods' addresses come from, and delete the pods";
        findings.push(about(
            Finding::violation(FindingKind::DuplicateAddress, message, confirmed_by(LIST_PODS, cure)),
            &group,
        ));
    }
    findings
}
