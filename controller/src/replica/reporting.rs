//! Looks over the whole replica and the whole cluster, for readiness, metrics, statuses and Events.

use std::time::Duration;

use http::StatusCode;

use super::follower::Follower;
use super::trouble::Trouble;
use super::{Replica, Tick};
use crate::allocator::{Anomaly, NodeId, RIVAL_SILENCE};
use crate::metrics::StallReason;
use crate::protocol::{Resource, Subject};

impl Replica {
    pub(super) fn report(&mut self, tick: &mut Tick) {
        let stalls = self.find_stalls(tick);
        self.census_due |= self.stalls.update(stalls, &self.metrics, tick);
        let is_stale = self.followers.iter().any(Follower::is_stale);
        // A census does only what it can at the time, so another is due when that changes.
        let scope = (is_stale, self.may_keep_pools());
        self.census_due |= std::mem::replace(&mut self.census_scope, scope) != scope;
        let is_between_watches = !is_stale && !self.is_current();
        if self.census_due && !is_between_watches && tick.has_reached(self.next_census) {
            self.take_census(tick);
        }
        self.warnings.poll(&self.metrics, tick);
    }

    fn find_stalls(&mut self, tick: &mut Tick) -> Vec<(StallReason, String)> {
        let leads = self.takeover.is_some();
        let lease = self.election.as_ref().and_then(|election| election.problem());
        let flag_pool = self.flag_pool.problem().filter(|_| leads);
        let lacks_services = !self.services.are_known() && !self.followers[Resource::ServiceCidrs as usize].is_stale();
        let rivalry = self.allocator.rivalry().map(|(pool, manager)| {
            format!(
                "{manager} serves nodes from the range of the ClusterCIDR {pool}, which is stopped to prevent \
                 overlaps; turn that allocator off, and the pool serves again once a node has waited {RIVAL_SILENCE:?}"
            )
        });
        let no_services = "the cluster has no ServiceCIDR, so any block might cover Services; give the API server's \
                           --service-cluster-ip-range (the chart's serviceClusterIPRange)";
        let found = [
            (StallReason::LeaseUnreachable, lease.map(|error| format!("cannot read or write the lease: {error}"))),
            (StallReason::StaleView, self.stale_view()),
            (StallReason::AwaitingPredecessor, self.takeover.as_ref().and_then(|it| it.awaits()).map(str::to_owned)),
            (StallReason::NoServiceRange, lacks_services.then(|| no_services.to_owned())),
            (StallReason::RivalAllocator, rivalry),
            (StallReason::WritesFailing, self.write_health.problem(tick)),
            (
                StallReason::FlagPoolMissing,
                flag_pool.map(|error| format!("the ClusterCIDR from the flags is not in place: {error}")),
            ),
        ];
        found.into_iter().filter_map(|(reason, cause)| Some((reason, cause?))).collect()
    }

    fn stale_view(&self) -> Option<String> {
        let stale = Resource::ALL.into_iter().zip(&self.followers).filter(|(_, follower)| follower.is_stale());
        let Some((resource, follower)) = stale.min_by_key(|(_, follower)| follower.problem().is_none()) else {
            return self.continuity.problem().map(|error| format!("cannot list nodes: {error}"));
        };
        let mut cause = format!("not watching {}", resource.plural());
        if let Some(error) = follower.problem() {
            cause += &format!(": {error}");
            if resource == Resource::Pools && error.is(StatusCode::NOT_FOUND) {
                cause += "; apply the output of `clustercidr-controller crd`, and create the pools";
            }
        }
        Some(cause)
    }

    fn take_census(&mut self, tick: &mut Tick) {
        self.census_due = false;
        // A census visits every node and pool, so a larger cluster takes fewer, and their share of the time stays put.
        let work = self.allocator.node_count() + 20 * self.pools.records.len();
        self.next_census = tick.now + Duration::from_millis(100) + Duration::from_micros(40 * work as u64);

        let about = |NodeId { uid, name }| Subject { resource: Resource::Nodes, uid, name };
        let (is_current, stall) = (self.is_current(), self.stalls.lasting(tick.now));
        let (mut troubles, mut waiting) = (Vec::new(), 0);
        for (node, hindrance) in self.allocator.waiting_nodes() {
            waiting += 1;
            let stalled = stall.clone().map(Trouble::Stalled);
            let trouble = hindrance.filter(|_| is_current).map(Trouble::Waiting).or(stalled);
            troubles.extend(trouble.map(|trouble| (about(node), trouble)));
        }
        self.metrics.set_waiting_nodes(waiting);
        if is_current {
            self.count_usage(tick);
            let anomalies = self.allocator.anomalies();
            let conflicts = anomalies.iter().filter(|(_, anomaly)| matches!(anomaly, Anomaly::Overlap { .. }));
            self.metrics.set_conflicting_nodes(conflicts.count());
            troubles.extend(anomalies.into_iter().map(|(node, anomaly)| (about(node), Trouble::Served(anomaly))));
            troubles.extend(self.pools.troubles());
        }

        // Events are the leader's business, but for the news that nobody can lead.
        let leads = self.takeover.is_some();
        let cannot_lead = self.election.as_ref().is_some_and(|election| election.problem().is_some());
        troubles.retain(|(_, trouble)| leads || (cannot_lead && matches!(trouble, Trouble::Stalled(_))));
        let is_unchecked = |trouble: &Trouble| leads && !is_current && !matches!(trouble, Trouble::Stalled(_));
        self.warnings.replace(troubles, is_unchecked, tick.now);
    }

    fn count_usage(&mut self, tick: &mut Tick) {
        let mut usage = self.allocator.census();
        self.pools.records.iter_mut().for_each(|(uid, record)| record.usage = usage.remove(uid));
        let records = self.pools.records.values();
        self.metrics.set_usage(records.filter_map(|record| Some((&*record.view.name, record.usage.as_ref()?))));
        if self.may_keep_pools() {
            self.pools.review();
            self.status_writer.review(&self.pools.records, tick.date);
        }
    }
}
