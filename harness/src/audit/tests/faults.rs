//! Each kind of fault is found once, with its cause.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;

use super::clusters::*;
use super::*;
use crate::model::cidr::Family;

fn manager(flags: &str) -> Value {
    controller_manager(&format!("--allocate-node-cidrs {flags}"))
}

#[rstest]
#[case::overlap(
    [node("wide", "10.0.0.0/23"), node("odd", "::ffff:10.0.1.7/120")], "",
    &["violation: node odd holds 10.0.1.0/24, which overlaps 10.0.0.0/23 of node wide"]
)]
#[case::one_block_for_many(
    (0..9).map(|it| node(&format!("n{it}"), "10.0.0.0/24")), "",
    &["nodes n0, n1, n2, n3, n4 and 4 more hold the same block 10.0.0.0/24"]
)]
#[case::block_in_service_range(
    [node("a", "10.0.3.0/24"), service_cidr("10.0.3.128/25")], "10.0.0.0/16",
    &["violation: node a holds 10.0.3.0/24, which touches the Service range 10.0.3.128/25"]
)]
#[case::outside(
    [node("a", "10.1.0.0/24"), node("b", "10.1.1.0/24")], "10.0.0.0/16",
    &["nodes a (10.1.0.0/24), b (10.1.1.0/24) hold blocks that lie in no pool (10.0.0.0/16 of --cluster-cidr), so kube-c"]
)]
#[case::wider_than_the_pool([node("a", "10.0.0.0/15")], "10.0.0.0/16", &["cannot hold a block of /15", "lies in no pool"])]
#[case::mask_was_widened(
    [node("a", "10.0.0.0/24"), node("b", "10.0.1.0/24"), manager("--cluster-cidr=10.0.0.0/16 --node-cidr-mask-size=23")], "",
    &["warning: nodes a, b share the new block 10.0.0.0/23"]
)]
#[case::service_range_that_the_allocator_does_not_know(
    [node("a", "10.0.0.0/24"), manager("--cluster-cidr=10.0.0.0/8 --service-cluster-ip-range=10.96.0.0/16"), service_cidr("10.96.0.0/16,10.97.0.0/16")], "",
    &["warning: the Service range 10.97.0.0/16 (ServiceCIDR kubernetes) lies in 10.0.0.0/8"]
)]
#[case::malformed([node("a", "10.0.0.0")], "", &["violation: node a holds \"10.0.0.0\" in spec.podCIDRs, which is not a CIDR"])]
#[case::range_in_service_range(
    [node("a", ""), node("b", ""), service_cidr("10.96.0.0/12")], "10.100.0.0/16",
    &["violation: the range 10.100.0.0/16 (--cluster-cidr) lies in the Service range 10.96.0.0/12", "nodes a, b have no block: the range 10.100.0.0/16 (--cluster-cidr) is in the Service range 10.96.0.0/12"]
)]
#[case::range_smaller_than_a_block(
    [node("a", "")], "10.0.0.0/25",
    &["violation: the range 10.0.0.0/25 (--cluster-cidr) cannot hold a block of the default /24", "is smaller than a block"]
)]
#[case::too_many_ipv6_blocks(
    [node("a", ""), manager("--cluster-cidr=fd00::/40")], "",
    &["violation: kube-controller-manager will not start: the range fd00::/40", "a has no block: kube-controller-manager does not start"]
)]
#[case::one_mask_for_two_families(
    [node("a", "10.0.0.0/24,fd00::/64"), manager("--cluster-cidr 10.0.0.0/16,fd00::/56 --node-cidr-mask-size 24")], "",
    &["--node-cidr-mask-size is not allowed with two ranges"]
)]
#[case::allocator_off(
    [node("a", ""), flannel("10.244.0.0/16"), controller_manager("--leader-elect=true")], "",
    &["node a has no block: kube-controller-manager runs without --allocate-node-cidrs"]
)]
#[case::full([node("a", "10.0.0.0/24"), node("b", "")], "10.0.0.0/24", &["b has no block: the range 10.0.0.0/24 (--cluster-cidr) is full"])]
#[case::family_order(
    [node("a", "fd00::/64,10.0.0.0/24")], "10.0.0.0/16,fd00::/56",
    &["violation: node a is IPv6 first, but the ranges 10.0.0.0/16, fd00::/56 (--cluster-cidr) are not, so kube-controller-manager will not start"]
)]
#[case::mixed_orders(
    [node("a", "fd00::/64,10.0.0.0/24"), node("b", "10.0.1.0/24,fd00:0:0:1::/64")], "",
    &["warning: node b is IPv4 first, and node a IPv6 first"]
)]
#[case::missing_family(
    [node("a", "10.0.0.0/24"), node("b", "10.0.1.0/24"), node("c", "10.0.2.0/24,fd00::/64")], "10.0.0.0/16,fd00::/56",
    &["violation: nodes a, b have no IPv6 block, though pool --cluster-cidr is dual-stack"]
)]
#[case::missing_family_without_a_pool(
    [node("a", "fd00::/64"), node("c", "10.0.2.0/24,fd00:1::/64")], "",
    &["warning: node a has no IPv4 block, though other nodes are dual-stack"]
)]
#[case::too_many_pods(
    [node("a", "10.0.0.0/24").with("status|allocatable|pods", "1k"), node("b", "10.0.1.0/24").with("status|allocatable|pods", "254")], "",
    &["warning: node a allows 1000 pods, which do not fit in a /24 of 254 addresses"]
)]
#[case::out_of_addresses([node("a", "10.0.0.0/30"), pod("x/p", "a", "10.0.0.2")], "", &["violation: node a allows 110 pods"])]
#[case::node_in_block(
    [node_at("a", "10.0.0.0/24", "10.0.1.5"), node_at("b", "10.0.1.0/24", "10.0.1.6"), node_at("c", "10.0.2.0/24", "10.0.9.1")], "10.0.0.0/16",
    &["violation: nodes a (10.0.1.5), b (10.0.1.6) have their own addresses in the block 10.0.1.0/24 of node b"]
)]
#[case::node_in_pool([node_at("a", "10.0.0.0/24", "10.0.56.5")], "10.0.0.0/16", &["warning: node a (10.0.56.5) has its own address in the pod range 10.0.0.0/16"])]
#[case::node_in_service_range(
    [node_at("a", "10.0.0.0/24", "10.100.0.5"), service_cidr("10.96.0.0/12")], "",
    &["violation: node a (10.100.0.5) has its own address in the Service range 10.96.0.0/12"]
)]
#[case::nodes_share_an_address(
    [node_at("a", "10.1.0.0/24", "10.0.2.15"), node_at("b", "10.1.1.0/24", "10.0.2.15")], "",
    &["violation: nodes a, b have the same InternalIP 10.0.2.15"]
)]
#[case::pods_share_an_address(
    [node("a", "10.0.0.0/24"), node("b", "10.0.1.0/24"), pod("x/p", "a", "10.0.0.2"), pod("x/q", "b", "10.0.0.2")], "",
    &["violation: pods x/p (on a), x/q (on b) share the address 10.0.0.2", "violation: pod x/q (10.0.0.2 on b) lies outside its node's block: that of b is 10.0.1.0/24, and 10.0.0.2 belongs to node a"]
)]
#[case::pods_share_by_an_overlap(
    [node("a", "10.0.0.0/24"), node("b", "10.0.0.0/24"), pod("x/p", "a", "10.0.0.2"), pod("x/q", "b", "10.0.0.2")], "",
    &["hold the same block", "because their nodes' blocks overlap"]
)]
#[case::pods_of_another_plugin(
    [node("a", "10.244.0.0/24"), flannel("10.244.0.0/16"), pod("x/p", "a", "10.88.0.2")], "",
    &["violation: pod x/p (10.88.0.2 on a) lies outside its node's block"]
)]
#[case::pod_in_service_range([node("a", ""), pod("x/p", "a", "10.100.0.7"), service_cidr("10.100.0.0/16")], "", &["pod x/p (10.100.0.7 on a) lies in the Service range"])]
#[case::pod_has_a_nodes_address([node("a", ""), node_at("b", "", "10.0.0.7"), pod("x/p", "a", "10.0.0.7")], "", &["has the address of node b"])]
#[case::cluster_ip_in_block([node("a", "10.96.0.0/24"), service("x/s", "10.96.0.1")], "", &["Service x/s (10.96.0.1) has its ClusterIP in the block 10.96.0.0/24 of node a"])]
#[case::cluster_ips(
    [node("a", "10.0.0.0/24"), service_cidr("10.96.0.0/16"), service("x/s", "10.96.0.9"), service("y/s", "10.96.0.9"), service("x/old", "10.97.0.1")], "",
    &["Services x/s, y/s have the same ClusterIP 10.96.0.9", "Service x/old (10.97.0.1) lies in no Service range"]
)]
#[case::cluster_ip_just_below_a_64(
    [node("a", "10.0.0.0/24"), service_cidr("fd00:1::/64"), service("x/s", "fd00:0:ffff:ffff:8000::1"), service("x/old", "fd00:0:ffff:ffff:7000::1")], "",
    &["x/old (fd00:0:ffff:ffff:7000::1) lies in no Service range (fd00:1::/64)", "x/s (fd00:0:ffff:ffff:8000::1) lies in no Service range (fd00:1::/64), but just below"]
)]
#[case::full_with_a_service_range(
    [node("a", "10.0.0.0/24"), node("b", ""), service_cidr("10.0.1.0/24")], "10.0.0.0/23",
    &["is full, with 1 of its blocks in the Service range 10.0.1.0/24"]
)]
#[case::flannel_elsewhere(
    [node("a", "10.1.0.0/24"), flannel("10.244.0.0/16")], "",
    &["violation: node a holds 10.1.0.0/24, which lies outside flannel's Network 10.244.0.0/16"]
)]
#[case::flannel_too_narrow([node("a", "10.0.0.0/24"), flannel("10.0.0.0/16")], "10.0.0.0/12", &["warning: flannel's Network is 10.0.0.0/16, but new nodes get blocks from 10.0.0.0/12"])]
#[case::stale_settings(
    [node("a", "10.1.0.0/24"), manager("--cluster-cidr=10.1.0.0/16"), kube_proxy("10.2.0.0/16"), kubeadm_config("10.2.0.0/16", "10.3.0.0/16", ""), service_cidr("10.4.0.0/16")], "",
    &["outside kube-proxy's clusterCIDR", "outside kubeadm-config's podSubnet", "10.3.0.0/16 (kubeadm-config's serviceSubnet) is not a Service range"]
)]
#[case::managers_differ(
    [node("a", "10.0.0.0/24"), manager("--cluster-cidr=10.0.0.0/16"), manager("--cluster-cidr=10.0.0.0/16 --node-cidr-mask-size=25").with("metadata|name", "kube-controller-manager-b")], "",
    &["differ: 10.0.0.0/16 in /24s; 10.0.0.0/16 in /25s"]
)]
fn a_fault_is_found(#[case] items: impl IntoIterator<Item = Value>, #[case] ranges: &str, #[case] parts: &[&str]) {
    assert_finds(&audit(&Vec::from_iter(items), ranges), parts);
}

#[test]
fn each_range_has_its_own_mask() {
    let small = |name, block| node(name, block).with("status|allocatable|pods", "16");
    let items = [node("a", "10.0.0.0/24"), node("b", "10.0.1.0/24"), small("c", "10.8.0.0/27"), node("new", "")];
    let audit = audit(&items, "10.0.0.0/23,10.8.0.0/24");
    let usage: Vec<_> = audit.pools.iter().map(|it| (it.mask, it.used, it.capacity)).collect();
    assert_eq!(usage, [(24, 2, 2), (27, 1, 8)]);
    assert_finds(&audit, &["node new has no block, though pool --cluster-cidr has room in 10.8.0.0/24"]);
}

#[test]
fn an_unserved_node_is_a_warning_that_says_why() {
    let pool = |zone: &str, range: &str| {
        let selector =
            json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]}]});
        cluster_cidr(zone, json!({"ipv4": range, "ipv6": "", "perNodeHostBits": 8, "nodeSelector": selector}))
    };
    let waiting = |zone: &str| node(zone, "").with("metadata|labels|zone", zone);
    let mut items = vec![
        node("served", "10.0.0.0/24"),
        node("leaving", "").with("metadata|deletionTimestamp", "2026-01-01T00:00:00Z"),
        pool("full", "10.0.0.0/24"),
        pool("roomy", "10.1.0.0/16"),
        annotated(pool("closed", "10.2.0.0/16"), "networking.x-k8s.io/cluster-cidr-closed", "true"),
        annotated(
            pool("kept", "10.3.0.0/23"),
            "networking.x-k8s.io/cluster-cidr-reserved",
            "10.3.0.0/24, 10.3.1.9,10.0.0.1",
        ),
        cluster_cidr("senseless", json!({"ipv4": "10.4.0.0/24", "perNodeHostBits": -1})),
    ];
    items.extend(["full", "roomy", "closed", "kept", "other"].map(waiting));
    let audit = audit(&items, "");
    let expected = [
        "pool senseless can serve no node: its perNodeHostBits is not a number of host bits",
        "node served holds 10.0.0.0/24, which touches 10.0.0.1/32, reserved by pool kept",
        "node roomy has no block, though pool roomy has room",
        "node closed has no block: every pool that selects such a node is closed",
        "node other has no block: no pool selects such a node",
        "node full has no block: the range 10.0.0.0/24 (full) is reserved",
        "node kept has no block: the range 10.3.0.0/23 (kept) is reserved",
    ];
    assert_finds(&audit, &expected);
    assert_eq!([audit.status(false), audit.status(true)], [Status::Success, Status::Failed]);
}

fn small_range() -> impl Strategy<Value = Cidr> {
    (0..256u128, 24..=32u8).prop_map(|(address, prefix)| Cidr::around(Family::Ipv4, address, prefix))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn overlaps_and_use_agree_with_counting_one_by_one(
        blocks in prop::collection::vec(small_range(), 1..8),
        range in small_range(),
        mask in 24..=32u8,
    ) {
        let mask = mask.max(range.prefix());
        let items: Vec<_> = blocks.iter().enumerate().map(|(at, it)| node(&at.to_string(), &it.to_string())).collect();
        let audit = audit_with(&items, &Settings::new(layout(&range.to_string(), Some(mask)), Layout::default(), None).unwrap());

        let clashes = |at: &usize| blocks.iter().filter(|other| other.overlaps(blocks[*at])).count() > 1;
        let clashing: BTreeSet<_> = (0..blocks.len()).filter(clashes).map(|at| at.to_string()).collect();
        let named = audit.violations.iter().filter(|it| it.kind == FindingKind::Overlap).flat_map(|it| it.nodes.clone());
        prop_assert_eq!(named.collect::<BTreeSet<_>>(), clashing);

        let slots: BTreeSet<_> = (range.first()..=range.last()).map(|it| Cidr::around(Family::Ipv4, it, mask)).collect();
        let used = slots.iter().filter(|slot| blocks.iter().any(|block| block.overlaps(**slot))).count();
        prop_assert_eq!((audit.pools[0].used, audit.pools[0].capacity), (used as u128, slots.len() as u128));
    }
}
