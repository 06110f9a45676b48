//! The programs that the harness can fetch, and which of their versions are acceptable.

use std::fmt;
use std::path::{Path, PathBuf};

use super::version::{Release, Version};
use crate::host::process::Invocation;
use crate::model::error::{Context, Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Program {
    ApiServer,
    ControllerManager,
    Kubectl,
    Etcd,
    Kind,
    Helm,
}

/// A program on disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Binary {
    pub path: PathBuf,
    pub version: Version,
}

impl Program {
    pub const ALL: [Self; 6] =
        [Self::ApiServer, Self::ControllerManager, Self::Kubectl, Self::Etcd, Self::Kind, Self::Helm];

    pub fn named(name: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|program| program.name() == name).ok_or_else(|| {
            Error::usage(format!("ipamcheck cannot fetch {name:?}"))
                .help(format!("give its path, or name one of {}", Self::ALL.map(Self::name).join(", ")))
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Etcd => "etcd",
            Self::Kind => "kind",
            Self::Helm => "helm",
        }
    }

    /// Refuses a part of the control plane on a system that Kubernetes does not release it for.
    pub fn check_runs_on(self, os: &str) -> Result<()> {
        if os == "linux" || matches!(self, Self::Kubectl | Self::Kind | Self::Helm) {
            return Ok(());
        }
        Err(Error::usage(format!("ipamcheck runs {} only on Linux, and this is {os}", self.name()))
            .help("use --backend kind or existing, with a target that lists no such program under `tools`"))
    }

    /// Asks the file at `path` for its version.
    pub(super) fn inspect(self, path: &Path) -> Result<Binary> {
        let args: &[&str] = match self {
            Self::Kubectl => &["version", "--client", "--output=json"],
            Self::Helm => &["version", "--short"],
            _ => &["--version"],
        };
        let command = Invocation::new(path).args(args);
        let version = Version::find_in(&command.read_blocking()?)
            .ok_or_else(|| Error::environment(format!("`{command}` prints no version")))?;
        // Absolute, because the programs run in other working folders.
        Ok(Binary { path: std::path::absolute(path).cannot(format!("use {}", path.display()))?, version })
    }
}

/// A program, for use with a Kubernetes release.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Wanted {
    pub program: Program,
    pub kubernetes: Release,
}

impl Wanted {
    /// The oldest acceptable version, for programs that are not released with Kubernetes.
    pub fn oldest(self) -> Option<Version> {
        match self.program {
            Program::ApiServer | Program::ControllerManager | Program::Kubectl => None,
            // The first with --unsafe-no-fsync.
            Program::Etcd => Some(Version(3, 4, 10)),
            Program::Kind => Some(self.kubernetes.oldest_kind()),
            // The first with --take-ownership.
            Program::Helm => Some(Version(3, 17, 0)),
        }
    }

    pub fn accepts(self, version: Version) -> bool {
        self.oldest().map_or(self.kubernetes.accepts(version), |oldest| version >= oldest)
    }

    /// Of the acceptable versions, one with a higher rank is taken, wherever it is.
    pub fn rank(self, version: Version) -> Option<Version> {
        match self.program {
            Program::Kind => Some(version),
            Program::Etcd => etcd_streams_lists(version).then_some(Version(3, 5, 13)),
            _ => None,
        }
    }
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.oldest() {
            Some(oldest) if self.program == Program::Kind => {
                write!(f, "kind {oldest} or later (for Kubernetes {})", self.kubernetes)
            }
            Some(oldest) => write!(f, "{} {oldest} or later", self.program.name()),
            None => write!(f, "{} {}", self.program.name(), self.kubernetes),
        }
    }
}

/// Whether the API server can serve `sendInitialEvents` watches from this etcd.
pub(crate) fn etcd_streams_lists(version: Version) -> bool {
    version >= Version(3, 5, 13) || (Version(3, 4, 31)..Version(3, 5, 0)).contains(&version)
}
