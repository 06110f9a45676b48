//! Nothing is written from a view that the cluster has left behind.

use std::time::Duration;

use serde_json::json;

use crate::support::{Call, Cluster, NODES, Relay, Replica, poll, trials, until};

trials![
    a_restored_etcd_is_noticed,
    a_restored_etcd_is_noticed_though_its_revision_has_caught_up,
    an_api_server_that_outlives_a_restore_causes_no_overlap,
    a_watch_that_has_sent_only_its_headers_is_not_current,
];

/// No outage costs this lease, and its renewals hardly move the revision.
const ENDLESS: &str = "--leader-elect-lease-duration=1h --leader-elect-renew-deadline=30m \
                       --leader-elect-retry-period=10s";

fn a_restored_etcd_is_noticed() {
    serves_rightly_after_a_restore(0);
}

fn a_restored_etcd_is_noticed_though_its_revision_has_caught_up() {
    serves_rightly_after_a_restore(200);
}

fn serves_rightly_after_a_restore(writes_before_contact: usize) {
    let mut cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/21");
    let route = Relay::to(&cluster);
    let replica = route.start_replica(&cluster, ENDLESS);
    cluster.serve("kept");
    cluster.plane.back_up();
    move_revision(&cluster, 100);
    for name in ["lost-1", "lost-2", "lost-3"] {
        cluster.serve(name);
    }

    let outage = route.hold(|_| true);
    cluster.plane.restore();
    assert!(cluster.exists(&format!("{NODES}/kept")) && !cluster.exists(&format!("{NODES}/lost-1")));
    // The block that the controller takes to be the next free one.
    cluster.add_node_holding("unseen", &["10.60.4.0/24"]);
    move_revision(&cluster, writes_before_contact);
    drop(outage);

    cluster.serve("new-0");
    cluster.assert_no_overlap();
    // These fit only if the blocks of the lost nodes are free again.
    (1..6).for_each(|number| cluster.add_node(&format!("new-{number}")));
    cluster.await_all_served_apart();
    replica.await_no_stall();
}

/// Its watches tell of the lost history, and nothing of the new one until that has caught up.
fn an_api_server_that_outlives_a_restore_causes_no_overlap() {
    let mut cluster = Cluster::with_flags("");
    cluster.add_pool("main", "10.60.0.0/21");
    let replica = Replica::start(&cluster, ENDLESS);
    cluster.serve("kept");
    cluster.plane.back_up();
    move_revision(&cluster, 100);
    cluster.serve("lost");
    cluster.plane.restore_etcd_alone();
    until("it notices", || replica.log().contains("gone back in time"));

    // The first free block, whether or not the lost node is thought to hold its own.
    cluster.add_node_holding("unseen", &["10.60.2.0/24"]);
    move_revision(&cluster, 200);
    (0..3).for_each(|number| cluster.add_node(&format!("new-{number}")));
    cluster.await_all_served_apart();
}

fn a_watch_that_has_sent_only_its_headers_is_not_current() {
    let cluster = Cluster::start();
    let route = Relay::to(&cluster);
    let _replica = route.start_replica(&cluster, ENDLESS);
    cluster.add_node("waiting");
    cluster.await_refusal("waiting", "CIDRNotAvailable");

    let watches_nodes = |call: &Call| call.is_watch() && call.path == NODES;
    let is_open = |call: &Call| watches_nodes(call) && call.status == Some(200);
    let missed_events = route.hold_bodies(watches_nodes);
    cluster.add_node_holding("unseen", &["10.60.0.0/24"]);
    let earlier_watches = route.calls(watches_nodes).len();
    route.cut();
    route.await_calls(earlier_watches + 1, is_open);

    cluster.add_pool("main", "10.60.0.0/23");
    // It may serve from a new list, or wait for the events.
    poll(Duration::from_secs(10), || !cluster.blocks("waiting").is_empty());
    drop(missed_events);
    assert_eq!(cluster.await_blocks("waiting"), "10.60.1.0/24");
}

fn move_revision(cluster: &Cluster, writes: usize) {
    let write =
        |_| cluster.create("/api/v1/namespaces/default/configmaps", &json!({"metadata": {"generateName": "a-"}}));
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| (0..writes / 10).map(write).for_each(drop));
        }
    });
}
