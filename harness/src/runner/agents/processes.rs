//! The processes that a target has beside its replicas: an agent for each node, and companions.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::FutureExt;
use futures::future::{BoxFuture, ready, try_join_all};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::NodeAgent;
use crate::host::process::{Exit, Port, free_port, log_tail};
use crate::model::cidr::Cidr;
use crate::model::error::{Error, Result};
use crate::model::history::Event;
use crate::model::pool::Pool;
use crate::runner::builds::Builds;
use crate::runner::launcher::{Home, Instance, Signal, write_files};
use crate::runner::replicas::GRACE;
use crate::runner::{POLL, Recorder, RunConfig};
use crate::spec::target::{Launch, NodeSetting, Setting};

pub(crate) struct SideProcesses {
    config: Arc<RunConfig>,
    builds: Arc<Builds>,
    recorder: Recorder,
    scratch: PathBuf,
    kubeconfig: PathBuf,
    companion_ports: Vec<Port>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The pools and Service ranges that the target runs with, while it runs.
    told: Option<(Vec<Pool>, Vec<Cidr>)>,
    /// Each node that exists, with its agent if that has been started.
    agents: BTreeMap<String, Option<Running>>,
    /// Every node that has had an agent.
    agent_numbers: BTreeMap<String, usize>,
    companions: Vec<Running>,
}

/// What is needed to start a process, and to start it again.
struct Job {
    config: Arc<RunConfig>,
    launch: Launch,
    dir: PathBuf,
    kubeconfig: PathBuf,
    log: PathBuf,
}

impl Job {
    async fn start(&self) -> Result<Arc<dyn Instance>> {
        let Self { config, launch, dir, kubeconfig, log } = self;
        config.launcher.start(launch, Home { config, dir, kubeconfig, log, pod: None }).await
    }
}

/// Dropping it kills the process.
struct Running {
    /// Its latest try.
    process: watch::Receiver<Arc<dyn Instance>>,
    /// Records its end, unless it is aborted first.
    watcher: JoinSet<()>,
    _ports: Vec<Port>,
}

impl SideProcesses {
    /// Starts none yet.
    pub(in crate::runner) fn new(
        config: &Arc<RunConfig>,
        builds: &Arc<Builds>,
        recorder: &Recorder,
        scratch: &Path,
        kubeconfig: PathBuf,
    ) -> Result<Self> {
        let names = config.target.file.companions.iter().flat_map(|companion| &companion.ports);
        let companion_ports = names.map(|_| free_port()).collect::<Result<_>>()?;
        let (config, recorder, scratch) = (config.clone(), recorder.clone(), scratch.to_owned());
        Ok(Self {
            config,
            builds: builds.clone(),
            recorder,
            scratch,
            kubeconfig,
            companion_ports,
            state: Mutex::default(),
        })
    }

    /// One process's own ports: `port`, and then the named ones.
    pub fn claim_ports(&self) -> Result<Vec<Port>> {
        (0..=self.config.target.file.ports.len()).map(|_| free_port()).collect()
    }

    /// The numbers of the named ports, for a process that has claimed `own`.
    pub fn named_ports(&self, own: &[Port]) -> Vec<u16> {
        own.iter().skip(1).chain(&self.companion_ports).map(Port::number).collect()
    }

    pub fn companion_logs(&self) -> impl Iterator<Item = PathBuf> {
        self.config.target.file.companions.iter().map(|it| self.scratch.join(format!("companion-{}.log", it.name)))
    }

    /// Each with the name of its node.
    pub fn agent_logs(&self) -> Vec<(String, PathBuf)> {
        let nodes = Vec::from_iter(self.state().agent_numbers.keys().cloned());
        nodes.into_iter().map(|node| (node.clone(), self.agent_dir(&node).with_added_extension("log"))).collect()
    }

    pub fn agent_ids(&self) -> Vec<u32> {
        self.state().agents.values().flatten().flat_map(|agent| agent.process.borrow().pids()).collect()
    }

    /// Starts the companions unless they run, and returns once they listen.
    pub async fn start_companions(&self) -> Result<()> {
        let (target, mut their_ports) = (&self.config.target, self.companion_ports.iter());
        let started = self.state().companions.len();
        for (companion, log) in target.file.companions.iter().zip(self.companion_logs()).skip(started) {
            let name = companion.name.clone();
            let ended = move |how| Some(Event::Broken { reason: format!("the companion {name} ended with {how}") });
            let launch = |setting: &Setting<'_>| target.companion_launch(companion, setting);
            let running = self.spawn(&self.config, log.with_extension(""), launch, None, ended).await?;
            self.state().companions.push(running);
            for port in their_ports.by_ref().take(companion.ports.len()) {
                let listens = async {
                    while TcpStream::connect(port.address()).await.is_err() {
                        sleep(POLL).await;
                    }
                };
                timeout(target.file.startup(), listens).await.map_err(|_| {
                    let (name, address, tail) = (&companion.name, port.address(), log_tail(&log, 5));
                    Error::environment(format!("the companion {name} does not listen on {address}\n{tail}"))
                        .help("give it each of its `ports`, or raise `startup`")
                })?;
            }
        }
        Ok(())
    }

    /// Runs an agent for each node, from now until they are stopped.
    pub async fn start_agents(&self, pools: &[Pool], service_ranges: &[Cidr]) -> Result<()> {
        self.state().told = Some((pools.to_vec(), service_ranges.to_vec()));
        let idle: Vec<_> =
            self.state().agents.iter().filter(|(_, it)| it.is_none()).map(|(it, _)| it.clone()).collect();
        try_join_all(idle.iter().map(|node| self.start_agent(node))).await.map(drop)
    }

    pub async fn stop_agents(&self, kill: bool) {
        self.state().told = None;
        let agents: Vec<Running> = self.state().agents.values_mut().filter_map(Option::take).collect();
        futures::future::join_all(agents.into_iter().map(|agent| agent.stop(kill))).await;
    }

    async fn start_agent(&self, node: &str) -> Result<()> {
        let Some((pools, service_ranges)) = self.state().told.clone() else { return Ok(()) };
        let (build, pools, service_ranges) = (self.builds.current(), &pools[..], &service_ranges[..]);
        let launch = |it: &Setting<'_>| build.target.node_launch(&Setting { pools, service_ranges, ..*it }, node);
        let name = node.to_owned();
        let ended =
            move |how: Exit| (how.code != Some(0)).then(|| Event::AgentFailed { node: name, how: how.to_string() });
        let one_shot_of = build.target.file.node_retry_codes.first().map(|_| node.to_owned());
        let agent = self.spawn(build, self.agent_dir(node), launch, one_shot_of, ended).await?;
        self.state().agents.insert(node.into(), Some(agent));
        Ok(())
    }

    /// It is numbered, as a node's name can be too long for a file's.
    fn agent_dir(&self, node: &str) -> PathBuf {
        let numbers = &mut self.state().agent_numbers;
        let next = numbers.len();
        self.scratch.join(format!("agent-{}", numbers.entry(node.into()).or_insert(next)))
    }

    /// Its log is beside `dir`. The one-shot agent of a node is run again whenever that node needs a block.
    async fn spawn(
        &self,
        build: &Arc<RunConfig>,
        dir: PathBuf,
        launch: impl FnOnce(&Setting<'_>) -> Result<Launch>,
        one_shot_of: Option<String>,
        ended: impl FnOnce(Exit) -> Option<Event> + Send + 'static,
    ) -> Result<Running> {
        let (config, own, kubeconfig) = (build.clone(), self.claim_ports()?, self.kubeconfig.clone());
        let (port, ports) = (own[0].number(), self.named_ports(&own));
        let launch =
            launch(&Setting { kubeconfig: &kubeconfig, dir: &dir, port, ports: &ports, ..Setting::sample(&[]) })?;
        write_files(&launch, &dir)?;
        // A silence then spans a whole try.
        let pause = config.target.file.quiet() / 2;
        let job = Job { log: dir.with_added_extension("log"), config, launch, dir, kubeconfig };
        let (latest, process) = watch::channel(job.start().await?);
        let (recorder, mut watcher) = (self.recorder.clone(), JoinSet::new());
        watcher.spawn(async move {
            let last_exit = async {
                loop {
                    let process = latest.borrow().clone();
                    let exit = process.exited().await?;
                    let is_retried = |code| code == 0 || job.config.target.file.node_retry_codes.contains(&code);
                    let Some(node) = one_shot_of.as_ref().filter(|_| exit.code.is_some_and(is_retried)) else {
                        return Ok(exit);
                    };
                    sleep(pause).await;
                    if exit.code == Some(0) {
                        recorder.until_world(|world| !world.nodes.is_served(node)).await;
                    }
                    latest.send_replace(job.start().await?);
                }
            };
            let event = last_exit.await.map_or_else(|it: Error| Some(Event::Broken { reason: it.to_string() }), ended);
            event.into_iter().for_each(|event| recorder.record(event));
        });
        Ok(Running { process, watcher, _ports: own })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Running {
    async fn stop(mut self, kill: bool) {
        self.watcher.shutdown().await;
        let process = self.process.borrow().clone();
        // A process that cannot be signalled is killed when it is dropped.
        if !kill && process.signal(Signal::Terminate).await.is_ok() {
            let _ = timeout(GRACE, process.exited()).await;
        }
        if process.signal(Signal::Kill).await.is_ok() {
            let _ = process.exited().await;
        }
    }
}

impl NodeAgent for SideProcesses {
    fn node_added<'a>(&'a self, node: NodeSetting<'a>) -> BoxFuture<'a, Result<()>> {
        if self.config.target.file.node_command.is_empty() {
            return ready(Ok(())).boxed();
        }
        self.state().agents.insert(node.name.into(), None);
        self.start_agent(node.name).boxed()
    }

    /// The machine goes, and its agent and files with it.
    fn node_leaving<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        let agent = self.state().agents.remove(name).flatten();
        futures::future::join_all(agent.map(|agent| agent.stop(true))).map(|_| Ok(())).boxed()
    }

    fn node_gone<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<()>> {
        if self.state().agent_numbers.contains_key(name) {
            let _ = fs::remove_dir_all(self.agent_dir(name));
        }
        ready(Ok(())).boxed()
    }
}
