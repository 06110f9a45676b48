//! There is one writer, whatever is done to the Lease and however the last writer ended.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::support::{
    Borrowed, Call, Cluster, LEASE, LEASES, PATIENCE, Relay, Replica, eventually, poll, trials, until,
};

trials![
    a_node_that_refuses_the_fence_is_outwaited,
    a_node_that_loses_the_fence_is_outwaited,
    a_deleted_lease_gives_no_second_writer,
    a_lease_deleted_before_the_first_node_gives_no_second_writer,
    a_blanked_holder_gives_no_second_writer,
    a_shortened_lease_gives_no_second_writer,
    a_released_copy_that_is_put_back_gives_no_second_writer,
    a_released_copy_that_is_created_anew_gives_no_second_writer,
    without_election_a_restarted_copy_fences_its_late_writes,
    a_first_install_and_clean_hand_overs_wait_for_no_lease,
    writes_make_way_for_a_slow_lease,
];

/// A leader that hears nothing goes on for long enough that a second replica can start meanwhile.
const PATIENT: &str = "--leader-elect-lease-duration=25s --leader-elect-renew-deadline=18s \
                       --leader-elect-retry-period=1s";
/// No test waits that long, so a replica leads at once or not at all.
const ENDLESS: &str = "--leader-elect-lease-duration=1h --leader-elect-renew-deadline=30m";

fn a_deleted_lease_gives_no_second_writer() {
    let cluster = cluster_with_pool();
    one_writer_despite(&cluster, || cluster.delete(LEASE));
}

fn a_blanked_holder_gives_no_second_writer() {
    let cluster = cluster_with_pool();
    one_writer_despite(&cluster, || cluster.patch(LEASE, &json!({"spec": {"holderIdentity": ""}})));
}

fn a_shortened_lease_gives_no_second_writer() {
    let cluster = cluster_with_pool();
    one_writer_despite(&cluster, || cluster.patch(LEASE, &json!({"spec": {"leaseDurationSeconds": 1}})));
}

fn a_released_copy_that_is_put_back_gives_no_second_writer() {
    let cluster = cluster_with_pool();
    let copy = released_lease(&cluster);
    one_writer_despite(&cluster, || {
        let mut copy = copy;
        copy["metadata"]["resourceVersion"] = cluster.get(LEASE)["metadata"]["resourceVersion"].take();
        cluster.send(Method::PUT, LEASE, &copy);
    });
}

fn a_released_copy_that_is_created_anew_gives_no_second_writer() {
    let cluster = cluster_with_pool();
    let copy = released_lease(&cluster);
    one_writer_despite(&cluster, || {
        cluster.delete(LEASE);
        cluster.create(LEASES, &copy);
    });
}

/// Neither pools nor nodes show yet that anybody has led.
fn a_lease_deleted_before_the_first_node_gives_no_second_writer() {
    let cluster = cluster_with_pool();
    let [old_route, new_route] = [Relay::to(&cluster), Relay::to(&cluster)];
    let old = old_route.start_replica(&cluster, PATIENT);
    old.await_leading();
    let _unaware = deafen(&old_route);
    cluster.delete(LEASE);
    let new = new_route.start_replica(&cluster, PATIENT);
    new.await_leading();
    (0..100).for_each(|number| cluster.add_node(&format!("node-{number}")));
    cluster.await_all_served_apart();
    assert_took_turns(&old_route, &new_route);
}

fn without_election_a_restarted_copy_fences_its_late_writes() {
    let cluster = cluster_with_pool();
    let [old_route, new_route] = [Relay::to(&cluster), Relay::to(&cluster)];
    let late = old_route.hold(assigns_late);
    let old = old_route.start_replica(&cluster, "--leader-elect=false");
    cluster.add_node("late");
    old_route.await_calls(1, assigns_late);
    drop(old);

    cluster.add_node("early");
    let own = new_route.hold(assigns_late);
    let _new = new_route.start_replica(&cluster, "--leader-elect=false");
    cluster.await_blocks("early");
    drop(late);
    assert_late_writes_failed(&cluster, &old_route);
    drop(own);
    cluster.await_all_served_apart();
}

fn writes_make_way_for_a_slow_lease() {
    let cluster = cluster_with_pool();
    let route = Relay::to(&cluster);
    let replica = route.start_replica(&cluster, "--leader-elect-renew-deadline=4s --leader-elect-retry-period=250ms");
    let late = route.hold(assigns_late);
    cluster.add_node("late");
    route.await_calls(1, assigns_late);
    let unanswered = deafen(&route);
    until("it makes way", || replica.log().contains("fewer nodes are written at once"));
    assert!(replica.metric("write_window").is_some_and(|size| size <= 16.0));
    drop((late, unanswered));
    cluster.await_all_served_apart();
}

fn a_node_that_refuses_the_fence_is_outwaited() {
    let cluster = cluster_with_pool();
    cluster.refuse("UPDATE", "nodes", "request.name == 'stubborn' || !has(object.spec.podCIDR)");
    outwaits_what_it_cannot_fence(&cluster);
}

fn a_node_that_loses_the_fence_is_outwaited() {
    let cluster = cluster_with_pool();
    cluster.strip("nodes", "annotations", "true");
    outwaits_what_it_cannot_fence(&cluster);
}

fn a_first_install_and_clean_hand_overs_wait_for_no_lease() {
    let cluster = cluster_with_pool();
    cluster.add_node_holding("from-before", &["10.60.0.0/24"]);
    let route = Relay::to(&cluster);
    let first = route.start_replica(&cluster, ENDLESS);
    cluster.serve("a");

    let standby = route.start_replica(&cluster, ENDLESS);
    standby.await_ready();
    stop_when_settled(first);
    cluster.serve("b");

    stop_when_settled(standby);
    cluster.add_node("c");
    let _restarted = route.start_replica(&cluster, ENDLESS);
    cluster.await_all_served_apart();
    let fences = route.calls(|call| call.writes_node() && !call.assigns());
    assert!(fences.is_empty(), "{fences:?}");
}

fn cluster_with_pool() -> Borrowed {
    let cluster = Cluster::start();
    cluster.add_pool("main", "10.60.0.0/14");
    cluster
}

/// Stops a leader that has served one node, once it knows that it has. Behind a relay, its release lands however slow
/// the API server is.
fn stop_when_settled(leader: Replica) {
    eventually(|| leader.metric("allocation_duration_seconds_count"), Some(1.0));
    leader.terminate();
}

/// The Lease as a leader that has stopped leaves it, and as a backup tool would keep it.
fn released_lease(cluster: &Cluster) -> Value {
    let route = Relay::to(cluster);
    let earlier = route.start_replica(cluster, PATIENT);
    cluster.serve("earlier");
    stop_when_settled(earlier);
    until("the Lease is released", || cluster.get(LEASE)["spec"]["holderIdentity"].is_null());
    let mut lease = cluster.get(LEASE);
    lease["metadata"]["resourceVersion"].take();
    lease
}

/// Damages the Lease under a leader that does not hear of it and has a write under way, then starts another replica.
fn one_writer_despite(cluster: &Cluster, damage: impl FnOnce()) {
    let [old_route, new_route] = [Relay::to(cluster), Relay::to(cluster)];
    let _old = old_route.start_replica(cluster, PATIENT);
    cluster.serve("first");
    let late = old_route.hold(assigns_late);
    cluster.add_node("late");
    old_route.await_calls(1, assigns_late);
    let _unaware = deafen(&old_route);

    damage();
    let own = new_route.hold(assigns_late);
    let _new = new_route.start_replica(cluster, PATIENT);
    let mut names = (0..).map(|number| format!("node-{number}"));
    // A node a second keeps the old leader writing for as long as it believes that it may.
    let taken_over = poll(PATIENCE, || {
        cluster.add_node(&names.next().unwrap());
        std::thread::sleep(Duration::from_secs(1));
        !new_route.calls(Call::assigns).is_empty()
    });
    assert!(taken_over, "the second replica never served");
    names.take(5).for_each(|name| cluster.add_node(&name));
    until("only the late node waits", || cluster.waiting_nodes() == ["late"]);

    drop(late);
    assert_late_writes_failed(cluster, &old_route);
    assert_took_turns(&old_route, &new_route);
    drop(own);
    cluster.await_all_served_apart();
}

/// Holds a leader's requests for the Lease, and returns when none of them is under way.
fn deafen(route: &Relay) -> impl Drop + use<> {
    let hold = route.hold(Call::is_for_lease);
    route.await_calls(route.calls(Call::is_for_lease).len() + 1, Call::is_for_lease);
    hold
}

/// A leader dies with writes under way to two nodes that cannot be fenced. One of the writes lands, the other never.
fn outwaits_what_it_cannot_fence(cluster: &Cluster) {
    let [old_route, new_route] = [Relay::to(cluster), Relay::to(cluster)];
    let _lost = old_route.hold(|call| call.is_about("stubborn"));
    let late = old_route.hold(assigns_late);
    let old = old_route.start_replica(cluster, "");
    for node in ["late", "stubborn"] {
        // With no field, it has no `managedFields` either, in which a stripped annotation would leave a trace.
        cluster.add_node_with(node, json!({}));
        old_route.await_calls(1, |call| call.assigns() && call.is_about(node));
    }
    drop(old);

    cluster.add_node("early");
    let new = new_route.start_replica(cluster, "");
    new_route.await_calls(1, |call| call.is_about("late") && call.status.is_some());
    // Time for a controller that skips the node to give its block away. A slow machine only makes that less likely.
    poll(Duration::from_secs(3), || !cluster.blocks("early").is_empty());
    drop(late);
    cluster.await_blocks("late");
    cluster.await_blocks("early");
    cluster.assert_no_overlap();

    assert!(new.log().contains("stubborn"), "the log does not say what the wait was for");
    cluster.await_event("AllocationStalled", "early", "");
    let unbounded = old_route.calls(|call| call.writes_node() && !call.query.contains("timeout="));
    assert!(unbounded.is_empty(), "no wait outlasts these: {unbounded:?}");
    let tries = new_route.calls(|call| call.is_about("stubborn")).len();
    assert!(tries < 200, "{tries} writes to the node that cannot be fenced");
}

fn assigns_late(call: &Call) -> bool {
    call.assigns() && call.is_about("late")
}

#[track_caller]
fn assert_late_writes_failed(cluster: &Cluster, old_route: &Relay) {
    let statuses = old_route.await_statuses(assigns_late);
    cluster.assert_no_overlap();
    assert!(statuses.iter().all(|&status| status == 409), "the old leader's late writes got {statuses:?}");
}

#[track_caller]
fn assert_took_turns(old_route: &Relay, new_route: &Relay) {
    let Some(first_new) = new_route.calls(Call::writes_node).into_iter().next() else { return };
    let overdue = old_route.calls(|call| call.writes_node() && call.arrived > first_new.arrived);
    assert!(overdue.is_empty(), "the old leader sent {} writes after the new one began", overdue.len());
}
