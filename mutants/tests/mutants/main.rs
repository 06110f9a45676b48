//! Tests of the built-in suite: it fails every mutant, and passes every lawful allocator.
//!
//! They are one binary so that they share clusters.

mod caught;
mod doubts;
mod forms;
mod lawful;
mod mistakes;
mod mutant;
mod packaged;
mod silence;
mod stores;
mod swept;
mod upgrades;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ipamcheck::{Builder, Harness, Outcome, Scenario, Verdict};

const ALLOCATOR: &str = env!("CARGO_BIN_EXE_ipamcheck-mutants");

/// The target file of this name, with a folder of logs for this `variant` of it.
fn target(name: &str, variant: &str) -> Builder {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("targets/{name}.yaml"));
    Harness::builder(file).set("binary", ALLOCATOR).out(logs(name, variant))
}

fn logs(name: &str, variant: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).join(variant)
}

/// A built-in scenario, or one row of it.
fn scenario(name: &str) -> &'static Scenario {
    Scenario::suite().iter().find(|each| each.name() == name).unwrap_or_else(|| panic!("there is no scenario {name}"))
}

/// Scenarios spend most of their time waiting, so it pays to have more threads than cores. Each takes a cluster.
fn in_parallel<T: Send, R: Send>(jobs: Vec<T>, threads: usize, run: impl Fn(T) -> R + Sync) -> Vec<R> {
    assert!(!jobs.is_empty());
    let queue = Mutex::new(jobs.into_iter());
    let next = || queue.lock().expect("nothing panics under the lock").next();
    let work = || std::iter::from_fn(next).map(&run).collect::<Vec<_>>();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("no job has panicked")).collect()
    })
}

fn assert_all_pass(harness: &Harness, scenarios: Vec<&Scenario>, threads: usize) {
    let outcomes = in_parallel(scenarios, threads, |scenario| harness.run(scenario).expect("a cluster starts"));
    let others: Vec<_> = outcomes.iter().filter(|it| it.verdict != Verdict::Passed).map(Outcome::to_string).collect();
    assert!(others.is_empty(), "{} of {} did not pass:\n{}", others.len(), outcomes.len(), others.join("\n"));
}

/// The mutant's target file with more lines at its end.
fn target_with(variant: &str, lines: &str) -> Builder {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{variant}.yaml"));
    std::fs::write(&file, format!("{}\n{lines}\n", include_str!("../../targets/mutant.yaml")))
        .expect("a writable folder");
    Harness::builder(file).set("binary", ALLOCATOR).out(logs("mutant", variant))
}

/// Asserts that the scenario failed, and first of all for one of these requirements.
#[track_caller]
fn assert_fails_for(requirements: &[&str], outcome: &Outcome) {
    println!("{outcome}");
    assert_eq!(outcome.verdict, Verdict::Failed);
    let first = outcome.violations[0].requirement.as_str();
    assert!(requirements.contains(&first), "it failed for {first}, and not for {requirements:?}");
}
