//! One pod as a replica.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, PostParams};
use kube::runtime::watcher::watch_object;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch::Sender;
use tokio::task::JoinSet;

use super::is_ready;
use super::placement::Slot;
use super::workloads::{containers, obstacle};
use crate::cluster::api::{ApiContext, unless_gone};
use crate::cluster::{Arrival, Relay, mentions_parking};
use crate::host::process::{Exit, log_tail, process_of_container};
use crate::model::error::{Context, Error, Result};
use crate::runner::health::TargetHealth;
use crate::runner::launcher::{Instance, PodHome, Signal};
use crate::runner::replicas::GRACE;
use crate::runner::{POLL, SETUP_PATIENCE};

/// How long a pod that reads neither nodes nor a Lease must have been Ready, to be taken for a helper of the allocator.
const HELPER_SETTLES: Duration = Duration::from_secs(5);
/// Why a container waits, where that is not up to the target.
const NO_IMAGE: [&str; 3] = ["ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName"];
const KILLED: Exit = Exit { code: None, signal: Some(9) };

/// A pod, from its creation to its removal.
struct Running {
    api: Api<Pod>,
    name: String,
    group: u32,
    relay: Arc<Relay>,
    token: String,
    may_be_helper: bool,
    health: Arc<TargetHealth>,
    log: PathBuf,
    seen: Sender<Seen>,
    _tasks: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    pod: Pod,
    is_gone: bool,
    is_stopping: bool,
    is_removed: bool,
    relay_is_lost: bool,
    signals_sent: usize,
    signals_answered: usize,
    /// How many of the kubelet's restarts the history has.
    restarts: i32,
    /// The containers that have reached the proxy, with their processes where this machine shows them.
    callers: HashMap<String, Option<u32>>,
}

/// A pod until one of its containers ends.
struct Life {
    pod: Arc<Running>,
    restarts: i32,
}

pub(super) async fn start(
    home: PodHome<'_>,
    slot: Slot,
    log_path: &Path,
    health: Arc<TargetHealth>,
) -> Result<Arc<dyn Instance>> {
    let deployer = home.deployer;
    let (api, group) =
        (Api::<Pod>::namespaced(deployer.discovery.client.clone(), slot.namespace()), deployer.next_group());
    let doing = format!("make a pod of the target's {}", slot.workload["metadata"]["name"]);
    let pod: Pod = serde_json::from_value(slot.pod(group)).cannot(&doing)?;
    let pod = api.create(&PostParams::default(), &pod).await.api(&doing)?;
    let (name, relay) = (pod.name_any(), deployer.relay(&slot.node)?);
    let arrivals = relay.follow(group, &pod.uid().unwrap_or_default());
    let account = pod.spec.as_ref().and_then(|it| it.service_account_name.clone()).unwrap_or_default();
    let log = File::options().create(true).append(true).open(log_path).cannot("write the target's log")?;

    let (seen, mut tasks) = (Sender::new(Seen { pod, ..Seen::default() }), JoinSet::new());
    tasks.spawn(follow_status(api.clone(), name.clone(), seen.clone()));
    tasks.spawn(follow_relay(arrivals, home.proxy, log, seen.clone()));
    let token = deployer.token(slot.namespace(), &account).await?;
    let may_be_helper = slot.may_be_helper;
    let pod =
        Running { api, name, group, relay, token, may_be_helper, health, log: log_path.into(), seen, _tasks: tasks };
    Ok(Arc::new(Life { pod: Arc::new(pod), restarts: 0 }))
}

async fn follow_status(api: Api<Pod>, name: String, seen: Sender<Seen>) {
    let mut states = watch_object(api, &name).boxed();
    while let Some(state) = states.next().await {
        match state {
            Ok(Some(pod)) => seen.send_modify(|seen| seen.pod = pod),
            Ok(None) => seen.send_modify(|seen| seen.is_gone = true),
            // The API server is restarting.
            Err(_) => tokio::time::sleep(POLL * 10).await,
        }
    }
}

async fn follow_relay(mut arrivals: UnboundedReceiver<Arrival>, proxy: SocketAddr, mut log: File, seen: Sender<Seen>) {
    while let Some(arrival) = arrivals.recv().await {
        match arrival {
            Arrival::Log(lines) => drop(log.write_all(&lines)),
            Arrival::Signalled => seen.send_modify(|seen| seen.signals_answered += 1),
            Arrival::Connection { container, connection } => {
                let seen = seen.clone();
                tokio::spawn(async move {
                    if admit(&seen, container).await {
                        let _ = connection.pass_to(proxy).await;
                    }
                });
            }
        }
    }
    seen.send_modify(|seen| seen.relay_is_lost = true);
}

/// A kubelet restarts a container before it tells of the exit. The new one waits here until the history has both.
async fn admit(seen: &Sender<Seen>, container: String) -> bool {
    let is_current = |seen: &Seen| {
        let is_it = |it: &ContainerStatus| it.container_id.as_ref().is_some_and(|id| id.ends_with(&container));
        (seen.callers.is_empty() && seen.restarts == 0)
            || seen.callers.contains_key(&container)
            || all_containers(&seen.pod).any(|it| is_it(it) && it.restart_count <= seen.restarts)
    };
    let mut changes = seen.subscribe();
    let is_admitted = changes.wait_for(|it| it.is_removed || is_current(it)).await.is_ok_and(|it| !it.is_removed);
    if is_admitted && !seen.borrow().callers.contains_key(&container) {
        let pid = process_of_container(&container);
        seen.send_modify(|seen| _ = seen.callers.insert(container, pid));
    }
    is_admitted
}

fn init_containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status.iter().flat_map(|status| status.init_container_statuses.iter().flatten())
}

fn all_containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    containers(pod).chain(init_containers(pod))
}

/// How the container ended that had been restarted this often, if it has.
fn exit_of(container: &ContainerStatus, restarts: i32) -> Option<Exit> {
    let (state, last) = (container.state.as_ref()?, container.last_state.as_ref());
    let is_last = container.restart_count > restarts || state.waiting.is_some();
    let ended =
        if is_last { last? } else { state }.terminated.as_ref().filter(|_| container.restart_count >= restarts)?;
    Some(Exit::of_container(ended.exit_code.into()))
}

impl Running {
    async fn until<T>(&self, read: impl Fn(&Seen) -> Option<T>) -> Result<T> {
        let mut changes = self.seen.subscribe();
        let seen = changes.wait_for(|it| it.relay_is_lost || read(it).is_some()).await;
        seen.ok().and_then(|it| read(&it)).ok_or_else(|| Error::environment("lost the relay on the kind node"))
    }

    async fn send(&self, signal: &str) -> Result<()> {
        let mut number = 0;
        self.seen.send_modify(|seen| {
            seen.signals_sent += 1;
            number = seen.signals_sent;
            self.relay.signal(self.group, signal);
        });
        self.until(|seen| (seen.signals_answered >= number).then_some(())).await
    }

    async fn delete(&self, grace: Duration) -> Result<()> {
        self.seen.send_modify(|seen| seen.is_stopping = true);
        let parameters = DeleteParams::default().grace_period(grace.as_secs() as u32);
        unless_gone(self.api.delete(&self.name, &parameters).await).map(drop).api("delete the target's pod")
    }

    /// Returns once none of its processes is left, or can still start and take the ports of its successor.
    async fn remove(&self) -> Result<()> {
        if self.seen.borrow().is_removed {
            return Ok(());
        }
        // Killed before its pod is deleted, a container would be restarted; after, it would see SIGTERM first.
        self.send("STOP").await?;
        if !self.seen.borrow().is_at_rest() {
            self.delete(Duration::from_secs(1)).await?;
            let gone = tokio::time::timeout(SETUP_PATIENCE, self.until(|seen| seen.is_gone.then_some(())));
            gone.await.cannot("have the kubelet remove the target's pod")??;
        }
        self.delete(Duration::ZERO).await?;
        self.send("KILL").await?;
        self.seen.send_modify(|seen| seen.is_removed = true);
        Ok(())
    }

    fn note_in_log(&self, line: &str) {
        let _ = File::options().append(true).open(&self.log).and_then(|mut log| writeln!(log, "==> {line}"));
    }
}

impl Seen {
    fn has_one_container(&self) -> bool {
        self.pod.spec.as_ref().is_some_and(|it| it.containers.len() == 1 && it.init_containers.is_none())
    }

    /// Whether the kubelet is not about to start a container of it.
    fn is_at_rest(&self) -> bool {
        let is_running = |it: &ContainerStatus| it.state.as_ref().is_some_and(|state| state.running.is_some());
        let has_ended = matches!(self.phase(), "Succeeded" | "Failed") || self.is_gone;
        let has_started = (self.has_one_container() && !self.callers.is_empty())
            || (self.phase() == "Running" && containers(&self.pod).all(is_running));
        has_ended || (has_started && self.exit(self.restarts).is_none())
    }

    fn phase(&self) -> &str {
        self.pod.status.as_ref().and_then(|it| it.phase.as_deref()).unwrap_or_default()
    }

    fn exit(&self, restarts: i32) -> Option<Exit> {
        let failed_set_ups = init_containers(&self.pod).filter_map(|it| exit_of(it, 0)).filter(|it| it.code != Some(0));
        let mut exits = containers(&self.pod).filter_map(|it| exit_of(it, restarts)).chain(failed_set_ups);
        // Each container of a pod that is being deleted has its time.
        exits.next().filter(|_| !self.is_stopping || containers(&self.pod).all(|it| exit_of(it, restarts).is_some()))
    }

    /// Why it will never run, if so.
    fn dead_end(&self) -> Option<Error> {
        let mut reasons = all_containers(&self.pod).filter_map(|it| it.state.clone()?.waiting?.reason);
        let (name, why) = (self.pod.name_any(), obstacle(&self.pod));
        if reasons.any(|it| NO_IMAGE.contains(&&*it)) {
            let error = Error::environment(format!("pod {name} cannot start: {}", why.unwrap_or_default()));
            return Some(error.help("list the image under `localImages`, by the name that the pod has for it, and with a pull policy other than `Always`"));
        }
        let why = self.pod.status.as_ref().and_then(|it| it.message.as_deref()).unwrap_or("it was deleted");
        (self.is_gone || self.phase() == "Failed").then(|| Error::environment(format!("pod {name} cannot run: {why}")))
    }
}

impl Life {
    /// After its first restart the kubelet would back off for up to five minutes, and it restarts no pod as a whole.
    fn is_restarted_in_place(&self) -> bool {
        let seen = self.pod.seen.borrow();
        self.restarts == 0 && seen.has_one_container() && !seen.is_stopping
    }

    async fn run(&self) -> Result<Exit> {
        let end = |seen: &Seen| match seen.exit(self.restarts) {
            None if seen.is_removed => Some(Ok(KILLED)),
            None if seen.is_stopping => seen.is_gone.then_some(Ok(KILLED)),
            exit => exit.map(Ok).or_else(|| seen.dead_end().map(Err)),
        };
        let ended = self.pod.until(end).await?;
        let is_unasked = !self.pod.seen.borrow().is_stopping;
        // It brings in the last of the log.
        self.pod.send("ZERO").await?;
        let is_refusal =
            is_unasked && !self.pod.health.has_served.get() && mentions_parking(&log_tail(&self.pod.log, 5));
        if ended.is_err() || is_refusal || !self.is_restarted_in_place() {
            self.pod.remove().await?;
        }
        if is_refusal {
            return Err(Error::unsupported(
                "the target exits while the cluster's own nodes hold blocks outside its pools",
            ));
        }
        ended
    }
}

impl Instance for Life {
    fn pids(&self) -> Vec<u32> {
        self.pod.seen.borrow().callers.values().flatten().copied().collect()
    }

    fn signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>> {
        match signal {
            // The harness kills it sooner than the kubelet would.
            Signal::Terminate => self.pod.delete(GRACE * 30).boxed(),
            Signal::Kill => {
                let obstacle = obstacle(&self.pod.seen.borrow().pod);
                obstacle.inspect(|it| self.pod.note_in_log(&format!("pod {} has not started: {it}", self.pod.name)));
                self.pod.remove().boxed()
            }
            Signal::Pause => self.pod.send("STOP").boxed(),
            Signal::Resume => self.pod.send("CONT").boxed(),
        }
    }

    fn exited(&self) -> BoxFuture<'_, Result<Exit>> {
        self.run().boxed()
    }

    fn settled(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            let _ = self.pod.until(|seen| (self.pod.may_be_helper && is_ready(&seen.pod)).then_some(())).await;
            tokio::time::sleep(HELPER_SETTLES).await;
        })
    }

    fn successor(&self) -> Option<Arc<dyn Instance>> {
        self.is_restarted_in_place().then(|| {
            self.pod.note_in_log(&format!("the kubelet restarts pod {}", self.pod.name));
            self.pod.seen.send_modify(|seen| seen.restarts = 1);
            Arc::new(Self { pod: self.pod.clone(), restarts: 1 }) as _
        })
    }

    fn forgo_successor(&self) -> BoxFuture<'_, Result<()>> {
        self.pod.remove().boxed()
    }

    fn lasting_token(&self) -> Option<&str> {
        Some(&self.pod.token)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn ended(code: i32) -> Value {
        json!({"terminated": {"exitCode": code}})
    }

    #[rstest]
    #[case::running(0, json!({"running": {}}), json!({}), [None, None])]
    #[case::ended(0, ended(1), json!({}), [Some(1), None])]
    #[case::restarted(1, json!({"running": {}}), ended(1), [Some(1), None])]
    #[case::ended_again(1, ended(2), ended(1), [Some(1), Some(2)])]
    #[case::backing_off(1, json!({"waiting": {}}), ended(2), [Some(2), Some(2)])]
    fn each_life_has_its_own_exit(
        #[case] count: i32,
        #[case] state: Value,
        #[case] last: Value,
        #[case] codes: [Option<i32>; 2],
    ) {
        let status = serde_json::from_value(json!({"restartCount": count, "state": state, "lastState": last})).unwrap();
        assert_eq!([0, 1].map(|restarts| exit_of(&status, restarts).and_then(|it| it.code)), codes);
    }
}
