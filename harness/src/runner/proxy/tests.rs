//! The proxy's errors, held against those of a real API server.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::call::Call;
use super::refusals::{expired_watch, refusal};
use crate::cluster::{Cluster, ClusterSpec};
use crate::host::binaries::Notify;
use crate::runner::{POLL, SETUP_PATIENCE};

const NODE: &str = "/api/v1/nodes/a";
const FLOW_CONTROL: &str = "/apis/flowcontrol.apiserver.k8s.io/v1";

fn request(line: &str, user: Option<&str>, body: &Value) -> Request<Bytes> {
    let (method, uri) = line.split_once(' ').unwrap();
    let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let request = Request::builder().method(method).uri(uri).header("content-type", content_type);
    let request = user.into_iter().fold(request, |request, user| request.header("impersonate-user", user));
    request.body(if body.is_null() { Bytes::new() } else { body.to_string().into() }).unwrap()
}

async fn send(client: &kube::Client, request: Request<Bytes>) -> Response<Bytes> {
    let (head, body) = client.send(request.map(Into::into)).await.unwrap().into_parts();
    Response::from_parts(head, body.collect().await.unwrap().to_bytes())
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
#[tokio::test]
async fn errors_are_those_of_a_real_server() {
    let notify: Notify = Arc::new(|line| eprintln!("{line}"));
    let cluster =
        Cluster::start(&ClusterSpec { kubernetes: "1.34".into(), ..Default::default() }, &notify).await.unwrap();
    let (client, named) = (cluster.client(), |name: &str| json!({"name": name}));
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
        assert_eq!(made.status(), 201, "{made:?}");
    }

    let (patch, nothing) = (format!("PATCH {NODE}"), Value::Null);
    let template = json!({"metadata": named("a"), "template": {"spec": {"containers": [{"name": "a", "image": "a"}]}}});
    let mut with_bad_token = request(&format!("GET {NODE}"), None, &nothing);
    with_bad_token.headers_mut().insert("authorization", "Bearer nobody".parse().unwrap());
    let stranger = super::upstream::Upstream::new(cluster.access.address, &cluster.access.ca_pem).unwrap();
    let (head, body) = stranger.send(with_bad_token.clone()).await.unwrap().into_parts();
    let unauthorized = Response::from_parts(head, body.collect().await.unwrap().to_bytes());
    let call_of = |request: &Request<Bytes>| Call::new(request.method(), request.uri(), Bytes::new());
    assert_eq!(shape(&refusal(401, &call_of(&with_bad_token))), shape(&unauthorized));

    for (code, request) in [
        (400, request(&patch, None, &json!({"metadata": named("b")}))),
        (403, request(&patch, Some("stranger"), &json!({}))),
        (403, request("GET /apis/networking.k8s.io/v1/servicecidrs", Some("stranger"), &nothing)),
        (404, request("GET /api/v1/nodes/b", None, &nothing)),
        (409, request(&patch, None, &json!({"metadata": {"resourceVersion": "1"}}))),
        (200, request("GET /api/v1/nodes?watch=true&resourceVersion=1", None, &nothing)),
        (422, request(&patch, None, &json!({"spec": {"podCIDRs": ["x"], "podCIDR": "x"}}))),
        (429, request(&patch, Some("crowd"), &json!({}))),
        (500, request("POST /api/v1/namespaces/default/podtemplates?dryRun=All", None, &template)),
        (503, request("GET /api/v1/namespaces/default/services/a/proxy", None, &nothing)),
        (504, request(&format!("{patch}?timeout=1ns"), None, &json!({}))),
    ] {
        // A webhook and a flow schema take effect a moment after they are made, and a level with no seat lets one in.
        let refused = async {
            loop {
                let all = futures::future::join_all((0..8).map(|_| send(&client, request.clone()))).await;
                match all.into_iter().find(|it| it.status() == code) {
                    Some(response) => break response,
                    None => tokio::time::sleep(POLL).await,
                }
            }
        };
        let real = tokio::time::timeout(SETUP_PATIENCE, refused).await.unwrap_or_else(|_| panic!("no {code} came"));
        let ours = if code == 200 { expired_watch(&call_of(&request)) } else { refusal(code, &call_of(&request)) };
        assert_eq!(shape(&ours), shape(&real), "{request:?}");
    }
}
