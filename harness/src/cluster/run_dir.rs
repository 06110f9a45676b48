//! The private folder of one cluster. Its lock and marker files tell `clean` whether it is still in use.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::process::Cleanup;

const PREFIX: &str = "run-";
const LOCK: &str = "lock";
const KEPT: &str = "kept";

/// A folder that is removed when this is dropped or the harness dies.
pub(super) struct RunDir {
    path: PathBuf,
    removal: Cleanup,
    _lock: File,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunState {
    /// A running harness uses it.
    Live,
    /// `--keep` left it up.
    Kept,
    /// Its harness and its janitor were both killed, or the machine went down.
    Abandoned,
}

/// The folder that holds this user's run folders.
pub(super) fn runs_root() -> Result<PathBuf> {
    let user = nix::unistd::geteuid().as_raw();
    let root = std::path::absolute(std::env::temp_dir().join(format!("ipamcheck-{user}"))).cannot("use TMPDIR")?;
    let elsewhere = |error: Error| error.help("set TMPDIR to a folder of your own");
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&root).and_then(|()| root.symlink_metadata());
    let metadata = made.cannot(format!("make {}", root.display())).map_err(elsewhere)?;
    if !metadata.is_dir() || metadata.uid() != user {
        return Err(elsewhere(Error::environment(format!("{} is not a folder that you own", root.display()))));
    }
    Ok(root)
}

impl RunDir {
    pub fn create(root: &Path) -> Result<Self> {
        let doing = format!("make a folder in {}", root.display());
        // Keeps `survey` from seeing the folder before its lock is held.
        let _creating = lock_root(root)?;
        let private = Permissions::from_mode(0o700);
        let path = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(root).cannot(&doing)?.keep();
        // When the harness dies, etcd may still be writing while the first attempt runs.
        let removal = Cleanup::new(r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#, &[path.as_os_str()])?;
        let lock = File::create(path.join(LOCK)).cannot(&doing)?;
        lock.lock().cannot(&doing)?;
        Ok(Self { path, removal, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file that only this user can read.
    pub fn write(&self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path);
        file.and_then(|mut file| file.write_all(content.as_bytes())).cannot(format!("write {}", path.display()))?;
        Ok(path)
    }

    pub fn keep(&self) {
        // Without the marker the folder counts as abandoned, and `clean` removes it all the same.
        let _ = self.write(KEPT, "");
        self.removal.keep(&self.path);
    }
}

/// Every run folder under `root`.
pub(super) fn survey(root: &Path) -> Result<Vec<(PathBuf, RunState)>> {
    let _none_half_made = lock_root(root)?;
    let entries = fs::read_dir(root).cannot(format!("read {}", root.display()))?.flatten();
    let runs = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX));
    Ok(runs.map(|run| (run.path(), state_of(&run.path()))).collect())
}

fn state_of(run: &Path) -> RunState {
    if run.join(KEPT).exists() {
        RunState::Kept
    } else if File::open(run.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err()) {
        RunState::Live
    } else {
        RunState::Abandoned
    }
}

fn lock_root(root: &Path) -> Result<File> {
    File::open(root).and_then(|folder| folder.lock().map(|()| folder)).cannot(format!("lock {}", root.display()))
}
