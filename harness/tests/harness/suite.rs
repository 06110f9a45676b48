//! Every built-in scenario against `reference`, extended ones included, on the back end that `IPAMCHECK_BACKEND` names.

use std::env::var;
use std::path::PathBuf;
use std::sync::LazyLock;

use ipamcheck::{Backend, Harness, Scenario, Verdict};
use rstest::rstest;

use crate::common;

/// The whole sweep takes hours on kind. `IPAMCHECK_SAMPLE` asks for more of it.
const SAMPLE_ON_KIND: usize = 10;

static REFERENCE: LazyLock<Harness> = LazyLock::new(|| {
    let is_sampled = var("IPAMCHECK_BACKEND").is_ok_and(|it| it == "kind") && var("IPAMCHECK_SAMPLE").is_err();
    let builder = if is_sampled { common::reference().sample(SAMPLE_ON_KIND) } else { common::reference() };
    builder.build().expect("the target is valid")
});

// The `kind` profile cannot run on every back end, which an attribute cannot say: see kind_profile.rs.
#[rstest]
fn reference_passes(
    #[base_dir = "../scenarios"]
    #[files("*/*.yaml")]
    #[exclude("^kind/")]
    #[exclude("etcd-restored")]
    #[exclude("large-service-cidr")]
    file: PathBuf,
) -> ipamcheck::Result<()> {
    REFERENCE.assert_passes(&Scenario::load(file)?);
    Ok(())
}

#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[test]
fn a_target_can_say_by_a_probe_that_it_is_ready() -> ipamcheck::Result<()> {
    let (folder, built_in) = (tempfile::tempdir().unwrap(), concat!(env!("CARGO_MANIFEST_DIR"), "/targets"));
    let text = include_str!("../../targets/reference.yaml").replace("file: ", &format!("file: {built_in}/"));
    let file = folder.path().join("target.yaml");
    std::fs::write(&file, text + "ready: {path: /readyz}\n").unwrap();
    let builder = Harness::builder(file)
        .set("binary", common::IPAMCHECK)
        .set("subcommand", "clustercidr-controller")
        .backend(Backend::Local);
    builder.out(folder.path()).build()?.assert_passes(&Scenario::built_in("new-node/ipv4")?);
    let history = std::fs::read_to_string(folder.path().join("scenarios/new-node/ipv4/history.jsonl")).unwrap();
    assert!(history.contains(r#""declared":true"#));
    Ok(())
}

/// Left out above, because only the `local` back end can restore etcd.
#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[test]
fn reference_survives_a_restored_etcd() -> ipamcheck::Result<()> {
    common::reference().backend(Backend::Local).build()?.assert_passes(&Scenario::built_in("etcd-restored")?);
    Ok(())
}

/// Left out above, because this control plane really fails it.
#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[test]
fn kubernetes_1_34_3_gives_services_addresses_outside_a_64() -> ipamcheck::Result<()> {
    let harness = common::reference().backend(Backend::Local).kubernetes("1.34.3").build()?;
    let outcome = harness.run(&Scenario::built_in("large-service-cidr")?[0])?;
    assert_eq!(outcome.verdict, Verdict::Failed, "{outcome}");
    assert!(outcome.violations[0].message.contains("got fd00:10:96:ffff:"), "{outcome}");
    Ok(())
}
