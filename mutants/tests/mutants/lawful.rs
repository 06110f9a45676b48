//! With no fault on, the allocator passes, whatever its habits.

use ipamcheck::{Harness, Result};
use rstest::rstest;

use crate::{assert_all_pass, scenario, target};

/// It verifies that a target watches, which is a SHOULD, and so is right to fail one that polls.
const FAILS_POLLING: &str = "quiet-when-idle";

fn variant(oddity: &str) -> Result<Harness> {
    target("mutant", if oddity.is_empty() { "plain" } else { oddity }).set("oddity", oddity).build()
}

#[rstest]
#[case::plain("", &["api-fields", "mask-grows", "take-over/killed", "flags-change-back", "late-echo", "burst/ipv6"])]
#[case::slow("slow", &["waiting-node/ipv4", "refused-write/conflict", "pool-replaced-by-wider"])]
#[case::polls("polls", &["recreated-node/ipv4", "changes-during-cut-watch", "deleted-pool-goes", "leader-paused"])]
#[case::random_blocks("random-blocks", &["mask-grows", "mask-grows-fourfold", "pool-replaced-by-wider"])]
#[case::ipv6_first("ipv6-first", &["both-families", "dual-stack-restart/ipv4-scarce", "family-added"])]
#[case::marks_nodes("marks-nodes", &["relabelled-away", "lost-reply-and-stalled-watch", "assigned-during-write"])]
fn passes_where_it_is_most_at_risk(#[case] oddity: &str, #[case] scenarios: &[&str]) -> Result<()> {
    assert_all_pass(&variant(oddity)?, scenarios.iter().map(|name| scenario(name)).collect(), 2);
    Ok(())
}

#[rstest]
#[case::plain("")]
#[case::slow("slow")]
#[case::polls("polls")]
#[case::random_blocks("random-blocks")]
#[case::ipv6_first("ipv6-first")]
#[case::marks_nodes("marks-nodes")]
#[ignore = "runs the whole suite six times"]
fn passes_all_that_it_claims(#[case] oddity: &str) -> Result<()> {
    let harness = variant(oddity)?;
    let scenarios = harness.claimed().filter(|it| oddity != "polls" || it.name() != FAILS_POLLING);
    assert_all_pass(&harness, scenarios.collect(), 4);
    Ok(())
}
