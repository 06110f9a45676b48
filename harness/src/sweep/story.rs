//! A scenario with a `sweep` step, cut into the parts that cases are made of.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::error::Result;
use crate::spec::scenario::steps::{AddNodes, FaultStep, LifecycleStep, NodeStep, PoolStep, Step, SweepStep};
use crate::spec::scenario::{Scenario, WrittenStep};
use crate::spec::yaml::{API_VERSION, flow, unbraced};

/// Long enough to see what the target asks for on a timer.
const AT_REST: &str = "awaitQuiet: {for: 4s}";
const QUIET: &str = "awaitQuiet";

pub(super) struct Story {
    pub scenario: Scenario,
    pub beats: Vec<Beat>,
    /// Those of its nodes and pools.
    pub names: BTreeSet<String>,
    /// Its steps, with a wait for quiet in place of `sweep` and after each beat.
    steps: Vec<String>,
    /// `finish`, and what the story has after that.
    ending: Vec<String>,
}

/// Steps that act, and the steps that then wait for the target.
pub(super) struct Beat {
    /// The numbers of its first step and of the next beat's, in the lesson.
    pub first_step: usize,
    pub end_step: usize,
    /// Its acting steps, in forms that wait for nothing.
    actions: Vec<String>,
    /// Whether it has only such actions. Others expect something of the target, which a fault would keep it from.
    pub is_simple: bool,
    pub starts_or_stops: bool,
    pub injects: bool,
}

impl Story {
    /// `marker` is the index of the `sweep` step.
    pub fn new(scenario: &Scenario, marker: usize, has_pool_objects: bool) -> Self {
        let yaml = |written: &WrittenStep| written.yaml.clone();
        // Else a case's own `startTarget`, after a kill, would be taken for the first.
        let start = scenario.starts_target().then(|| "startTarget".into());
        let mut steps = Vec::from_iter(start.into_iter().chain(scenario.steps[..marker].iter().map(yaml)));
        steps.push(QUIET.into());
        let mut beats = Vec::new();
        let swept = &scenario.steps[marker + 1..];
        let finish = swept.iter().position(|it| matches!(it.step, Step::Sweep(SweepStep::Finish)));
        let (swept, ending) = swept.split_at(finish.unwrap_or(swept.len()));
        let ending = Vec::from_iter(["finish".into()].into_iter().chain(ending.iter().skip(1).map(yaml)));
        for written in swept.chunk_by(|one, next| !waits(&one.step) || waits(&next.step)) {
            let (first_step, acting) = (steps.len() + 1, || written.iter().filter(|it| !waits(&it.step)));
            steps.extend(written.iter().map(yaml).chain([QUIET.into()]));
            let actions: Option<Vec<_>> = acting().map(|it| without_waits(it, has_pool_objects)).collect();
            beats.push(Beat {
                first_step,
                end_step: steps.len() + 1,
                is_simple: actions.as_ref().is_some_and(|it| !it.is_empty()),
                actions: actions.unwrap_or_default().concat(),
                starts_or_stops: acting().any(|it| matches!(it.step, Step::Lifecycle(_))),
                injects: acting().any(|it| matches!(it.step, Step::Faults(_))),
            });
        }
        let mut names = BTreeSet::from_iter(scenario.all_pools().map(|pool| pool.name.clone()));
        for written in &scenario.steps {
            if let Step::Nodes(NodeStep::AddNodes(AddNodes { names: nodes, .. })) = &written.step {
                names.extend(nodes.iter().cloned());
            }
        }
        Self { scenario: scenario.clone(), beats, names, steps, ending }
    }

    /// The story with no fault, from which the points are learned.
    pub fn lesson(&self) -> Result<Scenario> {
        let steps = [&self.steps[..], &[AT_REST.into()], &self.ending].concat();
        Ok(Scenario { name: self.scenario.name.clone(), ..Scenario::generated(&self.file("lesson", "", &steps))? })
    }

    /// The number of the lesson's step in which nothing happens.
    pub fn rest_step(&self) -> usize {
        self.steps.len() + 1
    }

    /// The steps up to a beat, and its actions between `before` and `after`. Later beats could not count on what a
    /// fault leaves of this one, so the ending takes their place.
    pub fn steps_around(&self, beat: usize, before: &[Value], after: &[Value]) -> Vec<String> {
        let (Beat { first_step, actions, .. }, lines) =
            (&self.beats[beat], |it: &[Value]| it.iter().map(unbraced).collect());
        [self.steps[..first_step - 1].to_vec(), lines(before), actions.clone(), lines(after), self.ending.clone()]
            .concat()
    }

    pub fn file(&self, name: &str, description: &str, steps: &[String]) -> String {
        let Scenario { profile, verifies, pools, service_ranges, replicas, .. } = &self.scenario;
        let fields = json!({
            "apiVersion": API_VERSION, "kind": "Scenario", "name": name, "description": description, "profile": profile,
            "verifies": verifies.get(..1), "pools": pools, "serviceRanges": service_ranges, "replicas": replicas,
        });
        let given = fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, it)| ![json!(null), json!([]), json!("")].contains(it));
        let head = given.map(|(key, value)| format!("{key}: {}\n", flow(value)));
        head.chain(["steps:\n".into()]).chain(steps.iter().map(|step| format!("  - {step}\n"))).collect()
    }
}

fn waits(step: &Step) -> bool {
    use Step::*;
    matches!(step, Expect(_) | Reporting(_) | Sweep(SweepStep::AwaitQuiet(_)))
        || matches!(step, Faults(FaultStep::AwaitFault(_)) | Pools(PoolStep::ExpectPool(_)))
}

fn without_waits(written: &WrittenStep, has_pool_objects: bool) -> Option<Vec<String>> {
    const START: &str = "startTarget: {wait: false}";
    let is_simple = match &written.step {
        Step::Lifecycle(LifecycleStep::StartTarget(_)) => return Some(vec![START.into()]),
        Step::Lifecycle(LifecycleStep::RestartTarget) => return Some(vec!["stopTarget".into(), START.into()]),
        Step::Lifecycle(step) => step.finds_running().is_some(),
        Step::Nodes(step) => !matches!(step, NodeStep::Churn(_)),
        Step::Pools(PoolStep::SetPools(pools) | PoolStep::AddPools(pools)) => {
            has_pool_objects && pools.iter().all(|pool| !pool.via_flags)
        }
        Step::Pools(PoolStep::DeletePools(_)) | Step::Faults(_) | Step::ServiceCidrs(_) => true,
        _ => false,
    };
    is_simple.then(|| vec![written.yaml.clone()])
}
