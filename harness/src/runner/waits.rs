//! The ways in which steps wait.

use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};
use futures::StreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use tokio::time::{sleep, timeout};

use super::proxy::State;
use super::{POLL, Played, SETUP_PATIENCE, ScenarioRun, Stop};
use crate::cluster::api::Objects;
use crate::model::duration::Period;
use crate::model::error::{Error, Result};
use crate::model::history::Event;

/// A quiet period lasts at least this many times the longest that the target took over a node.
const QUIET_LATENCIES: u32 = 4;
/// How many times longer it may get, for a target that is never idle.
const MOST_QUIET_STRETCH: u32 = 8;

/// How much of a resource the proxy had passed to a replica before a change.
pub(super) struct Awaited {
    replica: usize,
    resource: String,
    deliveries: u64,
}

/// For what no watch reports: repeats `attempt` while it fails in a way that `may_pass`, for as long as `patience`.
pub(super) async fn retry<T, E, F: Future<Output = Result<T, E>>>(
    patience: Duration,
    pause: Duration,
    may_pass: impl Fn(&E) -> bool,
    attempt: impl FnMut() -> F,
) -> Result<T, E> {
    let (began, pace) = (Instant::now(), ConstantBuilder::new().with_delay(pause).without_max_times());
    attempt.retry(pace).when(|error| may_pass(error) && began.elapsed() < patience).await
}

impl ScenarioRun {
    /// Lets the target do all that it will. Only time in which it is idle counts, so that a loaded machine makes the
    /// wait longer and not the proof weaker.
    pub(super) async fn stay_quiet(&self) {
        let scaled = (self.pace.slowest_service() * QUIET_LATENCIES).min(self.config.patience / 2);
        let quiet = scaled.max(self.config.target.file.quiet());
        sleep(self.proxy.read(|state| state.watch_delay())).await;
        self.await_poll().await;
        let (began, mut idle) = (Instant::now(), Duration::ZERO);
        let stretched = if self.config.is_timed { quiet * MOST_QUIET_STRETCH } else { Duration::MAX };
        let longest = stretched.min(self.config.patience).max(quiet);
        while idle < quiet && began.elapsed() < longest {
            sleep(POLL).await;
            if !self.replicas.any_busy() && !self.proxy.read(|state| state.has_writes_under_way()) {
                idle += POLL;
            }
        }
    }

    /// The silence of a target that polls says nothing until it has listed the nodes as they are now.
    async fn await_poll(&self) {
        let (now, paused, mut awake) = (Instant::now(), self.replicas.paused(), self.replicas.running());
        awake.retain(|replica| !paused.contains(replica));
        let is_informed = |state: &State| {
            let mut readings = awake.iter().map(|&replica| state.reading(replica, "nodes"));
            state.is_faulty()
                || !awake.iter().any(|&replica| state.polls(replica, "nodes"))
                || readings.any(|it| it.has_watched || it.last_list >= Some(now))
        };
        if timeout(self.config.patience, self.proxy.until(is_informed)).await.is_err() {
            let reason =
                format!("the target neither watches nodes nor listed them in {}", Period(self.config.patience));
            self.recorder.record(Event::Doubt { reason });
        }
    }

    /// A quiet period that lasts at least `least`.
    pub(super) async fn stay_quiet_for(&self, least: Duration) {
        tokio::join!(self.stay_quiet(), sleep(least));
    }

    /// Reads a condition whenever one of `objects` changes, until it holds. At the end of the target's patience, its
    /// last complaint is the failure.
    pub(super) async fn eventually<F>(&self, objects: &Objects, check: impl Fn() -> F) -> Played
    where
        F: Future<Output = Result<Option<String>>>,
    {
        let began = Instant::now();
        let mut changes =
            watcher(objects.clone(), watcher::Config::default()).default_backoff().ready_chunks(1024).boxed();
        while let Some(complaint) = check().await? {
            let Some(left) = self.config.patience.checked_sub(began.elapsed()) else {
                return Err(Stop::Unmet(format!("after {}, {complaint}", Period(self.config.patience))));
            };
            let _ = timeout(left, changes.next()).await;
        }
        Ok(())
    }

    /// Waits for something that is up to the cluster, and not to the target.
    pub(super) async fn cluster_does<T>(&self, what: &str, wait: impl Future<Output = T>) -> Played<T> {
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
        Ok(self.cluster_does("report the changes to nodes and their blocks", self.observer.catch_up()).await??)
    }

    /// How much of a resource each replica that follows it has been given so far.
    pub(super) fn deliveries(&self, resource: &str) -> Vec<Awaited> {
        let running = self.replicas.running();
        self.proxy.read(|state| {
            let following = running.into_iter().filter(|&replica| state.follows(replica, resource));
            let now = |replica| state.reading(replica, resource).deliveries;
            following.map(|replica| Awaited { replica, resource: resource.into(), deliveries: now(replica) }).collect()
        })
    }

    /// Waits until more has been passed to those replicas that can take it, and tells whether all can.
    pub(super) async fn await_deliveries(&self, awaited: &[Awaited]) -> bool {
        let (running, paused) = (self.replicas.running(), self.replicas.paused());
        let is_cut_off = |it: &Awaited| {
            paused.contains(&it.replica) || self.proxy.read(|state| state.is_blind(it.replica, &it.resource))
        };
        let (cut_off, reachable): (Vec<_>, Vec<_>) =
            awaited.iter().filter(|it| running.contains(&it.replica)).partition(|it| is_cut_off(it));
        let delivered = self.proxy.until(|state| {
            // A replica that was restarted meanwhile counts from nothing again, and lists afresh.
            reachable.iter().all(|it| state.reading(it.replica, &it.resource).deliveries != it.deliveries)
        });
        // A target whose watch filters the change out is never given it. The quiet period that follows must do.
        let _ = timeout(self.config.patience, delivered).await;
        cut_off.is_empty()
    }

    /// To be called just before a change to this resource.
    pub(super) fn expect_delivery(&mut self, resource: &str) {
        let awaited = self.deliveries(resource);
        self.pool_state.unsettled.get_or_insert_default().extend(awaited);
    }

    /// Marks the changes so far as known to the target, once they are. While a fault blinds it, they stay open.
    pub(super) async fn settle(&mut self) {
        let Some(awaited) = &self.pool_state.unsettled else { return };
        if !self.replicas.running().is_empty() {
            if !self.await_deliveries(awaited).await {
                return;
            }
            self.stay_quiet().await;
        }
        self.pool_state.unsettled = None;
        self.recorder.record(Event::Settled);
    }
}
