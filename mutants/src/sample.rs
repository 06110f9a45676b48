//! Bugs carried over from public reports about other controllers; see docs/sample.md.
//!
//! Each hook does nothing unless its bug is on. Those that need the allocator's state are in `allocator::sample`.

pub mod election;
pub mod feeds;
pub mod queue;

use std::sync::OnceLock;

use clap::ValueEnum;

/// The annotation of `Bug::LeaksUnfinishedAssignments`.
pub const UNFINISHED: &str = "mutants.example.com/assigning";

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

    /// Deletes the old flag pool only in the run that creates the new one, so a crash in between leaves both.
    RetiresFlagPoolOnlyOnChange,
    /// Marks an assignment as finished in a second write, and never frees one that is not.
    LeaksUnfinishedAssignments,
    /// At start, drains by name each pool that a list from any cache shows as terminating.
    DrainsRecreatedPool,
    /// Compares its flags with the pools of a list from any cache.
    TrustsStaleFlagPool,

    /// Serves nobody until it has seen its last write, even if a relist lacks that node.
    AwaitsMissedConfirmation,
    /// Serves nobody until its feed has shown every node of an earlier list.
    AwaitsVanishedNodes,
    /// Every 5 s, frees the blocks of nodes that a list lacks, though they may be newer than the list.
    CollectsNewNodes,
    /// Takes a pool out of use when a write of its finalizer fails.
    FailsPoolForGood,
    /// Tries only once to remove a pool's finalizer.
    SwallowsFailedRelease,
    /// Ignores an update of a waiting node whose version sorts, as text, before the one that it has.
    ComparesVersionsAsText,

    /// Drops an event if 100 changes are queued.
    DropsEventsWhenBusy,
    /// Skips a node's deletion if the addition of its successor is already queued.
    MergesQueuedRecreation,
    /// Watches from the version of a list's last item, and so replays older events.
    ReplaysFromLastItem,
    /// Ends a feed, but not the process, when a relist fails.
    DiesOnFailedRelist,
    /// Doubles a feed's pause, up to 5 min, at each failure in the life of the process.
    NeverResetsBackoff,
    /// Starts a second feed whenever it restarts one after a failed watch.
    MultipliesFeeds,

    /// Takes any error of its first request for the Lease to mean that there is no such kind, and serves.
    SkipsElectionAfterError,
    /// Exits when, as a candidate, it reads the Lease and gets an error other than 404.
    CrashesOnLeaseError,
    /// Neither exits nor stands again once its Lease has lapsed.
    IdlesAfterLostLease,
    /// Gives up its Lease on SIGTERM, and serves for 2 s more.
    ReleasesLeaseBeforeDraining,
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
