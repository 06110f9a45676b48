//! All that a program has started, in whichever group or session. Only Linux tells; elsewhere a tree has no members.

use std::fs;
use std::process::Command;

use nix::unistd::Pid;

/// Its members inherit a variable, by which they are known even after their parents have ended.
#[derive(Clone)]
pub(super) struct Tree {
    mark: String,
}

impl Tree {
    pub fn rooted_in(command: &mut Command) -> Self {
        let mark = format!("IPAMCHECK_TREE_{:032X}", rand::random::<u128>());
        command.env(&mark, "");
        Self { mark }
    }

    pub fn mark(&self) -> &str {
        &self.mark
    }

    /// Those that have not ended, unless they have cleared their environment.
    #[cfg(target_os = "linux")]
    pub fn marked(&self) -> Vec<Pid> {
        // The most that Linux lets a program have.
        let mut buffer = vec![0; 6 << 20];
        let processes = procfs::process::all_processes().into_iter().flatten().flatten();
        let is_marked = |variables: &[u8]| memchr::memmem::find(variables, self.mark.as_bytes()).is_some();
        let members = processes.filter(|it| environment(it, &mut buffer).is_some_and(is_marked));
        members.map(|it| Pid::from_raw(it.pid)).collect()
    }

    #[cfg(not(target_os = "linux"))]
    pub fn marked(&self) -> Vec<Pid> {
        Vec::new()
    }
}

/// It is taken in one read, which gives all or nothing: between two, an `exec` could cut it short.
#[cfg(target_os = "linux")]
fn environment<'a>(process: &procfs::process::Process, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    use std::io::Read;
    use std::time::{Duration, Instant};

    // Any process on the machine may hang in an `exec`, such as on a dead mount.
    const LONGEST_EXEC: Duration = Duration::from_secs(1);
    let began = Instant::now();
    while began.elapsed() < LONGEST_EXEC {
        let length = process.open_relative("environ").ok()?.read(buffer).ok()?;
        if length > 0 {
            return Some(&buffer[..length]);
        }
        // Zombies and kernel threads have no memory. A program has no code until its variables are in place.
        let layout = process.stat().ok().filter(|it| it.vsize > 0)?;
        if layout.startcode != 0 && layout.env_start == layout.env_end {
            break;
        }
        std::thread::yield_now();
    }
    None
}

/// A process, and those that it has started from its main thread, as a wrapper does.
pub(super) fn with_descendants(pid: u32) -> Vec<u32> {
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    let below = children.split_whitespace().filter_map(|child| child.parse().ok()).flat_map(with_descendants);
    std::iter::once(pid).chain(below).collect()
}
