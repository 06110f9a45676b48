//! Replaces a real node as an operator does.

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams};
use serde_json::json;

use super::kubelets::{KUBELET_PATIENCE, await_kubelet, kind, real_nodes};
use crate::cluster::api::{self, ApiContext};
use crate::model::history::{Event, Expectation};
use crate::runner::{POLL, Played, ScenarioRun};

/// What kubeadm marks a control plane with, and a kubelet may not.
const ROLE: &str = "node-role.kubernetes.io/";
const GRACE_SECONDS: u32 = 2;

pub(super) async fn replace(run: &ScenarioRun, names: &[String]) -> Played {
    for name in names {
        register(run, &remove(run, name).await?).await?;
        run.expect(Expectation::ServedIfRoom { nodes: vec![name.clone()] }).await?;
    }
    Ok(())
}

/// Tells what the node was.
pub(super) async fn remove(run: &ScenarioRun, name: &str) -> Played<Node> {
    let nodes = Api::<Node>::all(run.prepared.discovery.client.clone());
    let node = nodes.get(name).await.api(format_args!("read node {name}"))?;
    nodes.cordon(name).await.api(format_args!("cordon node {name}"))?;
    // A pod that tolerates the cordon may come back, until the node has gone.
    let mut drained = pods_on(run, name).await.api("list the node's pods")?;
    drained.retain(|pod| !is_owned_by(pod, "DaemonSet"));
    delete_pods(run, name, |pod| drained.iter().any(|it| it.uid() == pod.uid())).await?;

    let can_finalize = await_target_pod(run, is_unschedulable).await?;
    run.recorder.record(Event::DeletingNode { name: name.into() });
    api::delete(&run.prepared.discovery.nodes(), name).await?;
    if !can_finalize {
        api::strip_finalizers(&run.prepared.discovery.nodes(), name).await?;
    }
    run.expect(Expectation::Gone { nodes: vec![name.into()] }).await?;
    delete_pods(run, name, |_| true).await?;

    let addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
    let addresses = Vec::from_iter(addresses.filter_map(|it| it.address.parse().ok()));
    kind(run)?.reset_node(name, &addresses, &Vec::from_iter(real_nodes(run).into_values())).await?;
    Ok(node)
}

pub(super) async fn register(run: &ScenarioRun, old: &Node) -> Played {
    let name = old.name_any();
    kind(run)?.start_kubelet(&name).await?;
    let registered = async {
        run.recorder.until_world(|world| world.nodes.get(&name).is_some()).await;
        let roles = old.labels().iter().filter(|(key, _)| key.starts_with(ROLE));
        let labels = serde_json::Map::from_iter(roles.map(|(key, value)| (key.clone(), json!(value))));
        api::merge(&run.prepared.discovery.nodes(), &name, &json!({"metadata": {"labels": labels}})).await
    };
    await_kubelet(run, &format!("register node {name}"), registered).await?;
    // Whether a pod can come back is for the next expectation to judge.
    await_target_pod(run, |_| false).await.map(drop)
}

/// A drain may have taken the target's only pod. Tells whether one runs, unless all have no hope to.
async fn await_target_pod(run: &ScenarioRun, is_hopeless: fn(&Pod) -> bool) -> Played<bool> {
    let since = run.recorder.now();
    while let Some(deployer) = run.prepared.deployer.as_ref().filter(|_| !run.replicas.running().is_empty()) {
        let mut pods = deployer.pods().await?;
        pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
        if pods.iter().any(|pod| json!(pod.status)["phase"] == "Running") {
            return Ok(true);
        }
        if (!pods.is_empty() && pods.iter().all(is_hopeless)) || run.clock.has_passed(since, KUBELET_PATIENCE).await? {
            break;
        }
        tokio::time::sleep(POLL * 10).await;
    }
    Ok(false)
}

fn is_unschedulable(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "PodScheduled" && it.status == "False")
}

/// Returns once the kubelet has stopped them, and given their addresses back.
async fn delete_pods(run: &ScenarioRun, node: &str, is_chosen: impl Fn(&Pod) -> bool) -> Played {
    let all_gone = async {
        loop {
            let mut pods = pods_on(run, node).await?;
            pods.retain(&is_chosen);
            if pods.is_empty() {
                return Ok::<_, kube::Error>(());
            }
            for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
                let home =
                    Api::<Pod>::namespaced(run.prepared.discovery.client.clone(), &pod.namespace().unwrap_or_default());
                // Older containerd cannot tear down a sandbox that the CNI has never set up.
                let has_address = pod.status.as_ref().is_some_and(|it| it.pod_ip.is_some());
                let grace = if has_address { GRACE_SECONDS } else { 0 };
                api::unless_gone(home.delete(&pod.name_any(), &DeleteParams::default().grace_period(grace)).await)?;
            }
            tokio::time::sleep(POLL * 10).await;
        }
    };
    Ok(await_kubelet(run, &format!("stop the pods on node {node}"), all_gone).await?)
}

/// All but the static ones, which outlast their node.
async fn pods_on(run: &ScenarioRun, node: &str) -> kube::Result<Vec<Pod>> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let pods = Api::<Pod>::all(run.prepared.discovery.client.clone()).list(&on_node).await?;
    Ok(pods.into_iter().filter(|pod| !is_owned_by(pod, "Node")).collect())
}

fn is_owned_by(pod: &Pod, kind: &str) -> bool {
    pod.owner_references().iter().any(|owner| owner.kind == kind)
}
