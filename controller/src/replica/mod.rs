//! One replica of the controller, as a state machine. It does no I/O and reads no clock: inputs go into
//! [`Replica::handle`], and [`Replica::poll`] starts the requests that follow from all of them.

mod continuity;
mod election;
mod flag_pool;
mod follower;
mod inputs;
mod node_writer;
mod pool_keeper;
mod reporting;
mod services;
mod stalls;
mod status;
mod takeover;
mod tick;
mod trouble;
mod warnings;
mod write_window;

use std::sync::Arc;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use tracing::info;

use self::continuity::Continuity;
pub(crate) use self::election::ElectionSettings;
use self::election::{Election, Predecessor, Term};
use self::flag_pool::FlagPool;
pub(crate) use self::flag_pool::name_for as flag_pool_name;
use self::follower::Follower;
use self::node_writer::NodeWriter;
use self::pool_keeper::PoolKeeper;
use self::services::ServiceRanges;
use self::stalls::{Stalls, WriteHealth};
use self::status::StatusWriter;
use self::takeover::Takeover;
pub(crate) use self::tick::Tick;
use self::warnings::Warnings;
use crate::allocator::{Action, Allocator};
use crate::crd::ClusterCidrSpec;
use crate::metrics::Metrics;
use crate::protocol::Handover;

/// How long a stopping replica waits for the answers to its writes, and then for the release of the Lease.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const RELEASE_TIMEOUT: Duration = Duration::from_secs(1);
/// A replica wakes at least this often, so that it notices a pause of twice as long.
const PULSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) election: Option<ElectionSettings>,
    pub(crate) flag_pool: Option<ClusterCidrSpec>,
    pub(crate) service_ranges: Vec<IpNet>,
    /// The order of families, if the flags give it.
    pub(crate) ipv6_first: Option<bool>,
    pub(crate) concurrent_writes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Running,
    Draining { until: Instant },
    Releasing { until: Instant },
    Stopped,
}

pub(crate) struct Replica {
    life: Life,
    started: Instant,
    ipv6_first: Option<bool>,
    metrics: Arc<Metrics>,
    election: Option<Election>,
    /// `None` on a standby, which follows the cluster so that its readiness shows that it could lead.
    takeover: Option<Takeover>,
    /// In the order of [`Resource::ALL`](crate::protocol::Resource::ALL).
    followers: [Follower; 3],
    continuity: Continuity,
    allocator: Allocator,
    services: ServiceRanges,
    pools: PoolKeeper,
    flag_pool: FlagPool,
    node_writer: NodeWriter,
    status_writer: StatusWriter,
    write_health: WriteHealth,
    stalls: Stalls,
    warnings: Warnings,
    census_due: bool,
    census_scope: (bool, bool),
    next_census: Instant,
}

impl Replica {
    pub(crate) fn new(settings: Settings, metrics: Arc<Metrics>, now: Instant) -> Self {
        let mut allocator = Allocator::default();
        metrics.set_write_window(settings.concurrent_writes);
        Self {
            life: Life::Running,
            started: now,
            ipv6_first: settings.ipv6_first,
            metrics,
            election: settings.election.map(|settings| Election::new(settings, now)),
            takeover: None,
            followers: crate::protocol::Resource::ALL.map(|resource| Follower::new(resource, now)),
            continuity: Continuity::new(now),
            services: ServiceRanges::new(&settings.service_ranges, &mut allocator),
            allocator,
            pools: PoolKeeper::new(settings.flag_pool.clone(), now),
            flag_pool: FlagPool::new(settings.flag_pool),
            node_writer: NodeWriter::new(settings.concurrent_writes),
            status_writer: StatusWriter::new(now),
            write_health: WriteHealth::default(),
            stalls: Stalls::default(),
            warnings: Warnings::new(now),
            census_due: true,
            census_scope: (true, false),
            next_census: now,
        }
    }

    /// Starts whatever can be started. Read the clock for it after the last input, as the fence relies on a leader
    /// checking its deadline after it has read the version that it writes to.
    pub(crate) fn poll(&mut self, tick: &mut Tick) {
        // A process that was paused cannot tell when the things that it now reads of happened.
        if tick.alarm.replace(tick.now + PULSE).is_some_and(|alarm| alarm + PULSE < tick.now) {
            self.start_over(tick.now);
        }
        if self.life != Life::Running {
            return self.wind_down(tick);
        }
        self.follow_election(tick);
        if self.is_current()
            && let Some(takeover) = &mut self.takeover
            && takeover.advance(&mut self.allocator, self.pools.has_any_finalizer(), tick)
        {
            self.list_again(tick.now);
        }
        self.follow_cluster(tick);

        let may_write = self.may_write() && !self.node_writer.window.is_paused(tick);
        if may_write {
            self.flag_pool.poll(self.pools.records.values().map(|record| &record.view), tick);
            if self.services.are_known() && !self.flag_pool.is_awaited(tick) {
                self.serve_nodes(tick);
            }
        }
        self.report(tick);
        if may_write && self.may_keep_pools() {
            self.pools.poll(self.node_writer.window.size(), tick);
            // A write to a pool costs the API server more than one to a node, and a status can wait.
            if self.node_writer.round_trip_at_full_speed().is_none() {
                self.status_writer.poll(&mut self.pools.records, tick);
            }
        }
    }

    pub(crate) fn stop(&mut self, now: Instant) {
        if self.life == Life::Running {
            self.life = Life::Draining { until: now + DRAIN_TIMEOUT };
        }
    }

    pub(crate) fn has_stopped(&self) -> bool {
        self.life == Life::Stopped
    }

    /// Why it does not serve nodes or, on a standby, could not.
    pub(crate) fn obstacle(&self) -> Option<String> {
        if self.life == Life::Running { self.stalls.all() } else { Some("stopping".into()) }
    }

    /// The time that a write takes, while nodes are being served as fast as the API server allows.
    pub(crate) fn round_trip_at_full_speed(&self) -> Option<Duration> {
        self.node_writer.round_trip_at_full_speed()
    }

    fn follow_election(&mut self, tick: &mut Tick) {
        let term = match &mut self.election {
            Some(election) => {
                election.poll(tick);
                election.term()
            }
            // The previous copy has ended, but its last writes may not have.
            None => Some(Term { number: 0, predecessor: Predecessor::Unknown { by: self.started } }),
        };
        if term.map(|term| term.number) == self.takeover.as_ref().map(|takeover| takeover.term) {
            return;
        }
        self.takeover = term.map(|term| Takeover::begin(term.number, term.predecessor, tick.now));
        self.metrics.set_leader(term.is_some());
        self.census_due = true;
        if term.is_some() {
            info!("leading");
            // All that it acts on must come from lists that were taken after it won.
            self.list_again(tick.now);
        }
    }

    fn follow_cluster(&mut self, tick: &mut Tick) {
        // Most replicas win at once, and would only have to list again.
        if self.election.as_ref().is_some_and(|election| !election.has_tried()) {
            return;
        }
        let [nodes, pools, services] = &mut self.followers;
        nodes.poll(|| self.allocator.node_uids().cloned().collect(), tick);
        pools.poll(|| self.pools.records.keys().cloned().collect(), tick);
        services.poll(|| self.services.objects.keys().cloned().collect(), tick);
        self.continuity.poll(tick);
    }

    fn list_again(&mut self, now: Instant) {
        self.followers.iter_mut().for_each(|follower| follower.list_again(now));
        self.pools.drop_plans();
    }

    fn is_current(&self) -> bool {
        self.followers.iter().all(Follower::is_current)
    }

    fn may_write(&self) -> bool {
        self.takeover.as_ref().is_some_and(Takeover::is_alone)
            && self.election.as_ref().is_none_or(Election::is_confirmed)
            && self.continuity.is_confirmed()
            && self.is_current()
    }

    /// Until the fence stands, a late write could yet give a pool another node.
    fn may_keep_pools(&self) -> bool {
        self.takeover.as_ref().is_some_and(Takeover::is_alone) && !self.allocator.is_fencing()
    }

    fn serve_nodes(&mut self, tick: &mut Tick) {
        while self.node_writer.has_room()
            && let Some(action) = self.allocator.next_action(tick.now, self.node_writer.may_retry(tick))
        {
            match action {
                Action::Write(attempt) => {
                    // kube-controller-manager can take over again only if all nodes have the same order.
                    let ipv6_first = self.ipv6_first.or(self.allocator.are_nodes_ipv6_first());
                    self.node_writer.start(attempt, ipv6_first.unwrap_or_else(|| self.services.is_ipv6_first()), tick);
                }
                Action::Protect(pool) => self.pools.protect(pool),
                Action::Explain => self.census_due = true,
            }
        }
        if let Some(due) = self.allocator.next_timer() {
            tick.has_reached(due);
        }
    }

    fn wind_down(&mut self, tick: &mut Tick) {
        if let Life::Draining { until } = self.life {
            if !self.node_writer.is_idle() && !tick.has_reached(until) {
                return;
            }
            self.life = Life::Stopped;
            // One that has not outwaited its own predecessor cannot vouch for it.
            if let Some((election, takeover)) = self.election.as_mut().zip(self.takeover.as_ref())
                && election.term().is_some_and(|term| term.number == takeover.term)
                && let Some(is_fenced) = takeover.has_outwaited(tick.now)
            {
                let is_clean = is_fenced && self.allocator.is_settled(tick.now);
                election.leave(if is_clean { Handover::Clean } else { Handover::NeedsFence }, tick.now);
                self.life = Life::Releasing { until: tick.now + RELEASE_TIMEOUT };
            }
        }
        if let (Life::Releasing { until }, Some(election)) = (self.life, &mut self.election) {
            if election.has_left() || tick.has_reached(until) {
                self.life = Life::Stopped;
            } else {
                election.poll(tick);
            }
        }
    }
}
