//! The existing back end. Its cluster is a session's: a real control plane, with an allocator and nodes of its own.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Stdio};

use ipamcheck::{Builder, Harness, Session};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams};
use kube::config::{Config, Kubeconfig};
use rstest::rstest;
use serde_json::json;

use crate::common;
use crate::common::workplace::{Workplace, place};

const RUN: &str = "run --backend existing --kubeconfig kubeconfig --target target.yaml";
/// Sixteen blocks.
const POOL: &str = "{name: real, ipv4: 10.244.0.0/21, hostBits: 7}";
/// Scenarios use these names too.
const BYSTANDERS: &str = "{addNodes: {names: [a, node-1, fill-1], finalizers: [example.com/drain]}}, {expect: {}}";

struct Cluster {
    session: Session,
    nodes: Api<Node>,
    runtime: tokio::runtime::Runtime,
}

impl Cluster {
    fn start(place: &Workplace, allocator: Builder, steps: &str) -> Self {
        let mut session = allocator
            .backend(ipamcheck::Backend::Local)
            .out(place.path("host"))
            .build()
            .unwrap()
            .session("host")
            .unwrap();
        session.steps(&format!("[{{setPools: [{POOL}]}}, startTarget, {steps}]")).unwrap();
        std::fs::copy(session.kubeconfig(), place.path("kubeconfig")).unwrap();
        place.describe(POOL);
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let nodes = runtime.block_on(async {
            let file = Kubeconfig::read_from(session.kubeconfig()).unwrap();
            let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
            config.proxy_url = None;
            Api::all(config.try_into().unwrap())
        });
        Self { session, nodes, runtime }
    }

    fn stock(place: &Workplace) -> Self {
        Self::start(place, Harness::builder("kube-controller-manager"), BYSTANDERS)
    }

    fn nodes(&self) -> Vec<Node> {
        self.runtime.block_on(self.nodes.list(&ListParams::default())).unwrap().items
    }
}

impl Workplace {
    fn describe(&self, pool: &str) {
        self.write(
            "target.yaml",
            &format!("{{apiVersion: ipamcheck/v1, kind: Target, name: shipped, profiles: [core], pools: [{pool}]}}"),
        );
    }

    /// Starts a run, and returns once it waits for Enter.
    fn run_until_paused(&self, arguments: &str) -> Child {
        let mut command = self.command(&format!("{RUN} --yes {arguments}"));
        let mut run = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(run.stderr.as_mut().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap().contains("Press Enter")));
        run
    }

    fn outcome(&self, name: &str) -> String {
        let report = self.json("ipamcheck-out/report.json");
        let outcome = report["scenarios"].as_array().unwrap().iter().find(|it| it["name"] == name).expect(name);
        format!("{} {}", outcome["verdict"], outcome["reason"])
    }
}

#[rstest]
fn stock_kubernetes_passes_and_its_cluster_stays_as_it_was(place: Workplace) {
    let cluster = Cluster::stock(&place);
    let before = cluster.nodes();
    place.run(RUN, 2).says(&["which has 3 nodes", "Pending pods", "the cluster was left as it is"]);

    let some = "--scenario new-node --scenario recreated-node --scenario burst --scenario killed-target";
    place.run(&format!("{RUN} --yes {some}"), 0).says(&["partial"]);
    for (name, words) in [
        ("new-node/ipv4", "passed"),
        ("recreated-node/ipv4/without-fill", "passed"),
        ("recreated-node/ipv4", "it fills the pool, which takes --disposable"),
        ("burst/ipv4/without-fill", "it needs 64 free blocks, and the cluster has 13"),
        ("killed-target/ipv4", "`killTarget` cannot be done"),
    ] {
        assert!(place.outcome(name).contains(words), "{name}: {}", place.outcome(name));
    }
    place.run("replay ipamcheck-out", 0);

    let some = "--scenario preset-while-running --scenario terminating-node --scenario waiting-node";
    place.run(&format!("{RUN} --yes --disposable {some}"), 0).says(&["3 passed"]);

    place.describe(&POOL.replace("10.244.", "10.42."));
    place.run(&format!("{RUN} --yes --scenario new-node"), 3).says(&["lies in the target's `pools`"]);
    let mut kubeconfig = place.json("kubeconfig");
    kubeconfig["users"][0]["user"]["as"] = json!("system:kube-scheduler");
    place.write("kubeconfig", &kubeconfig.to_string());
    place.run(&format!("{RUN} --yes"), 2).says(&["may not create nodes"]);
    assert_eq!(cluster.nodes(), before);
    place.run("clean", 0).says(&["nothing is left over"]);
    cluster.session.finish().unwrap().assert_passed();
}

#[rstest]
fn an_overlap_with_the_cluster_s_own_node_fails(place: Workplace) {
    let target = concat!(env!("CARGO_MANIFEST_DIR"), "/../mutants/targets/mutant.yaml");
    let binary = Path::new(common::IPAMCHECK).with_file_name("ipamcheck-mutants");
    let mutant = Harness::builder(target).set("binary", binary).set("fault", "ignores-foreign-blocks");
    let preset =
        "{addNodes: {names: [real], blocks: [10.244.0.0/22]}}, {addNodes: {names: [too], blocks: [10.244.4.0/23]}}";
    let cluster = Cluster::start(&place, mutant, preset);
    let before = cluster.nodes();
    place.run(&format!("{RUN} --yes --scenario new-node"), 1).says(&["INV-01", "of node real"]);
    assert_eq!(cluster.nodes(), before);
}

#[rstest]
fn a_killed_run_is_cleaned_up_and_a_node_that_another_removes_fails_nobody(place: Workplace) {
    let cluster = Cluster::stock(&place);
    let before = cluster.nodes();
    let guests = || Vec::from_iter(cluster.nodes().into_iter().filter(|node| !before.contains(node)));
    for clean in ["clean", "clean --kubeconfig kubeconfig --yes"] {
        let mut run = place.run_until_paused("--scenario terminating-node/ipv4 --pause-at deleteNodes");
        place.run("clean", 0).says(&["nothing is left over"]);
        run.kill().and_then(|()| run.wait()).unwrap();
        assert_eq!(guests().len(), 2);
        for node in guests() {
            let spec = json!(node.spec);
            assert!(node.labels().contains_key("ipamcheck/guest") && spec["unschedulable"] == true, "{spec}");
            assert_eq!(spec["taints"][0], json!({"key": "ipamcheck/guest", "effect": "NoSchedule"}));
        }
        if clean != "clean" {
            // As on another machine, which has no record of the run.
            std::fs::remove_dir_all(place.path(&format!("ipamcheck-{}", nix::unistd::geteuid()))).ok();
        }
        place.run(clean, 0).says(&["removed"]);
        assert_eq!(cluster.nodes(), before);
    }

    let mut run = place.run_until_paused("--scenario new-node/ipv4 --pause-at expect");
    cluster.runtime.block_on(cluster.nodes.delete(&guests()[0].name_any(), &DeleteParams::default())).unwrap();
    run.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(3));
    assert!(place.outcome("new-node/ipv4").contains("someone else interfered"));
}

#[rstest]
#[case(RUN, "has 2 contexts")]
#[case("run --backend existing --target target.yaml", "needs a cluster")]
#[case("run --target target.yaml", "pass --backend existing")]
#[case("run --kubeconfig kubeconfig --context one", "pass --backend existing")]
#[case("run --backend existing --kubeconfig kubeconfig --context one", "this cluster has one")]
#[case("explore --backend existing --target target.yaml", "serves only `ipamcheck run`")]
#[case("validate installs.yaml", "`objects` does not go with `pools`")]
fn what_is_not_named_is_not_touched(place: Workplace, #[case] line: &str, #[case] said: &str) {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let contexts = ["one", "two"].map(|name| json!({"name": name, "context": {"cluster": "c"}}));
    let clusters = [json!({"name": "c", "cluster": {"server": format!("https://{}", server.local_addr().unwrap())}})];
    place.write(
        "kubeconfig",
        &json!({"current-context": "one", "contexts": contexts, "clusters": clusters}).to_string(),
    );
    place.describe(POOL);
    place.write("installs.yaml", &place.read("target.yaml").replace("pools:", "objects: [], pools:"));
    common::workplace::Finished::of(place.command(line).env("KUBECONFIG", "kubeconfig"), 2).says(&[said]);
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}
