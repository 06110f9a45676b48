//! One scenario in progress, and the ways in which its steps wait.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::ListParams;
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use super::api::{self, ApiContext, Objects};
use super::install::{install, is_node};
use super::observer::{Observer, Subject, version_of};
use super::replicas::Replicas;
use super::steps::{Arrival, Offers};
use super::{POLL, Played, Rig, SETUP_PATIENCE, Site, Stop};
use crate::catalogue::Judged;
use crate::duration::Period;
use crate::error::{Context, Error, Result};
use crate::history::{Event, Header, Recorder};
use crate::proxy::Proxy;
use crate::scenario::{Need, Roster, Scenario, WrittenStep};
use crate::target::BlockSource;

/// A quiet period lasts at least this many times the longest that the target took over a node.
const QUIET_LATENCIES: u32 = 4;
/// How many times longer it may get, for a target that is never idle.
const MOST_QUIET_STRETCH: u32 = 8;

pub(crate) struct Stage {
    pub(super) rig: Arc<Rig>,
    pub(super) scenario: Scenario,
    pub recorder: Recorder,
    // The target goes before its proxy, its folder and its cluster.
    pub replicas: Replicas,
    pub(super) proxy: Arc<Proxy>,
    pub observer: Observer,
    pub(super) scratch: TempDir,
    pub(super) site: Site,

    pub roster: Roster,
    pub(super) arrivals: HashMap<String, Arrival>,
    pub(super) offers: Offers,
    /// Objects that steps created, to be deleted at the end.
    pub(super) created: Vec<(Objects, String)>,
    /// The UIDs that the last `expectObjects` found.
    pub(super) counted: Vec<String>,

    /// Counts the steps that could change whether a node is served.
    pub(super) epoch: u64,
    pub(super) slowest_service: Duration,
    pub(super) began: (Instant, jiff::Timestamp),
    /// Whether the cluster is still as its layout says, and so can be used again.
    pub reusable: bool,
    steps_played: usize,
    over: bool,
}

impl Stage {
    pub async fn open(rig: &Arc<Rig>, scenario: &Scenario) -> Result<Self> {
        let target = &rig.target;
        if scenario.judges() == Judged::Target {
            rig.launcher().await?;
        }
        let site = Site::lease(rig, rig.spec_for(scenario)).await?;
        let recorder = Recorder::new(Header {
            scenario: scenario.name.clone(),
            profile: scenario.profile.clone(),
            verifies: scenario.verifies.clone(),
            target: target.name().into(),
            writes_visible: !target.file.runs_in_cluster()
                && !rig.bypass_proxy
                && !matches!(target.file.blocks, Some(BlockSource::Object { .. })),
        });
        let began = (Instant::now(), jiff::Timestamp::now());

        let nodes = site.kinds.nodes();
        for node in target.objects.iter().filter(|object| is_node(object)) {
            api::apply(&nodes, node).await.api("create a node of the target's")?;
        }
        let mut observer = Observer::new(recorder.clone(), target.file.blocks.clone());
        observer.follow(Subject::Nodes, nodes).await?;

        let count = scenario.replicas.or(target.file.replicas).unwrap_or(1);
        let scratch = tempfile::tempdir_in(site.cluster.dir()).cannot("make a folder for the target")?;
        let proxy = Arc::new(Proxy::start(&site.cluster, count, recorder.clone()).await?);
        let mut stage = Self {
            replicas: Replicas::new(rig, &proxy, &recorder, count, scratch.path(), &site)?,
            rig: rig.clone(),
            scenario: scenario.clone(),
            recorder,
            proxy,
            observer,
            scratch,
            site,
            roster: Roster::default(),
            arrivals: HashMap::new(),
            offers: Offers::default(),
            created: Vec::new(),
            counted: Vec::new(),
            epoch: 0,
            slowest_service: Duration::ZERO,
            began,
            reusable: !scenario.has_real_nodes(),
            steps_played: 0,
            over: false,
        };
        if let Some(objects) = stage.block_objects().await? {
            stage.observer.follow(Subject::BlockObjects, objects).await?;
        }
        stage.follow_pools().await?;
        Ok(stage)
    }

    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn rig(&self) -> &Rig {
        &self.rig
    }

    pub fn blocks(&self, node: &str) -> Vec<String> {
        self.observer.read(|view| view.blocks(node).to_vec())
    }

    /// Sets up the first pools, and starts the target unless a step is to.
    pub async fn begin(&mut self) {
        let scenario = self.scenario.clone();
        self.attempt(async |stage| {
            stage.reconfigure(scenario.pools.clone(), scenario.service_ranges.clone(), false).await?;
            if scenario.starts_target() { stage.start_target(true).await } else { Ok(()) }
        })
        .await;
    }

    pub async fn play(&mut self, written: &WrittenStep) {
        self.steps_played += 1;
        let step = Event::Step { number: self.steps_played, text: written.text.clone() };
        self.attempt(async |stage| {
            stage.recorder.record(step);
            stage.perform(&written.step).await
        })
        .await;
    }

    /// Stops the target, takes its pools away, and makes the target of `rig` the one that later steps act on.
    pub async fn switch_to(&mut self, rig: &Arc<Rig>) {
        self.reusable = false;
        self.attempt(async |stage| {
            stage.stop_replicas(&stage.replicas.running(), false).await?;
            stage.reconfigure(Vec::new(), Vec::new(), false).await?;
            stage.site.installation = install(&stage.site.kinds, &rig.target, Vec::new()).await?;
            let (count, scratch) = (stage.replicas.count(), stage.scratch.path());
            stage.replicas = Replicas::new(rig, &stage.proxy, &stage.recorder, count, scratch, &stage.site)?;
            stage.rig = rig.clone();
            Ok(stage.follow_pools().await?)
        })
        .await;
    }

    /// Does something unless the scenario is over, gives up once it is decided, and records why it failed.
    pub async fn attempt(&mut self, action: impl AsyncFnOnce(&mut Self) -> Played) {
        if self.over {
            return;
        }
        let (recorder, interrupt) = (self.recorder.clone(), self.rig.interrupt.clone());
        let played = tokio::select! {
            biased;
            () = interrupt.cancelled() => Err(Stop::Doubt("interrupted".into())),
            () = recorder.decided() => Err(Stop::Decided),
            played = action(self) => played,
        };
        let Err(stop) = played else { return };
        self.over = true;
        let event = match (self.site.cluster.check_alive(), stop) {
            (_, Stop::Doubt(reason)) => Event::Doubt { reason },
            (Err(error), _) | (_, Stop::Broken(error)) => Event::Broken { reason: error.to_string() },
            (_, Stop::Unmet(message)) => Event::Unmet { message },
            (_, Stop::Exited) => Event::Doubt { reason: "the target exited before it was ready".into() },
            (_, Stop::Decided) => return,
        };
        recorder.record(event);
    }

    /// Whether the scenario asks so little that a target which serves no node in it would serve none in any.
    pub(super) fn is_plain(&self) -> bool {
        let is_basic = |need: &Need| matches!(need, Need::Family(_) | Need::PresetBlocks);
        !self.scenario.is_extended() && self.scenario.needs.iter().all(is_basic)
    }

    /// Lets the target do all that it will. Only time in which it is idle counts, so that a loaded machine makes the
    /// wait longer and not the proof weaker.
    pub(super) async fn stay_quiet(&self) {
        let scaled = (self.slowest_service * QUIET_LATENCIES).min(self.rig.patience / 2);
        let quiet = scaled.max(self.rig.target.file.quiet());
        sleep(self.proxy.read(|state| state.watch_delay())).await;
        let (began, mut idle) = (Instant::now(), Duration::ZERO);
        let longest = (quiet * MOST_QUIET_STRETCH).min(self.rig.patience).max(quiet);
        while idle < quiet && began.elapsed() < longest {
            sleep(POLL).await;
            if !self.replicas.any_busy() && !self.proxy.read(|state| state.has_writes_under_way()) {
                idle += POLL;
            }
        }
    }

    /// A quiet period that lasts at least `least`.
    pub(super) async fn stay_quiet_for(&self, least: Duration) {
        tokio::join!(self.stay_quiet(), sleep(least));
    }

    /// Reads a condition until it holds. At the end of the target's patience, its last complaint is the failure.
    pub(super) async fn eventually<F>(&self, check: impl Fn() -> F) -> Played
    where
        F: Future<Output = Result<Option<String>>>,
    {
        let began = Instant::now();
        while let Some(complaint) = check().await? {
            if began.elapsed() > self.rig.patience {
                return Err(Stop::Unmet(format!("after {}, {complaint}", Period(self.rig.patience))));
            }
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Waits for something that is up to the cluster, and not to the target.
    pub(super) async fn cluster_does(&self, what: &str, wait: impl Future<Output = ()>) -> Played {
        let late = || Error::environment(format!("the cluster did not {what} within {}", Period(SETUP_PATIENCE)));
        Ok(timeout(SETUP_PATIENCE, wait).await.map_err(|_| late())?)
    }

    pub(super) async fn writes_land(&self) {
        let landed = self.proxy.until(|state| !state.has_writes_under_way());
        // A target that never stops writing is no reason to wait for ever.
        let _ = timeout(SETUP_PATIENCE / 10, landed).await;
    }

    pub(super) async fn watch_reaches(&self, version: u64) -> Played {
        self.cluster_does("report a change to a node", self.observer.until(|view| view.version >= version)).await
    }

    /// Returns once the history holds all that has happened to nodes so far.
    pub(super) async fn catch_up(&self) -> Played {
        self.writes_land().await;
        let nodes = self.site.kinds.nodes().list(&ListParams::default()).await.api("list the nodes")?;
        self.watch_reaches(nodes.iter().map(version_of).max().unwrap_or_default()).await?;
        let Some(objects) = self.block_objects().await? else { return Ok(()) };
        let objects = objects.list(&ListParams::default()).await.api("list the objects that hold blocks")?;
        let version = objects.iter().map(version_of).max().unwrap_or_default();
        self.cluster_does("report a node's blocks", self.observer.until(|view| view.external_version >= version)).await
    }

    /// Where the target keeps blocks, if not on the nodes.
    pub(super) async fn block_objects(&self) -> Result<Option<Objects>> {
        let Some(BlockSource::Object { api_version, kind, .. }) = &self.rig.target.file.blocks else { return Ok(None) };
        self.site.kinds.of(api_version, kind, None).await.map(Some)
    }
}
