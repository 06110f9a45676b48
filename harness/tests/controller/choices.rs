//! A node's blocks never change, so the first answer must be right.

use serde_json::{Value, json};

use crate::support::{Cluster, NODES, Replica, eventually, selecting, trials};

trials![
    an_uninitialized_node_waits_for_its_labels_but_not_for_ever,
    a_node_that_would_now_get_another_pool_is_reported,
    families_come_in_the_order_of_the_service_ranges,
    families_come_in_the_order_that_nodes_have,
    narrow_blocks_are_packed_to_leave_wide_ones_free,
    a_freed_block_rests_while_others_will_do,
];

fn an_uninitialized_node_waits_for_its_labels_but_not_for_ever() {
    let uninitialized = |labels: Value| {
        let taint = json!({"key": "node.cloudprovider.kubernetes.io/uninitialized", "effect": "NoSchedule"});
        json!({"metadata": {"labels": labels}, "spec": {"taints": [taint]}})
    };
    let cluster = Cluster::start();
    cluster.add_pool("any", "10.60.0.0/20");
    cluster.add_pool_with("east", selecting("east", "10.61.0.0/20", 8));
    let replica = Replica::start(&cluster, "");
    replica.await_leading();
    for name in ["forgotten", "labelled-later", "initialized-later"] {
        cluster.add_node_with(name, uninitialized(json!({})));
    }
    // No label that this one lacks could change its pool.
    cluster.add_node_with("labelled", uninitialized(json!({"zone": "east"})));
    assert_eq!(cluster.await_blocks("labelled"), "10.61.0.0/24");

    cluster.patch(&format!("{NODES}/labelled-later"), &json!({"metadata": {"labels": {"zone": "east"}}}));
    assert_eq!(cluster.await_blocks("labelled-later"), "10.61.1.0/24");
    cluster.patch(&format!("{NODES}/initialized-later"), &json!({"spec": {"taints": null}}));
    assert_eq!(cluster.await_blocks("initialized-later"), "10.60.0.0/24");
    assert_eq!(cluster.await_blocks("forgotten"), "10.60.1.0/24");
}

fn a_node_that_would_now_get_another_pool_is_reported() {
    let cluster = Cluster::start();
    cluster.add_pool("any", "10.60.0.0/20");
    cluster.add_pool_with("east", selecting("east", "10.61.0.0/20", 8));
    let _replica = Replica::start(&cluster, "");
    for (name, zone) in [("arrives", "west"), ("leaves", "east"), ("stays-east", "east"), ("stays-west", "west")] {
        cluster.add_node_in(name, zone);
    }
    cluster.await_all_served_apart();

    for (name, zone) in [("arrives", "east"), ("leaves", "west")] {
        cluster.patch(&format!("{NODES}/{name}"), &json!({"metadata": {"labels": {"zone": zone}}}));
        cluster.await_event("CIDRPoolMismatch", name, "east");
    }
    assert_eq!(cluster.warned("CIDRPoolMismatch"), ["arrives", "leaves"]);
    cluster.add_pool_with("west", selecting("west", "10.62.0.0/20", 8));
    cluster.await_event("CIDRPoolMismatch", "stays-west", "west");
}

fn families_come_in_the_order_of_the_service_ranges() {
    let cluster = Cluster::with_flags("--service-cluster-ip-range=fd00:96::/120,10.96.0.0/24");
    cluster.add_pool_with("main", dual_stack());
    let _replica = Replica::start(&cluster, "");
    assert_eq!(cluster.serve("a"), "fd00:60::/120,10.60.0.0/24");
    assert_eq!(cluster.get(&format!("{NODES}/a"))["spec"]["podCIDR"], "fd00:60::/120");
}

/// kube-controller-manager starts only if all nodes have the order of its `--cluster-cidr`.
fn families_come_in_the_order_that_nodes_have() {
    let cluster = Cluster::start();
    cluster.add_pool_with("main", dual_stack());
    cluster.add_node_holding("earlier", &["fd00:60::/120", "10.60.0.0/24"]);
    let _replica = Replica::start(&cluster, "");
    assert_eq!(cluster.serve("a"), "fd00:60::100/120,10.60.1.0/24");
}

fn narrow_blocks_are_packed_to_leave_wide_ones_free() {
    let cluster = Cluster::start();
    cluster.add_pool_with("narrow", selecting("narrow", "10.60.0.0/18", 8));
    cluster.add_pool_with("wide", selecting("wide", "10.60.0.0/18", 10));
    let _replica = Replica::start(&cluster, "");
    // One node in four stays. Going round the range would leave each in a /22 of its own.
    for round in 0..12 {
        let names = [0, 1, 2, 3].map(|number| format!("narrow-{round}-{number}"));
        names.iter().for_each(|name| cluster.add_node_in(name, "narrow"));
        cluster.await_all_served_apart();
        names[1..].iter().for_each(|name| cluster.delete_node(name));
    }
    // Of sixteen /22s the twelve fill three, and up to eight blocks that rest or have just been freed fill two more.
    (0..11).for_each(|number| cluster.add_node_in(&format!("wide-{number}"), "wide"));
    eventually(|| cluster.waiting_nodes().len(), 0);
    cluster.assert_no_overlap();
}

fn a_freed_block_rests_while_others_will_do() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/22");
    let _replica = Replica::start(&cluster, "");
    let freed = cluster.serve("a");
    cluster.serve("b");
    cluster.delete_node("a");
    assert!(![cluster.serve("c"), cluster.serve("d")].contains(&freed));
    assert_eq!(cluster.serve("e"), freed);
}

fn dual_stack() -> Value {
    json!({"ipv4": "10.60.0.0/22", "ipv6": "fd00:60::/118", "perNodeHostBits": 8})
}
