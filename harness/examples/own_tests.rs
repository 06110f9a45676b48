//! Chosen scenarios under rstest, and a test that is written in Rust. In your crate, this is a file in `tests/`.
//!
//! Run it with `cargo test --example own_tests`.

#![cfg(test)]

use ipamcheck::{Harness, Result, Scenario};
use rstest::{fixture, rstest};

#[fixture]
#[once]
fn harness() -> Harness {
    Harness::builder("kube-controller-manager").build().expect("the target is valid")
}

#[rstest]
fn built_in(harness: &Harness, #[values("new-node", "whole-pool")] name: &str) -> Result<()> {
    harness.assert_passes(&Scenario::built_in(name)?);
    Ok(())
}

#[rstest]
fn own(harness: &Harness, #[files("scenarios/core/deleted-node.yaml")] file: std::path::PathBuf) -> Result<()> {
    harness.assert_passes(&Scenario::load(file)?);
    Ok(())
}

#[rstest]
fn the_first_node_gets_the_first_block(harness: &Harness) -> Result<()> {
    let mut session = harness.session("first-block")?;
    session.steps(
        "- setPools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}]\n\
         - startTarget\n\
         - addNodes: [a]\n\
         - expect: {nodes: [a]}",
    )?;
    // `session.kubeconfig()` lets a client of your own in.
    let blocks = session.blocks("a");
    session.finish()?.assert_passed();
    assert_eq!(blocks, ["10.60.0.0/24"]);
    Ok(())
}
