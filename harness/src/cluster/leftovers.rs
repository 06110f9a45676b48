//! What earlier runs left on this machine.

use std::path::{Path, PathBuf};

use super::existing::{RECORD_PREFIX, Record};
use super::kind::{FAILED_BOOT, RECORD, Runtime};
use super::run_dir::{PREFIX, left_in, lock_root, runs_root};
use crate::model::error::{Context, Result};

/// A folder that no running harness uses, and whatever goes with it.
#[derive(Debug)]
pub(crate) struct Leftover {
    pub dir: PathBuf,
    pub what: &'static str,
}

pub(crate) fn find() -> Result<Vec<Leftover>> {
    find_in(&runs_root()?)
}

fn find_in(root: &Path) -> Result<Vec<Leftover>> {
    let _no_creation = lock_root(root)?;
    let entries = std::fs::read_dir(root).cannot(format!("read {}", root.display()))?.flatten();
    let leftovers = entries.filter_map(|entry| {
        let (name, dir) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        if name.starts_with(PREFIX) {
            return left_in(&dir).map(|what| Leftover { dir, what });
        }
        if name.starts_with(RECORD_PREFIX) && !matches!(Record::abandoned(&dir), Ok(None)) {
            return Some(Leftover { dir, what: "the nodes that a killed run made in an existing cluster" });
        }
        name.starts_with(FAILED_BOOT).then_some(Leftover { dir, what: "the logs of a failed boot" })
    });
    Ok(leftovers.collect())
}

impl Leftover {
    /// The janitors of kept processes end them within a second of the folder's removal.
    pub async fn remove(&self) -> Result<()> {
        if self.dir.is_file() {
            let Some(record) = Record::abandoned(&self.dir)? else { return Ok(()) };
            return record.settle().await;
        }
        let record = std::fs::read_to_string(self.dir.join(RECORD)).unwrap_or_default();
        if let Some((name, cluster)) = record.split_once(' ')
            && let Some(runtime) = Runtime::ALL.into_iter().find(|runtime| runtime.name() == name)
        {
            // Fails if the runtime is down. The record must then stay, for another try.
            runtime.list(cluster).read_blocking()?;
            drop(runtime.removal(cluster)?);
        }
        std::fs::remove_dir_all(&self.dir).cannot(format!("remove {}", self.dir.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::run_dir::RunDir;

    #[tokio::test]
    async fn only_what_no_harness_uses_is_removed() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let live = RunDir::create(root).unwrap();
        let between_turns = RunDir::share(root, "shared", std::process::id()).unwrap().path().to_owned();
        RunDir::create(root).unwrap().keep();
        for name in ["run-killed", "failed-boot-x", "unrelated"] {
            std::fs::create_dir(root.join(name)).unwrap();
        }

        let leftovers = find_in(root).unwrap();
        let mut found: Vec<_> = leftovers.iter().map(|leftover| leftover.what).collect();
        found.sort_unstable();
        assert_eq!(found, ["a kept cluster", "the cluster of a killed run", "the logs of a failed boot"]);

        for leftover in &leftovers {
            leftover.remove().await.unwrap();
        }
        assert!(find_in(root).unwrap().is_empty());
        assert!(live.path().exists() && between_turns.exists() && root.join("unrelated").exists());
    }
}
