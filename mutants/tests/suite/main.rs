//! Tests of the built-in suite: it fails every mutant, and passes every lawful allocator.
//!
//! They are one binary so that they share clusters.

mod caught;
mod forms;
mod lawful;

use std::path::Path;
use std::sync::Mutex;

use ipamcheck::{Builder, Harness, Outcome, Scenario, Verdict};

const ALLOCATOR: &str = env!("CARGO_BIN_EXE_ipamcheck-mutants");

/// The target file of this name, with a folder of logs for this `variant` of it.
fn target(name: &str, variant: &str) -> Builder {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("targets/{name}.yaml"));
    let out = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).join(variant);
    Harness::builder(file).set("binary", ALLOCATOR).out(out)
}

/// A built-in scenario, or one row of it.
fn scenario(name: &str) -> &'static Scenario {
    Scenario::suite().iter().find(|each| each.name() == name).unwrap_or_else(|| panic!("there is no scenario {name}"))
}

/// Runs the scenarios on several clusters at once, since most of their time is spent waiting.
fn assert_all_pass(harness: &Harness, scenarios: Vec<&Scenario>, clusters: usize) {
    assert!(!scenarios.is_empty());
    let queue = Mutex::new(scenarios.into_iter());
    let next = || queue.lock().expect("no worker has panicked").next();
    let work = || std::iter::from_fn(next).map(|it| harness.run(it).expect("a cluster starts")).collect::<Vec<_>>();
    let outcomes: Vec<Outcome> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..clusters).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("no worker has panicked")).collect()
    });
    let others: Vec<_> = outcomes.iter().filter(|it| it.verdict != Verdict::Passed).map(Outcome::to_string).collect();
    assert!(others.is_empty(), "{} of {} did not pass:\n{}", others.len(), outcomes.len(), others.join("\n"));
}

/// Asserts that the scenario failed, and first of all for this requirement.
#[track_caller]
fn assert_fails_for(requirement: &str, outcome: &Outcome) {
    println!("{outcome}");
    let first = outcome.violations.first().map(|violation| violation.requirement.as_str());
    assert_eq!((outcome.verdict, first), (Verdict::Failed, Some(requirement)));
}
