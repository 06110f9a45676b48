//! Hands out an empty control plane, and takes it back.

mod access;
mod kind;
pub(crate) mod leftovers;
mod local;
mod run_dir;
#[cfg(test)]
mod tests;

use std::fmt;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use self::access::Access;
pub(crate) use self::access::kubeconfig;
pub(crate) use self::kind::{Kind, KindOptions, REAL_NODE, RealNodes, Runtime, Sharing, mentions_parking};
use self::local::Local;
use self::run_dir::RunDir;
use crate::binaries::{Notify, Sources};
use crate::cidr::Family;
use crate::error::{Context, Error, Result};
use crate::process::quoted;

pub(crate) const DEFAULT_KUBERNETES: &str = "1.34";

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
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Local => "local",
            Self::Kind => "kind",
        })
    }
}

impl FromStr for Backend {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "local" => Ok(Self::Local),
            "kind" => Ok(Self::Kind),
            _ => Err(Error::usage(format!("there is no back end called {name:?}")).help("use local or kind")),
        }
    }
}

/// The cluster that is asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ClusterSpec {
    pub backend: Backend,
    /// Such as `1.34` or `v1.34.3`.
    pub kubernetes: String,
    pub api_server_args: Vec<String>,
    /// Also run the controller that gives ServiceCIDRs their finalizer and status, as kind always does.
    pub service_cidr_controller: bool,
    pub sources: Sources,
    pub kind: KindOptions,
}

impl ClusterSpec {
    /// Fills in an empty version: the one that a target `needs`, or that of the node image, or the default.
    pub fn settle_version(&mut self, needs: Option<&str>) {
        if self.kubernetes.is_empty() {
            let of_image = self.kind.image_version().filter(|_| self.backend == Backend::Kind);
            self.kubernetes = needs.map(String::from).or(of_image).unwrap_or(DEFAULT_KUBERNETES.into());
        }
    }

    /// Whether the nodes of its kind cluster have addresses of this family.
    pub fn kind_has(&self, family: Family) -> bool {
        kind::Config::for_spec(self).is_ok_and(|config| config.has(family))
    }

    /// Finds bad usage before anything starts.
    pub fn check(&self) -> Result<()> {
        match self.backend {
            Backend::Local => Ok(()),
            Backend::Kind => kind::Config::for_spec(self).map(drop),
        }
    }
}

/// What a cluster turned out to be.
struct Facts {
    kubernetes_version: String,
    etcd_version: Option<String>,
    service_ranges: Vec<String>,
}

enum Plane {
    Local(Local),
    Kind(Kind),
}

/// A running control plane. Dropping it stops it and removes its folder.
pub(crate) struct Cluster {
    // Fields drop in this order: the processes go before their folder.
    plane: Plane,
    access: Access,
    facts: Facts,
    dir: RunDir,
}

/// A cluster that was left running.
pub(crate) struct Kept {
    pub kubeconfig: PathBuf,
    pub stop_command: String,
}

impl Cluster {
    /// Returns once the API server is ready, with its namespaces and RBAC roles in place.
    pub async fn start(spec: &ClusterSpec, notify: &Notify) -> Result<Self> {
        match spec.backend {
            Backend::Local => local::start(spec, notify).await,
            Backend::Kind => kind::start(spec, notify).await,
        }
    }

    /// An administrator's client, which never retries by itself.
    pub fn client(&self) -> kube::Client {
        self.access.client.clone()
    }

    pub fn address(&self) -> SocketAddr {
        self.access.address
    }

    /// The authority that signed the API server's certificate, which is valid for [`Self::address`].
    pub fn ca_pem(&self) -> &str {
        &self.access.ca_pem
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.access.kubeconfig
    }

    /// A private scratch folder that goes with the cluster.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn kubernetes_version(&self) -> &str {
        &self.facts.kubernetes_version
    }

    pub fn etcd_version(&self) -> Option<&str> {
        self.facts.etcd_version.as_deref()
    }

    /// The API server's `--service-cluster-ip-range`.
    pub fn service_ranges(&self) -> &[String] {
        &self.facts.service_ranges
    }

    /// Kills the API server, and returns once a new one is ready at the same address.
    pub async fn restart_api_server(&self) -> Result<()> {
        match &self.plane {
            Plane::Local(local) => local.restart_api_server(&self.access).await,
            Plane::Kind(kind) => kind.restart_api_server(&self.access).await,
        }
    }

    /// Fails, with the end of its log, if a part of the control plane has died.
    pub fn check_alive(&self) -> Result<()> {
        match &self.plane {
            Plane::Local(local) => local.check_alive(),
            Plane::Kind(kind) => kind.check_alive(),
        }
    }

    /// Copies the control plane's logs into the folder `to`.
    pub fn save_logs(&self, to: &Path) -> Result<()> {
        std::fs::create_dir_all(to).cannot(format!("make {}", to.display()))?;
        match &self.plane {
            Plane::Local(local) => local.save_logs(to),
            Plane::Kind(kind) => kind.save_logs(to),
        }
    }

    /// The control plane's processes, where they are the harness's children.
    pub fn process_ids(&self) -> Vec<u32> {
        match &self.plane {
            Plane::Local(local) => local.process_ids(),
            Plane::Kind(_) => Vec::new(),
        }
    }

    /// The kind cluster behind this one, if it is one.
    pub fn kind(&self) -> Option<&Kind> {
        match &self.plane {
            Plane::Local(_) => None,
            Plane::Kind(kind) => Some(kind),
        }
    }

    /// Hands a shared cluster, which has been emptied, to the next process. One that is just dropped is booted anew.
    pub fn pass_on(self) {
        kind::mark_fit_for_reuse(&self.dir);
    }

    /// Leaves the cluster running until its folder is removed.
    pub fn keep(self) -> Kept {
        if let Plane::Local(local) = &self.plane {
            local.keep();
        }
        self.dir.keep();
        Kept { kubeconfig: self.kubeconfig().to_owned(), stop_command: format!("rm -r {}", quoted(self.dir())) }
    }
}
