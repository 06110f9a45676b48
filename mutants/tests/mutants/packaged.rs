//! Packed as a chart, the allocator meets faults as it does when it is a process.

use ipamcheck::{Backend, Builder, Result, Scenario};
use rstest::rstest;

use crate::{assert_all_pass, assert_fails_for, logs, scenario, target};

fn chart(variant: &str) -> Builder {
    target("chart", variant).backend(Backend::Kind)
}

#[rstest]
#[case::lost_reply("frees-on-lost-reply", "lost-reply-and-stalled-watch")]
#[case::cut_watch("relist-frees-last", "block-changes-hands-during-cut-watch")]
#[case::take_over("takes-over-with-old-view", "take-over/killed")]
#[ignore = "boots a kind cluster"]
fn a_fault_is_caught(#[case] fault: &str, #[case] name: &str) -> Result<()> {
    assert_fails_for(&["INV-01"], &chart(fault).set("fault", fault).build()?.run(scenario(name))?);
    Ok(())
}

#[rstest]
#[ignore = "boots a kind cluster"]
fn its_lawful_form_passes(#[values("Deployment", "DaemonSet")] workload: &str) -> Result<()> {
    let names =
        ["lost-reply-and-stalled-watch", "block-changes-hands-during-cut-watch", "take-over/killed", "leader-paused"];
    assert_all_pass(&chart(workload).set("workload", workload).build()?, names.map(scenario).into(), 1);
    Ok(())
}

#[test]
#[ignore = "boots a kind cluster"]
fn a_missing_verb_is_named() -> Result<()> {
    let builder = chart("read-only").set("nodeVerbs", "get list watch").patience(std::time::Duration::from_secs(5));
    let outcome = builder.build()?.run(scenario("new-node/ipv4"))?;
    assert_fails_for(&["CORE-01"], &outcome);
    assert!(outcome.violations[0].message.contains("RBAC rules lack `patch nodes`"), "{outcome}");
    Ok(())
}

#[test]
#[ignore = "boots a kind cluster"]
fn a_pod_that_quits_is_restarted_by_its_kubelet() -> Result<()> {
    let rows = Scenario::built_in("partition")?;
    let outcome = chart("quits").set("habit", "quits-when-cut-off").build()?.run(&rows[0])?;
    outcome.assert_passed();
    let log = std::fs::read_to_string(logs("chart", "quits").join("scenarios/partition/target.log")).unwrap();
    assert!(log.contains("the kubelet restarts pod mutant-"), "{log}");
    Ok(())
}
