//! Checks `spec.podCIDRs` that no pod uses, where something else goes by them.

use super::{Lookup, addresses, blocks, grouped};
use crate::audit::cures::{confirmed_by, leaves_services_to_kube_proxy};
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::plan::{Holding, Plan};
use crate::audit::plugins::{Allocator, Store};
use crate::audit::statement::Trait;
use crate::audit::words::{bare, hold, listed};

const ROUTE_TABLE: &str = "the cloud's route table";

/// A block, and the node that the cloud sends it to.
type Misrouted<'a> = (Holding<'a>, Option<&'a str>);

pub(super) fn all(plan: &Plan<'_>) -> Vec<Finding> {
    let is_used = |it: &Holding<'_>| plan.blocks.of(it.node).iter().any(|own| own.block == it.block);
    let mut pod_cidrs: Vec<_> = plan.pod_cidrs().collect();
    if pod_cidrs.iter().all(is_used) {
        return Vec::new();
    }
    pod_cidrs.sort_unstable();
    let mut findings = Vec::new();
    if plan.has(Trait::KubeProxyUsesPodCidrs) {
        findings.extend(unknown_to_kube_proxy(plan));
    }
    if plan.has(Trait::CloudRoutes) {
        findings.extend(routed_elsewhere(plan, &Lookup::new(&pod_cidrs, |it| it.block)));
        // A route draws traffic whether or not a pod is behind it.
        pod_cidrs.retain(|it| !is_used(it));
        let hosts =
            addresses::nodes_in_blocks(&Vec::from_iter(plan.node_addresses()), &Lookup::new(&pod_cidrs, |it| it.block));
        let routed =
            |it: Finding| Finding { message: format!("{}; the cloud routes by spec.podCIDRs", it.message), ..it };
        findings.extend(blocks::overlaps(&pod_cidrs).into_iter().chain(hosts).map(routed));
    }
    findings
}

/// Whether anything but its plug-in needs a node's `spec.podCIDRs`, and what.
pub(in crate::audit) fn other_user_of_pod_cidrs(plan: &Plan<'_>) -> Option<&'static str> {
    let users = [
        (Trait::CloudRoutes, "the cloud's route controller"),
        (Trait::CiliumNeedsPodCidrs, "Cilium"),
        (Trait::KubeProxyUsesPodCidrs, "kube-proxy"),
    ];
    users.into_iter().find_map(|(r#trait, name)| plan.has(r#trait).then_some(name))
}

/// The blocks in use that lie outside their own node's `spec.podCIDRs`.
fn beyond_pod_cidrs<'a>(plan: &Plan<'a>) -> impl Iterator<Item = Holding<'a>> {
    plan.in_use(|it| {
        let own = plan.nodes.get(it.node).map_or(&[][..], |node| &node.blocks);
        it.allocator != Allocator::Kubernetes
            && own.iter().any(|own| own.family() == it.block.family())
            && !own.iter().any(|own| own.contains(it.block))
    })
    .into_iter()
}

fn routed_elsewhere(plan: &Plan<'_>, routes: &Lookup<'_, Holding<'_>>) -> Vec<Finding> {
    let misrouted = beyond_pod_cidrs(plan).filter(|_| plan.nodes.len() > 1).filter_map(|holding| {
        let is_guess = !plan.plugin_has(holding.node, Trait::NeedsRoutes);
        let has_tunnel = plan.plugin_has(holding.node, Trait::CarriesTraffic)
            || !matches!(holding.allocator, Allocator::Cilium | Allocator::Calico | Allocator::KubeRouter);
        let other = routes.touching(holding.block).map(|it| it.node);
        // Without its objects, nothing shows whether the plug-in has a tunnel.
        let is_suspect = other.is_some() && holding.store != Store::Pods;
        (!has_tunnel && (is_suspect || !is_guess))
            .then_some(((is_guess, other.is_none(), holding.store), (holding, other)))
    });
    let finding = |((is_guess, _, store), group): ((bool, bool, Store), Vec<Misrouted<'_>>)| {
        let (holdings, others): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        let routes = holdings.iter().zip(&others).filter_map(|(it, other)| {
            Some(format!(
                "{} to {}",
                if store == Store::Pods { bare(it.block) } else { it.block.to_string() },
                (*other)?
            ))
        });
        let effect = match listed(routes) {
            routes if routes.is_empty() => "has no route for that".into(),
            routes => format!("sends {routes}"),
        };
        let message = format!(
            "{} from spec.podCIDRs: the cloud routes by that field, and {effect}",
            hold(&holdings, ["differs", "differ"])
        );
        let cure = match is_guess {
            true => format!(
                "this may do no harm if the plug-in has a tunnel or routes of its own: compare {ROUTE_TABLE} with {}",
                store.command()
            ),
            false => confirmed_by(
                &format!("{} and {ROUTE_TABLE}", store.command()),
                "have the plug-in use spec.podCIDRs (Cilium: ipam.mode=kubernetes) and drain and restart each node, or turn on its tunnel",
            ),
        };
        Finding::violation(FindingKind::RoutedElsewhere, message, cure).holdings(&holdings).guess_if(is_guess)
    };
    grouped(misrouted).map(finding).collect()
}

fn unknown_to_kube_proxy(plan: &Plan<'_>) -> Option<Finding> {
    let is_affected = |it: &Holding<'_>| leaves_services_to_kube_proxy(plan, it.allocator);
    let holdings: Vec<_> = beyond_pod_cidrs(plan).filter(is_affected).collect();
    (!holdings.is_empty()).then(|| {
        let lead = hold(&holdings, ["lies", "lie"]);
        let message =
            format!("{lead} outside spec.podCIDRs, by which kube-proxy knows its node's pods: it masquerades them");
        let cure = "set kube-proxy's detectLocalMode to ClusterCIDR, with a clusterCIDR that covers the pools";
        Finding::warning(FindingKind::OutsideConfiguredRange, message, cure).holdings(&holdings)
    })
}
