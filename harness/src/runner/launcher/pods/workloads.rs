//! The objects of an installation that make pods, and those pods.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams, LogParams};
use kube::core::Selector;
use serde_json::Value;

use super::placement::WORKLOAD_KINDS;
use crate::cluster::KindCluster;
use crate::cluster::api::{self, ApiContext, Discovery, Objects};
use crate::host::process::Exit;
use crate::model::duration::Period;
use crate::model::error::{Context, Error, Result};

pub(super) const LOOK_EVERY: Duration = Duration::from_millis(250);
const REMOVAL_PATIENCE: Duration = Duration::from_mins(3);

pub(super) struct Workloads(Vec<Workload>);

struct Workload {
    home: Objects,
    name: String,
    pods: Api<Pod>,
    selector: ListParams,
}

impl Workloads {
    pub async fn among(objects: &[Value], discovery: &Discovery) -> Result<Self> {
        let mut all = Vec::new();
        for object in objects {
            let Some(kind) = WORKLOAD_KINDS.into_iter().find(|kind| object["kind"] == *kind) else { continue };
            let name = api::name_of(object);
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or("default");
            let doing = format!("read the selector of {kind} {name}");
            let selector: LabelSelector = serde_json::from_value(object["spec"]["selector"].clone()).cannot(&doing)?;
            all.push(Workload {
                home: discovery.of("apps/v1", kind, Some(namespace)).await?,
                name: name.into(),
                pods: Api::namespaced(discovery.client.clone(), namespace),
                selector: ListParams::default().labels_from(&Selector::try_from(selector).cannot(&doing)?),
            });
        }
        if all.is_empty() {
            return Err(Error::usage("the target installs nothing that runs")
                .help(format!("its chart or manifests must have one of {}", WORKLOAD_KINDS.join(", "))));
        }
        Ok(Self(all))
    }

    pub async fn pods(&self) -> Result<Vec<Pod>> {
        let mut pods = Vec::new();
        for workload in &self.0 {
            pods.extend(workload.pods.list(&workload.selector).await.api("list the target's pods")?);
        }
        // One workload's selector may match another's pods.
        let mut seen = HashSet::new();
        pods.retain(|pod| seen.insert(pod.uid()));
        Ok(pods)
    }

    /// Adds each container's output to `log`, or why it has none. One that crashed comes last.
    pub async fn append_logs(&self, client: &kube::Client, log: &Path) -> Result<()> {
        let mut pods = self.pods().await?;
        pods.sort_by_key(|pod| crash_of(pod).is_some());
        let mut text = String::new();
        for pod in &pods {
            let name = pod.name_any();
            text.extend(obstacle(pod).map(|obstacle| format!("==> pod {name} has not started: {obstacle}\n")));
            let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
            for container in containers(pod) {
                let is_running = container.state.as_ref().is_some_and(|state| state.running.is_some());
                let previous = is_running && container.restart_count > 0;
                let which = LogParams { container: Some(container.name.clone()), previous, ..LogParams::default() };
                if let Ok(output) = api.logs(&name, &which).await {
                    text += &format!("==> pod {name}, container {}\n{output}", container.name);
                }
            }
        }
        let file = std::fs::File::options().create(true).append(true).open(log);
        file.and_then(|mut file| file.write_all(text.as_bytes())).cannot("write the target's log")
    }

    /// Deletes the workloads, and returns once no pod is left. While `kill` holds, containers get no say in it.
    pub async fn remove(&self, kind: &KindCluster, kill: impl Fn() -> bool) -> Result<()> {
        if kill() {
            // Killed before its pod is deleted, a container would be restarted; after, it would see SIGTERM first.
            signal(kind, &self.pods().await?, "SIGSTOP").await;
        }
        for Workload { home, name, .. } in &self.0 {
            api::unless_gone(home.delete(name, &DeleteParams::foreground()).await).api(format!("delete {name}"))?;
        }
        let began = Instant::now();
        while self.any_left().await? {
            if began.elapsed() > REMOVAL_PATIENCE {
                let waited = Period(REMOVAL_PATIENCE);
                return Err(Error::environment(format!("the target's pods were still there after {waited}")));
            }
            if kill() {
                let mut pods = self.pods().await?;
                pods.retain(|pod| pod.metadata.deletion_timestamp.is_some());
                signal(kind, &pods, "SIGKILL").await;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    async fn any_left(&self) -> Result<bool> {
        for Workload { home, name, .. } in &self.0 {
            if home.get_opt(name).await.api(format!("read {name}"))?.is_some() {
                return Ok(true);
            }
        }
        Ok(!self.pods().await?.is_empty())
    }
}

async fn signal(kind: &KindCluster, pods: &[Pod], signal: &str) {
    let running = pods.iter().flat_map(|pod| {
        let running = containers(pod).filter(|it| it.state.as_ref().is_some_and(|state| state.running.is_some()));
        running.filter_map(|container| node_of(pod).zip(container.container_id.as_deref()))
    });
    // It fails for a container that has just ended, which is as good.
    futures::future::join_all(Vec::from_iter(running).iter().map(|(node, id)| kind.signal(node, id, signal))).await;
}

pub(super) fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// Leaves out pods that are on their way out, and spare replicas for which there is no node.
pub(super) fn is_running_target(pod: &Pod) -> bool {
    node_of(pod).is_some() && pod.metadata.deletion_timestamp.is_none()
}

pub(crate) fn is_ready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// How one of its containers ended, if any has.
pub(super) fn crash_of(pod: &Pod) -> Option<Exit> {
    let mut states = containers(pod).flat_map(|container| container.last_state.iter().chain(&container.state));
    states.find_map(|state| Some(Exit { code: Some(state.terminated.as_ref()?.exit_code), signal: None }))
}

pub(super) fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten())
}

/// What keeps a pod from starting, such as an image that cannot be pulled.
pub(super) fn obstacle(pod: &Pod) -> Option<String> {
    let waiting = containers(pod).find_map(|container| container.state.clone()?.waiting);
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    match waiting {
        Some(waiting) => waiting.message.or(waiting.reason),
        None => conditions.find(|condition| condition.type_ == "PodScheduled")?.message.clone(),
    }
}
