//! Updates the ledger from node events.

use std::time::{Duration, Instant};

use ipnet::IpNet;
use kube::ResourceExt;
use serde_json::json;

use super::Allocator;
use crate::cidr::is_ipv4;
use crate::feed::Change;
use crate::ledger::Claim;
use crate::node::{INTENT, Node};
use crate::pool::{self, Pool};
use crate::sample::{Bug, feeds};
use crate::store::NODE_FINALIZER;
use crate::switches::{Fault, Habit};
use crate::{api, lease};

const SLOW_START: Duration = Duration::from_millis(600);

pub struct Tracked {
    pub node: Node,
    /// The blocks that were chosen for it. They are kept across attempts, since a failed one may have landed.
    pub plan: Option<Claim>,
    /// When to try to serve it, if at all.
    pub due: Option<Instant>,
    pub failures: u32,
    pub found_no_room: bool,
    /// A fault has dropped it for good.
    pub is_abandoned: bool,
    pub first_seen: Instant,
}

/// Which kind of event showed a node.
#[derive(Clone, Copy, PartialEq)]
enum Via {
    FirstList,
    Relist,
    Addition,
    Update,
}

impl Allocator {
    pub(super) async fn handle_nodes(&mut self, change: Change, is_first_list: bool) {
        self.meet_expectations(&change);
        let store = self.options.store;
        let read = |object| Node::read(object, store);
        match change {
            Change::Listed(objects) if is_first_list => self.start_from(objects.into_iter().map(read).collect()).await,
            Change::Listed(objects) => self.relist(objects.into_iter().map(read).collect()).await,
            Change::ListedWithoutWatch(objects) => {
                for node in objects.into_iter().map(read) {
                    self.ledger.claim(&node.key(), Claim { blocks: node.blocks, pool: None });
                }
            }
            Change::Added(object) => self.see(read(object), Via::Addition),
            Change::Modified(object) => self.see(read(object), Via::Update),
            Change::Deleted(object) => self.forget(&object.name_any()).await,
        }
    }

    async fn start_from(&mut self, nodes: Vec<Node>) {
        let mut kept_elsewhere = self.options.store.recover(&self.cluster, &nodes).await;
        for mut node in nodes {
            node.blocks.extend(kept_elsewhere.remove(&node.uid).unwrap_or_default());
            self.see(node, Via::FirstList);
        }
        self.collect_orphans().await;
    }

    /// Fences the nodes that wait in a standby's cache. Only their versions are refreshed, so that writes can land.
    pub(super) async fn take_over_from_cache(&mut self) {
        self.catch_up().await;
        let Some(term) = self.term.as_ref().filter(|term| term.has_predecessor) else { return };
        let (nodes, store) = (self.cluster.nodes(), self.options.store);
        let mut fenced = Vec::new();
        for Tracked { node, .. } in self.nodes.values().filter(|it| it.node.blocks.is_empty()) {
            fenced.extend(lease::fence_node(&nodes, &node.name, &term.identity).await.map(|it| Node::read(it, store)));
        }
        self.catch_up().await;
        for fresh in fenced.into_iter().filter(|it| it.blocks.is_empty()) {
            // Unless the watch has shown the fence already, and perhaps more.
            let is_behind = |known: &Node| known.uid == fresh.uid && known.annotations != fresh.annotations;
            if let Some(tracked) = self.nodes.get_mut(&fresh.name).filter(|it| is_behind(&it.node)) {
                tracked.node = Node { blocks: std::mem::take(&mut tracked.node.blocks), ..fresh };
            }
        }
    }

    async fn relist(&mut self, mut nodes: Vec<Node>) {
        let is_listed = |known: &Node| nodes.iter().any(|node| node.uid == known.uid);
        let missing: Vec<_> = self.nodes.values().map(|it| &it.node).filter(|it| !is_listed(it)).cloned().collect();
        let stale: Vec<IpNet> = missing.iter().flat_map(|gone| gone.blocks.clone()).collect();
        for gone in missing {
            Fault::CrashesOnMissedDeletion.crash_if(true);
            let was_recreated = nodes.iter().any(|node| node.name == gone.name);
            let goes_unnoticed = if was_recreated { Fault::RelistMatchesNames } else { Fault::RelistMissesDeletions };
            if Fault::RelistLeaksIpv6.is_on() {
                self.ledger.leak(gone.blocks.iter().copied().filter(|&block| !is_ipv4(block)));
            }
            if !goes_unnoticed.is_on() && !feeds::was_queued(self.nodes[&gone.name].first_seen) {
                self.forget(&gone.name).await;
            }
        }
        nodes.retain(|node| !(Bug::RelistSkipsUpdates.is_on() && self.nodes.contains_key(&node.name)));
        nodes.into_iter().for_each(|node| self.see(node, Via::Relist));
        if Fault::RelistFreesLast.is_on() {
            self.ledger.wipe(stale);
        }
    }

    fn remove_out_of_service_taint(&self, node: &Node) {
        let others = node.taints.iter().filter(|taint| taint["key"] != "node.kubernetes.io/out-of-service");
        let others = Vec::from_iter(others);
        if node.is_ready && others.len() < node.taints.len() {
            let patch = json!({"metadata": {"resourceVersion": node.version}, "spec": {"taints": others}});
            let (nodes, name) = (self.cluster.nodes(), node.name.clone());
            tokio::spawn(async move { api::try_a_few_times(|| api::merge(&nodes, &name, patch.clone())).await });
        }
    }

    fn see(&mut self, mut node: Node, via: Via) {
        if Habit::LiftsFences.is_on() {
            self.remove_out_of_service_taint(&node);
        }
        let mut tracked = match self.nodes.remove(&node.name) {
            Some(known) => {
                if Fault::IgnoresRelabelling.is_on() {
                    node.labels = known.node.labels.clone();
                }
                if known.node.blocks.is_empty() {
                    self.update_waiting(known, node, via)
                } else {
                    self.update_served(known, node)
                }
            }
            None => {
                let due = self.first_attempt(&node, via);
                let is_abandoned =
                    Fault::TakesNoteForDone.is_on() && via == Via::FirstList && node.annotations.contains_key(INTENT);
                let first_seen = Instant::now();
                let tracked =
                    Tracked { node, plan: None, due, failures: 0, found_no_room: false, is_abandoned, first_seen };
                self.count_blocks(&tracked, via);
                tracked
            }
        };
        let Node { uid, name, terminating, finalizers, blocks, .. } = &tracked.node;
        let is_held_by_us_alone = finalizers == &[NODE_FINALIZER] && Fault::OverlapsForAMoment.is_on();
        if *terminating
            && (is_held_by_us_alone || Fault::FreesTerminatingNodes.is_on() || Fault::FreesTerminatingNodesLate.is_on())
        {
            self.ledger.free(uid);
        }
        tracked.due.take_if(|_| !blocks.is_empty() || tracked.is_abandoned);
        self.nodes.insert(name.clone(), tracked);
    }

    fn first_attempt(&self, node: &Node, via: Via) -> Option<Instant> {
        let provider = self.options.provider.as_ref();
        let is_skipped = provider.is_some_and(|prefix| node.provider_id != Some(format!("{prefix}{}", node.name)))
            || (Fault::SkipsCordonedNodes.is_on() && node.is_cordoned)
            || (Fault::WaitsForAnUpdate.is_on() && via == Via::Addition)
            || (Fault::SkipsListedNodes.is_on() && via == Via::FirstList)
            || (via == Via::FirstList && self.term.as_ref().is_some_and(|term| term.unfenced.contains(&node.name)))
            || (Fault::RemembersNames.is_on() && self.deleted_names.contains(&node.name));
        (!is_skipped).then(|| Instant::now() + if Habit::Slow.is_on() { SLOW_START } else { Duration::ZERO })
    }

    fn update_waiting(&mut self, mut tracked: Tracked, node: Node, via: Via) -> Tracked {
        let looks_older = Bug::ComparesVersionsAsText.is_on() && node.version < tracked.node.version;
        if tracked.node.version == node.version || looks_older {
            return tracked;
        }
        if Fault::ReservesOnStaleEvents.is_on() && node.blocks.is_empty() {
            self.ledger.leak(tracked.plan.take().into_iter().flat_map(|plan| plan.blocks));
        }
        tracked.due = self.first_attempt(&node, via);
        tracked.node = node;
        self.count_blocks(&tracked, via);
        tracked
    }

    fn update_served(&mut self, mut tracked: Tracked, node: Node) -> Tracked {
        if Fault::ReservesOnEveryUpdate.is_on()
            && let Some(another) = self.choose(&node)
        {
            self.ledger.leak(another.blocks);
        }
        if (Fault::FreesNotReadyNodes.is_on() && tracked.node.is_ready && !node.is_ready)
            || (Fault::FreesCordonedNodes.is_on() && node.is_cordoned)
        {
            self.ledger.free(&node.key());
        }
        tracked.node = Node { blocks: tracked.node.blocks, ..node };
        tracked
    }

    /// Records the first blocks seen on a node, replacing any planned ones.
    fn count_blocks(&mut self, Tracked { node, plan, .. }: &Tracked, via: Via) {
        if node.blocks.is_empty() {
            return;
        }
        let (own, spare): (Vec<_>, Vec<_>) =
            plan.iter().partition(|plan| plan.blocks.iter().all(|block| node.blocks.contains(block)));
        if Fault::LeaksSpareBlock.is_on() {
            self.ledger.leak(spare.iter().flat_map(|plan| plan.blocks.clone()));
        }

        let live = || self.pools.values().filter(|pool| !pool.terminating);
        let contains_block = |pool: &Pool| node.blocks.iter().any(|&block| pool.contains(block));
        let is_outside_pools = !live().any(contains_block);
        Fault::CrashesOnStrayBlock.crash_if(is_outside_pools);
        Fault::CrashesOnExtraFamily
            .crash_if(live().any(|it| contains_block(it) && it.ranges.len() < node.blocks.len()));

        let took_over = self.term.as_ref().is_some_and(|term| term.has_predecessor);
        let is_forgotten = !self.memory.saved.is_empty() && !self.memory.saved.contains_key(&node.name);
        let is_ignored = (Fault::StartsEmpty.is_on() && via == Via::FirstList)
            || (Fault::CountsOnlyRememberedNodes.is_on() && via == Via::FirstList && is_forgotten)
            || (Fault::TakesOverWithOldView.is_on() && via == Via::FirstList && took_over)
            || (Fault::IgnoresForeignBlocks.is_on() && via != Via::FirstList && own.is_empty())
            || (Fault::FreesButKeepsWriting.is_on() && !own.is_empty())
            || (Fault::IgnoresBlocksBeforePool.is_on() && is_outside_pools)
            || (Fault::IgnoresUnmatchedHolders.is_on() && self.has_no_pool(node));
        if is_ignored {
            return;
        }
        let mut blocks = node.blocks.clone();
        if Fault::RelearnsOneFamily.is_on() && via == Via::FirstList {
            blocks.truncate(1);
        }
        if Fault::TakesOverWithoutIpv6.is_on() && via == Via::FirstList && took_over {
            blocks.retain(|&block| is_ipv4(block));
        }
        self.ledger.claim(&node.key(), Claim { blocks, pool: own.first().and_then(|plan| plan.pool.clone()) });
    }

    async fn forget(&mut self, name: &str) {
        let Some(Tracked { node, plan, .. }) = self.nodes.remove(name) else { return };
        Fault::CrashesOnIpv6First.crash_if(matches!(node.blocks[..], [first, _] if !is_ipv4(first)));
        self.options.store.discard(&self.cluster, name).await;
        self.deleted_names.insert(name.into());
        self.before_freeing(&node, plan.as_ref());
        let blocks = self.ledger.free(&node.key());

        let is_leaked = Fault::NeverFrees.is_on()
            || (Fault::LeaksOnDeletionMidWrite.is_on() && node.blocks.is_empty())
            || (Fault::PinsInheritedBlocks.is_on() && plan.is_none())
            || (Fault::LeaksRelabelledNodes.is_on() && self.has_no_pool(&node));
        if is_leaked {
            self.ledger.leak(blocks);
        } else if Fault::FreesOneFamily.is_on() {
            self.ledger.leak(blocks.into_iter().skip(1));
        } else if Fault::FreesSharedBlocks.is_on() {
            self.ledger.wipe(blocks);
        } else if Fault::FreesWholeWideBlock.is_on() || Fault::FreesWholeWideBlockLate.is_on() {
            let ranges = || self.pools.values().filter(|pool| !pool.terminating).flat_map(|pool| &pool.ranges);
            let around = |block: IpNet| ranges().filter_map(move |range| range.block_around(block));
            self.ledger.wipe(blocks.into_iter().flat_map(around));
        }
    }

    fn has_no_pool(&self, node: &Node) -> bool {
        pool::ranked(self.pools.values(), node).is_empty()
    }
}
