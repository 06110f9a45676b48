//! The suite judges targets that are nothing like a ClusterCIDR controller.
//!
//! `annotation` needs `files`, `node` and `blocks.annotation` to work, and `own-kinds` needs `blocks.object` and a
//! `poolObject` of its own kind: without any of them, it would serve no node that the harness could see.

use ipamcheck::{Result, Verdict};
use rstest::rstest;

use crate::{assert_all_pass, assert_fails_for, scenario, target};

#[rstest]
#[case::annotation("annotation", &["both-families", "preset-while-running/ipv4", "mask-shrinks/ipv6"])]
#[case::own_kinds("own-kinds", &["recreated-node/ipv4", "changes-while-down/ipv6", "family-added", "lost-reply"])]
fn a_sound_allocator_passes(#[case] form: &str, #[case] scenarios: &[&str]) -> Result<()> {
    assert_all_pass(&target(form, "plain").build()?, scenarios.iter().map(|name| scenario(name)).collect(), 1);
    Ok(())
}

#[rstest]
fn an_overlap_is_caught(#[values("annotation", "own-kinds")] form: &str) -> Result<()> {
    let fault = "frees-terminating-nodes";
    let harness = target(form, fault).set("fault", fault).build()?;
    assert_fails_for(&["INV-01"], &harness.run(scenario("terminating-node/ipv4"))?);
    Ok(())
}

#[test]
fn blocks_in_another_object_cannot_be_preset() -> Result<()> {
    let outcome = target("own-kinds", "plain").build()?.run(scenario("preset-before-start/ipv4"))?;
    assert_eq!(outcome.verdict, Verdict::Unsupported);
    assert!(outcome.reason.is_some_and(|reason| reason.contains("cannot be preset")));
    Ok(())
}
