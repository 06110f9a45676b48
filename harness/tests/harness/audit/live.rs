//! A live cluster, and what kubectl saves of one.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;
use serde_json::{Value, json};

use super::cluster::{Cluster, PATIENCE, act_as, fetch};
use crate::common::IPAMCHECK;
use crate::common::workplace::{Workplace, place};

struct Watching {
    child: Child,
    lines: Receiver<String>,
    seen: Vec<String>,
}

impl Watching {
    fn start(place: &Workplace, kubeconfig: &str) -> Self {
        let mut command = place.command(&format!("audit --kubeconfig {kubeconfig} --watch"));
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let output = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines, seen: Vec::new() }
    }

    #[track_caller]
    fn awaits(&mut self, part: &str) {
        let mut lines =
            std::iter::from_fn(|| self.lines.recv_timeout(PATIENCE).ok()).inspect(|it| self.seen.push(it.clone()));
        assert!(lines.any(|line| line.contains(part)), "no line has {part:?} in {:#?}", self.seen);
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[rstest]
fn a_live_cluster_is_audited_once_and_then_watched(place: Workplace) {
    let mut cluster = Cluster::start(&place);
    let steps = "[setPools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}], startTarget, addNodes: [a], expect: {}]";
    cluster.session.steps(steps).unwrap();
    cluster.session.steps("addServiceCIDRs: [{name: more, ranges: [10.61.0.0/24]}]").unwrap();

    let audit: Value = serde_json::from_str(&place.run("audit --kubeconfig kubeconfig -o json", 0).text).unwrap();
    let main = json!({"name": "main", "range": "10.60.0.0/22", "mask": 24, "capacity": 4, "used": 1, "free": 3});
    assert_eq!((&audit["pools"], &audit["violations"]), (&json!([main]), &json!([])));
    assert!(audit["serviceRanges"].as_array().unwrap().contains(&json!("10.61.0.0/24")));

    // This user's view of the pools always lags behind that of the nodes.
    let rules = json!([
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch"]},
        {"apiGroups": ["*"], "resources": ["clustercidrs", "servicecidrs"], "verbs": ["list"]},
    ]);
    cluster.add_user(&place, "lagging", rules);
    let mut watch = Watching::start(&place, "lagging");
    watch.awaits("not checked: Pod objects: this user may not run `kubectl get pods -A`");
    watch.awaits(": 0 violations");
    let pools = "[{name: main, ipv4: 10.60.0.0/22, hostBits: 8}, {name: new, ipv4: 10.62.0.0/22, hostBits: 8}]";
    cluster
        .session
        .steps(&format!("[setPools: {pools}, addNodes: {{names: [early], blocks: [10.62.0.0/24]}}]"))
        .unwrap();
    watch.awaits("pool new 10.62.0.0/22: 1 of 4 used");

    // The overlap lasts from one request to the next.
    cluster.session.steps("[addNodes: {names: [twin], blocks: [10.60.0.0/23]}, deleteNodes: [twin]]").unwrap();
    watch.awaits("violation: node a holds 10.60.0.0/24, which overlaps 10.60.0.0/23 of node twin");
    watch.awaits("resolved: node a holds 10.60.0.0/24");

    cluster.session.steps("[restartAPIServer, addNodes: {names: [stray], blocks: [10.70.0.0/24]}]").unwrap();
    watch.awaits("violation: node stray holds 10.70.0.0/24, which lies in no pool");
    assert!(!watch.seen.iter().any(|line| line.contains("early")), "{:#?}", watch.seen);
    kill(Pid::from_raw(watch.child.id().cast_signed()), Signal::SIGINT).unwrap();
    assert_eq!(watch.child.wait().unwrap().code(), Some(130));

    place.run("audit --kubeconfig kubeconfig", 1).says(&["node stray holds"]);
    cluster.session.finish().unwrap().assert_passed();
}

#[rstest]
fn every_page_and_store_is_read_and_a_refusal_is_no_clean_audit(place: Workplace) {
    let cluster = Cluster::start(&place);
    (0..520).for_each(|it| cluster.add_node(&format!("n{it}"), &[format!("10.{}.{}.0/24", 60 + it / 256, it % 256)]));
    place.run("audit --kubeconfig kubeconfig", 0).says(&["520 nodes: 0 violations"]);
    act_as(&place, "nobody");
    place.run("audit --kubeconfig nobody", 3).says(&["nodes is forbidden"]);

    cluster.define("cilium.io", "v2", "CiliumNode");
    for name in ["n0", "n1"] {
        let spec = json!({"ipam": {"podCIDRs": ["10.9.0.0/24"]}});
        let object =
            json!({"apiVersion": "cilium.io/v2", "kind": "CiliumNode", "metadata": {"name": name}, "spec": spec});
        cluster.send("POST", "/apis/cilium.io/v2/ciliumnodes", object);
    }
    let settings = json!({"metadata": {"name": "cilium-config"}, "data": {"cluster-pool-ipv4-cidr": "10.9.0.0/16"}});
    cluster.send("POST", "/api/v1/namespaces/kube-system/configmaps", settings);
    place.run("audit --kubeconfig kubeconfig", 1).says(&["nodes n0, n1 hold the same block", "Cilium's cluster-pool"]);

    let resources = ["nodes", "configmaps", "clustercidrs", "servicecidrs"];
    cluster.add_user(&place, "viewer", json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["list"]}]));
    place.run("audit --kubeconfig viewer", 3).says(&["may not run `kubectl get ciliumnodes.cilium.io -A`"]);
}

/// Nodes as a kubelet may register them. Each but the last has an odd entry in its `managedFields`.
fn odd_nodes() -> Vec<Vec<u8>> {
    let entry = |time: &str, fields: &[u8]| {
        let head = r#""manager": "odd", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1""#;
        [format!(r#"{{{head}, "time": "{time}T23:59:59Z", "fieldsV1": "#).as_bytes(), fields, b"}"].concat()
    };
    let nested = |depth| format!("{}{{}}{}", r#"{"f:a":"#.repeat(depth), "}".repeat(depth));
    let types = ["InternalIP", "ExternalIP"].into_iter().cycle();
    let addresses = (0..60_000).zip(types).map(|(it, kind)| json!({"type": kind, "address": format!("fd00::{it:x}")}));
    let oddities = [
        (entry("2026-01-01", b"{\"f:caf\xe9\": {}}"), json!([])),
        (entry("2026-01-01", b"{\"f:\\ud800\": {}, \"f:\xed\xa0\x80\": {}}"), json!([])),
        (entry("2026-01-01", nested(300).as_bytes()), json!([])),
        (entry("9999-12-31", nested(1).as_bytes()), json!([])),
        (Vec::new(), addresses.collect()),
    ];
    let node = |(number, (entry, addresses)): (usize, (Vec<u8>, Value))| {
        let head = format!(r#"{{"metadata": {{"name": "odd{number}", "managedFields": ["#);
        let spec = json!({"podCIDRs": [format!("10.60.{number}.0/24")]});
        let tail = format!(r#"]}}, "spec": {spec}, "status": {{"addresses": {addresses}}}}}"#);
        [head.as_bytes(), &entry, tail.as_bytes()].concat()
    };
    oddities.into_iter().enumerate().map(node).collect()
}

#[rstest]
fn no_node_that_the_api_server_serves_stops_an_audit(place: Workplace) {
    let cluster = Cluster::start(&place);
    cluster.add_node("wide", &["10.60.0.0/16".into()]);
    let mut watch = Watching::start(&place, "kubeconfig");
    watch.awaits(": 0 violations");
    for (number, node) in odd_nodes().into_iter().enumerate() {
        cluster.create_raw("/api/v1/nodes", node);
        watch.awaits(&format!("odd{number}"));
    }
    let found = ["6 nodes", "odd0"];
    place.run("audit --kubeconfig kubeconfig", 1).says(&found);

    let kubectl = fetch(&place, "kubectl");
    for form in ["--raw /api/v1/nodes", "nodes -o json --show-managed-fields", "nodes -o yaml --show-managed-fields"] {
        let mut get = Command::new(&kubectl);
        get.env_clear().env("HOME", place.path("")).env("KUBECONFIG", place.path("kubeconfig"));
        let saved = get.arg("get").args(form.split(' ')).output().unwrap().stdout;
        assert_eq!(str::from_utf8(&saved).is_err(), form.starts_with("--raw"), "{form}");
        std::fs::write(place.path("saved"), saved).unwrap();
        place.run("audit saved", 1).says(&found);
    }
}

#[rstest]
fn no_node_that_the_api_server_serves_stops_a_scenario(place: Workplace) {
    let mut cluster = Cluster::start(&place);
    odd_nodes().into_iter().for_each(|node| cluster.create_raw("/api/v1/nodes", node));
    // The runner meets those nodes in its watch, and after the restart in a list.
    cluster.session.steps("[addNodes: [a], restartAPIServer, addNodes: [b]]").unwrap();
    for number in 0..5 {
        assert_eq!(cluster.session.blocks(&format!("odd{number}")), [format!("10.60.{number}.0/24")]);
    }
}

#[rstest]
fn whatever_kubectl_prints_gives_what_the_cluster_gives(place: Workplace) {
    let cluster = Cluster::start(&place);
    let home = "/api/v1/namespaces/kube-system";
    cluster.send("POST", &format!("{home}/serviceaccounts"), json!({"metadata": {"name": "pods"}}));
    for (name, block) in [("a", "10.60.0.0/24"), ("b", "10.60.1.0/24")] {
        cluster.add_node(name, &[block.into()]);
        let spec = json!({"nodeName": name, "serviceAccountName": "pods", "containers": [{"name": "c", "image": "c"}]});
        cluster.send("POST", &format!("{home}/pods"), json!({"metadata": {"name": name}, "spec": spec}));
        let status = json!({"status": {"phase": "Running", "podIPs": [{"ip": "10.60.0.2"}]}});
        cluster.send("PATCH", &format!("{home}/pods/{name}/status"), status);
    }
    let spec = json!({"nodeName": "a", "serviceAccountName": "pods", "containers": [{"name": "c", "image": "c"}]});
    cluster.send("POST", &format!("{home}/pods"), json!({"metadata": {"name": "stuck"}, "spec": spec}));
    let event = json!({
        "metadata": {"name": "stuck.1"}, "involvedObject": {"kind": "Pod", "namespace": "kube-system", "name": "stuck"},
        "reason": "FailedCreatePodSandBox", "message": "cni0 already has an IP address different from 10.60.0.1/24",
    });
    cluster.send("POST", &format!("{home}/events"), event);
    let violations = |json: &[u8]| serde_json::from_slice::<Value>(json).unwrap()["violations"].take();
    let expected = violations(place.run("audit --kubeconfig kubeconfig -o json", 1).text.as_bytes());
    let kinds: Vec<_> = expected.as_array().unwrap().iter().map(|it| &it["kind"]).collect();
    assert_eq!(kinds, ["duplicateAddress", "podOutsideBlock", "reportedFault"]);

    place.write("other", "{apiVersion: v1, kind: Config, current-context: none}");
    std::os::unix::fs::symlink(IPAMCHECK, place.path("kubectl-ipamcheck")).unwrap();
    let program = fetch(&place, "kubectl");
    let kubectl = |line: &str| {
        let mut command = Command::new(&program);
        command.args(line.split(' ')).args(["--context", "ipamcheck"]).current_dir(place.path(""));
        command.envs([("PATH", place.path("")), ("HOME", place.path(""))]).env("KUBECTL_KYAML", "true");
        command.env("KUBECONFIG", "other:absent:kubeconfig").output().unwrap().stdout
    };
    assert_eq!(violations(&kubectl("ipamcheck -o json")), expected);
    assert_eq!(violations(&kubectl("ipamcheck audit -o json")), expected);

    let saved: [&[&str]; 4] = [
        &["cluster-info dump -A"],
        &["cluster-info dump -A -o yaml"],
        &["get nodes,pods,events,services,namespaces -A -o kyaml"],
        &["get nodes -o yaml", "get pods -A -o yaml", "get services,events.events.k8s.io -A -o json"],
    ];
    for lines in saved {
        std::fs::write(place.path("saved"), lines.iter().flat_map(|line| kubectl(line)).collect::<Vec<_>>()).unwrap();
        assert_eq!(violations(place.run("audit saved -o json", 1).text.as_bytes()), expected, "{lines:?}");
    }
    kubectl("cluster-info dump -A --output-directory dump");
    assert_eq!(violations(place.run("audit dump -o json", 1).text.as_bytes()), expected);
}
