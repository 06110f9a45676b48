//! A target in a cluster with real nodes, where Kubernetes' own controllers make its pods and nothing comes between them
//! and the API server. The whole installation counts as one replica.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, ready};
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::workloads::{LOOK_EVERY, Workloads, crash_of, is_ready, is_running_target};
use super::{Deployer, parts};
use crate::host::process::Exit;
use crate::model::error::{Error, Result};
use crate::runner::launcher::{Home, Instance, Launcher, LauncherAbilities, PodHome, Signal};
use crate::spec::target::{Launch, Package};

/// It fetches nothing: its images go into each cluster, as that is readied.
pub(crate) struct Installations;

impl Launcher for Installations {
    fn abilities(&self) -> LauncherAbilities {
        LauncherAbilities { proxied: false, needs_pods: true }
    }

    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>> {
        let start =
            |(place, package): (PodHome<'_>, _)| Arc::new(Installation::start(place.deployer, package, home)) as _;
        ready(parts(launch, home).map(start)).boxed()
    }
}

struct Installation {
    /// How it has been asked to stop, if it has.
    stop: Sender<Option<Signal>>,
    ready: CancellationToken,
    life: Shared<BoxFuture<'static, Result<Exit>>>,
}

/// One installation, from its start to its removal.
struct Life {
    deployer: Arc<Deployer>,
    /// How long its pods must have been Ready before the target counts as started.
    settle: Duration,
    log: PathBuf,
    stop: Receiver<Option<Signal>>,
    /// Cancelled once the target counts as started.
    ready: CancellationToken,
}

impl Installation {
    fn start(deployer: &Arc<Deployer>, package: &Package, home: Home<'_>) -> Self {
        let (deployer, package, settle) = (deployer.clone(), package.clone(), home.config.target.file.quiet());
        let ((stop, stop_seen), ready) = (channel(None), CancellationToken::new());
        let life = Life { deployer, settle, log: home.log.into(), stop: stop_seen, ready: ready.clone() };
        let task = AbortOnDropHandle::new(tokio::spawn(async move { life.run(&package).await }));
        let life =
            task.map(|ended| ended.unwrap_or_else(|_| Err(Error::environment("lost sight of the target's pods"))));
        Self { stop, ready, life: life.boxed().shared() }
    }
}

impl Instance for Installation {
    fn signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>> {
        if matches!(signal, Signal::Terminate | Signal::Kill) {
            self.stop.send_replace(Some(signal));
        }
        ready(Ok(())).boxed()
    }

    fn exited(&self) -> BoxFuture<'_, Result<Exit>> {
        self.life.clone().boxed()
    }

    fn settled(&self) -> BoxFuture<'_, ()> {
        self.ready.cancelled().boxed()
    }
}

impl Life {
    async fn run(&self, package: &Package) -> Result<Exit> {
        self.deployer.install(package).await?;
        let workloads = self.deployer.workloads().await?;
        let crash = self.watch(&workloads).await?;
        workloads.append_logs(&self.deployer.discovery.client, &self.log).await?;
        workloads.remove(&self.deployer.kind, || *self.stop.borrow() != Some(Signal::Terminate)).await?;
        self.deployer.expire_leases().await?;
        Ok(crash.unwrap_or_default())
    }

    /// Returns when a container ends by itself, with its exit, or when the target is asked to stop.
    async fn watch(&self, workloads: &Workloads) -> Result<Option<Exit>> {
        let mut last_unready = Instant::now();
        loop {
            let is_stopping = self.stop.borrow().is_some();
            let mut pods = workloads.pods().await?;
            pods.retain(is_running_target);
            let crash = pods.iter().find_map(crash_of);
            if crash.is_some() || is_stopping {
                return Ok(crash);
            }
            // A probe does not prove that the nodes have been listed, so the target also gets a quiet period.
            if pods.is_empty() || !pods.iter().all(is_ready) {
                last_unready = Instant::now();
            } else if last_unready.elapsed() >= self.settle {
                self.ready.cancel();
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
