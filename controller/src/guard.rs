//! The checks that keep the controller safe. The simulation turns each off in turn, and must then fail.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Guard {
    /// Blocks are written to a node only after the Lease has recorded them.
    RecordBeforeWriting,
    /// A new leader keeps the recorded blocks reserved.
    InheritIntents,
    /// Without a record, it fences every waiting node.
    FenceWithoutRecord,
    /// A record from before an etcd restore is ignored.
    DistrustRestoredRecord,
    /// A new leader relists after winning the Lease.
    ListAfterClaim,
    /// If the Lease is missing, wait for a previous holder that keeps no record to notice.
    WaitAfterMissingLease,
    /// A leader that cannot renew the Lease stops writing.
    RenewDeadline,
    /// A block stays reserved while a write of it has no definite answer.
    KeepUnansweredBlocks,
    /// A queued write is checked against the ledger again before it is sent.
    RecheckBeforeSending,
    /// New blocks are written only after every view is verified to be current.
    ProveViews,
    /// Views are compared with the API server now and then, and listed again if they are behind.
    SampleViews,
    /// A 404 for a kind that has been listed is an outage.
    KeepMissingKind,
    /// A list counts only if etcd has reached its revision.
    ConfirmListRevision,
    /// The Lease is left alone while the API server's cached copy is ahead of etcd's.
    CompareCachedLease,
}

#[cfg(test)]
thread_local! {
    pub(crate) static DISABLED: std::cell::Cell<Option<Guard>> = const { std::cell::Cell::new(None) };
}

impl Guard {
    #[cfg(not(test))]
    pub(crate) const fn is_on(self) -> bool {
        true
    }

    #[cfg(test)]
    pub(crate) fn is_on(self) -> bool {
        DISABLED.get() != Some(self)
    }
}
