//! A command that is run to its end, for its output.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::time::Duration;

use super::janitor::Group;
use super::{Exit, last_lines, quoted, start_failure};
use crate::host::machine::check_tmpdir;
use crate::model::error::{Context, Error, Result};

/// A one-shot command. A failure quotes the command line and the end of its output.
#[derive(Clone)]
pub(crate) struct Invocation {
    program: PathBuf,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    deadline: Duration,
}

impl Invocation {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), args: Vec::new(), env: Vec::new(), deadline: Duration::from_mins(2) }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Its standard output. Dropping the future kills the command.
    pub async fn read(self) -> Result<String> {
        let group = Group::new(None)?;
        let group_id = group.id();
        tokio::task::spawn_blocking(move || self.read_in(group_id)).await.cannot("wait for a command")?
    }

    /// Like [`Self::read`], outside async code.
    pub fn read_blocking(&self) -> Result<String> {
        self.read_in(Group::new(None)?.id())
    }

    fn read_in(&self, group: i32) -> Result<String> {
        // Files rather than pipes, which a daemon that the command leaves behind would hold open.
        let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
        let (stdout, stderr) = (scratch.path().join("stdout"), scratch.path().join("stderr"));
        let command = duct::cmd(self.program.as_os_str(), &self.args).before_spawn(move |command| {
            command.process_group(group);
            Ok(())
        });
        let command = self.env.iter().fold(command, |command, (name, value)| command.env(name, value));
        let running = command.stdin_null().stdout_path(&stdout).stderr_path(&stderr).unchecked().start();
        let running = running.map_err(|error| start_failure(&self.program, &error))?;

        let text = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        let ended = running.wait_timeout(self.deadline).cannot(format!("wait for `{self}`"))?;
        // Its output may have been cut short.
        check_tmpdir(1)?;
        let outcome = match ended {
            Some(output) if output.status.success() => return Ok(text(&stdout)),
            Some(output) => format!("ended with {}", Exit::from(output.status)),
            None => format!("did not end within {}", humantime::format_duration(self.deadline)),
        };
        let _ = running.kill();
        // Enough to reach past the stack trace that kubeadm puts after its message.
        let output = last_lines(&(text(&stdout) + &text(&stderr)), 60);
        Err(Error::environment(format!("`{self}` {outcome}\n{output}").trim_end()))
    }
}

impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&quoted(&self.program))?;
        self.args.iter().try_for_each(|arg| write!(f, " {}", quoted(arg)))
    }
}
