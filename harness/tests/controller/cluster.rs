//! An administrator's view of a session's cluster.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use ipamcheck::Session;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub const POOLS: &str = "/apis/networking.x-k8s.io/v1/clustercidrs";
pub const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/clustercidrs.networking.x-k8s.io";

pub struct Cluster {
    client: kube::Client,
    runtime: Runtime,
}

impl Cluster {
    pub fn of(session: &Session) -> Self {
        let runtime = Runtime::new().unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(session.kubeconfig()).unwrap();
            let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.unwrap();
            config.proxy_url = None;
            config.try_into().unwrap()
        });
        Self { client, runtime }
    }

    pub fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, &Value::Null)
    }

    pub fn send(&self, method: Method, path: &str, body: &Value) -> Value {
        self.request(Request::builder().method(method).uri(path), body)
    }

    /// As `kubectl apply --server-side --force-conflicts` does.
    pub fn apply(&self, path: &str, object: &Value) {
        let request = Request::patch(format!("{path}?fieldManager=test&force=true"));
        self.request(request.header(CONTENT_TYPE, "application/apply-patch+yaml"), object);
    }

    /// These cells of what `kubectl get -o wide` prints for one object, without those whose column is missing.
    pub fn row(&self, path: &str, columns: &[&str]) -> Value {
        let request = Request::get(path).header(ACCEPT, "application/json;as=Table;g=meta.k8s.io;v=v1");
        let table = self.request(request, &Value::Null);
        let place = |name: &&str| table["columnDefinitions"].as_array()?.iter().position(|it| it["name"] == *name);
        columns.iter().filter_map(place).map(|place| table["rows"][0]["cells"][place].clone()).collect()
    }

    pub fn add_node(&self, name: &str) {
        self.send(Method::POST, "/api/v1/nodes", &json!({"metadata": {"name": name}}));
    }

    pub fn blocks(&self, node: &str) -> Value {
        self.get(&format!("/api/v1/nodes/{node}"))["spec"]["podCIDRs"].clone()
    }

    /// For each Event with this reason, the name of its object; sorted.
    pub fn events(&self, reason: &str) -> Vec<String> {
        let list = self.get(&format!("/api/v1/namespaces/default/events?fieldSelector=reason={reason}"));
        let subject = |event: &Value| event["involvedObject"]["name"].as_str().unwrap().to_owned();
        let mut names = Vec::from_iter(list["items"].as_array().unwrap().iter().map(subject));
        names.sort();
        names
    }

    fn request(&self, request: http::request::Builder, body: &Value) -> Value {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        self.runtime.block_on(self.client.request(request.body(body).unwrap())).unwrap()
    }
}

/// Reads until it gets `wanted`, and fails with what it read last.
#[track_caller]
pub fn eventually<T: PartialEq + Debug>(read: impl Fn() -> T, wanted: T) {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let found = read();
        if found == wanted || Instant::now() > deadline {
            return assert_eq!(found, wanted);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
