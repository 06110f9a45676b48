//! Checks whether the nodes and pods that a config plans will fit.

use super::nodes::{mask_for, room_for_pods};
use crate::audit::finding::{Finding, FindingKind};
use crate::audit::plan::Plan;
use crate::audit::statement::Planned;
use crate::audit::usage::Taken;

/// The kubelet's default.
const MAX_PODS: u32 = 110;

pub(super) fn all(plan: &Plan<'_>, taken: &Taken) -> Vec<Finding> {
    let nodes =
        plan.planned.iter().filter_map(|it| if let Planned::Nodes(count) = it { Some(*count) } else { None }).max();
    let pods =
        plan.planned.iter().filter_map(|it| if let Planned::MaxPods(count) = it { Some(*count) } else { None }).max();
    let (pods, has_other_plugin) = (pods.unwrap_or(MAX_PODS), plan.planned.contains(&&Planned::OtherPlugin));
    let proviso = if has_other_plugin { ", if the plug-in uses spec.podCIDRs" } else { "" };
    let mut findings = Vec::new();
    for usage in plan.pools.iter().flat_map(|pool| taken.measure(pool)).filter(|it| it.unusable.is_none()) {
        let (range, name, mask, free) = (usage.range, &usage.name, usage.mask, usage.free);
        if free < nodes.unwrap_or(2) as u128 {
            let holds = if free == 1 { "one node's block".into() } else { format!("{free} nodes' blocks") };
            let effect =
                nodes.map_or("a second node would get none".into(), |it| format!("at least {it} nodes are planned"));
            let message = format!("the range {range} ({name}) holds only {holds} of /{mask}, and {effect}{proviso}");
            let cure = "use a wider range, or smaller blocks (--node-cidr-mask-size), before the cluster is made";
            let finding = Finding::warning(FindingKind::TooSmall, message, cure).at([range]);
            findings.push(finding.violation_if(nodes.is_some() && !has_other_plugin));
        }
        if let (services, lost @ 1..) = &usage.lost_to_services {
            let message =
                format!("the Service range {services} lies in {range} ({name}), and takes {lost} of its blocks");
            findings.push(Finding::warning(FindingKind::ServiceRangeInPool, message, "keep the two apart").at([range]));
        }
        let room = room_for_pods(range.family(), mask);
        if room < pods.into() {
            let message =
                format!("a node allows {pods} pods, which do not fit in a /{mask} of {room} addresses{proviso}");
            let cure =
                format!("use a mask of {} or less, or lower the kubelet's maxPods", mask_for(range.family(), pods));
            findings.push(Finding::warning(FindingKind::PodsDoNotFit, message, cure));
        }
    }
    findings
}
