//! The order in which places are tried.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::path::PathBuf;

use super::cache::Cache;
use super::download::{self, Mirrors};
use super::program::{Binary, Wanted};
use super::{Notify, Sources, conda, env_path};
use crate::model::error::{Error, Result};

/// Every place where a program may be, read from the environment once.
pub(super) struct Finder {
    pub sources: Sources,
    pub envtest_assets: Option<PathBuf>,
    pub cache: Cache,
    pub path: Option<OsString>,
    pub mirrors: Mirrors,
    /// GitHub's runners come with a conda that nobody chose, whose etcd cannot stream lists.
    pub releases_first: bool,
    pub os: &'static str,
}

impl Finder {
    pub fn from_env(sources: Sources) -> Result<Self> {
        Ok(Self {
            sources,
            envtest_assets: env_path("KUBEBUILDER_ASSETS"),
            cache: Cache::from_env()?,
            path: std::env::var_os("PATH"),
            mirrors: Mirrors::from_env(),
            releases_first: std::env::var("GITHUB_ACTIONS").is_ok_and(|value| value == "true"),
            os: std::env::consts::OS,
        })
    }

    pub fn find_or_fetch(&self, wanted: Wanted, notify: &Notify) -> Result<Binary> {
        let found = self.find(wanted)?;
        if found.is_none() {
            wanted.program.check_runs_on(self.os)?;
            // It may be here, and have been unable to print its version.
            crate::host::machine::check_tmpdir(1)?;
        }
        match found {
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
            |path: PathBuf| wanted.program.inspect(&path).ok().filter(|binary| wanted.accepts(binary.version));
        let name = wanted.program.name();
        if let Some(named) = self.in_bin_dir(wanted)?.or_else(|| fitting(self.envtest_assets.as_ref()?.join(name))) {
            return Ok(Some(named));
        }
        let found = self.cache.find(wanted).into_iter().chain(self.on_path(name).filter_map(fitting));
        Ok(found.min_by_key(|binary| Reverse(wanted.rank(binary.version))))
    }

    /// The user chose this folder, so a wrong program in it is an error rather than a reason to test another.
    fn in_bin_dir(&self, wanted: Wanted) -> Result<Option<Binary>> {
        let Some(folder) = &self.sources.bin_dir else { return Ok(None) };
        if !folder.is_dir() {
            return Err(Error::usage(format!("--bin-dir {} is not a folder", folder.display())));
        }
        let path = folder.join(wanted.program.name());
        match path.is_file().then(|| wanted.program.inspect(&path)).transpose()? {
            Some(Binary { path, version }) if !wanted.accepts(version) => {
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
        let staging = self.cache.lock(notify)?;
        if let Some(fetched_meanwhile) = self.cache.find(wanted) {
            return Ok(fetched_meanwhile);
        }
        notify(&format!("fetching {wanted} into {}", self.cache.root.display()));

        let client = conda::CLIENTS.into_iter().find_map(|name| self.on_path(name).next());
        // Without a client, it is the release.
        let mut origins: Vec<_> = client.into_iter().map(Some).chain([None]).collect();
        if self.releases_first {
            origins.reverse();
        }
        let mut failures = String::new();
        for origin in origins {
            let attempt = match origin {
                Some(client) => conda::fetch(&client, wanted, &staging, notify),
                None => download::fetch(&self.mirrors, wanted, &staging, notify),
            };
            match attempt.map(|()| self.cache.find(wanted)) {
                Ok(Some(binary)) => return Ok(binary),
                Ok(None) => failures += "\n  - what was fetched has another version",
                Err(error) => failures += &format!("\n  - {}", error.to_string().replace('\n', "\n    ")),
            }
        }
        Err(Error::environment(format!("cannot fetch {wanted}:{failures}"))
            .help("check the version and the network, put it on PATH, or name its folder with --bin-dir"))
    }

    fn on_path(&self, name: &'static str) -> impl Iterator<Item = PathBuf> {
        which::which_in_global(name, self.path.clone()).into_iter().flatten()
    }
}
