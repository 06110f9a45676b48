//! Replicas as child processes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use tokio::sync::OnceCell;

use super::{Home, Instance, Launcher, Signal};
use crate::host::binaries::locate;
use crate::host::process::{Child, Exit, check_private_run, with_private_run};
use crate::model::error::{Context, Result};
use crate::runner::RunConfig;
use crate::spec::target::Launch;

#[derive(Default)]
pub(super) struct Processes {
    search_path: OnceCell<OsString>,
    can_mount: OnceCell<()>,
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
        Box::pin(async {
            if config.target.file.private_run {
                self.can_mount.get_or_try_init(check_private_run).await?;
            }
            self.search_path(config).await.map(drop)
        })
    }

    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>> {
        Box::pin(async move {
            let wrapper = home.config.target.file.private_run.then(|| with_private_run(&home.dir.join(".run")));
            let own = launch.command.iter().chain(&launch.args).map(OsString::from);
            let mut words = wrapper.transpose()?.into_iter().flatten().chain(own);
            let mut command = Command::new(words.next().unwrap_or_default());
            command.args(words).env("PATH", self.search_path(home.config).await?).env("KUBECONFIG", home.kubeconfig);
            // The target must reach this cluster and no other, whatever the harness itself runs in or behind.
            for name in ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "HTTPS_PROXY", "https_proxy"] {
                command.env_remove(name);
            }
            command.envs(&launch.env);
            let file = home.dir.join(".stdin");
            let stdin = launch.stdin.as_ref().map(|text| fs::write(&file, text).and_then(|()| File::open(&file)));
            let stdin =
                stdin.transpose().cannot("write the target's standard input")?.map_or(Stdio::null(), Stdio::from);
            Ok(Arc::new(Child::spawn_reading(command, stdin, home.log)?) as _)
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
