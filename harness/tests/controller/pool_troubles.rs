//! Pools that cannot be written, made or let go.

use http::Method;
use serde_json::{Value, json};

use crate::support::{
    CRD, Call, Cluster, FINALIZER, POOLS, REFUSAL, Relay, Replica, eventually, pool, selecting, trials, until,
};

trials![
    a_pool_whose_finalizer_is_stripped_is_passed_over,
    a_pool_whose_finalizer_is_refused_is_passed_over,
    a_pool_from_flags_that_cannot_be_created_blocks_no_other,
    a_pool_of_earlier_flags_that_cannot_be_deleted_serves_nobody,
    pools_go_with_their_crd,
    the_advice_after_a_forced_replace_works,
];

fn a_pool_whose_finalizer_is_stripped_is_passed_over() {
    let cluster = Cluster::start();
    cluster.strip("clustercidrs", "finalizers", "request.name == 'small'");
    passes_over_the_small_pool(&cluster, "finalizer");
}

fn a_pool_whose_finalizer_is_refused_is_passed_over() {
    let cluster = Cluster::start();
    cluster.refuse("UPDATE", "clustercidrs", "request.name == 'small'");
    passes_over_the_small_pool(&cluster, REFUSAL);
}

fn passes_over_the_small_pool(cluster: &Cluster, cause: &str) {
    cluster.add_pool("small", "10.60.0.0/24");
    cluster.add_pool("large", "10.61.0.0/23");
    let route = Relay::to(cluster);
    let _replica = route.start_replica(cluster, "");
    let tries = || route.calls(|call: &Call| call.is_about("small")).len();
    cluster.add_node("a");
    until("the node is served, or the pool flooded", || !cluster.blocks("a").is_empty() || tries() > 100);
    assert!(tries() <= 100, "it sent {} writes to the pool", tries());
    assert_eq!([cluster.blocks("a"), cluster.serve("b")], ["10.61.0.0/24", "10.61.1.0/24"]);
    cluster.await_event("ClusterCIDRWriteFailed", "small", cause);

    cluster.add_node("c");
    cluster.lift_policies();
    assert_eq!(cluster.await_blocks("c"), "10.60.0.0/24");
    assert_eq!(cluster.get(&format!("{POOLS}/small"))["metadata"]["finalizers"], json!([FINALIZER]));
    assert!(tries() <= 100, "it sent {} writes to the pool", tries());
}

fn a_pool_from_flags_that_cannot_be_created_blocks_no_other() {
    let cluster = Cluster::start();
    cluster.add_pool_with("east", selecting("east", "10.60.0.0/22", 8));
    cluster.refuse("CREATE", "clustercidrs", "true");
    // Two mask sizes make it try the CRD out first, which the policy refuses too.
    let replica = Replica::start(&cluster, "--cluster-cidr=10.70.0.0/22,fd00:70::/62");
    cluster.add_node_in("a", "east");
    cluster.add_node("b");
    assert_eq!(cluster.await_blocks("a"), "10.60.0.0/24");
    replica.await_stall("FlagPoolMissing", REFUSAL);

    cluster.lift_policies();
    assert_eq!(cluster.await_blocks("b"), "10.70.0.0/24,fd00:70::/64");
    replica.await_no_stall();
}

fn a_pool_of_earlier_flags_that_cannot_be_deleted_serves_nobody() {
    let cluster = Cluster::start();
    let earlier = Replica::start(&cluster, "--cluster-cidr=10.70.0.0/23");
    cluster.serve("a");
    earlier.terminate();

    cluster.add_pool("large", "10.60.0.0/20");
    cluster.refuse("DELETE", "clustercidrs", "true");
    let _replica = Replica::start(&cluster, "");
    assert_eq!(cluster.serve("b"), "10.60.0.0/24");
}

fn pools_go_with_their_crd() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/23");
    let replica = Replica::start(&cluster, "--cluster-cidr=10.70.0.0/22");
    assert_eq!(cluster.serve("a"), "10.60.0.0/24");

    cluster.delete(CRD);
    until("the CRD is gone", || !cluster.exists(CRD));
    cluster.add_node("b");
    replica.await_stall("StaleView", "clustercidr-controller crd");

    cluster.install_crd();
    cluster.await_blocks("b");
    cluster.add_pool("main", "10.60.0.0/23");
    until("the pool has a status", || cluster.pool_state("main") == "Ready");
    assert_eq!(cluster.serve("c"), "10.60.1.0/24");
    replica.await_no_stall();
}

fn the_advice_after_a_forced_replace_works() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/23");
    let _replica = Replica::start(&cluster, "");
    cluster.serve("a");

    // What `kubectl replace --force` does.
    let wider = json!({"ipv4": "10.60.0.0/22", "perNodeHostBits": 8});
    cluster.delete(&format!("{POOLS}/main"));
    assert_eq!(cluster.try_send(Method::POST, POOLS, &pool("main", wider.clone())).unwrap_err().0, 409);
    eventually(|| cluster.pool_state("main"), Value::from("Terminating"));
    cluster.add_node("b");
    let advice = cluster.await_refusal("b", "CIDRNotAvailable");
    assert!(advice.contains("main") && advice.contains("another name"), "{advice}");
    cluster.await_event("ClusterCIDRInUse", "main", "another name");

    cluster.add_pool_with("main-2", wider);
    assert_eq!(cluster.await_blocks("b"), "10.60.1.0/24");
    cluster.delete_node("a");
    until("the old pool is gone", || !cluster.exists(&format!("{POOLS}/main")));
}
