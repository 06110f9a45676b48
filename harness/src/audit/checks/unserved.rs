//! Why nodes have no block.

use std::collections::{BTreeMap, HashSet};

use super::{grouped, startup};
use crate::audit::cures::more_room;
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::inventory::Node;
use crate::audit::plan::{Plan, Trust};
use crate::audit::plugins::Allocator;
use crate::audit::pool::Pool;
use crate::audit::usage::{Taken, Usage};
use crate::audit::words::{listed, subject};
use crate::model::cidr::Cidr;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Cure {
    /// The cause is not known.
    ReadLog,
    /// Another finding has the cause.
    SeeAbove,
    Do(&'static str),
    MoreRoom(Cidr),
}

type Measured<'a> = (&'a Pool, Vec<Usage>);

pub(super) fn all(plan: &Plan<'_>, taken: &Taken, startup_errors: &[Finding]) -> Vec<Finding> {
    let blocks = &plan.blocks;
    let pools: BTreeMap<_, _> =
        grouped(plan.measurable_pools().map(|it| (it.allocator, (it, taken.measure(it))))).collect();
    let pools = |allocator| pools.get(&allocator).map_or(&[][..], Vec::as_slice);
    let malformed: HashSet<&str> = blocks.malformed.iter().map(|claim| &*claim.holder).collect();
    let in_use: HashSet<_> = blocks.holdings.iter().map(|it| it.allocator).collect();
    let mut waiting: BTreeMap<_, _> = plan
        .nodes
        .iter()
        .filter(|(name, node)| !node.needs_no_block && blocks.of(name).is_empty() && !malformed.contains(*name))
        .collect();
    if waiting.is_empty() {
        return Vec::new();
    }
    // A node whose pods have addresses does without a block.
    plan.pods.iter().for_each(|(_, pod)| _ = waiting.remove(&&*pod.node));
    let is_due = |name: &str, allocator: Allocator| {
        let has_room = |(pool, ranges): &Measured<'_>| !pool.closed && ranges.iter().any(|it| it.free > 0);
        let has_plugin = blocks.design(name).is_some_and(|it| it.trust >= Trust::Configured && !it.plugins.is_empty());
        match pools(allocator) {
            _ if allocator.stores().is_empty() => false,
            // Other allocators assign a block with a node's first pod, so report only full pools.
            pools if !plan.has_fixed_blocks(allocator) && allocator != Allocator::Own => {
                !pools.is_empty() && !pools.iter().any(has_room)
            }
            pools => in_use.contains(&allocator) || !pools.is_empty() || has_plugin,
        }
    };
    let is_off =
        !plan.managers.is_empty() && plan.managers.iter().all(|it| !it.allocates) && startup::is_the_allocator(plan);
    let cause = |name: &str, node: &Node, allocator| match why(pools(allocator), name, node) {
        cause if allocator != Allocator::Kubernetes => cause,
        _ if is_off => (
            ": kube-controller-manager runs without --allocate-node-cidrs".into(),
            Cure::Do("give it --allocate-node-cidrs=true and --cluster-cidr, as kubeadm does for --pod-network-cidr"),
        ),
        (_, cure) if cure != Cure::SeeAbove && startup_errors.iter().any(|it| it.is_violation) => {
            (": kube-controller-manager does not start".into(), Cure::SeeAbove)
        }
        cause => cause,
    };
    let causes = waiting.into_iter().filter_map(|(&name, node)| {
        let allocator = blocks.allocator_of(name).filter(|&it| is_due(name, it))?;
        Some(((cause(name, node, allocator), allocator), name))
    });
    let finding = |(((cause, cure), allocator), nodes): (((String, Cure), Allocator), Vec<&str>)| {
        let message = format!("{} no block{cause}", subject("node", &nodes, ["has", "have"]));
        let text = match cure {
            Cure::ReadLog if allocator == Allocator::Kubernetes => {
                "if this lasts, read the allocator's log; kube-controller-manager needs --allocate-node-cidrs".into()
            }
            Cure::ReadLog => {
                "if this lasts, read the logs of the plug-in's operator, and of its agent on those nodes".into()
            }
            Cure::SeeAbove => "they are served once that is fixed".into(),
            Cure::Do(step) => step.into(),
            Cure::MoreRoom(range) => more_room(plan, allocator, range),
        };
        Finding::warning(FindingKind::Unserved, message, text).nodes(nodes).guess_if(cure == Cure::ReadLog)
    };
    grouped(causes).map(finding).collect()
}

/// `10.0.0.0/24 (its pool) is full`.
pub(in crate::audit) fn why_spent(usage: &Usage) -> String {
    let cause = match (&usage.unusable, &usage.lost_to_services) {
        (Some(cause), _) => cause.clone(),
        (None, (_, 0)) => "full".into(),
        (None, (services, count)) => format!("full, with {count} of its blocks in the Service range {services}"),
    };
    format!("{} ({}) is {cause}", usage.range, usage.name)
}

/// The end of the message, and the cure.
fn why(pools: &[Measured<'_>], name: &str, node: &Node) -> (String, Cure) {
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
        return (format!(", though pool {} has room{place}", pool.name), Cure::ReadLog);
    }
    let spent: Vec<_> = open.iter().flat_map(|(_, ranges)| spent(ranges)).collect();
    if !spent.is_empty() {
        let cure = spent.iter().find(|it| it.unusable.is_none()).map_or(Cure::SeeAbove, |it| Cure::MoreRoom(it.range));
        (format!(": the range {}", listed(spent.into_iter().map(why_spent))), cure)
    } else if pools.is_empty() {
        (String::new(), Cure::ReadLog)
    } else if selecting.is_empty() {
        (": no pool selects such a node".into(), Cure::Do("add a pool for them, or correct their labels"))
    } else {
        (": every pool that selects such a node is closed".into(), Cure::Do("add a pool for them"))
    }
}
