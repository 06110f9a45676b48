//! The target's replicas: starts them, signals them, and notes how they end.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::watch::Sender;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::instance::{Deployer, Home, Instance, Signal};
use super::{Rig, Site};
use crate::cidr::Cidr;
use crate::cluster;
use crate::error::{Context, Error, Result};
use crate::history::{Event, Recorder, ReplicaChange};
use crate::pool::Pool;
use crate::process::{Exit, Port, free_port, is_busy};
use crate::proxy::{Proxy, State};
use crate::target::{Launch, Setting};

/// How long a process has between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(10);
/// How long after its first list a target of unknown habits may take to open a watch.
const WATCH_FOLLOWS_WITHIN: Duration = Duration::from_secs(5);

pub(crate) struct Replicas {
    all: Vec<Arc<Replica>>,
    supervisors: JoinSet<()>,
}

struct Replica {
    number: usize,
    count: usize,
    rig: Arc<Rig>,
    deployer: Option<Deployer>,
    proxy: Arc<Proxy>,
    recorder: Recorder,
    dir: PathBuf,
    kubeconfig: PathBuf,
    log: PathBuf,
    port: Port,
    status: Sender<Status>,
}

#[derive(Clone, Default)]
struct Status {
    process: Option<Arc<dyn Instance>>,
    launch: Option<Launch>,
    ready: bool,
    paused: bool,
    stopping: bool,
    /// An exit before it is ready is an answer, and not a failure.
    may_refuse: bool,
}

/// What the target is told on its command line or in its files.
#[derive(Clone, Copy)]
pub(super) struct Configuration<'a> {
    pub pools: &'a [Pool],
    pub service_ranges: &'a [Cidr],
}

impl Replicas {
    /// Prepares a folder and a kubeconfig for each replica under `scratch`, and starts none.
    pub(super) fn new(
        rig: &Arc<Rig>,
        proxy: &Arc<Proxy>,
        recorder: &Recorder,
        count: usize,
        scratch: &Path,
        site: &Site,
    ) -> Result<Self> {
        let deployer = site.deployer.as_ref().filter(|_| rig.target.file.runs_in_cluster());
        if rig.target.file.runs_in_cluster() && deployer.is_none() {
            return Err(Error::usage(
                "a chart or manifests cannot take over a cluster that was made for another target",
            ));
        }
        let mut all = Vec::new();
        for number in 0..count {
            let dir = scratch.join(format!("replica-{number}"));
            let kubeconfig = dir.with_extension("kubeconfig");
            let (address, ca_pem) = match rig.bypass_proxy {
                true => (site.cluster.address(), site.cluster.ca_pem()),
                false => (proxy.address(number), proxy.ca_pem()),
            };
            let config = cluster::kubeconfig(address, ca_pem, &json!({"token": site.token()}));
            let written = fs::create_dir_all(&dir).and_then(|()| fs::write(&kubeconfig, config));
            written.cannot(format_args!("write {}", kubeconfig.display()))?;
            all.push(Arc::new(Replica {
                number,
                count,
                rig: rig.clone(),
                deployer: deployer.cloned(),
                proxy: proxy.clone(),
                recorder: recorder.clone(),
                log: scratch.join(if count == 1 { "target.log".into() } else { format!("target-{number}.log") }),
                dir,
                kubeconfig,
                port: free_port()?,
                status: Sender::default(),
            }));
        }
        Ok(Self { all, supervisors: JoinSet::new() })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn logs(&self) -> impl Iterator<Item = &Path> {
        self.all.iter().map(|replica| replica.log.as_path())
    }

    /// The replicas that have a process.
    pub fn running(&self) -> Vec<usize> {
        self.those(|status| status.process.is_some())
    }

    pub fn any_busy(&self) -> bool {
        !self.those(|status| status.process.as_ref().and_then(|process| process.pid()).is_some_and(is_busy)).is_empty()
    }

    pub fn process_ids(&self) -> Vec<u32> {
        self.all.iter().filter_map(|replica| replica.status.borrow().process.as_ref()?.pid()).collect()
    }

    pub fn paused(&self) -> Vec<usize> {
        self.those(|status| status.paused)
    }

    fn those(&self, chosen: impl Fn(&Status) -> bool) -> Vec<usize> {
        self.all.iter().filter(|replica| chosen(&replica.status.borrow())).map(|replica| replica.number).collect()
    }

    /// Whether the running replicas were started with other flags or files than these.
    pub(super) fn need_restart_for(&self, configuration: Configuration<'_>) -> Result<bool> {
        let Some(replica) = self.running().first().map(|&number| &self.all[number]) else { return Ok(false) };
        let launch = replica.launch(configuration)?;
        Ok(replica.status.borrow().launch.as_ref() != Some(&launch))
    }

    /// Starts those that are down.
    pub(super) async fn start(&mut self, configuration: Configuration<'_>, may_refuse: bool) -> Result<()> {
        for number in self.those(|status| status.process.is_none()) {
            let replica = self.all[number].clone();
            let launch = replica.launch(configuration)?;
            let process = replica.spawn(&launch, may_refuse).await?;
            self.supervisors.spawn(replica.supervise(process, launch));
        }
        Ok(())
    }

    /// Waits until each replica is ready or has exited, and tells whether all are ready.
    pub(super) async fn come_up(&self) -> bool {
        for replica in &self.all {
            replica.until(|status| status.ready || status.process.is_none()).await;
        }
        self.running().len() == self.all.len()
    }

    /// Resolves when some replica has no process.
    pub(super) async fn any_down(&self) {
        let down = self.all.iter().map(|replica| Box::pin(replica.until(|status| status.process.is_none())));
        futures::future::select_all(down).await;
    }

    /// From here on, an exit before being ready is a failure again.
    pub(super) fn insist(&self) {
        self.all.iter().for_each(|replica| replica.status.send_modify(|status| status.may_refuse = false));
    }

    pub(super) async fn stop(&self, numbers: &[usize], kill: bool) {
        futures::future::join_all(numbers.iter().map(|&number| self.all[number].stop(kill))).await;
    }

    pub(super) async fn set_paused(&self, number: usize, paused: bool) -> Result<()> {
        let replica = &self.all[number];
        let Some(process) = replica.status.borrow().process.clone() else { return Ok(()) };
        replica.note(if paused { ReplicaChange::Paused } else { ReplicaChange::Resumed });
        replica.status.send_modify(|status| status.paused = paused);
        process.signal(if paused { Signal::Pause } else { Signal::Resume }).await
    }
}

impl Replica {
    fn launch(&self, Configuration { pools, service_ranges }: Configuration<'_>) -> Result<Launch> {
        self.rig.target.launch(&Setting {
            kubeconfig: &self.kubeconfig,
            dir: &self.dir,
            port: self.port.number(),
            replica: self.number,
            replicas: self.count,
            pools,
            service_ranges,
        })
    }

    async fn spawn(&self, launch: &Launch, may_refuse: bool) -> Result<Arc<dyn Instance>> {
        for (name, content) in &launch.files {
            fs::write(self.dir.join(name), content).cannot(format_args!("write the target's file {name}"))?;
        }
        let launcher = match &self.deployer {
            Some(deployer) => deployer,
            None => self.rig.launcher().await?,
        };
        self.proxy.begin_life(self.number);
        self.note(ReplicaChange::Started);
        let home = Home { dir: &self.dir, kubeconfig: &self.kubeconfig, log: &self.log };
        let process = launcher.start(launch, home).await?;
        self.status.send_modify(|status| {
            let (process, launch) = (Some(process.clone()), Some(launch.clone()));
            *status = Status { process, launch, may_refuse, stopping: status.stopping, ..Status::default() };
        });
        Ok(process)
    }

    async fn supervise(self: Arc<Self>, mut process: Arc<dyn Instance>, launch: Launch) {
        loop {
            let exit = tokio::select! {
                biased;
                exit = process.exited() => exit,
                _ = futures::future::join(self.learn_how_it_reads(), self.note_when_ready(&*process)) => {
                    process.exited().await
                }
            };
            match exit.map(|exit| self.note_exit(exit)) {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => break self.note_broken(&error),
            }
            match self.spawn(&launch, false).await {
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

    /// Records an exit, and tells whether to start it again, as a kubelet would after a lost lease.
    fn note_exit(&self, exit: Exit) -> bool {
        let Status { ready, stopping, may_refuse, .. } = self.status.borrow().clone();
        let lost_lease = self.recorder.may_have_lost_lease(self.number);
        self.recorder.record(Event::Exited { replica: self.number, code: exit.code, signal: exit.signal });
        let refused = !ready && exit.code.is_some_and(|code| code != 0);
        if refused && !(stopping || may_refuse || lost_lease) {
            self.recorder.record(Event::Unmet { message: format!("the target did not start: it ended with {exit}") });
        }
        lost_lease && !stopping
    }

    /// Finds out whether it watches nodes or polls. A standby may do neither until long after it is ready.
    async fn learn_how_it_reads(&self) {
        let (proxy, vitals, number) = (&self.proxy, &self.rig.vitals, self.number);
        let polling = async {
            proxy.until(|state| state.reading(number, "nodes").lists > 0).await;
            if !vitals.has_polled.get() {
                tokio::time::sleep(WATCH_FOLLOWS_WITHIN).await;
            }
            if vitals.has_watched.get() || proxy.read(|state| state.is_cut_off(number, "nodes")) {
                return std::future::pending().await;
            }
            vitals.has_polled.set();
            proxy.assume_polling(number);
        };
        tokio::select! {
            biased;
            () = proxy.until(|state| state.reading(number, "nodes").has_watched) => vitals.has_watched.set(),
            () = polling => {}
        }
    }

    /// A list is not enough where a watch follows: a node that is deleted between a target's start-up list and that
    /// of its informer is never reported to it.
    async fn note_when_ready(&self, process: &dyn Instance) {
        let number = self.number;
        // A standby may do nothing but ask for the lease.
        let is_ready =
            |state: &State| state.follows(number, "nodes") || (self.count > 1 && state.has_asked_for_lease(number));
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
                let _ = timeout(GRACE, down()).await;
            }
            process.signal(Signal::Kill).await
        };
        match end.await {
            Ok(()) => down().await,
            Err(error) => self.note_broken(&error),
        }
    }

    fn note_broken(&self, error: &Error) {
        self.recorder.record(Event::Broken { reason: error.to_string() });
    }

    fn note(&self, change: ReplicaChange) {
        self.recorder.record(Event::Replica { replica: self.number, change });
    }

    async fn until(&self, condition: impl Fn(&Status) -> bool) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.status.subscribe().wait_for(condition).await;
    }
}
