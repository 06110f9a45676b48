//! No stall is silent, and one node's trouble stops no other.

use serde_json::json;

use crate::support::{Cluster, REFUSAL, Replica, eventually, selecting, trials, until};

trials![
    an_event_is_raised_again_while_its_cause_lasts,
    a_missing_right_to_write_shows,
    a_missing_right_to_list_nodes_shows,
    a_missing_right_to_watch_nodes_shows,
    a_missing_right_to_list_pools_shows,
    a_missing_right_to_the_lease_shows,
    a_policy_that_refuses_every_write_shows,
    refused_nodes_stop_no_other,
];

fn an_event_is_raised_again_while_its_cause_lasts() {
    let cluster = Cluster::start();
    let _replica = Replica::start(&cluster, "");
    cluster.add_node_in("helped", "east");
    cluster.add_node("stuck");
    cluster.await_refusal("helped", "CIDRNotAvailable");
    cluster.add_pool_with("east", selecting("east", "10.60.0.0/22", 8));
    cluster.await_blocks("helped");
    let before = cluster.messages("CIDRNotAvailable", "helped").len();
    until("the Event is raised again", || cluster.messages("CIDRNotAvailable", "stuck").len() > before);
    assert_eq!(cluster.messages("CIDRNotAvailable", "helped").len(), before);
}

fn a_missing_right_to_write_shows() {
    without_right("patch", "", "nodes", |cluster, replica| {
        replica.await_stall("WritesFailing", "cannot patch resource");
        cluster.await_event("CIDRAssignmentFailed", "a", "cannot patch resource");
        eventually(|| replica.metric("waiting_nodes"), Some(1.0));
    });
}

fn a_missing_right_to_list_nodes_shows() {
    without_right("list", "", "nodes", |_, replica| replica.await_stall("StaleView", "cannot list resource"));
}

fn a_missing_right_to_watch_nodes_shows() {
    without_right("watch", "", "nodes", |_, replica| replica.await_stall("StaleView", "cannot watch resource"));
}

fn a_missing_right_to_list_pools_shows() {
    without_right("list", "networking.x-k8s.io", "clustercidrs", |cluster, replica| {
        eventually(|| replica.metric("waiting_nodes"), Some(1.0));
        replica.await_stall("StaleView", "cannot list resource");
        cluster.await_event("AllocationStalled", "a", "cannot list resource");
    });
}

fn a_missing_right_to_the_lease_shows() {
    without_right("get", "coordination.k8s.io", "leases", |_, replica| {
        replica.await_stall("LeaseUnreachable", "cannot get resource");
    });
}

fn a_policy_that_refuses_every_write_shows() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/22");
    cluster.refuse("UPDATE", "nodes", "true");
    let replica = Replica::start(&cluster, "");
    cluster.add_node("a");
    replica.await_stall("WritesFailing", REFUSAL);
    cluster.await_event("CIDRAssignmentFailed", "a", REFUSAL);
    cluster.lift_policies();
    cluster.await_blocks("a");
    replica.await_no_stall();
}

fn refused_nodes_stop_no_other() {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/16");
    cluster.refuse("UPDATE", "nodes", "request.name.startsWith('frozen')");
    // More of them than there are writes under way.
    (0..8).for_each(|number| cluster.add_node(&format!("frozen-{number}")));
    let _replica = Replica::start(&cluster, "--concurrent-writes=4");
    cluster.await_event("CIDRAssignmentFailed", "frozen-7", REFUSAL);
    for number in 0..10 {
        cluster.serve(&format!("ordinary-{number}"));
    }
    cluster.lift_policies();
    cluster.await_all_served_apart();
}

/// Starts a controller that lacks one right while the node `a` waits. Afterwards it must recover by itself.
fn without_right(verb: &str, group: &str, resource: &str, check: impl Fn(&Cluster, &Replica)) {
    let cluster = Cluster::start();
    let role = match resource {
        "leases" => "namespaces/kube-system/roles/clustercidr-controller-lease",
        _ => "clusterroles/clustercidr-controller",
    };
    let role = format!("/apis/rbac.authorization.k8s.io/v1/{role}");
    let whole = cluster.get(&role)["rules"].take();
    let mut rules = whole.clone();
    for rule in rules.as_array_mut().unwrap().iter_mut().filter(|rule| rule["resources"][0] == resource) {
        rule["verbs"].as_array_mut().unwrap().retain(|granted| granted != verb);
    }
    cluster.patch(&role, &json!({"rules": rules}));
    until("the right is gone", || !cluster.controller_may(verb, group, resource));

    cluster.add_pool("main", "10.60.0.0/22");
    cluster.add_node("a");
    let replica = Replica::start(&cluster, "");
    check(&cluster, &replica);
    cluster.patch(&role, &json!({"rules": whole}));
    cluster.await_blocks("a");
    replica.await_no_stall();
}
