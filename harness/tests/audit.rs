//! `audit`, on saved lists and on a real cluster.

#![cfg(test)]

mod common;

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use common::workplace::{Workplace, place};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;
use serde_json::{Value, json};

const NODES: &str = "\
apiVersion: v1
items:
- {kind: Node, metadata: {name: a}, spec: {podCIDRs: [10.60.0.0/24]}}
- {kind: Node, metadata: {name: b}, spec: {podCIDRs: [10.60.1.0/24]}}
- {kind: Node, metadata: {name: c}}
kind: List
";

#[rstest]
#[case("--nodes nodes.yaml", 0, &["node c has no block", "not checked: blocks outside the pools", "3 nodes: 0 violations"])]
#[case("--nodes nodes.yaml --strict", 1, &["1 warning"])]
#[case("--nodes nodes.yaml --cluster-cidr 10.60.0.0/24", 1, &["node b holds 10.60.1.0/24, which lies in no pool", "100%"])]
#[case("--nodes nodes.yaml --service-cluster-ip-range 10.60.0.0/25", 1, &["node a holds", "Service range"])]
#[case("--nodes nodes.yaml --propose-mask 23", 1, &["nodes a, b share the new block 10.60.0.0/23", "2 nodes at risk"])]
#[case("--nodes nodes.yaml --propose-range 10.60.0.0/24 --propose-mask 8", 2, &["a /8 block is larger than the range"])]
#[case("--nodes nodes.yaml --propose-mask 64", 2, &["/64 is no mask for IPv4"])]
#[case("--nodes nodes.yaml --cluster-cidr 10.60.1.0/22", 2, &["has host bits set; did you mean 10.60.0.0/22?"])]
#[case("--nodes nodes.yaml --watch", 2, &["cannot be used with"])]
#[case("--nodes absent.yaml", 2, &["absent.yaml: cannot read it"])]
#[case("--kubeconfig absent", 2, &["absent: failed to read"])]
#[case("--strict", 2, &["--nodes <FILE>|--kubeconfig <FILE>"])]
fn the_exit_code_tells_a_violation_from_bad_usage(
    place: Workplace,
    #[case] arguments: &str,
    #[case] code: i32,
    #[case] parts: &[&str],
) {
    place.write("nodes.yaml", NODES);
    place.run(&format!("audit {arguments}"), code).says(parts);
}

#[rstest]
fn a_broken_kubeconfig_is_not_quoted(place: Workplace) {
    place.write("kubeconfig", "users: [{user: {token: hunter2}\n");
    let refused = place.run("audit --kubeconfig kubeconfig", 2);
    assert!(refused.text.contains("not a kubeconfig") && !refused.text.contains("hunter2"), "{}", refused.text);
}

#[track_caller]
fn await_line(lines: &Receiver<String>, part: &str) {
    let mut lines = std::iter::from_fn(|| lines.recv_timeout(Duration::from_secs(120)).ok());
    assert!(lines.any(|line| line.contains(part)), "no line has {part:?}");
}

#[rstest]
fn a_live_cluster_is_audited_once_and_then_watched(place: Workplace) {
    let harness = common::reference().out(place.path("out")).build().unwrap();
    let mut session = harness.session("audit").unwrap();
    std::fs::copy(session.kubeconfig(), place.path("kubeconfig")).unwrap();
    let steps = "[setPools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}], startTarget, addNodes: [a], expect: {}]";
    session.steps(steps).unwrap();
    session.steps("addServiceCIDRs: [{name: more, ranges: [10.61.0.0/24]}]").unwrap();

    let audit: Value = serde_json::from_str(&place.run("audit --kubeconfig kubeconfig -o json", 0).text).unwrap();
    let main = json!({"name": "main", "range": "10.60.0.0/22", "mask": 24, "capacity": 4, "used": 1, "free": 3});
    assert_eq!((&audit["pools"], &audit["violations"]), (&json!([main]), &json!([])));
    assert!(audit["serviceRanges"].as_array().unwrap().contains(&json!("10.61.0.0/24")));

    let mut watch = place.command("audit --kubeconfig kubeconfig --watch").stdout(Stdio::piped()).spawn().unwrap();
    let (sender, lines) = mpsc::channel();
    let output = BufReader::new(watch.stdout.take().unwrap());
    std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
    await_line(&lines, ": 0 violations");

    // The overlap lasts from one request to the next.
    session.steps("[addNodes: {names: [twin], blocks: [10.60.0.0/23]}, deleteNodes: [twin]]").unwrap();
    await_line(&lines, "violation: node a holds 10.60.0.0/24, which overlaps 10.60.0.0/23 of node twin");
    await_line(&lines, "resolved: node a holds 10.60.0.0/24");

    session.steps("[restartAPIServer, addNodes: {names: [stray], blocks: [10.70.0.0/24]}]").unwrap();
    await_line(&lines, "violation: node stray holds 10.70.0.0/24, which lies in no pool");
    kill(Pid::from_raw(watch.id().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(watch.wait().unwrap().code(), Some(130));

    place.run("audit --kubeconfig kubeconfig", 1).says(&["node stray holds"]);
    session.finish().unwrap().assert_passed();
}

#[rstest]
fn every_page_is_read_and_a_refusal_is_no_clean_audit(place: Workplace) {
    let harness = common::reference().out(place.path("out")).build().unwrap();
    let mut session = harness.session("pages").unwrap();
    session.steps("addNodes: 520").unwrap();
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(session.kubeconfig()).unwrap()).unwrap();
    place.write("admin", &kubeconfig.to_string());
    place.run("audit --kubeconfig admin", 0).says(&["520 nodes"]);

    kubeconfig["users"][0]["user"]["as"] = json!("nobody");
    place.write("nobody", &kubeconfig.to_string());
    place.run("audit --kubeconfig nobody", 3).says(&["nodes is forbidden"]);
    session.finish().unwrap().assert_passed();
}
