//! A small shell process that cleans up when the harness cannot.
//!
//! Destructors do not run after SIGKILL or for statics, and Linux's parent-death signal fires when the spawning
//! *thread* ends. A pipe has neither flaw: the kernel closes it exactly when the harness is gone.

use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::tree::Tree;
use crate::model::error::{Context, Result};

const END_GROUP: &str = "kill -s KILL 0";
/// It looks until it finds only zombies, which have no `exe`, as a member may have forked since the last look.
const END_TREE: &str = r#"while :; do
    found=''
    for file in $(grep -lsF "$1" /proc/[0-9]*/limits); do
        process=${file%/*}
        [ ! -e "$process/exe" ] || found=yes
        kill -s KILL "${process##*/}"
    done
    [ -n "$found" ] || break
    sleep 1
done"#;

/// A shell command that runs when this is dropped or the harness dies, whichever comes first.
pub(crate) struct Cleanup {
    /// `None` only while being dropped.
    janitor: Option<std::process::Child>,
    pid: Pid,
    kept: AtomicBool,
}

impl Cleanup {
    /// `script` is shell source. It gets `arguments` as `$1`, `$2` and so on, so they need no quoting.
    pub fn new(script: &str, arguments: &[&OsStr]) -> Result<Self> {
        let mut janitor = Command::new("/bin/sh")
            .args(["-c", include_str!("janitor.sh"), "ipamcheck-janitor", script])
            .args(arguments)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .cannot("start /bin/sh")?;
        // Until it has answered, a signal to its group could still end it.
        if let Some(mut answer) = janitor.stdout.take() {
            answer.read_exact(&mut [0]).cannot("start /bin/sh")?;
        }
        let pid = Pid::from_raw(janitor.id().cast_signed());
        Ok(Self { pid, janitor: Some(janitor), kept: AtomicBool::new(false) })
    }

    /// Delays the script until `while_exists` has been removed, even if the harness has ended by then.
    pub fn keep(&self, while_exists: &Path) {
        self.kept.store(true, Ordering::Relaxed);
        self.tell("keep", while_exists.as_os_str());
    }

    /// Like [`Self::keep`], but for no longer than the process `owner` lives.
    pub fn hand_over(&self, while_exists: &Path, owner: u32) {
        self.tell("owner", owner.to_string().as_ref());
        self.keep(while_exists);
    }

    pub(super) fn is_kept(&self) -> bool {
        self.kept.load(Ordering::Relaxed)
    }

    fn tell(&self, key: &str, value: &OsStr) {
        if let Some(mut pipe) = self.janitor.as_ref().and_then(|janitor| janitor.stdin.as_ref()) {
            // This fails only if the janitor was killed with its group, and then nothing is left to do.
            let _ = pipe.write_all(&[key.as_bytes(), b"=", value.as_bytes(), b"\n"].concat());
        }
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let Some(mut janitor) = self.janitor.take() else { return };
        // `wait` closes the pipe first.
        if self.is_kept() {
            std::thread::spawn(move || janitor.wait());
        } else {
            let _ = janitor.wait();
        }
    }
}

/// A process group that is killed when this is dropped or the harness dies.
///
/// The janitor leads it and is not reaped before the drop, so the group's number cannot pass to another process.
pub(super) struct Group(pub Cleanup);

impl Group {
    /// It also ends the members of `tree`, which may have left the group.
    pub fn new(tree: Option<&Tree>) -> Result<Self> {
        match tree {
            Some(tree) => Cleanup::new(&format!("{END_TREE}; {END_GROUP}"), &[tree.mark.as_ref()]).map(Self),
            None => Cleanup::new(END_GROUP, &[]).map(Self),
        }
    }

    pub fn id(&self) -> i32 {
        self.0.pid.as_raw()
    }

    pub fn signal(&self, signal: Signal) {
        // An error means that every member has ended.
        let _ = killpg(self.0.pid, signal);
        if signal == Signal::SIGSTOP {
            let _ = kill(self.0.pid, Signal::SIGCONT);
        }
    }
}
