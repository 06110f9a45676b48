//! How a replica is started and signalled, in whichever form the target is given.

#[cfg(feature = "image")]
mod container;
mod manual;
mod pods;
mod process;
mod running;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;

pub(crate) use self::manual::Manual;
pub(crate) use self::pods::{Deployer, is_ready};
use super::RunConfig;
use crate::host::process::Exit;
use crate::model::error::{Context, Result};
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
    /// Its main process, or that of each container, where this machine shows them.
    fn pids(&self) -> Vec<u32> {
        Vec::new()
    }

    /// Returns once the signal has been delivered. It does nothing to an instance that has ended.
    fn signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>>;

    /// Resolves once it has ended and its log is whole. An error means that the harness lost sight of it.
    fn exited(&self) -> BoxFuture<'_, Result<Exit>>;

    /// Resolves once it counts as ready, if it is one whose requests may never show that.
    fn settled(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
    }

    /// What a kubelet starts in its place, now that it has ended.
    fn successor(&self) -> Option<Arc<dyn Instance>> {
        None
    }

    /// Keeps it down, now that it has ended.
    fn forgo_successor(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// A token of its account, if its own ends with it.
    fn lasting_token(&self) -> Option<&str> {
        None
    }
}

/// Where one replica runs. Its files outlast its restarts.
#[derive(Clone, Copy)]
pub(crate) struct Home<'a> {
    pub config: &'a RunConfig,
    pub dir: &'a Path,
    pub kubeconfig: &'a Path,
    pub log: &'a Path,
    /// If the cluster was readied for the target to be installed in it.
    pub pod: Option<PodHome<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct PodHome<'a> {
    pub deployer: &'a Arc<Deployer>,
    pub replica: usize,
    /// Where its requests are to go.
    pub proxy: SocketAddr,
}

/// What can be done with the replicas that a launcher starts.
#[derive(Clone, Copy)]
pub(crate) struct LauncherAbilities {
    /// Each reaches the API server through the proxy, and is started and signalled by itself.
    pub proxied: bool,
    /// They run on the cluster's real nodes.
    pub needs_pods: bool,
}

impl LauncherAbilities {
    /// Why such replicas cannot meet this need, if so.
    pub fn lacks(self, need: Need) -> Option<String> {
        match need {
            Need::Proxy | Need::ApiServerRestart | Need::Signals | Need::Port | Need::Feature(Feature::Replicas)
                if !self.proxied =>
            {
                Some("the target runs in the cluster, where the proxy cannot see its requests".into())
            }
            Need::Port if self.needs_pods => Some("the target runs in pods, whose ports are out of reach".into()),
            _ => None,
        }
    }
}

/// Starts the replicas of one target.
pub(crate) trait Launcher: Send + Sync {
    /// By default, those of a program on this machine, in a container or not.
    fn abilities(&self) -> LauncherAbilities {
        LauncherAbilities { proxied: true, needs_pods: false }
    }

    /// Fetches the target's tools or image unless it has them, so that no scenario's clock runs meanwhile.
    fn fetch<'a>(&'a self, _: &'a RunConfig) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { Ok(()) })
    }

    /// Whether its pods need more nodes than a control plane. It is known once it has been fetched.
    fn needs_workers(&self) -> bool {
        false
    }

    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>>;

    /// The history is whole, and the replicas are about to be killed.
    fn end_scenario(&self) {}
}

pub(super) fn write_files(launch: &Launch, dir: &Path) -> Result<()> {
    std::fs::create_dir_all(dir).cannot(format_args!("make {}", dir.display()))?;
    launch.files.iter().try_for_each(|(name, content)| {
        std::fs::write(dir.join(name), content).cannot(format_args!("write the target's file {name}"))
    })
}

pub(super) fn launcher_for(target: &Target) -> Result<Arc<dyn Launcher>> {
    match target.image()? {
        None if target.file.is_running() => Ok(Arc::new(running::Running)),
        None if target.file.is_on_real_nodes => Ok(Arc::new(pods::Installations)),
        None if target.file.runs_in_cluster() => Ok(Arc::new(pods::Pods::default())),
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
