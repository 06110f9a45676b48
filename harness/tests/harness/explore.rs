//! `ipamcheck explore`, as a user runs it.

use std::path::Path;
use std::process::Command;

use crate::common;

/// The exit code, and all that was printed.
fn ipamcheck(words: &str, folder: &Path) -> (Option<i32>, String) {
    let mut command = Command::new(common::IPAMCHECK);
    let output = command.args(words.split(' ')).current_dir(folder).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

#[test]
fn a_real_overlap_becomes_a_short_scenario_that_fails_again() {
    let folder = tempfile::tempdir().unwrap();
    let explore = "explore --target kube-controller-manager --steps masks --seed 1 --runs 2 --jobs 1 --out out";
    let (code, said) = ipamcheck(explore, folder.path());
    assert_eq!(code, Some(1), "{said}");

    let file = "out/found/overlap-mask-change.yaml";
    let yaml = std::fs::read_to_string(folder.path().join(file)).expect(&said);
    assert!(yaml.lines().skip_while(|line| *line != "steps:").skip(1).count() <= 8, "{yaml}");
    assert!(folder.path().join("out/logs/overlap-mask-change/history.jsonl").is_file());

    let (code, said) = ipamcheck(&format!("run {file} --target kube-controller-manager --out again"), folder.path());
    assert_eq!(code, Some(1), "{said}");
    assert!(said.contains("INV-01"), "{said}");
}

#[test]
fn a_kind_of_step_that_the_target_lacks_is_bad_usage() {
    let folder = tempfile::tempdir().unwrap();
    let (code, said) = ipamcheck("explore --target kube-controller-manager --steps services", folder.path());
    assert_eq!(code, Some(2), "{said}");
    assert!(said.contains("`services` cannot be explored"), "{said}");
}

#[test]
fn a_pool_that_holds_the_blocks_is_never_replaced() {
    let folder = tempfile::tempdir().unwrap();
    for file in ["pool-status.yaml", "kinds.yaml"] {
        let look_alikes = Path::new(env!("CARGO_MANIFEST_DIR")).join("../mutants/targets/look-alike");
        std::fs::copy(look_alikes.join(file), folder.path().join(file)).unwrap();
    }
    let (code, said) = ipamcheck("explore --target pool-status.yaml --set binary=true --steps masks", folder.path());
    assert_eq!(code, Some(2), "{said}");
    assert!(said.contains("it takes blocks that are kept outside the pool's object"), "{said}");
}
