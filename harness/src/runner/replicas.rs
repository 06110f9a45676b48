//! The target's replicas: starts them, signals them, and notes how they end.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch::Sender;
use tokio::task::JoinSet;

use super::agents::{Placeholder, SideProcesses};
use super::builds::Builds;
use super::clock::Clock;
use super::health::TargetHealth;
use super::launcher::{Deployer, Home, Instance, PodHome, Signal, write_files};
use super::{PreparedCluster, RunConfig};
use crate::cluster;
use crate::host::process::{Exit, Port, is_busy};
use crate::host::{http, logs};
use crate::model::cidr::Cidr;
use crate::model::error::{Context, Error, Result};
use crate::model::history::{Direction, Event, ReplicaChange};
use crate::model::pool::Pool;
use crate::runner::proxy::{Proxy, State};
use crate::spec::scenario::Scenario;
use crate::spec::target::{Launch, ReadySign, Setting};

/// How long a process has between SIGTERM and SIGKILL.
pub(super) const GRACE: Duration = Duration::from_secs(10);
/// The same at the end of a scenario. A race build of Go sleeps for a second as it exits.
const LAST_GRACE: Duration = Duration::from_secs(3);
/// Between the starts of a process that gives up at once, for as long as an outage lasts.
const CRASH_LOOP_PAUSE: Duration = Duration::from_millis(250);
/// How long after its first list a target of unknown habits may take to open a watch.
const WATCH_FOLLOWS_WITHIN: Duration = Duration::from_secs(5);

pub(crate) struct Replicas {
    all: Vec<Arc<Replica>>,
    pub(super) counted: ReplicaCount,
    supervisors: JoinSet<()>,
    pub(super) side: Arc<SideProcesses>,
    pub(super) builds: Arc<Builds>,
}

#[derive(Clone, Copy)]
pub(super) struct ReplicaCount {
    /// What templates know as `replicas`.
    pub asked: usize,
    /// A chart may make another number of pods of that.
    pub actual: usize,
    /// Those without the allocator's helpers.
    allocators: usize,
}

impl ReplicaCount {
    pub async fn of(config: &RunConfig, scenario: &Scenario, prepared: &PreparedCluster) -> Result<Self> {
        let file = &config.target.file;
        let asked = if file.is_running() { 0 } else { scenario.replicas.or(file.replicas).unwrap_or(1) };
        Ok(match prepared.deployer.as_ref().filter(|_| config.launcher.abilities().proxied) {
            Some(deployer) => {
                let (pods, allocators) = deployer.pod_count(&config.target, asked).await?;
                Self { asked, actual: pods.max(1), allocators: allocators.max(1) }
            }
            None => Self { asked, actual: asked, allocators: asked },
        })
    }

    pub fn check(self) -> Result<()> {
        let Self { asked, allocators, .. } = self;
        let too_few =
            Error::unsupported(format!("the scenario takes {asked} replicas, but the target has {allocators} here"))
                .help("pass `{{ replicas }}` to its chart, or give --kind-config a file with more nodes");
        if allocators < asked { Err(too_few) } else { Ok(()) }
    }
}

struct Replica {
    number: usize,
    count: ReplicaCount,
    builds: Arc<Builds>,
    deployer: Option<Arc<Deployer>>,
    health: Arc<TargetHealth>,
    proxy: Arc<Proxy>,
    clock: Clock,
    dir: PathBuf,
    kubeconfig: PathBuf,
    log: PathBuf,
    ports: Vec<Port>,
    named_ports: Vec<u16>,
    /// How many lines of its log were there before the last build first started.
    lines_of_first_build: OnceLock<usize>,
    status: Sender<Status>,
}

#[derive(Clone, Default)]
struct Status {
    process: Option<Arc<dyn Instance>>,
    /// That of the last build, whichever runs.
    launch: Option<Launch>,
    is_first_build: bool,
    ready: bool,
    stopping: bool,
    /// How many lines its log had when it started.
    earlier_lines: usize,
}

/// What the target is told on its command line or in its files.
#[derive(Clone, Copy)]
pub(super) struct Configuration<'a> {
    pub pools: &'a [Pool],
    pub service_ranges: &'a [Cidr],
}

impl Configuration<'_> {
    pub fn to_owned(self) -> (Vec<Pool>, Vec<Cidr>) {
        (self.pools.to_vec(), self.service_ranges.to_vec())
    }
}

impl Replicas {
    /// Prepares a folder and a kubeconfig for each replica under `scratch`, and starts none.
    pub(super) fn new(
        config: &Arc<RunConfig>,
        proxy: &Arc<Proxy>,
        clock: &Clock,
        counted: ReplicaCount,
        scratch: &Path,
        prepared: &PreparedCluster,
    ) -> Result<Self> {
        let count = counted.actual;
        // Node agents and companions share the number after the last replica's.
        let write_kubeconfig = |number: usize| -> Result<(PathBuf, PathBuf)> {
            let dir = scratch.join(format!("replica-{number}"));
            let kubeconfig = dir.with_extension("kubeconfig");
            let (address, ca_pem) = match config.bypass_proxy {
                true => (prepared.cluster.access.address, prepared.cluster.access.ca_pem.as_str()),
                false => (proxy.address(number), proxy.ca_pem()),
            };
            let kubeconfig_text = cluster::kubeconfig(address, ca_pem, &json!({"token": prepared.token()}));
            let written = fs::create_dir_all(&dir).and_then(|()| fs::write(&kubeconfig, kubeconfig_text));
            written.cannot(format_args!("write {}", kubeconfig.display()))?;
            Ok((dir, kubeconfig))
        };
        let builds = Arc::new(Builds::of(config));
        let side = SideProcesses::new(config, &builds, &clock.recorder, scratch, write_kubeconfig(count)?.1)?;
        let mut all = Vec::new();
        for number in 0..count {
            let ((dir, kubeconfig), ports) = (write_kubeconfig(number)?, side.claim_ports()?);
            all.push(Arc::new(Replica {
                number,
                count: counted,
                builds: builds.clone(),
                deployer: prepared.deployer.clone(),
                health: config.health.clone(),
                proxy: proxy.clone(),
                clock: clock.clone(),
                log: scratch.join(if count == 1 { "target.log".into() } else { format!("target-{number}.log") }),
                dir,
                kubeconfig,
                named_ports: side.named_ports(&ports),
                ports,
                lines_of_first_build: OnceLock::new(),
                status: Sender::default(),
            }));
        }
        let (side, mut supervisors) = (Arc::new(side), JoinSet::new());
        supervisors.spawn(kill_for_faults(proxy.clone(), all.clone(), side.clone()));
        Ok(Self { all, counted, supervisors, side, builds })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Those of the replicas alone.
    pub fn logs(&self) -> impl Iterator<Item = PathBuf> {
        self.all.iter().map(|replica| replica.log.clone())
    }

    /// The lines of a replica's log that the build under test has written.
    pub(super) fn own_lines(&self, number: usize, builds: Option<Direction>) -> Range<usize> {
        let border = self.all[number].lines_of_first_build.get().copied().unwrap_or(usize::MAX);
        match builds {
            Some(Direction::Upgrade) => border..usize::MAX,
            _ => 0..border,
        }
    }

    pub(super) fn runs_first_build(&self) -> bool {
        !self.those(|status| status.is_first_build).is_empty()
    }

    pub(super) fn log(&self, number: usize) -> &Path {
        &self.all[number].log
    }

    /// What its templates know as `port`.
    pub(super) fn port(&self, number: usize) -> u16 {
        self.all[number].ports[0].number()
    }

    /// The replicas that have a process.
    pub fn running(&self) -> Vec<usize> {
        self.those(|status| status.process.is_some())
    }

    pub fn any_busy(&self) -> bool {
        self.process_ids().into_iter().chain(self.side.agent_ids()).any(is_busy)
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.process_id_source()()
    }

    pub(super) fn process_id_source(&self) -> impl Fn() -> Vec<u32> + use<> {
        let all = self.all.clone();
        move || all.iter().filter_map(|it| Some(it.status.borrow().process.as_ref()?.pids())).flatten().collect()
    }

    fn those(&self, chosen: impl Fn(&Status) -> bool) -> Vec<usize> {
        self.all.iter().filter(|replica| chosen(&replica.status.borrow())).map(|replica| replica.number).collect()
    }

    /// Whether the running replicas were started with other flags or files than these.
    pub(super) fn need_restart_for(&self, configuration: Configuration<'_>) -> Result<bool> {
        let Some(replica) = self.running().first().map(|&number| &self.all[number]) else { return Ok(false) };
        let launch = replica.launch(&self.builds.last, configuration)?;
        Ok(replica.status.borrow().launch.as_ref() != Some(&launch))
    }

    /// Starts those that are down, among the first `count`.
    pub(super) async fn start(&mut self, configuration: Configuration<'_>, count: usize) -> Result<()> {
        self.side.start_companions().await?;
        for number in self.those(|status| status.process.is_none()).into_iter().filter(|&it| it < count) {
            let (replica, told) = (self.all[number].clone(), configuration.to_owned());
            let process = replica.spawn(configuration, None).await?;
            self.supervisors.spawn(replica.supervise(process, told));
        }
        self.side.start_agents(configuration.pools, configuration.service_ranges).await
    }

    pub(super) async fn until_ready(&self, numbers: &[usize]) {
        for &number in numbers {
            self.all[number].until(|status| status.ready).await;
        }
    }

    /// Resolves when one of these has no process.
    pub(super) async fn any_down(&self, numbers: &[usize]) {
        let down = numbers.iter().map(|&it| Box::pin(self.all[it].until(|status| status.process.is_none())));
        futures::future::select_all(down).await;
    }

    /// One is enough, since a standby may never say so.
    pub(super) async fn any_says_ready(&self, sign: &ReadySign) -> bool {
        for replica in self.running().into_iter().map(|number| &self.all[number]) {
            let earlier_lines = replica.status.borrow().earlier_lines;
            if match sign {
                ReadySign::Log(text) => {
                    logs::read(&replica.log).lines().skip(earlier_lines).any(|it| it.contains(text))
                }
                ReadySign::Path(path) => {
                    matches!(http::get(replica.ports[0].number(), path, GRACE).await, Ok((200..300, _)))
                }
            } {
                return true;
            }
        }
        false
    }

    pub(super) async fn stop(&self, numbers: &[usize], kill: bool) {
        futures::future::join_all(numbers.iter().map(|&number| self.all[number].stop(kill))).await;
        if self.running().is_empty() {
            self.side.stop_agents(kill).await;
        }
    }

    /// Gives them a moment to write what they keep for their exit, such as coverage counters, and then kills them.
    pub(super) async fn wind_down(&self, is_in_a_hurry: bool) {
        if !is_in_a_hurry {
            let running = self.running();
            let all = futures::future::join(self.side.stop_agents(false), self.stop(&running, false));
            let _ = tokio::time::timeout(LAST_GRACE, all).await;
        }
        self.stop(&self.running(), true).await;
    }

    pub(super) async fn set_paused(&self, number: usize, paused: bool) -> Result<()> {
        let replica = &self.all[number];
        let Some(process) = replica.status.borrow().process.clone() else { return Ok(()) };
        replica.note(if paused { ReplicaChange::Paused } else { ReplicaChange::Resumed });
        process.signal(if paused { Signal::Pause } else { Signal::Resume }).await
    }
}

async fn kill_for_faults(proxy: Arc<Proxy>, all: Vec<Arc<Replica>>, side: Arc<SideProcesses>) {
    loop {
        let number = proxy.next_to_kill().await;
        match all.get(number) {
            Some(replica) => replica.stop(true).await,
            None => side.stop_agents(true).await,
        }
        proxy.note_killed(number);
    }
}

impl Replica {
    fn launch(&self, build: &RunConfig, Configuration { pools, service_ranges }: Configuration<'_>) -> Result<Launch> {
        build.target.launch(&Setting {
            kubeconfig: &self.kubeconfig,
            dir: &self.dir,
            port: self.ports[0].number(),
            ports: &self.named_ports,
            replica: self.number,
            replicas: self.count.asked,
            api_server: self.deployer.as_ref().map(|deployer| deployer.api_server),
            pools,
            service_ranges,
        })
    }

    /// `predecessor` is the one that has just ended, if this is a restart.
    async fn spawn(&self, told: Configuration<'_>, predecessor: Option<&dyn Instance>) -> Result<Arc<dyn Instance>> {
        let first_build = self.builds.note_start();
        let (config, is_first_build) = (&**first_build.unwrap_or(&self.builds.last), first_build.is_some());
        let (launch, last_launch) = (&self.launch(config, told)?, self.launch(&self.builds.last, told)?);
        write_files(launch, &self.dir)?;
        if self.builds.are_two() && !is_first_build {
            self.lines_of_first_build.get_or_init(|| logs::read(&self.log).lines().count());
            self.clock.recorder.record(Event::NextBuild { replica: self.number });
        }
        let earlier_lines = config.target.file.ready.as_ref().map_or(0, |_| logs::read(&self.log).lines().count());
        self.proxy.begin_life(self.number);
        self.note(ReplicaChange::Started);
        let (replica, proxy) = (self.number, self.proxy.address(self.number));
        let pod = self.deployer.as_ref().map(|deployer| PodHome { deployer, replica, proxy });
        let home = Home { config, pod, dir: &self.dir, kubeconfig: &self.kubeconfig, log: &self.log };
        let process: Arc<dyn Instance> = match predecessor.and_then(Instance::successor) {
            Some(successor) => successor,
            None if config.target.file.has_only_agents() => Arc::new(Placeholder::default()),
            None => config.launcher.start(launch, home).await?,
        };
        self.status.send_modify(|status| {
            let (process, launch) = (Some(process.clone()), Some(last_launch));
            *status =
                Status { process, launch, is_first_build, earlier_lines, stopping: status.stopping, ready: false };
        });
        Ok(process)
    }

    async fn supervise(self: Arc<Self>, mut process: Arc<dyn Instance>, (pools, ranges): (Vec<Pool>, Vec<Cidr>)) {
        loop {
            let exit = tokio::select! {
                biased;
                exit = process.exited() => exit,
                _ = futures::future::join(self.learn_how_it_reads(), self.note_when_ready(&*process)) => {
                    process.exited().await
                }
            };
            process.lasting_token().inspect(|token| self.proxy.outlive(self.number, token));
            match exit.map(|exit| self.note_exit(exit)) {
                Ok(true) => {}
                Ok(false) => break process.forgo_successor().await.unwrap_or_else(|error| self.note_broken(&error)),
                Err(error) => break self.note_broken(&error),
            }
            if !self.status.borrow().ready {
                tokio::time::sleep(CRASH_LOOP_PAUSE).await;
            }
            match self.spawn(Configuration { pools: &pools, service_ranges: &ranges }, Some(&*process)).await {
                Ok(next) => process = next,
                Err(error) => break self.note_broken(&error),
            }
            if self.status.borrow().stopping {
                self.note(ReplicaChange::Stopping);
                let _ = process.signal(Signal::Kill).await.inspect_err(|error| self.note_broken(error));
            }
        }
        self.status.send_replace(Status::default());
    }

    /// Records an exit, and tells whether to start it again, as a kubelet would after a lost lease or an outage.
    fn note_exit(&self, exit: Exit) -> bool {
        let is_excused = self.clock.recorder.ask(|checker| checker.is_owed_a_restart(self.number, exit.code));
        self.clock.recorder.record(Event::Exited { replica: self.number, code: exit.code, signal: exit.signal });
        is_excused && !self.status.borrow().stopping
    }

    /// Finds out whether it watches nodes or polls. A standby may do neither until long after it is ready.
    async fn learn_how_it_reads(&self) {
        let (proxy, health, number) = (&self.proxy, &self.health, self.number);
        let polling = async {
            // While a fault keeps it from watching, a list with no watch shows nothing.
            let mut lists = 0;
            loop {
                proxy
                    .until(|state| state.reading(number, "nodes").lists > lists && !state.is_cut_off(number, "nodes"))
                    .await;
                if !health.has_polled.get() {
                    let _ = self.clock.sleep(self.clock.recorder.now(), WATCH_FOLLOWS_WITHIN).await;
                }
                if health.has_watched.get() {
                    return std::future::pending().await;
                } else if !proxy.read(|state| state.is_cut_off(number, "nodes")) {
                    break;
                }
                lists = proxy.read(|state| state.reading(number, "nodes").lists);
            }
            health.has_polled.set();
            proxy.assume_polling(number);
        };
        tokio::select! {
            biased;
            () = proxy.until(|state| state.reading(number, "nodes").has_watched) => health.has_watched.set(),
            () = polling => {}
        }
    }

    /// A list is not enough where a watch follows: a node that is deleted between a target's start-up list and that
    /// of its informer is never reported to it.
    async fn note_when_ready(&self, process: &dyn Instance) {
        let (number, is_alone) = (self.number, self.count.actual == 1);
        // A standby may do nothing but ask for the lease.
        let is_ready =
            |state: &State| state.follows(number, "nodes") || (!is_alone && state.has_asked_for_lease(number));
        tokio::select! {
            () = self.proxy.until(is_ready) => {}
            () = process.settled() => {}
        }
        self.note(ReplicaChange::Ready);
        self.status.send_modify(|status| status.ready = true);
    }

    async fn stop(&self, kill: bool) {
        let mut process = None;
        self.status.send_modify(|status| {
            process = status.process.clone();
            status.stopping = process.is_some();
        });
        let Some(process) = process else { return };
        self.note(ReplicaChange::Stopping);
        let down = || self.until(|status| status.process.is_none());
        let end = async {
            if !kill {
                process.signal(Signal::Terminate).await?;
                process.signal(Signal::Resume).await?;
                let _ = self.clock.within(self.clock.recorder.now(), GRACE, down()).await;
            }
            process.signal(Signal::Kill).await
        };
        match end.await {
            Ok(()) => down().await,
            Err(error) => self.note_broken(&error),
        }
    }

    fn note_broken(&self, error: &Error) {
        self.clock.recorder.record(error.into());
    }

    fn note(&self, change: ReplicaChange) {
        self.clock.recorder.record(Event::Replica { replica: self.number, change });
    }

    async fn until(&self, condition: impl Fn(&Status) -> bool) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.status.subscribe().wait_for(condition).await;
    }
}
