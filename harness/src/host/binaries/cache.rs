//! Fetched programs, kept as `<root>/<program>/<version>/<program>`.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use tempfile::TempDir;

use super::Notify;
use super::program::{Binary, Program, Wanted};
use super::version::Version;
use crate::model::error::{Context, Error, Result};

const CACHE_HELP: &str = "set IPAMCHECK_CACHE to a folder that you can write to";

pub(super) struct Cache {
    pub root: PathBuf,
}

/// An exclusive lock on the cache, with an empty folder to work in.
pub(super) struct Staging<'a> {
    cache: &'a Cache,
    pub dir: TempDir,
    _lock: File,
}

impl Cache {
    pub fn from_env() -> Result<Self> {
        let usual = || etcetera::choose_base_strategy().map(|it| it.cache_dir().join("ipamcheck"));
        let root = super::env_path("IPAMCHECK_CACHE").map_or_else(usual, Ok);
        let root = root.cannot("find a cache folder").map_err(|error| error.help(CACHE_HELP))?;
        Ok(Self { root: std::path::absolute(&root).cannot(format!("use {}", root.display()))? })
    }

    /// The newest acceptable version.
    pub fn find(&self, wanted: Wanted) -> Option<Binary> {
        let folders = fs::read_dir(self.root.join(wanted.program.name())).ok()?.flatten();
        folders
            .filter_map(|folder| Version::find_in(folder.file_name().to_str()?))
            .map(|version| Binary { path: self.path(wanted.program, version), version })
            .filter(|binary| wanted.accepts(binary.version) && binary.path.is_file())
            .max_by_key(|binary| binary.version)
    }

    /// Waits for any other run that is fetching.
    pub fn lock(&self, notify: &Notify) -> Result<Staging<'_>> {
        let unwritable =
            |error| Error::environment(format!("cannot write to {}: {error}", self.root.display())).help(CACHE_HELP);
        fs::create_dir_all(&self.root).map_err(unwritable)?;
        let lock = File::create(self.root.join("lock")).map_err(unwritable)?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            notify(&format!("waiting for another fetch into {}", self.root.display()));
        }
        lock.lock().map_err(unwritable)?;

        // A killed run may have left one.
        let _ = fs::remove_dir_all(self.root.join("staging"));
        let dir =
            tempfile::Builder::new().prefix("staging").rand_bytes(0).tempdir_in(&self.root).map_err(unwritable)?;
        Ok(Staging { cache: self, dir, _lock: lock })
    }

    fn path(&self, program: Program, version: Version) -> PathBuf {
        self.root.join(program.name()).join(version.to_string()).join(program.name())
    }
}

impl Staging<'_> {
    /// Moves a program into the cache, once it has shown that it runs. Readers see all of it or nothing.
    pub fn install(&self, program: Program, file: &Path) -> Result<()> {
        let destination = self.cache.path(program, program.inspect(file)?.version);
        let doing = format!("write {}", destination.display());
        File::open(file).and_then(|file| file.sync_all()).cannot(&doing)?;
        destination.parent().map_or(Ok(()), fs::create_dir_all).cannot(&doing)?;
        fs::rename(file, &destination).cannot(&doing)
    }
}
