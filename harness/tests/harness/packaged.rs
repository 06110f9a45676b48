//! Targets that are given as a Helm chart or as manifests, installed in real kind clusters.

use ipamcheck::{Backend, Builder, ErrorKind, Harness, Result, Scenario, Verdict};

use crate::common;

fn target(name: &str) -> Builder {
    Harness::builder(format!("{}/tests/packaged/{name}.yaml", env!("CARGO_MANIFEST_DIR"))).backend(Backend::Kind)
}

fn controller(name: &str) -> Builder {
    target(name).set("binary", common::IPAMCHECK)
}

fn scenario(name: &str) -> Result<Scenario> {
    Ok(Scenario::built_in(name)?.remove(0))
}

#[test]
fn a_chart_is_refused_on_the_local_back_end() {
    let error = controller("chart").backend(Backend::Local).build().err().unwrap();
    assert_eq!(error.kind(), ErrorKind::Usage);
    assert!(error.to_string().contains("--backend kind"), "{error}");
}

#[test]
fn a_missing_program_is_found_before_a_cluster_boots() {
    let error = target("chart").set("binary", "./not-built").build().err().unwrap();
    assert!(error.to_string().contains("not-built` is missing"), "{error}");
}

#[test]
fn a_pods_own_ports_are_out_of_reach() -> Result<()> {
    let outcome = controller("reference").build()?.run(&scenario("crd-deleted")?)?;
    assert_eq!(outcome.verdict, Verdict::Unsupported);
    assert!(outcome.reason.as_ref().is_some_and(|reason| reason.contains("port")), "{outcome}");
    Ok(())
}

#[test]
#[ignore = "boots a kind cluster"]
fn a_chart_meets_faults() -> Result<()> {
    let harness = controller("reference").build()?;
    for name in ["lost-reply", "take-over", "api-server-restart"] {
        harness.run(&scenario(name)?)?.assert_passed();
    }
    Ok(())
}

#[test]
#[ignore = "boots a kind cluster"]
fn a_chart_is_upgraded_when_its_pools_change() -> Result<()> {
    let harness = controller("chart").build()?;
    for name in ["mask-grows", "killed-target", "event-when-full"] {
        harness.run(&scenario(name)?)?.assert_passed();
    }
    Ok(())
}

#[test]
#[ignore = "boots a kind cluster"]
fn manifests_are_judged_like_a_program() -> Result<()> {
    let harness = controller("manifests").build()?;
    harness.run(&scenario("whole-pool")?)?.assert_passed();

    // The manifest turns every block into a /25, whatever the pool says.
    let outcome = controller("manifests").set("mask", "25").build()?.run(&scenario("new-node")?)?;
    assert_eq!(outcome.violations.first().map(|it| it.requirement.as_str()), Some("INV-02"), "{outcome}");
    Ok(())
}

#[test]
#[ignore = "boots a kind cluster"]
fn a_target_that_refuses_the_parked_nodes_is_unsupported() -> Result<()> {
    let outcome = target("kube-controller-manager").build()?.run(&scenario("new-node")?)?;
    assert_eq!(outcome.verdict, Verdict::Unsupported, "{outcome}");
    Ok(())
}

#[test]
#[ignore = "boots a kind cluster"]
fn kubernetes_90922_cuts_pods_off() -> Result<()> {
    let outcome = target("kube-controller-manager").build()?.run(&scenario("mask-changes-under-pods")?)?;
    let [overlap, traffic] = &outcome.violations[..] else { panic!("{outcome}") };
    assert!(overlap.message.contains("got 10.244.0.0/23, which overlaps 10.244.0.0/24"), "{outcome}");
    assert!(traffic.requirement == "KIND-05" && traffic.message.contains("has not reached"), "{outcome}");
    Ok(())
}
