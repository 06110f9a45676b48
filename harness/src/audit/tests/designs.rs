//! Who hands out addresses is decided for each node, and nothing is found where that is not known.

use rstest::rstest;

use super::clusters::*;
use super::*;

/// Nodes a, b and c, with a pod at each of these addresses.
fn three_nodes(addresses: [&str; 3]) -> Vec<Value> {
    let each = ["a", "b", "c"].into_iter().zip(addresses).enumerate().flat_map(|(at, (name, addresses))| {
        let pods = addresses.split_terminator(',').map(move |it| pod(&format!("x/{name}-{it}"), name, it));
        [node(name, &format!("10.244.{at}.0/24"))].into_iter().chain(pods)
    });
    each.collect()
}

fn agents(name: &str, nodes: &str) -> Vec<Value> {
    nodes.split(' ').map(|node| program(&format!("kube-system/{name}-{node}"), node, "")).collect()
}

fn unknown_agent(node: &str) -> Value {
    program(&format!("acme/net-{node}"), node, "")
        .with("spec|volumes", json!([{"hostPath": {"path": "/etc/cni/net.d"}}]))
}

const FLAT: [&str; 3] = ["10.244.0.5", "10.244.0.6", "10.244.0.7"];
const IN_BLOCKS: [&str; 3] = ["10.244.0.5", "10.244.1.5", "10.244.2.5"];

#[rstest]
#[case::no_plugin(vec![three_nodes(["172.17.0.2", "", ""])], "does not show who hands out")]
#[case::unknown_flat_plugin(vec![three_nodes(FLAT)], "the blocks of nodes b, c: their pods lie outside them")]
#[case::unknown_plugin_on_one_node(vec![three_nodes(["10.244.0.5", "10.244.1.5", "10.9.0.5"])], "why pod x/c-10.9.0.5")]
#[case::known_and_unknown(
    vec![three_nodes(["10.244.0.5", "10.244.1.5", "10.9.0.5"]), agents("kube-flannel", "a b"), vec![flannel("10.244.0.0/16")]],
    "the blocks of node c"
)]
#[case::unknown_plugin_in_front(
    vec![three_nodes(FLAT), agents("kube-flannel", "a b c"), ["a", "b", "c"].map(unknown_agent).into()],
    "does not show who hands out"
)]
#[case::chained_behind_a_cloud(
    vec![three_nodes(FLAT), agents("cilium", "a b c"), agents("aws-node", "a b c"), vec![cilium_config("kubernetes", "").with("data|cni-chaining-mode", "aws-cni")]],
    "from the Amazon VPC CNI"
)]
#[case::chained_behind_an_unknown_plugin(
    vec![three_nodes(FLAT), agents("cilium", "a b c"), vec![cilium_config("kubernetes", "").with("data|cni-chaining-mode", "generic-veth")]],
    "does not show who hands out"
)]
#[case::two_plugins_on_different_nodes(
    vec![three_nodes(["10.244.0.5", "10.244.1.5", "10.0.0.5"]), agents("kube-flannel", "a b"), agents("cilium", "c"),
         vec![flannel("10.244.0.0/16"), cilium_config("cluster-pool", "10.0.0.0/16"), cilium_node("c", "10.0.0.0/24")]],
    "3 blocks in CiliumNodes and spec.podCIDRs"
)]
#[case::migration_under_way(
    vec![three_nodes(["10.0.0.5,10.244.0.9", "10.244.1.5", ""]), agents("kube-flannel", "a b c"), agents("cilium", "a b c"),
         vec![flannel("10.244.0.0/16"), cilium_config("cluster-pool", "10.0.0.0/16"), cilium_node("a", "10.0.0.0/24"), cilium_node("b", "10.0.1.0/24"), cilium_node("c", "10.0.2.0/24")]],
    "0 violations"
)]
#[case::config_left_behind(
    vec![three_nodes(IN_BLOCKS), agents("cilium", "a b c"), vec![flannel("10.1.0.0/16"), cilium_config("kubernetes", "")]],
    "3 blocks in spec.podCIDRs"
)]
#[case::annotation_overrides_the_block(
    vec![three_nodes(["10.244.0.5", "10.32.1.5", ""]), agents("kube-router", "a b c"),
         vec![annotated(node("b", "10.244.1.0/24"), "kube-router.io/pod-cidrs", "10.32.1.0/24").with("metadata|resourceVersion", "2")]],
    "in kube-router's annotation and spec.podCIDRs"
)]
#[case::second_range_for_windows(
    vec![ovn(), vec![annotated(node("win", ""), "k8s.ovn.org/hybrid-overlay-node-subnet", "10.132.0.0/23"), pod("x/iis", "win", "10.132.0.9")]],
    "3 blocks"
)]
#[case::pod_on_a_network_of_its_own(
    vec![three_nodes(IN_BLOCKS), agents("kube-flannel", "a b c"), vec![annotated(pod("x/vm", "a", "10.244.1.5"), "v1.multus-cni.io/default-network", "vlan")]],
    "1 pod on other networks"
)]
#[case::virtual_machine_migrates(
    vec![three_nodes(FLAT), agents("kube-ovn-cni", "a b c"), vec![pod("x/virt-launcher-vm-4xk2p", "a", "10.244.0.9"), pod("x/virt-launcher-vm-z7q9d", "b", "10.244.0.9")]],
    "show no fault"
)]
#[case::cloud_plugin_beside_an_unconfigured_one(
    vec![three_nodes(FLAT), agents("cilium", "a b c"), agents("aws-node", "a b c"), vec![cilium_node("a", "10.244.0.0/16"), cilium_node("b", "10.244.0.0/31")]],
    "from the Amazon VPC CNI"
)]
#[case::virtual_node(
    vec![three_nodes(IN_BLOCKS), vec![node_at("remote", "", "10.244.0.5").with("metadata|labels|liqo.io/type", "virtual-node")]],
    "4 nodes: 0 violations"
)]
fn an_unusual_design_is_no_fault(#[case] parts: Vec<Vec<Value>>, #[case] said: &str) {
    let versioned = |it: Value| {
        if it["metadata"]["resourceVersion"].is_null() { it.with("metadata|resourceVersion", "1") } else { it }
    };
    let audit = audit(&Vec::from_iter(parts.concat().into_iter().map(versioned)), "");
    assert_finds(&audit, &[]);
    assert_says(&audit, said);
    assert_eq!(audit.status(true), Status::Success);
}

#[rstest]
#[case::known_plugin(
    vec![three_nodes(["10.244.0.5", "10.244.1.5", "10.9.0.5"]), agents("kube-flannel", "a b c")],
    "violation: pod x/c-10.9.0.5 (10.9.0.5 on c) lies outside its node's block"
)]
#[case::borne_out_by_other_pods(
    vec![three_nodes(["10.244.0.5", "10.244.1.5", "10.244.1.6"])],
    "violation: pod x/c-10.244.1.6 (10.244.1.6 on c) lies outside its node's block: that of c is 10.244.2.0/24, and 10.244.1.6 belongs to node b"
)]
#[case::only_a_config(vec![three_nodes(["10.9.0.5", "", ""]), vec![flannel("10.244.0.0/16")]], "warning: pod x/a-10.9.0.5")]
#[case::overlap_that_may_be_unused(
    vec![vec![node("a", "10.1.0.0/24"), node("b", "10.1.0.0/24")].into_iter().map(|it| annotated(it, "projectcalico.org/IPv4Address", "")).collect()],
    "warning: nodes a, b hold the same block 10.1.0.0/24, if their plug-in uses those blocks"
)]
#[case::overlap_of_overrides(
    vec![["a", "b"].map(|it| annotated(node(it, ""), "kube-router.io/pod-cidr", "10.32.1.0/24")).into()],
    "violation: nodes a, b hold the same block 10.32.1.0/24 in kube-router's annotation"
)]
#[case::overlap_of_two_plugins(
    vec![three_nodes(["10.244.0.5", "", "10.244.0.6"]), agents("kube-flannel", "a b"), agents("cilium", "c"),
         vec![cilium_config("cluster-pool", "10.244.0.0/16"), cilium_node("c", "10.244.0.0/24")]],
    "violation: nodes a, c hold the same block 10.244.0.0/24"
)]
fn a_finding_is_as_sure_as_its_evidence(#[case] parts: Vec<Vec<Value>>, #[case] part: &str) {
    assert_finds(&audit(&parts.concat(), ""), &[part]);
}

fn routed(addresses: [&str; 3], blocks: [&str; 3], settings: &[(&str, &str)]) -> Vec<Value> {
    let config = cilium_config("cluster-pool", "10.0.0.0/8");
    let config = settings.iter().fold(config, |config, (key, value)| config.with(&format!("data|{key}"), *value));
    let own = ["a", "b", "c"].into_iter().zip(blocks).map(|(name, block)| cilium_node(name, block));
    let controller = program("kube-system/acme-cloud-controller-manager", "a", "ccm --allocate-node-cidrs=true");
    three_nodes(addresses).into_iter().chain(own).chain([config, controller]).collect()
}

#[test]
fn an_unused_pod_cidr_is_a_fault_only_where_something_routes_by_it() {
    let (pods, swapped) =
        (["10.244.0.5", "10.244.2.5", "10.244.1.5"], ["10.244.0.0/24", "10.244.2.0/24", "10.244.1.0/24"]);
    let native = routed(pods, swapped, &[("routing-mode", "native")]);
    assert_finds(
        &audit(&native, ""),
        &["the cloud routes by that field, and sends 10.244.1.0/24 to b, 10.244.2.0/24 to c"],
    );
    assert_finds(&audit(&native[..native.len() - 1], ""), &[]);
    let without_blocks: Vec<_> = native.iter().filter(|it| it["kind"] != "CiliumNode").cloned().collect();
    assert_finds(
        &audit(&without_blocks, ""),
        &["violation: pods on nodes b (10.244.2.5), c (10.244.1.5) have addresses that differ"],
    );
    assert_finds(&audit(&routed(pods, swapped, &[("routing-mode", "tunnel")]), ""), &[]);
    assert_finds(
        &audit(&routed(pods, swapped, &[("tunnel", "disabled"), ("auto-direct-node-routes", "true")]), ""),
        &[],
    );
    let elsewhere =
        routed(["10.0.0.5", "", ""], ["10.0.0.0/24", "10.0.1.0/24", "10.0.2.0/24"], &[("tunnel", "disabled")]);
    assert_finds(&audit(&elsewhere, ""), &["and has no route for that"]);
}

fn subnet(name: &str, spec: Value) -> Value {
    object("kubeovn.io/v1", "Subnet", name, spec)
}

#[test]
fn a_plugins_own_addresses_count() {
    let router = |node: &str, address: &str| {
        cilium_node(node, "").with("spec|addresses", json!([{"type": "CiliumInternalIP", "ip": address}]))
    };
    let chained = cilium_config("kubernetes", "").with("data|cni-chaining-mode", "generic-veth");
    let cluster = |more: &[Value]| {
        audit(&[three_nodes(FLAT), agents("kube-ovn-cni", "a b c"), vec![chained.clone()], more.into()].concat(), "")
    };
    assert_finds(&cluster(&[router("a", "10.9.0.1")]), &[]);
    assert_finds(
        &cluster(&[router("a", "10.244.0.6")]),
        &["violation: pod x/b-10.244.0.6 (10.244.0.6 on b) has Cilium's CiliumInternalIP of node a"],
    );
    assert_finds(&cluster(&[router("a", "10.9.0.1"), router("b", "10.9.0.1")]), &["10.9.0.1 is in use twice"]);
    assert_finds(&cluster(&[router("a", "169.254.4.6"), router("b", "169.254.4.6")]), &[]);
    let pool = subnet(
        "ovn-default",
        json!({"cidrBlock": "10.244.0.0/16", "excludeIps": ["10.244.0.1", "10.244.9.0..10.244.9.99"]}),
    );
    assert_finds(
        &cluster(&[router("a", "10.244.8.8"), pool.clone()]),
        &["warning: node a (10.244.8.8) has an address of Cilium's own in Subnet ovn-default"],
    );
    assert_finds(&cluster(&[router("a", "10.244.9.8"), pool]), &[]);

    let tunnel = annotated(node("a", "10.244.0.0/24"), "projectcalico.org/IPv4VXLANTunnelAddr", "10.244.0.5");
    let with = |agent| audit(&[vec![tunnel.clone(), pod("x/p", "a", "10.244.0.5")], agents(agent, "a")].concat(), "");
    assert_finds(&with("calico-node"), &["has Calico's VXLAN tunnel address of node a"]);
    assert_finds(&with("kube-flannel"), &[]);
}

#[test]
fn kube_ovns_subnets_are_pools_within_one_vpc() {
    let tenant = |name| annotated(pod(name, "a", "10.244.0.5"), "ovn.kubernetes.io/logical_router", "tenant");
    let mut items = [three_nodes(FLAT), agents("kube-ovn-cni", "a b c")].concat();
    items.extend([
        subnet("ovn-default", json!({"cidrBlock": "10.244.0.0/16"})).with("status|v4availableIPs", 65_000),
        subnet("tenant", json!({"cidrBlock": "10.244.0.0/16", "vpc": "tenant"})),
        subnet("underlay", json!({"cidrBlock": "192.168.0.0/24", "vlan": "office"})),
        node_at("d", "", "192.168.0.7"),
        tenant("y/one"),
        annotated(pod("y/other", "a", "10.244.0.5"), "ovn.kubernetes.io/logical_switch", "tenant"),
    ]);
    let healthy = audit(&items, "");
    assert_finds(&healthy, &[]);
    assert_eq!(
        Vec::from_iter(healthy.pools.iter().map(|it| (&*it.name, it.free))),
        [("Subnet ovn-default", 65_000), ("Subnet underlay", 256)]
    );
    items.extend([
        tenant("y/two"),
        annotated(pod("x/stray", "a", "10.9.0.1"), "ovn.kubernetes.io/logical_switch", "team"),
        service_cidr("10.244.128.0/20"),
    ]);
    assert_finds(
        &audit(&items, ""),
        &[
            "pods y/one (on a), y/two (on a) share",
            "x/stray (10.9.0.1 on a) lies in no block and no pool",
            "the Service range 10.244.128.0/20",
        ],
    );
}

#[test]
fn host_subnets_and_ipam_blocks_are_stores() {
    let host_subnet = |host: &str, block: &str| {
        object("network.openshift.io/v1", "HostSubnet", host, Value::Null).with("host", host).with("subnet", block)
    };
    let network = object("network.openshift.io/v1", "ClusterNetwork", "default", Value::Null)
        .with("clusterNetworks", json!([{"CIDR": "10.128.0.0/22", "hostSubnetLength": 9}]));
    let balancer = annotated(host_subnet("f5", "10.128.2.0/23"), "pod.network.openshift.io/fixed-vnid-host", "0");
    let sdn = [
        node("a", ""),
        node("b", ""),
        node("c", ""),
        host_subnet("a", "10.128.0.0/23"),
        host_subnet("b", "10.128.0.0/23"),
        network,
        balancer,
    ];
    assert_finds(
        &audit(&sdn, ""),
        &[
            "the same block 10.128.0.0/23 in HostSubnets",
            "node c has no block: the range 10.128.0.0/22 (OpenShift's clusterNetwork) is full",
        ],
    );

    let block = |cidr: &str, affinity: Value| {
        object(
            "crd.projectcalico.org/v1",
            "IPAMBlock",
            &cidr.replace('/', "-"),
            json!({"cidr": cidr, "affinity": affinity}),
        )
    };
    let mut calico = vec![
        node("a", ""),
        node("b", ""),
        ip_pool("main", "10.1.0.0/24"),
        block("10.1.0.0/26", "host:a".into()),
        affinity("a", "10.1.0.0/26"),
    ];
    calico.extend([block("10.1.0.64/26", Value::Null), block("10.9.0.0/26", "virtual:load-balancer".into())]);
    let healthy = audit(&calico, "");
    assert_eq!((healthy.blocks, healthy.pools[0].used, healthy.status(true)), (1, 2, Status::Success));
    calico.push(affinity("b", "10.1.0.0/26"));
    assert_finds(&audit(&calico, ""), &["nodes a, b hold the same block 10.1.0.0/26"]);
}

#[test]
fn kube_proxy_masquerades_a_pool_outside_its_range() {
    let team = [ip_pool("team", "10.50.0.0/24"), affinity("a", "10.50.0.0/26")];
    let mut items = [calico(), team.into()].concat();
    assert_finds(
        &audit(&items, ""),
        &["outside kube-proxy's clusterCIDR 192.168.0.0/16, from IPPool team: kube-proxy treats"],
    );
    items.retain(|it| it["apiVersion"] == "v1");
    items.push(pod("team/api", "a", "10.50.0.2"));
    assert_finds(
        &audit(&items, ""),
        &["pods on node a (10.50.0.2) have addresses that lie outside kube-proxy's clusterCIDR"],
    );
    items.retain(|it| it["metadata"]["name"] != "kube-proxy-x7k2p");
    assert_finds(&audit(&items, ""), &[]);
}

#[rstest]
#[case(&["--kube-controller-manager-arg", "node-cidr-mask-size-ipv6=120"])]
#[case(&["--kube-controller-manager-arg", "--node-cidr-mask-size-ipv6=120"])]
#[case(&["--kube-controller-manager-arg", "--node-cidr-mask-size-ipv6", "120", "--disable-helm-controller"])]
#[case(&["--cluster-init", "-kube-controller-arg=node-cidr-mask-size-ipv6=120"])]
#[case(&["--kube-controller-arg", "node-cidr-mask-size-ipv6=112", "--kube-controller-manager-arg", "node-cidr-mask-size-ipv6+=120"])]
#[case(&["--kube-controller-arg", "node-cidr-mask-size-ipv6=120", "--kube-controller-arg", "node-cidr-mask-size-ipv6-=112"])]
#[case(&["--kube-controller-arg", "node-cidr-mask-size-ipv6=120", "--kubelet-arg", "--cluster-cidr=10.9.0.0/16", "--node-label", "a --cluster-cidr b"])]
fn k3s_arguments_are_read_as_k3s_does(#[case] words: &[&str]) {
    let words = [&["--cluster-cidr", "10.42.0.0/16", "--cluster-cidr", "fd00:42::/104"], words].concat();
    let audit = audit(&[k3s_server(node("a", "10.42.0.0/24,fd00:42::/120"), &words)], "");
    assert_finds(&audit, &[]);
    assert_eq!(Vec::from_iter(audit.pools.iter().map(|it| it.mask)), [24, 120]);
}
