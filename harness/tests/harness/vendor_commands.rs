//! The commands that a vendor starts with: `init`, `schema`, and `run --known-failures`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use jsonschema_valid::schemas::Draft;
use rstest::rstest;
use serde_json::Value;

use crate::common;

/// The exit code, and all that was printed.
fn ipamcheck(folder: &Path, arguments: &str) -> (Option<i32>, String) {
    let output = Command::new(common::IPAMCHECK).args(arguments.split(' ')).current_dir(folder).output();
    let output = output.expect("the command starts");
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

/// What the schema that `command` prints has against each document.
fn complaints(command: &str, documents: &[String]) -> Vec<Option<String>> {
    let schema = serde_json::from_str(&ipamcheck(Path::new("."), command).1).expect("the schema is JSON");
    let validator = jsonschema_valid::Config::from_schema(&schema, Some(Draft::Draft7)).expect("it is a schema");
    assert!(validator.validate_schema().is_ok(), "`{command}` prints an invalid schema");
    let complain = |text: &String| {
        let mut document: serde_yaml::Value = serde_yaml::from_str(text).expect("the document is YAML");
        document.apply_merge().expect("its merge keys are maps");
        let document = serde_json::to_value(document).expect("its keys are scalars");
        let first = validator.validate(&document).err().and_then(|mut errors| errors.next());
        first.map(|error| format!("{text}\n{error}"))
    };
    documents.iter().map(complain).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

#[rstest]
#[case("scenario", entries(Path::new("scenarios")))]
#[case("target", vec!["targets".into()])]
fn the_schemas_accept_every_built_in_file(#[case] kind: &str, #[case] folders: Vec<PathBuf>) {
    let files = folders.iter().flat_map(|folder| entries(folder));
    let files = files.filter(|file| file.extension().is_some_and(|ending| ending == "yaml"));
    let documents: Vec<_> = files.map(|file| fs::read_to_string(file).unwrap()).collect();
    assert!(documents.len() >= 4);
    for command in ["schema", &format!("schema {kind}")] {
        assert_eq!(complaints(command, &documents).into_iter().flatten().collect::<Vec<_>>().join("\n"), "");
    }
}

#[test]
fn the_schema_tells_good_documents_from_bad() {
    let cases = [
        ("kind: Scenario, name: a, steps: [{addNodes: [1]}, {fill: {served: $n}}, {fill: {served: '2'}}]", true),
        ("kind: Scenario, name: a, steps: [{fill: {served: many}}]", false),
        ("kind: Scenario, name: a, steps: [{addNode: [a]}]", false),
        ("kind: Scenario, name: a, pools: [{name: p, range: $range}]", false),
        ("kind: Target, name: a, profiles: [core], image: acme", true),
        ("kind: Target, name: a, profiles: [core], families: [$family]", false),
        ("kind: KnownFailures, failures: [{scenario: a, reason: b}]", true),
        ("kind: KnownFailures, failures: [{scenario: a}]", false),
        ("kind: Pod", false),
    ];
    let documents = cases.map(|(fields, _)| format!("{{apiVersion: ipamcheck/v1, {fields}}}"));
    for ((fields, is_good), complaint) in cases.into_iter().zip(complaints("schema", &documents)) {
        assert_eq!(complaint.is_none(), is_good, "{fields}: {complaint:?}");
    }
}

#[test]
fn the_schema_and_validate_agree() {
    let steps = [
        ("expect: {is: unchanged, for: 10}", false),
        ("expect: {is: unchanged, for: soon}", false),
        ("expect: {is: unchanged, for: 1m 30s}", true),
        ("expect: {is: unserved, event: 'true'}", true),
        ("expect: {is: unserved, event: maybe}", false),
        ("inject: {name: a, fault: {delayWatch: 2}}", false),
        ("addPools: [{name: q, ipv4: 10.61.0.0, hostBits: 8}]", false),
        ("addPools: [{name: q, ipv4: 10, hostBits: 8}]", false),
        ("addNodes: {count: 1, labels: null, finalizers: null}", true),
        ("killReplica: boss", false),
        ("killReplica: 0", true),
        ("fill", true),
        ("fill: null", true),
        ("churn", false),
        ("startTarget", true),
        ("stopTarget: {}", true),
        ("stopTarget: now", false),
    ];
    let head = "apiVersion: ipamcheck/v1\nkind: Scenario\nname: a\npools: [{name: p, ipv4: 10.60.0.0/22, hostBits: 8}]";
    let documents = steps.map(|(step, _)| format!("{head}\nsteps:\n- addNodes: 1\n- restartTarget\n- {step}"));
    let folder = tempfile::tempdir().unwrap();
    for (((step, is_good), complaint), document) in
        steps.into_iter().zip(complaints("schema", &documents)).zip(&documents)
    {
        fs::write(folder.path().join("a.yaml"), document).unwrap();
        let (code, printed) = ipamcheck(folder.path(), "validate a.yaml");
        assert_eq!((complaint.is_none(), code == Some(0)), (is_good, is_good), "{step}: {complaint:?}\n{printed}");
    }
}

#[rstest]
#[case("run mask-grows", "did you mean `--scenario mask-grows`?")]
#[case("run mask-*", "did you mean `--scenario 'mask-*'`?")]
#[case("run dual-stack", "did you mean `--profile dual-stack`?")]
#[case("run kube-controller-manager", "did you mean `--target kube-controller-manager`?")]
#[case("run --scenario new-node --known-failures known.yaml", "known.yaml:1:71: `mask-grwos` matches no scenario")]
#[case("validate known.yaml", "did you mean `mask-grows`?")]
fn a_slip_gets_the_right_hint(#[case] line: &str, #[case] hint: &str) {
    let folder = tempfile::tempdir().unwrap();
    let known = "{apiVersion: ipamcheck/v1, kind: KnownFailures, failures: [{scenario: mask-grwos, reason: r}]}";
    fs::write(folder.path().join("known.yaml"), known).unwrap();
    let (code, printed) = ipamcheck(folder.path(), line);
    assert!(code == Some(2) && printed.contains(hint), "{printed}");
}

#[test]
fn init_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("target.yaml"), "mine").unwrap();
    let (code, printed) = ipamcheck(folder.path(), "init");
    assert_eq!(code, Some(2), "{printed}");
    assert_eq!(fs::read_to_string(folder.path().join("target.yaml")).unwrap(), "mine");
}

/// The file from `init` runs kube-controller-manager, which fails `mask-grows-fourfold` for real.
#[test]
fn a_known_failure_is_reported_but_only_a_new_one_fails_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let read = |name: &str| fs::read_to_string(folder.join("out").join(name)).unwrap();
    let run_knowing = |failures: &str| {
        let known = format!("{{apiVersion: ipamcheck/v1, kind: KnownFailures, failures: [{failures}]}}");
        fs::write(folder.join("known.yaml"), known).unwrap();
        assert_eq!(ipamcheck(folder, "validate known.yaml target.yaml").0, Some(0));
        let selection = "--scenario new-node/ipv4 --scenario mask-grows-fourfold";
        ipamcheck(folder, &format!("run --target target.yaml {selection} -j1 --known-failures known.yaml --out out"))
    };
    assert_eq!(ipamcheck(folder, "init").0, Some(0));

    let (code, printed) = run_knowing("{scenario: 'mask-*', reason: bug 7}, {scenario: new-node, reason: bug 8}");
    assert_eq!(code, Some(0), "{printed}");
    assert!(printed.contains("unexpected pass: new-node/ipv4"), "{printed}");
    let report: Value = serde_json::from_str(&read("report.json")).unwrap();
    assert_eq!(report["profiles"][1]["result"], "failed");
    let failed = report["scenarios"].as_array().unwrap().iter().find(|it| it["verdict"] == "failed").unwrap();
    assert_eq!(failed["knownFailure"], "bug 7");
    assert!(!read("junit.xml").contains("<failure"));

    let (code, printed) = run_knowing("{scenario: 'mask-*', reason: bug 7, violates: [INV-04]}");
    assert_eq!(code, Some(1), "{printed}");
    assert!(read("junit.xml").contains("<failure"));
}
