//! Scans the replica's state to update readiness, metrics, statuses and Events.

use std::time::Duration;

use http::StatusCode;

use super::problem::Problem;
use super::takeover::Takeover;
use super::{Replica, Tick};
use crate::allocator::{Anomaly, NodeId, RIVAL_TIMEOUT, Shortage, WaitReason};
use crate::metrics::StallReason;
use crate::protocol::{ApiError, Resource, Subject};

impl Replica {
    pub(super) fn report(&mut self, tick: &mut Tick) {
        let stalls = self.find_stalls(tick);
        self.scan_due |= self.stalls.update(stalls, &self.metrics, tick);
        // What a scan can do depends on these two, so scan again when they change.
        let scope = (self.have_views_synced(), self.may_write_pools());
        self.scan_due |= std::mem::replace(&mut self.scan_scope, scope) != scope;
        if self.scan_due && tick.has_reached(self.next_scan) {
            self.scan(tick);
        }
        if self.is_leader && self.allocator.has_unreviewed_nodes() && self.node_writer.write_queue.len() == 0 {
            self.scan_due |= self.allocator.review_some_nodes();
            tick.resume_soon();
        }
        self.warnings.poll(&self.metrics, tick);
    }

    fn find_stalls(&mut self, tick: &mut Tick) -> Vec<(StallReason, String)> {
        let lease = self.election.problem().filter(|error| !matches!(error, ApiError::CacheAhead));
        let flag_pool = self.flag_pool.problem().filter(|_| self.is_leader);
        let lacks_services =
            !self.services.are_known() && self.reflectors[Resource::ServiceCidrs as usize].has_synced();
        let paused_pool = self.allocator.paused_pool().map(|(pool, manager)| {
            format!(
                "{manager} serves nodes from the range of the ClusterCIDR {pool}, which is stopped to prevent \
                 overlaps; turn that allocator off, and the pool serves again once a node has waited {RIVAL_TIMEOUT:?}"
            )
        });
        let no_services = "the cluster has no ServiceCIDR, so any block might cover Services; give the API server's \
                           --service-cluster-ip-range (the chart's serviceClusterIPRange)";
        let found = [
            (StallReason::LeaseUnreachable, lease.map(|error| format!("cannot read or write the lease: {error}"))),
            (StallReason::StaleView, self.stale_view()),
            (StallReason::AwaitingPredecessor, self.awaited_predecessor()),
            (StallReason::NoServiceRange, lacks_services.then(|| no_services.to_owned())),
            (StallReason::RivalAllocator, paused_pool),
            (StallReason::WritesFailing, self.write_health.problem(tick)),
            (
                StallReason::FlagPoolMissing,
                flag_pool.map(|error| format!("the ClusterCIDR from the flags is not in place: {error}")),
            ),
        ];
        found.into_iter().filter_map(|(reason, cause)| Some((reason, cause?))).collect()
    }

    fn awaited_predecessor(&self) -> Option<String> {
        if let Takeover::WaitingForHolder(_) = self.takeover.as_ref()? {
            return Some("the Lease was missing, so its last holder is given time to notice".into());
        }
        if !self.has_taken_over() || !self.allocator.is_fencing() {
            return None;
        }
        let cure = self.allocator.unfenceable_node().map(|node| {
            format!(" on the node {node}, which cannot be written to; change that node in any way, or delete it")
        });
        Some(format!("a write of the previous leader may still land{}", cure.unwrap_or_default()))
    }

    fn stale_view(&self) -> Option<String> {
        if let Some(error @ ApiError::CacheAhead) = self.election.problem() {
            return Some(error.to_string());
        }
        let reflectors = Resource::ALL.into_iter().zip(&self.reflectors);
        let stale = reflectors.filter(|(_, reflector)| !reflector.has_synced() || reflector.problem().is_some());
        let (resource, reflector) = stale.min_by_key(|(_, reflector)| reflector.problem().is_none())?;
        let doing = if reflector.has_synced() { "cannot list" } else { "not watching" };
        let mut cause = format!("{doing} {}", resource.plural());
        if let Some(error) = reflector.problem() {
            cause += &format!(": {error}");
            if resource == Resource::Pools && error.is(StatusCode::NOT_FOUND) {
                cause += "; apply the output of `clustercidr-controller crd`, and create the pools";
            }
        }
        Some(cause)
    }

    fn scan(&mut self, tick: &mut Tick) {
        self.scan_due = false;
        // A scan visits every node and pool, so its interval grows with the cluster, and more during a backlog.
        let work = self.allocator.node_count() + 20 * self.pools.records.len();
        let micros_each = if self.round_trip_at_full_speed().is_some() { 200 } else { 40 };
        self.next_scan = tick.now + Duration::from_millis(100) + Duration::from_micros(micros_each * work as u64);

        let about = |NodeId { uid, name }| Subject { resource: Resource::Nodes, uid, name };
        let (is_current, stall) = (self.have_views_synced(), self.stalls.lasting(tick.now));
        let anomalies = if is_current { self.allocator.anomalies() } else { Vec::new() };
        let claims_too_much = |it: &Anomaly| matches!(it, Anomaly::CoversPool { .. } | Anomaly::TooManyAddresses);
        let over_limit =
            anomalies.iter().filter(|(_, anomaly)| claims_too_much(anomaly)).map(|(node, _)| &node.name).min();
        let explain = |wait_reason| match (wait_reason, over_limit) {
            (WaitReason::Shortage(Shortage::PoolsFull), Some(node)) => Problem::PoolsFullBecauseOf(node.clone()),
            (wait_reason, _) => Problem::Waiting(wait_reason),
        };
        let (mut problems, mut waiting) = (Vec::new(), 0);
        for (node, wait_reason) in self.allocator.waiting_nodes() {
            waiting += 1;
            let stalled = stall.clone().map(Problem::Stalled);
            let problem = wait_reason.filter(|_| is_current).map(explain).or(stalled);
            problems.extend(problem.map(|problem| (about(node), problem)));
        }
        self.metrics.set_waiting_nodes(waiting);
        if is_current {
            self.count_usage(tick);
            let conflicts = anomalies
                .iter()
                .filter(|(_, anomaly)| matches!(anomaly, Anomaly::Overlap { .. } | Anomaly::OversizedBlock { .. }));
            self.metrics.set_conflicting_nodes(conflicts.count());
            problems.extend(anomalies.into_iter().map(|(node, anomaly)| (about(node), Problem::Served(anomaly))));
            problems.extend(self.pools.problems());
        }

        // Only the leader records Events, except about being unable to reach the Lease.
        let (leads, cannot_lead) = (self.is_leader, self.election.problem().is_some());
        problems.retain(|(_, problem)| leads || (cannot_lead && matches!(problem, Problem::Stalled(_))));
        let is_unchecked = |problem: &Problem| leads && !is_current && !matches!(problem, Problem::Stalled(_));
        self.warnings.replace(problems, is_unchecked, tick.now);
    }

    fn count_usage(&mut self, tick: &mut Tick) {
        let mut usage = self.allocator.pool_usage();
        self.allocator.note_usage(&usage);
        self.pools.records.iter_mut().for_each(|(uid, record)| record.usage = usage.remove(uid));
        let records = self.pools.records.values();
        self.metrics.set_usage(records.filter_map(|record| Some((&*record.view.name, record.usage.as_ref()?))));
        if self.may_write_pools() {
            self.pools.review();
            self.status_writer.review(&self.pools.records, tick.date);
        }
    }
}
