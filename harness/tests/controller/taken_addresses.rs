//! Addresses that belong to nodes themselves, to Services, or to another allocator.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Call, Cluster, NODES, Process, Relay, Replica, eventually, fetched, selecting, trials};

trials![
    it_stands_back_while_kube_controller_manager_serves,
    it_stands_back_for_node_ipam_controller_in_that_range_alone,
    a_block_that_holds_a_nodes_address_is_not_free,
    without_the_service_range_it_asks_for_it,
];

fn a_block_that_holds_a_nodes_address_is_not_free() {
    let at = |kind: &str, address: &str| json!({"status": {"addresses": [{"type": kind, "address": address}]}});
    let cluster = Cluster::start();
    cluster.add_pool("main", "192.168.0.0/22");
    cluster.add_node_with("a", at("InternalIP", "192.168.0.10"));
    let mut elsewhere: Value = at("ExternalIP", "192.168.1.10");
    elsewhere["spec"] = json!({"podCIDR": "10.61.0.0/24"});
    cluster.add_node_with("elsewhere", elsewhere);
    let replica = Replica::start(&cluster, "");
    assert_eq!([cluster.await_blocks("a"), cluster.serve("b")], ["192.168.2.0/24", "192.168.3.0/24"]);

    cluster.add_node("c");
    cluster.await_refusal("c", "CIDRNotAvailable");
    cluster.delete_node("elsewhere");
    assert_eq!(cluster.await_blocks("c"), "192.168.1.0/24");

    // An address that turns up in a block that is held can only be reported.
    assert_eq!(replica.metric("conflicting_nodes"), Some(0.0));
    cluster.patch(&format!("{NODES}/c/status"), &at("InternalIP", "192.168.3.7"));
    cluster.await_event("CIDRConflict", "b", "192.168.3.7");
    eventually(|| replica.metric("conflicting_nodes"), Some(1.0));
    cluster.delete_node("c");
    eventually(|| replica.metric("conflicting_nodes"), Some(0.0));
}

fn without_the_service_range_it_asks_for_it() {
    // The last version without the ServiceCIDR API.
    let cluster = Cluster::with_flags("--emulated-version=1.32");
    assert!(!cluster.exists("/apis/networking.k8s.io/v1/servicecidrs"));
    cluster.add_pool("main", "10.96.0.0/23");
    cluster.add_node("a");
    let replica = Replica::start(&cluster, "");
    assert!(cluster.await_refusal("a", "AllocationStalled").contains("--service-cluster-ip-range"));
    replica.await_stall("NoServiceRange", "--service-cluster-ip-range");
    replica.terminate();

    let replica = Replica::start(&cluster, "--service-cluster-ip-range=10.96.0.0/24");
    assert_eq!(cluster.await_blocks("a"), "10.96.1.0/24");
    replica.await_no_stall();
}

fn it_stands_back_while_kube_controller_manager_serves() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/20");
    let route = Relay::to(&cluster);
    let replica = route.start_replica(&cluster, "");
    cluster.serve("ours");

    let outrun = route.hold(Call::writes_node);
    let flags = "--controllers=nodeipam --allocate-node-cidrs --cluster-cidr=10.60.0.0/20 --leader-elect=false \
                 --secure-port=0 --kubeconfig";
    let mut command = Command::new(fetched("kube-controller-manager"));
    let rival = Process::start(command.env_clear().args(flags.split_whitespace()).arg(cluster.admin_kubeconfig()));
    cluster.serve("theirs");
    drop(outrun);
    for number in 0..5 {
        cluster.serve(&format!("contested-{number}"));
    }
    let contested = route.calls(|call| call.assigns() && call.path.contains("contested"));
    assert!(contested.is_empty(), "it sent {} writes beside the other allocator", contested.len());
    replica.await_stall("RivalAllocator", "kube-controller-manager");

    drop(rival);
    cluster.add_node("afterwards");
    cluster.await_event("AllocationStalled", "afterwards", "kube-controller-manager");
    cluster.await_all_served_apart();
    replica.await_no_stall();
}

fn it_stands_back_for_node_ipam_controller_in_that_range_alone() {
    let cluster = Cluster::start();
    cluster.add_pool_with("east", selecting("east", "10.60.0.0/20", 8));
    cluster.add_pool_with("west", selecting("west", "10.61.0.0/20", 8));
    let replica = Replica::start(&cluster, "");
    replica.await_leading();

    // No pool selects this node, so there is no race for it.
    cluster.add_node("theirs");
    let blocks = json!({"spec": {"podCIDR": "10.60.0.0/24", "podCIDRs": ["10.60.0.0/24"]}});
    cluster.patch(&format!("{NODES}/theirs?fieldManager=node-ipam-controller"), &blocks);
    cluster.add_node_in("contested", "east");
    assert!(cluster.await_refusal("contested", "AllocationStalled").contains("node-ipam-controller"));
    replica.await_stall("RivalAllocator", "node-ipam-controller");
    cluster.add_node_in("apart", "west");
    assert_eq!(cluster.await_blocks("apart"), "10.61.0.0/24");
    assert_eq!(cluster.blocks("contested"), "");
}
