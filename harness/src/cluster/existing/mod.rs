//! The `existing` back end: a cluster of the user's, whose allocator is running already.

mod test_nodes;

use std::path::{Path, PathBuf};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub(super) use self::test_nodes::RECORD_PREFIX;
pub(crate) use self::test_nodes::{Record, TEST_NODE, TestNodes, mark_as_test_node};
use super::access::Access;
use super::api::ApiContext;
use super::run_dir::{RunDir, runs_root};
use super::{Cluster, ClusterAbilities, ClusterSpec, ControlPlane, Provider, kubeconfig};
use crate::checker::ClusterFacts;
use crate::host::binaries::Notify;
use crate::host::proxy::without_credentials;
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
        Ok(Self { kubeconfig, context, server: without_credentials(&server), disposable })
    }

    fn access(&self) -> Result<Access> {
        let config = kubeconfig::load(&self.kubeconfig, Some(&self.context))?;
        if without_credentials(&config.cluster_url.to_string()) != self.server {
            let (context, file, server) = (&self.context, self.kubeconfig.display(), &self.server);
            return Err(Error::environment(format!("context `{context}` of {file} no longer points to {server}")));
        }
        Access::from_config(config, self.kubeconfig.clone())
    }
}

pub(super) struct ExistingProvider;

impl Provider for ExistingProvider {
    fn abilities(&self) -> ClusterAbilities {
        ClusterAbilities { runs_service_cidr_controller: true, is_borrowed: true, ..Default::default() }
    }

    fn check(&self, spec: &ClusterSpec) -> Result<()> {
        chosen(spec).map(drop)
    }

    fn start<'a>(&self, spec: &'a ClusterSpec, _: &'a Notify) -> BoxFuture<'a, Result<Cluster>> {
        Box::pin(async {
            let existing = chosen(spec)?;
            let access = existing.access()?;
            let version = access.client.apiserver_version().await.api(format_args!("reach {}", existing.server))?;
            let facts = ClusterFacts { kubernetes: version.git_version.trim_start_matches('v').into(), etcd: None };
            let root = runs_root()?;
            let dir = RunDir::create(&root)?;
            let record = Record::create(&root, existing, &dir.id())?;
            Ok(Cluster { plane: Box::new(record), access, facts, service_ranges: Vec::new(), dir })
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
        Box::pin(async { Err(Error::unsupported("ipamcheck does not restart the API server of an existing cluster")) })
    }

    fn check_alive(&self) -> Result<()> {
        Ok(())
    }

    fn save_logs(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    fn record(&self) -> Option<&Record> {
        Some(self)
    }
}
