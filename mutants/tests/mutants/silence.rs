//! A step that proved nothing, or did nothing, does not pass.

use ipamcheck::{Outcome, Result, Scenario, Verdict};
use rstest::rstest;

use crate::{scenario, target};

fn play(name: &str, habit: &str, steps: &str) -> Result<Outcome> {
    let head = "apiVersion: ipamcheck/v1, kind: Scenario, pools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}]";
    let scenarios = Scenario::parse(&format!("{{{head}, name: {name}, steps: [{steps}]}}"))?;
    target("mutant", name).set("habit", habit).build()?.run(&scenarios[0])
}

#[test]
fn a_slow_poller_is_judged_only_once_it_has_seen_the_node() -> Result<()> {
    let outcome = play("slow-poller", "polls-slowly", "addNodes: [a], expect: {nodes: [a], is: unserved}")?;
    assert_eq!(outcome.verdict, Verdict::Inconclusive, "{outcome}");
    assert!(outcome.to_string().contains("node a was to stay unserved"), "{outcome}");
    Ok(())
}

#[test]
fn a_patch_of_status_takes_effect() -> Result<()> {
    let (node, status) =
        ("apiVersion: v1, kind: Node, name: a", "{status: {conditions: [{type: Ready, status: Unknown}]}}");
    let steps = format!(
        "addNodes: [a], patch: {{{node}, merge: {status}}}, expectObjects: {{{node}, match: {status}, live: 1}}"
    );
    play("status", "", &steps)?.assert_passed();
    Ok(())
}

#[rstest]
#[case::patch("misspelt-patch", "patch: {apiVersion: v1, kind: Node, name: a, merge: {spec: {unschedulabel: true}}}")]
#[case::apply(
    "misspelt-apply",
    "apply: {object: {apiVersion: v1, kind: Node, metadata: {name: b}, spec: {unschedulabel: true}}}"
)]
#[case::as_a_refusal(
    "misspelt-refusal",
    "apply: {refused: true, object: {kind: ClusterCIDR, metadata: {name: b}, spec: {perNodeHostBits: 8, ipv4: 10.61.0.0/22, unschedulabel: true}}}"
)]
fn a_misspelt_field_is_named_and_not_blamed_on_the_target(#[case] name: &str, #[case] step: &str) -> Result<()> {
    let outcome = play(name, "", &format!("addNodes: [a], {step}"))?;
    assert_eq!(outcome.verdict, Verdict::Inconclusive, "{outcome}");
    assert!(outcome.to_string().contains(r#"unknown field "spec.unschedulabel""#), "{outcome}");
    Ok(())
}

#[test]
fn a_spelling_that_the_cluster_refuses_is_unsupported() -> Result<()> {
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("strict-cidrs.yaml");
    let gate = "apiServerArgs: [--feature-gates=StrictIPCIDRValidation=true]";
    std::fs::write(&file, format!("{}\n{gate}\n", include_str!("../../targets/mutant.yaml"))).unwrap();
    let harness = ipamcheck::Harness::builder(file).set("binary", crate::ALLOCATOR).kubernetes("1.34");
    let outcome =
        harness.out(crate::logs("mutant", "strict-cidrs")).build()?.run(scenario("odd-spellings/leading-zeros"))?;
    assert_eq!(outcome.verdict, Verdict::Unsupported, "{outcome}");
    Ok(())
}
