//! Starts the target, and waits until its allocator can be taken to be at work.

use std::time::Duration;

use tokio::time::sleep;

use super::proxy::State;
use super::replicas::Configuration;
use super::{POLL, Played, ScenarioRun, Stop};
use crate::model::duration::micros;
use crate::model::history::{Event, Expectation, StartSign};
use crate::spec::target::ReadySign;

impl ScenarioRun {
    pub(super) async fn start_target(&mut self, wait: bool, may_refuse: bool) -> Played {
        self.recorder.record(Event::RefusalAllowed(may_refuse));
        // The others' timers run meanwhile, so a replica that joins them under a fault must not prolong it.
        let is_urgent = self.world(|world| world.replicas.any_running() && world.has_active_fault());
        let configuration =
            Configuration { pools: &self.pool_state.in_force(), service_ranges: self.pool_state.service_ranges() };
        // The first of two builds gets a head start, so that it leads.
        let head_start = (wait && self.replicas.builds.first_is_to_start() && self.replicas.count() > 1).then_some(1);
        for count in head_start.into_iter().chain([self.replicas.count()]) {
            self.replicas.start(configuration, count).await?;
            if !wait {
                return Ok(());
            }
            match self.await_start(&Vec::from_iter(0..count), count == 1).await {
                Err(Stop::Exited) if may_refuse => return Err(Stop::Ended),
                started => started?,
            }
        }
        // A target works through what it has listed some time later. Whether the next step came before or after that
        // would be left to chance, and the verdict with it.
        if !is_urgent && self.world(|world| world.nodes.all().any(|node| node.is_served())) {
            self.quiet_period().await?;
        }
        self.recorder.record(Event::RefusalAllowed(false));
        if may_refuse && !self.world(|world| world.replicas.any_running()) { Err(Stop::Ended) } else { Ok(()) }
    }

    pub(super) async fn stop_replicas(&mut self, replicas: &[usize], kill: bool) -> Played {
        self.replicas.stop(replicas, kill).await;
        // A write that lands after its sender's successor has listed is a fault of its own, which `holdWrite` injects.
        self.writes_land().await;
        self.settle().await
    }

    /// Comes before any silence is judged, for a start that no step waited for. Under a fault, it may be meant to hang.
    pub(super) async fn await_allocator(&self) -> Played {
        let (awake, is_faulty) = self.world(|it| (Vec::from_iter(it.replicas.awake()), it.has_active_fault()));
        if awake.is_empty() || self.world(|world| world.start.is_up || world.start.has_served) {
            Ok(())
        } else if !is_faulty {
            self.await_start(&awake, self.replicas.count() == 1).await
        } else if self.proxy.read(|state| awake.iter().any(|&it| state.follows(it, "nodes"))) {
            self.warm_up().await
        } else {
            Ok(())
        }
    }

    async fn await_start(&self, replicas: &[usize], is_alone: bool) -> Played {
        let (since, config, build) = (self.recorder.now(), &self.config, self.replicas.builds.current());
        let is_unseen = !config.launcher.abilities().proxied || config.target.file.has_only_agents();
        let knows_nodes = |state: &State| {
            let has_listed = |&it: &usize| !config.health.has_watched.get() && state.reading(it, "nodes").lists > 0;
            is_unseen || replicas.iter().any(|it| state.reading(*it, "nodes").has_watched || has_listed(it))
        };
        let missing = std::sync::Mutex::new(Some(if is_unseen { StartSign::ReadyPods } else { StartSign::NodeList }));
        let now_missing = |sign| *missing.lock().unwrap_or_else(std::sync::PoisonError::into_inner) = sign;
        let signs = async {
            self.replicas.until_ready(replicas).await;
            self.proxy.until(knows_nodes).await;
            if let Some(sign) = &build.target.file.ready {
                now_missing(Some(StartSign::Probe(match sign {
                    ReadySign::Log(text) => format!("a line with {text:?} in its log"),
                    ReadySign::Path(path) => format!("a 2xx answer at {path}"),
                })));
                while !self.replicas.any_says_ready(sign).await {
                    sleep(POLL).await;
                }
            }
            now_missing(None);
        };
        let mut is_up = std::pin::pin!(async {
            tokio::select! {
                () = signs => true,
                () = self.replicas.any_down(replicas) => false,
            }
        });
        let has_asked_for_lease = || self.proxy.read(|state| replicas.iter().any(|&it| state.has_asked_for_lease(it)));
        let mut limit = config.startup.max(build.startup);
        let mut answer = self.clock.within(since, limit, &mut is_up).await?;
        // Waiting for a Lease to run out, or for a fault to pass, is a retry and not a slow start.
        if answer.is_none() && (has_asked_for_lease() || self.world(|world| world.has_active_fault())) {
            limit += config.patience;
            answer = self.clock.within(since, limit, &mut is_up).await?;
        } else if answer.is_none() && self.scenario.is_plain() {
            config.health.note_never_served(&self.scenario.name);
        }
        if answer == Some(false) {
            return Err(Stop::Exited);
        }
        let missing = missing.lock().map_or(None, |it| it.clone());
        self.submit(Expectation::Start { missing }, since, limit)?;
        // A lone replica may follow nodes while it still waits for its predecessor's Lease.
        if is_alone && has_asked_for_lease() {
            let leads = self.recorder.until_world(|it| it.replicas.leader().is_some() || it.has_active_fault());
            tokio::select! {
                waited = self.clock.within(self.recorder.now(), config.patience, leads) => drop(waited?),
                () = self.replicas.any_down(replicas) => {}
            }
        }
        self.warm_up().await
    }

    async fn warm_up(&self) -> Played {
        if self.world(|world| world.start.is_up) {
            return Ok(());
        }
        let declared = self.replicas.builds.current().target.file.ready.is_some() || !self.config.is_timed;
        let usual = if declared { Duration::ZERO } else { self.config.health.warm_up() };
        let warm_up = self.warm_up.unwrap_or_default().max(usual);
        self.recorder.record(Event::TargetUp {
            warm_up: micros(warm_up),
            declared,
            measured_here: self.warm_up.is_some(),
        });
        let has_served = self.recorder.until_world(|world| world.start.has_served);
        self.clock.within(self.recorder.now(), warm_up, has_served).await?;
        Ok(())
    }
}
