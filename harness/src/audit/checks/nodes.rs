//! Checks each node's IP families, their order, and the room for its pods.

use std::collections::HashSet;

use super::{Lookup, grouped};
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::plan::{Holding, Plan};
use crate::audit::plugins::Allocator;
use crate::audit::words::{listed, named, subject};
use crate::model::cidr::Family;

pub(super) fn all(plan: &Plan<'_>, startup_errors: &[Finding]) -> Vec<Finding> {
    let is_reported = startup_errors.iter().any(|it| it.kind == FindingKind::FamilyOrder);
    let mut findings = [missing_families(plan), too_many_pods(plan)].concat();
    findings.extend(mixed_orders(plan).filter(|_| !is_reported));
    findings
}

/// The nodes that will get no more blocks than they have, in the order of their names.
fn served<'a>(plan: &'a Plan<'_>) -> impl Iterator<Item = (&'a str, &'a [Holding<'a>])> {
    let blocks = plan.nodes.keys().map(|&name| (name, plan.blocks.of(name))).filter(|it| !it.1.is_empty());
    blocks.filter(|(_, holdings)| holdings.iter().all(|it| plan.has_fixed_blocks(it.allocator) && !it.is_doubtful))
}

fn missing_families(plan: &Plan<'_>) -> Vec<Finding> {
    let ranges = plan.pool_ranges();
    let ranges = Lookup::new(&ranges, |it| it.0);
    let is_dual = |holdings: &[Holding<'_>]| holdings.iter().any(|it| it.block.family() != holdings[0].block.family());
    let dual = served(plan).filter(|it| plan.pools.is_empty() && is_dual(it.1));
    let dual: HashSet<_> = dual.map(|(_, holdings)| holdings[0].allocator).collect();
    let lacking = served(plan).filter(|(_, holdings)| !is_dual(holdings)).filter_map(|(_, holdings)| {
        let holding = holdings[0];
        let missing = if holding.block.family() == Family::Ipv4 { Family::Ipv6 } else { Family::Ipv4 };
        let mut pools =
            ranges.all_around(holding.block).map(|it| it.1).filter(|it| it.allocator == holding.allocator).peekable();
        let cause = match pools.peek().copied() {
            Some(pool) if pools.all(|it| it.families().contains(&missing)) => {
                (format!("pool {} is", pool.name), !pool.is_object)
            }
            None if dual.contains(&holding.allocator) => ("other nodes are".into(), false),
            _ => return None,
        };
        Some(((missing, cause), holding))
    });
    let finding = |((missing, (cause, is_certain)), group): ((Family, (String, bool)), Vec<Holding<'_>>)| {
        let nodes = subject("node", group.iter().map(|it| it.node), ["has", "have"]);
        let message = format!("{nodes} no {missing} block, though {cause} dual-stack: a node never gets a block added");
        let cure = match is_certain {
            true => group[0].store.cure("for each node"),
            false => "that may be meant; if not, such a node gets both only by joining again".into(),
        };
        Finding::violation(FindingKind::MissingFamily, message, cure).holdings(&group).guess_if(!is_certain)
    };
    grouped(lacking).map(finding).collect()
}

fn mixed_orders(plan: &Plan<'_>) -> Option<Finding> {
    let dual = plan.nodes.iter().filter(|(_, node)| node.blocks.len() > 1 && plan.uses_spec());
    let mut orders: Vec<_> = grouped(dual.map(|(&name, node)| (node.blocks[0].family(), name))).collect();
    orders.sort_by_key(|(_, nodes)| nodes.len());
    let [(odd, few), (usual, many)] = orders.as_slice() else { return None };
    let message = format!(
        "{} {odd} first, and {} {usual} first: kube-controller-manager's allocator starts with neither order of ranges",
        subject("node", few, ["is", "are"]),
        named("node", many),
    );
    let cure = format!("another allocator may not mind; otherwise each {odd}-first node has to join again");
    Some(Finding::warning(FindingKind::FamilyOrder, message, cure).nodes(few.iter().copied()).guess_if(true))
}

/// All but the first and the last address. A gateway takes one more, but some of a node's pods use the host's network.
pub(in crate::audit) fn room_for_pods(family: Family, mask: u8) -> u128 {
    2u128.saturating_pow(family.bits().saturating_sub(mask).into()).saturating_sub(2)
}

/// The mask of the smallest block that holds this many pods.
pub(in crate::audit) fn mask_for(family: Family, pods: u32) -> u8 {
    (0..=family.bits()).rfind(|&mask| room_for_pods(family, mask) >= pods.into()).unwrap_or(0)
}

/// A violation once a node has run out.
fn too_many_pods(plan: &Plan<'_>) -> Vec<Finding> {
    let mut crowded = Vec::new();
    for (name, holdings) in served(plan) {
        let Some(pods) = plan.nodes[name].max_pods else { continue };
        for blocks in holdings.chunk_by(|a, b| a.block.family() == b.block.family()) {
            let (family, mask) = (blocks[0].block.family(), blocks[0].block.prefix());
            let room = blocks.iter().map(|it| room_for_pods(family, it.block.prefix())).fold(0, u128::saturating_add);
            if room < pods.into() {
                crowded.push(((family, mask, room, pods), blocks[0]));
            }
        }
    }
    if crowded.is_empty() {
        return Vec::new();
    }
    let running = plan.pod_counts();
    let finding = |((family, mask, room, pods), group): ((Family, u8, u128, u32), Vec<Holding<'_>>)| {
        let nodes = subject("node", group.iter().map(|it| it.node), ["allows", "allow"]);
        let mut message = format!("{nodes} {pods} pods, which do not fit in a /{mask} of {room} addresses");
        let full: Vec<_> =
            group.iter().filter(|it| running.get(it.node).is_some_and(|count| count + 1 >= room)).collect();
        if !full.is_empty() {
            message += &format!("; there is none left on {}", listed(full.iter().map(|it| it.node)));
        }
        let setting = if group[0].allocator == Allocator::Kubernetes { " (--node-cidr-mask-size)" } else { "" };
        let needed = mask_for(family, pods);
        let lead = format!("lower the kubelet's maxPods, or make blocks /{needed}{setting} and for each node");
        let cure = group[0].store.cure(&lead);
        Finding::warning(FindingKind::PodsDoNotFit, message, cure).holdings(&group).violation_if(!full.is_empty())
    };
    grouped(crowded).map(finding).collect()
}
