//! A target as pods in a kind cluster. The whole installation counts as one replica.

mod deployer;
mod workloads;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use tokio::sync::watch::{Receiver, Sender, channel};
use tokio_util::task::AbortOnDropHandle;

pub(in crate::runner) use self::deployer::Deployer;
pub(in crate::runner) use self::workloads::is_ready;
use self::workloads::{Workloads, crash_of, is_running_target};
use super::{Instance, Signal};
use crate::checker::PARKING_REFUSED;
use crate::cluster::mentions_parking;
use crate::error::{Error, Result};
use crate::process::{Exit, log_tail};
use crate::target::Package;

const LOOK_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Pods {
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
            return Err(Error::environment(PARKING_REFUSED));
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
