//! The `existing` back end: a cluster of the user's, whose allocator is running already.

mod guests;

use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub(super) use self::guests::RECORD_PREFIX;
pub(crate) use self::guests::{GUEST, Guests, Record, mark_as_guest};
use super::access::Access;
use super::api::ApiContext;
use super::run_dir::{RunDir, runs_root};
use super::{Cluster, ClusterAbilities, ClusterSpec, ControlPlane, Facts, KindCluster, Provider, kubeconfig};
use crate::host::binaries::{Notify, Program};
use crate::model::cidr::Family;
use crate::model::error::{Context, Error, Result};

/// A cluster that the user has named.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Existing {
    kubeconfig: PathBuf,
    pub context: String,
    /// Without any credentials.
    pub server: String,
    /// Its pools may be filled, which starves any real node that joins meanwhile.
    pub disposable: bool,
}

impl Existing {
    /// The file's current context is never taken: any tool may have changed it.
    pub fn named(path: &Path, context: Option<&str>, disposable: bool) -> Result<Self> {
        let names: Vec<_> = kubeconfig::read(path)?.contexts.into_iter().map(|it| it.name).collect();
        let context = match (context, names.as_slice()) {
            (Some(named), _) => named.to_owned(),
            (None, [only]) => only.clone(),
            (None, _) => {
                return Err(Error::usage(format!("{} has {} contexts", path.display(), names.len()))
                    .help(format!("name one with --context: {}", names.join(", "))));
            }
        };
        let server = kubeconfig::load(path, Some(&context))?.cluster_url.to_string();
        let kubeconfig = std::path::absolute(path).cannot(format!("use {}", path.display()))?;
        Ok(Self { kubeconfig, context, server: crate::host::proxy::without_credentials(&server), disposable })
    }

    fn access(&self) -> Result<Access> {
        let config = kubeconfig::load(&self.kubeconfig, Some(&self.context))?;
        if crate::host::proxy::without_credentials(&config.cluster_url.to_string()) != self.server {
            let (context, file) = (&self.context, self.kubeconfig.display());
            return Err(Error::environment(format!(
                "context `{context}` of {file} no longer leads to {}",
                self.server
            )));
        }
        Access::through(config, self.kubeconfig.clone())
    }
}

pub(super) struct ExistingProvider;

impl Provider for ExistingProvider {
    fn abilities(&self) -> ClusterAbilities {
        ClusterAbilities {
            runs_pods: false,
            side_by_side: false,
            runs_service_cidr_controller: true,
            is_borrowed: true,
            restores_etcd: false,
        }
    }

    fn programs(&self) -> &'static [Program] {
        &[]
    }

    fn check(&self, spec: &ClusterSpec) -> Result<()> {
        chosen(spec).map(drop)
    }

    fn version(&self, _: &ClusterSpec) -> Option<String> {
        None
    }

    fn has_nodes_in(&self, _: &ClusterSpec, _: Family) -> bool {
        false
    }

    fn start<'a>(&self, spec: &'a ClusterSpec, _: &'a Notify) -> BoxFuture<'a, Result<Cluster>> {
        Box::pin(async {
            let existing = chosen(spec)?;
            let access = existing.access()?;
            let version = access.client.apiserver_version().await.api(format_args!("reach {}", existing.server))?;
            let kubernetes_version = version.git_version.trim_start_matches('v').into();
            let facts = Facts { kubernetes_version, etcd_version: None, service_ranges: Vec::new() };
            let root = runs_root()?;
            let dir = RunDir::create(&root)?;
            let record = Record::create(&root, existing, &dir.id())?;
            Ok(Cluster { plane: Box::new(record), access, facts, dir })
        })
    }
}

fn chosen(spec: &ClusterSpec) -> Result<&Existing> {
    spec.existing.as_ref().ok_or_else(|| {
        Error::usage("the existing back end needs a cluster, and serves only `ipamcheck run`")
            .help("use `ipamcheck run --backend existing --kubeconfig FILE`")
    })
}

impl ControlPlane for Record {
    fn restart_api_server<'a>(&'a self, _: &'a Access) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Err(Error::unsupported("the cluster's API server is not ours to restart")) })
    }

    fn check_alive(&self) -> Result<()> {
        Ok(())
    }

    fn save_logs(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    fn process_ids(&self) -> Vec<u32> {
        Vec::new()
    }

    fn pod_host(&self) -> Option<&KindCluster> {
        None
    }

    fn keep(&self) {}

    fn record(&self) -> Option<&Record> {
        Some(self)
    }
}
