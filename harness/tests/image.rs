//! Targets that are given as an image. `image.sh` runs these, with a container engine of their own.

#![cfg(feature = "image")]

mod common;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use ipamcheck::{Harness, Scenario, Verdict};

/// It holds the `ipamcheck` command, as its entry point, and runs as a user other than root.
const IMAGE: &str = "localhost/ipamcheck:test";

fn write_target(folder: &Path, text: &str) -> PathBuf {
    let file = folder.join("target.yaml");
    fs::write(&file, text).expect("the folder is writable");
    file
}

fn reference_as_image(folder: &Path) -> PathBuf {
    let reference = include_str!("../targets/reference.yaml")
        .replace("manifests/", concat!(env!("CARGO_MANIFEST_DIR"), "/targets/manifests/"))
        .replace("binary: clustercidr-controller", "binary: /usr/local/bin/ipamcheck")
        .replace("subcommand: \"\"", "subcommand: clustercidr-controller");
    write_target(folder, &format!("{reference}\nimage: {IMAGE}\n"))
}

fn containers(arguments: &[&str]) -> usize {
    let list = Command::new("podman").args(["ps", "--quiet", "--filter=label=ipamcheck.run"]).args(arguments).output();
    let list = list.expect("podman is installed");
    assert!(list.status.success(), "{list:?}");
    String::from_utf8_lossy(&list.stdout).lines().count()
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
name: quitter
profiles: [core]
args: [validate, "{{ dir }}/config.yaml"]
files: {config.yaml: "kind: {{ pool.ipv4 }}"}
image: "#;
    let target = write_target(folder.path(), &format!("{target}{IMAGE}"));
    let harness = Harness::builder(target).out(folder.path()).build().unwrap();
    let outcome = harness.run(&Scenario::built_in("new-node/ipv4").unwrap()[0]).unwrap();
    assert_eq!(outcome.verdict, Verdict::Failed);
    let told = outcome.to_string();
    assert!(told.contains("exit code 2") && told.contains("unknown kind `10.60.0.0/22`"), "{told}");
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
