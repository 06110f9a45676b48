//! What all the scenarios of a run share.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::health::TargetHealth;
use super::launcher::{Launcher, launcher_for};
use crate::checker::Outcome;
use crate::cluster::{ClusterSpec, KindOptions, RealNodes};
use crate::host::binaries::{Notify, Release};
use crate::model::catalogue::Judged;
use crate::model::error::{Error, Result};
use crate::model::history::Direction;
use crate::spec::known_failures::KnownFailures;
use crate::spec::scenario::fitting::why_unfit;
use crate::spec::scenario::{Need, Scenario};
use crate::spec::target::{DEFAULT_PATIENCE, LocalImage, Target};

const FIRST_WITH_SERVICE_CIDRS: u32 = 33;

#[derive(Clone)]
pub(crate) struct RunConfig {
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
    /// How long it may take to list nodes.
    pub startup: Duration,
    /// Not in a debugger, where the target may stand still for any time.
    pub is_timed: bool,
    pub pauses: super::Pauses,
    pub jobs: super::Jobs,
    /// Whether a sweep goes on to triples, and to more long holds.
    pub is_deep: bool,
    /// How many cases of each story a sweep plays, if not all.
    pub sample: Option<usize>,
    /// Whether a sweep ends with its first failure.
    pub stops_at_failure: bool,
    pub interrupt: CancellationToken,
    pub health: Arc<TargetHealth>,
    /// What starts the target. It follows from the target's form, unless the caller puts another in its place.
    pub launcher: Arc<dyn Launcher>,
    /// For an upgrade.
    pub(super) other_build: Option<(Arc<Self>, Direction)>,
    release: Release,
}

impl RunConfig {
    pub fn new(target: Target, mut spec: ClusterSpec, out: PathBuf, notify: Notify) -> Result<Self> {
        let pinned = target.file.kubernetes.as_deref();
        spec.settle_version(pinned);
        let release: Release = spec.kubernetes.parse()?;
        let refuse = |why: &str, help: &str| Err(Error::usage(format!("target `{}` {why}", target.name())).help(help));
        if let Some(pinned) = pinned
            && pinned.parse::<Release>()?.minor != release.minor
        {
            return refuse(&format!("works only with Kubernetes {pinned}, not {release}"), "leave --kubernetes out");
        }
        let launcher = launcher_for(&target)?;
        if launcher.abilities().needs_pods && !spec.abilities().runs_pods {
            let help = "pass --backend kind, or set IPAMCHECK_BACKEND=kind";
            return refuse("is installed in the cluster, which takes real nodes", help);
        }
        if target.file.is_running() && !spec.abilities().is_borrowed {
            return refuse("describes a cluster that runs already", "pass --backend existing --kubeconfig FILE");
        }
        if !target.file.is_running() && spec.abilities().is_borrowed {
            let help = "give --target a file that has `pools` and no `command`; `ipamcheck init --existing` writes one";
            return refuse("would start an allocator, but this cluster has one", help);
        }
        spec.provider().check(&spec)?;
        Ok(Self {
            patience: target.file.patience(),
            startup: target.file.startup(),
            is_timed: true,
            pauses: super::Pauses::default(),
            jobs: super::Jobs::default_for(spec.abilities()),
            is_deep: false,
            sample: None,
            stops_at_failure: false,
            target,
            spec,
            notify,
            out,
            clusters_to_keep: Arc::default(),
            bypass_proxy: false,
            known_failures: KnownFailures::default(),
            interrupt: CancellationToken::new(),
            health: Arc::default(),
            other_build: None,
            release,
            launcher,
        })
    }

    /// Scenarios still take turns on a borrowed cluster.
    pub fn set_jobs(&mut self, count: Option<usize>) {
        if let Some(count) = count.filter(|_| !self.spec.abilities().is_borrowed) {
            self.jobs = super::Jobs::new(count);
        }
    }

    /// Why the target or the cluster cannot meet this need, if so.
    pub fn lacks(&self, need: Need, judged: Judged) -> Option<String> {
        match need {
            Need::ServiceCidrApi if self.release.minor < FIRST_WITH_SERVICE_CIDRS => {
                Some(format!("Kubernetes {} has no ServiceCIDR API", self.release))
            }
            Need::RealNodes if !self.spec.abilities().runs_pods => Some("only kind has real nodes".into()),
            Need::EtcdRestore if !self.spec.abilities().restores_etcd => {
                Some("only the local back end can restore etcd".into())
            }
            _ if judged == Judged::Cluster => None,
            _ => self.launcher.abilities().lacks(need).or_else(|| self.target.lacks(need)),
        }
    }

    pub fn why_unsupported(&self, scenario: &Scenario) -> Option<String> {
        let of_needs = scenario.needs.iter().find_map(|&need| self.lacks(need, scenario.judges()));
        let of_needs = of_needs.or_else(|| self.target.exemption_from(scenario));
        let of_needs = of_needs.or_else(|| self.target.lacks_block_size(scenario));
        if self.other_build.is_some() && (scenario.has_real_nodes() || scenario.judges() == Judged::Cluster) {
            return Some("no replica of it can be upgraded".into());
        }
        if let Some(existing) = &self.spec.existing {
            let of_family = scenario.families().find_map(|family| self.target.lacks(Need::Family(family)));
            let unfit = || why_unfit(scenario, &self.target.file.pools, existing.disposable);
            return of_family.or_else(unfit).or(of_needs);
        }
        of_needs.or_else(|| scenario.has_real_nodes().then(|| self.why_no_real_nodes(scenario))?)
    }

    pub fn not_run(&self, scenario: &Scenario, reason: &str) -> Outcome {
        Outcome::not_played(scenario, &self.target, self.why_unsupported(scenario), reason)
    }

    fn why_no_real_nodes(&self, scenario: &Scenario) -> Option<String> {
        let spec = self.spec_for(scenario);
        if let Some(family) = scenario.families().find(|&family| !spec.provider().has_nodes_in(&spec, family)) {
            return Some(format!("the kind configuration has no {family}"));
        }
        let packaged = self.target.on_real_nodes()?;
        let packs = packaged.local_images().ok()?.iter().any(|it| matches!(it, LocalImage::Pack { .. }));
        if packs && !cfg!(target_os = "linux") {
            return Some("only a Linux program can be packed as an image".into());
        }
        let abilities = launcher_for(&packaged).ok()?.abilities();
        scenario.needs.iter().find_map(|&need| abilities.lacks(need).or_else(|| packaged.lacks(need)))
    }

    /// This one, unless the scenario has real nodes and the target must be swapped for its chart or manifests.
    pub(super) fn for_scenario(self: &Arc<Self>, scenario: &Scenario) -> Result<Arc<Self>> {
        let Some(target) = self.target.on_real_nodes().filter(|_| scenario.has_real_nodes()) else {
            return Ok(self.clone());
        };
        target.check_program()?;
        Ok(Arc::new(Self {
            clusters_to_keep: self.clusters_to_keep.clone(),
            known_failures: self.known_failures.clone(),
            patience: self.patience,
            pauses: self.pauses.clone(),
            jobs: self.jobs.clone(),
            interrupt: self.interrupt.clone(),
            ..Self::new(target, self.spec.clone(), self.out.clone(), self.notify.clone())?
        }))
    }

    /// The cluster that a scenario runs on.
    pub fn spec_for(&self, scenario: &Scenario) -> ClusterSpec {
        let mut spec = self.spec.clone();
        spec.service_cidr_controller =
            spec.abilities().runs_service_cidr_controller || scenario.judges() == Judged::Cluster;
        spec.api_server_args.extend_from_slice(&self.target.file.api_server_args);
        if scenario.has_real_nodes() {
            spec.kind.real_nodes = RealNodes::Ordinary;
            spec.kind.sharing = None;
            spec.kind.config.get_or_insert_with(|| KindOptions::config_for(&Vec::from_iter(scenario.families())));
        } else if self.launcher.abilities().needs_pods {
            let has_workers = spec.kind.config.is_some() || self.launcher.needs_workers();
            spec.kind.real_nodes = RealNodes::Parked { has_workers };
        }
        spec
    }

    /// Whether each block must pass the proxy as a write to its node.
    pub(super) fn shows_writes(&self) -> bool {
        self.launcher.abilities().proxied && !self.bypass_proxy && self.target.file.blocks.are_on_nodes()
    }

    /// Counts one, if any more are to be kept.
    pub(super) fn keeps_another_cluster(&self) -> bool {
        self.clusters_to_keep.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
    }

    /// How long the first node of a run may wait. Whoever raised the patience has said that the target is slow.
    pub(super) fn first_node_patience(&self) -> Duration {
        if self.patience > DEFAULT_PATIENCE { self.patience } else { self.startup.min(self.patience) }
    }
}
