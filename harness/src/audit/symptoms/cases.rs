//! Whether each complaint still holds, and of which node.

use std::collections::{HashMap, HashSet};

use jiff::SignedDuration;

use crate::audit::complaints::{Diagnosis, NO_ADDRESS, Reason, Topic};
use crate::audit::inventory::{Body, Complaint, KindId, Waiting};
use crate::audit::plan::Plan;
use crate::model::cidr::Cidr;

/// A pod that has waited less is only starting.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(2);

/// One complaint about one pod or node.
#[derive(Clone, Copy)]
pub(in crate::audit) struct Case<'a> {
    pub reason: &'static Reason,
    pub diagnosis: &'static Diagnosis,
    /// Empty if it is about a node.
    pub pod: &'a str,
    /// Empty if it is not known.
    pub node: &'a str,
    pub range: Option<&'a [Cidr; 2]>,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::audit) enum State {
    Current,
    /// Its pod or node is gone, which does not show that the cause is.
    Gone,
    Recovered,
}

pub(in crate::audit) fn all<'a>(plan: &Plan<'a>) -> Vec<Case<'a>> {
    // Pods of one namespace say nothing of those in another.
    let namespace = |name: &'a str| name.split_once('/').unwrap_or_default().0;
    let mut namespaces = plan.inventory.of(KindId::Pod).map(|it| namespace(it.0));
    let first = namespaces.next();
    let has_several = !plan.complaints.is_empty() && namespaces.any(|it| Some(it) != first);
    let is_listed = |pod| has_several || first == Some(namespace(pod));
    let case = |complaint: &'a Complaint, pod: &'a str| {
        let &Complaint { reason, diagnosis, ref node, ref range, .. } = complaint;
        let (node, state) = match plan.inventory.get(KindId::Pod, pod).map(|it| &it.facts.body) {
            _ if pod.is_empty() => (&**node, state_of_node(plan, reason.topic, node)),
            Some(Body::Waiting(waiting)) => (&*waiting.node, State::Current),
            Some(_) => (&**node, State::Recovered),
            None => (&**node, if is_listed(pod) { State::Gone } else { State::Current }),
        };
        Case { reason, diagnosis, pod, node, range: range.as_deref(), state }
    };
    let mut cases = Vec::new();
    for &complaint in &plan.complaints {
        cases.extend(complaint.pods.split('\n').map(|pod| case(complaint, pod)));
    }
    let volumes: HashMap<_, _> =
        cases.extract_if(.., |it| it.reason.topic == Topic::Volume).map(|it| (it.pod, it.diagnosis)).collect();

    let complained: HashSet<_> = cases.iter().filter(|it| it.state == State::Current).map(|it| it.pod).collect();

    let is_stuck = |pod: &Waiting| {
        pod.since.zip(plan.inventory.time).is_none_or(|(since, now)| now.duration_since(since) >= STUCK_AFTER)
    };
    for &(pod, waiting) in plan.waiting_pods.iter().filter(|it| is_stuck(it.1) && !complained.contains(it.0)) {
        let diagnosis = volumes.get(pod).copied().unwrap_or(&NO_ADDRESS.default);

        cases.push(Case {
            reason: &NO_ADDRESS,
            diagnosis,
            pod,
            node: &waiting.node,
            range: None,
            state: State::Current,
        });
    }
    cases
}

fn state_of_node(plan: &Plan<'_>, topic: Topic, name: &str) -> State {
    match (plan.nodes.get(name), topic) {
        (None, _) if !plan.nodes.is_empty() => State::Gone,
        (Some(node), Topic::Block) if !node.blocks.is_empty() => State::Recovered,
        (Some(node), Topic::Route) if node.has_route => State::Recovered,
        _ => State::Current,
    }
}
