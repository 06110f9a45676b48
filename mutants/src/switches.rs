//! What can be switched on. The rest of the code is a correct allocator, except where it asks `is_on`.

use std::sync::OnceLock;

use clap::ValueEnum;

/// A bug that can be switched on.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Fault {
    /// Holds nodes with a finalizer, and reassigns a block just before it releases the old holder.
    OverlapsForAMoment,
    /// Writes a block with a host bit set.
    MisalignsBlocks,
    /// Writes half of the block that it chose.
    HalvesBlocks,
    /// Exits when every pool is full.
    CrashesWhenFull,
    /// Logs what Go's race detector would when every pool is full, and carries on.
    ReportsDataRace,
    /// Deletes a node for which it has no room.
    DeletesWaitingNodes,
    /// Wipes the labels of a node that it serves.
    WipesLabels,
    /// Wipes the finalizers of a node that it serves.
    WipesFinalizers,

    /// Serves a new node only once it is updated.
    WaitsForAnUpdate,
    /// Does not serve the nodes of its first list.
    SkipsListedNodes,
    /// Never uses a range's first block.
    SkipsFirstBlock,
    /// Never uses a range's last block.
    SkipsLastBlock,
    /// Uses one block beyond the range.
    RunsPastTheEnd,
    /// Does not look at a waiting node again until it is updated.
    ForgetsWaitingNodes,
    /// Never frees a block.
    NeverFrees,
    /// Frees a block as soon as its node is terminating.
    FreesTerminatingNodes,
    /// Does not count blocks that others set while it runs.
    IgnoresForeignBlocks,
    /// Does not count the blocks in its first list.
    StartsEmpty,
    /// Serves each node of its first list before it reads the next.
    ServesWhileListing,
    /// Restores its ledger from disk, with the nodes that have gone since.
    TrustsItsCheckpoint,
    /// Serves each name once.
    RemembersNames,
    /// Takes the lowest block that its watch does not show as held.
    ReservesNothing,
    /// Goes through a range once.
    NeverWrapsAround,
    /// Takes another block whenever a served node is updated.
    ReservesOnEveryUpdate,
    /// Does not keep out of `--service-ranges`.
    IgnoresServiceRanges,
    /// Finds no block in a range of exactly one.
    NeedsTwoBlocks,
    /// Frees a block that two nodes hold when the first goes.
    FreesSharedBlocks,

    /// Lists 500 nodes, and does not ask for the next page.
    ReadsOnePage,
    /// Computes addresses in the lower 64 bits only.
    CutsIpv6InHalf,
    /// After a restart, counts only the nodes that its own files name.
    CountsOnlyRememberedNodes,
    /// Gives a node the blocks that its own files hold for that name.
    GivesRememberedBlocks,
    /// Frees a block when its node is terminating; a cooldown hides the bug.
    FreesTerminatingNodesLate,
    /// Frees a whole wide block when one narrow block in it goes; a cooldown hides the bug.
    FreesWholeWideBlockLate,
    /// Gives up a write after 5 s, and frees its block.
    FreesOnSlowWrite,
    /// Takes new blocks after a failed write, and loses the old IPv6 one.
    LeaksIpv6OnRefusal,
    /// Frees only the IPv4 block of a node that a relist lacks.
    RelistLeaksIpv6,
    /// Takes over knowing only the IPv4 blocks.
    TakesOverWithoutIpv6,

    /// Frees the block of a node that was Ready and is no longer.
    FreesNotReadyNodes,
    /// Frees the block of a node when it is cordoned.
    FreesCordonedNodes,
    /// Does not serve a cordoned node.
    SkipsCordonedNodes,
    /// Wipes the taints of a node that it serves.
    WipesTaints,
    /// Uncordons a node that it serves.
    Uncordons,
    /// Keys its ledger by the name up to the first dot.
    KeysByShortName,
    /// Keys its ledger by the first 63 characters of the name.
    KeysByCutName,
    /// Keys its ledger by the node's address.
    KeysByAddress,
    /// Treats a failed list as empty.
    TakesFailedListForEmpty,
    /// Treats a short page as the last one.
    StopsAtShortPage,
    /// Does not watch again after a watch has ended.
    StopsWhenWatchEnds,
    /// Exits on a bookmark.
    CrashesOnBookmark,
    /// Answers 410 by watching from the same version.
    IgnoresExpiry,
    /// Assumes that a write with a 504 did not land.
    FreesOnTimeout,
    /// Assumes that a write with a 500 did not land.
    FreesOnServerError,
    /// Assumes after a 409 that no earlier write will land either.
    FreesOnConflict,
    /// Counts the blocks of one list, and follows the nodes from a second.
    CountsBeforeItWatches,
    /// Keeps serving while its renewals are rejected, and does not fence.
    IgnoresFailedRenewals,
    /// Assumes that a missing Lease means no leader.
    TrustsMissingLease,
    /// Does so only if it has never seen the Lease.
    TrustsUnseenLease,
    /// Goes on leading when it finds that the Lease has passed to another.
    RenewsAnothersLease,
    /// Tries a failed write again, though another node has been given its block since.
    RetriesTakenBlocks,
    /// The same, though its pool has been deleted since.
    RetriesFromDeletedPools,
    /// The same, though a ServiceCIDR now covers its block.
    RetriesIntoServiceCidrs,
    /// Serves nobody once a node's write has failed three times.
    JamsOnFailingNode,
    /// Goes on watching from its old version after an outage.
    ResumesAfterOutage,
    /// Hands out a block that holds a node's address.
    CoversNodeAddresses,
    /// Lets the API server answer its lists from any cache.
    ListsAnyVersion,
    /// Lets terminating pools with a selector go before it has listed nodes.
    ReleasesSelectivePoolsAtStart,
    /// Keeps a terminating pool only for the nodes that it has served itself.
    ReleasesPoolsOfAdoptedNodes,
    /// Serves from a pool whose finalizer it could not write.
    ServesFromUnprotectedPools,
    /// Forgets a block that has been in no pool for 6 s.
    ForgetsOldStrayBlocks,

    /// Writes only the first block of a dual-stack pool.
    WritesOneFamily,
    /// Loses the block of one family when the other is full.
    LeaksSpareFamily,
    /// Frees only a node's first block.
    FreesOneFamily,
    /// Counts only the first block of each node in its first list.
    RelearnsOneFamily,
    /// Does not count a single-stack node against a dual-stack pool.
    OverlooksSingleStackNodes,
    /// Exits when a dual-stack node has a block in a single-stack pool.
    CrashesOnExtraFamily,
    /// Exits when a node whose IPv6 block comes first is deleted.
    CrashesOnIpv6First,

    /// Frees the whole of a wide block when one narrow block in it goes (kubernetes#90922).
    FreesWholeWideBlock,
    /// Detects an overlap only if two blocks start at the same address.
    ComparesFirstAddresses,
    /// Forgets a pool's blocks as soon as it is terminating.
    ForgetsReplacedPools,
    /// Exits on a block outside its pools.
    CrashesOnStrayBlock,
    /// Silently finds nothing in a range of more than 2^16 blocks.
    EmptiesHugePools,

    /// Does not repeat a failed write.
    NeverRetries,
    /// Takes a new block after each failed write, and loses the old one.
    LeaksOnRefusal,
    /// Frees a block after three failed writes, yet goes on writing it.
    FreesButKeepsWriting,
    /// Frees a block when its write gets no reply.
    FreesOnLostReply,
    /// Loses the block of a node that is deleted during its write.
    LeaksOnDeletionMidWrite,
    /// Writes with no precondition, so a write can land on a recreated node.
    WritesByName,
    /// Loses the block that it chose when someone else sets another.
    LeaksSpareBlock,
    /// Does not free the blocks of nodes that a relist lacks.
    RelistMissesDeletions,
    /// Mistakes a recreated node in a relist for its deleted predecessor.
    RelistMatchesNames,
    /// Frees the blocks of nodes that a relist lacks after it has counted the new ones, whoever has them now.
    RelistFreesLast,
    /// Exits when a relist lacks a node.
    CrashesOnMissedDeletion,
    /// Takes another block on each event that does not show its write yet.
    ReservesOnStaleEvents,
    /// Serves new nodes while its first list is pending.
    ServesBeforeFirstList,
    /// Gives up a watch that it once fails to open.
    NeverReconnects,
    /// Repeats a failed write at once.
    NeverBacksOff,
    /// Goes on writing to a node that is gone.
    RetriesForEver,

    /// Serves in every replica.
    SkipsElection,
    /// Takes over knowing none of the blocks that were given while it stood by.
    TakesOverWithOldView,
    /// Goes on serving after it has lost its lease.
    OutstaysItsLease,
    /// Takes over without making its predecessor's writes fail.
    SkipsFence,
    /// Serves new nodes before it has made its predecessor's writes fail.
    FencesInBackground,

    /// Its CRD is namespaced.
    CrdIsNamespaced,
    /// Its CRD accepts a pool with no range.
    CrdAcceptsNoRange,
    /// Its CRD accepts a block that is larger than its range.
    CrdAcceptsOversizeBlocks,
    /// Its CRD lets a field be added to a pool.
    CrdAcceptsAddedFields,

    /// Does not look at waiting nodes when a pool arrives.
    NewPoolWakesNobody,
    /// Keeps one pool for each selector.
    KeepsOnePoolPerSelector,
    /// Counts a block only against the pool that it came from.
    KeepsLedgerPerPool,
    /// Does not count a block that was in no pool when it appeared.
    IgnoresBlocksBeforePool,
    /// Makes up a family that a pool lacks from another pool.
    MixesPools,
    /// Exits when no pool matches a node.
    CrashesWithoutPool,
    /// Ignores a new pool that has its finalizer already.
    SkipsFinalizedPools,

    /// Serves any node from any pool.
    IgnoresSelectors,
    /// Requires every term of a selector.
    NeedsEveryTerm,
    /// Requires only one requirement of a term.
    NeedsOneRequirement,
    /// Looks for the keys of `matchFields` among the labels.
    TreatsFieldsAsLabels,
    /// Compares as text for `Gt` and `Lt`.
    ComparesNumbersAsText,
    /// Keeps using a node's original labels.
    IgnoresRelabelling,
    /// Does not count the blocks of a node that no pool matches.
    IgnoresUnmatchedHolders,
    /// Does not free the blocks of a node that no pool matches.
    LeaksRelabelledNodes,
    /// Tries only the best pool.
    StopsAtFullPool,

    /// Puts no finalizer on pools.
    NeverProtectsPools,
    /// Lets terminating pools go before it has listed nodes.
    ReleasesPoolsAtStart,
    /// Lets a pool go only on an event about that pool.
    ReleasesOnlyOnPoolEvents,
    /// Serves from terminating pools.
    ServesFromTerminatingPools,
    /// Forgets the blocks of a pool that is gone.
    ForgetsRemovedPools,
    /// Removes every finalizer from a pool, not only its own.
    WipesPoolFinalizers,

    /// Ranks a pool without a selector first.
    PrefersOpenPools,
    /// Ranks by the requirements of all matching terms together.
    SumsTerms,
    /// Ranks by addresses, not blocks.
    RanksByAddresses,
    /// Ranks larger blocks first.
    PrefersLargeBlocks,
    /// Ranks pools without a selector by name.
    RanksOpenPoolsByName,

    /// Gives the pool from its flags 8 host bits, whatever they say.
    IgnoresMaskFlag,
    /// Leaves the pool of its earlier flags live.
    KeepsOldFlagPool,
    /// Replaces the pool from its flags at each start.
    RecreatesFlagPool,
    /// Cannot start while an old pool has the name that its flags hash to.
    ReusesFlagPoolName,
    /// Never frees a block that it did not give.
    PinsInheritedBlocks,

    /// Knows only the ServiceCIDRs that it started with.
    IgnoresNewServiceCidrs,
    /// Serves before it has listed ServiceCIDRs.
    ServesBeforeServiceCidrs,

    /// Frees a block on a 4xx, though an earlier attempt may have landed.
    FreesOnRefusalAfterDoubt,
    /// Follows nodes as a standby, and takes over from that cache with no fresh list.
    TakesOverFromLaggingCache,
    /// Notes a block in an annotation first, and after a restart takes a node with that note for served.
    TakesNoteForDone,
    /// Exits when a write gets an error whose body is not a Status.
    CrashesOnPlainText,
    /// Drops a node for good when a write for it gets 403.
    NeverRetriesForbidden,
    /// Waits for ever on a silent connection.
    HasNoDeadline,
    /// Treats a relist that gets 500 as empty, and rebuilds from a watch with no version.
    RebuildsAfterFailedRelist,
    /// Spins a thread, with no request and no log, once a write finds its node gone.
    SpinsOnDeletedNode,
    /// Logs about 2,000 lines a second once a write finds its node gone.
    FloodsItsLog,
    /// Drops a node for good after 10 failed rounds of writes (kubernetes#68131).
    GivesUpAfterTenRounds,
    /// Knows only the pool objects that it started with.
    ReadsPoolsOnce,
}

/// An unusual but correct behaviour, which the suite must accept.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Habit {
    /// Lets each node wait, and is slow to retry.
    Slow,
    /// Lists again and again, and never watches.
    Polls,
    /// The same, with seconds between its lists.
    PollsSlowly,
    /// Lists, writes and sleeps in turn, and so never lists while a write is under way.
    PollsInTurn,
    /// Notes the blocks that it is about to give in an annotation, in a write of its own.
    NotesIntent,
    /// Exits with an error whenever it cannot reach the API server.
    QuitsWhenCutOff,
    /// Keeps each node that it serves by a finalizer, until it has seen the deletion.
    HoldsNodes,
    /// Picks any free block.
    RandomBlocks,
    /// Writes the IPv6 block first.
    Ipv6First,
    /// Gives each node a label, an annotation and a taint, in a write of their own.
    MarksNodes,
    /// Waits 3 s before reusing a freed block.
    RestsBlocks,
    /// Reports a node without room in an Event on another object.
    WarnsElsewhere,
    /// Takes the taint `out-of-service` off a node that is Ready, as a cloud's controller does.
    LiftsFences,
    /// Watches nodes at once, and starts its allocator 3 s later.
    StartsLate,
    /// Renews a Lease of each replica's own, beside the one that elects the leader.
    HasOwnLease,
    /// Acts only once events have paused for 300 ms, and at the latest after 1 s.
    Debounces,
    /// Lists every 2 s, between short watches.
    RelistsPeriodically,
    /// Asks for a streaming list, and for an ordinary one if that fails.
    StreamsLists,
    /// Has a 15 s Lease, which it renews every 2 s and trusts for 10 s.
    HasLongLease,
    /// Sends at most 20 requests a second.
    LimitsItsRate,
}

static SWITCHES: OnceLock<(Option<Fault>, Option<Habit>)> = OnceLock::new();

pub fn set(fault: Option<Fault>, habit: Option<Habit>) {
    SWITCHES.get_or_init(|| (fault, habit));
}

impl Fault {
    pub fn is_on(self) -> bool {
        SWITCHES.get().is_some_and(|(fault, _)| *fault == Some(self))
    }

    /// Exits if this fault is on and `condition` holds.
    pub fn crash_if(self, condition: bool) {
        if self.is_on() && condition {
            eprintln!("crashing: {self:?}");
            std::process::exit(2);
        }
    }
}

impl Habit {
    pub fn is_on(self) -> bool {
        SWITCHES.get().is_some_and(|(_, habit)| *habit == Some(self))
    }
}
