//! A long-running program with a log.

use std::fmt;
use std::fs::File;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::sync::watch;

use super::janitor::Group;
use super::start_failure;
use crate::error::{Context, Result};

/// How a process ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        Self { code: status.code(), signal: status.signal() }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.signal.map(|number| Signal::try_from(number).map_err(|_| number))) {
            (Some(code), _) => write!(f, "exit code {code}"),
            (None, Some(Ok(signal))) => write!(f, "signal {signal}"),
            (None, Some(Err(number))) => write!(f, "signal {number}"),
            (None, None) => f.write_str("an unknown status"),
        }
    }
}

/// A running program. Dropping it kills the program and all that it started.
pub(crate) struct Child {
    id: u32,
    group: Arc<Group>,
    exit: watch::Receiver<Option<Exit>>,
    reaper: Option<JoinHandle<()>>,
}

impl Child {
    /// Starts `command` with no input, and appends all its output to `log`.
    pub fn spawn(mut command: Command, log: &Path) -> Result<Self> {
        let open_log =
            || File::options().create(true).append(true).open(log).cannot(format!("write {}", log.display()));
        let group = Arc::new(Group::new()?);
        command.process_group(group.id()).stdin(Stdio::null()).stdout(open_log()?).stderr(open_log()?);
        let mut process = command.spawn().map_err(|error| start_failure(command.get_program().as_ref(), &error))?;
        let id = process.id();
        group.follow(Some(id));

        let (report, exit) = watch::channel(None);
        let followed_by = Arc::downgrade(&group);
        let reaper = std::thread::Builder::new().spawn(move || {
            let status = process.wait();
            if let Some(group) = followed_by.upgrade() {
                group.follow(None);
            }
            report.send_replace(Some(status.map(Exit::from).unwrap_or_default()));
        });
        Ok(Self { id, group, exit, reaper: Some(reaper.cannot("start a thread")?) })
    }

    pub fn id(&self) -> u32 {
        self.id
    }

    /// Resolves once the program has ended.
    pub fn exited(&self) -> impl Future<Output = Exit> + Send + use<> {
        let mut exit = self.exit.clone();
        async move { exit.wait_for(Option::is_some).await.ok().and_then(|exit| *exit).unwrap_or_default() }
    }

    /// How the program ended, if it has.
    pub fn exit(&self) -> Option<Exit> {
        *self.exit.borrow()
    }

    pub fn terminate(&self) {
        self.signal(Signal::SIGTERM);
    }

    pub fn kill(&self) {
        self.signal(Signal::SIGKILL);
    }

    pub fn pause(&self) {
        self.signal(Signal::SIGSTOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Lets the program outlive this value and the harness, until `while_exists` is removed.
    pub fn keep(&self, while_exists: &Path) {
        self.group.keep(while_exists);
    }

    fn signal(&self, signal: Signal) {
        if self.exit().is_none() {
            // Reaches the program if it has left for a group of its own, and fails otherwise.
            let _ = killpg(Pid::from_raw(self.id.cast_signed()), signal);
        }
        self.group.signal(signal);
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.group.is_kept() {
            return;
        }
        self.kill();
        // Its ports and files are free only once it has been reaped.
        if let Some(reaper) = self.reaper.take() {
            let _ = reaper.join();
        }
    }
}
