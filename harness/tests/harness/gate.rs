//! From a first run to a green gate, and what a Go project needs of a run.

use std::path::Path;

use rstest::rstest;
use serde_json::json;

use crate::common::workplace::{Workplace, place};
use crate::daily::RUN;

#[rstest]
fn a_written_list_makes_the_gate_green_until_an_entry_is_mended(place: Workplace) {
    place.old_run("run", |_| {});
    place.run("replay run --write-known-failures known.yaml", 1).says(&["overlap  RECONF-01", "wrote:  known.yaml"]);
    let gate = "replay run --known-failures known.yaml --fail-on-mended --out again";
    place.run(gate, 0).says(&["RECONF-01 (known)"]);

    place.write("known.yaml", &(place.read("known.yaml") + "  - {scenario: lost-reply, reason: bug 8}\n"));
    place.run("replay run --known-failures known.yaml", 0);
    place.run(gate, 1).says(&["unexpected pass: lost-reply"]);
    assert!(place.read("again/junit.xml").contains("<failure"));
    place.run("replay run --write-known-failures known.yaml", 1);
    place.run(gate, 0);

    // The list that is given replaces the one that the run had.
    place.write("none.yaml", "{apiVersion: ipamcheck/v1, kind: KnownFailures}");
    place.run("replay again --known-failures none.yaml", 1);
}

#[rstest]
fn another_kind_of_file_is_not_written_over(place: Workplace) {
    place.target_after("true");
    let before = place.read("target.yaml");
    place.run(&format!("{RUN} --write-known-failures target.yaml"), 2).says(&["target.yaml:1:"]);
    assert_eq!(place.read("target.yaml"), before);
}

#[rstest]
fn a_data_race_fails_a_scenario_that_else_passes(place: Workplace) {
    place.target_after("printf 'WARNING: DATA RACE\\nWrite at 0x1 by goroutine 7:\\n' >&2");
    let run = format!("{RUN} --scenario new-node --skip */ipv6 --target-version v2 --write-known-failures known.yaml");
    place.run(&run, 1).says(&["crash  INV-07", "Write at 0x1 by goroutine 7", "reference v2 on Kubernetes"]);
    let report = place.json("ipamcheck-out/report.json");
    assert_eq!(report["brokenRequirements"][0]["scenarios"], json!(["new-node/ipv4"]));
    assert_eq!(report["scenarios"][1]["verdict"], "skipped");
    place.run("replay ipamcheck-out --known-failures known.yaml", 0);
    place.run("report-bug ipamcheck-out new-node", 0).says(&["| reference | v2 |", "Write at 0x1"]);

    place.old_run("before", |report| report["target"]["version"] = json!("v1"));
    place.run("compare before ipamcheck-out", 1).says(&["From kube-controller-manager v1 on", "to reference v2 on"]);
    place.run("run --skip new-nod", 2).says(&["--skip new-nod selects nothing", "new-node"]);
}

#[rstest]
fn what_a_target_writes_as_it_is_told_to_stop_is_kept_and_judged(place: Workplace) {
    place.target_after("(trap 'echo 1 >counters; echo lost 3 blocks; exit' TERM; sleep 600 & wait) & true");
    let mut target = place.json("target.yaml");
    target["failOnLog"] = json!(["^lost [1-9]"]);
    place.write("target.yaml", &target.to_string());
    place.run(&format!("{RUN} --scenario new-node/ipv4"), 1).says(&["INV-07: target.log says: lost 3 blocks"]);
    assert_eq!(place.read("counters"), "1\n");
}

#[rstest]
#[ignore = "it takes root or user namespaces"]
fn each_replica_has_a_private_run(place: Workplace) {
    let mark = "/run/ipamcheck-test-of-private-run";
    place.target_after(&format!("mkdir {mark} || exit 1"));
    let mut target = place.json("target.yaml");
    target["privateRun"] = json!(true);
    place.write("target.yaml", &target.to_string());
    place.run(&format!("{RUN} --scenario new-node"), 0).says(&["2 passed"]);
    assert!(!Path::new(mark).exists());
}
