//! Installs a target's chart or manifests in one kind cluster.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, DynamicObject, ListParams};
use serde_json::Value;
use tokio::sync::Mutex;

use super::placement::{Program, Slot, allocator, place, program_of};
use super::workloads::{Workloads, is_running_target, node_of};
use super::{Helm, most_replicas};
use crate::cluster::api::{self, ApiContext, Discovery};
use crate::cluster::{Cluster, GROUPS, KindCluster, Relay};
use crate::host::pki::Issued;
use crate::model::error::{Error, Result};
use crate::model::selector::Labels;
use crate::runner::{RunConfig, install};
use crate::spec::target::{LocalImage, Package, Target};

/// The built-in kinds in which a program keeps its state.
const STORES: [&str; 3] = ["ConfigMap", "Secret", "Lease"];

pub(crate) struct Deployer {
    pub(super) kind: KindCluster,
    pub(super) discovery: Discovery,
    /// The API server's own, which is what pods trust.
    pub certificate: Issued,
    pub api_server: SocketAddr,
    helm: Option<Helm>,
    kubeconfig: PathBuf,
    kubernetes: String,
    nodes: Vec<(String, Labels)>,
    relays: HashMap<String, Arc<Relay>>,
    pods_made: AtomicU32,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What is installed, unless some of that has been removed since.
    package: Option<Package>,
    objects: Vec<Value>,
    /// Those of the manifests' objects.
    uids: HashSet<String>,
    /// The version in which each of the objects that a target could keep its state in was installed.
    versions: Vec<(Value, Option<String>)>,
    allocator: Option<Program>,
    /// The objects for made-up pools, by the number of replicas.
    samples: HashMap<usize, Vec<Value>>,
    tokens: HashMap<(String, String), String>,
}

impl Deployer {
    /// Loads the target's local images, if it runs in this cluster.
    pub async fn new(config: &RunConfig, cluster: &Cluster, discovery: &Discovery) -> Result<Option<Arc<Self>>> {
        let abilities = config.launcher.abilities();
        let Some(kind) = cluster.pod_host().filter(|_| abilities.needs_pods).cloned() else { return Ok(None) };
        for image in config.target.local_images()? {
            match image {
                LocalImage::Name(name) => kind.load_image(&name).await?,
                LocalImage::Archive(path) => kind.load_archive(path.as_ref()).await?,
                LocalImage::Pack { name, entrypoint } => kind.load_program(&name, &entrypoint).await?,
            }
        }
        let nodes = Api::<Node>::all(cluster.client()).list(&ListParams::default()).await.api("list kind's nodes")?;
        let nodes = Vec::from_iter(nodes.iter().map(|node| (node.name_any(), node.labels().clone())));
        let mut relays = HashMap::new();
        for (node, _) in nodes.iter().filter(|_| abilities.proxied) {
            relays.insert(node.clone(), Arc::new(Relay::start(cluster, &kind, node).await?));
        }
        Ok(Some(Arc::new(Self {
            helm: if config.target.file.chart.is_some() { Some(Helm::new(config, cluster.dir()).await?) } else { None },
            certificate: kind.api_server_certificate().await?,
            api_server: kind.in_cluster_api_address().await?,
            kubeconfig: cluster.access.kubeconfig.clone(),
            kubernetes: cluster.facts.kubernetes.clone(),
            discovery: discovery.clone(),
            // Another process may have had the cluster before.
            pods_made: rand::random::<u32>().into(),
            state: Mutex::default(),
            kind,
            nodes,
            relays,
        })))
    }

    async fn sample(&self, target: &Target, replicas: usize) -> Result<Vec<Value>> {
        let mut state = self.state.lock().await;
        if let Some(objects) = state.samples.get(&replicas) {
            return Ok(objects.clone());
        }
        let objects = match target.sample_package(replicas)? {
            Package::Objects(objects) => objects,
            Package::ChartValues(values) => self.helm()?.render(&values, &self.kubernetes).await?,
        };
        Ok(state.samples.entry(replicas).or_insert(objects).clone())
    }

    /// The package's namespaces and definitions, which pools need before the target starts.
    pub async fn definitions(&self, target: &Target) -> Result<Vec<Value>> {
        Ok(self.sample(target, 1).await?.into_iter().filter(api::is_definition).collect())
    }

    /// How many pods it has when its templates are told of this many replicas, and how many of those are like the first.
    pub async fn pod_count(&self, target: &Target, replicas: usize) -> Result<(usize, usize)> {
        let allocator = allocator(&self.sample(target, 1).await?, &self.sample(target, most_replicas(target)).await?);
        let slots = place(&self.sample(target, replicas).await?, allocator.as_ref(), &self.nodes);
        self.state.lock().await.allocator = allocator;
        Ok((slots.len(), slots.iter().filter(|it| program_of(&it.workload) == program_of(&slots[0].workload)).count()))
    }

    /// Whether it has the API server call a Service, and refuse the request if that fails.
    pub async fn needs_a_webhook(&self) -> bool {
        let state = self.state.lock().await;
        let mut webhooks = state.objects.iter().filter_map(|it| it["webhooks"].as_array()).flatten();
        webhooks.any(|it| it["clientConfig"]["service"].is_object() && it["failurePolicy"] != "Ignore")
    }

    /// The place of a replica. The package is installed first, unless it is already.
    pub(super) async fn slot(&self, package: &Package, replica: usize) -> Result<Slot> {
        if self.state.lock().await.package.as_ref() != Some(package) {
            self.install(package).await?;
        }
        let missing = || {
            Error::unsupported(match replica {
                0 => {
                    "the target has no Deployment, StatefulSet or DaemonSet with a pod that fits a node of this cluster"
                }
                _ => "the number of the target's pods changes with its pools",
            })
        };
        let state = self.state.lock().await;
        let slot = place(&state.objects, state.allocator.as_ref(), &self.nodes)
            .into_iter()
            .nth(replica)
            .ok_or_else(missing)?;
        if slot.workload["spec"]["volumeClaimTemplates"][0].is_object() {
            return Err(Error::unsupported("the target's pods claim volumes, which this cluster does not provision"));
        }
        Ok(slot)
    }

    pub(super) async fn install(&self, package: &Package) -> Result<()> {
        let mut state = self.state.lock().await;
        state.package = None;
        state.objects = match package {
            Package::Objects(objects) => {
                for object in objects {
                    let doing = format!("install the target's {} {}", object["kind"], api::name_of(object));
                    let applied = api::apply(&self.discovery.home_of(object).await?, object).await.api(doing)?;
                    state.uids.extend(applied.uid());
                }
                objects.clone()
            }
            Package::ChartValues(values) => self.helm()?.install(values, &self.kubeconfig).await?,
        };
        let mut versions = Vec::new();
        for object in state.objects.iter().filter(|it| STORES.iter().any(|kind| it["kind"] == *kind)) {
            versions.push((object.clone(), self.version_of(object).await?));
        }
        (state.package, state.versions) = (Some(package.clone()), versions);
        state.tokens.clear();
        Ok(())
    }

    async fn version_of(&self, object: &Value) -> Result<Option<String>> {
        let found = self.discovery.home_of(object).await?.get_opt(api::name_of(object)).await;
        Ok(found.api("read one of the target's objects")?.and_then(|it| it.resource_version()))
    }

    /// Removes those of the package's objects in which pools and blocks could reach the next scenario: all of custom kinds,
    /// and those that the target has written to. It tells how to know the others.
    pub async fn clean_up(&self) -> Result<impl Fn(&DynamicObject) -> bool + use<>> {
        let mut state = self.state.lock().await;
        let is_custom = |object: &Value| {
            let group = object["apiVersion"].as_str().and_then(|it| it.split_once('/')).unwrap_or_default().0;
            group.contains('.') && !group.ends_with(".k8s.io")
        };
        let mut spent = Vec::from_iter(state.objects.extract_if(.., |it| is_custom(it)));
        for (object, version) in state.versions.clone() {
            spent.extend((self.version_of(&object).await? != version).then_some(object));
        }
        for object in spent {
            state.package = None;
            api::purge(&self.discovery.home_of(&object).await?, api::name_of(&object)).await?;
        }
        let uids = state.uids.clone();
        Ok(move |object: &DynamicObject| {
            let mut managers = object.managed_fields().iter().filter_map(|it| it.manager.as_ref());
            object.uid().is_some_and(|uid| uids.contains(&uid)) || managers.any(|it| it.eq_ignore_ascii_case("helm"))
        })
    }

    pub(super) fn next_group(&self) -> u32 {
        GROUPS.start() + self.pods_made.fetch_add(1, Ordering::Relaxed) % (GROUPS.end() - GROUPS.start())
    }

    pub(super) fn relay(&self, node: &str) -> Result<Arc<Relay>> {
        self.relays.get(node).cloned().ok_or_else(|| Error::environment(format!("node {node} has no relay")))
    }

    /// A token of this account that is bound to no pod.
    pub(super) async fn token(&self, namespace: &str, account: &str) -> Result<String> {
        let (mut state, key) = (self.state.lock().await, (namespace.to_owned(), account.to_owned()));
        if let Some(token) = state.tokens.get(&key) {
            return Ok(token.clone());
        }
        let token = install::token(&self.discovery, namespace, account).await?;
        Ok(state.tokens.entry(key).or_insert(token).clone())
    }

    pub(super) async fn workloads(&self) -> Result<Workloads> {
        Workloads::among(&self.state.lock().await.objects, &self.discovery).await
    }

    /// Spares the next start the wait for a dead leader's Lease, which could not be told from being ready.
    pub(super) async fn expire_leases(&self) -> Result<()> {
        for lease in self.leases().await? {
            let leases =
                Api::<Lease>::namespaced(self.discovery.client.clone(), &lease.namespace().unwrap_or_default());
            api::unless_gone(leases.delete(&lease.name_any(), &DeleteParams::default()).await).api("delete a Lease")?;
        }
        Ok(())
    }

    pub async fn pods(&self) -> Result<Vec<Pod>> {
        self.workloads().await?.pods().await
    }

    /// The pod that holds one of the target's Leases, or its only pod. Several, if they go by one host name.
    pub async fn leaders(&self) -> Result<Vec<Pod>> {
        let mut pods = self.pods().await?;
        pods.retain(is_running_target);
        if pods.len() == 1 {
            return Ok(pods);
        }
        let holders: Vec<_> = self.leases().await?.into_iter().filter_map(|it| it.spec?.holder_identity).collect();
        Ok(named_by(&holders, pods))
    }

    /// All Leases but the cluster's own.
    async fn leases(&self) -> Result<Vec<Lease>> {
        let others = ListParams::default().labels("!apiserver.kubernetes.io/identity").fields(
            "metadata.namespace!=kube-node-lease,metadata.name!=kube-controller-manager,metadata.name!=kube-scheduler",
        );
        Ok(Api::all(self.discovery.client.clone()).list(&others).await.api("list Leases")?.items)
    }

    fn helm(&self) -> Result<&Helm> {
        self.helm.as_ref().ok_or_else(|| Error::usage("this cluster was readied for manifests, not for a chart"))
    }
}

/// A holder goes by its host name: the pod's or, on the host's network, the node's. One name may start another.
fn named_by(holders: &[String], mut pods: Vec<Pod>) -> Vec<Pod> {
    let match_length = |pod: &Pod| {
        let names = pod.metadata.name.as_deref().into_iter().chain(node_of(pod));
        names.filter(|name| holders.iter().any(|holder| holder.contains(name))).map(str::len).max()
    };
    let longest = pods.iter().filter_map(match_length).max();
    pods.retain(|pod| longest.is_some() && match_length(pod) == longest);
    pods
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case("pod-a_1f", &["pod-a"])]
    #[case("worker2_1f", &["pod-c"])]
    #[case("worker_1f", &["pod-a", "pod-b"])]
    #[case("elsewhere_1f", &[])]
    fn a_holder_is_any_pod_with_its_host_name(#[case] holder: &str, #[case] leaders: &[&str]) {
        let pods = [("pod-a", "worker"), ("pod-b", "worker"), ("pod-c", "worker2")]
            .map(|(name, node)| json!({"metadata": {"name": name}, "spec": {"nodeName": node, "containers": []}}));
        let found = named_by(&[holder.into()], serde_json::from_value(json!(pods)).unwrap());
        assert_eq!(Vec::from_iter(found.iter().map(Pod::name_any)), leaders);
    }
}
