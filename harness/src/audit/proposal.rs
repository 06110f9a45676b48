//! What it would do to the nodes to change ranges or masks.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Layout;
use super::checks::{addresses, blocks, nodes, ranges, startup};
use super::cures;
use super::finding::{Finding, FindingKind};
use super::plan::{Holding, Named, Plan};
use super::pool::{Pool, Range};
use super::statement::{Consumer, Ranges};
use super::usage::{Taken, Usage, covers, outermost};
use super::words::{listed, subject};
use crate::model::cidr::{Cidr, Family};
use crate::model::error::{Error, Result};

const PROPOSED: &str = "proposed";

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Forecast {
    pub pools: Vec<Usage>,
    pub risks: Vec<Finding>,
    /// What to change for the proposed ranges, in order.
    pub steps: Vec<String>,
    pub nodes_at_risk: BTreeSet<String>,
    /// Whether kube-controller-manager would start, if it can be the allocator and its ranges are known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller_manager_starts: Option<bool>,
}

/// `None` if nothing is proposed.
pub(super) fn forecast(plan: &Plan<'_>, proposed: &Layout) -> Result<Option<Forecast>> {
    if *proposed == Layout::default() {
        return Ok(None);
    }
    let holdings = &plan.blocks.holdings;
    let (pools, masks) = pools_after(plan, proposed)?;
    let new_services: Vec<_> = proposed.services.iter().map(|&cidr| Named { cidr, source: PROPOSED }).collect();
    let all_services = [&*plan.services, &new_services].concat();
    let node_addresses: Vec<_> = plan.node_addresses().collect();

    let startup_errors = pools.first().filter(|_| startup::is_the_allocator(plan));
    let startup_errors = startup_errors.map(|pool| startup::startup_errors(&pool.ranges, &pool.name, &plan.nodes));
    let starts = startup_errors.as_ref().map(Vec::is_empty);
    let startup_errors = startup_errors.unwrap_or_default();
    let mut risks = blocks::in_service_ranges(holdings, &new_services);
    risks.extend(addresses::nodes_in_service_ranges(&node_addresses, &new_services));
    risks.extend(ranges::of_pools(&pools, &all_services, &startup_errors));
    let is_changed = !proposed.ranges.is_empty();
    risks.extend(ranges::service_ranges_in_pools(plan, &pools, if is_changed { &all_services } else { &new_services }));
    if is_changed {
        risks.extend(blocks::outside(holdings, &pools, &startup_errors));
        risks.extend(proposed.ranges.iter().filter_map(|&cidr| over_nodes(plan, cidr, &node_addresses)));
        risks.extend(stale_copies(plan, &proposed.ranges));
    }
    let not_allowed = cures::not_allowed(plan, &pools);
    let has_steps = is_changed && not_allowed.is_empty() && starts != Some(false);
    risks.extend(not_allowed);
    for (&family, &mask) in &masks {
        risks.extend(blocks::sharing(holdings, family, mask));
        risks.extend(too_many_pods(plan, family, mask));
    }
    let taken = Taken::new(plan, &all_services);
    risks.extend([Family::Ipv4, Family::Ipv6].into_iter().filter_map(|it| too_small(&pools, holdings, &taken, it)));
    risks.extend(startup_errors);
    risks.sort_by_key(|risk| risk.kind);
    risks.iter_mut().for_each(|risk| risk.is_violation = true);

    // If kube-controller-manager does not start, every node is at risk.
    let everyone = plan.nodes.keys().filter(|_| starts == Some(false)).map(|&name| name.to_owned());
    Ok(Some(Forecast {
        pools: pools.iter().flat_map(|pool| taken.measure(pool)).collect(),
        nodes_at_risk: risks.iter().flat_map(|risk| risk.nodes.clone()).chain(everyone).collect(),
        risks,
        steps: if has_steps { cures::steps(plan, plan.blocks.allocator(), &proposed.ranges) } else { Vec::new() },
        controller_manager_starts: starts,
    }))
}

/// The pools, and the masks that were proposed. A mask that is not proposed stays as it is.
fn pools_after(plan: &Plan<'_>, proposed: &Layout) -> Result<(Vec<Pool>, BTreeMap<Family, u8>)> {
    let mut pools: Vec<_> = plan.measurable_pools().filter(|pool| !pool.closed).cloned().collect();
    let mut known: Vec<_> = pools.iter().flat_map(Pool::cidrs).collect();
    known.extend(plan.blocks.holdings.iter().map(|it| it.block));
    let masks = proposed.masks(if proposed.ranges.is_empty() { &known } else { &proposed.ranges }.iter().copied())?;
    if let Some((range, mask)) =
        proposed.ranges.iter().find_map(|it| Some((it, masks.get(&it.family()).filter(|&&mask| mask < it.prefix())?)))
    {
        return Err(Error::usage(format!(
            "a /{mask} block is larger than the range {range}, so no allocator would start"
        ))
        .help("a mask is the prefix length of each node's block, such as 24"));
    }
    if !proposed.ranges.is_empty() {
        let current = pools.first().filter(|_| startup::is_the_allocator(plan)).map_or(&[][..], |pool| &pool.ranges);
        let range = |&cidr: &Cidr| match current.iter().find(|it| it.cidr.family() == cidr.family()) {
            Some(&range) => Range { cidr, ..range },
            None if let Some(&range) = pools.iter().flat_map(|it| &it.ranges).find(|it| it.cidr.overlaps(cidr)) => {
                Range { cidr, ..range }
            }
            None => plan.guess_mask(cidr, &proposed.ranges),
        };
        pools = vec![Pool::new(PROPOSED, plan.blocks.allocator(), proposed.ranges.iter().map(range).collect())];
    }
    for range in pools.iter_mut().flat_map(|pool| &mut pool.ranges) {
        *range = masks.get(&range.cidr.family()).map_or(*range, |&mask| Range::new(range.cidr, Some(mask)));
    }
    Ok((pools, masks))
}

/// The copies of the pod range that would leave out new blocks. The nodes that wait for one would get it there.
fn stale_copies(plan: &Plan<'_>, ranges: &[Cidr]) -> Vec<Finding> {
    let waiting = || plan.nodes.iter().filter(|(name, node)| !node.needs_no_block && plan.blocks.of(name).is_empty());
    let finding = |(consumer, copy): (Consumer, &Ranges)| {
        let (source, kept, ranges) = (&copy.source, listed(&copy.cidrs), listed(ranges));
        let message =
            format!("{source} keeps {kept}, while new blocks come from {ranges}: {}", consumer.effect_of_an_outlier());
        let finding =
            Finding::violation(FindingKind::RangesDisagree, message, "change every copy of the range along with it");
        finding.nodes(waiting().map(|it| *it.0))
    };
    let unread = |source| {
        let message = format!("{source} is not in the input, and may keep the old range");
        Finding::violation(FindingKind::RangesDisagree, message, "to tell, add `kubectl get configmaps -A -o json`")
    };
    let (allocator, known) = (plan.blocks.allocator(), outermost(plan.pools.iter().flat_map(Pool::cidrs)));
    let grows = ranges.iter().any(|&it| !covers(&known, it));
    let unread = cures::unread_copies(plan, allocator).into_iter().filter(|_| grows).map(unread);
    cures::stale_copies(plan, allocator, ranges).into_iter().map(finding).chain(unread).collect()
}

/// The nodes whose own addresses would newly lie in a pod range.
fn over_nodes(plan: &Plan<'_>, cidr: Cidr, addresses: &[(Cidr, &str)]) -> Option<Finding> {
    let is_new = |address| !plan.pools.iter().flat_map(Pool::cidrs).any(|range| range.contains(address));
    let inside: Vec<_> = addresses.iter().copied().filter(|it| cidr.contains(it.0) && is_new(it.0)).collect();
    (!inside.is_empty()).then(|| addresses::nodes_in_range(Named { cidr, source: PROPOSED }, &inside))
}

fn too_many_pods(plan: &Plan<'_>, family: Family, mask: u8) -> Option<Finding> {
    let room = nodes::room_for_pods(family, mask);
    let crowded =
        plan.nodes.iter().filter_map(|(&name, node)| Some((name, node.max_pods.filter(|&it| room < it.into())?)));
    let (crowded, pods): (Vec<_>, Vec<_>) = crowded.unzip();
    let pods = pods.into_iter().max().filter(|_| plan.blocks.allocators.iter().all(|&it| plan.has_fixed_blocks(it)))?;
    let allow = subject("node", &crowded, ["allows", "allow"]);
    let message = format!("{allow} up to {pods} pods, which do not fit in a new /{mask} of {room} addresses");
    let cure = format!("use a mask of {} or less, or lower the kubelet's maxPods", nodes::mask_for(family, pods));
    Some(Finding::violation(FindingKind::PodsDoNotFit, message, cure).nodes(crowded))
}

fn too_small(pools: &[Pool], holdings: &[Holding<'_>], taken: &Taken, family: Family) -> Option<Finding> {
    let mut ranges: Vec<_> =
        pools.iter().flat_map(|pool| &pool.ranges).filter(|it| it.cidr.family() == family).collect();
    // Addresses that pools share count once, for the pool that fits the most nodes in them.
    ranges.sort_by_key(|range| std::cmp::Reverse(range.mask));
    let mut spent = taken.set_aside.clone();
    let room_in = |range: &Range| {
        let used = range.blocks_touching(&outermost(spent.iter().copied()));
        spent.push(range.cidr);
        range.capacity() - used
    };
    let room = ranges.into_iter().map(room_in).reduce(u128::saturating_add)?;
    let all_have_family = pools.iter().all(|pool| pool.families().contains(&family));
    let needs_family = |holding: &&Holding<'_>| all_have_family || holding.block.family() == family;
    let nodes = holdings.iter().filter(needs_family).map(|holding| holding.node).collect::<BTreeSet<_>>().len();
    let message = format!("{nodes} nodes hold blocks, but as they are replaced there is {family} room for only {room}");
    let cure = "use a wider range, or smaller blocks";
    (room < nodes as u128).then(|| Finding::violation(FindingKind::TooSmall, message, cure))
}
