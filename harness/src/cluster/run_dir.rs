//! The private folder of one cluster. Its lock and marker files tell `clean` whether it is still in use.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::sys::signal::kill;
use nix::unistd::{Pid, geteuid};

use crate::host::process::Cleanup;
use crate::model::error::{Context, Error, Result};

pub(super) const PREFIX: &str = "run-";
const LOCK: &str = "lock";
const KEPT: &str = "kept";
const OWNER: &str = "owner";
// When the harness dies, etcd may still be writing while the first attempt runs.
const REMOVE: &str = r#"rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// A folder that is removed when this is dropped or the harness dies.
pub(super) struct RunDir {
    path: PathBuf,
    /// The process whose children share the folder. It then lasts as long as that process, not this one.
    owner: Option<u32>,
    cleanups: Vec<Cleanup>,
    _lock: File,
}

/// The folder that holds this user's run folders.
pub(super) fn runs_root() -> Result<PathBuf> {
    let user = geteuid().as_raw();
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
        // Keeps `clean` from seeing the folder before its lock is held.
        let _creating = lock_root(root)?;
        let private = Permissions::from_mode(0o700);
        let path = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(root).cannot(&doing)?.keep();
        let removal = Cleanup::new(REMOVE, &[path.as_os_str()])?;
        let lock = File::create(path.join(LOCK)).cannot(&doing)?;
        lock.lock().cannot(&doing)?;
        Ok(Self { path, owner: None, cleanups: vec![removal], _lock: lock })
    }

    /// Blocks until it is this caller's turn in the folder that `owner`'s children know by `key`.
    pub fn share(root: &Path, key: &str, owner: u32) -> Result<Self> {
        let path = root.join(format!("{PREFIX}{key}"));
        let doing = format!("use {}", path.display());
        {
            let _creating = lock_root(root)?;
            if !path.exists() {
                DirBuilder::new().mode(0o700).create(&path).cannot(&doing)?;
                Cleanup::new(REMOVE, &[path.as_os_str()])?.hand_over(&path, owner);
                fs::write(path.join(OWNER), owner.to_string()).cannot(&doing)?;
            }
        }
        let lock = File::create(path.join(LOCK)).cannot(&doing)?;
        lock.lock().cannot(&doing)?;
        Ok(Self { path, owner: Some(owner), cleanups: Vec::new(), _lock: lock })
    }

    /// Has `cleanup` run when the folder goes.
    pub fn attach(&mut self, cleanup: Cleanup) {
        if let Some(owner) = self.owner {
            cleanup.hand_over(&self.path, owner);
        }
        self.cleanups.insert(0, cleanup);
    }

    /// What sets this folder's name apart from the others'.
    pub fn id(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().trim_start_matches(PREFIX).to_lowercase()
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
        self.cleanups.iter().for_each(|cleanup| cleanup.keep(&self.path));
    }
}

/// What a run folder holds, unless a running harness uses it. The caller must hold [`lock_root`].
pub(super) fn left_in(run: &Path) -> Option<&'static str> {
    let is_locked = File::open(run.join(LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err());
    let abandoned = (!is_locked && !owner_is_alive(run)).then_some("the cluster of a killed run");
    run.join(KEPT).exists().then_some("a kept cluster").or(abandoned)
}

fn owner_is_alive(run: &Path) -> bool {
    let owner = fs::read_to_string(run.join(OWNER)).ok().and_then(|pid| pid.parse().ok());
    owner.is_some_and(|pid| kill(Pid::from_raw(pid), None).is_ok())
}

pub(super) fn lock_root(root: &Path) -> Result<File> {
    File::open(root).and_then(|folder| folder.lock().map(|()| folder)).cannot(format!("lock {}", root.display()))
}
