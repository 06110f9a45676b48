//! Finds the programs that a cluster is made of, and fetches those that are missing.

mod cache;
mod conda;
mod download;
mod finder;
mod http;
mod kind_versions;
mod program;
#[cfg(test)]
mod tests;
mod version;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use tokio::sync::Mutex;

use self::finder::Finder;
use self::program::Wanted;
pub(crate) use self::program::{Binary, Program, etcd_streams_lists};
pub(crate) use self::version::{Release, Version};
use crate::model::error::{Context, Result};

/// The user's options for where programs come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Sources {
    /// A folder that is searched first.
    pub bin_dir: Option<PathBuf>,
    /// Never fetch.
    pub offline: bool,
}

/// Takes one line of progress.
pub(crate) type Notify = Arc<dyn Fn(&str) + Send + Sync>;

/// The path of the program called `program`, suitable for this Kubernetes version.
pub(crate) async fn locate(program: &str, kubernetes: &str, sources: &Sources, notify: &Notify) -> Result<PathBuf> {
    Ok(obtain(Program::named(program)?, kubernetes.parse()?, sources, notify).await?.path)
}

/// Finds or fetches a program. The answer is remembered, so that all workers use the same one.
pub(crate) async fn obtain(program: Program, release: Release, sources: &Sources, notify: &Notify) -> Result<Binary> {
    static KNOWN: LazyLock<Mutex<HashMap<(Wanted, Sources), Binary>>> = LazyLock::new(Mutex::default);

    let wanted = Wanted { program, kubernetes: release };
    let key = (wanted, sources.clone());
    let mut known = KNOWN.lock().await;
    if let Some(binary) = known.get(&key) {
        return Ok(binary.clone());
    }
    let (finder, notify) = (Finder::from_env(sources.clone())?, notify.clone());
    let search = tokio::task::spawn_blocking(move || finder.find_or_fetch(wanted, &notify));
    let binary = search.await.cannot(format!("look for {wanted}"))??;
    known.insert(key, binary.clone());
    Ok(binary)
}

/// An acceptable program that is on this machine already.
pub(crate) fn installed(program: Program, kubernetes: Release, sources: &Sources) -> Result<Option<Binary>> {
    Finder::from_env(sources.clone())?.find(Wanted { program, kubernetes })
}

fn env_path(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
