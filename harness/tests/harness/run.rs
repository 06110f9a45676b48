//! The `run`, `list` and `validate` commands, as a user meets them, on real control planes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;
use serde_json::Value;

use crate::common::workplace::{Workplace, place};

impl Workplace {
    /// Writes target.yaml for a shell script, which gets the kubeconfig as `$0`.
    fn script_target(&self, script: &str) {
        let head = "apiVersion: ipamcheck/v1\nkind: Target\nname: script\nprofiles: [core]\nstartup: 2s\nvariables: {apiKey: unset}";
        self.write("target.yaml", &format!("{head}\ncommand: [sh, -c, {script:?}, '{{{{ kubeconfig }}}}']\n"));
    }

    /// Starts a run of `core`, and returns once a scenario has passed and the next has its target up.
    fn start_long_run(&self) -> Child {
        let mut run = self.command("run --profile core --jobs 1").stdout(Stdio::piped()).spawn().expect("it starts");
        let mut first_line = String::new();
        BufReader::new(run.stdout.as_mut().expect("a pipe")).read_line(&mut first_line).expect("a line");
        assert!(first_line.contains("passed"), "{first_line}");
        self.await_processes(|all| ["kube-apiserver", "etcd", "--bind-address"].iter().all(|it| all.contains(it)));
        run
    }

    fn report(&self) -> Value {
        serde_json::from_slice(&fs::read(self.path("ipamcheck-out/report.json")).expect("a report")).expect("JSON")
    }

    fn verdicts(&self, verdict: &str) -> Vec<Value> {
        let scenarios = self.report()["scenarios"].as_array().cloned().unwrap_or_default();
        scenarios.into_iter().filter(|scenario| scenario["verdict"] == verdict).collect()
    }

    #[track_caller]
    fn assert_reports_lack(&self, pattern: &str) {
        let search = Command::new("grep").args(["-rlE", pattern]).arg(self.path("ipamcheck-out")).output().unwrap();
        assert_eq!((search.status.code(), &*String::from_utf8_lossy(&search.stdout)), (Some(1), ""));
    }

    /// Waits until the command lines of the processes that work in this folder meet a condition.
    #[track_caller]
    fn await_processes(&self, condition: impl Fn(&str) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let all = fs::read_dir("/proc").expect("Linux").flatten().map(|process| process.path());
            let works_here =
                |it: &PathBuf| fs::read_link(it.join("cwd")).is_ok_and(|cwd| cwd.starts_with(self.0.path()));
            let lines = all.filter(works_here).filter_map(|process| fs::read_to_string(process.join("cmdline")).ok());
            let ours = lines.collect::<Vec<_>>().join("\n");
            if condition(&ours) {
                return;
            }
            assert!(Instant::now() < deadline, "these processes are running:\n{ours}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

fn example(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)).expect("an example")
}

fn signal(process: &Child, signal: Signal) {
    kill(Pid::from_raw(process.id().cast_signed()), signal).expect("the process is there");
}

#[rstest]
fn the_first_examples_of_both_formats_stay_valid(place: Workplace) {
    place.write("both.yml", &format!("{}---\n{}", example("mask-grows.yaml"), example("acme-ipam.yaml")));
    place.run("validate both.yml", 0).says(&["target acme-ipam", "scenario mask-grows (5 steps)"]);
}

#[rstest]
#[case("patch: {apiVersion: v1, kind: Namespace, name: kube-system, merge: {metadata: {labels: {mark: left}}}}")]
#[case("apply: {object: {apiVersion: v1, kind: Namespace, metadata: {name: kube-system, labels: {mark: left}}}}")]
fn a_change_that_the_clean_up_cannot_undo_never_reaches_the_next_scenario(place: Workplace, #[case] change: &str) {
    let scenario =
        |name, step| format!("{{apiVersion: ipamcheck/v1, kind: Scenario, name: {name}, pools: [], steps: [{step}]}}");
    let look = "expectObjects: {apiVersion: v1, kind: Namespace, live: 0, match: {metadata: {labels: {mark: left}}}}";
    place.write("both.yaml", &format!("{}\n---\n{}", scenario("first", change), scenario("second", look)));
    place.run("run both.yaml --jobs 1", 0).says(&["2 passed"]);
}

#[rstest]
#[case("run bad.yaml", &["bad.yaml:10:5: unknown step `addNode`", "did you mean `addNodes`?"])]
#[case("validate bad.yaml", &["bad.yaml:10:5: unknown step `addNode`"])]
#[case("run absent.yaml", &["absent.yaml: cannot read it"])]
#[case("run --target acme.yaml", &["`/opt/acme/ipam`", "is missing", "build or install it"])]
#[case("run acme.yaml", &["acme.yaml: there is no scenario here", "after --target"])]
#[case("run --target refrence", &["did you mean `reference`?"])]
#[case("run --target node-ipam-controller", &["--set binary=VALUE", "--set crd=VALUE"])]
#[case("run --profile dualstack", &["did you mean `dual-stack`?"])]
#[case("run --scenario mask-grow", &["selects nothing", "did you mean `mask-grows`?"])]
#[case("run --kubernetes latest", &["not a Kubernetes version"])]
#[case("run --shard 3/2", &["K from 1 to N"])]
#[case("run --jobs 0", &["--jobs"])]
fn bad_input_exits_with_2_before_anything_starts(place: Workplace, #[case] line: &str, #[case] parts: &[&str]) {
    place.write("bad.yaml", &example("mask-grows.yaml").replace("addNodes:", "addNode:"));
    place.write("acme.yaml", &example("acme-ipam.yaml"));
    place.run(line, 2).says(parts);
    assert_eq!(fs::read_dir(place.0.path()).unwrap().count(), 2, "it made a cluster or a report");
}

#[rstest]
fn list_shows_what_there_is(place: Workplace) {
    place.run("list --profile reconfigure", 0).says(&["mask-grows", "RECONF-01"]);
    place.run("list targets", 0).says(&["reference", "kube-controller-manager-multicidr", "node-ipam-controller"]);
}

#[rstest]
fn a_control_plane_that_cannot_be_had_is_no_verdict_on_the_target(place: Workplace) {
    place.run("run --offline --kubernetes 1.2.3 --scenario mask-grows", 3).says(&["kube-apiserver", "help:"]);
    assert_eq!(place.verdicts("inconclusive").len(), 1);
}

#[rstest]
fn stock_kubernetes_overlaps_after_a_mask_change_and_its_cluster_can_be_kept(place: Workplace) {
    place.write("mask-grows.yaml", &example("mask-grows.yaml"));
    let run = place.run("run mask-grows.yaml --target kube-controller-manager --keep", 1);
    run.says(&[
        "got 10.60.0.0/23, which overlaps 10.60.",
        "/24 of node a",
        "step 5: fill: {served: 1}",
        "node b is gone",
        "logs:   ipamcheck-out/scenarios/mask-grows",
        "repeat: ipamcheck run mask-grows.yaml --target kube-controller-manager --scenario mask-grows",
    ]);
    let report = place.report();
    assert_eq!(report["profiles"][0]["result"], "failed");
    assert_eq!(report["scenarios"][0]["violations"][0]["requirement"], "INV-01");
    assert!(fs::read_to_string(place.path("ipamcheck-out/junit.xml")).unwrap().contains("<failure message=\"INV-01: "));

    place.await_processes(|ours| ours.contains("kube-apiserver") && !ours.contains("--controllers=nodeipam"));
    let stop = run.text.lines().find_map(|line| line.trim().strip_prefix("stop it:")).unwrap();
    assert!(Command::new("sh").args(["-c", stop]).status().unwrap().success());
    place.await_processes(str::is_empty);
}

#[rstest]
fn a_target_that_crashes_fails_with_its_log_and_without_its_credentials(place: Workplace) {
    place.script_target("grep token \"$0\"; echo {{ apiKey }}; echo out of cheese >&2; exit 7");
    let run = place.run("run --target target.yaml --set apiKey=hunter2 --scenario new-node --jobs 1", 1);
    run.says(&["the target did not start", "7", "| out of cheese", "| [apiKey]", "\"token\": \"[token]\""]);
    place.assert_reports_lack("eyJhbGci|hunter2"); // Every service account token starts with those letters.
    place.await_processes(str::is_empty);
}

#[rstest]
fn a_refusal_that_quotes_a_credential_is_reported_without_it(place: Workplace) {
    place.script_target("sleep 60");
    let object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ pool.name }}', labels: {a: '{{ apiKey }}'}}}";
    place.write(
        "target.yaml",
        &format!("{}poolObject: {object}", fs::read_to_string(place.path("target.yaml")).unwrap()),
    );
    place.run("run --target target.yaml --set apiKey=hunter2! --scenario new-node/ipv4", 1).says(&["\"[apiKey]\""]);
    place.assert_reports_lack("hunter2");
}

#[rstest]
fn a_fill_that_serves_nobody_proves_nothing(place: Workplace) {
    let pool = "{name: p, ipv4: 10.60.0.0/22, hostBits: 8, labels: {zone: east}}";
    let fields = format!("name: idle, pools: [{pool}], steps: [fill: {{}}]");
    place.write("idle.yaml", &format!("{{apiVersion: ipamcheck/v1, kind: Scenario, {fields}}}"));
    place.run("run idle.yaml", 3).says(&["no node served at all"]);
}

#[rstest]
fn the_reports_command_has_what_the_environment_gave(place: Workplace) {
    place.command("run --offline --scenario mask-grows").env("IPAMCHECK_KUBERNETES", "1.2.3").output().unwrap();
    assert_eq!(place.report()["command"], "ipamcheck run --kubernetes 1.2.3 --offline --scenario mask-grows");
}

#[rstest]
fn a_target_that_does_nothing_is_waited_for_only_once(place: Workplace) {
    place.script_target("echo dozing; while :; do sleep 1; done");
    place.run("run --target target.yaml --jobs 1", 1).says(&["had not listed or watched nodes", "| dozing"]);
    assert_eq!((place.verdicts("failed").len(), place.verdicts("passed").len()), (1, 0));
    assert!(place.verdicts("inconclusive").len() > 10);
    place.await_processes(str::is_empty);
}

/// The target signals the API server of its own cluster, which is a child of this run, as it starts.
#[rstest]
#[case::stopped_for_longer_than_startup("kill -STOP $server; (sleep 4; kill -CONT $server) &", 0, "1 passed")]
#[case::killed("(sleep 0.5; kill -KILL $server) &", 3, "kube-apiserver")]
fn trouble_of_the_api_server_is_not_the_targets(
    place: Workplace,
    #[case] trouble: &str,
    #[case] code: i32,
    #[case] words: &str,
) {
    let find = "server=$(grep -ls \"^kube-apiserver\" $(sed 's|[0-9]\\+|/proc/&/comm|g' /proc/$PPID/task/*/children) | cut -d/ -f3)";
    let allocator = "kube-controller-manager --kubeconfig=$0 --controllers=nodeipam --allocate-node-cidrs --secure-port=0 --leader-elect=false";
    place.script_target(&format!("{find}; {trouble} exec {allocator} --cluster-cidr={{{{ pool.ipv4 }}}}"));
    place.write("target.yaml", &(place.read("target.yaml") + "tools: [kube-controller-manager]"));
    place.run("run --target target.yaml --scenario backs-off --strict", code).says(&[words]);
    assert_eq!(place.verdicts("failed").len(), 0);
    assert!(place.read("ipamcheck-out/scenarios/backs-off/history.jsonl").contains(if code == 0 {
        "stalled"
    } else {
        "broken"
    }));
}

#[rstest]
fn ctrl_c_writes_the_report_so_far_and_leaves_nothing_running(place: Workplace) {
    let mut run = place.start_long_run();
    signal(&run, Signal::SIGINT);
    assert_eq!(run.wait().unwrap().code(), Some(130));
    assert_eq!(place.report()["profiles"][0]["result"], "partial");
    assert!(fs::read_to_string(place.path("ipamcheck-out/report.html")).unwrap().contains("interrupted"));
    assert!(!place.verdicts("passed").is_empty() && place.verdicts("failed").is_empty());
    place.await_processes(str::is_empty);
}

#[rstest]
fn sigkill_leaves_nothing_running(place: Workplace) {
    let mut run = place.start_long_run();
    signal(&run, Signal::SIGKILL);
    assert_eq!(run.wait().unwrap().code(), None);
    place.await_processes(str::is_empty);
}
