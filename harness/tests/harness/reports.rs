//! `replay`, `merge` and report.html.
//!
//! files/run-0.1.0 is what that release wrote for kube-controller-manager. Every later release must read it, so never
//! change it.

use std::fs;
use std::path::Path;

use rstest::rstest;
use serde_json::{Value, json};

use crate::common::workplace::{Workplace, place};

const OVERLAP: &str = "node fill-1 got 10.60.0.0/23, which overlaps";
const FAILED_HISTORY: &str = "scenarios/mask-grows/history.jsonl";

impl Workplace {
    /// Copies the stored run. Its first scenario is mask-grows, which failed, and its second passed.
    fn stored_run(&self, folder: &str, change: impl FnOnce(&mut Value)) {
        let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/run-0.1.0");
        for name in ["report.json", FAILED_HISTORY, "scenarios/lost-reply/history.jsonl"] {
            let copy = self.path(folder).join(name);
            fs::create_dir_all(copy.parent().expect("a folder")).expect("a folder");
            fs::copy(stored.join(name), copy).expect("a copy");
        }
        let mut report = self.json(&format!("{folder}/report.json"));
        change(&mut report);
        self.write(&format!("{folder}/report.json"), &report.to_string());
    }

    /// The stored run as shard 1 or 2 of 2.
    fn stored_shard(&self, folder: &str, index: usize, change: impl FnOnce(&mut Value)) {
        self.stored_run(folder, |report| {
            report["ipamcheck"] = json!(env!("CARGO_PKG_VERSION"));
            report["shard"] = json!({"index": index, "of": 2});
            let other = &mut report["scenarios"][2 - index];
            (other["verdict"], other["reason"]) = (json!("skipped"), json!("in another shard"));
            (other["violations"], other["folder"]) = (json!([]), Value::Null);
            change(report);
        });
    }
}

#[rstest]
fn the_first_release_s_files_are_judged_again_from_their_histories_alone(place: Workplace) {
    place.stored_run("run", |report| {
        (report["scenarios"][0]["verdict"], report["scenarios"][0]["violations"]) = (json!("passed"), json!([]));
    });
    place.run("replay run --out again", 1).says(&["(the report said passed)", OVERLAP, "1 passed, 1 failed"]);
    assert_eq!(place.json("again/report.json")["scenarios"][0]["violations"][0]["requirement"], "INV-01");
    assert_eq!(place.read("again/report.html").matches("<rect class=\"overlap\"").count(), 1);

    place.run(&format!("replay run/{FAILED_HISTORY}"), 1).says(&[OVERLAP]);
    place.run("replay run/scenarios/lost-reply", 0).says(&["lost-reply: passed"]);
    fs::remove_file(place.path("run/report.json")).unwrap();
    place.run("replay run", 1).says(&["lost-reply: passed", OVERLAP]);
}

#[rstest]
fn a_truncated_history_gets_no_verdict_and_no_picture(place: Workplace) {
    place.stored_run("run", |_| {});
    let name = format!("run/{FAILED_HISTORY}");
    place.write(&name, &place.read(&name)[..1000]);
    place.run("replay run", 2).says(&["lost-reply", &name, "the history is truncated"]);
    place.run("merge run --out copy", 1);
    assert!(place.read("copy/report.html").contains("the history is truncated"));
}

#[rstest]
fn real_shards_merge_into_the_report_of_a_whole_run(place: Workplace) {
    let run = "run --scenario new-node --jobs 1";
    place.run(&format!("{run} --shard 1/2 --out one"), 0);
    place.run(&format!("{run} --shard=2/2 --out two"), 0);
    place.run("merge two one --out all", 0).says(&["2 passed"]);
    let report = place.json("all/report.json");
    assert_eq!((&report["shard"], &report["command"]), (&Value::Null, &json!(format!("ipamcheck {run}"))));
    assert_eq!(place.read("all/report.html").matches("<svg").count(), 2);
    place.run(&format!("{run} --shard=2/2 --out slow --patience 90s"), 0);
    place.run("merge one slow", 2).says(&["differ in --patience"]);
    for shard in ["one", "two"] {
        fs::remove_dir_all(place.path(shard)).unwrap();
    }
    place.run("replay all", 0).says(&["2 passed"]);
}

#[rstest]
fn a_failure_in_any_shard_fails_the_whole(place: Workplace) {
    place.stored_shard("one", 1, |_| {});
    place.stored_shard("two", 2, |_| {});
    place.run("merge two one", 1).says(&[OVERLAP, "1 passed, 1 failed"]);
    assert!(place.read("ipamcheck-merged/junit.xml").contains("<failure"));
}

#[rstest]
#[case("one", "/strict", json!(false), "missing shards: 2/2")]
#[case("one two one", "/strict", json!(false), "shard 1/2 is given twice")]
#[case("one two --out two", "/strict", json!(false), "is also an input")]
#[case("one absent", "/strict", json!(false), "absent: cannot read it")]
#[case("one two", "/strict", json!(true), "differ in --strict")]
#[case("one two", "/shard", json!(null), "two is not a shard")]
#[case("one two", "/shard/of", json!(3), "differ in the number of shards")]
#[case("one two", "/target/digest", json!("other"), "differ in the target")]
#[case("one two", "/command", json!("ipamcheck run --set binary=other"), "differ in their commands")]
#[case("one two", "/cluster/kubernetes", json!("1.30.3"), "differ in the versions of Kubernetes")]
#[case("one two", "/scenarios/0/digest", json!("other"), "differ in their scenarios")]
#[case("one two", "/scenarios/0/reason", json!("not selected"), "disagree on which of them runs mask-grows")]
#[case("one two", "/scenarios/1/folder", json!("../one"), "is not inside the report's")]
#[case("one two", "/ipamcheck", json!("0.0.1"), "was written by ipamcheck 0.0.1")]
#[case("one two", "/apiVersion", json!("ipamcheck/v2"), "where Report of ipamcheck/v1 is needed")]
fn shards_that_make_no_whole_are_refused(
    place: Workplace,
    #[case] arguments: &str,
    #[case] field: &str,
    #[case] value: Value,
    #[case] said: &str,
) {
    place.stored_shard("one", 1, |_| {});
    place.stored_shard("two", 2, |report| *report.pointer_mut(field).unwrap() = value);
    place.run(&format!("merge {arguments}"), 2).says(&[said]);
    assert!(!place.path("ipamcheck-merged").exists());
}

#[rstest]
fn whole_runs_are_set_side_by_side(place: Workplace) {
    place.stored_run("stock", |_| {});
    place.stored_run("acme", |report| {
        report["target"] = json!({"name": "acme", "digest": "", "claims": ["reconfigure"]});
        report["profiles"] = json!([{"name": "reconfigure", "result": "failed", "subject": "acme"}]);
    });
    place.run("merge stock stock", 2).says(&["one run is given twice"]);
    place.run("merge stock acme --out both", 1).says(&[
        "| Profile | kube-controller-manager on 1.34.3 | acme on 1.34.3 |",
        "| reconfigure | **failed** (not claimed): 1 failed | **failed**: 1 failed |",
        "| faults | **partial** (not claimed): 1 passed | not run |",
    ]);
    assert!(place.read("both/report.html").contains("#scenario-mask-grows"));
    assert!(place.read("both/runs/2/report.html").contains("id=\"scenario-mask-grows\""));
}

#[rstest]
fn text_from_a_cluster_or_a_user_stays_text_in_every_page(place: Workplace) {
    const TEXT: &str = "\"></title><script>|[x](y)\n\u{7}";
    place.stored_run("plain", |_| {});
    place.stored_run("marked", |report| {
        for field in ["/target/name", "/command", "/scenarios/0/name", "/scenarios/0/violations/0/message"] {
            *report.pointer_mut(field).unwrap() = json!(TEXT);
        }
    });
    let name = format!("marked/{FAILED_HISTORY}");
    place.write(&name, &place.read(&name).replace("\"fill-1\"", &json!(TEXT).to_string()));
    place.run("merge plain marked --out both", 1);
    for page in ["both/report.html", "both/runs/2/report.html"].map(|name| place.read(name)) {
        assert!(page.contains("&quot;&gt;&lt;&#x2f;title&gt;&lt;script&gt;"));
        assert!(["<script", "\u{7}", "src=", "href=\"http", "url("].iter().all(|it| !page.contains(it)));
    }
    let markdown = place.read("both/report.md");
    assert!(markdown.contains(r#""\>\</title\>\<script\>\|\[x\](y) "#) && !markdown.contains("<script>"), "{markdown}");
}

#[rstest]
fn a_failure_becomes_a_bug_report(place: Workplace) {
    place.stored_run("run", |report| report["scenarios"][0]["logTail"] = json!("```\n# no heading"));
    place.run("report-bug run mask-grows --target-version v1.34.3", 0).says(&[
        "| kube-controller-manager | v1.34.3 |",
        "2. Create node a, b.",
        "- RECONF-01: ",
        OVERLAP,
        "\n    ```\n    # no heading\n",
        "\n    ipamcheck run ",
    ]);
    place.run("report-bug run lost-reply", 2).says(&["the verdict of lost-reply is `passed`"]);
    place.run("report-bug run mask-grow", 2).says(&["did you mean `mask-grows`?"]);
    place.stored_run("rows", |report| report["scenarios"][0]["name"] = json!("mask-grows/ipv4"));
    place.run("report-bug rows mask-grows", 0).says(&["The scenario mask-grows/ipv4 "]);
}

#[rstest]
fn a_built_in_target_is_a_start_for_ones_own(place: Workplace) {
    place.run("init --from cilium-cluster-pool", 0).says(&["--set binary=PATH --set crds=PATH"]);
    place.run("validate target.yaml", 0);
    place.run("init --from cilum-multi-pool other.yaml", 2).says(&["did you mean `cilium-multi-pool`?"]);
    assert!(!place.path("other.yaml").exists());
    place.run("list targets", 0).says(&["run with: aa9996c", "run with: not run"]);
}
