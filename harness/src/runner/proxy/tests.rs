//! The proxy's errors, held against those of a real API server.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use futures::future::join_all;
use http::{Request, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::call::Call;
use super::refusals::{expired_watch, refusal};
use super::upstream::Upstream;
use crate::cluster::{Cluster, ClusterSpec};
use crate::host::binaries::Notify;
use crate::runner::SETUP_PATIENCE;

const NODE: &str = "/api/v1/nodes/a";
const FLOW_CONTROL: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";

fn request(line: &str, user: Option<&str>, body: &Value) -> Request<Bytes> {
    let (method, uri) = line.split_once(' ').unwrap();
    let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let request = Request::builder().method(method).uri(uri).header("content-type", content_type);
    let request = user.into_iter().fold(request, |request, user| request.header("impersonate-user", user));
    request.body(if body.is_null() { Bytes::new() } else { body.to_string().into() }).unwrap()
}

/// The harness's own client would try again after some errors.
struct Client {
    server: Upstream,
    token: String,
}

/// The server resets the stream if a request times out just as its answer begins.
async fn send(client: &Client, mut request: Request<Bytes>) -> Option<Response<Bytes>> {
    request.headers_mut().entry("authorization").or_insert(format!("Bearer {}", client.token).parse().unwrap());
    let (head, body) = client.server.send(request).await.ok()?.into_parts();
    Some(Response::from_parts(head, body.collect().await.ok()?.to_bytes()))
}

/// All that a client can go by, apart from the words of a message.
fn shape(response: &Response<Bytes>) -> Value {
    let header = |name| response.headers().get(name).map(|it| it.to_str().unwrap());
    let mut body = serde_json::from_slice(response.body()).unwrap_or(json!(str::from_utf8(response.body()).unwrap()));
    let status = if body.get("object").is_some() { &mut body["object"] } else { &mut body };
    for text in ["/message", "/details/causes", "/details/kind"] {
        status.pointer_mut(text).into_iter().for_each(|it| *it = json!("..."));
    }
    let headers = ["content-type", "x-content-type-options"].map(header);
    json!({"code": response.status().as_u16(), "headers": headers, "retryAfter": header("retry-after").is_some(), "body": body})
}

/// One test, since a control plane costs more than all of its checks.
#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[tokio::test]
async fn errors_are_those_of_a_real_server() {
    let notify: Notify = Arc::new(|line| eprintln!("{line}"));
    let cluster =
        Cluster::start(&ClusterSpec { kubernetes: "1.34".into(), ..Default::default() }, &notify).await.unwrap();
    let (access, named) = (&cluster.access, |name: &str| json!({"name": name}));
    let kubeconfig: Value = serde_yaml::from_slice(&std::fs::read(&access.kubeconfig).unwrap()).unwrap();
    let token = kubeconfig["users"][0]["user"]["token"].as_str().unwrap().into();
    let client = Client { server: Upstream::new(access.address, &access.ca_pem).unwrap(), token };
    // It calls a path of the API server itself, where no webhook is.
    let webhook = json!({
        "name": "fails.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://{}/nothing", cluster.access.address)},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["podtemplates"]}],
    });
    let crowd = json!({"kind": "User", "user": named("crowd")});
    let everything = json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "clusterScope": true});
    let no_seats = json!({"type": "Limited", "limited": {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}});
    let flow = json!({"matchingPrecedence": 2, "priorityLevelConfiguration": named("a"), "rules": [{"subjects": [crowd], "resourceRules": [everything]}]});
    for (path, field, value) in [
        ("/api/v1/nodes".into(), "spec", json!({})),
        ("/api/v1/namespaces/default/services".into(), "spec", json!({"ports": [{"port": 80}]})),
        ("/api/v1/namespaces/default/endpoints".into(), "subsets", json!([])),
        ("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations".into(), "webhooks", json!([webhook])),
        (format!("{FLOW_CONTROL}/prioritylevelconfigurations"), "spec", no_seats),
        (format!("{FLOW_CONTROL}/flowschemas"), "spec", flow),
    ] {
        let made =
            send(&client, request(&format!("POST {path}"), None, &json!({"metadata": named("a"), field: value}))).await;
        assert!(made.as_ref().is_some_and(|it| it.status() == 201), "{made:?}");
    }

    let admin = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    let binding = json!({"metadata": named("a"), "roleRef": admin, "subjects": [{"kind": "User", "name": "crowd"}]});
    send(&client, request("POST /apis/rbac.authorization.k8s.io/v1/clusterrolebindings", None, &binding)).await;
    // Its watch cache then begins after the first version.
    cluster.restart_api_server().await.unwrap();

    let (patch, nothing) = (format!("PATCH {NODE}"), Value::Null);
    let template = json!({"metadata": named("a"), "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}});
    let mut with_bad_token = request(&format!("GET {NODE}"), None, &nothing);
    with_bad_token.headers_mut().insert("authorization", "Bearer nobody".parse().unwrap());
    let call_of = |request: &Request<Bytes>| Call::new(request.method(), request.uri(), Bytes::new());
    for (code, request) in [
        (400, request(&patch, None, &json!({"metadata": named("b")}))),
        (401, with_bad_token),
        (403, request(&patch, Some("stranger"), &json!({}))),
        (403, request("GET /apis/networking.k8s.io/v1/servicecidrs", Some("stranger"), &nothing)),
        (404, request("GET /api/v1/nodes/b", None, &nothing)),
        (409, request(&patch, None, &json!({"metadata": {"resourceVersion": "1"}}))),
        (200, request("GET /api/v1/nodes?watch=true&resourceVersion=1&timeoutSeconds=5", None, &nothing)),
        (422, request(&patch, None, &json!({"spec": {"podCIDRs": ["x"], "podCIDR": "x"}}))),
        (429, request(&patch, Some("crowd"), &json!({}))),
        (500, request("POST /api/v1/namespaces/default/podtemplates?dryRun=All", None, &template)),
        (503, request("GET /api/v1/namespaces/default/services/a/proxy", None, &nothing)),
        (504, request(&format!("{patch}?timeout=1ns"), None, &json!({}))),
    ] {
        let ours = if code == 200 { expired_watch(&call_of(&request)) } else { refusal(code, &call_of(&request)) };
        // A webhook and a flow schema take effect after a moment, a level with no seat lets one in, and a timeout is a race.
        let (began, mut real) = (Instant::now(), Vec::new());
        while !real.contains(&shape(&ours)) {
            assert!(began.elapsed() < SETUP_PATIENCE, "{request:?}\nours: {}\nreal: {:?}", shape(&ours), real.last());
            real = join_all((0..8).map(|_| send(&client, request.clone()))).await.iter().flatten().map(shape).collect();
        }
    }
}
