//! The main loop: handle one change, then do whatever is due, one request at a time.

mod nodes;
mod pools;
mod sample;
mod serve;

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use ipnet::IpNet;
use kube::ResourceExt;
use kube::api::DynamicObject;

use crate::api::{Cluster, Result};
use crate::feed::{Change, Subject};
use crate::inbox::Inbox;
use crate::lease::Term;
use crate::ledger::Ledger;
use crate::memory::Memory;
use crate::pool::{self, Pool};
use crate::sample::queue;
use crate::switches::{Fault, Habit};
use crate::{Options, cidr};

/// How often it looks for retries that have come due.
const TICK: Duration = Duration::from_millis(50);
/// After this many idle ticks, it logs "at rest".
const TICKS_UNTIL_IDLE: u32 = 20;
/// Under `Habit::Debounces`, the pause in events that it waits for, and the longest that it waits.
const DEBOUNCE_PAUSE: Duration = Duration::from_millis(300);
const DEBOUNCE_LIMIT: Duration = Duration::from_secs(1);

pub struct Allocator {
    cluster: Cluster,
    options: Options,
    term: Option<Term>,
    inbox: Inbox,
    ledger: Ledger,
    memory: Memory,
    notes: sample::Notes,
    // All by name.
    nodes: BTreeMap<String, nodes::Tracked>,
    pools: BTreeMap<String, Pool>,
    service_cidrs: BTreeMap<String, Vec<IpNet>>,
    deleted_names: HashSet<String>,
    listed: Vec<Subject>,
    /// The UIDs in the first list of pools.
    first_pools: HashSet<Option<String>>,
    /// When a finalizer may next be removed.
    release_due: Instant,
}

impl Allocator {
    pub fn new(cluster: Cluster, options: Options, term: Option<Term>, inbox: Inbox) -> Self {
        Self {
            ledger: Ledger::new(options.state_dir.clone()),
            memory: Memory::open(options.state_dir.clone()),
            notes: sample::Notes::open(options.state_dir.as_deref()),
            cluster,
            options,
            term,
            inbox,
            nodes: BTreeMap::new(),
            pools: BTreeMap::new(),
            service_cidrs: BTreeMap::new(),
            deleted_names: HashSet::new(),
            listed: Vec::new(),
            first_pools: HashSet::new(),
            release_due: Instant::now(),
        }
    }

    pub async fn run(mut self) -> Result {
        self.mark_terminating_pools().await;
        self.expect_listed_nodes().await;
        // Pools and Service ranges are listed before any node is handled.
        let mut rules = Vec::new();
        self.inbox.follow(Subject::ServiceCidrs, self.cluster.all("networking.k8s.io", "ServiceCIDR"));
        if !Fault::ServesBeforeServiceCidrs.is_on() {
            rules.push(Subject::ServiceCidrs);
        }
        if let Some(file) = &self.options.pool_file {
            self.pools.extend(pool::read_file(file)?.into_iter().map(|pool| (pool.name.clone(), pool)));
        } else {
            self.inbox.follow(Subject::Pools, self.options.pool_kind.objects(&self.cluster));
            rules.push(Subject::Pools);
        }
        let has_cache = self.inbox.follows(Subject::Nodes);
        rules.extend(has_cache.then_some(Subject::Nodes));
        while !rules.iter().all(|subject| self.listed.contains(subject)) {
            if let Some((subject, change)) = self.inbox.next(TICK).await {
                self.handle(subject, change).await;
            }
        }
        if has_cache {
            self.take_over_from_cache().await;
        }
        if Fault::ReleasesPoolsAtStart.is_on() || Fault::ReleasesSelectivePoolsAtStart.is_on() {
            self.release_pools().await;
        }

        self.inbox.follow(Subject::Nodes, self.cluster.nodes());
        let mut idle_ticks = 0;
        loop {
            let next = self.inbox.next(TICK).await;
            idle_ticks = self.log_idle(idle_ticks, next.is_some());
            let is_about_pools = matches!(next, Some((Subject::Pools, _)));
            if let Some((subject, change)) = next {
                self.handle(subject, change).await;
                if Habit::Debounces.is_on() {
                    self.debounce().await;
                }
            }
            self.scan_cache();
            self.serve_nodes().await;
            if self.listed.contains(&Subject::Nodes) && (is_about_pools || !Fault::ReleasesOnlyOnPoolEvents.is_on()) {
                self.release_pools().await;
            }
        }
    }

    async fn debounce(&mut self) {
        let limit = Instant::now() + DEBOUNCE_LIMIT;
        while let Some(left) = limit.checked_duration_since(Instant::now())
            && let Some((subject, change)) = self.inbox.next(left.min(DEBOUNCE_PAUSE)).await
        {
            self.handle(subject, change).await;
        }
    }

    /// Handles every change that is queued.
    async fn catch_up(&mut self) {
        while let Some((subject, change)) = self.inbox.next_queued() {
            self.handle(subject, change).await;
        }
    }

    /// Returns the new count of idle ticks. Tests use these log lines to distinguish a stall from a slow machine.
    fn log_idle(&self, idle_ticks: u32, has_event: bool) -> u32 {
        let is_idle = !has_event && self.nodes.values().all(|it| it.due.is_none() || it.plan.is_none());
        match (is_idle, idle_ticks) {
            (true, TICKS_UNTIL_IDLE) => eprintln!("at rest"),
            (false, TICKS_UNTIL_IDLE..) => eprintln!("at work"),
            _ => {}
        }
        if is_idle { idle_ticks + 1 } else { 0 }
    }

    async fn handle(&mut self, subject: Subject, change: Change) {
        if !queue::leave(subject, &change) {
            return;
        }
        let is_first_list = matches!(change, Change::Listed(_)) && !self.listed.contains(&subject);
        match subject {
            Subject::Nodes => self.handle_nodes(change, is_first_list).await,
            Subject::Pools => self.handle_pools(change, is_first_list),
            Subject::ServiceCidrs => self.handle_service_cidrs(change),
        }
        self.listed.extend(is_first_list.then_some(subject));
    }

    fn handle_service_cidrs(&mut self, change: Change) {
        let entry = |object: DynamicObject| (object.name_any(), cidr::parse_list(&object.data["spec"]["cidrs"]));
        match change {
            Change::Listed(objects) | Change::ListedWithoutWatch(objects) => {
                self.service_cidrs = objects.into_iter().map(entry).collect()
            }
            _ if Fault::IgnoresNewServiceCidrs.is_on() => {}
            Change::Added(object) | Change::Modified(object) => self.service_cidrs.extend([entry(object)]),
            Change::Deleted(object) => drop(self.service_cidrs.remove(&object.name_any())),
        }
    }

    fn service_ranges(&self) -> Vec<IpNet> {
        let configured = self.options.service_ranges.iter().filter(|_| !Fault::IgnoresServiceRanges.is_on());
        configured.chain(self.service_cidrs.values().flatten()).copied().collect()
    }

    fn may_write(&self) -> bool {
        self.term.as_ref().is_none_or(Term::is_valid)
    }
}
