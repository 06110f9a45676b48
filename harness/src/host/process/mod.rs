//! Other programs, run so that none outlives the harness, however it ends.

mod child;
mod invocation;
mod janitor;
mod port;
mod strangers;
#[cfg(test)]
mod tests;
mod tree;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

pub(crate) use child::{Child, Exit};
pub(crate) use invocation::Invocation;
pub(crate) use janitor::Cleanup;
pub(crate) use port::{Port, free_port};
pub(crate) use strangers::{client_of, is_alive};

use crate::model::error::Error;

/// Whether a thread of a process, or of one that it wraps, is running or waiting for a core, a disk or a debugger. Only
/// Linux tells; elsewhere none is.
pub(crate) fn is_busy(pid: u32) -> bool {
    let tasks = tree::with_descendants(pid).into_iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")));
    let threads = tasks.flatten().flatten();
    let mut stats = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("stat")).ok());
    stats.any(|stat| stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with(['R', 'D', 't'])))
}

/// The last `lines` lines of a log, or nothing if it cannot be read.
pub(crate) fn log_tail(path: &Path, lines: usize) -> String {
    const MOST_BYTES: u64 = 64 * 1024;
    let read_end = || -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_BYTES)))?;
        let mut end = Vec::new();
        file.take(MOST_BYTES).read_to_end(&mut end)?;
        Ok(end)
    };
    last_lines(&String::from_utf8_lossy(&read_end().unwrap_or_default()), lines)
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
