//! Clusters that are ready for a target, kept for the next scenario.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::RunConfig;
use super::install::{Installation, await_garbage_collector, install, watching_for_other_allocators};
use super::launcher::Deployer;
use crate::cluster::api::Discovery;
use crate::cluster::{Backend, Cluster, ClusterSpec};
use crate::host::machine::memory_for_another_cluster;
use crate::model::error::Result;

/// One for the process, so that the tests of a binary share clusters. Their janitors stop them when it exits.
static IDLE: Mutex<Vec<PreparedCluster>> = Mutex::new(Vec::new());

/// The back end of each cluster, from its start until it is gone.
static LIVE: Mutex<Vec<Backend>> = Mutex::new(Vec::new());

/// A cluster's entry in that list.
struct Weight(Backend);

impl Weight {
    fn add(backend: Backend, most: usize) -> Option<Self> {
        let mut live = LIVE.lock().unwrap_or_else(PoisonError::into_inner);
        (live.iter().filter(|&&it| it == backend).count() < most).then(|| live.push(backend)).map(|()| Self(backend))
    }
}

impl Drop for Weight {
    fn drop(&mut self) {
        LIVE.lock().unwrap_or_else(PoisonError::into_inner).extract_if(.., |it| *it == self.0).next();
    }
}

/// A start fills a core. More at once would all be ready late, and no scenario could do its waiting meanwhile.
static STARTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*CORES));
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(2, usize::from));

/// How many clusters are being started or used.
static BUSY: AtomicUsize = AtomicUsize::new(0);
static LAST_STALL: Mutex<Option<Instant>> = Mutex::new(None);
/// For this long after a stall, a scenario begins only if there is a core for it alone.
const CALM: Duration = Duration::from_millis(500);

struct Busy;

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, Ordering::Relaxed);
    }
}

pub(super) fn note_starvation() {
    *LAST_STALL.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
}

enum Admission {
    Idle(Box<PreparedCluster>),
    /// With the core to start one on.
    Start(SemaphorePermit<'static>, Weight),
}

/// Waits until the machine can carry another scenario. Of heavy clusters, idle or not, it carries one for each job.
async fn admit(layout: &Layout, jobs: usize) -> (Busy, Admission) {
    let (backend, most) = (layout.spec.backend, if layout.spec.abilities().is_light { usize::MAX } else { jobs });
    loop {
        let (others, busy) = (BUSY.fetch_add(1, Ordering::Relaxed), Busy);
        let is_starved =
            LAST_STALL.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|at| at.elapsed() < CALM);
        if others < *CORES || !is_starved {
            if let Some(prepared) = idle().extract_if(.., |prepared| prepared.layout == *layout).next() {
                return (busy, Admission::Idle(Box::new(prepared)));
            }
            if let Ok(core) = STARTS.try_acquire() {
                let in_the_way = match Weight::add(backend, most) {
                    Some(weight) if others == 0 || memory_for_another_cluster() => {
                        return (busy, Admission::Start(core, weight));
                    }
                    Some(_) => idle().pop(),
                    None => idle().extract_if(.., |prepared| prepared.layout.spec.backend == backend).next(),
                };
                drop_aside(in_the_way).await;
            }
        }
        drop(busy);
        tokio::time::sleep(super::POLL).await;
    }
}

/// Stopping a cluster takes up to seconds, which the scenarios that share this task must not spend standing still.
pub(super) async fn drop_aside(it: impl Send + 'static) {
    let _ = tokio::task::spawn_blocking(move || drop(it)).await;
}

/// An empty cluster with a target's objects installed.
pub(crate) struct PreparedCluster {
    pub cluster: Cluster,
    pub discovery: Discovery,
    pub(super) installation: Installation,
    /// What starts a target that runs in the cluster.
    pub(super) deployer: Option<Arc<Deployer>>,
    layout: Layout,
    _weight: Weight,
    busy: Option<Busy>,
}

/// What must be the same for a cluster to be used again.
#[derive(PartialEq)]
struct Layout {
    spec: ClusterSpec,
    footprint: String,
}

impl PreparedCluster {
    pub async fn lease(config: &RunConfig, spec: ClusterSpec) -> Result<Self> {
        let target = &config.target;
        let layout = Layout { spec, footprint: target.footprint() };
        let (busy, core, _weight) = match admit(&layout, config.jobs.count()).await {
            (busy, Admission::Idle(prepared)) => return Ok(Self { busy: Some(busy), ..*prepared }),
            (busy, Admission::Start(core, weight)) => (Some(busy), core, weight),
        };
        let cluster = Cluster::start(&layout.spec, &config.notify).await?;
        drop(core);
        let discovery = Discovery::new(cluster.client());
        let deployer = Deployer::new(config, &cluster, &discovery).await?;
        let definitions = match &deployer {
            Some(deployer) => deployer.definitions(target).await?,
            None => Vec::new(),
        };
        let installation = match layout.spec.abilities().is_borrowed {
            true => Installation::default(),
            false => watching_for_other_allocators(&discovery, install(&discovery, target, definitions)).await?,
        };
        let prepared = Self { cluster, discovery, installation, deployer, layout, _weight, busy };
        prepared.provide_garbage_collector(config).await?;
        Ok(prepared)
    }

    /// Returns once owner references work, if the target asks for that.
    pub(super) async fn provide_garbage_collector(&self, config: &RunConfig) -> Result<()> {
        if config.target.file.garbage_collector {
            self.cluster.start_garbage_collector(&self.layout.spec, &config.notify).await?;
            await_garbage_collector(&self.discovery).await?;
        }
        Ok(())
    }

    pub fn token(&self) -> &str {
        &self.installation.token
    }

    /// Takes back a cluster that has been emptied.
    pub fn give_back(mut self) {
        let _held = self.busy.take();
        if self.layout.spec.kind.sharing.is_some() {
            self.cluster.pass_on();
        } else {
            idle().push(self);
        }
    }
}

fn idle() -> std::sync::MutexGuard<'static, Vec<PreparedCluster>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stops the idle clusters now, rather than just after the process has gone.
pub(crate) fn stop_idle_clusters() {
    let clusters = std::mem::take(&mut *idle());
    std::thread::scope(|scope| clusters.into_iter().for_each(|cluster| _ = scope.spawn(|| drop(cluster))));
}
