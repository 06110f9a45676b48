//! The command line, and the files that are generated from it and from the chart. The chart's tests need `helm`.

#![cfg(test)]

use std::process::Command;

use rstest::rstest;

const CONTROLLER: &str = env!("CARGO_BIN_EXE_clustercidr-controller");
const RENDER: &str = "template clustercidr-controller chart --namespace kube-system --include-crds";

/// The exit code, and all that was printed.
fn run(program: &str, args: &str) -> (Option<i32>, String) {
    let output = Command::new(program).args(args.split_whitespace()).current_dir(env!("CARGO_MANIFEST_DIR")).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}; install it and put it on PATH"));
    let text = if output.status.success() { output.stdout } else { [output.stdout, output.stderr].concat() };
    (output.status.code(), String::from_utf8(text).unwrap())
}

fn output_of(program: &str, args: &str) -> String {
    let (code, text) = run(program, args);
    assert_eq!(code, Some(0), "{text}");
    text
}

#[rstest]
#[case::crd(include_str!("../chart/crds/clustercidrs.yaml"), CONTROLLER, "crd")]
#[case::manifest(include_str!("../deploy/clustercidr-controller.yaml"), "helm", RENDER)]
fn generated_files_are_current(#[case] stored: &str, #[case] program: &str, #[case] args: &str) {
    // Versions of Helm differ in their blank lines.
    let lines = |text: &str| Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned));
    assert!(lines(stored) == lines(&output_of(program, args)), "a generated file is stale: run controller/generate.sh");
}

#[test]
fn the_chart_is_sound_and_has_the_version_of_the_crate() {
    output_of("helm", "lint --strict chart");
    let chart: serde_yaml::Value = serde_yaml::from_str(include_str!("../chart/Chart.yaml")).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn chart_values_reach_the_pod_as_flags_that_the_controller_accepts() {
    let values =
        r"image.repository=example.test/c,image.tag=7,apiServer.host=192.0.2.1,clusterCIDR=10.0.0.0/16\,fd00::/48";
    let rendered = output_of("helm", &format!("template chart --show-only templates/deployment.yaml --set {values}"));
    let deployment: serde_yaml::Value = serde_yaml::from_str(&rendered).unwrap();
    let container = &deployment["spec"]["template"]["spec"]["containers"][0];
    assert_eq!(container["image"], "example.test/c:7");
    assert_eq!([&container["env"][0]["value"], &container["env"][1]["value"]], ["192.0.2.1", "6443"]);

    let args: Vec<String> = serde_yaml::from_value(container["args"].clone()).unwrap();
    assert!(args.contains(&"--cluster-cidr=10.0.0.0/16,fd00::/48".to_owned()), "{args:?}");
    let (code, text) = run(CONTROLLER, &format!("{} --kubeconfig=missing", args.join(" ")));
    assert!(code == Some(1) && text.contains("cannot use the kubeconfig missing"), "{text}");
}

#[test]
fn the_chart_refuses_a_misspelt_value() {
    let (code, text) = run("helm", "template chart --set clusterCidr=10.0.0.0/16");
    assert!(code != Some(0) && text.contains("clusterCidr"), "{text}");
}

#[rstest]
#[case("--cluster-cidr=10.0.0.0", "expected a CIDR")]
#[case("--cluster-cidr=10.0.0.0/25", "give a mask size from 25 to 32")]
#[case("--cluster-cidr=10.0.0.0/16,10.1.0.0/16", "one range of each family")]
#[case("--cluster-cidr=10.0.0.0/16,fd00::/48 --node-cidr-mask-size=24", "use --node-cidr-mask-size-ipv4")]
#[case("--node-cidr-mask-size=24 --node-cidr-mask-size-ipv4=24", "cannot be used with")]
#[case("--leader-elect-lease-duration=5s", "shorter than --leader-elect-lease-duration")]
#[case("--leader-elect-retry-period=0s", "expected a duration")]
#[case("--leader-elect-resource-name=a/b", "expected lower-case letters")]
#[case("--concurrent-writes=0", "--concurrent-writes")]
fn bad_flags_are_refused_with_a_cure(#[case] flags: &str, #[case] cure: &str) {
    let (code, text) = run(CONTROLLER, &format!("run --kubeconfig=missing {flags}"));
    assert!(code == Some(2) && text.contains(cure), "{text}");
}

#[test]
fn the_manual_names_every_flag() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/controller.md")).unwrap();
    let help = output_of(CONTROLLER, "run --help");
    let flags =
        Vec::from_iter(help.lines().filter_map(|line| line.trim().split_once(" <").or(line.trim().split_once(" [<"))));
    assert!(flags.len() > 10, "{help}");
    for (flag, _) in flags {
        assert!(manual.contains(&format!("| `{flag}` |")), "docs/controller.md lacks {flag}");
    }
}
