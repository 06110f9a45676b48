//! Replicas that the user starts and stops, as in a debugger. Each signal is a request to the user.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{Home, Instance, Launcher, Signal};
use crate::host::binaries::Notify;
use crate::host::process::{Exit, client_of, is_alive, quoted};
use crate::host::prompt;
use crate::model::error::{Context, Error, Result};
use crate::runner::RunConfig;
use crate::spec::target::Launch;

const GLANCE: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(crate) struct Manual {
    /// Leads to the scenario's files by a path that is the same in every run, for an IDE's launch settings.
    link: Mutex<Option<PathBuf>>,
    is_over: Arc<AtomicBool>,
}

struct ByHand {
    /// The port that its kubeconfig names, by which its process is found.
    port: u16,
    pid: OnceLock<u32>,
    is_paused: AtomicBool,
    is_over: Arc<AtomicBool>,
    stopped: CancellationToken,
    notify: Notify,
}

impl Launcher for Manual {
    fn start<'a>(&'a self, launch: &'a Launch, home: Home<'a>) -> BoxFuture<'a, Result<Arc<dyn Instance>>> {
        Box::pin(async move {
            let scratch = home.kubeconfig.parent().unwrap_or(home.dir);
            let link = self.link_to(scratch, &home.config.out)?;
            let steady = |text: &str| quoted(text.replace(&*scratch.to_string_lossy(), &link.to_string_lossy()));
            let kubeconfig = steady(&home.kubeconfig.to_string_lossy());
            let mut words = vec![format!("KUBECONFIG={kubeconfig}")];
            words.extend(launch.env.iter().map(|(name, value)| format!("{name}={}", steady(value))));
            for word in launch.command.iter().chain(&launch.args) {
                let RunConfig { target, spec, notify, .. } = home.config;
                let tool = match target.file.tools.contains(word) {
                    true => Some(crate::host::binaries::locate(word, &spec.kubernetes, &spec.sources, notify).await?),
                    false => None,
                };
                words.push(tool.map_or_else(|| steady(word), quoted));
            }
            let command = home.config.target.redact(&words.join(" "));
            let notify = home.config.notify.clone();
            notify(&format!(
                "Start the target now. ipamcheck waits for it.\n  kubeconfig: {kubeconfig}\n  command:    {command}"
            ));
            let (pid, is_paused, stopped) = Default::default();
            let (port, is_over) = (port_in(home.kubeconfig)?, self.is_over.clone());
            Ok(Arc::new(ByHand { port, pid, is_paused, is_over, stopped, notify }) as _)
        })
    }

    fn end_scenario(&self) {
        self.is_over.store(true, Relaxed);
        self.link.lock().unwrap_or_else(PoisonError::into_inner).take().map(std::fs::remove_file);
    }
}

impl Manual {
    fn link_to(&self, scratch: &Path, out: &Path) -> Result<PathBuf> {
        let link = std::path::absolute(out.join("debug")).cannot("use --out")?;
        if link.is_symlink() {
            let _ = std::fs::remove_file(&link);
        }
        std::os::unix::fs::symlink(scratch, &link).cannot(format!("make the link {}", link.display()))?;
        *self.link.lock().unwrap_or_else(PoisonError::into_inner) = Some(link.clone());
        Ok(link)
    }
}

fn port_in(kubeconfig: &Path) -> Result<u16> {
    let url = crate::cluster::kubeconfig::load(kubeconfig, None)?.cluster_url;
    url.port_u16().ok_or_else(|| Error::environment(format!("{url} has no port")))
}

impl ByHand {
    fn pid(&self) -> Option<u32> {
        self.pid.get().copied().or_else(|| client_of(self.port).map(|pid| *self.pid.get_or_init(|| pid)))
    }

    async fn ask(&self, request: &str) -> Result<()> {
        (self.notify)(&format!("{request}, then press Enter."));
        let no_terminal = || Error::environment("this step needs an answer, but standard input has ended");
        prompt::line().await.map(drop).ok_or_else(no_terminal)
    }

    async fn stop(&self, how: &str) -> Result<()> {
        match self.pid() {
            Some(pid) => {
                (self.notify)(&format!("Stop the target now (process {pid}). The scenario would send it {how}."));
                self.process_ends().await;
            }
            None => self.ask(&format!("Stop the target, as {how} would")).await?,
        }
        self.stopped.cancel();
        Ok(())
    }

    async fn process_ends(&self) {
        while self.pid().is_none_or(is_alive) {
            tokio::time::sleep(GLANCE).await;
        }
    }
}

impl Instance for ByHand {
    fn pids(&self) -> Vec<u32> {
        Vec::from_iter(self.pid())
    }

    fn signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            if self.is_over.load(Relaxed) && !self.stopped.is_cancelled() {
                (self.notify)("The scenario is over. The target is yours to stop.");
                self.stopped.cancel();
            }
            match signal {
                _ if self.stopped.is_cancelled() => Ok(()),
                Signal::Terminate => self.stop("SIGTERM").await,
                Signal::Kill => self.stop("SIGKILL").await,
                Signal::Pause if !self.is_paused.swap(true, Relaxed) => self.ask("Suspend the target").await,
                Signal::Resume if self.is_paused.swap(false, Relaxed) => self.ask("Let the target go on").await,
                Signal::Pause | Signal::Resume => Ok(()),
            }
        })
    }

    fn exited(&self) -> BoxFuture<'_, Result<Exit>> {
        Box::pin(async {
            self.stopped.run_until_cancelled(self.process_ends()).await;
            self.stopped.cancel();
            Ok(Exit::default())
        })
    }
}
