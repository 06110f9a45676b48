//! `helm upgrade`, with the real Deployment and ReplicaSet controllers. The test stands in for scheduler and kubelets.

use std::process::Command;

use http::Method;
use serde_json::{Value, json};

use crate::support::{Cluster, Process, eventually, fetched, trials};

trials![upgrades_finish_on_any_number_of_nodes];

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../controller/chart");
const PODS: &str = "/api/v1/namespaces/kube-system/pods";

fn upgrades_finish_on_any_number_of_nodes() {
    let cluster = Cluster::empty("");
    let mut command = Command::new(fetched("kube-controller-manager"));
    command.env_clear().args(["--controllers=deployment,replicaset", "--leader-elect=false", "--secure-port=0"]);
    let _controllers = Process::start(command.arg("--kubeconfig").arg(cluster.admin_kubeconfig()));
    let mut release = Release { cluster: &cluster, fit_nodes: &["first"] };

    cluster.add_node("first");
    release.helm("install", "1");
    eventually(|| release.step(), ["1 Pending", "1 Running"]);
    release.helm("upgrade", "2");
    eventually(|| release.step(), ["2 Running"]);

    // A second node that pods cannot use, as if it had a taint.
    cluster.add_node("second");
    release.helm("upgrade", "3");
    eventually(|| release.step(), ["3 Pending", "3 Running"]);
    release.helm("upgrade", "4");
    eventually(|| release.step(), ["4 Pending", "4 Running"]);

    // With room for both, a bad upgrade leaves one serving.
    release.fit_nodes = &["first", "second"];
    let deployment = || cluster.get("/apis/apps/v1/namespaces/kube-system/deployments/clustercidr-controller");
    eventually(|| (release.step().len(), deployment()["status"]["availableReplicas"].take()), (2, json!(2)));
    release.helm("upgrade", "broken");
    eventually(|| release.step(), ["4 Running", "broken Pending"]);
    release.helm("upgrade", "5");
    eventually(|| release.step(), ["5 Running", "5 Running"]);
}

struct Release<'a> {
    cluster: &'a Cluster,
    fit_nodes: &'a [&'a str],
}

impl Release<'_> {
    fn helm(&self, verb: &str, tag: &str) {
        let mut helm = Command::new(fetched("helm"));
        helm.env_clear().env("HOME", self.cluster.file("home")).env("KUBECONFIG", self.cluster.admin_kubeconfig());
        helm.args([verb, "test", CHART, "--namespace=kube-system", &format!("--set=image.tag={tag}")]);
        let output = helm.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Moves each pod on by a step, and returns the tags and phases that the pods had. A node has room for one pod,
    /// because of the host port, and the tag `broken` never starts.
    fn step(&self) -> Vec<String> {
        let pods = self.cluster.items(PODS);
        let mut free = self.fit_nodes.iter().filter(|node| pods.iter().all(|pod| pod["spec"]["nodeName"] != **node));
        let mut states = Vec::new();
        for pod in &pods {
            let name = pod["metadata"]["name"].as_str().unwrap();
            let container = &pod["spec"]["containers"][0];
            assert!(container["ports"][0]["hostPort"].is_number());
            let tag = container["image"].as_str().unwrap().rsplit(':').next().unwrap();
            let phase = pod["status"]["phase"].as_str().unwrap();
            states.push(format!("{tag} {phase}"));
            // The pod may be gone by now.
            let send = |method, rest: &str, body: Value| {
                drop(self.cluster.try_send(method, &format!("{PODS}/{name}{rest}"), &body))
            };
            let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
            if pod["metadata"]["deletionTimestamp"].is_string() {
                send(Method::DELETE, "?gracePeriodSeconds=0", Value::Null);
            } else if pod["spec"]["nodeName"].is_null() {
                if let Some(node) = free.next() {
                    send(Method::POST, "/binding", json!({"metadata": {"name": name}, "target": {"name": node}}));
                }
            } else if phase == "Pending" && tag != "broken" {
                send(Method::PATCH, "/status", running);
            }
        }
        states.sort();
        states
    }
}
