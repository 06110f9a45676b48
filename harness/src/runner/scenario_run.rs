//! One scenario in progress: its parts, and the order of its steps.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Node;
use tempfile::TempDir;
use tokio_util::task::AbortOnDropHandle;

use super::agents::{NodeAgent, NodeObjects, renew_stores};
use super::clock::Clock;
use super::install::{install, is_node};
use super::made::Made;
use super::observer::Observer;
use super::pool_state::PoolState;
use super::replicas::{ReplicaCount, Replicas};
use super::steps::pools::reconfigure;
use super::steps::{self, Background};
use super::{Played, PreparedCluster, RunConfig, Stop};
use crate::checker::Checker;
use crate::cluster::api::{self, ApiContext};
use crate::cluster::store;
use crate::host::logs::LogClock;
use crate::model::catalogue::Judged;
use crate::model::error::{Context, Error, Result};
use crate::model::history::{Event, Header};
use crate::runner::Recorder;
use crate::runner::proxy::{Proxy, StandIns};
use crate::spec::scenario::steps::Step;
use crate::spec::scenario::{NodeNames, Scenario, WrittenStep};
use crate::spec::target::{Feature, NodeSetting};

pub(crate) struct ScenarioRun {
    pub(super) config: Arc<RunConfig>,
    pub(super) scenario: Scenario,
    pub recorder: Recorder,
    pub(super) clock: Clock,
    probes: AbortOnDropHandle<()>,
    pub(super) background: Background,
    // The target goes before its proxy, its folder and its cluster.
    pub replicas: Replicas,
    pub(super) proxy: Arc<Proxy>,
    pub(super) observer: Observer,
    pub(super) log_clock: LogClock,
    pub(super) scratch: TempDir,
    pub(super) prepared: PreparedCluster,

    pub node_names: NodeNames,
    pub(super) pool_state: PoolState,
    pub made: Made,
    pub(super) node_objects: Arc<NodeObjects>,
    /// As they were when etcd was copied.
    pub(super) backed_up_names: NodeNames,
    pub(super) removed_real_nodes: Vec<Node>,
    /// What an earlier attempt found the allocator to need after each start.
    pub(super) warm_up: Option<Duration>,

    pub(super) steps_played: usize,
    over: bool,
}

impl ScenarioRun {
    pub async fn open(config: &Arc<RunConfig>, scenario: &Scenario) -> Result<Self> {
        let target = &config.target;
        if scenario.judges() == Judged::Target {
            for build in config.other_build.iter().map(|(other, _)| other).chain([config]) {
                build.launcher.fetch(build).await?;
            }
        }
        let prepared = PreparedCluster::lease(config, config.spec_for(scenario)).await?;
        let (writes_visible, borrowed) = (config.shows_writes(), config.spec.abilities().is_borrowed);
        let blocks_stay = !target.file.features.contains(&Feature::ReturnsSpareBlocks);
        let (block_use, header) = (target.file.block_use(), scenario.header(target.name()));
        let (has_real_nodes, builds) = (scenario.has_real_nodes(), config.other_build.as_ref().map(|it| it.1));
        let header = Header { writes_visible, borrowed, has_real_nodes, blocks_stay, block_use, builds, ..header };
        let recorder = Recorder::new(header);
        let clock = Clock::new(&recorder, prepared.discovery.nodes(), borrowed);

        let nodes = prepared.discovery.nodes();
        let mut made = Made::after(&nodes).await?;
        if has_real_nodes {
            made.forbid_reuse();
        }
        for node in target.objects.iter().filter(|object| is_node(object)) {
            made.note_node(api::name_of(node));
            api::apply(&nodes, node).await.api("create a node of the target's")?;
        }
        renew_stores(&prepared.discovery, target).await?;
        let observer = Observer::start(&recorder, &prepared.discovery, target).await?;

        let count = ReplicaCount::of(config, scenario, &prepared).await?;
        let scratch = tempfile::tempdir_in(prepared.cluster.dir()).cannot("make a folder for the target")?;
        let certificate = prepared.deployer.as_ref().map(|deployer| &deployer.certificate);
        let proxy = Arc::new(Proxy::start(&prepared.cluster, certificate, count.actual, recorder.clone()).await?);
        let replicas = Replicas::new(config, &proxy, &clock, count, scratch.path(), &prepared)?;
        let mut run = Self {
            probes: AbortOnDropHandle::new(tokio::spawn(clock.clone().run(replicas.process_id_source()))),
            log_clock: LogClock::start(scratch.path(), recorder.began()),
            clock,
            replicas,
            node_objects: NodeObjects::new(config, &prepared.discovery).into(),
            background: Background::default(),
            backed_up_names: NodeNames::default(),
            config: config.clone(),
            scenario: if borrowed { scenario.clone() } else { scenario.widened_for(target.file.usual_block_use()) },
            recorder,
            proxy,
            observer,
            scratch,
            prepared,
            node_names: NodeNames::default(),
            pool_state: PoolState::default(),
            made,
            removed_real_nodes: Vec::new(),
            warm_up: None,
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
        self.world(|world| world.nodes.blocks(node).to_vec())
    }

    /// Sets up the first pools, and starts the target unless a step is to.
    pub async fn begin(&mut self) {
        let scenario = self.scenario.clone();
        self.attempt(async |run| {
            run.replicas.counted.check()?;
            if let Some(id) = run.prepared.cluster.record().map(|record| record.run().to_owned()) {
                return steps::borrowed::begin(run, &id).await;
            }
            reconfigure(run, scenario.pools.clone(), scenario.service_ranges.clone(), false).await?;
            if scenario.starts_target() { run.start_target(true, false).await } else { Ok(()) }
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
            self.recorder.record(Event::Changing);
        }
        steps::play(self, step).await
    }

    /// Stops the target, takes its pools away, and makes the target of `config` the one that later steps act on.
    pub async fn switch_to(&mut self, config: &Arc<RunConfig>) {
        self.made.forbid_reuse();
        self.background.stop().await;
        self.attempt(async |run| {
            config.launcher.fetch(config).await?;
            run.stop_replicas(&run.replicas.running(), false).await?;
            reconfigure(run, Vec::new(), Vec::new(), false).await?;
            run.prepared.installation = install(&run.prepared.discovery, &config.target, Vec::new()).await?;
            run.prepared.provide_garbage_collector(config).await?;
            let (count, scratch) = (run.replicas.counted, run.scratch.path());
            run.replicas = Replicas::new(config, &run.proxy, &run.clock, count, scratch, &run.prepared)?;
            run.probes = AbortOnDropHandle::new(tokio::spawn(run.clock.clone().run(run.replicas.process_id_source())));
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
        let clock = self.clock.clone();
        let played = tokio::select! {
            biased;
            () = interrupt.cancelled() => {
                recorder.record(Event::Interrupted);
                Err(Stop::Ended)
            }
            () = recorder.until(Checker::is_decided) => Err(Stop::Ended),
            lost = clock.cluster_lost() => Err(lost.into()),
            played = action(self) => played,
        };
        let Err(stop) = played else { return };
        self.over = true;
        // A dead control plane is the cause of whatever else went wrong.
        let error = match (self.prepared.cluster.check_alive().await, stop) {
            (Err(error), _) => error,
            _ if recorder.ask(Checker::is_decided) => return,
            (_, Stop::Error(error)) => error,
            (_, Stop::Exited) => Error::environment("the target exited before it was ready").help("read its log"),
            (_, Stop::Ended) => return,
        };
        recorder.record(Event::from(&error));
    }

    async fn follow_pools(&mut self) -> Result<()> {
        self.pool_state.objects = None;
        if let Some(template) = &self.config.target.file.pool_object {
            let objects = self.prepared.discovery.home_of(template).await?;
            self.observer.follow(objects.clone(), true).await?;
            self.config.health.pool_resource.get_or_init(|| api::resource_of(&objects));
            self.pool_state.objects = Some(objects);
        }
        for write in self.config.target.sample_node_objects()? {
            self.observer.follow(self.prepared.discovery.home_of(&write.object).await?, false).await?;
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
        let states: Vec<_> = self.world(|world| {
            world.nodes.all().filter(|it| it.is_ours && !it.is_let_go()).map(|it| it.state.clone()).collect()
        });
        for state in &states {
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
        self.recorder.record(Event::TargetSwitched {
            name,
            writes_visible,
            block_use: self.config.target.file.block_use(),
        });
        Ok(self.observe_anew().await?)
    }

    pub(super) async fn observe_anew(&mut self) -> Result<()> {
        self.observer = Observer::start(&self.recorder, &self.prepared.discovery, &self.config.target).await?;
        self.follow_pools().await
    }
}
