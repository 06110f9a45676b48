//! The checks that kube-controller-manager's allocator makes when it starts. When one fails, the whole program exits.

use std::collections::BTreeMap;

use super::grouped;
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::inventory::{KindId, Node};
use crate::audit::plan::{FLAG_POOL, Holding, Plan};
use crate::audit::plugins::{Allocator, Store};
use crate::audit::pool::{Manager, Range};
use crate::audit::statement::Authority;
use crate::audit::words::{hold, listed, subject};
use crate::model::cidr::{Cidr, Family};

const WILL_NOT_START: &str = "kube-controller-manager will not start";
/// It keeps a bit for each block of an IPv6 range, and no more than 2^16.
const MAX_IPV6_BITS: u8 = 16;

pub(super) fn of_cluster(plan: &Plan<'_>) -> Vec<Finding> {
    let flag_pool = plan.pools.iter().find(|pool| pool.name == FLAG_POOL);
    // An installer's config may be out of date, so ignore it if a flag or CNI has other ranges.
    let trusts_installer = flag_pool.is_none() && plan.uses_spec();
    let counts = |it: &&Manager| it.allocates && (trusts_installer || it.authority == Authority::Running);
    let managers: Vec<_> = plan.managers.iter().copied().filter(counts).collect();
    if let Some(pool) = flag_pool.filter(|_| managers.is_empty() && is_the_allocator(plan)) {
        // If the ranges have blocks despite invalid flags, another allocator probably assigned them.
        let mut findings = startup_errors(&pool.ranges, FLAG_POOL, &plan.nodes);
        let is_served = |range: &Range| plan.blocks.holdings.iter().any(|it| range.cidr.contains(it.block));
        let is_in_doubt = pool.ranges.iter().all(is_served);
        findings.iter_mut().for_each(|it| it.is_violation = it.kind != FindingKind::WillNotStart || !is_in_doubt);
        return findings;
    }
    let of_manager = |manager: &Manager| match flag_error(manager) {
        Some(finding) => vec![finding],
        None => startup_errors(&manager.ranges_with_masks(), &manager.source, &plan.nodes),
    };
    managers.into_iter().flat_map(of_manager).collect()
}

/// Whether kube-controller-manager can be the allocator: at most one range per family, and no ClusterCIDRs.
pub(in crate::audit) fn is_the_allocator(plan: &Plan<'_>) -> bool {
    let has_objects = plan.inventory.of(KindId::ClusterCidr).next().is_some();
    let mut pools = plan.pools.iter().filter(|it| it.allocator == Allocator::Kubernetes);
    plan.uses_spec() && !has_objects && pools.all(|pool| pool.ranges.len() == pool.families().len())
}

fn flag_error(manager: &Manager) -> Option<Finding> {
    let families: Vec<_> = manager.ranges.iter().map(|range| range.family()).collect();
    let has_family_mask = manager.mask_ipv4.or(manager.mask_ipv6).is_some();
    let (what, cure) = match (families.as_slice(), manager.services.as_slice()) {
        ([], _) => ("--allocate-node-cidrs needs a --cluster-cidr", "give it one, or turn the allocator off"),
        ([_, _], _) if manager.mask.is_some() => (
            "--node-cidr-mask-size is not allowed with two ranges",
            "use --node-cidr-mask-size-ipv4 and --node-cidr-mask-size-ipv6",
        ),
        _ if manager.mask.is_some() && has_family_mask => {
            ("--node-cidr-mask-size is not allowed beside its -ipv4 or -ipv6 form", "keep one of them")
        }
        ([Family::Ipv4], _) if manager.mask_ipv6.is_some() => {
            ("it has an IPv6 mask, but no IPv6 range", "leave the mask out")
        }
        ([Family::Ipv6], _) if manager.mask_ipv4.is_some() => {
            ("it has an IPv4 mask, but no IPv4 range", "leave the mask out")
        }
        (_, services) if has_two_of_a_family(services) => {
            ("it has two Service ranges of one family", "keep one, and add the other as a ServiceCIDR")
        }
        _ => return None,
    };
    Some(Finding::violation(FindingKind::WillNotStart, format!("{WILL_NOT_START}: {what} ({})", manager.source), cure))
}

fn has_two_of_a_family(ranges: &[Cidr]) -> bool {
    ranges.len() > 2 || matches!(ranges, [first, second] if first.family() == second.family())
}

/// Why it would not start with these ranges, in this order, among these nodes.
pub(in crate::audit) fn startup_errors(ranges: &[Range], source: &str, nodes: &BTreeMap<&str, &Node>) -> Vec<Finding> {
    let cidrs: Vec<_> = ranges.iter().map(|range| range.cidr).collect();
    if has_two_of_a_family(&cidrs) {
        let message =
            format!("{WILL_NOT_START}: it takes one range of each family, and has {} ({source})", listed(&cidrs));
        let cure = "use one range that covers them all, or a ClusterCIDR controller";
        return vec![Finding::violation(FindingKind::WillNotStart, message, cure)];
    }
    let mut findings: Vec<_> = ranges.iter().filter_map(|&range| mask_error(range, source)).collect();

    // It looks for a node's first block in the first range, and for its second in the second.
    let misplaced =
        nodes.iter().flat_map(|(&node, it)| it.blocks.iter().enumerate().map(move |(at, &block)| (node, at, block)));
    let misplaced = misplaced.filter(|&(_, at, block)| !cidrs.get(at).is_some_and(|range| range.overlaps(block)));
    let misplaced = misplaced
        .map(|(node, _, block)| (cidrs.iter().any(|range| range.overlaps(block)), Holding::in_spec(node, block)));
    for (is_in_other_range, group) in grouped(misplaced) {
        let all = listed(&cidrs);
        let finding = if is_in_other_range {
            let (wanted, found) = (cidrs[0].family(), nodes[group[0].node].blocks[0].family());
            let nodes = subject("node", group.iter().map(|it| it.node), ["is", "are"]);
            let message =
                format!("{nodes} {found} first, but the ranges {all} ({source}) are not, so {WILL_NOT_START}");
            let cure = Store::Spec.cure(&format!("put the {found} range before the {wanted} one, or for each node"));
            Finding::violation(FindingKind::FamilyOrder, message, cure)
        } else {
            let message =
                format!("{} in no pool ({all} of {source}), so {WILL_NOT_START}", hold(&group, ["lies", "lie"]));
            let cure = Store::Spec.cure("use a range that covers the blocks, or for each node");
            Finding::violation(FindingKind::OutsidePools, message, cure)
        };
        findings.push(finding.holdings(&group));
    }
    findings
}

fn mask_error(range: Range, source: &str) -> Option<Finding> {
    let Range { cidr, mask, .. } = range;
    if !range.holds_a_block() {
        let finding = super::ranges::too_small(range, source);
        return Some(Finding { message: format!("{}, so {WILL_NOT_START}", finding.message), ..finding });
    }
    (cidr.family() == Family::Ipv6 && mask - cidr.prefix() > MAX_IPV6_BITS).then(|| {
        let message = format!("{WILL_NOT_START}: the range {cidr} ({source}) has more than 65,536 blocks of /{mask}");
        let (longest, widest) = (cidr.prefix() + MAX_IPV6_BITS, mask - MAX_IPV6_BITS);
        let cure = format!("set --node-cidr-mask-size-ipv6 to {longest} or less, or narrow the range to a /{widest}");
        Finding::violation(FindingKind::WillNotStart, message, cure)
    })
}
