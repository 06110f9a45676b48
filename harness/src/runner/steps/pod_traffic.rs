//! Steps that run pods on real nodes. The pods are etcd and etcdctl, since every node has their image.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, ListParams, Patch, PatchParams};
use kube::runtime::wait::await_condition;
use serde_json::{Value, json};

use super::kubelets::{KUBELET_PATIENCE, await_kubelet, kind, real_nodes};
use crate::cluster::api::ApiContext;
use crate::model::error::{Error, Result};
use crate::model::history::{Expectation, Observation};
use crate::runner::launcher::is_ready;
use crate::runner::{Played, ScenarioRun};

/// Each node's server has a port of its own, so that no pod can answer for another that has its address.
const FIRST_PORT: u16 = 20000;
/// kindnet sets its routes every 10 s, and a kubelet tries a failed client again after 0, 10 and 20 s.
const ROUTES_SETTLE: Duration = Duration::from_mins(1);

struct Server {
    node: String,
    port: u16,
    addresses: Vec<IpAddr>,
}

pub(super) async fn expect_pod_addresses(run: &ScenarioRun) -> Played {
    for Server { node, addresses, .. } in start_servers(run).await? {
        run.check(Expectation::Seen(Observation::PodAddresses { node, addresses }))?;
    }
    let (all, running) = (Api::<Pod>::all(run.prepared.discovery.client.clone()), ListParams::default());
    let mut pods = all.list(&running.fields("status.phase=Running")).await.api("list the pods")?.items;
    // One that is ending may have given its address back already.
    pods.retain(|pod| is_ready(pod) && pod.metadata.deletion_timestamp.is_none());
    pods.retain(|pod| pod.spec.as_ref().is_some_and(|it| it.host_network != Some(true)));
    let holders = pods.iter().flat_map(|pod| addresses(pod).into_iter().map(|address| (address, pod.name_any())));
    run.check(Expectation::Seen(Observation::AddressHolders { pods: holders.collect() }))
}

pub(super) async fn expect_pods_connect(run: &mut ScenarioRun) -> Played {
    let servers = start_servers(run).await?;
    if servers.len() < 2 {
        return Err(Error::environment("the kind cluster has only one node").help("give it a worker").into());
    }
    let mut clients = Vec::new();
    for own in &servers {
        let urls = Vec::from_iter(servers.iter().filter(|it| it.node != own.node).flat_map(|it| it.urls_from(own)));
        if urls.is_empty() {
            let apart = format!("node {} has no family in common with another real node", own.node);
            return Err(Error::environment(apart).help("give the pools a family in common").into());
        }
        let command = ["etcdctl", "--command-timeout=5s", "--endpoints", &urls.join(","), "endpoint", "health"];
        let name = format!("client-{}-{}", run.steps_played, own.node);
        run_pod(run, &name, &own.node, json!({"command": command})).await?;
        clients.push((name, own.node.clone(), urls));
    }
    for (name, node, urls) in clients {
        let has_tried = await_condition(pods(run), &name, |pod: Option<&Pod>| pod.and_then(exit_code).is_some());
        await_kubelet(run, &format!("run a pod on node {node}"), has_tried).await?;
        let read = async |run: &mut ScenarioRun| {
            let exit_code = exit_code(&pods(run).get(&name).await.api(format_args!("read pod {name}"))?);
            Ok(Observation::PodConnections { node: node.clone(), urls: urls.clone(), exit_code })
        };
        run.poll(run.config.patience.clamp(ROUTES_SETTLE, KUBELET_PATIENCE), read).await?;
    }
    Ok(())
}

impl Server {
    /// In the families that both have.
    fn urls_from(&self, client: &Self) -> Vec<String> {
        let is_shared = |address: &&IpAddr| client.addresses.iter().any(|it| it.is_ipv4() == address.is_ipv4());
        self.addresses
            .iter()
            .filter(is_shared)
            .map(|&it| format!("http://{}", SocketAddr::new(it, self.port)))
            .collect()
    }
}

/// Has a server run on every real node.
async fn start_servers(run: &ScenarioRun) -> Played<Vec<Server>> {
    let nodes = Vec::from_iter(real_nodes(run).into_iter().map(|(number, node)| (FIRST_PORT + number as u16, node)));
    for (port, node) in &nodes {
        let (listen, advertise) = (format!("http://0.0.0.0:{port}"), format!("http://127.0.0.1:{port}"));
        let command = ["etcd", "--listen-client-urls", &listen, "--advertise-client-urls", &advertise];
        let container =
            json!({"command": command, "readinessProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1}});
        run_pod(run, &format!("server-{node}"), node, container).await?;
    }
    let mut servers = Vec::new();
    for (port, node) in nodes {
        let name = format!("server-{node}");
        let started = await_condition(pods(run), &name, |pod: Option<&Pod>| pod.is_some_and(is_ready));
        let pod = await_kubelet(run, &format!("start a pod on node {node}"), started).await?;
        servers.push(Server { node, port, addresses: pod.iter().flat_map(addresses).collect() });
    }
    Ok(servers)
}

fn addresses(pod: &Pod) -> Vec<IpAddr> {
    pod.status
        .iter()
        .flat_map(|it| it.pod_ips.iter().flatten())
        .filter_map(|it| json!(it.ip).as_str()?.parse().ok())
        .collect()
}

/// That of its latest try.
fn exit_code(pod: &Pod) -> Option<i64> {
    let container = pod.status.as_ref()?.container_statuses.as_ref()?.first()?;
    let mut states = container.state.iter().chain(&container.last_state);
    states.find_map(|state| Some(state.terminated.as_ref()?.exit_code.into()))
}

async fn run_pod(run: &ScenarioRun, name: &str, node: &str, mut container: Value) -> Result<()> {
    container["name"] = "probe".into();
    container["image"] = kind(run)?.etcd_image().await?.into();
    let spec = json!({"nodeName": node, "restartPolicy": "OnFailure", "containers": [container]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    let applied = pods(run).patch(name, &PatchParams::apply("ipamcheck"), &Patch::Apply(pod)).await;
    applied.map(drop).api(format_args!("start a pod on node {node}"))
}

fn pods(run: &ScenarioRun) -> Api<Pod> {
    Api::namespaced(run.prepared.discovery.client.clone(), "default")
}
