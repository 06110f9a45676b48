//! The errors that end the program. All others are retried.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("cannot use the kubeconfig {}: {source}", path.display())]
    Kubeconfig { path: PathBuf, source: Box<kube::config::KubeconfigError> },
    #[error("found no cluster; give --kubeconfig, or run in a pod ({0})")]
    NoCluster(Box<kube::config::InferConfigError>),
    #[error("cannot read the kubeconfig's proxy-url; write it like http://HOST:PORT or socks5://HOST:PORT")]
    ProxyUrl,
    #[error("cannot set up the API client: {0}")]
    Client(Box<kube::Error>),
    #[error("cannot listen on {address}: {source}; choose another --bind-address")]
    Listen { address: String, source: io::Error },
    #[error(
        "the flags give IPv4 and IPv6 blocks different numbers of host bits, and the installed ClusterCIDR CRD has no \
         perNodeHostBitsIPv6 to hold that; upgrade the CRD: \
         clustercidr-controller crd | kubectl apply --server-side --force-conflicts -f -"
    )]
    OutdatedCrd,
    #[error("cannot start: {0}")]
    Start(io::Error),
    #[error("cannot print the CRD: {0}")]
    Print(io::Error),
}

impl Error {
    pub(crate) fn exit_code(&self) -> ExitCode {
        ExitCode::from(if matches!(self, Self::Usage(_)) { 2 } else { 1 })
    }
}
