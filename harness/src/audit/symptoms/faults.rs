//! The faults that only a complaint shows.

use std::collections::HashSet;

use super::cases::{Case, State};
use super::why_harmless;
use crate::audit::checks::nodes::room_for_pods;
use crate::audit::checks::routes::other_user_of_pod_cidrs;
use crate::audit::checks::{Lookup, grouped, unserved};
use crate::audit::complaints::{Outcome, Topic};
use crate::audit::cures::{LIST_PODS, confirmed_by, more_room};
use crate::audit::finding::{Finding, FindingKind, distinct};
use crate::audit::inventory::KindId;
use crate::audit::plan::{Holding, Plan};
use crate::audit::plugins::{Allocator, CILIUM, Store};
use crate::audit::usage::Taken;
use crate::audit::words::{counted, listed, named, subject};

/// `known` are the findings of the other checks.
pub(in crate::audit) fn all(plan: &Plan<'_>, taken: &Taken, cases: &[Case<'_>], known: &[Finding]) -> Vec<Finding> {
    let current = || cases.iter().filter(|it| !it.node.is_empty() && why_harmless(plan, it).is_none());
    let proven = current().filter(|it| it.diagnosis.outcome == Outcome::Fault).map(|it| (it.diagnosis, it.node));
    let reported = grouped(proven).map(|(diagnosis, nodes)| {
        let message = format!("on {}, {}", named("node", &nodes), diagnosis.meaning);
        Finding::violation(FindingKind::ReportedFault, message, diagnosis.next).nodes(nodes)
    });
    let out_of_addresses: Vec<_> =
        cases.iter().filter(|it| it.diagnosis.outcome == Outcome::NoAddress && it.state != State::Recovered).collect();
    let without_block = current().filter(|it| it.reason.topic == Topic::Block).map(|it| it.node);
    [
        reported.collect(),
        used_up_blocks(plan, &out_of_addresses, known),
        full_pools(plan, taken, &out_of_addresses, known),
        Vec::from_iter(missed_pod_cidrs(plan, without_block)),
    ]
    .concat()
}

fn nodes_of(findings: &[Finding], is_wanted: impl Fn(&Finding) -> bool) -> HashSet<&str> {
    findings.iter().filter(|it| is_wanted(it)).flat_map(|it| &it.nodes).map(String::as_str).collect()
}

/// A node's block has run out: of itself if its pods fill it, and otherwise by a leak.
fn used_up_blocks(plan: &Plan<'_>, cases: &[&Case<'_>], known: &[Finding]) -> Vec<Finding> {
    if cases.is_empty() {
        return Vec::new();
    }
    let blocks = Lookup::new(&plan.blocks.holdings, |it| it.block);
    let used_up = cases.iter().filter_map(|case| {
        // A range outside every block is that of a secondary network.
        let holding = match case.range {
            Some(&[start, _]) => blocks.all_around(start).find(|it| case.node.is_empty() || it.node == case.node),
            None => plan.blocks.of(case.node).first(),
        };
        Some((*holding.filter(|it| plan.has_fixed_blocks(it.allocator))?, *case))
    });
    let running = plan.pod_counts();
    let reported = nodes_of(known, |it| it.kind == FindingKind::PodsDoNotFit && it.is_violation);
    let causes = grouped(used_up).filter(|it| !reported.contains(it.0.node)).map(|(holding, cases)| {
        // host-local can be confined to a part of the block.
        let stated = cases
            .iter()
            .filter_map(|it| it.range)
            .map(|[first, last]| last.first().saturating_sub(first.first()) + 1)
            .max();
        let room = stated.unwrap_or_else(|| room_for_pods(holding.block.family(), holding.block.prefix()));
        let (pods, max_pods) =
            (running.get(holding.node).copied().unwrap_or(0), plan.nodes.get(holding.node).and_then(|it| it.max_pods));
        // A kubelet that runs fewer pods than the block holds proves a leak, even if the input lacks some of them.
        let cannot_fill = max_pods.is_some_and(|it| u128::from(it) + 1 < room);
        let is_leak = cannot_fill || pods * 2 < room;
        // A message with no range may be about a secondary network, but Cilium's never has one.
        let is_cilium = plan.blocks.design(holding.node).is_some_and(|it| it.plugins == [CILIUM]);
        let is_guess = cases.iter().all(|it| it.state != State::Current)
            || (stated.is_none() && !is_cilium)
            || (is_leak && !cannot_fill && pods == 0);
        ((is_leak, is_guess, holding.store), (holding, pods))
    });
    let finding = |((is_leak, is_guess, store), group): ((bool, bool, Store), Vec<(Holding<'_>, u128)>)| {
        let has_pods = plan.inventory.has(KindId::Pod);
        let count =
            |pods| if has_pods { format!(", with {} on it", counted(pods as usize, "pod")) } else { String::new() };
        let each = group.iter().map(|(it, pods)| format!("{} ({}{})", it.node, it.block, count(*pods)));
        let lead = subject("node", each, ["has used up its block", "have used up their blocks"]);
        let (record, free) = match (store, plan.blocks.design(group[0].0.node).map(|it| &*it.plugins)) {
            (_, Some([CILIUM])) => ("`cilium-dbg status --all-addresses` in its agent", "restart that agent"),
            (Store::Spec | Store::KubeRouter | Store::HostSubnet, _) => (
                "`ls /var/lib/cni/networks/*` on the node",
                "remove the files there whose addresses no pod has; if they come back, upgrade the container runtime",
            ),
            _ => ("the plug-in's log", "restart the plug-in's controller"),
        };
        let finding = match (is_leak, is_guess) {
            (true, true) => Finding::violation(
                FindingKind::LeakedAddresses,
                format!("{lead}: leases may have leaked"),
                format!("compare {record} with {LIST_PODS}"),
            ),
            (true, false) => Finding::violation(
                FindingKind::LeakedAddresses,
                format!("{lead}: the leases of earlier pods have leaked"),
                confirmed_by(&format!("{record}, against {LIST_PODS}"), free),
            ),
            (false, _) => {
                Finding::violation(FindingKind::NoAddressLeft, lead, "lower the kubelet's maxPods, or add nodes")
            }
        };
        finding.holdings(&Vec::from_iter(group.into_iter().map(|it| it.0))).guess_if(is_guess)
    };
    grouped(causes).map(finding).collect()
}

/// Where a node gets more blocks as it needs them, it runs out only when the pools do.
fn full_pools(plan: &Plan<'_>, taken: &Taken, cases: &[&Case<'_>], known: &[Finding]) -> Vec<Finding> {
    let reported = nodes_of(known, |it| it.kind == FindingKind::Unserved);
    let current =
        cases.iter().filter(|it| it.state == State::Current && it.range.is_none() && !reported.contains(it.node));
    let waiting = current.filter_map(|it| Some((plan.blocks.allocator_of(it.node)?, it.node)));
    let finding = |(allocator, nodes): (Allocator, Vec<&str>)| {
        let pools = plan.measurable_pools().filter(|it| it.allocator == allocator && !it.closed);
        let full: Vec<_> = pools.flat_map(|pool| taken.measure(pool)).filter(|it| it.free == 0).collect();
        let range = full.first()?.range;
        let mut cure = more_room(plan, allocator, range);
        let ranges = listed(full.iter().map(unserved::why_spent));
        let mut message = format!("pods on {} get no address: the range {ranges}", named("node", &nodes));
        let pods = plan.pod_addresses().filter(|it| range.contains(*it.0)).count();
        if plan.inventory.has(KindId::Pod) && (pods as u128) < room_for_pods(range.family(), range.prefix()) / 2 {
            message += &format!(
                ", with only {} in it, so addresses may have leaked or lie idle in other nodes' blocks",
                counted(pods, "pod")
            );
            let record =
                if allocator == Allocator::Calico { "`calicoctl ipam check`" } else { "the plug-in's records" };
            cure = format!("look for leaks with {record}; if there is none, {cure}");
        }
        Some(
            Finding::violation(FindingKind::NoAddressLeft, message, cure)
                .nodes(nodes)
                .at(full.iter().map(|it| it.range)),
        )
    };
    grouped(waiting.filter(|it| !plan.has_fixed_blocks(it.0))).filter_map(finding).collect()
}

/// Nodes whose plug-in has no use for the `spec.podCIDRs` that they were refused, while something else has.
fn missed_pod_cidrs<'a>(plan: &Plan<'_>, nodes: impl Iterator<Item = &'a str>) -> Option<Finding> {
    let user = other_user_of_pod_cidrs(plan)?;
    let nodes = distinct(nodes.filter(|it| plan.blocks.allocator_of(it) != Some(Allocator::Kubernetes)));
    let message = format!("{} no spec.podCIDRs, which {user} needs", subject("node", &nodes, ["has", "have"]));
    let cure = match plan.managers.iter().find_map(|it| it.ranges.first()) {
        Some(&range) => more_room(plan, Allocator::Kubernetes, range),
        None => "widen the allocator's --cluster-cidr".into(),
    };
    (!nodes.is_empty()).then(|| Finding::violation(FindingKind::Unserved, message, cure).nodes(nodes))
}
