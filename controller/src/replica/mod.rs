//! One replica of the controller, as a state machine. It does no I/O and reads no clock: inputs go into
//! [`Replica::handle`], and [`Replica::poll`] starts the requests that follow from all of them.

mod election;
mod flag_pool;
mod freshness;
mod inheritance;
mod inputs;
mod node_writer;
mod pool_manager;
mod problem;
mod reflector;
mod reporting;
mod services;
mod stalls;
mod status;
mod takeover;
mod tick;
mod warnings;
mod write_queue;
mod write_window;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use tracing::{info, warn};

use self::election::Election;
pub(crate) use self::election::ElectionSettings;
use self::flag_pool::FlagPool;
pub(crate) use self::flag_pool::name_for as flag_pool_name;
use self::freshness::{Checks, IDLE_SAMPLE_PERIOD, SAMPLE_PERIOD};
use self::node_writer::NodeWriter;
use self::pool_manager::PoolManager;
use self::reflector::Reflector;
use self::services::ServiceRanges;
use self::stalls::{Stalls, WriteHealth};
use self::status::StatusWriter;
use self::takeover::Takeover;
pub(crate) use self::tick::Tick;
use self::warnings::Warnings;
use crate::allocator::{Action, Allocator};
use crate::crd::ClusterCidrSpec;
use crate::guard::Guard;
use crate::metrics::Metrics;
use crate::protocol::Resource;

/// How long a stopping replica waits for the answers to its writes, and then for the release of the Lease.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) election: ElectionSettings,
    pub(crate) flag_pool: Option<ClusterCidrSpec>,
    pub(crate) service_ranges: Vec<IpNet>,
    /// The order of families, if the flags give it.
    pub(crate) ipv6_first: Option<bool>,
    pub(crate) concurrent_writes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Lifecycle {
    Running,
    Draining { until: Instant },
    Releasing { until: Instant },
    Stopped,
}

pub(crate) struct Replica {
    lifecycle: Lifecycle,
    ipv6_first: Option<bool>,
    metrics: Arc<Metrics>,
    election: Election,
    is_leader: bool,
    /// `None` on a standby. A standby still watches the cluster, so its readiness shows that it could lead.
    takeover: Option<Takeover>,
    /// In the order of [`Resource::ALL`].
    reflectors: [Reflector; 3],
    allocator: Allocator,
    services: ServiceRanges,
    pools: PoolManager,
    flag_pool: FlagPool,
    node_writer: NodeWriter,
    status_writer: StatusWriter,
    write_health: WriteHealth,
    stalls: Stalls,
    warnings: Warnings,
    scan_due: bool,
    scan_scope: (bool, bool),
    next_scan: Instant,
}

impl Replica {
    pub(crate) fn new(settings: Settings, metrics: Arc<Metrics>, now: Instant) -> Self {
        let mut allocator = Allocator::default();
        metrics.set_write_window(settings.concurrent_writes);
        Self {
            lifecycle: Lifecycle::Running,
            ipv6_first: settings.ipv6_first,
            metrics,
            election: Election::new(settings.election, now),
            is_leader: false,
            takeover: None,
            reflectors: Resource::ALL.map(|resource| Reflector::new(resource, now)),
            services: ServiceRanges::new(&settings.service_ranges, &mut allocator),
            allocator,
            pools: PoolManager::new(settings.flag_pool.clone(), now),
            flag_pool: FlagPool::new(settings.flag_pool),
            node_writer: NodeWriter::new(settings.concurrent_writes),
            status_writer: StatusWriter::new(now),
            write_health: WriteHealth::default(),
            stalls: Stalls::default(),
            warnings: Warnings::new(now),
            scan_due: true,
            scan_scope: (true, false),
            next_scan: now,
        }
    }

    /// Starts all requests that are due. Update `tick.now` after handling the last input.
    pub(crate) fn poll(&mut self, tick: &mut Tick) {
        tick.wake_at = None;
        if self.lifecycle != Lifecycle::Running {
            return self.shut_down(tick);
        }
        self.note_leadership(tick);
        let listed_nodes = self.reflectors[Resource::Nodes as usize].listed_version();
        if self.have_views_synced()
            && let Some(takeover) = &mut self.takeover
            && takeover.advance(&mut self.allocator, listed_nodes, self.pools.has_any_finalizer(), tick)
        {
            self.list_again(tick.now);
        }
        let may_write = self.has_taken_over()
            && self.election.may_write(tick)
            && self.have_views_synced()
            && !self.node_writer.window.is_paused(tick);
        if may_write {
            self.flag_pool.poll(self.pools.records.values().map(|record| &record.view), tick);
            if self.services.are_known() && !self.flag_pool.is_awaited(tick) {
                self.serve_nodes(tick);
            }
        }
        self.follow_lease(tick);
        self.follow_cluster(tick);
        self.report(tick);
        if may_write && self.may_write_pools() && self.have_views_synced() {
            self.pools.poll(self.node_writer.window.size(), tick);
            // A write to a pool costs the API server more than one to a node, and a status can wait.
            if self.round_trip_at_full_speed().is_none() {
                self.status_writer.poll(&mut self.pools.records, tick);
            }
        }
    }

    pub(crate) fn stop(&mut self, now: Instant) {
        if self.lifecycle == Lifecycle::Running {
            self.lifecycle = Lifecycle::Draining { until: now + DRAIN_TIMEOUT };
        }
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.lifecycle == Lifecycle::Stopped
    }

    /// Why it does not serve nodes or, on a standby, could not.
    pub(crate) fn not_ready_reason(&self) -> Option<String> {
        if self.lifecycle == Lifecycle::Running { self.stalls.all() } else { Some("stopping".into()) }
    }

    /// The time that a write takes, while nodes are being served as fast as the API server allows.
    pub(crate) fn round_trip_at_full_speed(&self) -> Option<Duration> {
        self.node_writer.round_trip_at_full_speed()
    }

    fn note_leadership(&mut self, tick: &mut Tick) {
        let is_leader = self.election.is_leader(tick);
        if std::mem::replace(&mut self.is_leader, is_leader) == is_leader {
            return;
        }
        self.metrics.set_leader(is_leader);
        self.scan_due = true;
        if is_leader {
            info!("leading");
        } else if self.election.has_term() {
            warn!("lost the lease: it was not renewed in time");
        }
    }

    fn follow_lease(&mut self, tick: &mut Tick) {
        let write_queue = &mut self.node_writer.write_queue;
        let has_work =
            if self.election.has_term() { write_queue.needs_record() } else { self.allocator.has_waiting_nodes() };
        let intents = || self.takeover.as_ref()?.intents(|| self.allocator.intents());
        if self.election.poll(has_work, intents, tick) {
            write_queue.start_record(tick.now);
        }
    }

    fn follow_cluster(&mut self, tick: &mut Tick) {
        // Wait for the first election attempt, since winning causes a relist.
        if !self.election.has_tried() {
            return;
        }
        for (resource, reflector) in Resource::ALL.into_iter().zip(&mut self.reflectors) {
            let race = self.node_writer.unexplained_race.filter(|_| resource == Resource::Nodes);
            let proof_as_of = self.node_writer.write_queue.awaited_proof().max(race).filter(|_| self.is_leader);
            let is_needed = self.is_leader && (resource == Resource::Nodes || self.allocator.has_waiting_nodes());
            let period = if is_needed { SAMPLE_PERIOD } else { IDLE_SAMPLE_PERIOD };
            reflector.poll(Checks { proof_as_of, sample_period: Guard::SampleViews.is_on().then_some(period) }, tick);
        }
    }

    fn list_again(&mut self, now: Instant) {
        self.reflectors.iter_mut().for_each(|reflector| reflector.list_again(now));
    }

    fn have_views_synced(&self) -> bool {
        self.reflectors.iter().all(Reflector::has_synced)
    }

    fn has_taken_over(&self) -> bool {
        self.takeover.as_ref().is_some_and(Takeover::is_done)
    }

    /// Until fencing is done, a late write could still add a node to a pool.
    fn may_write_pools(&self) -> bool {
        self.has_taken_over() && !self.allocator.is_fencing()
    }

    fn serve_nodes(&mut self, tick: &mut Tick) {
        self.node_writer.write_queue.release_proven(|time| self.reflectors.iter().all(|it| it.is_proven_as_of(time)));
        let may_send = self.reflectors.iter().all(|reflector| reflector.is_sampled(tick.now));
        // kube-controller-manager can take over again only if all nodes have the same order.
        let ipv6_first = self.ipv6_first.or(self.allocator.are_nodes_ipv6_first());
        let ipv6_first = ipv6_first.unwrap_or_else(|| self.services.is_ipv6_first());
        loop {
            self.plan_writes(tick);
            if !may_send || !self.node_writer.send_ready(&mut self.allocator, ipv6_first, tick) {
                break;
            }
        }
        if let Some(due) = self.allocator.next_timer() {
            tick.has_reached(due);
        }
    }

    fn plan_writes(&mut self, tick: &mut Tick) {
        let mut room = self.node_writer.batch_size();
        while room > 0
            && let Some(action) = self.allocator.next_action(tick.now, self.node_writer.may_retry(tick))
        {
            match action {
                Action::Write(attempt) => {
                    room -= 1;
                    self.node_writer.plan(attempt, tick.now);
                }
                Action::AddFinalizer(pool) => self.pools.protect(pool),
                Action::ReportShortage => self.scan_due = true,
                Action::Yield => return tick.resume_soon(),
            }
        }
    }

    fn shut_down(&mut self, tick: &mut Tick) {
        if let Lifecycle::Draining { until } = self.lifecycle
            && (self.node_writer.is_idle() || tick.has_reached(until))
        {
            self.election.leave();
            self.lifecycle = Lifecycle::Releasing { until: tick.now + RELEASE_TIMEOUT };
        }
        let Lifecycle::Releasing { until } = self.lifecycle else { return };
        // Do not release the Lease while a previous holder may still be running.
        match self.takeover.as_ref().filter(|takeover| takeover.has_no_predecessor() && self.election.has_term()) {
            Some(takeover) if !tick.has_reached(until) => {
                self.election.poll(false, || takeover.intents(|| self.allocator.open_intents()), tick);
            }
            _ => self.lifecycle = Lifecycle::Stopped,
        }
    }
}
