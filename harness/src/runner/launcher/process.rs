//! Replicas as child processes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use tokio::sync::OnceCell;

use super::{Home, Instance, Launcher, Signal};
use crate::host::binaries::locate;
use crate::host::process::{Child, Exit};
use crate::model::error::{Context, Result};
use crate::runner::RunConfig;
use crate::spec::target::Launch;

#[derive(Default)]
pub(super) struct Processes {
    search_path: OnceCell<OsString>,
}

impl Processes {
    /// The target's `PATH`, with its tools in front.
    async fn search_path(&self, RunConfig { target, spec, notify, .. }: &RunConfig) -> Result<&OsString> {
        let find = || async {
            let mut folders = Vec::new();
            for tool in &target.file.tools {
                let program = locate(tool, &spec.kubernetes, &spec.sources, notify).await?;
                folders.extend(program.parent().map(PathBuf::from));
            }
            folders.extend(std::env::var_os("PATH").iter().flat_map(std::env::split_paths));
            std::env::join_paths(folders).cannot("set the target's PATH")
        };
        self.search_path.get_or_try_init(find).await
    }
}

impl Launcher for Processes {
    fn fetch<'a>(&'a self, config: &'a RunConfig) -> BoxFuture<'a, Result<()>> {
        Box::pin(async { self.search_path(config).await.map(drop) })
    }

    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>> {
        Box::pin(async move {
            let mut words = launch.command.iter().chain(&launch.args);
            let mut command = Command::new(words.next().map_or("", String::as_str));
            command.args(words).env("PATH", self.search_path(home.config).await?).env("KUBECONFIG", home.kubeconfig);
            // The target must reach this cluster and no other, whatever the harness itself runs in or behind.
            for name in ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HTTPS_PROXY", "https_proxy"] {
                command.env_remove(name);
            }
            command.envs(&launch.env);
            Ok(Arc::new(Child::spawn(command, home.log)?) as _)
        })
    }
}

impl Instance for Child {
    fn pids(&self) -> Vec<u32> {
        vec![self.id()]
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
