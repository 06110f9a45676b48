//! What the controller tells about pools, nodes and itself when all goes well.

use serde_json::json;

use crate::support::{Cluster, NODES, POOLS, Relay, Replica, eventually, trials, until};

trials![it_tells_how_pools_and_nodes_stand_without_repeating_itself, leader_and_standby_report_the_truth];

fn it_tells_how_pools_and_nodes_stand_without_repeating_itself() {
    let cluster = Cluster::start();
    let main = format!("{POOLS}/main");
    let row = || cluster.row(&main, &["IPv4", "Host-Bits", "Used", "Capacity", "Nodes", "State"]);
    cluster.add_pool("main", "10.60.0.0/20");
    let route = Relay::to(&cluster);
    let _replica = route.start_replica(&cluster, "");
    cluster.serve("node-0");
    eventually(row, json!(["10.60.0.0/20", 8, 1, 16, 1, "Ready"]));

    // What changes while a status is being written goes into one later write.
    let written = || route.calls(|call| call.is_about("status") && call.status == Some(200)).len();
    let (before, slow) = (written(), route.hold(|call| call.is_about("status")));
    for number in 1..15 {
        cluster.serve(&format!("node-{number}"));
    }
    drop(slow);
    eventually(row, json!(["10.60.0.0/20", 8, 15, 16, 15, "Ready"]));
    assert!(written() - before <= 3, "{} writes of the status", written() - before);

    cluster.serve("last");
    let late = Vec::from_iter((10..45).map(|number| format!("late-{number}")));
    late.iter().for_each(|name| cluster.add_node(name));
    eventually(|| cluster.warned("CIDRNotAvailable"), late.clone());
    eventually(row, json!(["10.60.0.0/20", 8, 16, 16, 16, "Full"]));

    // Only time raises an Event again, and at doubling intervals, so not once for each of these changes.
    for count in 0..20 {
        cluster.patch(&format!("{NODES}/late-10"), &json!({"metadata": {"labels": {"count": count.to_string()}}}));
    }
    cluster.add_node_holding("twin", &["10.60.0.0/24"]);
    cluster.add_node_holding("stray", &["10.61.0.0/24"]);
    cluster.await_event("CIDRConflict", "twin", "node-0");
    eventually(|| cluster.warned("CIDROutsidePools"), ["stray"]);
    assert!(cluster.messages("CIDRNotAvailable", "late-10").len() < 10);

    late.iter().for_each(|name| cluster.delete_node(name));
    cluster.delete(&main);
    (0..15).for_each(|number| cluster.delete_node(&format!("node-{number}")));
    cluster.delete_node("twin");
    let state = || cluster.get(&main)["status"]["conditions"][0]["message"].as_str().unwrap().to_owned();
    until("the status names the last node", || state().contains("the node last is gone"));
}

fn leader_and_standby_report_the_truth() {
    let mut cluster = Cluster::start();
    let flags = "--cluster-cidr=10.70.0.0/23 --leader-elect-lease-duration=1h --leader-elect-renew-deadline=30m";
    let route = Relay::to(&cluster);
    let leader = route.start_replica(&cluster, flags);
    leader.await_leading();
    let standby = Replica::start(&cluster, flags);
    standby.await_ready();
    assert_eq!(standby.metric("leader"), Some(0.0));

    cluster.serve("a");
    cluster.serve("b");
    cluster.add_node("c");
    for replica in [&leader, &standby] {
        let gauges = || ["pool_capacity", "pool_used", "waiting_nodes"].map(|name| replica.metric(name));
        eventually(gauges, [2.0, 2.0, 1.0].map(Some));
    }
    let served = "allocation_duration_seconds_count";
    eventually(|| [leader.metric(served), standby.metric(served)], [2.0, 0.0].map(Some));
    until("the warning is counted", || leader.metric(r#"warnings_total{reason="CIDRNotAvailable"}"#) >= Some(1.0));

    leader.terminate();
    cluster.delete_node("a");
    assert_eq!(cluster.await_blocks("c"), "10.70.0.0/24");
    assert_eq!(standby.metric("leader"), Some(1.0));

    cluster.plane.stop();
    eventually(|| standby.get("/readyz").0, 503);
    assert_eq!(standby.get("/healthz").0, 200);
}
