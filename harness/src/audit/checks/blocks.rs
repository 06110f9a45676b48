//! Checks blocks against each other and against ranges.

use std::collections::HashSet;

use super::{Lookup, grouped, startup};
use crate::audit::cures::{confirmed_by, leaves_services_to_kube_proxy};
use crate::audit::finding::{Finding, FindingKind, distinct};
use crate::audit::inventory::PastOverlap;
use crate::audit::plan::{Holding, Named, Plan};
use crate::audit::plugins::{Allocator, Store};
use crate::audit::pool::{MaskSource, Pool};
use crate::audit::statement::Consumer;
use crate::audit::words::{hold, holder, in_stores, listed, named, subject};
use crate::model::cidr::{Cidr, Family};

pub(super) fn all(plan: &Plan<'_>, startup_errors: &[Finding]) -> Vec<Finding> {
    let holdings = &plan.blocks.holdings;
    [
        overlaps(holdings),
        in_service_ranges(holdings, &plan.services),
        outside(holdings, &plan.pools, startup_errors),
        invalid(plan),
        outside_configured_ranges(plan),
        copies_that_differ(plan),
        narrower_than_the_mask(plan),
        in_reserved_ranges(plan),
        of_nodes_that_are_gone(plan),
        plan.inventory.past_overlaps.iter().map(past_overlap).collect(),
    ]
    .concat()
}

/// One finding for each outermost block, which names every node involved without listing all n² pairs.
pub(super) fn overlaps(mut holdings: &[Holding<'_>]) -> Vec<Finding> {
    let mut findings = Vec::new();
    while let Some(outer) = holdings.first() {
        let (group, rest) = holdings.split_at(holdings.iter().take_while(|it| outer.block.contains(it.block)).count());
        let others: Vec<_> = group.iter().filter(|it| it.node != outer.node).copied().collect();
        if !others.is_empty() {
            findings.push(overlap(outer, &others));
        }
        holdings = rest;
    }
    findings
}

fn overlap(outer: &Holding<'_>, inner: &[Holding<'_>]) -> Finding {
    let group = [inner, &[*outer]].concat();
    let message = if inner.iter().all(|it| it.block == outer.block) {
        let names = [outer].into_iter().chain(inner).map(|it| it.node);
        format!("{} the same block {}{}", subject("node", names, ["holds", "hold"]), outer.block, in_stores(&group))
    } else {
        format!("{} {} of {}", hold(inner, ["overlaps", "overlap"]), outer.block, holder(outer))
    };
    let store = group.iter().map(|it| it.store).max().unwrap_or(outer.store);
    let which = match store {
        _ if group.iter().any(|it| it.store != store) => format!("each node that has it in {}", store.name()),
        Store::CiliumAnnotation => "each node".into(),
        _ => "each node but one".into(),
    };
    let cure = store.cure(&format!("for {which}"));
    Finding::violation(FindingKind::Overlap, message, cure).holdings(&group).at(inner.iter().map(|it| it.block))
}

pub(in crate::audit) fn in_service_ranges(holdings: &[Holding<'_>], services: &[Named<'_>]) -> Vec<Finding> {
    let finding = |(Named { cidr, source }, group): (Named<'_>, Vec<Holding<'_>>)| {
        let message = format!("{} the Service range {cidr} ({source})", hold(&group, ["touches", "touch"]));
        let cure = group[0].store.cure("keep the pod ranges and the Service range apart; then for each node");
        Finding::violation(FindingKind::InServiceRange, message, cure).holdings(&group)
    };
    touching(holdings, services).map(finding).collect()
}

/// Groups blocks by the first of the ranges that they touch.
fn touching<'a>(holdings: &[Holding<'a>], ranges: &[Named<'a>]) -> impl Iterator<Item = (Named<'a>, Vec<Holding<'a>>)> {
    let ranges = Lookup::new(ranges, |it| it.cidr);
    grouped(holdings.iter().filter_map(move |&it| Some((*ranges.touching(it.block)?, it))))
}

/// Ignores selectors and sizes, since blocks outlive label and mask changes.
pub(in crate::audit) fn outside(holdings: &[Holding<'_>], pools: &[Pool], startup_errors: &[Finding]) -> Vec<Finding> {
    let reported =
        startup_errors.iter().filter(|it| matches!(it.kind, FindingKind::OutsidePools | FindingKind::FamilyOrder));
    let reported: HashSet<_> = reported.flat_map(|it| &it.blocks).collect();
    let mut findings = Vec::new();
    for (allocator, pools) in grouped(pools.iter().map(|pool| (pool.allocator, pool))) {
        let ranges: Vec<_> = pools.iter().flat_map(|pool| pool.cidrs()).collect();
        let lookup = Lookup::new(&ranges, |&it| it);
        let is_outlier = |it: &&Holding<'_>| {
            it.allocator == allocator && lookup.around(it.block).is_none() && !reported.contains(&it.block.to_string())
        };
        let outliers: Vec<_> = holdings.iter().filter(is_outlier).copied().collect();
        if let Some(first) = outliers.first() {
            let message = format!("{} in no pool ({})", hold(&outliers, ["lies", "lie"]), listed(distinct(&ranges)));
            let cure = first.store.cure("bring back the range that they came from, or for each node");
            findings.push(Finding::violation(FindingKind::OutsidePools, message, cure).holdings(&outliers));
        }
    }
    findings
}

fn invalid(plan: &Plan<'_>) -> Vec<Finding> {
    let claims =
        plan.blocks.malformed.iter().filter_map(|it| Some(((it.store, it.block.as_ref().err()?), &*it.holder)));
    let finding = |((store, text), nodes): ((Store, &String), Vec<&str>)| {
        let message =
            format!("{} {text} in {}, which is not a CIDR", subject("node", &nodes, ["holds", "hold"]), store.name());
        let finding = Finding::violation(FindingKind::InvalidBlock, message, store.cure("for each node"));
        Finding { blocks: vec![text.trim_matches('"').into()], ..finding.nodes(nodes) }
    };
    grouped(claims).map(finding).collect()
}

/// The blocks that a copy of the pod range leaves out.
fn outside_configured_ranges(plan: &Plan<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let pools = plan.pool_ranges();
    let pools = Lookup::new(&pools, |it| it.0);
    for &(consumer, ranges) in &plan.expectations {
        let is_stale_record = plan.managers.iter().any(|it| it.allocates && it.ranges != ranges.cidrs);
        let is_affected = |it: &Holding<'_>| match consumer {
            Consumer::KubeProxy => leaves_services_to_kube_proxy(plan, it.allocator),
            Consumer::Kubeadm => is_stale_record && it.allocator == Allocator::Kubernetes,
            Consumer::CloudRoutes => it.allocator == Allocator::Kubernetes,
            Consumer::Flannel | Consumer::Kindnet if it.allocator != Allocator::Kubernetes => false,
            _ => consumer
                .plugin()
                .zip(plan.blocks.design(it.node))
                .is_some_and(|(it, design)| design.plugins.contains(&it)),
        };
        let outliers = plan.in_use(|it| ranges.exclude(it.block) && !it.is_doubtful && is_affected(it));
        if !outliers.is_empty() {
            let (source, cidrs) = (&ranges.source, listed(&ranges.cidrs));
            let of_plugin = outliers.iter().filter(|it| it.allocator != Allocator::Kubernetes);
            let names = distinct(of_plugin.filter_map(|it| Some(&pools.around(it.block)?.1.name)));
            let origin = if names.is_empty() { String::new() } else { format!(", from {}", listed(names)) };
            let lead = hold(&outliers, ["lies", "lie"]);
            let message = format!("{lead} outside {source} {cidrs}{origin}: {}", consumer.effect_of_an_outlier());
            let cure = match consumer {
                Consumer::KubeProxy if outliers[0].allocator != Allocator::Kubernetes => {
                    format!(
                        "set {source} to one range that covers the pools, or its detectLocalMode to InterfaceNamePrefix"
                    )
                }
                _ => format!("set {source} to the range that the blocks come from"),
            };
            let finding = Finding::warning(FindingKind::OutsideConfiguredRange, message, cure).holdings(&outliers);
            findings.push(finding.violation_if(consumer == Consumer::Flannel));
        }
    }
    findings
}

/// Where Cilium follows `spec.podCIDRs`, only the copies that differ from it are among the holdings.
fn copies_that_differ(plan: &Plan<'_>) -> Vec<Finding> {
    let differs = |it: &&Holding<'_>| {
        let mut spec = plan.nodes.get(it.node).into_iter().flat_map(|node| &node.blocks);
        it.allocator == Allocator::Kubernetes
            && it.store != Store::Spec
            && spec.any(|own| own.family() == it.block.family())
    };
    let finding = |(store, copies): (Store, Vec<Holding<'_>>)| {
        let message =
            format!("{} from spec.podCIDRs, which Cilium is set to follow", hold(&copies, ["differs", "differ"]));
        Finding::violation(FindingKind::BlocksDisagree, message, store.cure("for each node")).holdings(&copies)
    };
    grouped(plan.blocks.holdings.iter().filter(differs).map(|&it| (it.store, it))).map(finding).collect()
}

/// An allocator that counts in blocks of the new size frees one as soon as any node in it goes (kubernetes#90922).
pub(in crate::audit) fn sharing(holdings: &[Holding<'_>], family: Family, mask: u8) -> Option<Finding> {
    let narrower: Vec<_> =
        holdings.iter().copied().filter(|it| it.block.family() == family && it.block.prefix() > mask).collect();
    let wider = |holding: &Holding<'_>| Cidr::around(family, holding.block.first(), mask);
    let groups = narrower.chunk_by(|a, b| wider(a) == wider(b));
    let groups: Vec<_> = groups.filter(|group| group.iter().any(|it| it.node != group[0].node)).collect();
    let (first, more) = groups.split_first()?;
    let more = if more.is_empty() { String::new() } else { format!("; other nodes share {} more", more.len()) };
    let (nodes, block) = (named("node", first.iter().map(|it| it.node)), wider(&first[0]));
    let message = format!("{nodes} share the new block {block}, which may be given out when one of them goes{more}");
    let cure =
        "keep the old mask or use a ClusterCIDR controller; or let no node join while only some of those are left";
    Some(Finding::warning(FindingKind::SharesWiderBlock, message, cure).holdings(&groups.concat()))
}

/// Blocks from before kube-controller-manager's mask was widened.
fn narrower_than_the_mask(plan: &Plan<'_>) -> Vec<Finding> {
    let ranges = plan.pools.iter().take(1).filter(|_| startup::is_the_allocator(plan)).flat_map(|pool| &pool.ranges);
    let ranges = ranges.filter(|it| it.mask_source != MaskSource::Guessed && it.holds_a_block());
    ranges.filter_map(|it| sharing(&plan.blocks.holdings, it.cidr.family(), it.mask)).collect()
}

fn in_reserved_ranges(plan: &Plan<'_>) -> Vec<Finding> {
    let finding = |(range, group): (Named<'_>, Vec<Holding<'_>>)| {
        let message = format!("{} {}, {}", hold(&group, ["touches", "touch"]), range.cidr, range.source);
        let cure = group[0].store.cure("since a node keeps a block that is older than the reservation, for each");
        Finding::warning(FindingKind::InReservedRange, message, cure).holdings(&group)
    };
    touching(&plan.blocks.holdings, &plan.reserved).map(finding).collect()
}

fn of_nodes_that_are_gone(plan: &Plan<'_>) -> Vec<Finding> {
    let is_gone = |it: &&Holding<'_>| it.has_node && !plan.nodes.is_empty() && !plan.nodes.contains_key(it.node);
    let finding = |(store, group): (Store, Vec<Holding<'_>>)| {
        let nodes =
            subject("node", group.iter().map(|it| it.node), ["is gone, but still holds", "are gone, but still hold"]);
        let message = format!("{nodes} {}{}", listed(group.iter().map(|it| it.block)), in_stores(&group));
        let cure = match store {
            Store::CiliumNode => "free the blocks with `kubectl delete ciliumnode NAME`",
            Store::Calico => {
                "check that calico-kube-controllers runs, or free the blocks with `calicoctl ipam check` and `release`"
            }
            _ => "remove the blocks from the store, since no other node can get them",
        };
        let cure = confirmed_by("`kubectl get node NAME`", cure);
        Finding::warning(FindingKind::NodeGone, message, cure).holdings(&group)
    };
    grouped(plan.blocks.holdings.iter().filter(is_gone).map(|&it| (it.store, it))).map(finding).collect()
}

fn past_overlap(PastOverlap { deleted, other }: &PastOverlap) -> Finding {
    let message = format!(
        "until it was deleted, node {} held {}, which overlapped {} of node {}",
        deleted.0, deleted.1, other.1, other.0
    );
    let cure = "the allocator gave out a block that was still held; `ipamcheck run` can tell when it does that";
    let finding = Finding::warning(FindingKind::PastOverlap, message, cure).nodes([&*deleted.0, &*other.0]);
    Finding { blocks: distinct([deleted.1.to_string(), other.1.to_string()]), ..finding }
}
