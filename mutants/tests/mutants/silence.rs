//! A step that proved nothing, or did nothing, does not pass.

use ipamcheck::{Outcome, Result, Scenario, Verdict};
use rstest::rstest;

use crate::{assert_fails_for, logs, scenario, target, target_with};

fn play(name: &str, habit: &str, steps: &str) -> Result<Outcome> {
    let head = "apiVersion: ipamcheck/v1, kind: Scenario, pools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}]";
    let scenarios = Scenario::parse(&format!("{{{head}, name: {name}, steps: [{steps}]}}"))?;
    target("mutant", name).set("habit", habit).build()?.run(&scenarios[0])
}

#[rstest]
#[case::plain("slow-poller", "")]
#[case::beside_a_fault("slow-poller-fault", "inject: {name: other, fault: {refuse: 500}, node: b, optional: true},")]
fn a_slow_poller_is_judged_only_once_it_has_seen_the_node(#[case] name: &str, #[case] fault: &str) -> Result<()> {
    let outcome = play(name, "polls-slowly", &format!("{fault} addNodes: [a], expect: {{nodes: [a], is: unserved}}"))?;
    assert_ne!(outcome.verdict, Verdict::Passed, "{outcome}");
    assert!(
        outcome.to_string().contains(if fault.is_empty() { "node a was to stay unserved" } else { "but got" }),
        "{outcome}"
    );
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
    let gate = "apiServerArgs: [--feature-gates=StrictIPCIDRValidation=true]";
    let harness = target_with("strict-cidrs", gate).kubernetes("1.34").strict().build()?;
    let outcome = harness.run(scenario("odd-spellings/leading-zeros"))?;
    assert_eq!(outcome.verdict, Verdict::Unsupported, "{outcome}");
    harness.assert_passes(std::slice::from_ref(scenario("odd-spellings/leading-zeros")));
    Ok(())
}

/// Each fault shows only if the allocator has seen node b before that is deleted.
#[rstest]
#[case::overlap("frees-whole-wide-block", "", "INV-01")]
#[case::leak("never-frees", "", "EXPECT")]
#[case::by_its_log("frees-whole-wide-block", "ready: {log: allocating}", "INV-01")]
fn an_allocator_that_starts_late_is_caught_all_the_same(
    #[case] fault: &str,
    #[case] lines: &str,
    #[case] id: &str,
) -> Result<()> {
    let (host_bits, served) = if id == "INV-01" { (9, 1) } else { (8, 3) };
    let scenario = Scenario::parse(&format!(
        "{{apiVersion: ipamcheck/v1, kind: Scenario, name: late, pools: [{{name: main, ipv4: 10.60.0.0/22, hostBits: {host_bits}}}], steps: [
            addNodes: {{names: [a], blocks: [10.60.0.0/24]}}, addNodes: {{names: [b], blocks: [10.60.1.0/24]}},
            startTarget, deleteNodes: [b], fill: {{served: {served}}}]}}"
    ))?;
    let late =
        target_with(&format!("late-{fault}-{}", lines.len()), lines).set("habit", "starts-late").set("fault", fault);
    let outcome = late.patience(std::time::Duration::from_secs(8)).build()?.run(&scenario[0])?;
    assert_fails_for(&[id], &outcome);
    assert!(lines.is_empty() || !outcome.to_string().contains("may have missed steps"), "{outcome}");
    Ok(())
}

#[test]
fn a_target_that_never_says_it_is_ready_has_not_started() -> Result<()> {
    let outcome =
        target_with("never-ready", "ready: {path: /readyz}\nstartup: 2s").build()?.run(scenario("new-node/ipv4"))?;
    assert_fails_for(&["START"], &outcome);
    assert!(outcome.violations[0].message.contains("a 2xx answer at /readyz"), "{outcome}");
    Ok(())
}

#[test]
fn a_lease_for_each_replica_does_not_hide_the_leader() -> Result<()> {
    let own_leases = target("mutant", "own-leases").set("habit", "has-own-lease").build()?;
    own_leases.run(scenario("take-over/killed"))?.assert_passed();
    let log = |replica| {
        std::fs::read_to_string(
            logs("mutant", "own-leases").join(format!("scenarios/take-over/killed/target-{replica}.log")),
        )
    };
    assert!((0..2).all(|replica| log(replica).unwrap().contains("leading as")), "there was no take-over");
    Ok(())
}
