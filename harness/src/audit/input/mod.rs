//! Saved objects, in files, archives and folders. A file is read one object at a time, so its size does not matter.

mod archives;
mod buffer;
mod collector;
mod complaints;
mod documents;
mod go_fields;
mod json;
mod lines;
mod replay;
mod yaml;

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use self::archives::Format;
use self::collector::Collector;
use super::inventory::{Inventory, KindId};
use super::objects::{Reader, without_content};
use crate::model::error::{Error, Result};

const MAX_FILE_BYTES: u64 = 32 << 30;
const MAX_DEPTH: usize = 100;
const HOW_TO_SAVE: &str = "save it with `kubectl get nodes -o json`, or `-o yaml`";
/// Among other files, these are always read, and any other but a log if it starts like an object or an archive.
const EXTENSIONS: [&str; 5] = ["json", "jsonl", "yaml", "yml", "kyaml"];

/// Files, archives and folders; `-` stands for standard input.
pub(crate) fn read_files(paths: &[PathBuf], reader: &Reader) -> Result<Inventory> {
    let mut collector = Collector::new(reader);
    for path in paths {
        let read = if path.is_dir() { read_folder } else { read_file };
        read(path, &mut collector).map_err(|error| error.into_error(path))?;
        if collector.is_unfinished && Some(path) == paths.last() {
            return Err(BadInput::new("this is one page of a longer list", HOW_TO_SAVE).into_error(path));
        }
    }
    let for_people = collector.for_people.take();
    let inventory = collector.finish();
    // kubectl also prints an empty list when it is refused.
    if !inventory.has_cluster() && (!inventory.has(KindId::Config) || inventory.is_incomplete) {
        let names: Vec<_> = paths.iter().map(|path| name_of(path)).collect();
        let message =
            format!("{}: there is no node in it, and no config of kubeadm, kind, k3s or Talos", names.join(", "));
        let help = match for_people.as_ref().or(inventory.skipped.first()) {
            Some(skipped) => format!("{skipped}; {HOW_TO_SAVE}"),
            None => format!("{HOW_TO_SAVE}, and check that kubectl succeeds"),
        };
        return Err(Error::usage(message).help(help));
    }
    Ok(inventory)
}

fn read_file(path: &Path, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    collector.unpacked = archives::Unpacked::default();
    if path == Path::new("-") {
        return read_stream(&mut io::stdin().lock(), path, collector);
    }
    let unreadable = |error| BadInput::new(format!("cannot read it: {error}"), "check the path");
    let mut file = File::open(path).map_err(unreadable)?;
    let metadata = file.metadata().map_err(unreadable)?;
    if metadata.len() > MAX_FILE_BYTES {
        return Err(too_large());
    }
    if metadata.is_file() {
        if Format::of(&head(&mut file)?) == Some(Format::Zip) {
            return archives::read_zip(&file, path, collector);
        }
        file.rewind().map_err(unreadable)?;
    }
    read_stream(&mut file, path, collector)
}

fn head(input: &mut dyn Read) -> Result<Vec<u8>, BadInput> {
    let mut head = Vec::with_capacity(512);
    input.take(512).read_to_end(&mut head).map_err(|error| BadInput::unreadable(&error))?;
    Ok(head)
}

fn read_stream(input: &mut dyn Read, path: &Path, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    let head = head(input)?;
    let mut whole = head.as_slice().chain(input);
    collector.file = name_of(path);
    match Format::of(&head) {
        Some(format) => archives::read(format, &mut BufReader::new(whole), path, collector),
        None if collector.is_among_others && !has_extension(path) && !documents::starts_with_object(&head) => {
            let form = documents::form_for_people(&head).map(|form| format!("{} is {form}", collector.file));
            collector.for_people = collector.for_people.take().or(form);
            Ok(())
        }
        None => documents::read(&mut whole, collector),
    }
}

fn read_folder(folder: &Path, collector: &mut Collector<'_>) -> Result<(), BadInput> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|it| Ok(it?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(|error| BadInput::unreadable(&error))?;
    paths.sort();
    for path in paths.iter().filter(|path| is_wanted(path) || path.is_dir()) {
        if path.is_dir() && !path.is_symlink() {
            read_among_others(path, collector, |collector| read_folder(path, collector))?;
        } else if path.is_file() {
            read_among_others(path, collector, |collector| read_file(path, collector))?;
        }
    }
    Ok(())
}

/// Bundles hold unrelated files, so a bad one is only noted. But a part of the nodes would mislead every check.
fn read_among_others(
    path: &Path,
    collector: &mut Collector<'_>,
    read: impl FnOnce(&mut Collector<'_>) -> Result<(), BadInput>,
) -> Result<(), BadInput> {
    let (objects, nodes) = (collector.objects, collector.nodes);
    let was_among_others = std::mem::replace(&mut collector.is_among_others, true);
    let result = read(collector);
    (collector.is_among_others, collector.is_unfinished) = (was_among_others, false);
    match result {
        Err(error) if collector.nodes > nodes => return Err(error.at(path)),
        Err(error) if error.is_fatal && collector.unpacked.is_open() => return Err(error.at(path)),
        Err(error) => {
            collector.inventory.is_incomplete |= collector.objects > objects;
            collector.inventory.skipped.push(error.located(path));
        }
        Ok(()) => {}
    }
    Ok(())
}

fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// A log can hold objects of any time, and an audit log is nothing else.
fn is_wanted(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    // macOS adds a `._NAME` for each file that it packs.
    !name.starts_with("._") && (has_extension(path) || !(name.contains(".log") || name.starts_with("logs.")))
}

fn too_large() -> BadInput {
    let message = format!("the file is larger than {} GiB, or unpacks to more", MAX_FILE_BYTES >> 30);
    BadInput::fatal(message, "check the path, or audit the cluster itself")
}

fn name_of(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string() }
}

/// What is wrong with a file. It never quotes the file, which may hold secrets.
struct BadInput {
    /// The file, if it lies in the folder or archive that was given.
    path: Option<PathBuf>,
    line: Option<usize>,
    /// Whether the rest of an archive cannot be read after it.
    is_fatal: bool,
    message: String,
    help: String,
}

impl BadInput {
    fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { path: None, line: None, is_fatal: false, message: message.into(), help: help.into() }
    }

    fn fatal(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { is_fatal: true, ..Self::new(message, help) }
    }

    fn unreadable(error: &io::Error) -> Self {
        Self::fatal(format!("cannot read it: {error}"), "check the path, and that the file is whole")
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
        Self::new("this is not UTF-8 text", "save the file as UTF-8; unpack an archive that is no tar, gzip, xz or zip")
    }

    fn too_deep() -> Self {
        Self::new(format!("values are nested more than {MAX_DEPTH} deep"), HOW_TO_SAVE)
    }

    /// Sets the line number, unless a more precise one is set.
    fn on(mut self, line: usize) -> Self {
        self.line.get_or_insert(line);
        self
    }

    /// Sets the file, unless one further in is set.
    fn at(mut self, path: &Path) -> Self {
        self.path.get_or_insert_with(|| path.into());
        self
    }

    fn located(&self, path: &Path) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}: {}", name_of(self.path.as_deref().unwrap_or(path)), self.message)
    }

    fn into_error(self, path: &Path) -> Error {
        Error::usage(self.located(path)).help(self.help)
    }
}
