//! What makes the harness doubt its own evidence, on a real control plane.

use std::sync::Arc;

use futures::StreamExt;
use http_body_util::{BodyStream, StreamBody};
use kube::client::Body;
use serde_json::json;
use tokio::sync::watch::Sender;

use super::Recorder;
use super::install::watching_for_other_allocators;
use super::observer::Observer;
use crate::checker::{Verdict, judge};
use crate::cluster::api::{self, ApiContext, Discovery};
use crate::cluster::{Cluster, ClusterSpec};
use crate::host::binaries::Notify;
use crate::model::history::Header;
use crate::spec::target::Target;

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Up,
    Cut,
    /// It is cut, and a request has failed.
    Noticed,
}

/// A client whose watches end, and whose requests fail, while the line is not up.
fn client_on(line: &Sender<Line>, client: kube::Client) -> kube::Client {
    let line = line.clone();
    let send = move |request: http::Request<Body>| {
        let (line, client) = (line.clone(), client.clone());
        async move {
            if *line.borrow() != Line::Up {
                line.send_replace(Line::Noticed);
                return Err(tower::BoxError::from("the line is cut"));
            }
            let cut = async move { drop(line.subscribe().wait_for(|line| *line != Line::Up).await) };
            Ok(client.send(request).await?.map(|body| StreamBody::new(BodyStream::new(body).take_until(Box::pin(cut)))))
        }
    };
    kube::Client::new(tower::service_fn(send), "default")
}

async fn verdict_after_a_gap(cluster: &Cluster, meanwhile: impl Future) -> Verdict {
    let (line, recorder) = (Sender::new(Line::Up), Recorder::new(Header::default()));
    let target = Target::load("kube-controller-manager", &Default::default()).unwrap();
    let observer =
        Observer::start(&recorder, &Discovery::new(client_on(&line, cluster.client())), &target).await.unwrap();
    line.send_replace(Line::Cut);
    line.subscribe().wait_for(|line| *line == Line::Noticed).await.unwrap();
    meanwhile.await;
    line.send_replace(Line::Up);
    observer.resumed().await;
    observer.catch_up().await.unwrap();
    let judgement = judge(&recorder.finish());
    assert!(judgement.reason.iter().all(|reason| reason.contains("own watch had a gap")), "{judgement:?}");
    judgement.verdict
}

/// One test, since a control plane costs more than all of its checks.
#[cfg_attr(not(target_os = "linux"), ignore = "the local back end needs Linux")]
#[tokio::test]
async fn a_gap_in_its_watch_and_another_allocator_are_noticed() {
    let notify: Notify = Arc::new(|line| eprintln!("{line}"));
    let cluster =
        Cluster::start(&ClusterSpec { kubernetes: "1.34".into(), ..Default::default() }, &notify).await.unwrap();
    let discovery = Discovery::new(cluster.client());
    let nodes = &discovery.nodes();
    let put = async |name: &str, spec| {
        api::apply(nodes, &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec}))
            .await
            .unwrap()
    };

    assert_eq!(verdict_after_a_gap(&cluster, async {}).await, Verdict::Passed);
    assert_eq!(verdict_after_a_gap(&cluster, put("a", json!({}))).await, Verdict::Inconclusive);
    // Blocks in a node's spec never change, so an update hides nothing.
    assert_eq!(verdict_after_a_gap(&cluster, put("a", json!({"unschedulable": true}))).await, Verdict::Passed);
    assert_eq!(verdict_after_a_gap(&cluster, api::delete(nodes, "a")).await, Verdict::Inconclusive);

    watching_for_other_allocators(&discovery, async { Ok(()) }).await.unwrap();
    let serve_every_node = async {
        for node in nodes.list(&Default::default()).await.api("list the nodes")? {
            put(&node.metadata.name.unwrap(), json!({"podCIDR": "10.1.0.0/24"})).await;
        }
        Ok(())
    };
    let error = watching_for_other_allocators(&discovery, serve_every_node).await.unwrap_err().to_string();
    assert!(error.starts_with("another allocator serves this cluster: it gave a node 10.1.0.0/24"), "{error}");
}
