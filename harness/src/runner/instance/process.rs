//! Replicas as child processes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};

use super::{Home, Instance, Launcher, Signal};
use crate::binaries::{Notify, locate};
use crate::cluster::ClusterSpec;
use crate::error::{Context, Result};
use crate::process::{Child, Exit};
use crate::target::Launch;

pub(super) struct Processes {
    /// The target's `PATH`, with its tools in front.
    search_path: OsString,
}

impl Processes {
    pub async fn new(tools: &[String], spec: &ClusterSpec, notify: &Notify) -> Result<Self> {
        let mut folders = Vec::new();
        for tool in tools {
            let program = locate(tool, &spec.kubernetes, &spec.sources, notify).await?;
            folders.extend(program.parent().map(PathBuf::from));
        }
        folders.extend(std::env::var_os("PATH").iter().flat_map(std::env::split_paths));
        Ok(Self { search_path: std::env::join_paths(folders).cannot("set the target's PATH")? })
    }
}

impl Launcher for Processes {
    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>> {
        let mut words = launch.command.iter().chain(&launch.args);
        let mut command = Command::new(words.next().map_or("", String::as_str));
        command.args(words).env("PATH", &self.search_path).env("KUBECONFIG", home.kubeconfig);
        // The target must reach this cluster and no other, whatever the harness itself runs in or behind.
        for name in ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HTTPS_PROXY", "https_proxy"] {
            command.env_remove(name);
        }
        command.envs(&launch.env);
        ready(Child::spawn(command, home.log).map(|child| Arc::new(child) as _)).boxed()
    }
}

impl Instance for Child {
    fn pid(&self) -> Option<u32> {
        Some(self.id())
    }

    fn signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>> {
        match signal {
            Signal::Terminate => self.terminate(),
            Signal::Kill => self.kill(),
            Signal::Pause => self.pause(),
            Signal::Resume => self.resume(),
        }
        ready(Ok(())).boxed()
    }

    fn exited(&self) -> BoxFuture<'_, Result<Exit>> {
        Child::exited(self).map(Ok).boxed()
    }
}
