//! Steps about a kind cluster's own nodes, and the pods on them.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams};
use kube::runtime::wait::{await_condition, conditions};
use serde_json::{Value, json};

use super::expect::{await_all_served, check_source};
use crate::cluster::REAL_NODE;
use crate::cluster::api::ApiContext;
use crate::model::error::{Context, Error, Result};
use crate::model::history::{Expectation, Observation};
use crate::runner::launcher::is_ready;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::{ExpectRealNodes, RealNodeStep};

/// The pods run etcd and etcdctl, since every node has their image and none need be pulled.
const PORT: u16 = 2379;
const NOT_READY: &str = "node.kubernetes.io/not-ready";
/// Kubelets are slow, which must not cost the target its patience.
const KUBELET_PATIENCE: Duration = Duration::from_mins(5);

pub(super) async fn play(run: &mut ScenarioRun, step: &RealNodeStep) -> Played {
    match step {
        RealNodeStep::ExpectRealNodes(expect) => expect_real_nodes(run, expect).await,
        RealNodeStep::ExpectPodAddresses => expect_pod_addresses(run).await,
        RealNodeStep::ExpectPodsConnect => expect_pods_connect(run).await,
        RealNodeStep::DeleteLeaderPod => delete_leader_pod(run).await,
    }
}

async fn expect_real_nodes(run: &mut ScenarioRun, ExpectRealNodes { from }: &ExpectRealNodes) -> Played {
    let names = real_nodes(run);
    check_source(run, &await_all_served(run, &names).await?, &from.0, None)?;
    // kindnet turns a node Ready without a block. Other networks wait for one, and so for the target.
    if let Some(deployer) = &run.prepared.deployer {
        let count = deployer.pods().await?.iter().filter(|pod| tolerates_unready_nodes(&json!(pod.spec))).count();
        run.check(Expectation::Seen(Observation::TolerantPods { count }))?;
    }
    let nodes = Api::<Node>::all(run.prepared.discovery.client.clone());
    let read = async |_: &mut ScenarioRun| {
        let real = nodes.list(&ListParams::default().labels(REAL_NODE)).await.api("list the nodes")?;
        Ok(Observation::Kubelets { not_ready: real.iter().filter_map(not_ready).collect() })
    };
    run.poll(KUBELET_PATIENCE, read).await
}

async fn expect_pod_addresses(run: &ScenarioRun) -> Played {
    for (node, addresses) in start_servers(run).await? {
        run.check(Expectation::Seen(Observation::PodAddresses { node, addresses }))?;
    }
    Ok(())
}

async fn expect_pods_connect(run: &mut ScenarioRun) -> Played {
    let servers = start_servers(run).await?;
    if servers.len() < 2 {
        return Err(Error::environment("the kind cluster has only one node").help("give it a worker").into());
    }
    let mut clients = Vec::new();
    for (node, _) in &servers {
        let others = servers.iter().filter(|(other, _)| other != node).flat_map(|(_, addresses)| addresses);
        let urls = Vec::from_iter(others.map(|&address| format!("http://{}", SocketAddr::from((address, PORT)))));
        let command = ["etcdctl", "--command-timeout=15s", "--endpoints", &urls.join(","), "endpoint", "health"];
        let name = format!("client-{}-{node}", run.steps_played);
        run_pod(run, &name, node, json!({"command": command})).await?;
        clients.push((name, node.clone(), urls));
    }
    for (name, node, urls) in clients {
        let read = async |run: &mut ScenarioRun| {
            let status = json!(pods(run).get(&name).await.api(format_args!("read pod {name}"))?.status);
            let exit_code = |state: &str| status["containerStatuses"][0][state]["terminated"]["exitCode"].as_i64();
            let exit_code = exit_code("state").or(exit_code("lastState"));
            Ok(Observation::PodConnections { node: node.clone(), urls: urls.clone(), exit_code })
        };
        run.poll(KUBELET_PATIENCE, read).await?;
    }
    Ok(())
}

async fn delete_leader_pod(run: &mut ScenarioRun) -> Played {
    let (deployer, mut leaders) =
        (run.prepared.deployer.clone().ok_or_else(|| Error::usage("the target has no pods"))?, Vec::new());
    let read = async |_: &mut ScenarioRun| {
        leaders = deployer.leaders().await?;
        Ok(Observation::LeaderPods { count: leaders.len() })
    };
    run.poll(run.config.patience, read).await?;
    for leader in leaders {
        let pods =
            Api::<Pod>::namespaced(run.prepared.discovery.client.clone(), &leader.namespace().unwrap_or_default());
        let (name, uid) = (leader.name_any(), leader.uid().unwrap_or_default());
        pods.delete(&name, &DeleteParams::default()).await.api("delete the leader's pod")?;
        // Until it has gone, it could still be the one that serves the next nodes.
        await_kubelet(run, &format!("remove pod {name}"), await_condition(pods, &name, conditions::is_deleted(&uid)))
            .await?;
    }
    Ok(())
}

async fn await_kubelet<T, E: std::error::Error>(
    run: &ScenarioRun,
    what: &str,
    wait: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    let late = || Error::environment(format!("the kubelet did not {what}")).help("look at its log");
    run.clock.within(run.recorder.now(), KUBELET_PATIENCE, wait).await?.ok_or_else(late)?.cannot(what)
}

fn real_nodes(run: &ScenarioRun) -> Vec<String> {
    run.world(|world| {
        let real = world.nodes.all().filter(|node| node.state.labels.contains_key(REAL_NODE));
        real.map(|node| node.state.name.clone()).collect()
    })
}

/// Has a server run on every real node, and tells each node's name and its server's addresses.
async fn start_servers(run: &ScenarioRun) -> Played<Vec<(String, Vec<IpAddr>)>> {
    let (listen, advertise) = (format!("http://0.0.0.0:{PORT}"), format!("http://127.0.0.1:{PORT}"));
    let command = ["etcd", "--listen-client-urls", &listen, "--advertise-client-urls", &advertise];
    let container = json!({"command": command, "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1}});
    let nodes = real_nodes(run);
    for node in &nodes {
        run_pod(run, &format!("server-{node}"), node, container.clone()).await?;
    }
    let mut servers = Vec::new();
    for node in nodes {
        let name = format!("server-{node}");
        let started = await_condition(pods(run), &name, |pod: Option<&Pod>| pod.is_some_and(is_ready));
        let status =
            json!(await_kubelet(run, &format!("start a pod on node {node}"), started).await?.and_then(|it| it.status));
        let addresses = status["podIPs"].as_array().into_iter().flatten();
        servers.push((node, addresses.filter_map(|address| address["ip"].as_str()?.parse().ok()).collect()));
    }
    Ok(servers)
}

async fn run_pod(run: &ScenarioRun, name: &str, node: &str, mut container: Value) -> Result<()> {
    let kind = run.prepared.cluster.pod_host().ok_or_else(|| Error::usage("only kind clusters run pods"))?;
    container["name"] = "probe".into();
    container["image"] = kind.etcd_image().await?.into();
    let spec = json!({"nodeName": node, "restartPolicy": "OnFailure", "containers": [container]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
    let applied = pods(run).patch(name, &PatchParams::apply("ipamcheck"), &Patch::Apply(pod)).await;
    applied.map(drop).api(format_args!("start a pod on node {node}"))
}

fn pods(run: &ScenarioRun) -> Api<Pod> {
    Api::namespaced(run.prepared.discovery.client.clone(), "default")
}

fn tolerates_unready_nodes(pod_spec: &Value) -> bool {
    let fits = |field: &Value, wanted: &str| field.as_str().is_none_or(|it| it.is_empty() || it == wanted);
    let mut tolerations = pod_spec["tolerations"].as_array().into_iter().flatten();
    tolerations.any(|it| fits(&it["key"], NOT_READY) && fits(&it["effect"], "NoSchedule"))
}

/// Its name and its kubelet's reason, unless it is Ready.
fn not_ready(node: &Node) -> Option<(String, String)> {
    let ready = node.status.iter().flat_map(|status| status.conditions.iter().flatten()).find(|it| it.type_ == "Ready");
    let reason = ready.and_then(|ready| ready.message.clone()).unwrap_or("its kubelet has not reported".into());
    ready.is_none_or(|ready| ready.status != "True").then(|| (node.name_any(), reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_toleration_that_every_pod_gets_does_not_start_it_on_an_unready_node() {
        let tolerates = |toleration: Value| tolerates_unready_nodes(&json!({"tolerations": [toleration]}));
        assert!(!tolerates(json!({"key": NOT_READY, "operator": "Exists", "effect": "NoExecute"})));
        assert!(tolerates(json!({"key": NOT_READY, "operator": "Exists"})) && tolerates(json!({"operator": "Exists"})));
    }
}
