//! A target as pods in a kind cluster. The whole installation counts as one replica.

mod deployer;
mod workloads;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, ready};
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::deployer::Deployer;
pub(crate) use self::workloads::is_ready;
use self::workloads::{Workloads, crash_of, is_running_target};
use super::{Home, Instance, Launcher, LauncherAbilities, Signal};
use crate::cluster::mentions_parking;
use crate::host::process::{Exit, log_tail};
use crate::model::error::{Error, Result};
use crate::spec::target::{Launch, Package};

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// It fetches nothing: its images go into each cluster, as that is readied.
pub(super) struct Packages;

impl Launcher for Packages {
    fn abilities(&self) -> LauncherAbilities {
        LauncherAbilities { proxied: false, single_replicas: false, needs_pods: true }
    }

    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>> {
        let misfit =
            || Error::usage("a chart or manifests cannot take over a cluster that was made for another target");
        let parts = home.deployer.cloned().zip(launch.package.clone()).ok_or_else(misfit);
        ready(parts.map(|(deployer, package)| Arc::new(Pods::start(deployer, package, home.log.into())) as _)).boxed()
    }
}

struct Pods {
    /// How it has been asked to stop, if it has.
    stop: Sender<Option<Signal>>,
    ready: CancellationToken,
    life: Shared<BoxFuture<'static, Result<Exit>>>,
}

/// One installation, from its start to its removal.
struct Life {
    deployer: Deployer,
    log: PathBuf,
    stop: Receiver<Option<Signal>>,
    /// Cancelled once the target counts as started.
    ready: CancellationToken,
}

impl Pods {
    fn start(deployer: Deployer, package: Package, log: PathBuf) -> Self {
        let ((stop, stop_seen), ready) = (channel(None), CancellationToken::new());
        let life = Life { deployer, log, stop: stop_seen, ready: ready.clone() };
        let task = AbortOnDropHandle::new(tokio::spawn(async move { life.run(&package).await }));
        let life =
            task.map(|ended| ended.unwrap_or_else(|_| Err(Error::environment("lost sight of the target's pods"))));
        Self { stop, ready, life: life.boxed().shared() }
    }
}

impl Instance for Pods {
    fn pid(&self) -> Option<u32> {
        None
    }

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
        let workloads = self.deployer.install(package).await?;
        let crash = self.watch(&workloads).await?;
        workloads.append_logs(&self.deployer.discovery.client, &self.log).await?;
        workloads.remove(&self.deployer.kind, || *self.stop.borrow() != Some(Signal::Terminate)).await?;
        self.deployer.expire_leases().await?;

        if crash.is_some() && !self.ready.is_cancelled() && mentions_parking(&log_tail(&self.log, 5)) {
            return Err(Error::unsupported(
                "the target refuses to start while the cluster's own nodes hold blocks outside its pools",
            ));
        }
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
            } else if last_unready.elapsed() >= self.deployer.settle {
                self.ready.cancel();
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
