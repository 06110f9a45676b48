//! A run's folder, read back.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use super::{REPORT_FILE, Report};
use crate::host::files::write_atomically;
use crate::model::error::{Context, Error, Result};
use crate::spec::yaml::{API_VERSION, Source};

pub(crate) struct Stored {
    pub folder: PathBuf,
    pub report: Report,
}

impl Stored {
    /// `path` is a run's folder, or the report in it.
    pub fn read(path: &Path) -> Result<Self> {
        let file = if path.is_dir() { path.join(REPORT_FILE) } else { path.to_owned() };
        let bad = |what: String| {
            Error::usage(format!("{}: {what}", file.display())).help("give a folder that `ipamcheck run --out` wrote")
        };
        let bytes = fs::read(&file).map_err(|error| bad(format!("cannot read it: {error}")))?;
        let source = Source::decode(file.display().to_string(), &bytes)?;
        let not_a_report = |error: serde_json::Error| {
            bad(format!("{}: {error}", if error.is_eof() { "the report is truncated" } else { "this is not a report" }))
        };
        let header: serde_json::Value = serde_json::from_str(source.text()).map_err(not_a_report)?;
        if header["apiVersion"] != API_VERSION || header["kind"] != "Report" {
            let (kind, version) = (&header["kind"], &header["apiVersion"]);
            return Err(bad(format!("its kind is {kind} of {version}, where Report of {API_VERSION} is needed")));
        }
        let mut report: Report = serde_json::from_str(source.text()).map_err(not_a_report)?;
        let folder = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned();
        for outcome in &mut report.scenarios {
            let is_inside = |path: &str| Path::new(path).components().all(|it| matches!(it, Component::Normal(_)));
            if outcome.folder.as_deref().is_some_and(|path| path.is_empty() || !is_inside(path)) {
                return Err(bad(format!("the folder of {} is not inside the report's", outcome.name)));
            }
            outcome.out.clone_from(&folder);
        }
        Ok(Self { folder, report })
    }

    /// Copies the histories and logs into another report's folder.
    pub fn copy_evidence(&self, out: &Path) -> Result<()> {
        let mut folders = self.report.scenarios.iter().filter_map(|outcome| outcome.folder.as_ref());
        folders.try_for_each(|folder| copy_folder(&self.folder.join(folder), &out.join(folder)))
    }

    /// Refuses to write over the run at `input`, which claiming `out` would remove.
    pub fn check_apart(input: &Path, out: &Path) -> Result<()> {
        let holds = |out: PathBuf, input: PathBuf| {
            let folder = if input.is_dir() { &input } else { input.parent().unwrap_or(&input) };
            folder == out || folder.starts_with(out.join("runs"))
        };
        if out.canonicalize().is_ok_and(|out| input.canonicalize().is_ok_and(|input| holds(out, input))) {
            return Err(Error::usage(format!("--out {} is also an input", out.display())).help("give another folder"));
        }
        Ok(())
    }
}

/// Skips symlinks, which could expose files outside the run.
fn copy_folder(from: &Path, to: &Path) -> Result<()> {
    let entries = fs::read_dir(from).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(|error| {
        Error::usage(format!("{}: cannot read it: {error}", from.display()))
            .help("keep a run's whole folder, with scenarios/ beside report.json")
    })?;
    for entry in entries {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        let kind = entry.file_type().cannot(format_args!("read {}", from.display()))?;
        if kind.is_dir() {
            copy_folder(&from, &to)?;
        } else if kind.is_file() {
            let mut original = fs::File::open(&from).cannot(format_args!("read {}", from.display()))?;
            write_atomically(&to, |copy| io::copy(&mut original, copy).map(drop))?;
        }
    }
    Ok(())
}
