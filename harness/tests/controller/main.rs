//! What the controller promises its operators beyond the conformance suite, on real control planes.

#![cfg(test)]

mod cluster;
#[path = "../common/mod.rs"]
mod common;
mod history;
mod replica;

use std::time::Duration;

use http::Method;
use ipamcheck::Harness;
use serde_json::{Value, json};

use self::cluster::{CRD, Cluster, POOLS, eventually};
use self::history::History;
use self::replica::Replica;

const SPLIT_MASKS: &str = "--cluster-cidr=10.70.0.0/22,fd00:70::/62";

#[test]
fn it_takes_over_from_kube_controller_manager_with_the_same_flags() {
    const POOL: &str = r#"name: main, ipv4: 10.60.0.0/21, ipv6: "fd00:60::/61", hostBits: 8, hostBitsIPv6: 64"#;
    let stock = Harness::builder("kube-controller-manager").build().unwrap();
    let mut session = stock.session("take-over").unwrap();
    let before = format!(
        "
        - setPools: [{{{POOL}}}]
        - startTarget
        - addNodes: [a, b, c, d]
        - expect: {{from: main}}
        - deleteNodes: [b]"
    );
    session.steps(&before).unwrap();

    session.switch_target(&common::reference().build().unwrap());
    let after = format!(
        "
        - addNodes: [meanwhile]
        - setPools: [{{{POOL}, viaFlags: true}}]
        - startTarget
        - expect: {{nodes: [meanwhile], from: main}}
        - fill: {{served: 4, from: main}}
        - expect: {{nodes: [a, c, d], is: unchanged}}
        - deleteNodes: [a]
        - fill: {{served: 1, from: main}}"
    );
    session.steps(&after).unwrap();
    session.finish().unwrap().assert_passed();
}

#[test]
fn it_tells_how_pools_and_nodes_stand_without_flooding() {
    let out = tempfile::tempdir().unwrap();
    let mut session = common::reference().out(out.path()).build().unwrap().session("telling").unwrap();
    let cluster = Cluster::of(&session);
    let row = || cluster.row(&format!("{POOLS}/main"), &["IPv4", "Host-Bits", "Used", "Capacity", "Nodes", "State"]);
    let mut play = |steps: &str| session.steps(steps).unwrap();

    play("[setPools: [{name: main, ipv4: 10.60.0.0/20, hostBits: 8}], startTarget]");
    for _ in 0..15 {
        play("[addNodes: 1, expect: {}]");
    }
    eventually(row, json!(["10.60.0.0/20", 8, 15, 16, 15, "Ready"]));

    play("[addNodes: [last], expect: {}, addNodes: {count: 35, prefix: late}]");
    play("expect: {nodes: [late-*], is: unserved, event: true}");
    eventually(row, json!(["10.60.0.0/20", 8, 16, 16, 16, "Full"]));
    play("updateNodes: {nodes: [late-*], times: 2}");
    play("addNodes: {names: [twin], blocks: [10.60.0.0/24]}");
    play("addNodes: {names: [stray], blocks: [10.61.0.0/24]}");
    eventually(|| cluster.events("CIDRConflict"), vec!["twin".to_owned()]);
    eventually(|| cluster.events("CIDROutsidePools"), vec!["stray".to_owned()]);
    // Events go out in order, so a second one about a waiting node would be there by now.
    assert_eq!(cluster.events("CIDRNotAvailable").len(), 35);

    play("[deleteNodes: [late-*], deletePools: [main], deleteNodes: [node-*, twin]]");
    let state = || cluster.get(&format!("{POOLS}/main"))["status"]["conditions"][0]["message"].clone();
    eventually(state, json!("The pool stays until the node last is gone."));
    session.finish().unwrap().assert_passed();

    let history = History::read(out.path(), "telling");
    let pool_writes = history.requests("patch", "clustercidrs");
    // One write adds the finalizer. Each of the others comes two seconds after the answer to the last.
    let hasty = pool_writes.windows(2).filter(|pair| pair[1] - pair[0] < Duration::from_secs(2));
    assert!(hasty.count() <= 2, "{pool_writes:?}");
    let events = history.requests("create", "events");
    let shortage_began = history.first(|event| event["creatingNode"]["name"].as_str() == Some("late-1"));
    assert!(events[34] - shortage_began > Duration::from_millis(1900), "{events:?}");
}

#[test]
fn it_bounds_its_writes_and_waits_when_told_to() {
    let out = tempfile::tempdir().unwrap();
    let mut session = common::reference().out(out.path()).build().unwrap().session("restraint").unwrap();
    let steps = "
        - setPools: [{name: main, ipv4: 10.60.0.0/18, hostBits: 8}]
        - startTarget
        - inject: {name: busy, fault: {refuse: 429}, times: 1}
        - addNodes: [first]
        - expect: {}
        - inject: {name: slow, fault: holdWrite}
        - addNodes: 40
        - awaitFault: {name: slow, hits: 32}
        - expect: {nodes: [first], is: unchanged}
        - heal: [slow]
        - expect: {}";
    session.steps(steps).unwrap();
    session.finish().unwrap().assert_passed();

    let history = History::read(out.path(), "restraint");
    let writes = history.requests("patch", "nodes");
    assert!(writes[1] - writes[0] >= Duration::from_secs(1), "the proxy's Retry-After is 1: {writes:?}");
    let healed = history.first(|event| event["faultHealed"]["name"] == "slow");
    assert_eq!(writes[2..].iter().filter(|&&sent| sent < healed).count(), 32);
    assert_eq!(writes[2..].len(), 40, "one write a node");
}

#[test]
fn replicas_report_the_truth_and_hand_the_lease_over() {
    let session = common::reference().build().unwrap().session("replicas").unwrap();
    let cluster = Cluster::of(&session);
    // Far longer than the test waits, so that only a release can make the standby lead.
    let flags = "--cluster-cidr=10.70.0.0/23 --leader-elect-lease-duration=1h --leader-elect-renew-deadline=30m \
                 --leader-elect-retry-period=100ms";
    let ok = (200, "ok\n".to_owned());
    let leader = Replica::start(&session, flags);
    eventually(|| leader.get("/readyz"), ok.clone());
    let standby = Replica::start(&session, flags);
    eventually(|| standby.get("/readyz"), ok.clone());
    assert_eq!([leader.metric("leader"), standby.metric("leader")], [1.0, 0.0]);

    for name in ["a", "b", "c"] {
        cluster.add_node(name);
    }
    for replica in [&leader, &standby] {
        let gauges = || ["pool_capacity", "pool_used", "waiting_nodes"].map(|name| replica.metric(name));
        eventually(gauges, [2.0, 2.0, 1.0]);
    }
    let served = "allocation_duration_seconds_count";
    eventually(|| [leader.metric(served), leader.metric("warnings_total"), standby.metric(served)], [2.0, 1.0, 0.0]);

    let (code, log) = leader.terminate();
    assert!(code == Some(0) && log.contains(r#""handover":"Clean""#), "{code:?}: {log}");
    cluster.send(Method::DELETE, "/api/v1/nodes/a", &Value::Null);
    eventually(|| cluster.blocks("c"), json!(["10.70.0.0/24"]));
    assert_eq!(standby.metric("leader"), 1.0);

    drop(session);
    eventually(|| standby.get("/readyz").0, 503);
    assert_eq!(standby.get("/healthz"), ok);
}

#[test]
fn it_runs_on_node_ipam_controllers_crd_until_that_is_upgraded() {
    // This target installs no CRD, and is never started.
    let session = Harness::builder("kube-controller-manager").build().unwrap().session("old-crd").unwrap();
    let cluster = Cluster::of(&session);
    let replica = Replica::start(&session, "--leader-elect=false");
    eventually(|| replica.get("/readyz"), (503, "not watching ClusterCIDRs\n".to_owned()));
    cluster.apply(CRD, &serde_yaml::from_str(include_str!("old-crd.yaml")).unwrap());
    eventually(|| replica.get("/readyz").0, 200);

    let pools = [
        ("good", json!({"perNodeHostBits": 8, "ipv4": "10.60.0.5/24", "ipv6": ""})),
        ("no-range", json!({"perNodeHostBits": 8})),
        ("unreadable", json!({"perNodeHostBits": 1_u64 << 40, "ipv4": "10.61.0.0/24"})),
        ("wrong-family", json!({"perNodeHostBits": 8, "ipv4": "fd00::/64"})),
    ];
    for (name, spec) in &pools {
        let metadata = json!({"name": name});
        let pool =
            json!({"apiVersion": "networking.x-k8s.io/v1", "kind": "ClusterCIDR", "metadata": metadata, "spec": spec});
        cluster.apply(&format!("{POOLS}/{name}"), &pool);
    }
    cluster.add_node("a");
    eventually(|| cluster.blocks("a"), json!(["10.60.0.0/24"]));
    eventually(|| cluster.events("InvalidClusterCIDR"), Vec::from_iter(pools[1..].iter().map(|it| it.0.to_owned())));
    let good = cluster.get(&format!("{POOLS}/good"));
    assert_eq!(good["metadata"]["finalizers"], json!(["networking.x-k8s.io/cluster-cidr-finalizer"]));
    assert_eq!((&good["spec"], &good["status"]), (&pools[0].1, &Value::Null));
    assert_eq!(replica.terminate().0, Some(0));

    let (code, log) = Replica::start(&session, SPLIT_MASKS).wait();
    assert!(code == Some(1) && log.contains("upgrade the CRD"), "{code:?}: {log}");
    assert_eq!(cluster.get(POOLS)["items"].as_array().unwrap().len(), pools.len());

    let ours = std::process::Command::new(common::IPAMCHECK).args(["clustercidr-controller", "crd"]).output().unwrap();
    cluster.apply(CRD, &serde_yaml::from_slice(&ours.stdout).unwrap());
    let state = |name: &str| cluster.row(&format!("{POOLS}/{name}"), &["State"]);
    // The column shows that the API server has taken the new CRD up.
    eventually(|| state("good"), json!([null]));
    let _upgraded = Replica::start(&session, SPLIT_MASKS);
    cluster.add_node("b");
    eventually(|| cluster.blocks("b"), json!(["10.70.0.0/24", "fd00:70::/64"]));
    eventually(|| [state("good"), state("wrong-family")], [json!(["Full"]), json!(["Invalid"])]);
}
