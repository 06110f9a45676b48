//! A mistake in a user's scenario is not blamed on the allocator, and a failure is told in the user's words.

use std::time::Duration;

use ipamcheck::{Outcome, Result, Scenario, Verdict};
use rstest::rstest;

use crate::{assert_fails_for, target};

const POOL: &str = "{name: main, ipv4: 10.60.0.0/23, hostBits: 8, labels: {zone: east}}";

fn run(name: &str, fault: &str, patience: u64, steps: &str) -> Result<Outcome> {
    let head = format!("apiVersion: ipamcheck/v1\nkind: Scenario\nname: {name}\npools: [{POOL}]");
    let harness = target("mutant", name).set("fault", fault).patience(Duration::from_secs(patience)).build()?;
    harness.run(&Scenario::parse(&format!("{head}\nsteps: [{steps}]"))?[0])
}

// Where the patience is short, nothing that the step waits for can ever happen.
#[rstest]
#[case("no-selector-fits", 1, "addNodes: [a], expect: {}", "no pool that selects node a has a free block")]
#[case(
    "too-many",
    1,
    "addNodes: {count: 1, blocks: [10.60.0.0/23]}, fill: {served: 1, labels: {zone: east}}",
    "node fill-1 has a free"
)]
#[case(
    "too-few",
    60,
    "addNodes: 0, fill: {served: 1, labels: {zone: east}}",
    "pool main (10.60.0.0/23 in /24s) had room"
)]
#[case("room-left", 60, "addNodes: {count: 1, labels: {zone: east}}, expect: {is: unserved, for: 1m}", "had room")]
#[case("no-such-kind", 60, "addNodes: 0, delete: {apiVersion: v2, kind: Node, name: a}", "no kind Node in v2")]
#[case(
    "no-such-object",
    60,
    "addNodes: 0, patch: {apiVersion: v1, kind: Secret, name: a, merge: {}}",
    "does not exist"
)]
#[case(
    "invalid-object",
    60,
    "addNodes: 0, apply: {object: {apiVersion: v1, kind: Secret, metadata: {name: A}}}",
    "refused"
)]
fn what_no_allocator_could_do_is_the_scenario_s_fault(
    #[case] name: &str,
    #[case] patience: u64,
    #[case] steps: &str,
    #[case] why: &str,
) -> Result<()> {
    let outcome = run(name, "", patience, steps)?;
    assert_eq!(outcome.verdict, Verdict::Inconclusive, "{outcome}");
    let reason = outcome.reason.unwrap_or_default();
    assert!(reason.starts_with("step 2 of the scenario is at fault") && reason.contains(why), "{reason}");
    Ok(())
}

#[test]
fn a_failed_count_shows_the_nearest_object_and_the_field_that_differs() -> Result<()> {
    let count = "expectObjects: {kind: ClusterCIDR, match: {spec: {ipv4: 10.60.0.0/23, perNodeHostBits: 9}}, live: 1}";
    let outcome = run("nearest", "", 1, count)?;
    let violation = outcome.violations.first().map(|it| it.message.as_str()).unwrap_or_default();
    assert!(violation.ends_with("the nearest is main: spec.perNodeHostBits is 8, not 9"), "{outcome}");
    assert!(outcome.to_string().contains("rule: The target does what a step expects"), "{outcome}");
    Ok(())
}

#[test]
fn serving_a_node_that_a_patch_may_have_held_back_is_the_target_s_fault() -> Result<()> {
    let steps = "patch: {kind: ClusterCIDR, name: main, merge: {metadata: {annotations: {closed: now}}}}, \
                 addNodes: {count: 1, labels: {zone: east}}, expect: {is: unserved, for: 1m}";
    assert_fails_for(&["EXPECT"], &run("held-back", "", 60, steps)?);
    Ok(())
}

// Where the patience is short, nothing that the step waits for can ever happen.
#[rstest]
#[case("mute", "expectEndpoint: {path: /readyz}", "/readyz gives no answer at the target's `port`")]
#[case(
    "unlogged",
    "expectLog: {mentions: [leading, nowhere]}",
    r#"no line of the log mentions ["leading", "nowhere"]"#
)]
#[case("unmentioned", "expectObjects: {kind: ClusterCIDR, mentions: [west], atLeast: 1}", r#"does not mention "west""#)]
#[case("one-short", "expectObjects: {kind: ClusterCIDR, mentions: [east], atLeast: 2}", "[main], where 2 should be")]
fn what_the_target_did_not_tell_is_named(#[case] name: &str, #[case] step: &str, #[case] words: &str) -> Result<()> {
    let outcome = run(name, "", 1, step)?;
    assert_fails_for(&["EXPECT"], &outcome);
    assert!(outcome.violations[0].message.contains(words), "{outcome}");
    Ok(())
}

#[test]
fn a_pool_that_takes_an_old_name_keeps_it_in_reports() -> Result<()> {
    let steps = "setPools: [{name: main, ipv4: 10.61.0.0/23, hostBits: 8}], addNodes: [a], expect: {from: main}";
    let told = run("namesake", "halves-blocks", 60, steps)?.to_string();
    assert!(told.contains("wrong size for pool main (10.61.0.0/23") && !told.contains("main-2"), "{told}");
    Ok(())
}
