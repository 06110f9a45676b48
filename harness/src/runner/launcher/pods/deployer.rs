//! Installs a target's chart or manifests in one kind cluster.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams};
use serde_json::Value;

use super::workloads::{Workloads, is_running_target, node_of};
use crate::cluster::api::{self, ApiContext, Discovery};
use crate::cluster::{Cluster, KindCluster};
use crate::host::binaries::locate;
use crate::host::process::Invocation;
use crate::model::error::{Context, Error, Result};
use crate::runner::RunConfig;
use crate::spec::target::{LocalImage, Package, manifest};
use crate::spec::yaml::Source;

#[derive(Clone)]
pub(crate) struct Deployer {
    pub(super) kind: KindCluster,
    /// How long its pods must have been Ready before the target counts as started.
    pub(super) settle: Duration,
    pub(super) discovery: Discovery,
    helm: Option<Helm>,
    installed: Arc<Mutex<Workloads>>,
}

#[derive(Clone)]
struct Helm {
    /// The program, pointed at the cluster and the namespace.
    command: Invocation,
    release: String,
    namespace: String,
    chart: PathBuf,
    values_file: PathBuf,
}

impl Deployer {
    /// Loads the target's local images, if it runs in this cluster.
    pub async fn new(config: &RunConfig, cluster: &Cluster, discovery: &Discovery) -> Result<Option<Self>> {
        let target = &config.target;
        let Some(kind) = cluster.pod_host().filter(|_| config.launcher.abilities().needs_pods).cloned() else {
            return Ok(None);
        };
        for image in target.local_images()? {
            match image {
                LocalImage::Name(name) => kind.load_image(&name).await?,
                LocalImage::Archive(path) => kind.load_archive(path.as_ref()).await?,
                LocalImage::Pack { name, entrypoint } => kind.load_program(&name, &entrypoint).await?,
            }
        }
        let mut helm = None;
        if let Some(chart) = &target.file.chart {
            let program = locate("helm", &config.spec.kubernetes, &config.spec.sources, &config.notify).await?;
            let command = Invocation::new(program).arg("--kubeconfig").arg(&cluster.access.kubeconfig);
            helm = Some(Helm {
                // The context is named because HELM_KUBECONTEXT may name another.
                command: command.args(["--kube-context=ipamcheck", "--namespace", &chart.namespace]),
                release: target.name().into(),
                namespace: chart.namespace.clone(),
                chart: target.locate_chart(chart, cluster.dir())?,
                values_file: cluster.dir().join("values.json"),
            });
        }
        let (discovery, settle) = (discovery.clone(), target.file.quiet());
        Ok(Some(Self { kind, settle, discovery, helm, installed: Arc::default() }))
    }

    /// The package's namespaces and definitions, which pools need before the target starts.
    pub async fn definitions(&self, package: &Package) -> Result<Vec<Value>> {
        let mut objects = match package {
            Package::Objects(objects) => objects.clone(),
            Package::ChartValues(values) => {
                let version = self.discovery.client.apiserver_version().await.api("read the cluster's version")?;
                let render = self.helm()?.with_chart("template", values)?;
                read_objects(render.args(["--include-crds", "--kube-version", &version.git_version])).await?
            }
        };
        objects.retain(api::is_definition);
        Ok(objects)
    }

    pub(super) async fn install(&self, package: &Package) -> Result<Workloads> {
        let workloads = match package {
            Package::Objects(objects) => {
                for object in objects {
                    let doing = format!("install the target's {} {}", object["kind"], api::name_of(object));
                    api::apply(&self.discovery.home_of(object).await?, object).await.api(doing)?;
                }
                Workloads::among(objects, "default", &self.discovery).await?
            }
            Package::ChartValues(values) => {
                let helm = self.helm()?;
                let flags = ["--install", "--create-namespace", "--take-ownership", "--history-max=2"];
                helm.with_chart("upgrade", values)?.args(flags).deadline(Duration::from_mins(6)).read().await?;
                let objects = read_objects(helm.command.clone().args(["get", "manifest", &helm.release])).await?;
                Workloads::among(&objects, &helm.namespace, &self.discovery).await?
            }
        };
        *self.installed.lock().unwrap_or_else(PoisonError::into_inner) = workloads.clone();
        Ok(workloads)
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
        let installed = self.installed.lock().unwrap_or_else(PoisonError::into_inner).clone();
        installed.pods().await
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

impl Helm {
    fn with_chart(&self, subcommand: &str, values: &Value) -> Result<Invocation> {
        std::fs::write(&self.values_file, values.to_string()).cannot("write the chart's values")?;
        let command = self.command.clone().args([subcommand, &self.release]).arg(&self.chart);
        Ok(command.arg("--values").arg(&self.values_file))
    }
}

async fn read_objects(command: Invocation) -> Result<Vec<Value>> {
    manifest(&Source::new("the chart's output", &command.read().await?))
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
