//! The shell round the allocator: one loop that takes in changes and answers, and starts the writes that follow.

mod events;
mod flag_pool;
mod nodes;
mod pools;
mod status;
mod view;

use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::events::{Recorder, Warning};
use self::flag_pool::FlagPool;
pub(crate) use self::flag_pool::check_crd_can_hold;
use self::nodes::NodeWriter;
use self::pools::PoolKeeper;
use self::view::{Update, View};
use crate::allocator::{Action, Allocator, NodeView};
use crate::api::{Api, ClusterCidr, Node, Resource, ServiceCidr};
use crate::crd::ClusterCidrSpec;
use crate::endpoints::Readiness;
use crate::lease::{Handover, Term};
use crate::metrics::Metrics;
use crate::nap::Nap;

/// How long a stopping controller waits for the answers to its writes.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const ANOMALIES_PER_CENSUS: usize = 20;

/// What stays the same from term to term.
pub(crate) struct Context {
    pub(crate) api: Api,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) readiness: Arc<Readiness>,
    pub(crate) stop: CancellationToken,
    pub(crate) nap: Nap,
    pub(crate) flag_pool: Option<ClusterCidrSpec>,
    pub(crate) service_ranges: Vec<IpNet>,
    pub(crate) ipv6_first: bool,
    pub(crate) concurrent_writes: usize,
}

pub(crate) struct Controller<'a> {
    context: &'a Context,
    /// `None` on a standby, which writes nothing.
    term: Option<Term>,
    allocator: Allocator,
    nodes: View<Node>,
    pools: View<ClusterCidr>,
    services: View<ServiceCidr>,
    node_writer: NodeWriter<'a>,
    pool_keeper: PoolKeeper,
    flag_pool: FlagPool<'a>,
    recorder: Recorder,
    /// Earlier leaders must be fenced off as soon as the nodes are known.
    fence_due: bool,
    census_due: bool,
    next_census: Instant,
}

impl<'a> Controller<'a> {
    pub(crate) fn new(context: &'a Context, term: Option<Term>) -> Self {
        let api = &context.api;
        context.metrics.set_leader(term.is_some());
        Self {
            context,
            allocator: Allocator::new(&context.service_ranges),
            nodes: View::start(api),
            pools: View::start(api),
            services: View::start(api),
            node_writer: NodeWriter::new(context),
            pool_keeper: PoolKeeper::new(api.clone()),
            flag_pool: FlagPool::new(context),
            recorder: Recorder::start(api.clone(), context.metrics.clone()),
            fence_due: term.as_ref().is_some_and(|term| term.needs_fence),
            term,
            census_due: true,
            next_census: Instant::now(),
        }
    }

    /// Runs until the program is told to stop.
    pub(crate) async fn run(mut self) -> Handover {
        let mut stopped = std::pin::pin!(self.context.stop.cancelled());
        loop {
            self.take_in_changes();
            let alarm = self.act();
            self.context.readiness.set_obstacle(self.obstacle());
            tokio::select! {
                biased;
                () = &mut stopped => break,
                () = self.pools.changed() => {}
                () = self.services.changed() => {}
                () = self.nodes.changed() => {}
                Some(done) = self.node_writer.next_done() => self.node_writer.conclude(done, &mut self.allocator),
                Some(done) = self.pool_keeper.next_done() => {
                    self.pool_keeper.conclude(done, &mut self.allocator);
                    self.census_due = true;
                }
                () = self.flag_pool.step_done() => {}
                Some(()) = sleep_until_some(alarm) => {}
            }
        }
        self.context.readiness.set_obstacle(Some("stopping"));
        _ = timeout(DRAIN_TIMEOUT, self.node_writer.drain(&mut self.allocator)).await;
        if self.fence_due || !self.allocator.is_settled() { Handover::NeedsFence } else { Handover::Clean }
    }

    /// All that has arrived is applied before anything is planned.
    fn take_in_changes(&mut self) {
        while let Some(update) = self.pools.next_update(|| self.pool_keeper.uids().cloned().collect()) {
            match update {
                Update::Seen(pool) => self.pool_keeper.observe(pool, &mut self.allocator),
                Update::Gone(uid) => self.pool_keeper.forget(&uid, &mut self.allocator),
            }
            self.flag_pool.pools_changed();
            self.census_due = true;
        }
        while let Some(update) = self.services.next_update(|| self.allocator.service_cidr_uids().cloned().collect()) {
            match update {
                Update::Seen(cidr) => self.allocator.set_service_ranges(cidr.metadata().uid.clone(), cidr.ranges()),
                Update::Gone(uid) => self.allocator.set_service_ranges(uid, Vec::new()),
            }
            self.census_due = true;
        }
        let now = Instant::now().into_std();
        while let Some(update) = self.nodes.next_update(|| self.allocator.node_uids().cloned().collect()) {
            match update {
                Update::Seen(node) => self.census_due |= self.allocator.observe_node(&NodeView::from(node), now),
                Update::Gone(uid) => {
                    self.allocator.forget_node(&uid);
                    self.census_due = true;
                }
            }
        }
    }

    /// Starts whatever can be started, and returns when to look again if nothing else happens.
    fn act(&mut self) -> Option<Instant> {
        if self.stale_view().is_some() {
            return None;
        }
        if std::mem::take(&mut self.fence_due) {
            info!("making sure that no write of an earlier leader can land");
            self.allocator.fence_off_earlier_leaders();
        }
        // This comes after every node version that will be written was read, which is what the fence relies on.
        let may_write = self.term.as_ref().is_some_and(Term::is_valid);
        if may_write {
            if let Some(pause_end) = self.node_writer.paused_until() {
                return Some(pause_end);
            }
            self.flag_pool.reconcile(self.pool_keeper.objects());
            if !self.flag_pool.has_been_in_place() {
                return None;
            }
            self.serve_nodes();
        }
        // Until the fence stands, a late write could yet give a pool another node.
        let may_keep_pools = may_write && !self.allocator.is_fencing();
        if self.census_due && self.next_census <= Instant::now() {
            self.take_census(may_keep_pools);
        }
        let mut next_status = None;
        if may_keep_pools {
            self.pool_keeper.start_finalizer_writes();
            // A write to a pool costs the API server as much as several to nodes, and a status can wait.
            if !self.node_writer.is_at_full_speed() {
                next_status = self.pool_keeper.start_status_write();
            }
        }
        self.census_due.then_some(self.next_census).into_iter().chain(next_status).min()
    }

    fn serve_nodes(&mut self) {
        while self.node_writer.has_room()
            && let Some(action) = self.allocator.next_action()
        {
            match action {
                Action::Write(attempt) => self.node_writer.start(attempt),
                Action::Protect(pool) => self.pool_keeper.protect(pool),
                Action::Explain(node, shortage) => self.recorder.warn(Warning::unserved(node, shortage)),
            }
        }
    }

    fn take_census(&mut self, may_keep_pools: bool) {
        self.census_due = false;
        // A census visits every node and pool, so a larger cluster takes fewer, and their share of the time stays put.
        let work = self.allocator.node_count() + 20 * self.pool_keeper.uids().count();
        let pause = Duration::from_millis(100) + Duration::from_micros(40 * work as u64);
        self.next_census = Instant::now() + pause;
        self.pool_keeper.set_usage(self.allocator.census());
        self.context.metrics.set_usage(self.allocator.waiting_count(), self.pool_keeper.usage());
        if may_keep_pools {
            self.pool_keeper.review(&self.recorder);
            let anomalies = self.allocator.new_anomalies(ANOMALIES_PER_CENSUS);
            self.census_due = anomalies.len() == ANOMALIES_PER_CENSUS;
            anomalies.into_iter().for_each(|(node, anomaly)| self.recorder.warn(Warning::anomaly(node, &anomaly)));
        }
    }

    fn stale_view(&self) -> Option<&'static str> {
        let views = [
            (self.pools.is_current(), "not watching ClusterCIDRs"),
            (self.services.is_current(), "not watching ServiceCIDRs"),
            (self.nodes.is_current(), "not watching nodes"),
        ];
        views.into_iter().find_map(|(is_current, problem)| (!is_current).then_some(problem))
    }

    fn obstacle(&self) -> Option<&'static str> {
        let awaits_flag_pool = self.term.is_some() && !self.flag_pool.has_been_in_place();
        self.stale_view()
            .or(awaits_flag_pool.then_some("the ClusterCIDR from the flags is not in place"))
            .or(self.allocator.is_fencing().then_some("fencing off the previous leader"))
    }
}

async fn sleep_until_some(alarm: Option<Instant>) -> Option<()> {
    sleep_until(alarm?).await;
    Some(())
}
