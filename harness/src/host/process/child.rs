//! A long-running program with a log.

use std::fmt;
use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid};
use tokio::sync::watch;

use super::janitor::Group;
use super::start_failure;
use super::tree::Tree;
use crate::model::error::{Context, Result};

/// How often the rest of a tree is looked for, once its root has ended.
const TREE_POLL: Duration = Duration::from_millis(50);

/// How a process ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl Exit {
    /// Engines report a death by signal as shells do.
    pub fn of_container(status: i64) -> Self {
        match i32::try_from(status).ok() {
            Some(status @ 129..=192) => Self { code: None, signal: Some(status - 128) },
            code => Self { code, signal: None },
        }
    }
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
    group: Group,
    tree: Tree,
    stop: Arc<StopSignals>,
    exit: watch::Receiver<Option<Exit>>,
    reaper: Option<JoinHandle<()>>,
}

/// A wrapper may end before the program that it started: on a signal that both got, or by design.
fn await_rest_of(tree: &Tree, root: Exit, stop: &StopSignals) {
    let is_awaited = root.code == Some(0) || stop.terminated.get().or(stop.killed.get()).is_some();
    while is_awaited && let members @ [_, ..] = &tree.members()[..] {
        // A member may have forked just as the others were killed.
        members.iter().filter(|_| stop.killed.get().is_some()).for_each(|&pid| _ = kill(pid, Signal::SIGKILL));
        std::thread::sleep(TREE_POLL);
    }
}

#[derive(Default)]
struct StopSignals {
    terminated: OnceLock<()>,
    killed: OnceLock<()>,
}

impl Child {
    /// Starts `command` with no input, and appends all its output to `log`.
    pub fn spawn(command: Command, log: &Path) -> Result<Self> {
        Self::spawn_reading(command, Stdio::null(), log)
    }

    pub fn spawn_reading(command: Command, stdin: Stdio, log: &Path) -> Result<Self> {
        let log = File::options().create(true).append(true).open(log).cannot(format!("write {}", log.display()))?;
        let (tree, stop) = (Tree::new(), Arc::new(StopSignals::default()));
        let group = Group::new(Some(&tree))?;
        let started = tree.spawn(&command, group.id(), stdin, log);
        let mut process = started.map_err(|error| start_failure(command.get_program().as_ref(), &error))?;
        let (id, (report, exit)) = (process.id(), watch::channel(None));
        let (rest, sent) = (tree.clone(), stop.clone());
        let reaper = std::thread::Builder::new().spawn(move || {
            let exit = process.wait().map(Exit::from).unwrap_or_default();
            await_rest_of(&rest, exit, &sent);
            report.send_replace(Some(exit));
        });
        Ok(Self { id, group, tree, stop, exit, reaper: Some(reaper.cannot("start a thread")?) })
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
        self.stop.terminated.get_or_init(|| ());
        self.signal(Signal::SIGTERM);
    }

    pub fn kill(&self) {
        self.stop.killed.get_or_init(|| ());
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
        self.group.0.keep(while_exists);
    }

    /// Each process gets it once, as many programs exit at once on a second SIGTERM.
    fn signal(&self, signal: Signal) {
        let mut members = self.tree.members();
        // Where `/proc` shows no limits, the program itself may still have left the group.
        if !Path::new("/proc/self/limits").exists() && self.exit().is_none() {
            members.push(Pid::from_raw(self.id.cast_signed()));
        }
        self.group.signal(signal);
        let has_left = |pid: &Pid| getpgid(Some(*pid)).is_ok_and(|group| group.as_raw() != self.group.id());
        members.into_iter().filter(has_left).for_each(|pid| _ = kill(pid, signal));
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        if self.group.0.is_kept() {
            return;
        }
        self.kill();
        // Its ports and files are free only once it has been reaped.
        self.reaper.take().map(JoinHandle::join);
    }
}
