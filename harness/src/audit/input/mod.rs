//! Saved objects, in files and folders. A file is read one object at a time, so its size does not matter.

mod buffer;
mod collector;
mod documents;
mod json;
mod lines;
mod replay;
mod yaml;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use self::collector::Collector;
use super::inventory::{Inventory, KindId};
use super::objects::{Reader, without_content};
use crate::model::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 32 << 30;
const MAX_DEPTH: usize = 100;
const HOW_TO_SAVE: &str = "save it with `kubectl get nodes -o json`, or `-o yaml`";
/// The files of a folder that are read.
const EXTENSIONS: [&str; 5] = ["json", "jsonl", "yaml", "yml", "kyaml"];

/// Files and folders; `-` stands for standard input.
pub(crate) fn read_files(paths: &[PathBuf], reader: &Reader) -> Result<Inventory> {
    let mut collector = Collector::new(reader);
    for path in paths {
        collector.is_in_folder = path.is_dir();
        if collector.is_in_folder {
            read_folder(path, &mut collector)?;
        } else {
            read_file(path, &mut collector).map_err(|error| error.into_error(path))?;
        }
        if collector.is_unfinished && Some(path) == paths.last() {
            return Err(BadInput::new("this is one page of a longer list", HOW_TO_SAVE).into_error(path));
        }
    }
    // kubectl also prints an empty list when it is refused.
    let inventory = collector.inventory;
    if inventory.of(KindId::Node).next().is_none() && inventory.all().all(|it| it.facts.claims.is_empty()) {
        let names: Vec<_> = paths.iter().map(|path| name_of(path)).collect();
        let help = if collector.is_in_folder {
            format!("in a folder, only files that end in .{} are read", EXTENSIONS.join(", ."))
        } else {
            format!("{HOW_TO_SAVE}, and check that kubectl succeeds")
        };
        return Err(Error::usage(format!("{}: there is no node in it", names.join(", "))).help(help));
    }
    Ok(inventory)
}

fn read_file(path: &Path, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    if path == Path::new("-") {
        return documents::read(&mut io::stdin().lock(), collector);
    }
    let file = File::open(path).map_err(|error| BadInput::unreadable(&error))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        let message = format!("the file is larger than {} GiB", MAX_FILE_BYTES >> 30);
        return Err(BadInput::new(message, "check the path, or audit the cluster itself"));
    }
    documents::read(&mut &file, collector)
}

/// Support bundles contain unrelated files, so a bad file is fatal only if it had relevant objects.
fn read_folder(folder: &Path, collector: &mut Collector<'_>) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| BadInput::unreadable(&error).into_error(folder))?;
    paths.sort();
    for path in paths {
        let extension = path.extension().unwrap_or_default();
        if path.is_dir() && !path.is_symlink() {
            read_folder(&path, collector)?;
        } else if path.is_file() && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
            let before = collector.objects;
            match read_file(&path, collector) {
                Err(error) if collector.objects > before => return Err(error.into_error(&path)),
                Err(error) => collector.inventory.bad_files.push(error.located(&path)),
                Ok(()) => {}
            }
        }
    }
    Ok(())
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() }
}

/// What is wrong with a file. It never quotes the file, which may hold secrets.
struct BadInput {
    line: Option<usize>,
    message: String,
    help: String,
}

impl BadInput {
    fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { line: None, message: message.into(), help: help.into() }
    }

    fn unreadable(error: &io::Error) -> Self {
        Self::new(format!("cannot read it: {error}"), "check the path")
    }

    fn syntax(language: &str, what: &str) -> Self {
        let help = "check the indentation, commas, brackets and quotes here and just before";
        Self::new(format!("not valid {language}: {what}"), help)
    }

    fn of_json(error: &serde_json::Error) -> Self {
        match without_content(error) {
            what if what.starts_with("invalid unicode") => Self::not_text(),
            what if error.is_data() => Self::new(what, HOW_TO_SAVE),
            what => Self::syntax("JSON", &what),
        }
    }

    fn not_text() -> Self {
        Self::new("this is not UTF-8 text", "save the file as UTF-8; unpack an archive first")
    }

    fn too_deep() -> Self {
        Self::new(format!("values are nested more than {MAX_DEPTH} deep"), HOW_TO_SAVE)
    }

    /// Sets the line number, unless a more precise one is set.
    fn on(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }

    fn located(&self, path: &Path) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}", name_of(path), self.message)
    }

    fn into_error(self, path: &Path) -> Error {
        Error::usage(self.located(path)).help(self.help)
    }
}
