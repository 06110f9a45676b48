//! One life of one replica, in whichever form the target is given.

#[cfg(feature = "image")]
mod container;
mod pods;
mod process;

use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;

pub(super) use self::pods::{Deployer, is_ready};
use crate::binaries::Notify;
use crate::cluster::ClusterSpec;
use crate::error::Result;
use crate::process::Exit;
use crate::target::{Launch, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Signal {
    Terminate,
    Kill,
    Pause,
    Resume,
}

/// A replica that has been started. Dropping it kills it.
pub(super) trait Instance: Send + Sync {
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

/// The files of one replica, which outlast its restarts.
#[derive(Clone, Copy)]
pub(super) struct Home<'a> {
    pub dir: &'a Path,
    pub kubeconfig: &'a Path,
    pub log: &'a Path,
}

/// Starts the replicas of one target.
pub(super) trait Launcher: Send + Sync {
    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>>;
}

/// Fetches what the target needs, so that no scenario's clock runs meanwhile.
pub(super) async fn launcher(target: &Target, spec: &ClusterSpec, notify: &Notify) -> Result<Box<dyn Launcher>> {
    match target.image()? {
        None => Ok(Box::new(process::Processes::new(&target.file.tools, spec, notify).await?)),
        #[cfg(feature = "image")]
        Some(image) => Ok(Box::new(container::Containers::new(&image, spec.sources.offline, notify).await?)),
        #[cfg(not(feature = "image"))]
        Some(_) => Err(crate::Error::usage("this build of ipamcheck cannot run a target that is an image")
            .help("turn its cargo feature `image` on")),
    }
}
