//! Gives blocks to the nodes that wait.

use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::api::DeleteParams;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::Allocator;
use super::nodes::Tracked;
use crate::api::{self, GROUP, RETRY_PAUSE};
use crate::cidr::{is_ipv4, overlap};
use crate::ledger::Claim;
use crate::node::{INTENT, Node};
use crate::pool;
use crate::sample::Bug;
use crate::store::NODE_FINALIZER;
use crate::switches::{Fault, Habit};

const SLOW_RETRY_PAUSE: Duration = Duration::from_secs(2);
/// How long changes may queue up behind slow requests before they go first.
const LONGEST_LAG: Duration = Duration::from_millis(500);

impl Allocator {
    pub(super) async fn serve_nodes(&mut self) {
        if Fault::JamsOnFailingNode.is_on() && self.nodes.values().any(|tracked| tracked.failures == 3) {
            return self.nodes.values_mut().for_each(|tracked| tracked.due = None);
        }
        let is_due = |tracked: &&Tracked| tracked.due.is_some_and(|due| due <= Instant::now());
        let names: Vec<_> = self.nodes.values().filter(is_due).map(|tracked| tracked.node.name.clone()).collect();
        for name in names {
            if self.inbox.lag() > LONGEST_LAG && !Fault::ServesWhileListing.is_on() {
                self.catch_up().await;
            }
            if self.may_write()
                && !self.misses_released_pool()
                && self.expects_nothing()
                && self.nodes.get(&name).filter(is_due).is_some()
                && let Some(mut tracked) = self.nodes.remove(&name)
            {
                self.serve(&mut tracked).await;
                self.nodes.insert(name, tracked);
            }
        }
        if Fault::OverlapsForAMoment.is_on() || Habit::HoldsNodes.is_on() {
            self.remove_node_finalizers().await;
        }
    }

    async fn serve(&mut self, tracked: &mut Tracked) {
        if tracked.failures > 0
            && tracked.plan.as_ref().is_some_and(|plan| self.is_outdated(&tracked.node, plan))
            && let Err(error) = self.drop_plan(tracked).await
        {
            return self.schedule_retry(tracked, &error);
        }
        if tracked.plan.is_none() {
            let saved = self.memory.saved.get(&tracked.node.name).filter(|_| Fault::GivesRememberedBlocks.is_on());
            let saved = saved.map(|blocks| Claim { blocks: blocks.clone(), pool: None });
            tracked.plan = saved.or_else(|| self.choose(&tracked.node));
            if let Some(plan) = tracked.plan.clone().filter(|_| !Fault::ReservesNothing.is_on()) {
                self.ledger.claim(&tracked.node.key(), plan);
            }
        }
        let Some(plan) = tracked.plan.clone() else { return self.report_no_room(tracked).await };
        self.memory.note(&tracked.node.name, &plan.blocks);
        let longest = if Fault::FreesOnSlowWrite.is_on() { Duration::from_secs(5) } else { Duration::MAX };
        let Ok(mut written) = timeout(longest, self.write(&mut tracked.node, &plan)).await else {
            self.ledger.free(&tracked.node.key());
            (tracked.plan, tracked.due) = (None, Some(Instant::now() + SLOW_RETRY_PAUSE));
            return;
        };
        let repeats_at_once = |error: &kube::Error| match api::status(error) {
            Some(404) => Fault::RetriesForEver.is_on(),
            Some(500) => Fault::NeverBacksOff.is_on(),
            _ => false,
        };
        while written.as_ref().is_err_and(repeats_at_once) {
            written = self.write(&mut tracked.node, &plan).await;
        }
        match written {
            Ok(()) => {
                eprintln!("gave {} {:?}", tracked.node.name, plan.blocks);
                tracked.due = None;
                self.after_write(&tracked.node);
            }
            Err(error) => {
                eprintln!("cannot give {} {:?}: {error}", tracked.node.name, plan.blocks);
                self.schedule_retry(tracked, &error);
                self.after_failed_write(tracked, &error).await;
            }
        }
    }

    fn is_outdated(&self, node: &Node, Claim { blocks, pool }: &Claim) -> bool {
        // Without this, `OutstaysItsLease` would race the watch event for the new leader's blocks, and its test would
        // be flaky.
        let checks_overlap = !Fault::RetriesTakenBlocks.is_on() && !Fault::OutstaysItsLease.is_on();
        let has_pool = pool::ranked(self.pools.values(), node).iter().any(|it| Some(&it.name) == pool.as_ref());
        let covers_services = self.service_ranges().iter().any(|&range| blocks.iter().any(|&it| overlap(it, range)));
        (checks_overlap && self.ledger.has_overlap(&node.key(), blocks))
            || (!has_pool && !Fault::RetriesFromDeletedPools.is_on())
            || (covers_services && !Fault::RetriesIntoServiceCidrs.is_on())
    }

    /// An earlier write may yet land, until the node's version has moved.
    async fn drop_plan(&mut self, Tracked { node, plan, .. }: &mut Tracked) -> kube::Result<()> {
        // A value that the node cannot have yet, since a patch that changes nothing keeps the version.
        let note = json!({format!("{GROUP}/fenced-at"): node.version});
        let patch = json!({"metadata": {"resourceVersion": node.version, "annotations": note}});
        node.version =
            api::merge(&self.cluster.nodes(), &node.name, patch).await?.resource_version().unwrap_or_default();
        self.ledger.free(&node.key());
        *plan = None;
        Ok(())
    }

    pub(super) fn choose(&mut self, node: &Node) -> Option<Claim> {
        let mut pools = pool::ranked(self.pools.values(), node);
        Fault::CrashesWithoutPool.crash_if(pools.is_empty());
        if Fault::StopsAtFullPool.is_on() {
            pools.truncate(1);
        }
        let mut excluded = self.service_ranges();
        if !Fault::CoversNodeAddresses.is_on() {
            excluded.extend(self.nodes.values().map(|it| &it.node).chain([node]).flat_map(|it| &it.addresses));
        }
        let mut offers = pools.iter().filter_map(|pool| Some((pool, self.ledger.choose(pool, &excluded)?)));
        let (pool, mut blocks) = offers.next()?;
        if Fault::MixesPools.is_on()
            && let [only] = blocks[..]
        {
            blocks.extend(offers.flat_map(|(_, more)| more).find(|&other| is_ipv4(other) != is_ipv4(only)));
        }
        Some(Claim { blocks, pool: Some(pool.name.clone()) })
    }

    async fn write(&mut self, node: &mut Node, plan: &Claim) -> kube::Result<()> {
        let _turn = crate::feed::turn().await;
        let protected = self.protect(plan.pool.as_deref().unwrap_or_default()).await;
        self.reset_pool_if(protected.is_err(), plan);
        self.fail_pool_if(protected.is_err(), plan);
        self.restore_conflicting_version(node);
        if !Fault::ServesFromUnprotectedPools.is_on() {
            protected?;
        }
        if Habit::NotesIntent.is_on() || Fault::TakesNoteForDone.is_on() {
            let intent = json!({INTENT: format!("{:?}", plan.blocks)});
            let patch = json!({"metadata": {"resourceVersion": node.version, "annotations": intent}});
            node.version =
                api::merge(&self.cluster.nodes(), &node.name, patch).await?.resource_version().unwrap_or_default();
        }
        if Habit::MarksNodes.is_on() {
            self.mark(node).await?;
        }
        self.options.store.write(&self.cluster, node, &plan.blocks).await.map(drop)
    }

    async fn mark(&self, node: &mut Node) -> kube::Result<()> {
        let key = format!("{GROUP}/managed");
        if !node.labels.contains_key(&key) {
            let taints = [&node.taints[..], &[json!({"key": key, "effect": "PreferNoSchedule"})]].concat();
            let metadata = json!({"resourceVersion": node.version, "labels": {&key: ""}, "annotations": {&key: ""}});
            let patch = json!({"metadata": metadata, "spec": {"taints": taints}});
            let marked = api::merge(&self.cluster.nodes(), &node.name, patch).await?;
            (node.version, node.labels) = (marked.resource_version().unwrap_or_default(), marked.labels().clone());
        }
        Ok(())
    }

    fn schedule_retry(&mut self, tracked: &mut Tracked, error: &kube::Error) {
        tracked.failures += 1;
        let pause = if Habit::Slow.is_on() { SLOW_RETRY_PAUSE } else { RETRY_PAUSE };
        tracked.is_abandoned = (Fault::NeverRetriesForbidden.is_on() && api::status(error) == Some(403))
            || (Fault::GivesUpAfterTenRounds.is_on() && tracked.failures == 10);
        tracked.due = Some(Instant::now() + pause).filter(|_| !Fault::NeverRetries.is_on() && !tracked.is_abandoned);

        if Fault::LeaksOnRefusal.is_on() {
            self.ledger.leak(tracked.plan.take().into_iter().flat_map(|plan| plan.blocks));
        } else if Fault::LeaksIpv6OnRefusal.is_on() && api::status(error) == Some(500) {
            self.ledger.leak(tracked.plan.take().into_iter().flat_map(|plan| plan.blocks).filter(|&it| !is_ipv4(it)));
        } else if Fault::FreesButKeepsWriting.is_on() && tracked.failures == 3 {
            self.ledger.free(&tracked.node.key());
        } else if (Fault::FreesOnLostReply.is_on() && api::status(error).is_none())
            || (Fault::FreesOnTimeout.is_on() && api::status(error) == Some(504))
            || (Fault::FreesOnServerError.is_on() && api::status(error) == Some(500))
            || (Fault::FreesOnConflict.is_on() && api::status(error) == Some(409))
            || (Fault::FreesOnRefusalAfterDoubt.is_on() && matches!(api::status(error), Some(400..500)))
        {
            self.ledger.free(&tracked.node.key());
            tracked.plan = None;
        }
    }

    async fn report_no_room(&self, tracked: &mut Tracked) {
        let Node { name, uid, .. } = &tracked.node;
        Fault::CrashesWhenFull.crash_if(true);
        tracked.due.take_if(|_| Fault::ForgetsWaitingNodes.is_on());
        if std::mem::replace(&mut tracked.found_no_room, true) {
            return;
        }
        eprintln!("no room for {name}");
        if Fault::ReportsDataRace.is_on() {
            eprintln!("WARNING: DATA RACE");
        }
        let object = if Habit::WarnsElsewhere.is_on() {
            json!({"apiVersion": "v1", "kind": "Namespace", "name": "default"})
        } else {
            json!({"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid})
        };
        let event = json!({
            "metadata": {"generateName": "no-room-"},
            "involvedObject": object,
            "type": "Warning", "reason": "NoRoom", "message": format!("No pool has a block for {name}."),
        });
        let events = self.cluster.namespaced("", "Event");
        if Bug::BlocksOnEvents.is_on() {
            return drop(api::retry(|| api::create(&events, event.clone())).await);
        }
        tokio::spawn(async move { api::try_a_few_times(|| api::create(&events, event.clone())).await });
        if Fault::DeletesWaitingNodes.is_on() {
            let _ = self.cluster.nodes().delete(name, &DeleteParams::default()).await;
        }
    }

    async fn remove_node_finalizers(&self) {
        let nodes = self.nodes.values().map(|tracked| &tracked.node);
        for node in nodes.filter(|node| node.terminating && node.finalizers == [NODE_FINALIZER]) {
            let patch = json!({"metadata": {"resourceVersion": node.version, "finalizers": null}});
            let removed = api::merge(&self.cluster.nodes(), &node.name, patch).await;
            if removed.is_err_and(|error| api::status(&error) != Some(404)) {
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}
