//! The names of the back ends.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::error::{Error, Result};

/// What a control plane is made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// etcd and kube-apiserver as child processes.
    #[default]
    Local,
    /// A kind cluster, on Docker or podman.
    Kind,
    /// A cluster that runs already, with its allocator. Only the command can use it.
    Existing,
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Local => "local",
            Self::Kind => "kind",
            Self::Existing => "existing",
        })
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "local" => Ok(Self::Local),
            "kind" => Ok(Self::Kind),
            "existing" => Ok(Self::Existing),
            _ => Err(Error::usage(format!("there is no back end called {name:?}")).help("use local, kind or existing")),
        }
    }
}
