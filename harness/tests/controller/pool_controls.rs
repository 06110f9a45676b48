//! Closing a pool and keeping ranges out of use, both on a running controller.

use serde_json::{Value, json};

use crate::support::{Cluster, POOLS, Replica, eventually, pool, trials};

trials![
    a_pool_is_closed_and_opened_again,
    reserved_ranges_are_kept_out_of_use_by_every_pool,
    an_unreadable_control_closes_its_pool,
    the_controls_work_on_node_ipam_controllers_crd,
];

const CLOSED: &str = "networking.x-k8s.io/cluster-cidr-closed";
const RESERVED: &str = "networking.x-k8s.io/cluster-cidr-reserved";

fn a_pool_is_closed_and_opened_again() {
    let cluster = Cluster::start();
    cluster.add_pool("small", "10.60.0.0/23");
    cluster.add_pool("large", "10.61.0.0/22");
    let _replica = Replica::start(&cluster, "");
    assert_eq!(cluster.serve("a"), "10.60.0.0/24");

    let close = |name| {
        annotate(&cluster, name, CLOSED, "true");
        eventually(|| cluster.pool_state(name), "Closed");
        assert_eq!(cluster.get(&format!("{POOLS}/{name}"))["status"]["conditions"][0]["status"], "False");
    };
    close("small");
    assert_eq!(cluster.serve("b"), "10.61.0.0/24");
    close("large");
    cluster.add_node("c");
    assert!(cluster.await_refusal("c", "CIDRNotAvailable").contains("closed"));

    annotate(&cluster, "small", CLOSED, Value::Null);
    assert_eq!(cluster.await_blocks("c"), "10.60.1.0/24");
    annotate(&cluster, "large", CLOSED, "false");
    assert_eq!(cluster.serve("d"), "10.61.1.0/24");
}

fn reserved_ranges_are_kept_out_of_use_by_every_pool() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/22");
    cluster.add_pool("around", "10.60.0.0/21");
    let replica = Replica::start(&cluster, "");
    assert_eq!(cluster.serve("a"), "10.60.0.0/24");

    annotate(&cluster, "main", RESERVED, "10.60.1.128/25, 10.60.2.7,10.60.4.0/22");
    eventually(|| cluster.row(&format!("{POOLS}/main"), &["Used"]), json!([3]));
    assert_eq!(cluster.serve("b"), "10.60.3.0/24");
    cluster.add_node("c");
    cluster.await_refusal("c", "CIDRNotAvailable");

    annotate(&cluster, "main", RESERVED, "10.60.0.0/23, 10.60.4.0/22");
    assert_eq!(cluster.await_blocks("c"), "10.60.2.0/24");
    cluster.await_event("CIDRConflict", "a", "10.60.0.0/23");
    eventually(|| replica.metric("conflicting_nodes"), Some(1.0));
}

fn an_unreadable_control_closes_its_pool() {
    let cluster = Cluster::start();
    cluster.create(POOLS, &annotated("bad-range", "10.60.0.0/24", RESERVED, "10.60.0.0/33"));
    cluster.create(POOLS, &annotated("bad-switch", "10.61.0.0/24", CLOSED, "perhaps"));
    cluster.add_node("a");
    let _replica = Replica::start(&cluster, "");
    cluster.await_refusal("a", "CIDRNotAvailable");
    cluster.await_event("InvalidClusterCIDR", "bad-range", "10.60.0.0/33");
    cluster.await_event("InvalidClusterCIDR", "bad-switch", "perhaps");
    annotate(&cluster, "bad-range", RESERVED, "");
    assert_eq!(cluster.await_blocks("a"), "10.60.0.0/24");
}

fn the_controls_work_on_node_ipam_controllers_crd() {
    let cluster = Cluster::start();
    cluster.install_old_crd();
    cluster.create(POOLS, &annotated("small", "10.60.0.0/24", CLOSED, "true"));
    cluster.create(POOLS, &annotated("large", "10.61.0.0/22", RESERVED, "10.61.0.0/23"));
    let _replica = Replica::start(&cluster, "");
    assert_eq!(cluster.serve("a"), "10.61.2.0/24");
}

fn annotate(cluster: &Cluster, pool: &str, key: &str, value: impl Into<Value>) {
    cluster.patch(&format!("{POOLS}/{pool}"), &json!({"metadata": {"annotations": {key: value.into()}}}));
}

fn annotated(name: &str, range: &str, key: &str, value: &str) -> Value {
    let mut object = pool(name, json!({"ipv4": range, "perNodeHostBits": 8}));
    object["metadata"]["annotations"] = json!({key: value});
    object
}
