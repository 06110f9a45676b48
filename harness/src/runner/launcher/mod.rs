//! How a replica is started and signalled, in whichever form the target is given.

#[cfg(feature = "image")]
mod container;
mod manual;
mod pods;
mod process;
mod running;

use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;

pub(crate) use self::manual::Manual;
pub(crate) use self::pods::{Deployer, is_ready};
use super::RunConfig;
use crate::host::process::Exit;
use crate::model::error::Result;
use crate::spec::scenario::Need;
use crate::spec::target::{Feature, Launch, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    Terminate,
    Kill,
    Pause,
    Resume,
}

/// A replica that has been started. Dropping it kills it.
pub(crate) trait Instance: Send + Sync {
    /// Its main process, if that is one of this machine.
    fn pid(&self) -> Option<u32>;

    /// Returns once the signal has been delivered. It does nothing to an instance that has ended.
    fn signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>>;

    /// Resolves once it has ended and its log is whole. An error means that the harness lost sight of it.
    fn exited(&self) -> BoxFuture<'_, Result<Exit>>;

    /// Resolves once it counts as ready, if it is one whose requests the proxy does not see.
    fn settled(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
    }
}

/// Where one replica runs. Its files outlast its restarts.
#[derive(Clone, Copy)]
pub(crate) struct Home<'a> {
    pub config: &'a RunConfig,
    pub dir: &'a Path,
    pub kubeconfig: &'a Path,
    pub log: &'a Path,
    /// What installs the target in this cluster, if the cluster was readied for that.
    pub deployer: Option<&'a Deployer>,
}

/// What can be done with the replicas that a launcher starts.
#[derive(Clone, Copy)]
pub(crate) struct LauncherAbilities {
    /// They reach the API server by the kubeconfig that they are given, and so through the proxy.
    pub proxied: bool,
    /// Each is started, signalled and paused by itself.
    pub single_replicas: bool,
    /// They run on the cluster's real nodes.
    pub needs_pods: bool,
}

impl LauncherAbilities {
    /// Why such replicas cannot meet this need, if so.
    pub fn lacks(self, need: Need) -> Option<String> {
        let is_met = match need {
            Need::Proxy | Need::ApiServerRestart => self.proxied,
            Need::Signals | Need::Feature(Feature::Replicas) => self.single_replicas,
            _ => true,
        };
        (!is_met).then(|| "the target runs in the cluster, where the proxy cannot see its requests".into())
    }
}

/// Starts the replicas of one target.
pub(crate) trait Launcher: Send + Sync {
    /// By default, those of a program on this machine, in a container or not.
    fn abilities(&self) -> LauncherAbilities {
        LauncherAbilities { proxied: true, single_replicas: true, needs_pods: false }
    }

    /// Fetches the target's tools or image unless it has them, so that no scenario's clock runs meanwhile.
    fn fetch<'a>(&'a self, _: &'a RunConfig) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>>;

    /// The history is whole, and the replicas are about to be killed.
    fn end_scenario(&self) {}
}

pub(super) fn launcher_for(target: &Target) -> Result<Arc<dyn Launcher>> {
    match target.image()? {
        None if target.file.is_running() => Ok(Arc::new(running::Running)),
        None if target.file.runs_in_cluster() => Ok(Arc::new(pods::Packages)),
        None => Ok(Arc::new(process::Processes::default())),
        #[cfg(feature = "image")]
        Some(image) => Ok(Arc::new(container::Containers::new(image))),
        #[cfg(not(feature = "image"))]
        Some(_) => {
            Err(crate::model::error::Error::usage("this build of ipamcheck cannot run a target that is an image")
                .help("turn its cargo feature `image` on"))
        }
    }
}
