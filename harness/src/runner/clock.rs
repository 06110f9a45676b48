//! The target's own time, which stands still while the cluster or the machine is starved.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

use super::{Recorder, SETUP_PATIENCE, cluster_pool};
use crate::cluster::api::{ApiContext, Objects};
use crate::host::process::run_queue_waits;
use crate::model::duration::{Period, micros};
use crate::model::error::{Error, Result};
use crate::model::history::{Event, Micros, StallCause};

const BETWEEN_PROBES: Duration = Duration::from_millis(500);
/// How many probes in a row must fail for the cluster to count as lost.
const MOST_FAILURES: u32 = 6;
/// How much longer than its limit a wait may last on a starved machine.
const LONGEST_STALL: Duration = Duration::from_mins(5);

#[derive(Clone)]
pub(super) struct Clock {
    pub recorder: Recorder,
    nodes: Objects,
    /// A delay from which on the time counts as stalled.
    slow: Duration,
    /// When the next probe should have been sent.
    due: Arc<Mutex<Option<Instant>>>,
    lost: Arc<SetOnce<Error>>,
}

impl Clock {
    pub fn new(recorder: &Recorder, nodes: Objects, is_remote: bool) -> Self {
        let slow = Duration::from_millis(if is_remote { 2000 } else { 300 });
        Self { recorder: recorder.clone(), nodes, slow, due: Arc::default(), lost: Arc::default() }
    }

    /// Looks for stalls of the cluster, and of the processes that `process_ids` names.
    pub async fn run(self, process_ids: impl Fn() -> Vec<u32>) {
        let (mut failures, mut waits) = (0, HashMap::new());
        loop {
            *self.due.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now() + BETWEEN_PROBES);
            sleep(BETWEEN_PROBES).await;
            let before = std::mem::replace(&mut waits, process_ids().into_iter().flat_map(run_queue_waits).collect());
            let longest =
                waits.iter().map(|(thread, all)| all.saturating_sub(before.get(thread).copied().unwrap_or_default()));
            self.note_delay(StallCause::Cpu, longest.max().unwrap_or_default());
            match self.probe().await {
                Ok(()) => failures = 0,
                Err(error) if failures == MOST_FAILURES => return self.give_up(error),
                Err(_) => failures += 1,
            }
        }
    }

    /// Ends the scenario from a task in the background, whose requests the cluster has failed.
    pub fn give_up(&self, error: Error) {
        let _ = self.lost.set(error);
    }

    pub async fn cluster_lost(&self) -> Error {
        self.lost.wait().await.clone()
    }

    /// Reads from etcd through the API server. When it returns, the history has every stall so far.
    pub async fn probe(&self) -> Result<()> {
        let (now, due) = (Instant::now(), *self.due.lock().unwrap_or_else(PoisonError::into_inner));
        let is_restarting = || self.recorder.world(|world| world.is_restarting);
        let was_restarting = is_restarting();
        let answer = timeout(SETUP_PATIENCE, self.nodes.get_opt("ipamcheck-probe")).await;
        if was_restarting || is_restarting() {
            return Ok(());
        }
        let delay = due.map_or(now, |due| due.min(now)).elapsed();
        self.note_delay(StallCause::Cluster, if matches!(answer, Ok(Ok(_))) { delay } else { delay + BETWEEN_PROBES });
        let silent = |_| Error::environment(format!("the API server gave no answer in {}", Period(SETUP_PATIENCE)));
        answer.map_err(silent)?.map(drop).api("reach the API server")
    }

    fn note_delay(&self, cause: StallCause, delay: Duration) {
        if delay >= self.slow {
            self.recorder.record(Event::Stalled { micros: micros(delay), cause });
            cluster_pool::note_starvation();
        }
    }

    fn elapsed(&self, since: Micros) -> Duration {
        let now = self.recorder.now();
        Duration::from_micros(self.recorder.world(|world| world.stalls.usable(since, now)))
    }

    /// Whether the target has had this much time since then.
    pub async fn has_passed(&self, since: Micros, limit: Duration) -> Result<bool> {
        if Duration::from_micros(self.recorder.now().saturating_sub(since)) > limit.saturating_add(LONGEST_STALL) {
            let message = format!("the cluster or the machine stalled for over {}", Period(LONGEST_STALL));
            return Err(Error::environment(message).help("run it again when the machine has less to do"));
        }
        // A probe that fails has noted a stall, and `cluster_lost` tells when the cluster is lost.
        Ok(self.elapsed(since) >= limit && self.probe().await.is_ok() && self.elapsed(since) >= limit)
    }

    /// What `wait` gives, unless the target has had `limit` since then.
    pub async fn within<T>(&self, since: Micros, limit: Duration, wait: impl Future<Output = T>) -> Result<Option<T>> {
        tokio::select! {
            biased;
            done = wait => Ok(Some(done)),
            passed = self.sleep(since, limit) => passed.map(|()| None),
        }
    }

    pub async fn sleep(&self, since: Micros, length: Duration) -> Result<()> {
        while !length.is_zero() && !self.has_passed(since, length).await? {
            sleep(length.saturating_sub(self.elapsed(since)).max(super::POLL)).await;
        }
        Ok(())
    }
}
