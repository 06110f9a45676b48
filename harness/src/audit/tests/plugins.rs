//! Blocks that are kept elsewhere than in `spec.podCIDRs`.

use std::collections::BTreeMap;

use rstest::rstest;

use super::clusters::*;
use super::*;
use crate::spec::target::Target;

/// Their `podCIDR`s clash, which is no fault where nothing uses them.
fn nodes_and(more: impl IntoIterator<Item = Value>) -> Vec<Value> {
    [node("a", "10.244.0.0/24"), node("b", "10.244.0.0/24")].into_iter().chain(more).collect()
}

fn pooled(name: &str, blocks: &[&str]) -> Value {
    cilium_node(name, "").with("spec|ipam|pools|allocated", json!([{"pool": "default", "cidrs": blocks}]))
}

#[rstest]
#[case::cilium_unused_spec(nodes_and([cilium_node("a", "10.0.0.0/24"), cilium_node("b", "10.0.1.0/24")]), &[])]
#[case::cilium_overlap(
    nodes_and([cilium_node("a", "10.0.5.0/24"), cilium_node("b", "10.0.5.0/24"), cilium_config("cluster-pool", "10.0.0.0/16")]),
    &["violation: nodes a, b hold the same block 10.0.5.0/24 in CiliumNodes"]
)]
#[case::cilium_gone_outside_and_unserved(
    nodes_and([cilium_node("a", "10.9.0.0/24"), cilium_node("old", "10.0.0.0/24"), cilium_config("cluster-pool", "10.0.0.0/24")]),
    &["a holds 10.9.0.0/24 in CiliumNodes, which lies in no pool", "node old is gone, but still holds 10.0.0.0/24", "node b has no block: the range 10.0.0.0/24 (Cilium's cluster-pool) is full"]
)]
#[case::cilium_multi_pool(
    nodes_and([pooled("a", &["10.0.0.0/27", "10.0.0.32/27"]), pooled("b", &["10.0.0.32/27"])]),
    &["hold the same block 10.0.0.32/27"]
)]
#[case::cilium_in_a_cloud(
    nodes_and([cilium_node("a", "10.7.0.0/16"), cilium_node("b", "10.7.0.0/16"), cilium_config("eni", "")]), &[]
)]
#[case::cilium_has_an_old_copy(
    vec![node("a", "10.244.0.0/24"), node("b", "10.244.1.0/24"), cilium_node("a", "10.244.1.0/24"), cilium_node("b", "10.244.1.0/24"), cilium_config("kubernetes", "")],
    &["hold the same block 10.244.1.0/24", "node a holds 10.244.1.0/24 in CiliumNodes, which differs from spec.podCIDRs"]
)]
#[case::cilium_default_range_over_the_nodes(
    vec![node_at("a", "", "10.0.3.4"), cilium_node("a", "10.0.0.0/24"), cilium_config("cluster-pool", "10.0.0.0/8")],
    &["warning: node a (10.0.3.4) has its own address in the pod range 10.0.0.0/8"]
)]
#[case::cilium_annotations(
    vec![
        annotated(node("a", "10.244.0.0/24"), "network.cilium.io/ipv4-pod-cidr", "10.244.0.0/16"),
        annotated(node("b", "10.244.1.0/24"), "io.cilium.network.ipv4-pod-cidr", "10.244.0.0/16"),
    ],
    &["violation: nodes a, b hold the same block 10.244.0.0/16 in Cilium's annotation"]
)]
#[case::one_cilium_annotation(
    vec![annotated(node("a", "10.244.0.0/24"), "network.cilium.io/ipv4-pod-cidr", "10.244.0.0/16"), node("b", "10.244.1.0/24")],
    &["node b holds 10.244.1.0/24, which overlaps 10.244.0.0/16 of node a"]
)]
#[case::calico_overlap_and_gone(
    nodes_and([affinity("a", "10.1.0.0/24"), affinity("b", "10.1.0.64/26"), affinity("old", "10.1.9.0/26")]),
    &["node b holds 10.1.0.64/26 in Calico's BlockAffinities, which overlaps 10.1.0.0/24 of node a", "node old is gone"]
)]
#[case::calico_pools(
    nodes_and([affinity("a", "10.1.0.0/26"), ip_pool("wide", "10.0.0.0/8"), ip_pool("narrow", "10.1.0.0/16"), service_cidr("10.96.0.0/12"), pod("x/p", "a", "172.17.0.2")]),
    &["pod x/p (172.17.0.2 on a) lies in no block and no pool", "overlaps 10.1.0.0/16 (IPPool narrow)", "the Service range 10.96.0.0/12"]
)]
#[case::calico_out_of_blocks(
    nodes_and([affinity("a", "10.1.0.0/26"), ip_pool("small", "10.1.0.0/26")]),
    &["node b has no block: the range 10.1.0.0/26 (IPPool small) is full"]
)]
#[case::calico_left_behind(
    vec![node("a", "10.244.0.0/24"), affinity("old", "10.244.0.0/26"), ip_pool("old", "10.244.0.0/16"), pod("x/p", "a", "10.244.0.2")], &[]
)]
#[case::ovn(
    vec![ovn_node("a", "10.128.0.0/23"), ovn_node("b", "10.128.0.0/23"), node("c", ""), annotated(node("d", ""), "k8s.ovn.org/node-subnets", "{hunter2")],
    &["hold the same block 10.128.0.0/23 in ovn-kubernetes' annotation", "node d holds other text in ovn-kubernetes' annotation, which is not a CIDR", "node c has no block"]
)]
fn a_plugins_store_is_found_and_checked(#[case] items: Vec<Value>, #[case] parts: &[&str]) {
    assert_finds(&audit(&items, ""), parts);
}

fn settings_for(kind: &str) -> Result<Settings> {
    let folder = tempfile::tempdir().unwrap();
    let claims = json!([{
        "apiVersion": "acme.example/v1", "kind": kind,
        "each": "{{ object.spec.grants }}", "node": "{{ item.node }}", "cidrs": "{{ item.cidr }}",
    }]);
    let file = json!({"apiVersion": "ipamcheck/v1", "kind": "Target", "name": "acme", "profiles": ["core"], "pools": [{"name": "main", "ipv4": "10.0.0.0/16", "hostBits": 8}], "blocks": {"claims": claims}});
    let path = folder.path().join("acme.yaml");
    std::fs::write(&path, file.to_string()).unwrap();
    let target = Target::load(path.to_str().unwrap(), &BTreeMap::new()).unwrap();
    Settings::new(Layout::default(), Layout::default(), Some(&target))
}

#[test]
fn a_targets_own_store_is_checked() {
    let grants = json!([{"node": "a", "cidr": "10.0.0.0/24"}, {"node": "b", "cidr": "10.0.0.0/25"}, {"node": "old", "cidr": "10.1.0.0/24"}]);
    let (items, settings) = (
        nodes_and([object("acme.example/v1", "Grant", "ipam/all", json!({"grants": grants}))]),
        settings_for("Grant").unwrap(),
    );
    let expected =
        ["in the target's store, which overlaps 10.0.0.0/24 of node a", "lies in no pool", "node old is gone"];
    assert_finds(&audit_with(&items, &settings), &expected);
    assert_says(
        &audit_with(&nodes_and([]), &settings),
        "there is no Grant in the input; add `kubectl get grant -A -o json`",
    );
    assert!(settings_for("Secret").is_err());
}
