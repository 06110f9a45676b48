//! The way to the API server breaks, or narrows.
//!
//! With `IPAMCHECK_TIMES` set, these tests print how long the controller took.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Call, Cluster, ENDLESS, NODES, POOLS, Relay, eventually, trials, until};

trials![
    one_slow_node_causes_no_list,
    a_list_that_gets_no_answer_is_tried_less_and_less_and_alone,
    connections_that_die_in_silence_are_given_up,
    a_revoked_token_is_read_again,
    it_sends_what_flow_control_takes,
    it_bounds_its_writes_and_sends_one_a_node,
];

fn connections_that_die_in_silence_are_given_up() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/16");
    (0..40).for_each(|number| cluster.add_node(&format!("before-{number}")));
    let route = Relay::to(&cluster);
    // The backlog leaves it 32 idle connections. The lease is long, so that no new term can clear them away.
    let slow = route.hold(Call::writes_node);
    let _replica = route.start_replica(&cluster, ENDLESS);
    route.await_calls(32, Call::writes_node);
    drop(slow);
    cluster.await_all_served_apart();

    route.black_hole();
    let began = Instant::now();
    cluster.serve("after");
    // The Lease, three comparisons and a write can each be sent before the first of them times out.
    let lost = route.lost_requests();
    tell(&format!("dead connections, {lost} tried"), began);
    assert!(lost <= 8, "it tried {lost} dead connections, when one shows that all are dead");
    cluster.assert_no_overlap();
}

fn one_slow_node_causes_no_list() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/22");
    let route = Relay::to(&cluster);
    let _replica = route.start_replica(&cluster, ENDLESS);
    cluster.serve("first");
    let watches = route.calls(Call::is_watch).len();
    let is_for_slow_node = |call: &Call| call.is_about("slow");
    let _slow = route.hold(is_for_slow_node);
    cluster.add_node("slow");
    route.await_calls(3, is_for_slow_node);
    assert_eq!(route.calls(Call::is_watch).len(), watches, "each list is followed by a new watch");
}

fn a_list_that_gets_no_answer_is_tried_less_and_less_and_alone() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/22");
    cluster.add_node("a");
    let route = Relay::to(&cluster);
    let lists_nodes = |call: &Call| call.path == NODES;
    let starved = route.hold(lists_nodes);
    let _replica = route.start_replica(&cluster, ENDLESS);
    route.await_calls(2, lists_nodes);
    // Longer than the first try was given.
    std::thread::sleep(Duration::from_secs(13));
    assert_eq!(route.calls(lists_nodes).len(), 2);
    assert_eq!(route.calls(|call| call.path == POOLS && call.is_watch()).len(), 1);
    drop(starved);
    cluster.await_blocks("a");
}

fn a_revoked_token_is_read_again() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/22");
    let route = Relay::to(&cluster);
    let _replica = route.start_replica(&cluster, "");
    cluster.serve("before");

    cluster.replace_token();
    let began = Instant::now();
    cluster.serve("after");
    tell("a revoked token", began);
    // The Lease, three comparisons and a write can each be under way when the token stops working.
    let refused = route.calls(|call| call.status == Some(401)).len();
    assert!(refused <= 8, "it sent the revoked token {refused} times");
}

fn it_sends_what_flow_control_takes() {
    const FLOW_CONTROL: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";
    let cluster = Cluster::with_flags("");
    let limited =
        json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
    let level = json!({"metadata": {"name": "narrow"}, "spec": {"type": "Limited", "limited": limited}});
    cluster.create(&format!("{FLOW_CONTROL}/prioritylevelconfigurations"), &level);
    let rule = json!({
        "subjects": [{"kind": "Group", "group": {"name": "system:serviceaccounts"}}],
        "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true}],
    });
    let spec = json!({"priorityLevelConfiguration": {"name": "narrow"}, "matchingPrecedence": 500, "rules": [rule]});
    cluster.create(&format!("{FLOW_CONTROL}/flowschemas"), &json!({"metadata": {"name": "narrow"}, "spec": spec}));
    let schema = || cluster.get(&format!("{FLOW_CONTROL}/flowschemas/narrow"));
    // Its one condition, Dangling, is missing until the server has taken the schema in.
    until("the flow schema is in force", || schema()["status"]["conditions"][0]["status"] == "False");

    cluster.add_pool("main", "10.60.0.0/16");
    (0..200).for_each(|number| cluster.add_node(&format!("node-{number}")));
    let route = Relay::to(&cluster);
    let began = Instant::now();
    let _replica = route.start_replica(&cluster, "");
    let answered = |status| route.calls(|call| call.assigns() && call.status == Some(status)).len();
    until("it serves all, or is refused twice as often", || answered(200) == 200 || answered(429) >= 400);
    tell(&format!("200 nodes under flow control, {} writes refused", answered(429)), began);
    let refused = route.calls(|call| call.writes_node() && call.status == Some(429)).len();
    assert!((1..200).contains(&refused), "{refused} writes were refused, and {} nodes served", answered(200));
    cluster.await_all_served_apart();
}

fn it_bounds_its_writes_and_sends_one_a_node() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/18");
    let route = Relay::to(&cluster);
    let slow = route.hold(Call::writes_node);
    let replica = route.start_replica(&cluster, "");
    replica.await_leading();
    (0..40).for_each(|number| cluster.add_node(&format!("node-{number}")));
    route.await_calls(32, Call::writes_node);
    eventually(|| replica.metric("waiting_nodes"), Some(40.0));
    assert_eq!(route.calls(Call::writes_node).len(), 32);
    drop(slow);
    cluster.await_all_served_apart();
    assert_eq!(route.await_statuses(Call::writes_node), [200; 40]);
}

fn tell(what: &str, began: Instant) {
    if std::env::var_os("IPAMCHECK_TIMES").is_some() {
        eprintln!("{what}: served after {:.1?}", began.elapsed());
    }
}
