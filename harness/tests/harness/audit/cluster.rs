//! A real control plane, into which a test puts whatever objects it likes.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use ipamcheck::Session;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::common::{self, workplace::Workplace};

pub const PATIENCE: Duration = Duration::from_mins(3);

pub struct Cluster {
    pub session: Session,
    client: kube::Client,
    runtime: Runtime,
}

impl Cluster {
    /// The file `kubeconfig` in `place` is then an administrator's.
    pub fn start(place: &Workplace) -> Self {
        let harness = common::reference().out(place.path("out")).build().unwrap();
        let (session, runtime) = (harness.session("audit").unwrap(), Runtime::new().unwrap());
        std::fs::copy(session.kubeconfig(), place.path("kubeconfig")).unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(session.kubeconfig()).unwrap();
            let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
            config.proxy_url = None;
            kube::Client::try_from(config).unwrap()
        });
        Self { session, client, runtime }
    }

    fn request(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let r#type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", r#type);
        self.runtime.block_on(self.client.request(request.body(body.to_string().into_bytes()).unwrap()))
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: Value) -> Value {
        self.request(method, path, &body).unwrap()
    }

    /// For a body that a `Value` cannot hold. The API server's answer is not read.
    pub fn create_raw(&self, path: &str, body: Vec<u8>) {
        let request = http::Request::post(path).header("content-type", "application/json").body(body.into()).unwrap();
        assert_eq!(self.runtime.block_on(self.client.send(request)).unwrap().status(), 201);
    }

    pub fn add_node(&self, name: &str, blocks: &[String]) {
        self.send("POST", "/api/v1/nodes", json!({"metadata": {"name": name}, "spec": {"podCIDRs": blocks}}));
    }

    /// Defines a kind with no namespace and no schema, and waits until clients can find it.
    pub fn define(&self, group: &str, version: &str, kind: &str) {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let spec = json!({
            "group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        });
        let definition = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": spec});
        self.send("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition);
        for path in [format!("/apis/{group}/{version}"), format!("/apis/{group}/{version}/{plural}")] {
            wait_until(|| self.request("GET", &path, &json!({})).is_ok());
        }
    }

    /// Writes a kubeconfig of the user's name, in which `rules` are all that the user may do. The first is about nodes.
    pub fn add_user(&self, place: &Workplace, user: &str, rules: Value) {
        let (rbac, metadata) = ("/apis/rbac.authorization.k8s.io/v1", json!({"name": user}));
        self.send("POST", &format!("{rbac}/clusterroles"), json!({"metadata": metadata, "rules": rules}));
        let binding = json!({"metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": user}, "subjects": [{"kind": "User", "name": user}]});
        self.send("POST", &format!("{rbac}/clusterrolebindings"), binding);
        let review = json!({"spec": {"user": user, "resourceAttributes": {"verb": "list", "resource": "nodes"}}});
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        wait_until(|| self.send("POST", reviews, review.clone())["status"]["allowed"] == true);
        act_as(place, user);
    }
}

pub fn act_as(place: &Workplace, user: &str) {
    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(place.path("kubeconfig")).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = json!(user);
    place.write(user, &kubeconfig.to_string());
}

/// A program of the cluster's version.
pub fn fetch(place: &Workplace, program: &str) -> PathBuf {
    let output = place.command(&format!("fetch {program}")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[track_caller]
fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the cluster did not get there");
        std::thread::sleep(Duration::from_millis(20));
    }
}
