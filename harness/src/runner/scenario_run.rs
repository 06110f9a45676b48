//! One scenario in progress: its parts, and the order of its steps.

use std::sync::Arc;
use std::time::Instant;

use tempfile::TempDir;

use super::agents::{NodeAgent, NodeObjects, renew_stores};
use super::install::{install, is_node};
use super::made::Made;
use super::observer::Observer;
use super::pace::Pace;
use super::pool_state::PoolState;
use super::replicas::Replicas;
use super::steps::lifecycle::{start_target, stop_replicas};
use super::steps::pools::reconfigure;
use super::steps::{Background, Step, StepFamily};
use super::{Played, PreparedCluster, RunConfig, Stop};
use crate::cluster::api::{self, ApiContext};
use crate::cluster::store;
use crate::host::logs::LogClock;
use crate::model::catalogue::Judged;
use crate::model::error::{Context, Result};
use crate::model::history::{Event, Header};
use crate::runner::Recorder;
use crate::runner::proxy::{Proxy, StandIns};
use crate::spec::scenario::{ExpectedNodes, Need, Scenario, WrittenStep};
use crate::spec::target::{Feature, NodeSetting};

pub(crate) struct ScenarioRun {
    pub(super) config: Arc<RunConfig>,
    pub(super) scenario: Scenario,
    pub recorder: Recorder,
    pub(super) background: Background,
    // The target goes before its proxy, its folder and its cluster.
    pub replicas: Replicas,
    pub(super) proxy: Arc<Proxy>,
    pub observer: Observer,
    pub(super) log_clock: LogClock,
    pub(super) scratch: TempDir,
    pub(super) prepared: PreparedCluster,

    pub expected: ExpectedNodes,
    pub(super) pace: Pace,
    pub(super) pool_state: PoolState,
    pub made: Made,
    pub(super) node_objects: Arc<NodeObjects>,
    /// The nodes as they were when etcd was copied.
    pub(super) backed_up: ExpectedNodes,
    /// The UIDs that the last `expectObjects` found.
    pub(super) counted: Vec<String>,

    pub(super) began: Instant,
    steps_played: usize,
    over: bool,
}

impl ScenarioRun {
    pub async fn open(config: &Arc<RunConfig>, scenario: &Scenario) -> Result<Self> {
        let target = &config.target;
        if scenario.judges() == Judged::Target {
            config.launcher.fetch(config).await?;
        }
        let prepared = PreparedCluster::lease(config, config.spec_for(scenario)).await?;
        let (writes_visible, borrowed) = (config.shows_writes(), config.spec.abilities().is_borrowed);
        let blocks_stay = !target.file.features.contains(&Feature::ReturnsSpareBlocks);
        let recorder =
            Recorder::new(Header { writes_visible, borrowed, blocks_stay, ..scenario.header(target.name()) });
        let began = Instant::now();

        let nodes = prepared.discovery.nodes();
        let mut made = Made::after(&nodes).await?;
        if scenario.has_real_nodes() {
            made.spoil_cluster();
        }
        for node in target.objects.iter().filter(|object| is_node(object)) {
            made.note_node(api::name_of(node));
            api::apply(&nodes, node).await.api("create a node of the target's")?;
        }
        renew_stores(&prepared.discovery, target).await?;
        let observer = Observer::start(&recorder, &prepared.discovery, target).await?;

        let count = if target.file.is_running() { 0 } else { scenario.replicas.or(target.file.replicas).unwrap_or(1) };
        let scratch = tempfile::tempdir_in(prepared.cluster.dir()).cannot("make a folder for the target")?;
        let proxy = Arc::new(Proxy::start(&prepared.cluster, count, recorder.clone()).await?);
        let mut run = Self {
            replicas: Replicas::new(config, &proxy, &recorder, count, scratch.path(), &prepared)?,
            node_objects: NodeObjects::new(config, &prepared.discovery).into(),
            background: Background::default(),
            backed_up: ExpectedNodes::default(),
            config: config.clone(),
            scenario: scenario.clone(),
            recorder,
            proxy,
            observer,
            log_clock: LogClock::start(scratch.path(), began),
            scratch,
            prepared,
            expected: ExpectedNodes::default(),
            pace: Pace::default(),
            pool_state: PoolState::default(),
            made,
            counted: Vec::new(),
            began,
            steps_played: 0,
            over: false,
        };
        run.follow_pools().await?;
        run.name_stand_ins().await?;
        Ok(run)
    }

    pub fn prepared(&self) -> &PreparedCluster {
        &self.prepared
    }

    pub(super) fn is_over(&self) -> bool {
        self.over
    }

    pub fn config(&self) -> &RunConfig {
        &self.config
    }

    pub fn blocks(&self, node: &str) -> Vec<String> {
        self.observer.read(|view| view.blocks(node).to_vec())
    }

    /// Sets up the first pools, and starts the target unless a step is to.
    pub async fn begin(&mut self) {
        let scenario = self.scenario.clone();
        self.attempt(async |run| {
            if let Some(id) = run.prepared.cluster.record().map(|record| record.run().to_owned()) {
                return super::steps::borrowed::begin(run, &id).await;
            }
            reconfigure(run, scenario.pools.clone(), scenario.service_ranges.clone(), false).await?;
            if scenario.starts_target() { start_target(run, true).await } else { Ok(()) }
        })
        .await;
    }

    pub async fn play(&mut self, written: &WrittenStep) {
        self.steps_played += 1;
        if !self.over && self.config.pauses.is_before(self.steps_played, written) {
            self.pause(&format!("before step {}, {}", self.steps_played, written.text)).await;
        }
        let step = Event::Step { number: self.steps_played, text: written.text.clone() };
        self.attempt(async |run| {
            run.recorder.record(step);
            run.perform(&written.step).await
        })
        .await;
    }

    pub async fn perform(&mut self, step: &Step) -> Played {
        if step.changes_the_rules() {
            self.pace.next_epoch();
        }
        step.play(self).await
    }

    /// Stops the target, takes its pools away, and makes the target of `config` the one that later steps act on.
    pub async fn switch_to(&mut self, config: &Arc<RunConfig>) {
        self.made.spoil_cluster();
        self.background.stop().await;
        self.attempt(async |run| {
            config.launcher.fetch(config).await?;
            stop_replicas(run, &run.replicas.running(), false).await?;
            reconfigure(run, Vec::new(), Vec::new(), false).await?;
            run.prepared.installation = install(&run.prepared.discovery, &config.target, Vec::new()).await?;
            run.prepared.provide_garbage_collector(config).await?;
            let (count, scratch) = (run.replicas.count(), run.scratch.path());
            run.replicas = Replicas::new(config, &run.proxy, &run.recorder, count, scratch, &run.prepared)?;
            run.config = config.clone();
            run.switch_observer().await?;
            run.switch_agents().await
        })
        .await;
    }

    /// Does something unless the scenario is over, gives up once it is decided, and records why it failed.
    pub async fn attempt(&mut self, action: impl AsyncFnOnce(&mut Self) -> Played) {
        if self.over {
            return;
        }
        let (recorder, interrupt) = (self.recorder.clone(), self.config.interrupt.clone());
        let played = tokio::select! {
            biased;
            () = interrupt.cancelled() => Err(Stop::Doubt("interrupted".into())),
            () = recorder.decided() => Err(Stop::Decided),
            played = action(self) => played,
        };
        let Err(stop) = played else { return };
        self.over = true;
        let event = match (self.prepared.cluster.check_alive(), stop) {
            (_, Stop::Doubt(reason)) => Event::Doubt { reason },
            (Err(error), _) | (_, Stop::Broken(error)) => Event::from(&error),
            (_, Stop::Mistake(why)) => Event::Doubt {
                reason: format!("step {} of the scenario is at fault, not the target: {why}", self.steps_played),
            },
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

    async fn follow_pools(&mut self) -> Result<()> {
        self.pool_state.objects = None;
        if let Some(template) = &self.config.target.file.pool_object {
            let objects = self.prepared.discovery.home_of(template).await?;
            self.observer.follow_pools(objects.clone()).await?;
            self.pool_state.objects = Some(objects);
        }
        Ok(())
    }

    pub(super) fn agents(&self) -> [Arc<dyn NodeAgent>; 2] {
        [self.node_objects.clone(), self.replicas.side.clone()]
    }

    async fn name_stand_ins(&self) -> Result<()> {
        let written = self.observer.block_objects().map(api::resource_of).collect();
        let mut read = Vec::new();
        for template in &self.config.target.file.node_objects {
            read.push(api::resource_of(&self.prepared.discovery.home_of(template).await?));
        }
        self.proxy.set_stand_ins(StandIns { read, written, stores: store::of_target(&self.config.target)? });
        Ok(())
    }

    /// Gives the scenario's nodes the agents of the present target.
    async fn switch_agents(&mut self) -> Played {
        self.name_stand_ins().await?;
        self.node_objects = NodeObjects::new(&self.config, &self.prepared.discovery).into();
        let states: Vec<_> = self.observer.read(|view| view.nodes.values().map(|seen| seen.state.clone()).collect());
        for state in states.iter().filter(|state| self.expected.get(&state.name).is_some()) {
            for agent in self.agents() {
                agent.node_added(NodeSetting { name: &state.name, uid: &state.uid, blocks: &[], pool: None }).await?;
            }
        }
        Ok(())
    }

    /// From here on, blocks are where the present target keeps them.
    async fn switch_observer(&mut self) -> Played {
        self.catch_up().await?;
        let (name, writes_visible) = (self.config.target.name().into(), self.config.shows_writes());
        self.recorder.record(Event::TargetSwitched { name, writes_visible });
        Ok(self.observe_anew().await?)
    }

    pub(super) async fn observe_anew(&mut self) -> Result<()> {
        self.observer = Observer::start(&self.recorder, &self.prepared.discovery, &self.config.target).await?;
        self.follow_pools().await
    }
}
