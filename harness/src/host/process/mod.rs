//! Other programs, run so that none outlives the harness, however it ends.

mod child;
mod external;
mod invocation;
mod janitor;
mod port;
mod private_run;
#[cfg(test)]
mod tests;
mod tree;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use child::{Child, Exit};
pub(crate) use external::client_of;
pub(crate) use invocation::Invocation;
pub(crate) use janitor::Cleanup;
pub(crate) use port::{Port, free_port};
pub(crate) use private_run::{check_private_run, with_private_run};

use crate::model::error::Error;

/// Whether a thread of a process, or of one that it wraps, is running or waiting for a core, a disk or a debugger. Always
/// false outside Linux.
pub(crate) fn is_busy(pid: u32) -> bool {
    threads(pid).any(|thread| matches!(state(&thread), Some('R' | 'D' | 't')))
}

/// How long each of those threads has waited for a core in all.
pub(crate) fn run_queue_waits(pid: u32) -> impl Iterator<Item = (PathBuf, Duration)> {
    threads(pid).filter_map(|thread| schedule_of(&thread).map(|(_, waited)| (thread, waited)))
}

/// How long they have had a core or waited for one, which does not depend on the machine's load.
pub(crate) fn working_time(pid: u32) -> Duration {
    threads(pid).filter_map(|thread| schedule_of(&thread)).map(|(ran, waited)| ran + waited).sum()
}

fn schedule_of(thread: &Path) -> Option<(Duration, Duration)> {
    let text = std::fs::read_to_string(thread.join("schedstat")).ok()?;
    let mut times = text.split(' ').map_while(|it| it.parse().ok()).map(Duration::from_nanos);
    times.next().zip(times.next())
}

fn threads(pid: u32) -> impl Iterator<Item = PathBuf> {
    let tasks = tree::with_descendants(pid).into_iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")));
    tasks.flatten().flatten().map(|thread| thread.path())
}

/// The first process of a container, if this machine shows it.
pub(crate) fn process_of_container(id: &str) -> Option<u32> {
    let all = std::fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_inside = |pid: &u32| std::fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|it| it.contains(id));
    all.filter(|pid| !id.is_empty() && is_inside(pid)).max_by_key(|&pid| tree::with_descendants(pid).len())
}

/// Always true outside Linux.
pub(crate) fn is_alive(pid: u32) -> bool {
    !cfg!(target_os = "linux") || state(format!("/proc/{pid}").as_ref()).is_some_and(|state| state != 'Z')
}

fn state(task: &Path) -> Option<char> {
    String::from_utf8_lossy(&std::fs::read(task.join("stat")).ok()?).rsplit_once(") ")?.1.chars().next()
}

/// The last `lines` lines of a log, or nothing if it cannot be read.
pub(crate) fn log_tail(path: &Path, lines: usize) -> String {
    last_lines(&super::logs::read(path), lines)
}

fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<_> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// A word as a shell would need it, for commands that the user may paste.
pub(crate) fn quoted(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    shlex::try_quote(&word).map_or_else(|_| word.to_string(), Into::into)
}

fn start_failure(program: &Path, error: &io::Error) -> Error {
    let failure = Error::environment(format!("cannot start {}: {error}", program.display()));
    match error.kind() {
        io::ErrorKind::NotFound if program.is_file() => failure.help("install the interpreter or loader that it names"),
        io::ErrorKind::NotFound if program.components().count() > 1 => failure.help("build it, or correct its path"),
        io::ErrorKind::NotFound => failure.help("install it in a folder on PATH, or give its full path"),
        io::ErrorKind::PermissionDenied => failure.help(format!("make it executable: chmod +x {}", quoted(program))),
        _ => failure,
    }
}
