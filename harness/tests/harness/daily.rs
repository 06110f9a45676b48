//! The daily loop: a run's folder and output, repeats, reruns and comparisons.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use rstest::rstest;
use serde_json::{Value, json};

use crate::common;
use crate::common::workplace::{Finished, Workplace, place};

pub const RUN: &str = "run --target target.yaml --jobs 1";

impl Workplace {
    /// A target that runs `script`, and then the reference controller.
    pub fn target_after(&self, script: &str) {
        let script = format!("{script}; exec '{}' clustercidr-controller \"$@\"", common::IPAMCHECK);
        let command = [
            "sh",
            "-c",
            &script,
            "sh",
            "run",
            "--kubeconfig={{ kubeconfig }}",
            "--leader-elect=false",
            "--bind-address=127.0.0.1:{{ port }}",
        ];
        let reference = include_str!("../../targets/reference.yaml");
        let mut target: Value = serde_yaml::from_str(reference).unwrap();
        target["command"] = json!(command);
        for field in ["chart", "localImages", "args"] {
            target.as_object_mut().unwrap().remove(field);
        }
        target["profiles"] = json!(["core"]);
        let manifests = concat!(env!("CARGO_MANIFEST_DIR"), "/targets/manifests/");
        self.write("target.yaml", &target.to_string().replace("manifests/", manifests));
    }

    /// A copy of the first release's run, in which mask-grows failed and lost-reply passed.
    pub fn old_run(&self, folder: &str, change: impl FnOnce(&mut Value)) {
        let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/run-0.1.0");
        assert!(Command::new("cp").arg("-R").arg(stored).arg(self.path(folder)).status().unwrap().success());
        let mut report = self.json(&format!("{folder}/report.json"));
        change(&mut report);
        self.write(&format!("{folder}/report.json"), &report.to_string());
    }

    fn all_verdicts(&self) -> Vec<String> {
        let report = self.json("ipamcheck-out/report.json");
        let ran = report["scenarios"].as_array().unwrap().iter().filter(|it| it["reason"] != "not selected");
        ran.map(|it| format!("{} {}", it["name"].as_str().unwrap(), it["verdict"].as_str().unwrap())).collect()
    }
}

#[rstest]
fn a_run_that_cannot_start_leaves_nothing_of_the_last_and_all_of_the_user_s(place: Workplace) {
    place.old_run("out", |_| {});
    let own = ["out/scenarios/mine.yaml", "out/scenarios/mine.log", "out/scenarios/mask-grows/notes.txt"];
    own.iter().for_each(|name| place.write(name, "mine"));
    place.write("out/junit.xml", "old");
    place.run("run --set binary=/absent --out out", 2).says(&["is missing"]);
    for name in ["report.json", "junit.xml", "scenarios/lost-reply", "scenarios/mask-grows/history.jsonl"] {
        assert!(!place.path("out").join(name).exists(), "{name}");
    }
    assert!(own.iter().all(|name| place.path(name).exists()));
    assert_eq!(place.json("out/to-rerun.json")["scenarios"], json!(["mask-grows"]));
}

#[rstest]
fn a_folder_that_is_in_use_or_cannot_be_written_is_refused(place: Workplace) {
    place.old_run("out", |_| {});
    let other_run = File::open(place.path("out")).unwrap();
    other_run.lock().unwrap();
    for command in ["run", "explore", "bench"] {
        place.run(&format!("{command} --out out"), 2).says(&["another ipamcheck is writing to out"]);
    }
    assert!(place.path("out/report.json").exists());
    // Not even root can write there.
    place.run("run --out /proc/self", 2).says(&["cannot write to /proc/self"]);
}

#[rstest]
fn replay_passes_neither_another_target_s_history_nor_a_part_of_a_run(place: Workplace) {
    place.old_run("mixed", |report| report["target"]["name"] = json!("acme"));
    place.run("replay mixed", 2).says(&["on kube-controller-manager, not of lost-reply on acme"]);

    place.target_after("[ -e served ] && kill -s KILL $PPID; touch served");
    let killed = place.command(&format!("{RUN} --scenario new-node")).output().unwrap();
    assert_eq!(killed.status.code(), None);
    place.run("replay ipamcheck-out", 3).says(&["new-node/ipv4: passed", "the run did not finish"]);
}

#[rstest]
fn no_text_becomes_a_workflow_command(place: Workplace) {
    place.old_run("run", |report| {
        for scenario in report["scenarios"].as_array_mut().unwrap() {
            scenario["knownFailure"] = json!("one\n \t::error::two\r::add-mask::three");
            scenario["logTail"] = json!("log ##[error]four");
            scenario["repeat"] = json!("##[error]five");
        }
    });
    for (line, code) in [("replay run", 0), ("run \n::error::two", 2), ("\n::error::two", 2)] {
        let text = place.run(line, code).text;
        assert!(text.contains("::error::two"), "{text}");
        assert!(
            !text.contains("##[") && !text.split(['\n', '\r']).any(|it| it.trim_start().starts_with("::")),
            "{text}"
        );
    }
}

#[rstest]
fn output_that_is_lost_is_no_success(place: Workplace, #[values("list", "schema", "--version")] line: &str) {
    let full = File::options().write(true).open("/dev/full").unwrap();
    Finished::of(place.command(line).stdout(full), 3).says(&["cannot write to standard output"]);
}

#[rstest]
fn a_hangup_writes_the_report_unless_it_is_ignored(place: Workplace) {
    place.target_after("kill -s HUP $PPID");
    let run_with = |disposition: &str, code| {
        let line = format!("{RUN} --scenario new-node/ipv4");
        let mut command = Command::new("env");
        command.args([disposition, "IPAMCHECK_BACKEND=local", common::IPAMCHECK]).args(line.split(' '));
        Finished::of(command.args(["--out", "out"]).current_dir(place.0.path()), code);
        place.json("out/report.json")["interrupted"].clone()
    };
    assert_eq!(run_with("--default-signal=HUP", 130), true);
    assert_eq!(run_with("--ignore-signal=HUP", 0), false);
}

#[rstest]
fn a_crash_in_a_long_log_stops_the_run_and_only_it_is_run_again(place: Workplace) {
    let crash = "echo hello; yes chatter | head -c 30000000; echo 'panic: no cheese'; yes frame | head -n 99; exit 2";
    place.target_after(&format!("if [ ! -e mended ]; then {crash}; fi"));
    let run = format!("{RUN} --scenario new-node");
    place.run(&format!("{run} --fail-fast"), 1).says(&["| panic: no cheese"]);
    assert_eq!(place.all_verdicts(), ["new-node/ipv4 failed", "new-node/ipv6 skipped"]);
    let log = place.read("ipamcheck-out/scenarios/new-node/ipv4/target.log");
    assert!(log.starts_with("hello\n") && log.contains("left out") && log.len() < 5_300_000);
    assert!(place.read("ipamcheck-out/report.html").contains("<td>log</td><td>panic: no cheese</td>"));
    fs::copy(place.path("ipamcheck-out/report.json"), place.path("before.json")).unwrap();

    place.run("run --target absent.yaml", 2);
    place.write("target.yaml", &place.read("target.yaml").replace(r#"["core"]"#, r#"["faults"]"#));
    place.write("mended", "");
    place.run(&format!("{RUN} --rerun-failed"), 0);
    assert_eq!(place.all_verdicts(), ["new-node/ipv4 passed"]);
    place.run("compare before.json ipamcheck-out", 0).says(&["No regression: 1 mended"]);
    place.run(&format!("{RUN} --rerun-failed"), 2).says(&["nothing to run again"]);
}

#[rstest]
fn one_failure_in_three_tries_fails_and_keeps_its_evidence(place: Workplace) {
    place.target_after("echo >>starts; [ $(wc -l <starts) = 2 ] && echo unlucky && exit 1");
    place.run(&format!("{RUN} --scenario new-node/ipv4 --repeat 3"), 1).says(&["failed 1 of 3 tries (flaky)"]);
    assert_eq!(place.read("ipamcheck-out/scenarios/new-node/ipv4.try-2/target.log"), "unlucky\n");
    place.run("replay ipamcheck-out", 1);
}

#[rstest]
fn the_page_has_each_request_with_its_answer_and_its_fault(place: Workplace) {
    place.target_after("echo waking");
    place.run(&format!("{RUN} --scenario lost-reply --shard 1/9"), 0);
    let page = place.read("ipamcheck-out/report.html");
    let row = |parts: &[&str]| {
        page.lines().position(|it| it.starts_with("<tr") && parts.iter().all(|part| it.contains(part)))
    };
    let rows = [
        row(&["<td>log</td>", "waking"]),
        row(&["nodes → 200"]),
        row(&["patch nodes", "→ landed, and reset", "; fault "]),
    ];
    assert!(rows[0].is_some() && rows.is_sorted(), "{rows:?}");
    assert!(["answered", "logged"].iter().all(|class| page.contains(&format!("<line class=\"{class}\""))));
}

#[rstest]
#[case("/scenarios/1/verdict", json!("passed"), 0, "No regression: 1 still failing, 1 still passing")]
#[case("/scenarios/1/verdict", json!("failed"), 1, "Regression: 1 broke")]
#[case("/scenarios/1/verdict", json!("inconclusive"), 3, "1 no longer proven")]
#[case("/scenarios/1/verdict", json!("unsupported"), 3, "1 no longer proven")]
#[case("/scenarios/1/verdict", json!("skipped"), 0, "1 not compared")]
#[case("/scenarios/0/verdict", json!("passed"), 0, "1 mended")]
#[case("/scenarios/0/violations/0/requirement", json!("INV-02"), 1, "1 got worse")]
#[case("/scenarios/0/name", json!("another"), 1, "1 newly failing")]
#[case("/interrupted", json!(true), 3, "the later run did not finish")]
#[case("/scenarios", json!([]), 2, "Nothing to compare")]
fn a_comparison_fails_on_a_regression_alone(
    place: Workplace,
    #[case] field: &str,
    #[case] value: Value,
    #[case] code: i32,
    #[case] said: &str,
) {
    place.old_run("before", |_| {});
    place.old_run("after", |report| *report.pointer_mut(field).unwrap() = value);
    place.run("compare before after", code).says(&[said]);
}

#[rstest]
fn the_action_writes_the_comparison_to_the_job_summary(place: Workplace) {
    place.old_run("baseline", |report| report["scenarios"][1]["name"] = json!("new-node/ipv4"));
    place.target_after("exit 1");
    let mut action = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.github/actions/conformance/run.sh"));
    action.current_dir(place.0.path()).env("RUNNER_TEMP", place.0.path()).envs([
        ("GITHUB_OUTPUT", "output"),
        ("GITHUB_STEP_SUMMARY", "summary.md"),
        ("INPUT_BINARY", common::IPAMCHECK),
        ("INPUT_TARGET", "target.yaml"),
        ("INPUT_BASELINE", "baseline"),
        ("INPUT_ARGS", "--backend local --scenario new-node/ipv4 --repeat 2"),
    ]);
    Finished::of(&mut action, 1);
    Finished { text: place.read("summary.md") }.says(&["## ipamcheck", "### Regression", "| broke | new-node/ipv4"]);
}
