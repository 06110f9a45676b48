//! The bugs of `crate::sample` that need the allocator's state. Each hook does nothing unless its bug is on.

mod expectations;
mod marks;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::FutureExt;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::Allocator;
use super::nodes::Tracked;
use crate::api;
use crate::feed::Change;
use crate::ledger::Claim;
use crate::node::Node;
use crate::pool::{ADOPTED, Pool};
use crate::sample::{Bug, UNFINISHED, feeds};

/// The scheduler's 30 s, scaled as this allocator's Lease is.
const ASSUMED_TTL: Duration = Duration::from_secs(6);
/// The bounds of client-go's backoff.
const FIRST_BACKOFF: Duration = Duration::from_millis(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(1000);
const COLLECTION_PERIOD: Duration = Duration::from_secs(5);
/// The start of the name of a file that records a release.
const RELEASING: &str = "releasing-";

#[derive(Default)]
pub struct Notes {
    // By the pool's name.
    releasing: HashSet<String>,
    first_specs: HashMap<String, Value>,
    marked: HashSet<String>,
    // By the node's UID.
    seen_terminating: HashSet<String>,
    assumed_since: HashMap<String, Instant>,
    conflicting_versions: HashMap<String, String>,
    freed_early: HashSet<String>,
    expected: HashSet<String>,
    /// The list for the next collection of garbage.
    next_owners: Option<JoinHandle<Vec<DynamicObject>>>,
}

impl Notes {
    pub fn open(state_dir: Option<&Path>) -> Self {
        let folder = state_dir.filter(|_| Bug::JamsOnFinishedRelease.is_on());
        let files = folder.into_iter().flat_map(fs::read_dir).flatten().flatten();
        let releasing = files.filter_map(|file| Some(file.file_name().to_str()?.strip_prefix(RELEASING)?.into()));
        Self { releasing: releasing.collect(), ..Self::default() }
    }
}

/// Hooks for pools.
impl Allocator {
    /// The first of two writes that protect a pool.
    pub(super) async fn adopt(&self, pool: &mut Pool) -> kube::Result<()> {
        if !Bug::ProtectsPoolHalfway.is_on() {
            return Ok(());
        }
        if pool.is_adopted {
            return Err(kube::Error::Service("the pool has no finalizer yet".into()));
        }
        let patch = json!({"metadata": {"resourceVersion": pool.version, "annotations": {ADOPTED: ""}}});
        let written = api::merge(&self.options.pool_kind.objects(&self.cluster), &pool.name, patch).await?;
        (pool.version, pool.is_adopted) = (written.resource_version().unwrap_or_default(), true);
        Ok(())
    }

    pub(super) fn record_release(&mut self, pool: &Pool, is_done: bool) {
        if !(Bug::JamsOnFinishedRelease.is_on() && pool.terminating) {
            return;
        }
        let file = self.options.state_dir.as_ref().map(|folder| folder.join(format!("{RELEASING}{}", pool.name)));
        if is_done {
            self.notes.releasing.remove(&pool.name);
            let _ = file.map(fs::remove_file);
        } else {
            self.notes.releasing.insert(pool.name.clone());
            let _ = file.map(fs::File::create);
        }
    }

    pub(super) fn misses_released_pool(&self) -> bool {
        self.notes.releasing.iter().any(|name| !self.pools.contains_key(name))
    }

    pub(super) fn keep_first_specs(&mut self, change: &mut Change) {
        if !Bug::KeepsReplacedPoolSpec.is_on() {
            return;
        }
        let specs = &mut self.notes.first_specs;
        let pools = match change {
            Change::Listed(pools) | Change::ListedWithoutWatch(pools) => {
                specs.retain(|name, _| pools.iter().any(|pool| pool.name_any() == *name));
                &mut pools[..]
            }
            Change::Added(pool) | Change::Modified(pool) => std::slice::from_mut(pool),
            Change::Deleted(pool) => return drop(specs.remove(&pool.name_any())),
        };
        for pool in pools {
            pool.data["spec"] = specs.entry(pool.name_any()).or_insert_with(|| pool.data["spec"].clone()).clone();
        }
    }

    pub(super) fn reset_pool_if(&mut self, has_failed: bool, plan: &Claim) {
        if Bug::ResetsPoolOnRetry.is_on()
            && has_failed
            && let Some(pool) = plan.pool.as_ref().and_then(|name| self.pools.get(name))
        {
            self.ledger.wipe(pool.ranges.iter().map(|range| range.whole));
        }
    }
}

/// Hooks for nodes.
impl Allocator {
    pub(super) async fn collect_orphans(&mut self) {
        if Bug::CollectsFromStaleList.is_on() {
            let listed = feeds::list_any_version(&self.cluster.nodes()).await;
            self.free_unlisted(&listed);
        }
    }

    fn collect_in_background(&mut self) {
        let finished = self.notes.next_owners.take_if(|list| list.is_finished());
        if let Some(Ok(listed)) = finished.and_then(FutureExt::now_or_never) {
            self.free_unlisted(&listed);
        }
        let nodes = self.cluster.nodes();
        self.notes.next_owners.get_or_insert_with(|| {
            tokio::spawn(async move {
                sleep(COLLECTION_PERIOD).await;
                api::list_all(&nodes).await
            })
        });
    }

    fn free_unlisted(&mut self, listed: &[DynamicObject]) {
        let owners: HashSet<_> = listed.iter().filter_map(DynamicObject::uid).collect();
        for Tracked { node, .. } in self.nodes.values().filter(|it| !owners.contains(&it.node.uid)) {
            self.ledger.free(&node.key());
        }
    }

    /// Looks over the cached nodes, before each round.
    pub(super) fn scan_cache(&mut self) {
        if Bug::CollectsNewNodes.is_on() {
            self.collect_in_background();
        }
        if Bug::NeedsToSeeTerminating.is_on() && self.inbox.is_empty() {
            let terminating = self.nodes.values().filter(|it| it.node.terminating);
            self.notes.seen_terminating.extend(terminating.map(|it| it.node.uid.clone()));
        }
        if Bug::ExpiresAssumedBlocks.is_on() {
            let is_assumed = |it: &&Tracked| it.plan.is_some() && it.due.is_none() && it.node.blocks.is_empty();
            for Tracked { node, .. } in self.nodes.values().filter(is_assumed) {
                let since = self.notes.assumed_since.entry(node.uid.clone()).or_insert_with(Instant::now);
                if since.elapsed() > ASSUMED_TTL {
                    self.ledger.free(&node.key());
                }
            }
        }
    }

    pub(super) fn restore_conflicting_version(&self, node: &mut Node) {
        if let Some(version) = self.notes.conflicting_versions.get(&node.uid) {
            node.version.clone_from(version);
        }
    }

    pub(super) fn after_write(&mut self, node: &Node) {
        if Bug::AwaitsMissedConfirmation.is_on() {
            self.notes.expected.insert(node.uid.clone());
        }
        if Bug::LeaksUnfinishedAssignments.is_on() {
            let (nodes, name) = (self.cluster.nodes(), node.name.clone());
            let patch = json!({"metadata": {"annotations": {UNFINISHED: null}}});
            tokio::spawn(async move { api::retry(|| api::merge(&nodes, &name, patch.clone())).await });
        }
    }

    pub(super) async fn after_failed_write(&mut self, tracked: &mut Tracked, error: &kube::Error) {
        let is_about_node =
            matches!(error, kube::Error::Api(status) if status.details.as_ref().is_some_and(|it| it.kind == "nodes"));
        match api::status(error) {
            Some(409) if Bug::RetriesWithOldVersion.is_on() => {
                self.notes.conflicting_versions.insert(tracked.node.uid.clone(), tracked.node.version.clone());
            }
            Some(409) if Bug::FreesSuccessorByName.is_on() => self.switch_to_successor(tracked).await,
            Some(404) if Bug::FreesTwice.is_on() && is_about_node => {
                self.ledger.free(&tracked.node.key());
                self.notes.freed_early.insert(tracked.node.uid.clone());
                tracked.due = None;
            }
            _ if Bug::BacksOffOnEveryEvent.is_on() => {
                let backoff = FIRST_BACKOFF * 2_u32.saturating_pow(tracked.failures - 1);
                tracked.due = Some(Instant::now() + backoff.min(LONGEST_BACKOFF));
            }
            _ => {}
        }
    }

    /// Serves a recreated node ahead of its events. The deletion before them then goes by name, as ever.
    async fn switch_to_successor(&mut self, tracked: &mut Tracked) {
        let Ok(fresh) = self.cluster.nodes().get(&tracked.node.name).await else { return };
        let fresh = Node::read(fresh, self.options.store);
        if fresh.uid != tracked.node.uid && fresh.blocks.is_empty() {
            self.ledger.free(&tracked.node.key());
            (tracked.node, tracked.plan) = (fresh, None);
        }
    }

    /// Call this before the ledger frees the node's blocks.
    pub(super) fn before_freeing(&mut self, node: &Node, plan: Option<&Claim>) {
        let was_seen = self.notes.seen_terminating.remove(&node.uid);
        if Bug::NeedsToSeeTerminating.is_on() && !node.finalizers.is_empty() && !was_seen {
            self.ledger.leak(node.blocks.iter().copied());
        }
        if Bug::LeaksUnfinishedAssignments.is_on() && node.annotations.contains_key(UNFINISHED) {
            self.ledger.leak(node.blocks.iter().copied());
        }
        if self.notes.freed_early.remove(&node.uid) {
            self.ledger.wipe(plan.into_iter().flat_map(|plan| plan.blocks.clone()));
        }
    }
}
