//! A target as pods in a kind cluster. The whole installation counts as one replica.

mod deployer;
mod workloads;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio_util::task::AbortOnDropHandle;

pub(crate) use self::deployer::Deployer;
pub(crate) use self::workloads::is_ready;
use self::workloads::{Workloads, crash_of, is_running_target};
use super::{Home, Instance, Launcher, LauncherAbilities, Signal};
use crate::cluster::mentions_parking;
use crate::host::process::{Exit, log_tail};
use crate::model::error::{Error, Result};
use crate::runner::RunConfig;
use crate::spec::target::{Launch, Package};

const LOOK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Packages;

impl Launcher for Packages {
    fn abilities(&self) -> LauncherAbilities {
        LauncherAbilities { proxied: false, single_replicas: false, needs_pods: true }
    }

    /// Its images go into each cluster, as that is readied.
    fn fetch<'a>(&'a self, _: &'a RunConfig) -> BoxFuture<'a, Result<()>> {
        ready(Ok(())).boxed()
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
    progress: Receiver<Progress>,
    _life: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Progress {
    ready: bool,
    exit: Option<Result<Exit>>,
}

/// One installation, from its start to its removal.
struct Life {
    deployer: Deployer,
    log: PathBuf,
    stop: Receiver<Option<Signal>>,
    progress: Sender<Progress>,
}

impl Pods {
    fn start(deployer: Deployer, package: Package, log: PathBuf) -> Self {
        let (stop, stop_seen) = channel(None);
        let (report, progress) = channel(Progress::default());
        let life = Life { deployer, log, stop: stop_seen, progress: report };
        let task = tokio::spawn(async move {
            let exit = life.run(&package).await;
            life.progress.send_modify(|progress| progress.exit = Some(exit));
        });
        Self { stop, progress, _life: AbortOnDropHandle::new(task) }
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
        let mut progress = self.progress.clone();
        async move {
            let exit = progress.wait_for(|progress| progress.exit.is_some()).await.ok().and_then(|it| it.exit.clone());
            exit.unwrap_or_else(|| Err(Error::environment("lost sight of the target's pods")))
        }
        .boxed()
    }

    fn settled(&self) -> BoxFuture<'_, ()> {
        let mut progress = self.progress.clone();
        async move {
            if progress.wait_for(|progress| progress.ready).await.is_err() {
                std::future::pending::<()>().await;
            }
        }
        .boxed()
    }
}

impl Life {
    async fn run(&self, package: &Package) -> Result<Exit> {
        let workloads = self.deployer.install(package).await?;
        let crash = self.watch(&workloads).await?;
        workloads.append_logs(&self.log).await?;
        workloads.remove(&self.deployer.kind, || *self.stop.borrow() != Some(Signal::Terminate)).await?;
        self.deployer.expire_leases().await?;

        if crash.is_some() && !self.progress.borrow().ready && mentions_parking(&log_tail(&self.log, 5)) {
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
                self.progress.send_if_modified(|progress| !std::mem::replace(&mut progress.ready, true));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}
