//! What all the scenarios of a run share.

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::instance::{Launcher, launcher};
use super::vitals::Vitals;
use crate::binaries::{Notify, Release};
use crate::catalogue::Judged;
use crate::cluster::{Backend, ClusterSpec};
use crate::error::{Error, Result};
use crate::known_failures::KnownFailures;
use crate::scenario::{Need, Scenario};
use crate::target::Target;

const FIRST_WITH_SERVICE_CIDRS: u32 = 33;

pub(crate) struct Rig {
    pub target: Target,
    pub spec: ClusterSpec,
    pub notify: Notify,
    /// Each scenario leaves its history and logs in a folder under this one.
    pub out: PathBuf,
    /// Leave a failed scenario's cluster running.
    pub keep: bool,
    /// Let the target talk straight to the API server. Then no fault can hit it, and it is never seen to be ready.
    pub bypass_proxy: bool,
    pub known_failures: KnownFailures,
    pub patience: Duration,
    pub interrupt: CancellationToken,
    pub vitals: Vitals,
    release: Release,
    launcher: OnceCell<Box<dyn Launcher>>,
}

impl Rig {
    pub fn new(target: Target, mut spec: ClusterSpec, out: PathBuf, notify: Notify) -> Result<Self> {
        let pinned = target.file.kubernetes.as_deref();
        spec.settle_version(pinned);
        let release: Release = spec.kubernetes.parse()?;
        if let Some(pinned) = pinned
            && pinned.parse::<Release>()?.minor != release.minor
        {
            let message = format!("target `{}` works only with Kubernetes {pinned}, not {release}", target.name());
            return Err(Error::usage(message).help("leave --kubernetes out"));
        }
        spec.api_server_args.extend_from_slice(&target.file.api_server_args);
        spec.check()?;
        Ok(Self {
            patience: target.file.patience(),
            target,
            spec,
            notify,
            out,
            keep: false,
            bypass_proxy: false,
            known_failures: KnownFailures::default(),
            interrupt: CancellationToken::new(),
            vitals: Vitals::default(),
            release,
            launcher: OnceCell::new(),
        })
    }

    /// Why the target or the cluster cannot meet this need, if so.
    pub fn lacks(&self, need: Need, judged: Judged) -> Option<String> {
        match need {
            Need::ServiceCidrApi if self.release.minor < FIRST_WITH_SERVICE_CIDRS => {
                Some(format!("Kubernetes {} has no ServiceCIDR API", self.release))
            }
            _ if judged == Judged::Cluster => None,
            _ => self.target.lacks(need),
        }
    }

    pub fn why_unsupported(&self, scenario: &Scenario) -> Option<String> {
        scenario.needs.iter().find_map(|&need| self.lacks(need, scenario.judges()))
    }

    /// The cluster that a scenario runs on.
    pub fn spec_for(&self, scenario: &Scenario) -> ClusterSpec {
        let mut spec = self.spec.clone();
        spec.service_cidr_controller = spec.backend == Backend::Kind || scenario.judges() == Judged::Cluster;
        spec
    }

    /// What starts the target. The first call fetches its tools or its image.
    pub(super) async fn launcher(&self) -> Result<&dyn Launcher> {
        Ok(&**self.launcher.get_or_try_init(|| launcher(&self.target, &self.spec, &self.notify)).await?)
    }
}
