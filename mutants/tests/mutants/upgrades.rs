//! Runs of two builds, of which one has a fault.

use ipamcheck::{Builder, Outcome, Result, Verdict};
use rstest::rstest;

use crate::{assert_fails_for, logs, scenario, target};

fn build(fault: &str) -> Builder {
    target("mutant", "unused").set("fault", fault)
}

fn run(two_builds: Builder, name: &str) -> Result<Outcome> {
    let test = std::thread::current().name().unwrap_or_default().replace("::", "-");
    two_builds.out(logs("upgrades", &test)).build()?.run(scenario(name))
}

#[rstest]
#[case::at_a_restart("starts-empty", "killed-target/ipv4")]
#[case::at_the_end("starts-empty", "new-node/ipv4")]
#[case::at_a_hand_over("takes-over-with-old-view", "take-over/killed")]
fn the_build_that_takes_over_is_judged(#[case] fault: &str, #[case] name: &str) -> Result<()> {
    assert_fails_for(&["INV-01"], &run(build(fault).upgrade_from(build("")), name)?);
    run(build("").upgrade_from(build(fault)), name).map(|outcome| outcome.assert_passed())
}

#[test]
fn on_the_way_back_the_old_build_takes_over() -> Result<()> {
    assert_fails_for(&["INV-01"], &run(build("").downgrade_to(build("starts-empty")), "new-node/ipv4")?);
    let faulty = build("frees-terminating-nodes").downgrade_to(build(""));
    assert_fails_for(&["INV-01"], &run(faulty, "terminating-node/ipv4")?);
    Ok(())
}

#[test]
fn an_old_build_that_cannot_start_is_no_excuse() -> Result<()> {
    let outcome = run(build("").upgrade_from(build("no-such-fault")), "new-node/ipv4")?;
    assert_eq!(outcome.verdict, Verdict::Inconclusive, "{outcome}");
    assert_fails_for(&["START"], &run(build("").downgrade_to(build("no-such-fault")), "new-node/ipv4")?);
    Ok(())
}

#[test]
fn a_fault_that_the_old_build_shows_alone_says_nothing_of_the_upgrade() -> Result<()> {
    let outcome = run(build("").upgrade_from(build("frees-terminating-nodes")), "terminating-node/ipv4")?;
    assert_eq!(outcome.verdict, Verdict::Unsupported, "{outcome}");
    assert!(outcome.to_string().contains("the old build fails before the new one takes over: INV-01"), "{outcome}");
    Ok(())
}
