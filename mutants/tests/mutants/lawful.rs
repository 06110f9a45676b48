//! With no fault on, the allocator passes, whatever its habits.

use std::time::Duration;

use ipamcheck::{Harness, Result, Scenario};
use rstest::rstest;

use crate::{assert_all_pass, scenario, target};

/// It verifies that a target watches, which is a SHOULD, and so is right to fail one that polls.
const FAILS_POLLING: &str = "quiet-when-idle";

fn variant(habit: &str) -> Result<Harness> {
    target("mutant", if habit.is_empty() { "plain" } else { habit }).set("habit", habit).build()
}

#[rstest]
#[case::slow("slow", &["waiting-node/ipv4", "retries-run-out", "pool-replaced-by-wider"])]
#[case::polls("polls", &["recreated-node/ipv4", "changes-during-cut-watch", "deleted-pool-goes", "leader-paused", "short-pages/interrupted"])]
#[case::random_blocks("random-blocks", &["mask-grows", "mask-grows-fourfold", "pool-replaced-by-wider"])]
#[case::ipv6_first("ipv6-first", &["both-families", "dual-stack-restart/ipv4-scarce", "family-added"])]
#[case::marks_nodes("marks-nodes", &["relabelled-away", "lost-reply-and-stalled-watch", "assigned-during-write"])]
#[case::rests_blocks("rests-blocks", &["long-termination", "mask-grows-and-time-passes", "waiting-node/ipv4"])]
#[case::polls_slowly("polls-slowly", &["whole-pool/ipv4"])]
#[case::polls_in_turn("polls-in-turn", &["lost-reply-and-stalled-watch", "deleted-during-write"])]
#[case::notes_intent("notes-intent", &["lost-reply-and-stalled-watch", "lost-reply", "assigned-during-write"])]
#[case::quits_when_cut_off("quits-when-cut-off", &["partition"])]
#[case::holds_nodes("holds-nodes", &["recreated-during-cut-watch", "changes-during-cut-watch"])]
#[case::warns_elsewhere("warns-elsewhere", &["event-when-full/ipv4"])]
#[case::starts_late("starts-late", &["mask-grows"])]
#[case::lifts_fences("lifts-fences", &["life-of-a-node"])]
fn passes_where_it_is_most_at_risk(#[case] habit: &str, #[case] scenarios: &[&str]) -> Result<()> {
    assert_all_pass(&variant(habit)?, scenarios.iter().map(|name| scenario(name)).collect(), 2);
    Ok(())
}

#[test]
fn a_fault_of_core_is_not_charged_to_other_profiles() -> Result<()> {
    let harness = target("mutant", "only-core-fails").set("fault", "needs-two-blocks").build()?;
    assert_all_pass(&harness, ["lost-reply-and-stalled-watch", "stale-first-list"].map(scenario).into(), 2);
    Ok(())
}

#[test]
fn a_node_that_found_the_pool_full_for_a_moment_is_no_leak() -> Result<()> {
    let forgetful = target("mutant", "forgetful").set("fault", "forgets-waiting-nodes").set("habit", "rests-blocks");
    assert_all_pass(&forgetful.patience(Duration::from_secs(30)).build()?, vec![scenario("deleted-node/ipv4")], 1);
    Ok(())
}

#[rstest]
#[case::stalled("stallWatch")]
#[case::delayed("{delayWatch: 1s}")]
fn a_target_that_replaces_its_watch_has_met_the_fault_on_it(#[case] fault: &str) -> Result<()> {
    let scenarios = Scenario::parse(&format!(
        r"
        apiVersion: ipamcheck/v1
        kind: Scenario
        name: news-by-list
        pools: [{{name: main, ipv4: 10.60.0.0/23, hostBits: 8}}]
        steps:
          - inject: {{name: cut, fault: cutWatch}}
          - awaitFault: {{name: cut}}
          - addNodes: {{names: [news], blocks: [10.60.0.0/24]}}
          - inject: {{name: hindrance, fault: {fault}}}
          - inject: {{name: gone, fault: expireWatch}}
          - heal: [cut]
          - awaitFault: {{name: hindrance}}
        "
    ))?;
    assert_all_pass(&variant("")?, scenarios.iter().collect(), 1);
    Ok(())
}

#[rstest]
#[case::plain("")]
#[case::slow("slow")]
#[case::polls("polls")]
#[case::random_blocks("random-blocks")]
#[case::ipv6_first("ipv6-first")]
#[case::marks_nodes("marks-nodes")]
#[case::rests_blocks("rests-blocks")]
#[case::notes_intent("notes-intent")]
#[case::quits_when_cut_off("quits-when-cut-off")]
#[case::holds_nodes("holds-nodes")]
#[case::debounces("debounces")]
#[case::relists_periodically("relists-periodically")]
#[case::streams_lists("streams-lists")]
#[case::has_long_lease("has-long-lease")]
#[case::limits_its_rate("limits-its-rate")]
#[ignore = "runs the whole suite for each habit"]
fn passes_all_that_it_claims(#[case] habit: &str) -> Result<()> {
    let harness = variant(habit)?;
    let scenarios = harness
        .claimed()
        .filter(|it| !["polls", "relists-periodically"].contains(&habit) || it.name() != FAILS_POLLING);
    assert_all_pass(&harness, scenarios.collect(), 4);
    Ok(())
}

#[cfg(target_os = "linux")]
#[rstest]
#[case::timeout("timeout", "timeout 600")]
#[case::setsid("setsid", "setsid --fork")]
fn passes_behind_a_wrapper(#[case] name: &str, #[case] wrapper: &str) -> Result<()> {
    let harness = target("mutant", name).set("wrapper", wrapper).build()?;
    assert_all_pass(
        &harness,
        ["killed-target/ipv4", "changes-while-down/ipv4", "leader-paused"].map(scenario).into(),
        2,
    );
    Ok(())
}
