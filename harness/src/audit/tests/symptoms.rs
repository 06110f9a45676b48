//! Each symptom is tied to its cause, explained as harmless, or reported as unexplained.

use rstest::rstest;

use super::clusters::*;
use super::*;

const USED_UP: &str = "failed to allocate for range 0: no IP addresses available in range set: 10.244.1.1-10.244.1.254";

fn event(reason: &str, subject: &str, message: &str) -> Value {
    let subject = match subject.split_once('/') {
        Some((namespace, name)) => json!({"kind": "Pod", "namespace": namespace, "name": name}),
        None => json!({"kind": "Node", "name": subject}),
    };
    let name = format!("default/{}.{reason}", subject["name"].as_str().unwrap());
    object("v1", "Event", &name, Value::Null)
        .with("reason", reason)
        .with("involvedObject", subject)
        .with("message", message)
}

fn waiting(node: &str) -> Value {
    pod("x/new", node, "").with("status|phase", "Pending")
}

fn sandbox(node: &str, message: &str) -> Vec<Value> {
    vec![
        waiting(node),
        event("FailedCreatePodSandBox", "x/new", &format!("Failed to create pod sandbox: hunter2: {message}")),
    ]
}

fn condition(node: Value, r#type: &str, status: &str, reason: &str) -> Value {
    node.with("status|conditions", json!([{"type": r#type, "status": status, "reason": reason}]))
}

fn refused() -> Vec<Value> {
    vec![node("c", ""), event("CIDRNotAvailable", "c", "")]
}

fn full() -> Vec<Value> {
    let text = serde_json::to_string(&kubeadm()).unwrap().replace("10.244.0.0/16", "10.244.0.0/23");
    serde_json::from_str(&text).unwrap()
}

#[rstest]
#[case::leak([kubeadm(), sandbox("b", USED_UP)], &["violation: node b (10.244.1.0/24, with 1 pod on it) has used up its block"], "leakedAddresses")]
#[case::leak_of_a_pod_with_a_misleading_name([kubeadm(), sandbox("b", &format!("cgroup-exporter: {USED_UP}"))], &["have leaked"], "leakedAddresses")]
#[case::narrow_range([kubeadm(), sandbox("b", &USED_UP.replace("1.1-10.244.1.254", "1.2-10.244.1.2"))], &["has used up its block"], "noAddressLeft")]
#[case::leak_in_cilium([cilium(), sandbox("b", "[POST /ipam][502] postIpamFailure  range is full")], &["have leaked"], "leakedAddresses")]
#[case::block_too_small(
    [vec![node("a", "10.0.0.0/30"), pod("x/p", "a", "10.0.0.2")], sandbox("a", "range is full")], &["violation: node a allows 110 pods"], "podsDoNotFit"
)]
#[case::pool_full(
    [vec![node("a", ""), ip_pool("small", "10.1.0.0/26"), affinity("a", "10.1.0.0/26")], sandbox("a", "Assigned 0 out of 1 requested IPv4 addresses")],
    &["violation: pods on node a get no address: the range 10.1.0.0/26 (IPPool small) is full, with only 0 pods in it, so addresses may have leaked"], "noAddressLeft"
)]
#[case::old_bridge([kubeadm(), sandbox("b", r#""cni0" already has an IP address different from 10.244.1.1/24"#)], &["on node b, the node's bridge"], "reportedFault")]
#[case::range_full([full(), refused()], &["violation: node c has no block: the range 10.244.0.0/23"], "unserved")]
#[case::flannel_down([full(), [vec![node("c", "")], sandbox("c", "open /run/flannel/subnet.env: no such file")].concat()], &["violation: node c has no block"], "unserved")]
#[case::stuck_without_an_event([full(), vec![node("c", ""), waiting("c")]], &["violation: node c has no block"], "unserved")]
#[case::refused_where_the_cloud_routes(
    [calico(), vec![condition(node("c", ""), "NetworkUnavailable", "True", "NoRouteCreated"), event("CIDRNotAvailable", "c", "")]],
    &["violation: node c has no spec.podCIDRs, which the cloud's route controller needs"], "unserved"
)]
#[case::route_quota([kubeadm(), vec![event("FailedToCreateRoute", "b", "Quota 'ROUTES' exceeded")]], &["the cloud allows no more routes"], "reportedFault")]
#[case::route_of_an_overlap(
    [vec![node("a", "10.0.0.0/24"), node("b", "10.0.0.0/24")], vec![event("FailedToCreateRoute", "b", "RouteAlreadyExists")]], &["the same block"], "overlap"
)]
fn a_symptom_is_tied_to_its_cause(#[case] parts: [Vec<Value>; 2], #[case] findings: &[&str], #[case] cause: &str) {
    let audit = audit(&parts.concat(), "");
    assert_finds(&audit, findings);
    let is_tied = |it: &Symptom| it.verdict == Verdict::Caused && json!(it.cause) == cause;
    assert!(!audit.symptoms.is_empty() && audit.symptoms.iter().all(is_tied), "{audit}");
    assert!(!audit.to_string().contains("hunter2"));
}

#[rstest]
#[case::unused_pod_cidr([calico(), refused()], "get their addresses elsewhere")]
#[case::served_since([kubeadm(), vec![event("CIDRNotAvailable", "b", "")]], "the block has been given since")]
#[case::pod_has_started([kubeadm(), vec![event("FailedCreatePodSandBox", "default/web", USED_UP)]], "the wait for an address is over")]
#[case::pod_is_gone([kubeadm(), vec![event("NetworkNotReady", "default/old", "")]], "no longer exists")]
#[case::image([kubeadm(), sandbox("b", "failed to get sandbox image: network is unreachable")], "not about addresses")]
#[case::volume([kubeadm(), vec![waiting("b"), event("FailedMount", "x/new", "")]], "a volume is not ready")]
#[case::lost_node([kubeadm(), vec![condition(node("c", "10.244.2.0/24"), "Ready", "Unknown", ""), waiting("c")]], "has stopped reporting")]
#[case::route_for_a_tunnel([cilium(), vec![event("FailedToCreateRoute", "b", "Quota 'ROUTES' exceeded")]], "needs no cloud routes")]
fn a_harmless_symptom_says_why(#[case] parts: [Vec<Value>; 2], #[case] why: &str) {
    let audit = audit(&parts.concat(), "");
    assert_says(&audit, why);
    assert_eq!(
        (audit.symptoms.len(), audit.symptoms[0].verdict, audit.status(true)),
        (1, Verdict::Harmless, Status::Success),
        "{audit}"
    );
}

#[rstest]
#[case::unknown_error([kubeadm(), sandbox("b", "context deadline exceeded")], "kubectl describe pod", Status::Undecided)]
#[case::error_of_a_plugin([kubeadm(), sandbox("b", r#"plugin type="acme" failed: no space left on device"#)], "kubectl describe pod", Status::Undecided)]
#[case::another_bridge([kubeadm(), sandbox("b", r#""br1" already has an IP address different from 10.9.0.1/24"#)], "kubectl describe pod", Status::Undecided)]
#[case::throttled([kubeadm(), vec![event("FailedToCreateRoute", "b", "Quota exceeded for quota metric 'Queries'")]], "is made later", Status::Undecided)]
#[case::secondary_network([kubeadm(), sandbox("b", &USED_UP.replace("10.244", "10.77"))], "names the range", Status::Undecided)]
#[case::cloud_out_of_addresses([eks(), sandbox("ip-10-0-1-7", "failed to assign an IP address to container")], "describe-subnets", Status::Undecided)]
#[case::room_and_no_block([kubeadm(), refused()], "it may have lost count", Status::Undecided)]
#[case::no_route([kubeadm(), vec![condition(node("c", "10.244.2.0/24"), "NetworkUnavailable", "True", "NoRouteCreated")]], "cloud controller's log", Status::Undecided)]
#[case::stuck([kubeadm(), vec![waiting("b")]], "a volume or an image can hold a pod up too", Status::Success)]
fn an_unexplained_symptom_names_the_next_step(
    #[case] parts: [Vec<Value>; 2],
    #[case] next: &str,
    #[case] status: Status,
) {
    let audit = audit(&parts.concat(), "");
    assert_says(&audit, next);
    assert_says(&audit, "1 unexplained symptom");
    assert_eq!((audit.violations.len(), audit.status(false), audit.status(true)), (0, status, Status::Failed));
}

#[test]
fn both_kinds_of_event_mean_the_same() {
    let new = object("events.k8s.io/v1", "Event", "x/new.1", Value::Null)
        .with("reason", "FailedCreatePodSandBox")
        .with("regarding", json!({"kind": "Pod", "name": "new"}))
        .with("note", USED_UP);
    assert_eq!(
        audit(&[kubeadm(), vec![waiting("b"), new]].concat(), ""),
        audit(&[kubeadm(), sandbox("b", USED_UP)].concat(), "")
    );
}

#[test]
fn a_leak_whose_pods_are_gone_is_a_guess() {
    let audit = audit(&[kubeadm(), vec![event("FailedCreatePodSandBox", "x/cron", USED_UP)]].concat(), "");
    assert_finds(
        &audit,
        &["warning: node b (10.244.1.0/24, with 1 pod on it) has used up its block: leases may have leaked"],
    );
}

#[test]
fn a_pod_is_stuck_only_by_the_clusters_own_clock() {
    let count = |now: &str| {
        let clock = event("Pulled", "default/web", "").with("lastTimestamp", now);
        let new = waiting("b").with("metadata|creationTimestamp", "2026-01-01T00:00:00Z");
        audit(&[kubeadm(), vec![new, clock]].concat(), "").symptoms.len()
    };
    assert_eq!([count("2026-01-01T00:00:20Z"), count("2026-01-01T00:05:00Z")], [0, 1]);
}

#[test]
fn a_full_range_is_widened_in_every_copy_and_in_order() {
    let steps = "widen 10.244.0.0/23, as to 10.244.0.0/22: (1) set flannel's Network in its ConfigMap, and restart its \
                 pods; (2) set kube-proxy's clusterCIDR, and restart its pods; (3) set kube-controller-manager's \
                 --cluster-cidr on every control plane node; (4) set kubeadm-config's podSubnet";
    let items = [full(), vec![node("c", "")]].concat();
    assert_says(&audit(&items, ""), steps);

    let wider = audit_with(&items, &Settings::new(Layout::default(), layout("10.244.0.0/22", None), None).unwrap());
    assert_eq!((wider.risks().len(), wider.status(false)), (3, Status::Failed));
    assert_says(&wider, "at risk: flannel's Network keeps 10.244.0.0/23");
    assert_says(&wider, "step 3: set kube-controller-manager's --cluster-cidr");
    assert_says(&wider, "1 node at risk");

    let mut unread: Vec<_> = items.into_iter().filter(|it| it["kind"] != "ConfigMap").collect();
    unread.extend(["a", "b"].map(|it| program(&format!("kube-flannel/kube-flannel-ds-{it}"), it, "")));
    let wider = audit_with(&unread, &Settings::new(Layout::default(), layout("10.244.0.0/22", None), None).unwrap());
    assert_says(&wider, "at risk: flannel's Network is not in the input");
    assert_says(&wider, "step 2: set kube-proxy's clusterCIDR, which is not in the input");
}

#[rstest]
#[case(vec![k3s_server(node("a", "10.1.0.0/24"), &["--cluster-cidr", "10.1.0.0/24"])], "(1) set cluster-cidr in the config of every k3s server")]
#[case(vec![node("a", "10.1.0.0/24"), cluster_cidr("x", json!({"ipv4": "10.1.0.0/24", "perNodeHostBits": 8}))], "add a range beside 10.1.0.0/24: (1) create a ClusterCIDR")]
#[case(vec![node("a", ""), cilium_node("a", "10.1.0.0/24"), cilium_config("cluster-pool", "10.1.0.0/24")], "(1) append to Cilium's")]
#[case(vec![node("a", ""), affinity("a", "10.1.0.0/26"), ip_pool("x", "10.1.0.0/26")], "(1) create an IPPool")]
#[case(
    vec![node("a", "10.1.0.0/24"), service_cidr("10.1.1.0/24"), controller_manager("--allocate-node-cidrs --cluster-cidr=10.1.0.0/24")],
    "to a range that contains it and leaves other networks alone"
)]
fn the_cure_for_a_full_range_is_one_that_its_allocator_allows(#[case] items: Vec<Value>, #[case] cure: &str) {
    assert_says(&audit(&[items, vec![node("new", "")]].concat(), ""), cure);
}
