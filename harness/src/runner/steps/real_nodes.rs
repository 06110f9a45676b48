//! Steps about a kind cluster's own nodes.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams};
use kube::runtime::wait::{await_condition, conditions};
use serde_json::{Value, json};

use super::expect::{await_all_served, check_source, expect_unserved};
use super::kubelets::{KUBELET_PATIENCE, await_kubelet, real_nodes};
use super::node_replacement::{register, remove, replace};
use super::pod_traffic::{expect_pod_addresses, expect_pods_connect};
use crate::cluster::REAL_NODE;
use crate::cluster::api::ApiContext;
use crate::model::error::{Error, Result};
use crate::model::history::{Expectation, Observation};
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::{ExpectRealNodes, RealNodeCondition, RealNodeNumbers, RealNodeStep};

const NOT_READY: &str = "node.kubernetes.io/not-ready";

pub(super) async fn play(run: &mut ScenarioRun, step: &RealNodeStep) -> Played {
    match step {
        RealNodeStep::ExpectRealNodes(expect) => expect_real_nodes(run, expect).await,
        RealNodeStep::ReplaceRealNodes(numbers) => replace(run, &select(run, numbers)?).await,
        RealNodeStep::RemoveRealNodes(numbers) => {
            for name in select(run, numbers)? {
                let node = remove(run, &name).await?;
                run.removed_real_nodes.push(node);
            }
            Ok(())
        }
        RealNodeStep::RegisterRealNodes => {
            for node in std::mem::take(&mut run.removed_real_nodes) {
                register(run, &node).await?;
            }
            Ok(())
        }
        RealNodeStep::ExpectPodAddresses => expect_pod_addresses(run).await,
        RealNodeStep::ExpectPodsConnect => expect_pods_connect(run).await,
        RealNodeStep::DeleteLeaderPod => delete_leader_pod(run).await,
    }
}

async fn expect_real_nodes(run: &mut ScenarioRun, expect: &ExpectRealNodes) -> Played {
    let names = select(run, &expect.numbers())?;
    if expect.is == RealNodeCondition::Unserved {
        return expect_unserved(run, names, Duration::ZERO).await;
    }
    check_source(run, &await_all_served(run, &names).await?, &expect.from.0, None)?;
    // kindnet turns a node Ready without a block. Other networks wait for one, and so for the target.
    if let Some(deployer) = &run.prepared.deployer {
        let count = deployer.pods().await?.iter().filter(|pod| tolerates_unready_nodes(&json!(pod.spec))).count();
        run.check(Expectation::Seen(Observation::TolerantPods { count }))?;
    }
    let nodes = Api::<Node>::all(run.prepared.discovery.client.clone());
    let read = async |_: &mut ScenarioRun| {
        let real = nodes.list(&ListParams::default().labels(REAL_NODE)).await.api("list the nodes")?;
        let chosen = real.iter().filter(|node| names.contains(&node.name_any()));
        Ok(Observation::Kubelets { not_ready: chosen.filter_map(not_ready).collect() })
    };
    run.poll(KUBELET_PATIENCE, read).await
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

fn select(run: &ScenarioRun, RealNodeNumbers { nodes, except }: &RealNodeNumbers) -> Result<Vec<String>> {
    let all = real_nodes(run);
    let numbers = nodes.clone().unwrap_or_else(|| all.keys().copied().collect());
    let names = numbers.iter().filter(|it| !except.contains(it)).map(|number| all.get(number).cloned());
    names.collect::<Option<Vec<_>>>().filter(|names| !names.is_empty()).ok_or_else(|| {
        Error::unsupported(format!("this step takes other real nodes than {:?}", Vec::from_iter(all.keys())))
            .help("give --kind-config a file with more nodes")
    })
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
