//! What all the scenarios of a run share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::instance::{Launcher, launcher};
use super::vitals::Vitals;
use crate::binaries::{Notify, Release};
use crate::catalogue::Judged;
use crate::cluster::{Backend, ClusterSpec, KindOptions, RealNodes};
use crate::error::{Error, Result};
use crate::known_failures::KnownFailures;
use crate::scenario::{Need, Scenario};
use crate::target::{DEFAULT_PATIENCE, Target};

const FIRST_WITH_SERVICE_CIDRS: u32 = 33;

#[derive(Clone)]
pub(crate) struct Rig {
    pub target: Target,
    pub spec: ClusterSpec,
    pub notify: Notify,
    /// Each scenario leaves its history and logs in a folder under this one.
    pub out: PathBuf,
    /// How many more failed scenarios are to leave their clusters running.
    pub clusters_to_keep: Arc<AtomicUsize>,
    /// Let the target talk straight to the API server. Then no fault can hit it, and it is never seen to be ready.
    pub bypass_proxy: bool,
    pub known_failures: KnownFailures,
    pub patience: Duration,
    pub interrupt: CancellationToken,
    pub vitals: Arc<Vitals>,
    release: Release,
    launcher: Arc<OnceCell<Box<dyn Launcher>>>,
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
        if target.file.runs_in_cluster() && spec.backend != Backend::Kind {
            let message = format!("target `{}` is installed in the cluster, which takes real nodes", target.name());
            return Err(Error::usage(message).help("pass --backend kind, or set IPAMCHECK_BACKEND=kind"));
        }
        spec.check()?;
        Ok(Self {
            patience: target.file.patience(),
            target,
            spec,
            notify,
            out,
            clusters_to_keep: Arc::default(),
            bypass_proxy: false,
            known_failures: KnownFailures::default(),
            interrupt: CancellationToken::new(),
            vitals: Arc::default(),
            release,
            launcher: Arc::default(),
        })
    }

    /// Why the target or the cluster cannot meet this need, if so.
    pub fn lacks(&self, need: Need, judged: Judged) -> Option<String> {
        match need {
            Need::ServiceCidrApi if self.release.minor < FIRST_WITH_SERVICE_CIDRS => {
                Some(format!("Kubernetes {} has no ServiceCIDR API", self.release))
            }
            Need::RealNodes if self.spec.backend != Backend::Kind => Some("only kind has real nodes".into()),
            _ if judged == Judged::Cluster => None,
            _ => self.target.lacks(need),
        }
    }

    pub fn why_unsupported(&self, scenario: &Scenario) -> Option<String> {
        let of_needs = scenario.needs.iter().find_map(|&need| self.lacks(need, scenario.judges()));
        of_needs.or_else(|| scenario.has_real_nodes().then(|| self.why_no_real_nodes(scenario))?)
    }

    fn why_no_real_nodes(&self, scenario: &Scenario) -> Option<String> {
        let (spec, packaged) = (self.spec_for(scenario), self.target.packaged_form());
        if let Some(family) = scenario.families().find(|&family| !spec.kind_has(family)) {
            return Some(format!("the kind configuration has no {family}"));
        }
        scenario.needs.iter().find_map(|&need| packaged.as_ref()?.lacks(need))
    }

    /// The rig itself, unless the scenario has real nodes and the target must be swapped for its chart or manifests.
    pub(super) fn for_scenario(self: &Arc<Self>, scenario: &Scenario) -> Result<Arc<Self>> {
        let Some(target) = self.target.packaged_form().filter(|_| scenario.has_real_nodes()) else {
            return Ok(self.clone());
        };
        target.check_program()?;
        Ok(Arc::new(Self {
            clusters_to_keep: self.clusters_to_keep.clone(),
            known_failures: self.known_failures.clone(),
            patience: self.patience,
            interrupt: self.interrupt.clone(),
            ..Self::new(target, self.spec.clone(), self.out.clone(), self.notify.clone())?
        }))
    }

    /// The cluster that a scenario runs on.
    pub fn spec_for(&self, scenario: &Scenario) -> ClusterSpec {
        let mut spec = self.spec.clone();
        spec.service_cidr_controller = spec.backend == Backend::Kind || scenario.judges() == Judged::Cluster;
        spec.api_server_args.extend_from_slice(&self.target.file.api_server_args);
        if scenario.has_real_nodes() {
            spec.kind.real_nodes = RealNodes::Ordinary;
            spec.kind.sharing = None;
            spec.kind.config.get_or_insert_with(|| KindOptions::config_for(&Vec::from_iter(scenario.families())));
        } else if self.target.file.runs_in_cluster() {
            spec.kind.real_nodes = RealNodes::Parked;
        }
        spec
    }

    /// Counts one, if any more are to be kept.
    pub(super) fn keeps_another_cluster(&self) -> bool {
        self.clusters_to_keep.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    /// How long the first node of a run may wait. Whoever raised the patience has said that the target is slow.
    pub(super) fn first_node_patience(&self) -> Duration {
        if self.patience > DEFAULT_PATIENCE { self.patience } else { self.target.file.startup().min(self.patience) }
    }

    /// What starts the target. The first call fetches its tools or its image.
    pub(super) async fn launcher(&self) -> Result<&dyn Launcher> {
        Ok(&**self.launcher.get_or_try_init(|| launcher(&self.target, &self.spec, &self.notify)).await?)
    }
}
