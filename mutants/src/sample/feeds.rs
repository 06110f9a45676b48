//! Hooks for lists and watches.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, VersionMatch};
use tokio::time::sleep;

use super::Bug;
use crate::api::{self, Objects, RETRY_PAUSE};
use crate::feed::{Change, Feed, Subject};

const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// Unbounded doubling would take the machine down with it.
const MOST_EXTRA_FEEDS: u32 = 64;

/// What the feed of nodes has delivered last.
struct Delivered {
    version: Option<String>,
    list_time: Option<Instant>,
}

fn delivered() -> MutexGuard<'static, Delivered> {
    static DELIVERED: Mutex<Delivered> = Mutex::new(Delivered { version: None, list_time: None });
    DELIVERED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn note_change(subject: Subject, change: &Change) {
    match change {
        _ if subject != Subject::Nodes => {}
        Change::Listed(_) | Change::ListedWithoutWatch(_) => delivered().list_time = Some(Instant::now()),
        Change::Added(node) | Change::Modified(node) | Change::Deleted(node) => {
            note_version(subject, node.resource_version());
        }
    }
}

pub fn note_version(subject: Subject, version: Option<String>) {
    if subject == Subject::Nodes {
        delivered().version = version;
    }
}

/// Whether a node that was first handled at this time was still queued when the latest list arrived.
pub fn was_queued(first_seen: Instant) -> bool {
    Bug::RelistKeepsQueuedNodes.is_on() && delivered().list_time.is_some_and(|listed| listed < first_seen)
}

pub fn first_page(subject: Subject, params: ListParams) -> ListParams {
    match &delivered().version {
        Some(version) if subject == Subject::Nodes && Bug::RelistsAtLostVersion.is_on() => {
            params.at(version).matching(VersionMatch::NotOlderThan)
        }
        _ => params,
    }
}

/// The pause before a feed lists or watches again.
pub fn feed_pause() -> Duration {
    if Bug::RewatchesAtOnce.is_on() { Duration::ZERO } else { RETRY_PAUSE }
}

/// Waits after a failed list or watch, on top of the usual pause.
pub async fn back_off(subject: Subject) {
    static FAILURES: [AtomicU32; 3] = [const { AtomicU32::new(0) }; 3];
    if Bug::NeverResetsBackoff.is_on() {
        let failures = FAILURES[subject as usize].fetch_add(1, Ordering::Relaxed);
        sleep(LONGEST_BACKOFF.min(RETRY_PAUSE * 2_u32.saturating_pow(failures))).await;
    }
}

pub async fn after_failed_list(subject: Subject, is_relist: bool) {
    if is_relist && Bug::DiesOnFailedRelist.is_on() {
        std::future::pending().await
    }
    back_off(subject).await;
}

pub fn duplicate(feed: &Feed) {
    static STARTED: AtomicU32 = AtomicU32::new(0);
    if Bug::MultipliesFeeds.is_on() && STARTED.fetch_add(1, Ordering::Relaxed) < MOST_EXTRA_FEEDS {
        tokio::spawn(feed.clone().run());
    }
}

/// The version to watch from after a list.
pub fn start_version(items: &[DynamicObject], of_list: Option<String>) -> Option<String> {
    items.last().filter(|_| Bug::ReplaysFromLastItem.is_on()).and_then(ResourceExt::resource_version).or(of_list)
}

/// Lists from a cache that may be stale.
pub async fn list_any_version(objects: &Objects) -> Vec<DynamicObject> {
    let any_cache = ListParams::default().at("0").matching(VersionMatch::NotOlderThan);
    api::retry(|| objects.list(&any_cache)).await.into_iter().flatten().collect()
}
