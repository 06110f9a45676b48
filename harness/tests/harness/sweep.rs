//! The sweep through the command. kube-controller-manager frees the block of a write that has failed, though it may land.

use rstest::rstest;
use serde_json::json;

use crate::common::workplace::{Finished, Workplace, place};

const CAUSE: &str = "found-overlap-on-write-lands-late-and-retry-refused";
const RUN: &str = "run stories.yaml --target kube-controller-manager";
const STORIES: &str = "
apiVersion: ipamcheck/v1
kind: Scenario
name: own
table:
  ipv4: {range: 10.60.0.0/23}
  ipv6: {range: 'fd00:60::/119'}
pools: [{name: main, range: $range, hostBits: 8}]
steps:
  - addNodes: [y]
  - expect: {}
  - sweep: {resources: [blocks], pairs: true, cases: '* {refused-429,lands-late+retry-refused-40?+rivals}'}
  - addNodes: [z]
  - expect: {}
";

#[rstest]
fn a_cause_is_shown_once_and_can_be_repeated_merged_replayed_and_known(place: Workplace) {
    place.write("stories.yaml", STORIES);
    place.run(&format!("{RUN} --shard 1/2 --out one"), 1).says(&[CAUSE, "INV-01", "The sweep had 3 cases at 1 points"]);
    let known = json!({"apiVersion": "ipamcheck/v1", "kind": "KnownFailures", "failures": [{"scenario": CAUSE, "reason": "r"}]});
    place.run(&format!("{RUN} --shard 2/2 --out two"), 1);
    place.run("merge one two --out whole", 1);
    place.run("replay whole --out again", 1);
    let scenarios = &place.json("again/report.json")["scenarios"];
    let names =
        Vec::from_iter(scenarios.as_array().unwrap().iter().map(|it| (it["name"].as_str(), it["verdict"].as_str())));
    assert_eq!(names, ["own/ipv4", CAUSE, "own/ipv6"].map(|name| (Some(name), Some("failed"))));
    assert_eq!(scenarios[2]["sweep"]["causes"], json!([CAUSE]));
    assert!(place.read("again/report.html").contains("It swept 3 of 3 cases"));

    let repeat = scenarios[1]["repeat"].as_str().unwrap().strip_prefix("ipamcheck ").unwrap();
    Finished::of(&mut place.command(repeat), 1).says(&[CAUSE, "INV-01"]);
    place.write("known.json", &known.to_string());
    place.run(&format!("{RUN} --scenario own/ipv4 --known-failures known.json --out one"), 0).says(&["2 known failed"]);
    assert_eq!(place.json("one/report.json")["scenarios"][0]["sweep"]["digest"], scenarios[0]["sweep"]["digest"]);
}

#[rstest]
fn a_sample_says_that_it_is_one(place: Workplace) {
    place.run("run --scenario sweep-serve/ipv4 --sample 2 --out out", 0).says(&["The sample of the sweep had 2 cases"]);
    let report = place.json("out/report.json");
    let story = report["scenarios"].as_array().unwrap().iter().find(|it| it["verdict"] == "passed").unwrap();
    assert!(story["sweep"]["leftOut"].as_u64() > Some(100) && story["repeat"].as_str().unwrap().contains("--sample=2"));
}

#[rstest]
fn a_story_with_no_case_has_not_passed(place: Workplace) {
    place.write("stories.yaml", &STORIES.replace("[blocks]", "[pods]"));
    place.run(&format!("{RUN} --scenario own/ipv4"), 3).says(&["it has no case"]);
}
