//! Bugs carried over from public reports about other controllers; see docs/sample.md.
//!
//! Those that need the allocator's state are in `allocator::sample`.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams, VersionMatch};
use tokio::signal::unix::{SignalKind, signal};

use crate::api::{Objects, RETRY_PAUSE};
use crate::feed::{Change, Subject};

/// A bug of another controller.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Bug {
    /// Replaces its flag pool only if it finds the old one live, so a crash after the deletion leaves none.
    LosesFlagPoolMidSwap,
    /// Annotates a pool and then adds its finalizer, and skips both if the annotation is there.
    ProtectsPoolHalfway,
    /// Records that it is releasing a pool, and serves nobody if that pool is gone before it clears the record.
    JamsOnFinishedRelease,
    /// Frees the block of a node with finalizers only if its cache has rested on the terminating state.
    NeedsToSeeTerminating,
    /// Takes a pool that was replaced between two lists for a forbidden edit, and keeps the old spec.
    KeepsReplacedPoolSpec,
    /// Rereads a node after a conflict, and frees its block by name when its predecessor's deletion arrives.
    FreesSuccessorByName,
    /// At start, frees the blocks of nodes that a list from any cache lacks.
    CollectsFromStaleList,

    /// Frees a block that it has written if its watch does not confirm it within 6 s.
    ExpiresAssumedBlocks,
    /// Ignores what a relist shows about nodes that it knows.
    RelistSkipsUpdates,
    /// Keeps a node that a relist lacks if its addition was still queued.
    RelistKeepsQueuedNodes,
    /// Reopens a watch with no version and no list.
    RewatchesWithoutVersion,
    /// Relists nodes at the last version that it saw, even if the API server calls that too large.
    RelistsAtLostVersion,
    /// Repeats a failed list or watch at once.
    RewatchesAtOnce,
    /// Takes any error of its first list of ServiceCIDRs to mean that there is no such kind.
    TakesErrorForMissingKind,
    /// Doubles a node's backoff, up to 1,000 s, even for attempts that an event brought forward.
    BacksOffOnEveryEvent,
    /// After a conflict, repeats the write with the same version for ever.
    RetriesWithOldVersion,
    /// Sets a pool up afresh, with no blocks taken, after a failed write of its finalizer.
    ResetsPoolOnRetry,
    /// Frees a block when a write finds its node gone, and again by address when the deletion arrives.
    FreesTwice,
    /// Handles nothing else until an Event is recorded.
    BlocksOnEvents,
    /// Gives up its Lease on SIGTERM, and never takes one that has expired.
    LeadsForLife,
}

static BUG: OnceLock<Option<Bug>> = OnceLock::new();

pub fn set(bug: Option<Bug>) {
    BUG.get_or_init(|| bug);
}

impl Bug {
    pub fn is_on(self) -> bool {
        BUG.get() == Some(&Some(self))
    }
}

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

/// Stands in for the garbage collector, which deletes the lock of a leader for life along with its Pod.
pub fn unlock_on_sigterm(leases: Objects, name: &'static str) {
    if Bug::LeadsForLife.is_on()
        && let Ok(mut sigterm) = signal(SignalKind::terminate())
    {
        tokio::spawn(async move {
            sigterm.recv().await;
            let _ = leases.delete(name, &DeleteParams::default()).await;
            std::process::exit(0);
        });
    }
}
