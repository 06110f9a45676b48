//! Clusters that are ready for a target, kept for the next scenario.

use std::sync::{Mutex, PoisonError};

use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, ListParams};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::api::{self, ApiContext, Kinds, Objects};
use super::install::{Installation, install, watching_for_other_allocators};
use super::instance::Deployer;
use super::{CONCURRENT_REQUESTS, Rig};
use crate::cluster::{Backend, Cluster, ClusterSpec, REAL_NODE};
use crate::error::Result;

/// One for the process, so that the tests of a binary share clusters. Their janitors stop them when it exits.
static IDLE: Mutex<Vec<Site>> = Mutex::new(Vec::new());

/// A kind cluster takes a machine to itself, so the tests of a process have one at a time.
static KIND_TURN: Semaphore = Semaphore::const_new(1);

/// An empty cluster with a target's objects installed.
pub(crate) struct Site {
    pub cluster: Cluster,
    pub kinds: Kinds,
    pub(super) installation: Installation,
    /// What starts a target that runs in the cluster.
    pub(super) deployer: Option<Deployer>,
    layout: Layout,
    turn: Option<SemaphorePermit<'static>>,
}

/// What must be the same for a cluster to be used again.
#[derive(PartialEq)]
struct Layout {
    spec: ClusterSpec,
    footprint: String,
}

impl Site {
    pub async fn lease(rig: &Rig, spec: ClusterSpec) -> Result<Self> {
        let target = &rig.target;
        let layout = Layout { spec, footprint: target.footprint() };
        let turn = if layout.spec.backend == Backend::Kind { KIND_TURN.acquire().await.ok() } else { None };
        let fitting = idle().extract_if(.., |site| site.layout == layout).next();
        if let Some(site) = fitting {
            return Ok(Self { turn, ..site });
        }
        if turn.is_some() {
            idle().retain(|site| site.layout.spec.backend != Backend::Kind);
        }
        let cluster = Cluster::start(&layout.spec, &rig.notify).await?;
        let kinds = Kinds::new(cluster.client());
        let deployer = Deployer::new(rig, &cluster, &kinds).await?;
        let definitions = match &deployer {
            Some(deployer) => deployer.definitions(&target.sample_package()?).await?,
            None => Vec::new(),
        };
        let installation = watching_for_other_allocators(&kinds, install(&kinds, target, definitions)).await?;
        Ok(Self { cluster, kinds, installation, deployer, layout, turn })
    }

    pub fn token(&self) -> &str {
        &self.installation.token
    }

    /// Takes back a cluster that has been emptied.
    pub fn give_back(mut self) {
        let _turn = self.turn.take();
        if self.layout.spec.kind.sharing.is_some() {
            self.cluster.pass_on();
        } else {
            idle().push(self);
        }
    }

    /// Deletes the chosen objects, whatever holds them, except those that were installed.
    pub async fn clear(&self, objects: &Objects, chosen: impl Fn(&DynamicObject) -> bool) -> Result<()> {
        let all = objects.list(&ListParams::default()).await.api("list what a scenario left")?.items;
        let installed =
            |object: &DynamicObject| object.metadata.uid.iter().any(|uid| self.installation.uids.contains(uid));
        let names: Vec<String> = all
            .into_iter()
            .filter(|object| chosen(object) && !installed(object))
            .filter_map(|it| it.metadata.name)
            .collect();
        let purge = |name: String| async move { api::purge(objects, &name).await };
        stream::iter(names).map(purge).buffer_unordered(CONCURRENT_REQUESTS).try_collect().await
    }

    pub async fn clear_nodes(&self) -> Result<()> {
        let nodes = self.kinds.nodes();
        let bare = ListParams::default().labels(&format!("!{REAL_NODE}"));
        nodes.delete_collection(&DeleteParams::default(), &bare).await.api("delete the nodes")?;
        self.clear(&nodes, |node| !node.labels().contains_key(REAL_NODE)).await
    }
}

fn idle() -> std::sync::MutexGuard<'static, Vec<Site>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stops the idle clusters now, rather than just after the process has gone.
pub(crate) fn stop_idle_clusters() {
    idle().clear();
}
