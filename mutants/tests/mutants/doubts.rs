//! What the target did not do is neither held against it nor counted for it.

use std::process::Command;

use ipamcheck::{Result, Verdict};
use rstest::rstest;

use crate::{ALLOCATOR, target};

#[rstest]
#[case::lawful_blocks("lawful-rival", &[])]
#[case::unlawful_blocks("faulty-rival", &["--fault=halves-blocks"])]
fn another_allocator_makes_a_scenario_inconclusive(#[case] name: &str, #[case] flags: &[&str]) -> Result<()> {
    // With this fault the target leaves a new node to its rival.
    let mut session = target("mutant", name).set("fault", "waits-for-an-update").build()?.session(name)?;
    session.steps("[setPools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}], startTarget]")?;
    let mut rival = Command::new(ALLOCATOR).args(flags).env("KUBECONFIG", session.kubeconfig()).spawn().unwrap();
    let played = session.steps("[addNodes: [a], expect: {nodes: [a]}]");
    rival.kill().and_then(|()| rival.wait()).unwrap();
    played?;

    let outcome = session.finish()?;
    assert_eq!((outcome.verdict, outcome.violations.len()), (Verdict::Inconclusive, 0), "{outcome}");
    assert!(outcome.reason.is_some_and(|reason| reason.contains("another allocator")));
    Ok(())
}
