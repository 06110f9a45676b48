//! Steps about a kind cluster's own nodes, and the pods on them.

use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams};
use serde_json::{Value, json};

use crate::cidr::Cidr;
use crate::cluster::REAL_NODE;
use crate::error::{Error, Result};
use crate::runner::api::ApiContext;
use crate::runner::instance::is_ready;
use crate::runner::{Played, Stage, Stop};
use crate::scenario::ExpectRealNodes;

/// The pods run etcd and etcdctl, since every node has their image and none need be pulled.
const PORT: u16 = 2379;
const KUBELET_PATIENCE: Duration = Duration::from_mins(5);

impl Stage {
    pub(super) async fn expect_real_nodes(&mut self, ExpectRealNodes { from }: &ExpectRealNodes) -> Played {
        let names = self.real_nodes();
        self.await_served(&names).await?;
        self.check_blocks(&names, &from.0, None)?;
        let nodes = Api::<Node>::all(self.site.kinds.client.clone());
        await_kubelets(|| async {
            let real = nodes.list(&ListParams::default().labels(REAL_NODE)).await.api("list the nodes")?;
            Ok(real.iter().find_map(why_not_ready))
        })
        .await
    }

    pub(super) async fn expect_pod_addresses(&self) -> Played {
        for (node, addresses) in self.start_servers().await? {
            let texts = self.blocks(&node);
            let blocks: Vec<Cidr> = texts.iter().filter_map(|text| Cidr::lenient(text)).map(|it| it.cidr).collect();
            let is_used = |block: &Cidr| addresses.iter().any(|&address| block.contains(address.into()));
            if addresses.len() != blocks.len() || !blocks.iter().all(is_used) {
                let blocks = texts.join(" and ");
                return Err(Stop::Unmet(format!("a pod on node {node} got {addresses:?}, but the node has {blocks}")));
            }
        }
        Ok(())
    }

    pub(super) async fn expect_pods_connect(&self) -> Played {
        let servers = self.start_servers().await?;
        if servers.len() < 2 {
            return Err(Stop::Doubt("the kind cluster has only one node".into()));
        }
        let mut clients = Vec::new();
        for (node, _) in &servers {
            let others = servers.iter().filter(|(other, _)| other != node).flat_map(|(_, addresses)| addresses);
            let urls = Vec::from_iter(others.map(|&address| format!("http://{}", SocketAddr::from((address, PORT)))));
            let command = ["etcdctl", "--command-timeout=15s", "--endpoints", &urls.join(","), "endpoint", "health"];
            let name = format!("client-{}-{node}", self.epoch);
            self.run_pod(&name, node, json!({"command": command})).await?;
            clients.push((name, format!("a pod on node {node} has not reached all of {}", urls.join(", "))));
        }
        for (name, complaint) in clients {
            await_kubelets(|| async { Ok(why_not_connected(&json!(self.read_pod(&name).await?.status), &complaint)) })
                .await?;
        }
        Ok(())
    }

    pub(super) async fn delete_leader_pod(&self) -> Played {
        let deployer = self.site.deployer.as_ref().ok_or_else(|| Error::usage("the target has no pods"))?;
        let leaderless = || "none of the target's pods holds a Lease under its host name".to_owned();
        self.eventually(|| async { Ok(deployer.leader().await?.is_none().then(leaderless)) }).await?;
        let leader = deployer.leader().await?.ok_or_else(|| Stop::Doubt(leaderless()))?;
        let pods = Api::<Pod>::namespaced(self.site.kinds.client.clone(), &leader.namespace().unwrap_or_default());
        pods.delete(&leader.name_any(), &DeleteParams::default()).await.api("delete the leader's pod")?;
        // Until it has gone, it could still be the one that serves the next nodes.
        await_kubelets(|| async {
            let found = pods.get_opt(&leader.name_any()).await.api("read the leader's pod")?;
            let lingering = found.filter(|pod| pod.uid() == leader.uid());
            Ok(lingering.map(|pod| Stop::Doubt(format!("pod {} is still there", pod.name_any()))))
        })
        .await
    }

    fn real_nodes(&self) -> Vec<String> {
        self.observer.read(|view| {
            let real = view.nodes.values().filter(|seen| seen.state.labels.contains_key(REAL_NODE));
            real.map(|seen| seen.state.name.clone()).collect()
        })
    }

    /// Has a server run on every real node, and tells each node's name and its server's addresses.
    async fn start_servers(&self) -> Played<Vec<(String, Vec<IpAddr>)>> {
        let (listen, advertise) = (format!("http://0.0.0.0:{PORT}"), format!("http://127.0.0.1:{PORT}"));
        let command = ["etcd", "--listen-client-urls", &listen, "--advertise-client-urls", &advertise];
        let container =
            json!({"command": command, "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 1}});
        let nodes = self.real_nodes();
        for node in &nodes {
            self.run_pod(&format!("server-{node}"), node, container.clone()).await?;
        }
        let mut servers = Vec::new();
        for node in nodes {
            let name = format!("server-{node}");
            let complaint = || Stop::Doubt(format!("a pod on node {node} has not started"));
            await_kubelets(|| async { Ok((!is_ready(&self.read_pod(&name).await?)).then(complaint)) }).await?;
            let status = json!(self.read_pod(&name).await?.status);
            let addresses = status["podIPs"].as_array().into_iter().flatten();
            servers.push((node, addresses.filter_map(|address| address["ip"].as_str()?.parse().ok()).collect()));
        }
        Ok(servers)
    }

    async fn run_pod(&self, name: &str, node: &str, mut container: Value) -> Result<()> {
        let kind = self.site.cluster.kind().ok_or_else(|| Error::usage("only kind clusters run pods"))?;
        container["name"] = "probe".into();
        container["image"] = kind.etcd_image().await?.into();
        let spec = json!({"nodeName": node, "restartPolicy": "OnFailure", "containers": [container]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        let applied = self.pods().patch(name, &PatchParams::apply("ipamcheck"), &Patch::Apply(pod)).await;
        applied.map(drop).api(format_args!("start a pod on node {node}"))
    }

    async fn read_pod(&self, name: &str) -> Result<Pod> {
        self.pods().get(name).await.api(format_args!("read pod {name}"))
    }

    fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.site.kinds.client.clone(), "default")
    }
}

/// Reads a condition until it holds. Kubelets are slow on a loaded machine, which must not cost the target its patience.
async fn await_kubelets<F: Future<Output = Result<Option<Stop>>>>(check: impl Fn() -> F) -> Played {
    let began = Instant::now();
    while let Some(stop) = check().await? {
        if began.elapsed() > KUBELET_PATIENCE {
            return Err(stop);
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    Ok(())
}

/// Only a client that has tried and failed counts against the target.
fn why_not_connected(status: &Value, complaint: &str) -> Option<Stop> {
    let exit_code = |state: &str| status["containerStatuses"][0][state]["terminated"]["exitCode"].as_i64();
    match exit_code("state").or(exit_code("lastState")) {
        Some(0) => None,
        Some(_) => Some(Stop::Unmet(complaint.into())),
        None => Some(Stop::Doubt(format!("{complaint}, but has not finished trying"))),
    }
}

/// Only a node that lacks its pod network counts against the target.
fn why_not_ready(node: &Node) -> Option<Stop> {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let reason = match conditions.find(|condition| condition.type_ == "Ready") {
        Some(ready) if ready.status == "True" => return None,
        ready => ready.and_then(|ready| ready.message.as_deref()).unwrap_or("its kubelet has not reported"),
    };
    let complaint = format!("node {} is not Ready: {reason}", node.name_any());
    Some(if reason.contains("NetworkReady=false") { Stop::Unmet(complaint) } else { Stop::Doubt(complaint) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(container: &Value) -> Option<Stop> {
        why_not_connected(&json!({"containerStatuses": [container]}), "unreached")
    }

    #[test]
    fn a_slow_client_is_no_failure_of_the_target() {
        let ended = |code: i32| json!({"terminated": {"exitCode": code}});
        assert!(matches!(judge(&json!({"state": {"running": {}}})), Some(Stop::Doubt(_))));
        assert!(matches!(judge(&json!({"state": {"waiting": {}}, "lastState": ended(1)})), Some(Stop::Unmet(_))));
        assert!(judge(&json!({"state": ended(0), "lastState": ended(1)})).is_none());
    }
}
