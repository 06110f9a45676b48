//! The controller's Helm chart. These tests are here because the harness can fetch Helm.

#![cfg(test)]

mod common;

use std::process::Command;
use std::sync::LazyLock;

use common::IPAMCHECK;

const CONTROLLER_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../controller");

static HELM: LazyLock<String> = LazyLock::new(|| output_of(IPAMCHECK, "fetch helm").trim_end().into());

/// The exit code, and what was printed.
fn run(program: &str, args: &str) -> (Option<i32>, String) {
    let output = Command::new(program).args(args.split_whitespace()).current_dir(CONTROLLER_FOLDER).output().unwrap();
    let text = if output.status.success() { output.stdout } else { [output.stdout, output.stderr].concat() };
    (output.status.code(), String::from_utf8(text).unwrap())
}

fn output_of(program: &str, args: &str) -> String {
    let (code, text) = run(program, args);
    assert_eq!(code, Some(0), "{text}");
    text
}

fn helm(args: &str) -> String {
    output_of(&HELM, args)
}

#[test]
fn the_stored_manifest_is_current() {
    // Versions of Helm differ in their blank lines.
    let lines = |text: &str| Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned));
    let stored = include_str!("../targets/manifests/clustercidr-controller.yaml");
    let fresh = helm("template clustercidr-controller chart --namespace kube-system --include-crds");
    assert!(lines(stored) == lines(&fresh), "the manifest is stale: run controller/generate.sh");
}

#[test]
fn the_chart_is_sound_and_has_the_version_of_the_crate() {
    helm("lint --strict chart");
    let chart: serde_yaml::Value = serde_yaml::from_str(&helm("show chart chart")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn chart_values_reach_the_pod_as_flags_that_the_controller_accepts() {
    let values =
        r"image.repository=example.test/c,image.tag=7,apiServer.host=192.0.2.1,clusterCIDR=10.0.0.0/16\,fd00::/48";
    let rendered = helm(&format!("template chart --show-only templates/deployment.yaml --set {values}"));
    let deployment: serde_yaml::Value = serde_yaml::from_str(&rendered).unwrap();
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "example.test/c:7");
    assert_eq!([&container["env"][0]["value"], &container["env"][1]["value"]], ["192.0.2.1", "6443"]);

    let args: Vec<String> = serde_yaml::from_value(container["args"].clone()).unwrap();
    assert!(args.contains(&"--cluster-cidr=10.0.0.0/16,fd00::/48".to_owned()), "{args:?}");
    let (code, text) = run(IPAMCHECK, &format!("clustercidr-controller {} --kubeconfig=missing", args.join(" ")));
    assert!(code == Some(1) && text.contains("cannot use the kubeconfig missing"), "{text}");
}

#[test]
fn the_chart_refuses_a_misspelt_value() {
    let (code, text) = run(&HELM, "template chart --set clusterCidr=10.0.0.0/16");
    assert!(code != Some(0) && text.contains("clusterCidr"), "{text}");
}
