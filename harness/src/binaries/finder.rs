//! The order in which places are tried.

use std::path::{Path, PathBuf};

use super::cache::Cache;
use super::download::{self, Mirrors};
use super::program::{Binary, Wanted};
use super::{Notify, Sources, conda, env_path, path_folders};
use crate::error::{Context, Error, Result};

/// Every place where a program may be, read from the environment once.
pub(super) struct Finder {
    pub sources: Sources,
    pub envtest_assets: Option<PathBuf>,
    pub cache: Cache,
    pub path: Vec<PathBuf>,
    pub mirrors: Mirrors,
}

impl Finder {
    pub fn from_env(sources: Sources) -> Result<Self> {
        Ok(Self {
            sources,
            envtest_assets: env_path("KUBEBUILDER_ASSETS"),
            cache: Cache::from_env()?,
            path: path_folders(),
            mirrors: Mirrors::from_env(),
        })
    }

    pub fn find_or_fetch(&self, wanted: Wanted, notify: &Notify) -> Result<Binary> {
        match self.find(wanted)? {
            Some(binary) => Ok(binary),
            None if self.sources.offline => Err(Error::environment(format!(
                "{wanted} is neither in {} nor on PATH, and --offline forbids fetching it",
                self.cache.root.display()
            ))
            .help("run once without --offline, or name a folder that has it with --bin-dir")),
            None => self.fetch(wanted, notify),
        }
    }

    /// Looks on this machine alone.
    pub fn find(&self, wanted: Wanted) -> Result<Option<Binary>> {
        let fitting =
            |folder: &PathBuf| inspect_in(folder, wanted).ok().flatten().filter(|binary| wanted.admits(binary.version));
        if let Some(named) = self.in_bin_dir(wanted)?.or_else(|| self.envtest_assets.as_ref().and_then(fitting)) {
            return Ok(Some(named));
        }
        let mut second_best = None;
        for binary in self.cache.find(wanted).into_iter().chain(self.path.iter().filter_map(fitting)) {
            if wanted.is_content_with(binary.version) {
                return Ok(Some(binary));
            }
            second_best.get_or_insert(binary);
        }
        Ok(second_best)
    }

    /// The user chose this folder, so a wrong program in it is an error rather than a reason to test another.
    fn in_bin_dir(&self, wanted: Wanted) -> Result<Option<Binary>> {
        let Some(folder) = &self.sources.bin_dir else { return Ok(None) };
        if !folder.is_dir() {
            return Err(Error::usage(format!("--bin-dir {} is not a folder", folder.display())));
        }
        match inspect_in(folder, wanted)? {
            Some(Binary { path, version }) if !wanted.admits(version) => {
                let cure = match wanted.oldest() {
                    Some(_) => "replace it".to_owned(),
                    None => format!("pass --kubernetes {version}"),
                };
                Err(Error::usage(format!("{} is version {version}, but the run needs {wanted}", path.display()))
                    .help(format!("{cure}, or leave out --bin-dir")))
            }
            found => Ok(found),
        }
    }

    fn fetch(&self, wanted: Wanted, notify: &Notify) -> Result<Binary> {
        let staging = self.cache.stage(notify)?;
        if let Some(fetched_meanwhile) = self.cache.find(wanted) {
            return Ok(fetched_meanwhile);
        }
        notify(&format!("fetching {wanted} into {}", self.cache.root.display()));

        let from_conda = self.conda_client().map(|client| conda::fetch(&client, wanted, &staging, notify));
        let from_release = std::iter::once_with(|| download::fetch(&self.mirrors, wanted, &staging, notify));
        let mut failures = String::new();
        for attempt in from_conda.into_iter().chain(from_release) {
            match attempt.map(|()| self.cache.find(wanted)) {
                Ok(Some(binary)) => return Ok(binary),
                Ok(None) => failures += "\n  - what was fetched has another version",
                Err(error) => failures += &format!("\n  - {}", error.to_string().replace('\n', "\n    ")),
            }
        }
        Err(Error::environment(format!("cannot fetch {wanted}:{failures}"))
            .help("check the version and the network, or name a folder that has it with --bin-dir"))
    }

    fn conda_client(&self) -> Option<PathBuf> {
        let candidates = conda::CLIENTS.iter().flat_map(|name| self.path.iter().map(move |folder| folder.join(name)));
        candidates.into_iter().find(|path| path.is_file())
    }
}

fn inspect_in(folder: &Path, wanted: Wanted) -> Result<Option<Binary>> {
    // Absolute, because the programs run in other working folders.
    let path = std::path::absolute(folder.join(wanted.program.name())).cannot(format!("use {}", folder.display()))?;
    path.is_file().then(|| wanted.program.inspect(&path)).transpose()
}
