//! Fetching from conda-forge, with whichever of its clients is installed.

use std::path::Path;
use std::time::Duration;

use super::Notify;
use super::cache::Staging;
use super::program::{Program, Wanted};
use crate::host::process::Invocation;
use crate::model::error::Result;

pub(super) const CLIENTS: [&str; 3] = ["micromamba", "mamba", "conda"];

fn package(program: Program) -> &'static str {
    match program {
        Program::ApiServer | Program::ControllerManager => "kubernetes-server",
        Program::Kubectl => "kubernetes-client",
        Program::Etcd => "etcd",
        Program::Kind => "kubernetes-kind",
        Program::Helm => "kubernetes-helm",
    }
}

/// Installs the wanted program, and any other that comes in the same package.
pub(super) fn fetch(client: &Path, wanted: Wanted, staging: &Staging<'_>, notify: &Notify) -> Result<()> {
    let name = package(wanted.program);
    let spec = match wanted.oldest() {
        Some(oldest) => format!("{name}>={oldest}"),
        None => format!("{name}={}", wanted.kubernetes),
    };
    notify(&format!("installing {spec} from conda-forge with {}", client.display()));
    let prefix = staging.dir.path().join("conda");
    Invocation::new(client)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .arg(spec)
        .deadline(Duration::from_mins(20))
        .read_blocking()?;
    Program::ALL
        .into_iter()
        .filter(|&program| package(program) == name)
        .try_for_each(|program| staging.install(program, &prefix.join("bin").join(program.name())))
}
