//! A `/run` of a process's own, so that copies of a program which keeps locks or state there do not share them.

use std::ffi::OsString;
use std::path::Path;

use super::Invocation;
use crate::model::error::{Context, Error, Result};

/// The words to put before a command. `folder` is made, and stands for its `/run`.
pub(crate) fn with_private_run(folder: &Path) -> Result<Vec<OsString>> {
    std::fs::create_dir_all(folder).cannot(format_args!("make {}", folder.display()))?;
    // In a user namespace, anyone may mount.
    let as_root = (!nix::unistd::geteuid().is_root()).then_some("--map-root-user");
    let mount = ["--mount", "/bin/sh", "-c", r#"mount --bind "$0" /run && exec "$@""#];
    Ok(["unshare"].into_iter().chain(as_root).chain(mount).map(OsString::from).chain([folder.into()]).collect())
}

/// Fails once, and as the machine's fault, where every start would fail as the target's.
pub(crate) async fn check_private_run() -> Result<()> {
    let folder = tempfile::tempdir().cannot("make a temporary folder")?;
    if folder.path().canonicalize().is_ok_and(|it| it.starts_with("/run")) {
        return Err(Error::environment("`privateRun` would hide TMPDIR from the target").help("set TMPDIR=/tmp"));
    }
    let words = with_private_run(folder.path())?;
    Invocation::new(&words[0]).args(&words[1..]).arg("true").read().await.map(drop).map_err(|error| {
        Error::environment(format!("this machine cannot give the target its `privateRun`: {error}")).help(
            "install util-linux, and run as root or allow user namespaces; \
             on Ubuntu, with `sysctl kernel.apparmor_restrict_unprivileged_userns=0`",
        )
    })
}
