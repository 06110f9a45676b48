//! All that a program has started, in whichever group or session. Linux only: elsewhere a tree has no members.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::is_alive;

/// Sets the mark, and becomes the program. Its standard output closes then, or gets the status of a failed `exec`.
const MARK_AND_EXEC: &str = r#"{ ulimit -S -x "$0" || ulimit -S -w "$0"; shopt -s execfail; } 2>/dev/null
trap 'echo $?' EXIT; { exec "$@"; } >&2"#;

/// Its members inherit a huge random limit on file locks, which Linux ignores and shows in `/proc/PID/limits`.
///
/// Unlike a variable, a descriptor or a parent, a limit survives `env -i`, `setsid` and a double fork.
#[derive(Clone)]
pub(super) struct Tree {
    pub mark: String,
}

impl Tree {
    pub fn new() -> Self {
        Self { mark: rand::random_range(1 << 60..i64::MAX).to_string() }
    }

    /// Starts `program` as the root of this tree, and fails as starting it directly would. A shell sets the limit, as
    /// `pre_exec` takes unsafe code.
    pub fn spawn(&self, program: &Command, group: i32, stdin: Stdio, log: File) -> io::Result<Child> {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", MARK_AND_EXEC, &self.mark]).process_group(group);
        shell.stdin(stdin).stdout(Stdio::piped()).stderr(log);
        let mut dropped_by_shells = Vec::new();
        for (name, value) in program.get_envs() {
            let is_identifier = name.as_encoded_bytes().iter().all(|&it| it.is_ascii_alphanumeric() || it == b'_');
            match value {
                Some(value) if is_identifier => _ = shell.env(name, value),
                Some(value) => dropped_by_shells.push([name, value].join("=".as_ref())),
                None => _ = shell.env_remove(name),
            }
        }
        shell.args(dropped_by_shells.first().map(|_| "/usr/bin/env")).args(dropped_by_shells);
        shell.arg(program.get_program()).args(program.get_args());
        program.get_current_dir().map(|dir| shell.current_dir(dir));

        let (mut process, mut status) = (shell.spawn()?, String::new());
        process.stdout.take().map(|mut pipe| pipe.read_to_string(&mut status));
        if status.is_empty() {
            return Ok(process);
        }
        process.wait()?;
        Err(if status.trim() == "127" { Errno::ENOENT } else { Errno::EACCES }.into())
    }

    /// Those that have not ended, and that we may signal.
    pub fn members(&self) -> Vec<Pid> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).map(Pid::from_raw);
        all.filter(|pid| fs::read_to_string(format!("/proc/{pid}/limits")).is_ok_and(|it| it.contains(&self.mark)))
            .filter(|&pid| is_alive(pid.as_raw().cast_unsigned()) && kill(pid, None).is_ok())
            .collect()
    }
}

/// A process, and those that it has started from its main thread, as a wrapper does.
pub(super) fn with_descendants(pid: u32) -> Vec<u32> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    let below = children.split_whitespace().filter_map(|child| child.parse().ok()).flat_map(with_descendants);
    std::iter::once(pid).chain(below).collect()
}
