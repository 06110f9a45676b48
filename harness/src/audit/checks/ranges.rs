//! Checks ranges against each other.

use super::{Lookup, grouped};
use crate::audit::cures::stale_copies;
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::plan::{Named, Plan};
use crate::audit::plugins::Allocator;
use crate::audit::pool::{Manager, MaskSource, Pool, Range};
use crate::audit::statement::Consumer;
use crate::audit::words::listed;
use crate::model::cidr::Cidr;

pub(super) fn all(plan: &Plan<'_>, startup_errors: &[Finding]) -> Vec<Finding> {
    let invalid = plan.invalid_pools.iter().map(|(name, flaw)| {
        let cure = "correct its annotation, or add a correct pool beside it, since its spec cannot be changed";
        Finding::warning(FindingKind::InvalidPool, format!("pool {name} can serve no node: {flaw}"), cure)
    });
    [
        of_pools(&plan.pools, &plan.services, startup_errors),
        service_ranges_in_pools(plan, &plan.pools, &plan.services),
        pools_that_overlap(&plan.pools),
        pod_ranges_that_disagree(plan),
        service_ranges_that_disagree(plan),
        invalid.collect(),
    ]
    .concat()
}

/// The ranges that can serve no node at all.
pub(in crate::audit) fn of_pools(pools: &[Pool], services: &[Named<'_>], startup_errors: &[Finding]) -> Vec<Finding> {
    let (services, mut findings) = (Lookup::new(services, |it| it.cidr), Vec::new());
    for (pool, &range) in
        pools.iter().filter(|it| !it.closed).flat_map(|it| it.ranges.iter().map(move |range| (it, range)))
    {
        let is_reported =
            startup_errors.iter().any(|it| it.kind == FindingKind::RangeTooSmall && it.places == [range.cidr]);
        if !range.holds_a_block() && !is_reported {
            findings.push(too_small(range, &pool.name));
        }
        if let Some(Named { cidr, source }) = services.around(range.cidr) {
            let message = format!(
                "the range {} ({}) lies in the Service range {cidr} ({source}), so pods cannot use it",
                range.cidr, pool.name
            );
            let cure = "choose a pod range outside the Service range";
            findings.push(Finding::violation(FindingKind::PoolInServiceRange, message, cure).at([range.cidr]));
        }
    }
    findings
}

pub(super) fn too_small(Range { cidr, mask, mask_source }: Range, source: &str) -> Finding {
    let default = if mask_source == MaskSource::Default { "the default " } else { "" };
    let message = format!("the range {cidr} ({source}) cannot hold a block of {default}/{mask}");
    let (shortest, longest) = (cidr.prefix(), cidr.family().bits());
    let flag = format!("--node-cidr-mask-size-{}", cidr.family()).to_lowercase();
    let cure = format!("use a wider range, or a mask ({flag}) between {shortest} and {longest}");
    Finding::violation(FindingKind::RangeTooSmall, message, cure).at([cidr])
}

/// Whether an allocator may soon hand out this part of a range. Cilium's default range covers most private networks,
/// and it starts at the beginning.
pub(super) fn is_in_reach(plan: &Plan<'_>, pool: &Pool, range: Range, part: Cidr) -> bool {
    const SPARE_NODES: usize = 16;
    let is_default = pool.allocator == Allocator::Cilium && range.cidr.prefix() <= 8 && range.holds_a_block();
    let blocks_before = || (part.first() - range.cidr.first()).checked_shr((part.family().bits() - range.mask).into());
    !pool.closed && (!is_default || blocks_before() < Some((2 * plan.nodes.len() + SPARE_NODES) as u128))
}

/// kube-controller-manager leaves out the Service ranges of its flag, and a ClusterCIDR controller all. The allocators of
/// network plug-ins do not know of them.
pub(in crate::audit) fn service_ranges_in_pools(
    plan: &Plan<'_>,
    pools: &[Pool],
    services: &[Named<'_>],
) -> Vec<Finding> {
    let is_left_out = |pool: &Pool, cidr| match pool.allocator {
        Allocator::Kubernetes | Allocator::Own => {
            let mut managers = plan.managers.iter().filter(|it| it.source == pool.name);
            managers.all(|manager| manager.services.iter().any(|range| range.contains(cidr)))
        }
        _ => false,
    };
    let mut findings = Vec::new();
    for pool in pools {
        for (&range, services) in pool.ranges.iter().flat_map(|range| services.iter().map(move |it| (range, it))) {
            let Named { cidr, source } = *services;
            if range.cidr != cidr
                && range.cidr.contains(cidr)
                && !is_left_out(pool, cidr)
                && is_in_reach(plan, pool, range, cidr)
            {
                let message = format!(
                    "the Service range {cidr} ({source}) lies in {} ({}), and can be given to a node",
                    range.cidr, pool.name
                );
                let cure = match pool.allocator {
                    Allocator::Kubernetes => "give kube-controller-manager the range as --service-cluster-ip-range",
                    Allocator::Calico => "keep Calico out of it with an IPReservation",
                    Allocator::KubeOvn => "add it to the Subnet's excludeIps",
                    _ => "keep the pool and the Service range apart",
                };
                findings.push(Finding::warning(FindingKind::ServiceRangeInPool, message, cure).at([cidr]));
            }
        }
    }
    findings
}

/// Pools of `spec.podCIDRs` may overlap, as ClusterCIDRs are meant to.
fn pools_that_overlap(pools: &[Pool]) -> Vec<Finding> {
    let pools = pools.iter().filter(|it| !it.closed && matches!(it.allocator, Allocator::Cilium | Allocator::Calico));
    let ranges: Vec<_> = pools.flat_map(|it| it.cidrs().map(|cidr| Named { cidr, source: &it.name })).collect();
    let lookup = Lookup::new(&ranges, |it| it.cidr);
    let nested =
        ranges.iter().filter_map(|inner| Some((lookup.around(inner.cidr).filter(|&outer| outer != inner)?, inner)));
    let finding = |(outer, inner): (&Named<'_>, Vec<&Named<'_>>)| {
        let others = listed(inner.iter().map(|it| format!("{} ({})", it.cidr, it.source)));
        let message = format!("the range {} ({}) overlaps {others}", outer.cidr, outer.source);
        let cure = "two pools can hand out the same addresses; disable or narrow one of them";
        Finding::warning(FindingKind::PoolsOverlap, message, cure).at(inner.iter().map(|it| it.cidr))
    };
    grouped(nested).map(finding).collect()
}

/// Finds settings that future blocks will violate, while no existing block does.
fn pod_ranges_that_disagree(plan: &Plan<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let settings = |it: &&Manager| match it.allocates {
        true => listed(it.ranges_with_masks().iter().map(|range| format!("{} in /{}s", range.cidr, range.mask))),
        false => "no allocator".into(),
    };
    let all: Vec<_> = grouped(plan.managers.iter().map(|it| (settings(it), ()))).map(|it| it.0).collect();
    if all.len() > 1 {
        let message = format!("the instances of kube-controller-manager differ: {}", all.join("; "));
        let cure = "give them all the same flags, since the leader can change at any time";
        findings.push(Finding::warning(FindingKind::RangesDisagree, message, cure));
    }
    let pools = plan.pools.iter().filter(|it| it.allocator == Allocator::Kubernetes && !it.closed);
    let pools: Vec<_> = pools.flat_map(Pool::cidrs).collect();
    let is_doubtful = plan.blocks.holdings.iter().any(|it| it.is_doubtful);
    for (consumer, ranges) in stale_copies(plan, Allocator::Kubernetes, &pools).into_iter().filter(|_| !is_doubtful) {
        let beyond: Vec<_> = pools.iter().filter(|&&cidr| ranges.exclude(cidr)).collect();
        let has_shown = plan.blocks.holdings.iter().any(|it| ranges.exclude(it.block));
        if !beyond.is_empty() && !has_shown && consumer != Consumer::Kubeadm {
            let (source, cidrs) = (&ranges.source, listed(&ranges.cidrs));
            let message = format!("{source} is {cidrs}, but new nodes get blocks from {}", listed(beyond));
            let cure = format!("set {source} to cover the pools");
            findings.push(Finding::warning(FindingKind::RangesDisagree, message, cure));
        }
    }
    findings
}

fn service_ranges_that_disagree(plan: &Plan<'_>) -> Vec<Finding> {
    let is_other = |it: &&Named<'_>| !plan.services.iter().any(|range| range.cidr.overlaps(it.cidr));
    let finding = |(cidr, sources): (Cidr, Vec<&str>)| {
        let ranges = listed(plan.services.iter().map(|it| format!("{} ({})", it.cidr, it.source)));
        let message = format!("{cidr} ({}) is not a Service range of the cluster, which has {ranges}", listed(sources));
        Finding::warning(FindingKind::RangesDisagree, message, "give every program the API server's Service range")
    };
    grouped(plan.secondhand_services.iter().filter(is_other).map(|it| (it.cidr, it.source))).map(finding).collect()
}
