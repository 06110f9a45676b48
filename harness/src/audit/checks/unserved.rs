//! Why nodes have no block.

use std::collections::HashSet;

use super::{grouped, startup};
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::inventory::{Allocator, Node, Plugin, Pool, Store};
use crate::audit::plan::Plan;
use crate::audit::usage::{Taken, Usage};
use crate::audit::words::{listed, subject};

const SEE_ABOVE: &str = "they are served once that is fixed";
const ADD_POOL: &str = "add a pool for them, or widen one";

pub(super) fn all(plan: &Plan<'_>, taken: &Taken, startup_errors: &[Finding]) -> Vec<Finding> {
    let blocks = &plan.blocks;
    let Some(&allocator) = blocks.allocators.first().filter(|_| blocks.unread.is_none()) else { return Vec::new() };
    let pools: Vec<_> = plan.measurable_pools().map(|pool| (pool, taken.measure(pool))).collect();
    // Other allocators assign a block with a node's first pod, so report only full pools.
    let is_due = blocks.allocators.iter().all(|&it| blocks.are_fixed(it) || it == Allocator::Own);
    let has_room = |(pool, ranges): &(&Pool, Vec<Usage>)| !pool.closed && ranges.iter().any(|it| it.free > 0);
    if !is_due && (pools.is_empty() || pools.iter().any(has_room)) {
        return Vec::new();
    }
    let malformed: HashSet<&str> = blocks.malformed.iter().map(|claim| &*claim.holder).collect();
    let needs_spec = plan.plugins.contains(&Plugin::UsesSpec);
    if blocks.holdings.is_empty() && pools.is_empty() && !needs_spec {
        return Vec::new();
    }
    // Without its configuration, Cilium's annotation may be on only some of the nodes that it serves.
    let is_optional = pools.is_empty() && blocks.holdings.iter().any(|it| it.store == Store::CiliumAnnotation);
    let waits = |name: &str, node: &Node| {
        !node.needs_no_block
            && !blocks.by_node.contains_key(name)
            && !malformed.contains(name)
            && (!is_optional || node.blocks.is_empty())
    };
    let is_off =
        !plan.managers.is_empty() && plan.managers.iter().all(|it| !it.allocates) && startup::is_the_allocator(plan);
    let cause = |name: &str, node: &Node| match why(&pools, name, node, allocator) {
        _ if is_off && allocator == Allocator::Kubernetes => (
            ": kube-controller-manager runs without --allocate-node-cidrs".into(),
            "give it --allocate-node-cidrs=true and --cluster-cidr, as kubeadm does for --pod-network-cidr",
        ),
        (_, cure) if cure != SEE_ABOVE && plan.uses_spec() && startup_errors.iter().any(|it| it.is_violation) => {
            (": kube-controller-manager does not start".into(), SEE_ABOVE)
        }
        cause => cause,
    };
    let waiting = plan.nodes.iter().filter(|(name, node)| waits(name, node));
    let finding = |((cause, cure), nodes): ((String, &str), Vec<&str>)| {
        let message = format!("{} no block{cause}", subject("node", &nodes, ["has", "have"]));
        Finding::warning(FindingKind::Unserved, message, cure).nodes(nodes)
    };
    grouped(waiting.map(|(&name, node)| (cause(name, node), name))).map(finding).collect()
}

/// The end of the message, and the cure.
fn why(pools: &[(&Pool, Vec<Usage>)], name: &str, node: &Node, allocator: Allocator) -> (String, &'static str) {
    let check_allocator = match allocator {
        Allocator::Kubernetes => {
            "if this lasts, read the allocator's log; kube-controller-manager needs --allocate-node-cidrs"
        }
        _ => "if this lasts, read the logs of the plug-in's operator, and of its agent on those nodes",
    };
    let selecting: Vec<_> = pools.iter().filter(|(pool, _)| pool.selects(name, &node.labels)).collect();
    let open: Vec<_> = selecting.iter().filter(|(pool, _)| !pool.closed).collect();
    // The ranges of a family in which a pool has no block left.
    fn spent(ranges: &[Usage]) -> Vec<&Usage> {
        let has_room =
            |it: &Usage| ranges.iter().any(|other| other.range.family() == it.range.family() && other.free > 0);
        ranges.iter().filter(|it| !has_room(it)).collect()
    }
    if let Some((pool, ranges)) = open.iter().find(|(_, ranges)| spent(ranges).is_empty()) {
        let free = ranges.iter().filter(|it| it.free > 0).map(|it| it.range);
        let place = if ranges.len() > pool.families().len() { format!(" in {}", listed(free)) } else { String::new() };
        return (format!(", though pool {} has room{place}", pool.name), check_allocator);
    }
    let spent: Vec<_> = open.iter().flat_map(|(_, ranges)| spent(ranges)).collect();
    let each =
        listed(spent.iter().map(|it| format!("{} ({}) is {}", it.range, it.name, it.unusable.unwrap_or("full"))));
    match spent.as_slice() {
        [] if pools.is_empty() => (String::new(), check_allocator),
        [] if selecting.is_empty() => {
            (": no pool selects such a node".into(), "add a pool for them, or correct their labels")
        }
        [] => (": every pool that selects such a node is closed".into(), ADD_POOL),
        spent if spent.iter().all(|it| it.unusable.is_some()) => (format!(": the range {each}"), SEE_ABOVE),
        _ => (format!(": the range {each}"), "add a pool or widen the range, or delete nodes that are no longer there"),
    }
}
