//! Ties each complaint to its cause, explains it as harmless, or says what to look at next.

pub(super) mod cases;
pub(super) mod faults;

use std::collections::HashMap;

use serde::Serialize;

use self::cases::{Case, State};
use super::checks::grouped;
use super::checks::routes::other_user_of_pod_cidrs;
use super::complaints::{Diagnosis, NO_ADDRESS, Outcome, Reason, Topic};
use super::finding::{Finding, FindingKind};
use super::plan::{Plan, Trust};
use super::plugins::Allocator;
use super::statement::Trait;
use super::words::listed;

/// What pods or nodes complain of, for one reason and with one explanation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(super) struct Symptom {
    pub reason: &'static str,
    pub verdict: Verdict,
    pub message: String,
    /// The finding that causes it, or may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<FindingKind>,
    /// What to look at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<&'static str>,
    pub nodes: Vec<String>,
    pub objects: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Verdict {
    Caused,
    Unexplained,
    Harmless,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Explanation {
    /// Findings are given by their places.
    CausedBy(usize),
    /// A finding that is only a guess may cause it.
    Unexplained(Option<usize>),
    Harmless(&'static str),
}

impl Symptom {
    /// A pod can wait for other things than its address, so that alone is no sign of a broken network.
    pub fn leaves_doubt(&self) -> bool {
        self.verdict == Verdict::Unexplained && self.reason != NO_ADDRESS.name
    }
}

/// A warning that turns out to cause a symptom becomes a violation.
pub(super) fn explain(plan: &Plan<'_>, cases: &[Case<'_>], findings: &mut [Finding]) -> Vec<Symptom> {
    let mut causes = HashMap::<(FindingKind, &str), usize>::new();
    for (place, finding) in findings.iter().enumerate().filter(|_| !cases.is_empty()) {
        if finding.is_violation || finding.is_guess || finding.kind == FindingKind::Unserved {
            finding.nodes.iter().for_each(|node| _ = causes.entry((finding.kind, node)).or_insert(place));
        }
    }
    let holders: HashMap<_, _> = match cases.iter().any(|it| it.node.is_empty()) {
        true => plan.blocks.holdings.iter().map(|it| (it.block.first(), it.node)).collect(),
        false => HashMap::new(),
    };
    let mut harmful = Vec::new();
    let explained = cases.iter().map(|case| {
        // host-local starts one address into its node's block.
        let by_range = || case.range.and_then(|it| holders.get(&it[0].first().wrapping_sub(1)).copied());
        let node = Some(case.node).filter(|it| !it.is_empty()).or_else(by_range).unwrap_or_default();
        let cause = possible_causes(case).iter().find_map(|&kind| causes.get(&(kind, node)).copied());
        let explanation = match (why_harmless(plan, case), cause) {
            (_, Some(cause)) if case.state == State::Gone && case.diagnosis.outcome == Outcome::NoAddress => {
                Explanation::Unexplained(Some(cause))
            }
            (Some(why), _) => Explanation::Harmless(why),
            (None, Some(cause)) if !findings[cause].is_guess => {
                harmful.push(cause);
                Explanation::CausedBy(cause)
            }
            (None, cause) => Explanation::Unexplained(cause),
        };
        ((explanation, case.reason, case.diagnosis), (case.pod, node))
    });
    let symptoms = grouped(explained).map(|(key, group)| symptom(key, group, findings)).collect();
    harmful.into_iter().for_each(|place| findings[place].is_violation = true);
    symptoms
}

fn possible_causes(case: &Case<'_>) -> &'static [FindingKind] {
    use FindingKind::{LeakedAddresses, NoAddressLeft, PodsDoNotFit, ReportedFault, Unserved};
    match case.diagnosis.outcome {
        Outcome::FollowsFrom(kinds) => kinds,
        Outcome::NoAddress => &[LeakedAddresses, NoAddressLeft, PodsDoNotFit, Unserved],
        Outcome::Fault => &[ReportedFault],
        Outcome::NotAboutAddresses => &[],
    }
}

pub(super) fn why_harmless(plan: &Plan<'_>, case: &Case<'_>) -> Option<&'static str> {
    let design = plan.blocks.design(case.node);
    let ignores_pod_cidrs = design.is_some_and(|it| match it.trust {
        Trust::Doubtful => false,
        Trust::Unknown => plan.blocks.of(case.node).is_empty(),
        _ => match plan.blocks.of(case.node) {
            [] => !it.allocators.contains(&Allocator::Kubernetes),
            blocks => blocks.iter().all(|it| it.allocator != Allocator::Kubernetes),
        },
    });
    Some(match (case.state, case.reason.topic) {
        (State::Recovered, Topic::Block) => "the block has been given since",
        (State::Recovered, Topic::Route) => "the route has been made since",
        (State::Recovered, _) => "the wait for an address is over",
        (State::Gone, _) => "what complained no longer exists",
        _ if case.diagnosis.outcome == Outcome::NotAboutAddresses => "that is not about addresses",
        (_, Topic::Block) if ignores_pod_cidrs && other_user_of_pod_cidrs(plan).is_none() => {
            "its pods get their addresses elsewhere, and nothing in the input uses spec.podCIDRs; \
             --allocate-node-cidrs=false ends the Events"
        }
        (_, Topic::Route) if plan.plugin_has(case.node, Trait::CarriesTraffic) && !is_unavailable(plan, case.node) => {
            "the plug-in needs no cloud routes; --configure-cloud-routes=false ends the Events"
        }
        _ if plan.nodes.get(case.node).is_some_and(|it| it.is_silent) && case.reason.topic != Topic::Block => {
            "the node's kubelet has stopped reporting, which is not about addresses"
        }
        _ => return None,
    })
}

fn is_unavailable(plan: &Plan<'_>, node: &str) -> bool {
    plan.nodes.get(node).is_some_and(|it| !it.complaints.is_empty())
}

fn symptom(
    (explanation, reason, diagnosis): (Explanation, &'static Reason, &'static Diagnosis),
    group: Vec<(&str, &str)>,
    findings: &[Finding],
) -> Symptom {
    let sorted = |mut names: Vec<_>| {
        names.retain(|it: &&str| !it.is_empty());
        names.sort_unstable();
        names.dedup();
        names
    };
    let (pods, nodes) = group.into_iter().unzip();
    let (pods, nodes) = (sorted(pods), sorted(nodes));
    let places = [("pod", &pods), ("node", &nodes)].into_iter().filter(|it| !it.1.is_empty());
    let places: Vec<_> = places
        .map(|(noun, names)| format!("{noun}{} {}", if names.len() == 1 { "" } else { "s" }, listed(names)))
        .collect();
    let (verdict, cause, end) = match explanation {
        Explanation::CausedBy(place) => {
            (Verdict::Caused, Some(place), format!("; the cause: {}", findings[place].message))
        }
        Explanation::Unexplained(Some(place)) => {
            (Verdict::Unexplained, Some(place), format!("; the cause may be: {}", findings[place].message))
        }
        Explanation::Unexplained(None) => (Verdict::Unexplained, None, String::new()),
        Explanation::Harmless(why) => (Verdict::Harmless, None, format!("; {why}")),
    };
    Symptom {
        reason: reason.name,
        verdict,
        message: format!("{} for {}: {}{end}", reason.name, places.join(" on "), diagnosis.meaning),
        cause: cause.map(|place| findings[place].kind),
        next: (verdict == Verdict::Unexplained).then_some(diagnosis.next),
        nodes: nodes.into_iter().map(Into::into).collect(),
        objects: pods.iter().map(|it| format!("Pod {it}")).collect(),
    }
}
