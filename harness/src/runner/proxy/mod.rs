//! A TLS proxy between the target and the API server. It records requests, sees when the target is ready, and injects
//! faults.
//!
//! Headers and bodies pass untouched, so the target keeps its own identity and any encoding works. The proxy has no
//! identity of its own. Only a held write that outlives its pod gets another token, of the same account.

mod call;
mod dry_run;
mod encoding;
mod events;
mod listener;
mod refusals;
mod relay;
mod silence;
mod state;
#[cfg(test)]
mod tests;
mod upstream;
mod versions;
mod watch;

use std::net::SocketAddr;
use std::sync::Arc;

pub(crate) use state::{Rule, StandIns, State};
use tokio::sync::watch::Sender;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::cluster::Cluster;
use crate::host::pki::{Authority, Issued};
use crate::model::error::Result;
use crate::model::history::{Event, ReplicaChange};
use crate::runner::Recorder;
use crate::spec::scenario::steps::Fault;

/// Stops when dropped. Writes that it still holds then never land.
pub(crate) struct Proxy {
    shared: Arc<Shared>,
    addresses: Vec<SocketAddr>,
    ca_pem: String,
    _running: DropGuard,
}

struct Shared {
    state: Sender<State>,
    upstream: upstream::Upstream,
    recorder: Recorder,
    stopped: CancellationToken,
}

impl Proxy {
    /// Listens on a loopback port for each replica, which is how it tells them apart, and on one more for node agents.
    /// It shows the API server's certificate, if it is given that.
    pub async fn start(
        cluster: &Cluster,
        certificate: Option<&Issued>,
        replicas: usize,
        recorder: Recorder,
    ) -> Result<Self> {
        let stopped = CancellationToken::new();
        let _running = stopped.clone().drop_guard();
        let upstream = upstream::Upstream::new(cluster.access.address, &cluster.access.ca_pem)?;
        let shared = Arc::new(Shared { state: Sender::new(State::new(replicas + 1)), upstream, recorder, stopped });
        let (acceptor, ca_pem) = match certificate {
            Some(certificate) => (listener::acceptor(certificate)?, cluster.access.ca_pem.clone()),
            None => {
                let authority = Authority::new("ipamcheck proxy")?;
                (listener::acceptor(&authority.server(&["127.0.0.1", "localhost"])?)?, authority.cert_pem().into())
            }
        };
        let mut addresses = Vec::new();
        for replica in 0..=replicas {
            addresses.push(listener::listen(shared.clone(), acceptor.clone(), replica).await?);
        }
        Ok(Self { shared, addresses, ca_pem, _running })
    }

    pub fn address(&self, replica: usize) -> SocketAddr {
        self.addresses[replica]
    }

    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    pub fn read<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.shared.state.borrow())
    }

    pub async fn until(&self, condition: impl Fn(&State) -> bool) {
        self.shared.until(condition).await;
    }

    pub fn set_stand_ins(&self, stand_ins: StandIns) {
        self.shared.change(|state| state.stand_ins = stand_ins);
    }

    /// Forgets what this replica's earlier process did.
    pub fn begin_life(&self, replica: usize) {
        self.shared.change(|state| state.begin_life(replica));
    }

    /// A pod's token ends with the pod. Its writes that are still held are to land all the same, as those do that the API
    /// server has already let in, and so get this token of the same account.
    pub fn outlive(&self, replica: usize, token: &str) {
        let header = http::HeaderValue::try_from(format!("Bearer {token}")).ok();
        self.shared.change(|state| {
            let life = (replica, state.replicas[replica].life);
            state.lasting_tokens.extend(header.map(|header| (life, header)));
        });
    }

    /// Takes this replica for one that lists again and again, until it is seen to watch.
    pub fn assume_polling(&self, replica: usize) {
        self.shared.change(|state| state.replicas[replica].assumed_polling = true);
    }

    pub fn inject(&self, rule: Rule) {
        let (name, effect, optional) = (rule.name.clone(), rule.effect(), rule.optional);
        self.shared.recorder.record(Event::FaultInjected { name, effect, optional });
        if rule.fault == Fault::Partition {
            for replica in (0..self.addresses.len() - 1).filter(|&replica| rule.covers(replica)) {
                self.shared.recorder.record(Event::Replica { replica, change: ReplicaChange::Partitioned });
            }
        }
        self.shared.change(|state| state.inject(rule));
    }

    /// Waits until a fault is to kill a replica, or the node agents.
    pub async fn next_to_kill(&self) -> usize {
        self.until(|state| !state.doomed.is_empty()).await;
        self.read(|state| state.doomed.first().copied().unwrap_or_default())
    }

    pub fn note_killed(&self, replica: usize) {
        self.shared.change(|state| state.doomed.remove(&replica));
    }

    /// Ends a fault, and returns once the writes that it held have been answered.
    pub async fn heal(&self, name: &str) {
        self.shared.recorder.record(Event::FaultHealed { name: name.into() });
        self.shared.change(|state| state.heal(name));
        self.until(|state| state.has_released(name)).await;
    }
}

impl Shared {
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut result = None;
        self.state.send_modify(|state| result = Some(change(state)));
        result.expect("send_modify calls its closure")
    }

    async fn until(&self, condition: impl Fn(&State) -> bool) {
        // The sender lives in `self`, so the wait cannot fail.
        let _ = self.state.subscribe().wait_for(condition).await;
    }

    async fn until_healed(&self, fault: usize) {
        self.until(|state| state.faults[fault].healed).await;
    }

    /// Finds the first fault that is still armed and `applies`, and counts a hit.
    fn hit(&self, request: Option<u64>, applies: impl Fn(&Rule) -> bool) -> Option<(usize, Fault)> {
        // Most calls meet no fault, and should wake nobody.
        self.state.borrow().armed(&applies)?;
        self.change(|state| {
            let index = state.armed(&applies)?;
            let fault = &mut state.faults[index];
            if fault.rule.after > 0 {
                fault.rule.after -= 1;
                return None;
            }
            fault.hits += 1;
            fault.holding += usize::from(fault.rule.fault.holds());
            state.taking_effect += usize::from(relay::takes_time(fault.rule.fault));
            self.recorder.record(Event::FaultHit { name: fault.rule.name.clone(), request });
            if !fault.is_armed() && fault.holding == 0 {
                self.recorder.record(Event::FaultSpent { name: fault.rule.name.clone() });
            }
            Some((index, fault.rule.fault))
        })
    }

    /// Runs a task until it ends or the proxy does.
    fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<T>> {
        tokio::spawn(self.stopped.clone().run_until_cancelled_owned(task))
    }
}
