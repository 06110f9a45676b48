//! Targets that are given as an image. `image.sh` runs these, with a container engine of their own.

#![cfg(feature = "image")]

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use ipamcheck::{Harness, Scenario, Verdict};

use crate::common;

/// It holds the `ipamcheck` command, as its entry point, and runs as a user other than root.
const IMAGE: &str = "localhost/ipamcheck:test";

fn write_target(folder: &Path, text: &str) -> PathBuf {
    let file = folder.join("target.yaml");
    fs::write(&file, text).expect("the folder is writable");
    file
}

fn reference_as_image(folder: &Path) -> PathBuf {
    let reference = include_str!("../../targets/reference.yaml")
        .replace("manifests/", concat!(env!("CARGO_MANIFEST_DIR"), "/targets/manifests/"))
        .replace("binary: clustercidr-controller", "binary: /usr/local/bin/ipamcheck")
        .replace("subcommand: \"\"", "subcommand: clustercidr-controller");
    write_target(folder, &format!("{reference}\nimage: {IMAGE}\n"))
}

fn podman(arguments: &[&str]) -> String {
    let output = Command::new("podman").args(arguments).output().expect("podman is installed");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn containers(filters: &[&str]) -> usize {
    podman(&[&["ps", "--quiet", "--filter=label=ipamcheck.run"], filters].concat()).lines().count()
}

fn wait_until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(2);
    while !condition() {
        assert!(Instant::now() < deadline, "never saw that {what}");
        sleep(Duration::from_millis(100));
    }
}

#[test]
#[ignore = "needs a container engine: run tests/image.sh"]
fn containers_are_stopped_killed_paused_and_faulted() {
    let folder = tempfile::tempdir().unwrap();
    let harness = Harness::builder(reference_as_image(folder.path())).out(folder.path()).build().unwrap();
    for name in ["changes-while-down/ipv4", "killed-target/ipv4", "lost-reply"] {
        harness.assert_passes(&Scenario::built_in(name).unwrap());
    }

    let mut session = harness.session("paused").unwrap();
    session
        .steps("[{setPools: [{name: p, ipv4: 10.60.0.0/22, hostBits: 8}]}, startTarget, {pauseReplica: 0}]")
        .unwrap();
    session.steps("[{addNodes: [a]}, resumeReplicas, {expect: {nodes: [a]}}, {pauseReplica: 0}]").unwrap();
    assert_eq!(containers(&["--all", "--filter=status=paused"]), 1);
    session.finish().unwrap().assert_passed();
    assert_eq!(containers(&["--all"]), 0);
}

#[test]
#[ignore = "needs a container engine: run tests/image.sh"]
fn a_container_reads_its_files_and_its_exit_and_log_are_reported() {
    let folder = tempfile::tempdir().unwrap();
    let target = r#"
apiVersion: ipamcheck/v1
kind: Target
name: idler
profiles: [core]
image: localhost/bash:test
args: [-c, 'trap "exit 7" HUP; echo "$GREETING $(<{{ dir }}/range)"; coproc read; wait']
env: {GREETING: serving}
files: {range: "{{ pool.ipv4 }}"}
"#;
    let harness = Harness::builder(write_target(folder.path(), target)).out(folder.path()).build().unwrap();
    let mut session = harness.session("idler").unwrap();
    session.steps("[{setPools: [{name: p, ipv4: 10.60.0.0/22, hostBits: 8}]}, {startTarget: {wait: false}}]").unwrap();
    wait_until("the container has spoken", || podman(&["logs", "--latest"]).contains("serving"));
    podman(&["kill", "--latest", "--signal=HUP"]);
    session.steps("[{addNodes: [a]}, {expect: {nodes: [a]}}]").unwrap();

    let outcome = session.finish().unwrap();
    let told = outcome.to_string();
    assert_eq!(outcome.verdict, Verdict::Failed, "{told}");
    assert!(told.contains("exit code 7") && told.contains("| serving 10.60.0.0/22"), "{told}");
}

#[test]
#[ignore = "needs a container engine: run tests/image.sh"]
fn a_container_that_ends_at_once_fails_with_its_exit_and_log() {
    let folder = tempfile::tempdir().unwrap();
    let target = "{apiVersion: ipamcheck/v1, kind: Target, name: quitter, profiles: [core], \
                  image: 'localhost/bash:test', args: [-c, 'echo no thanks; exit 7']}";
    let harness = Harness::builder(write_target(folder.path(), target)).out(folder.path()).build().unwrap();
    // Whether it ends before the engine is first asked about it is a race, which should be seen both ways.
    for _ in 0..10 {
        let told = harness.run(&Scenario::built_in("new-node").unwrap()[0]).unwrap().to_string();
        assert!(["ipv4: failed", "exit code 7", "| no thanks"].iter().all(|part| told.contains(part)), "{told}");
    }
    assert_eq!(containers(&["--all"]), 0);
}

#[test]
#[ignore = "needs a container engine: run tests/image.sh"]
fn a_killed_harness_leaves_no_container() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "{apiVersion: ipamcheck/v1, kind: Scenario, name: idle, pools: [{name: p, ipv4: 10.60.0.0/22, \
                    hostBits: 8}], steps: [{expectRequests: {for: 5m, atMost: 1000}}]}";
    fs::write(folder.path().join("idle.yaml"), scenario).unwrap();
    let mut run = Command::new(common::IPAMCHECK);
    run.args(["run", "idle.yaml", "--target"]).arg(reference_as_image(folder.path())).current_dir(&folder);
    let mut harness = run.stdout(Stdio::null()).spawn().unwrap();
    wait_until("the container runs", || containers(&[]) == 1);
    harness.kill().unwrap();
    harness.wait().unwrap();
    wait_until("the container is gone", || containers(&["--all"]) == 0);
}
