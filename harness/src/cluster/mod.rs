//! Starts and stops control planes.

mod access;
pub(crate) mod api;
pub(crate) mod doctor;
mod existing;
mod kind;
pub(crate) mod kubeconfig;
pub(crate) mod leftovers;
mod local;
mod provider;
mod run_dir;
pub(crate) mod sanitize;
pub(crate) mod store;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

use self::access::Access;
pub(crate) use self::access::kubeconfig;
pub(crate) use self::existing::{Existing, TEST_NODE, TestNodes, mark_as_test_node};
pub(crate) use self::kind::{
    Arrival, GROUPS, KindCluster, KindOptions, REAL_NODE, RealNodes, Relay, Runtime, Sharing, mentions_parking,
};
use self::provider::ControlPlane;
pub(crate) use self::provider::{ClusterAbilities, Provider};
use self::run_dir::RunDir;
use crate::checker::ClusterFacts;
use crate::host::binaries::{Notify, Sources};
use crate::host::machine::explain_full_tmpdir;
use crate::host::process::quoted;
pub use crate::model::backend::Backend;
use crate::model::error::{Context, Result};

pub(crate) const DEFAULT_KUBERNETES: &str = "1.34";

/// The cluster that is asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ClusterSpec {
    pub backend: Backend,
    /// Such as `1.34` or `v1.34.3`.
    pub kubernetes: String,
    pub api_server_args: Vec<String>,
    /// Also run the controller that gives ServiceCIDRs their finalizer and status, as kind always does.
    pub service_cidr_controller: bool,
    pub sources: Sources,
    pub kind: KindOptions,
    pub existing: Option<Existing>,
}

impl ClusterSpec {
    pub fn provider(&self) -> &'static dyn Provider {
        match self.backend {
            Backend::Local => &local::LocalProvider,
            Backend::Kind => &kind::KindProvider,
            Backend::Existing => &existing::ExistingProvider,
        }
    }

    pub fn abilities(&self) -> ClusterAbilities {
        self.provider().abilities()
    }

    /// Fills in an empty version: the one that a target `needs`, or the provider's own, or the default.
    pub fn settle_version(&mut self, needs: Option<&str>) {
        if self.kubernetes.is_empty() {
            let known = needs.map(String::from).or_else(|| self.provider().version(self));
            self.kubernetes = known.unwrap_or(DEFAULT_KUBERNETES.into());
        }
    }
}

/// A running control plane. Dropping it stops it and removes its folder.
pub(crate) struct Cluster {
    // Fields drop in this order: the processes go before their folder.
    plane: Box<dyn ControlPlane>,
    pub access: Access,
    pub facts: ClusterFacts,
    /// The API server's `--service-cluster-ip-range`.
    pub service_ranges: Vec<String>,
    dir: RunDir,
}

/// A cluster that was left running.
pub(crate) struct Kept {
    pub kubeconfig: PathBuf,
    pub stop_command: String,
}

impl Cluster {
    pub async fn start(spec: &ClusterSpec, notify: &Notify) -> Result<Self> {
        spec.provider().start(spec, notify).await.map_err(explain_full_tmpdir)
    }

    /// An administrator's client, which never retries by itself.
    pub fn client(&self) -> kube::Client {
        self.access.client.clone()
    }

    /// A private scratch folder that goes with the cluster.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// Kills the API server, and returns once a new one is ready at the same address.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.plane.restart_api_server(&self.access).await
    }

    /// Copies etcd's files, as a snapshot of its disk would.
    pub async fn back_up(&self) -> Result<()> {
        self.plane.back_up().await
    }

    /// Starts etcd from that copy, and returns once a new API server is ready.
    pub async fn restore(&self) -> Result<()> {
        self.plane.restore(&self.access).await
    }

    /// It looks for new kinds only twice a minute, so start it after they are defined.
    pub async fn start_garbage_collector(&self, spec: &ClusterSpec, notify: &Notify) -> Result<()> {
        self.plane.start_garbage_collector(&self.access, spec, notify).await
    }

    /// Fails if `TMPDIR` is full, or with its panic and the end of its log if a part of the control plane has died.
    pub async fn check_alive(&self) -> Result<()> {
        // A dying server drops its connections before its exit is known, so wait for an answer or for the exit.
        const LONGEST_DEATH: Duration = Duration::from_secs(10);
        const PROMPT: Duration = Duration::from_secs(1);
        // Asking a container runtime takes longer than many a step.
        if self.pod_host().is_some()
            && matches!(tokio::time::timeout(PROMPT, self.access.get("/version")).await, Ok(Ok(_)))
        {
            return Ok(());
        }
        let answers = access::eventually("it answers", || self.plane.check_alive(), || self.access.get("/version"));
        let answered = tokio::time::timeout(LONGEST_DEATH, answers).await;
        answered.map_or_else(|_| self.plane.check_alive(), |answer| answer.map(drop))
    }

    /// Copies the control plane's logs into the folder `to`.
    pub fn save_logs(&self, to: &Path) -> Result<()> {
        std::fs::create_dir_all(to).cannot(format!("make {}", to.display()))?;
        self.plane.save_logs(to)
    }

    /// The control plane's processes, where they are the harness's children.
    pub fn process_ids(&self) -> Vec<u32> {
        self.plane.process_ids()
    }

    /// The kind cluster, which loads images and signals containers.
    pub fn pod_host(&self) -> Option<&KindCluster> {
        self.plane.pod_host()
    }

    /// The record of the test nodes in an existing cluster.
    pub fn record(&self) -> Option<&existing::Record> {
        self.plane.record()
    }

    /// Hands a shared cluster, which has been emptied, to the next process. One that is just dropped is booted anew.
    pub fn pass_on(self) {
        // Without the mark, the next process loses only time.
        let _ = self.dir.write(kind::REUSABLE, "");
    }

    /// Leaves the cluster running until its folder is removed.
    pub fn keep(self) -> Kept {
        self.plane.keep();
        self.dir.keep();
        Kept { kubeconfig: self.access.kubeconfig.clone(), stop_command: format!("rm -r {}", quoted(self.dir())) }
    }
}
