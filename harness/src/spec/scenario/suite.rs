//! Finds scenarios: those built in, and those in a user's files and folders.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use include_dir::{Dir, include_dir};

use super::{Scenario, read_source};
use crate::model::catalogue::CATALOGUE;
use crate::model::error::{Error, Result};
use crate::spec::yaml::Source;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/scenarios");

const DEEPEST_FOLDER: usize = 32;

/// In the order of the catalogue.
pub(super) fn built_in() -> &'static [Scenario] {
    static SUITE: LazyLock<Vec<Scenario>> = LazyLock::new(|| {
        let files = FILES.dirs().flat_map(Dir::files).filter(|file| is_yaml(file.path()));
        let sources = files.map(|file| Source::decode(format!("scenarios/{}", file.path().display()), file.contents()));
        let mut suite = read_all(sources).expect("the built-in scenarios are valid");
        suite.sort_by_key(|each| (CATALOGUE.rank(each.profile()), each.verifies.first().cloned(), each.file.clone()));
        suite
    });
    &SUITE
}

pub(crate) fn load(paths: &[PathBuf]) -> Result<Vec<Scenario>> {
    let scenarios = read_all(files_under(paths)?.iter().map(|file| Source::read(file)))?;
    let is_used = |path: &Path| scenarios.iter().any(|scenario| is_within(Path::new(&scenario.file), path));
    match paths.iter().find(|path| !is_used(path)) {
        Some(path) => Err(Error::usage(format!("{}: there is no scenario here", path.display()))
            .help("a target file goes after --target")),
        None => Ok(scenarios),
    }
}

fn is_within(file: &Path, path: &Path) -> bool {
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    file.starts_with(path) || real(file).starts_with(real(path))
}

/// The files named, and the YAML and JSON files under the folders named, each once.
pub(crate) fn files_under(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        collect(path, 0, &mut files)?;
        if files.len() == before {
            let message = format!("{}: there is no .yaml, .yml or .json file in this folder", path.display());
            return Err(Error::usage(message).help("check the path"));
        }
    }
    let mut seen = std::collections::HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

fn collect(path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.extend((depth == 0 || is_yaml(path)).then(|| path.to_owned()));
        return Ok(());
    }
    let unreadable = |why: String| Error::usage(format!("{}: cannot read this folder: {why}", path.display()));
    if depth > DEEPEST_FOLDER {
        return Err(unreadable("it is nested too deep".into()).help("look for a symbolic link that loops"));
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
    let mut entries = entries.map_err(|error| unreadable(error.to_string()))?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_key(fs::DirEntry::file_name);
    entries.iter().try_for_each(|entry| collect(&entry.path(), depth + 1, files))
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|each| ending.eq_ignore_ascii_case(each)))
}

fn read_all(sources: impl Iterator<Item = Result<Source>>) -> Result<Vec<Scenario>> {
    let (mut scenarios, mut errors) = (Vec::new(), Vec::new());
    for source in sources {
        match source.and_then(|source| read_source(&source)) {
            Ok(more) => scenarios.extend(more),
            Err(error) => errors.push(error.to_string()),
        }
    }
    errors.extend(check_unique(&scenarios).err().map(|error| error.to_string()));
    if errors.is_empty() { Ok(scenarios) } else { Err(Error::usage(errors.join("\n"))) }
}

/// Names are the keys of reports and the names of folders.
pub(crate) fn check_unique(scenarios: &[Scenario]) -> Result<()> {
    let mut files = HashMap::new();
    for Scenario { name, file, .. } in scenarios {
        if let Some(other) = files.insert(name, file) {
            let message = format!("{file}: there is another scenario named `{name}`, in {other}");
            return Err(Error::usage(message).help("rename one of them"));
        }
    }
    Ok(())
}
