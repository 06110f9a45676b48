//! The cores, memory and disk space that are really available.

use std::fs;
use std::path::Path;

use crate::model::error::{Error, Result};

pub(crate) const MIB: u64 = 1 << 20;
/// A control plane and a target, with etcd's files in case `TMPDIR` is in memory.
const MEMORY_PER_CLUSTER: u64 = 512 * MIB;
/// With a worker, and the images of both nodes.
const MEMORY_PER_KIND_CLUSTER: u64 = 2048 * MIB;
/// A kubelet exits if it gets none, and many systems allow only 128.
const INOTIFY_PER_KIND_CLUSTER: usize = 48;

/// Scenarios mostly wait, so more of them than cores run well. std counts cores within the cgroup's quota.
pub(crate) fn default_jobs() -> usize {
    jobs_for(std::thread::available_parallelism().map_or(1, usize::from), available_memory(Path::new("/")))
}

fn jobs_for(cores: usize, memory: Option<u64>) -> usize {
    (cores * 6).min(memory.map_or(usize::MAX, |bytes| (bytes / MEMORY_PER_CLUSTER) as usize)).clamp(1, 12)
}

/// A kind cluster has kubelets, and all of a control plane. Elsewhere than on Linux it runs in a virtual machine of unknown
/// size.
pub(crate) fn default_kind_jobs() -> usize {
    let instances =
        fs::read_to_string("/proc/sys/fs/inotify/max_user_instances").ok().and_then(|it| it.trim().parse().ok());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    available_memory(Path::new("/")).zip(instances).map_or(2, |(memory, it)| kind_jobs_for(cores, memory, it))
}

fn kind_jobs_for(cores: usize, memory: u64, inotify_instances: usize) -> usize {
    let by_memory = (memory / MEMORY_PER_KIND_CLUSTER) as usize;
    (cores * 2).min(by_memory).min(inotify_instances / INOTIFY_PER_KIND_CLUSTER).clamp(1, 8)
}

/// True where the system does not tell.
pub(crate) fn memory_for_another_cluster() -> bool {
    available_memory(Path::new("/")).is_none_or(|bytes| bytes >= MEMORY_PER_CLUSTER)
}

/// The least that the machine, our cgroup or one above it has left. The page cache counts as free.
fn available_memory(root: &Path) -> Option<u64> {
    let number = |file: &Path, key: &str| -> Option<u64> {
        let text = fs::read_to_string(file).ok()?;
        text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
    };
    let mut left = Vec::from_iter(number(&root.join("proc/meminfo"), "MemAvailable:").map(|kib| kib << 10));
    for line in fs::read_to_string(root.join("proc/self/cgroup")).unwrap_or_default().lines() {
        let (mount, path, limits, usage, prefix) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => ("", path, &["memory.max", "memory.high"][..], "memory.current", ""),
            [_, "memory", path] => ("memory", path, &["memory.limit_in_bytes"][..], "memory.usage_in_bytes", "total_"),
            _ => continue,
        };
        // A container may have its own cgroup at the top of the mount, whatever the path says.
        for group in Path::new(path.trim_start_matches('/')).ancestors() {
            let read =
                |file: &str, key: &str| number(&root.join("sys/fs/cgroup").join(mount).join(group).join(file), key);
            let cache = ["active", "inactive"].map(|list| read("memory.stat", &format!("{prefix}{list}_file ")));
            let used = read(usage, "").unwrap_or(0).saturating_sub(cache.iter().flatten().sum());
            left.extend(limits.iter().filter_map(|limit| Some(read(limit, "")?.saturating_sub(used))));
        }
    }
    left.into_iter().min()
}

/// Fails if `TMPDIR` is short of inodes or of `needed` bytes. Programs seldom say so, as their logs are there too.
pub(crate) fn check_tmpdir(needed: u64) -> Result<()> {
    // A file system that keeps no count reports a total of 0.
    let is_full = nix::sys::statvfs::statvfs(&std::env::temp_dir()).is_ok_and(|disk| {
        let free = u128::from(disk.blocks_available()) * u128::from(disk.fragment_size());
        (disk.blocks() > 0 && free < needed.into()) || (disk.files() > 0 && disk.files_available() < 16)
    });
    if is_full {
        Err(with_tmpdir_help(Error::environment("there is not enough space for temporary files")))
    } else {
        Ok(())
    }
}

/// Adds the cure to an error that quotes ENOSPC or EDQUOT for a file in `TMPDIR`.
pub(crate) fn explain_full_tmpdir(error: Error) -> Error {
    let text = error.to_string().to_lowercase();
    let is_there = text.contains(&std::env::temp_dir().to_string_lossy().to_lowercase());
    let is_full = text.contains("no space left") || text.contains("quota exceeded");
    if is_there && is_full { with_tmpdir_help(error) } else { error }
}

fn with_tmpdir_help(error: Error) -> Error {
    error.help(format!(
        "{} is full, and each job needs 130 MiB there: free some space, lower --jobs, or set TMPDIR to another folder",
        std::env::temp_dir().display()
    ))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::no_limit("0::/a", &[("a/memory.max", "max")], 8)]
    #[case::v2_parent("0::/a/b", &[("a/memory.max", "2147483648"), ("a/memory.current", "1073741824")], 2)]
    #[case::v2_throttled("0::/", &[("memory.high", "1")], 1)]
    #[case::v1_container_with_page_cache("4:memory:/docker/a\n0::/", &[
        ("memory/memory.limit_in_bytes", "2147483648"),
        ("memory/memory.usage_in_bytes", "2147483648"),
        ("memory/memory.stat", "inactive_file 0\ntotal_inactive_file 1073741824\ntotal_active_file 536870912"),
    ], 3)]
    fn jobs_fit_the_tightest_limit(#[case] cgroup: &str, #[case] files: &[(&str, &str)], #[case] jobs: usize) {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            crate::host::files::write_text(&root.path().join(path), text).unwrap();
        };
        write("proc/meminfo", "MemTotal: 99999999 kB\nMemAvailable:  4194304 kB");
        write("proc/self/cgroup", cgroup);
        files.iter().for_each(|(name, text)| write(&format!("sys/fs/cgroup/{name}"), text));
        assert_eq!([64, 1].map(|cores| jobs_for(cores, available_memory(root.path()))), [jobs, jobs.min(6)]);
    }

    #[rstest]
    #[case::cores(2, 64, 1024, 4)]
    #[case::memory(16, 7, 1024, 3)]
    #[case::inotify(16, 64, 128, 2)]
    #[case::always_one(1, 1, 1, 1)]
    fn kind_jobs_fit_too(#[case] cores: usize, #[case] gib: u64, #[case] instances: usize, #[case] jobs: usize) {
        assert_eq!(kind_jobs_for(cores, gib << 30, instances), jobs);
    }

    #[test]
    fn a_failed_write_gets_the_cure_only_in_tmpdir() {
        let explained = |folder: &Path| {
            let error = format!("cannot write {}: {}", folder.display(), std::io::Error::from(nix::Error::ENOSPC));
            explain_full_tmpdir(Error::environment(error)).to_string().contains("set TMPDIR")
        };
        assert!(explained(&std::env::temp_dir()) && !explained(Path::new("out")));
    }
}
