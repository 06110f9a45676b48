//! The ways in which steps wait. Each records what it waited for, and leaves the judging to the checker.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::observer::LatestChange;
use super::proxy::State;
use super::{POLL, Played, SETUP_PATIENCE, ScenarioRun, Stop};
use crate::checker::Checker;
use crate::model::duration::{Period, micros};
use crate::model::error::{Error, Result};
use crate::model::history::{Delivery, Event, Expectation, Micros, Observation};
use crate::model::world::World;

/// A quiet period lasts at least this many times the longest that the target took over a node.
const QUIET_LATENCIES: u32 = 4;
/// A target that is not held to anything gets this long to open its watch again, and to fall idle.
const CHANCE: Duration = Duration::from_secs(5);
const IDLE_SAMPLES: u32 = 12;
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

impl ScenarioRun {
    pub fn world<T>(&self, read: impl FnOnce(&World) -> T) -> T {
        self.recorder.world(read)
    }

    /// Ends a wait. The scenario ends with it, unless the checker finds the expectation met.
    pub(super) fn submit(&self, that: Expectation, since: Micros, limit: Duration) -> Played {
        self.recorder.record(Event::Expected { that, since, limit: micros(limit) });
        if self.recorder.ask(Checker::is_decided) { Err(Stop::Ended) } else { Ok(()) }
    }

    /// For what must hold at once.
    pub(super) fn check(&self, that: Expectation) -> Played {
        self.submit(that, self.recorder.now(), Duration::ZERO)
    }

    /// Waits for something that the history will show.
    pub async fn expect(&self, that: Expectation) -> Played {
        let since = self.recorder.now();
        self.patiently(&that, since, self.recorder.until(|checker| checker.is_settled(&that))).await?;
        self.submit(that, since, self.config.patience)
    }

    /// Waits for as long as the target makes progress within its patience.
    async fn patiently(&self, that: &Expectation, since: Micros, wait: impl Future<Output = ()>) -> Result<()> {
        let (mut wait, mut from) = (std::pin::pin!(wait), since);
        while self.clock.within(from, self.config.patience, &mut wait).await?.is_none() {
            let progress = self.recorder.ask(|checker| checker.last_progress(that, since));
            if std::mem::replace(&mut from, progress) == progress {
                break;
            }
        }
        Ok(())
    }

    /// Waits for something that the history will not show, by reading it again and again.
    pub(super) async fn poll(
        &mut self,
        limit: Duration,
        mut read: impl AsyncFnMut(&mut Self) -> Played<Observation>,
    ) -> Played {
        let (since, mut pause) = (self.recorder.now(), POLL);
        loop {
            let is_last = self.clock.has_passed(since, limit).await?;
            let that = Expectation::Seen(read(self).await?);
            if is_last || self.recorder.ask(|checker| checker.is_settled(&that)) {
                return self.submit(that, since, limit);
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    /// Waits until this many of the nodes are served. A target that has served none in the run gets less time.
    pub async fn await_served(&self, nodes: &[String], at_least: usize) -> Played {
        let (since, health, mut done) = (self.recorder.now(), &self.config.health, 0);
        let that = Expectation::Served { nodes: nodes.to_vec(), at_least };
        if self.scenario.is_plain() && !health.has_served.get() {
            let (limit, first) = (self.config.first_node_patience(), |it: &World| {
                it.last_service.is_some() || nodes.iter().any(|name| it.nodes.is_served(name))
            });
            if self.clock.within(since, limit, self.recorder.until_world(first)).await?.is_none()
                && !health.has_served.get()
            {
                if self.world(|world| world.unallocated_despite_capacity(nodes).is_some()) {
                    health.note_never_served(&self.scenario.name);
                }
                return self.submit(that, since, limit);
            }
        }
        let enough = self.recorder.until_world(|world| {
            done += nodes[done..].iter().take_while(|name| world.nodes.is_served(name)).count();
            done == nodes.len() || (at_least < nodes.len() && world.nodes.served_among(nodes).len() >= at_least)
        });
        self.patiently(&that, since, enough).await?;
        if self.world(|world| world.last_service.is_some()) {
            health.has_served.set();
        }
        self.submit(that, since, self.config.patience)
    }

    /// Lets the target do all that it will, for at least `least`.
    pub(super) async fn stay_quiet(&self, least: Duration) -> Played {
        self.await_allocator().await?;
        let since = self.recorder.now();
        self.quiet_period().await?;
        Ok(self.clock.sleep(since, least).await?)
    }

    /// Waits until the replicas have been given all that has changed, and have then been idle for a while. Only idle
    /// time counts, so that a loaded machine makes the wait longer and not the proof weaker.
    pub(super) async fn quiet_period(&self) -> Played<bool> {
        let since = self.recorder.now();
        let (awaited, was_delivered) = self.await_deliveries(since, self.config.patience).await?;
        let (needed, idle) = self.await_idleness(self.config.patience).await?;
        self.recorder.record(Event::Quiet { since, awaited, needed, idle });
        Ok(was_delivered)
    }

    /// Gives the target its chance to act, for at least `least`. It proves nothing, so it asks nothing of a target that a
    /// fault has stopped.
    pub(super) async fn let_target_act(&self, least: Duration) -> Played {
        let since = self.recorder.now();
        self.await_lead().await?;
        self.await_deliveries(self.recorder.now(), CHANCE).await?;
        self.await_idleness(CHANCE).await?;
        Ok(self.clock.sleep(since, least).await?)
    }

    /// Waits out a start or an election, unless a fault is in its way.
    pub(super) async fn await_lead(&self) -> Played {
        let since = self.recorder.now();
        self.await_allocator().await?;
        while self.is_about_to_lead() && !self.clock.has_passed(since, self.config.patience).await? {
            sleep(POLL).await;
        }
        Ok(())
    }

    /// Whether no replica is at work, though nothing keeps one from starting or from taking the Lease.
    fn is_about_to_lead(&self) -> bool {
        let (awake, leader) = self.world(|world| (Vec::from_iter(world.replicas.awake()), world.replicas.leader()));
        let is_seen = self.config.launcher.abilities().proxied && !self.config.target.file.has_only_agents();
        self.proxy.read(|state| {
            let elects = awake.iter().any(|&it| state.has_asked_for_lease(it));
            let may_lead = |it: usize| !elects || (leader == Some(it) && !state.keeps_from_lease(it));
            let is_at_work = |&it: &usize| may_lead(it) && (state.follows(it, "nodes") || state.hinders(it));
            is_seen && !awake.iter().any(is_at_work) && awake.iter().any(|&it| !state.hinders(it))
        })
    }

    /// Tells what the replicas were owed, and whether they got it within `patience`.
    async fn await_deliveries(&self, since: Micros, patience: Duration) -> Played<(Vec<Delivery>, bool)> {
        if !self.config.target.file.node_objects.is_empty() {
            self.catch_up().await?;
        }
        let latest = self.observer.latest_changes();
        // What is owed to whom changes as replicas restart, step down or close their watches.
        let (awaited, was_delivered) = loop {
            let awaited = self.owed(&latest);
            let has_all = |world: &World| awaited.iter().all(|it| world.replicas.has_been_given(it, since));
            let was_delivered = timeout(LONGEST_PAUSE, self.recorder.until_world(has_all)).await.is_ok();
            if was_delivered || self.clock.has_passed(since, patience).await? {
                break (awaited, was_delivered);
            }
        };
        // The watches of node agents, and those with a selector, are not followed by their versions.
        self.clock.sleep(since, self.proxy.read(|state| state.watch_delay())).await?;
        self.clock.within(since, patience, self.proxy.until(|state| !state.has_paced_events())).await?;
        Ok((awaited, was_delivered))
    }

    /// Tells how long the target had to be idle, and how long it was.
    async fn await_idleness(&self, patience: Duration) -> Played<(Micros, Micros)> {
        let scaled = Duration::from_micros(self.world(|world| world.slowest_service)) * QUIET_LATENCIES;
        let needed = scaled.min(patience / 2).max(self.config.target.file.quiet());
        // Background churn leaves no target idle, nor does polling a large cluster. Each shows that the target keeps up:
        // a poller that has listed twice more has been through what it was given.
        let polls_before = self.proxy.read(State::polls_of_nodes);
        let is_idle = || {
            self.background.is_running()
                || self.proxy.read(State::polls_of_nodes) >= polls_before + 2
                || !(self.replicas.any_busy() || self.proxy.read(State::has_writes_under_way))
        };
        let (idle_since, mut spans, mut idle) = (self.recorder.now(), Vec::new(), 0);
        while idle < micros(needed) && !self.clock.has_passed(idle_since, patience.max(needed * 8)).await? {
            let from = self.recorder.now();
            sleep((needed / IDLE_SAMPLES).clamp(POLL, LONGEST_PAUSE)).await;
            spans.extend(is_idle().then(|| (from, self.recorder.now())));
            let idle_time = || self.world(|world| spans.iter().map(|&(from, to)| world.stalls.usable(from, to)).sum());
            if idle_time() >= micros(needed) {
                // A target that waits for a stalled API server looks idle, so the time counts once that has answered.
                let _ = self.clock.probe().await;
            }
            idle = idle_time();
        }
        Ok((micros(needed), idle))
    }

    /// The latest changes that each replica follows, and that no fault hides from it.
    fn owed(&self, latest: &[LatestChange]) -> Vec<Delivery> {
        let (awake, leader) = self.world(|world| (Vec::from_iter(world.replicas.awake()), world.replicas.leader()));
        let pairs = awake.iter().flat_map(|&replica| latest.iter().map(move |change| (replica, change)));
        self.proxy.read(|state| {
            let owed = pairs.filter(|&(replica, change)| {
                let is_in_charge = awake.len() == 1 || leader == Some(replica);
                state.is_owed(replica, &change.resource, change.seen, is_in_charge)
                    && !state.is_blind(replica, &change.resource)
            });
            owed.map(|(replica, it)| Delivery { replica, resource: it.resource.clone(), version: it.version }).collect()
        })
    }

    /// Whether one of these nodes is served before the target has been quiet for long enough.
    pub(super) async fn is_any_served_after_quiet(&self, names: &[String], least: Duration) -> Played<bool> {
        let any_served = |world: &World| names.iter().any(|name| world.nodes.is_served(name));
        tokio::select! {
            () = self.recorder.until_world(any_served) => {}
            quiet = self.stay_quiet(least) => quiet?,
        }
        self.catch_up().await?;
        Ok(self.world(any_served))
    }

    /// Marks the changes to pools and Service ranges as known to the target, once they are. While a fault or a pause
    /// hides them from a replica, they stay open.
    pub(super) async fn settle(&mut self) -> Played {
        if self.pool_state.unsettled.is_empty() {
            return Ok(());
        }
        let (running, paused) = (self.replicas.running(), self.world(|world| world.replicas.paused()));
        if !running.is_empty() {
            let is_hidden = |replica: usize, resource: &str| {
                self.proxy.read(|it| {
                    it.follows(replica, resource) && (paused.contains(&replica) || it.is_blind(replica, resource))
                })
            };
            if running.iter().any(|&replica| self.pool_state.unsettled.iter().any(|it| is_hidden(replica, it))) {
                return Ok(());
            }
            self.catch_up().await?;
            self.await_allocator().await?;
            if !self.quiet_period().await? {
                return Ok(());
            }
        }
        self.pool_state.unsettled.clear();
        self.recorder.record(Event::Settled);
        Ok(())
    }

    /// Waits for something that is up to the cluster, and not to the target.
    pub(super) async fn cluster_does<T>(&self, what: &str, wait: impl Future<Output = T>) -> Result<T> {
        let late = || Error::environment(format!("the cluster did not {what} within {}", Period(SETUP_PATIENCE)));
        self.clock.within(self.recorder.now(), SETUP_PATIENCE, wait).await?.ok_or_else(late)
    }

    pub(super) async fn writes_land(&self) {
        let landed = self.proxy.until(|state| !state.has_writes_under_way());
        // A target that never stops writing is no reason to wait for ever.
        let _ = timeout(SETUP_PATIENCE, self.clock.within(self.recorder.now(), SETUP_PATIENCE / 10, landed)).await;
    }

    pub(super) async fn watch_reaches(&self, version: u64) -> Result<()> {
        self.cluster_does("report a change to a node", self.observer.reaches(version)).await
    }

    /// Returns once the history holds all that has happened so far.
    pub(super) async fn catch_up(&self) -> Result<()> {
        self.writes_land().await;
        self.cluster_does("report the changes to nodes and their blocks", self.observer.catch_up()).await?
    }
}
