//! `ipamcheck bench` counts rightly, and shows nothing for a wrong allocator. No test here judges a time.

use std::process::Command;

use serde_json::Value;

use crate::common;

/// The exit code, the standard output and the standard error.
fn bench(args: &str, folder: &std::path::Path) -> (Option<i32>, String, String) {
    let mut command = Command::new(common::IPAMCHECK);
    let output = command.arg("bench").args(args.split(' ')).args(["--out", "."]).current_dir(folder).output().unwrap();
    (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_right_allocator_gets_figures_and_a_wrong_one_none() {
    let folder = tempfile::tempdir().unwrap();
    // It is given its pools in a way that makes its blocks twice the size that they should be.
    let wrong = include_str!("../../targets/reference.yaml")
        .replace("name: reference", "name: wrong")
        .replace("{{ pool.hostBits }}", "{{ pool.hostBits + 1 }}")
        .replace("manifests/", concat!(env!("CARGO_MANIFEST_DIR"), "/targets/manifests/"))
        .replace("binary: clustercidr-controller", &format!("binary: {:?}", common::IPAMCHECK));
    std::fs::write(folder.path().join("wrong.yaml"), wrong).unwrap();
    let args =
        "--nodes 20 --pools 3 --samples 4 --realistic --freed --versus wrong.yaml,subcommand=clustercidr-controller";
    let (code, table, errors) = bench(&format!("--restarted {args}"), folder.path());
    assert!(code == Some(1) && table.contains("freed block, 99%") && table.contains("INV-02"), "{table}{errors}");

    let saved: Value = serde_json::from_slice(&std::fs::read(folder.path().join("bench.json")).unwrap()).unwrap();
    assert_eq!([&saved["apiVersion"], &saved["kind"]], ["ipamcheck/v1", "Benchmark"]);
    let [baseline, right, wrong] = [0, 1, 2].map(|number| &saved["trials"][number]);
    assert_eq!([&baseline["verdict"], &right["verdict"], &wrong["verdict"]], ["passed", "passed", "failed"]);
    assert!(wrong["figures"].is_null());
    let figures = &right["figures"];
    assert_eq!([&baseline["figures"]["writesPerNode"], &figures["writesPerNode"]], [1.0, 1.0]);
    assert_eq!(["waitingNode", "newNode", "freedBlock"].map(|it| figures[it]["samples"].clone()), [20, 4, 4]);
    assert!(figures["requestsPerNode"].as_f64().unwrap() > 1.0, "{figures}");
    assert_eq!(figures["peakMemoryBytes"].is_u64(), cfg!(target_os = "linux"));
}

#[test]
fn a_workload_that_one_contender_cannot_take_is_refused_before_any_runs() {
    let folder = tempfile::tempdir().unwrap();
    let (code, _, errors) = bench("--pools 2 --versus kube-controller-manager", folder.path());
    assert!(code == Some(2) && errors.contains("`kube-controller-manager` lacks the feature"), "{errors}");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn the_checker_is_measured_on_a_history_that_it_passes() {
    let (code, json, errors) = bench("--checker 1000 --json", tempfile::tempdir().unwrap().path());
    assert_eq!(code, Some(0), "{errors}");
    assert!(serde_json::from_str::<Value>(&json).unwrap()["events"].as_u64().unwrap() >= 1000);
}
