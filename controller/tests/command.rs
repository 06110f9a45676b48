//! The command line, and the CRD that it prints.

#![cfg(test)]

use std::process::Command;

use rstest::rstest;

const CONTROLLER: &str = env!("CARGO_BIN_EXE_clustercidr-controller");

/// The exit code, and all that was printed.
fn run(args: &str) -> (Option<i32>, String) {
    let output = Command::new(CONTROLLER).args(args.split_whitespace()).output().unwrap();
    let text = if output.status.success() { output.stdout } else { [output.stdout, output.stderr].concat() };
    (output.status.code(), String::from_utf8(text).unwrap())
}

fn output_of(args: &str) -> String {
    let (code, text) = run(args);
    assert_eq!(code, Some(0), "{text}");
    text
}

#[test]
fn the_stored_crd_is_current() {
    let stored = include_str!("../chart/crds/clustercidrs.yaml");
    assert!(stored.trim_end() == output_of("crd").trim_end(), "the CRD is stale: run controller/generate.sh");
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
    let (code, text) = run(&format!("run --kubeconfig=missing {flags}"));
    assert!(code == Some(2) && text.contains(cure), "{text}");
}

#[test]
fn the_manual_names_every_flag() {
    let manual = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/controller.md")).unwrap();
    let help = output_of("run --help");
    let flags =
        Vec::from_iter(help.lines().filter_map(|line| line.trim().split_once(" <").or(line.trim().split_once(" [<"))));
    assert!(flags.len() > 10, "{help}");
    for (flag, _) in flags {
        assert!(manual.contains(&format!("| `{flag}` |")), "docs/controller.md lacks {flag}");
    }
}
