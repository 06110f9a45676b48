//! The folder that a command writes its results to. It never holds those of two runs.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{CASE_FILE, HISTORY_FILE, REPORTERS, Report, Stored};
use crate::checker::Verdict;
use crate::host::files::write_atomically;
use crate::host::logs::TIMES_FILE;
use crate::model::error::{Context, Error, Result};
use crate::spec::yaml::API_VERSION;

/// Exists from the first scenario until the report is written.
const UNFINISHED: &str = "unfinished";
const TO_RERUN: &str = "to-rerun.json";

/// An exclusive lock on an output folder.
pub(crate) struct OutFolder {
    path: PathBuf,
    /// Whether the folder was just created, and so is removed if it stays empty.
    is_new: bool,
    _lock: File,
}

/// The scenarios that failed or were inconclusive, and have not passed since.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToRerun {
    api_version: String,
    kind: String,
    target: String,
    scenarios: BTreeSet<String>,
}

impl OutFolder {
    /// Fails now if results could not be kept, or if another command is writing there.
    pub fn lock(path: &Path) -> Result<Self> {
        let is_new = !path.exists();
        let lock = fs::create_dir_all(path).and_then(|()| File::open(path)).map_err(|it| unwritable(path, &it))?;
        // Any other error means a file system without locks, which is no reason to refuse it.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::usage(format!("another ipamcheck is writing to {}", path.display()))
                .help("wait for it, or give --out another folder"));
        }
        tempfile::tempfile_in(path).map_err(|error| unwritable(path, &error))?;
        Ok(Self { path: path.into(), is_new, _lock: lock })
    }

    /// Locks the folder, and removes what an earlier run wrote there. The user's own files stay.
    pub fn claim(path: &Path) -> Result<Self> {
        let out = Self::lock(path)?;
        let remembered = Stored::read(path).map_or(Ok(()), |last| out.remember(&last.report));
        let compared = fs::read_dir(path.join("runs")).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_numbered = |run: &PathBuf| run.file_name().and_then(|it| it.to_str()?.parse::<u32>().ok()).is_some();
        let mut runs: Vec<_> = compared.filter(|run| is_numbered(run) && Stored::read(run).is_ok()).collect();
        runs.insert(0, path.into());
        runs.iter().try_for_each(|run| clear(run)).map_err(|error| unwritable(path, &error))?;
        runs[1..].iter().for_each(|run| drop(fs::remove_dir(run)));
        remembered.map(|()| out)
    }

    /// Marks the histories from now on as a part of a run, and not the whole of it.
    pub fn begin(&self) -> Result<()> {
        write_atomically(&self.path.join(UNFINISHED), |_| Ok(()))
    }

    pub fn finish(&self, report: &Report) -> Result<()> {
        report.write(&self.path)?;
        remove(&self.path.join(UNFINISHED)).cannot(format_args!("write to {}", self.path.display()))
    }

    pub fn is_unfinished(path: &Path) -> bool {
        path.join(UNFINISHED).exists()
    }

    /// The scenarios that `target` did not pass when it last ran them into this folder.
    pub fn to_rerun(&self, target: &str) -> BTreeSet<String> {
        let stored = fs::read(self.path.join(TO_RERUN)).ok().and_then(|it| serde_json::from_slice::<ToRerun>(&it).ok());
        stored.filter(|it| it.target == target).unwrap_or_default().scenarios
    }

    fn remember(&self, report: &Report) -> Result<()> {
        let target = report.target.name.clone();
        let mut scenarios = self.to_rerun(&target);
        for outcome in report.scenarios.iter().filter(|it| it.found_in.is_none()) {
            match outcome.verdict {
                Verdict::Skipped => {}
                Verdict::Failed | Verdict::Inconclusive if !outcome.is_known_failure() => {
                    scenarios.insert(outcome.name.clone());
                }
                _ => _ = scenarios.remove(&outcome.name),
            }
        }
        let list = ToRerun { api_version: API_VERSION.into(), kind: "ToRerun".into(), target, scenarios };
        write_atomically(&self.path.join(TO_RERUN), |file| Ok(serde_json::to_writer_pretty(file, &list)?))
    }
}

impl Drop for OutFolder {
    fn drop(&mut self) {
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::usage(format!("cannot write to {}: {error}; any report there is from an earlier run", path.display()))
        .help("give --out a folder that you can write to")
}

fn clear(run: &Path) -> io::Result<()> {
    let mut names = REPORTERS.iter().map(|(name, _)| *name).chain(["report.md", UNFINISHED]);
    names.try_for_each(|name| remove(&run.join(name)))?;
    clear_evidence(&run.join("scenarios")).map(drop)
}

/// Removes only files next to a history: with `--out .`, scenarios/ may hold the user's own. Returns whether there were
/// any.
fn clear_evidence(folder: &Path) -> io::Result<bool> {
    let has_history = folder.join(HISTORY_FILE).is_file();
    let mut had_evidence = has_history;
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            had_evidence |= clear_evidence(&entry.path())?;
        } else if has_history {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name == HISTORY_FILE || name == TIMES_FILE || name == CASE_FILE || name.ends_with(".log") {
                remove(&entry.path())?;
            }
        }
    }
    if had_evidence {
        // It fails if anything else is in it.
        let _ = fs::remove_dir(folder);
    }
    Ok(had_evidence)
}

fn remove(file: &Path) -> io::Result<()> {
    fs::remove_file(file).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
