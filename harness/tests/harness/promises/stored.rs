//! files/stored-0.1.0 holds what a user of that release wrote, and the run that it made of them. Never change it.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use rstest::{fixture, rstest};
use serde_json::{Value, json};

use crate::common::workplace::{Finished, Workplace, place};

#[fixture]
fn stored(place: Workplace) -> Workplace {
    let files = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files/stored-0.1.0/.");
    assert!(Command::new("cp").args(["-R", files]).arg(place.0.path()).status().unwrap().success());
    place
}

fn report(place: &Workplace, folder: &str) -> Value {
    serde_json::from_slice(&fs::read(place.path(folder).join("report.json")).unwrap()).unwrap()
}

/// These fields of each scenario of a report, by its name.
fn scenarios(report: &Value, fields: &[&str]) -> BTreeMap<String, Value> {
    let chosen = |scenario: &Value| json!(Vec::from_iter(fields.iter().map(|field| scenario.pointer(field))));
    report["scenarios"].as_array().unwrap().iter().map(|it| (it["name"].as_str().unwrap().into(), chosen(it))).collect()
}

const FINDINGS: &[&str] = &["/verdict", "/digest", "/knownFailure", "/violations/0/requirement", "/violations/0/step"];

#[rstest]
fn released_scenarios_keep_their_digests(place: Workplace) {
    place.run("run --offline --kubernetes 1.2.3 --scenario *", 3);
    let digests = scenarios(&report(&place, "ipamcheck-out"), &["/digest"]);
    let pinned: Vec<_> =
        include_str!("../../files/digests.txt").lines().filter(|line| !line.starts_with('#')).collect();
    let changed = pinned.iter().filter_map(|line| {
        let (name, digest) = line.split_once(' ').unwrap();
        let now = digests.get(name).and_then(|it| it[0].as_str()).unwrap_or("is gone");
        (now != digest).then(|| format!("{name} {now}\n"))
    });
    assert!(pinned.len() > 100, "digests.txt was misread");
    let changed: String = changed.collect();
    assert!(changed.is_empty(), "these differ from tests/files/digests.txt:\n{changed}");
}

#[rstest]
fn every_kind_of_file_is_valid(stored: Workplace) {
    stored.run("validate scenarios.yaml target.yaml other-targets.yaml known-failures.yaml", 0).says(&[
        "scenario refused-then-served/busy (6 steps), scenario wider-blocks (5 steps)",
        "target my-allocator",
        "target in-annotation, target in-objects",
        "known failures (1)",
    ]);
}

#[rstest]
fn the_run_replays_to_the_same_findings(stored: Workplace) {
    stored.run("replay run --out again", 0).says(&["1 passed, 1 known failed"]);
    let fields = [FINDINGS, &["/violations/0/message", "/violations/0/events", "/logTail", "/repeat"]].concat();
    assert_eq!(scenarios(&report(&stored, "again"), &fields), scenarios(&report(&stored, "run"), &fields));
}

/// files/run-suite-2 is from the second release. It has each verdict, and expectations as sentences.
#[rstest]
fn a_run_of_suite_2_replays_to_the_same_verdicts(place: Workplace) {
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files/run-suite-2");
    Finished::of(place.command("replay --out again").arg(run), 1).says(&["1 passed, 1 failed, 1 inconclusive"]);
    let fields = [FINDINGS, &["/violations/0/message", "/reason"]].concat();
    assert_eq!(scenarios(&report(&place, "again"), &fields), scenarios(&report(&place, run), &fields));
}

#[rstest]
fn the_command_of_the_run_gives_the_same_findings_today(stored: Workplace) {
    let then = report(&stored, "run");
    let command = then["command"].as_str().unwrap().strip_prefix("ipamcheck ").unwrap();
    stored.run(&command.replace("--out run", "--out today"), 0);
    let today = report(&stored, "today");
    assert_eq!(scenarios(&today, FINDINGS), scenarios(&then, FINDINGS));
    assert_eq!(today["target"]["digest"], then["target"]["digest"]);
}
