//! From winning the Lease to serving: outwait the previous leader, list everything, and fence off its late writes.

use std::time::Instant;

use tracing::info;

use super::election::Predecessor;
use super::tick::Tick;
use crate::allocator::{Allocator, WRITE_LIFETIME};

#[derive(Clone, Copy, PartialEq)]
enum Step {
    /// The lists were asked for at this time, or later.
    Listing(Instant),
    /// The previous leader may write until this time.
    Outwaiting(Instant),
    /// Its writes may land until this time.
    Fencing(Instant),
    /// Some nodes could not be fenced, so a list must show what became of them.
    ListingUnfenced,
    Done,
}

pub(super) struct Takeover {
    pub(super) term: u64,
    predecessor: Predecessor,
    step: Step,
}

impl Takeover {
    /// The caller must list everything again.
    pub(super) fn begin(term: u64, predecessor: Predecessor, now: Instant) -> Self {
        Self { term, predecessor, step: Step::Listing(now) }
    }

    /// Whether every earlier leader has stopped, so that this one may write.
    pub(super) fn is_alone(&self) -> bool {
        !matches!(self.step, Step::Listing(_) | Step::Outwaiting(_))
    }

    /// `None` if an earlier leader may still be running, and otherwise whether the allocator knows of its late writes.
    pub(super) fn has_outwaited(&self, now: Instant) -> Option<bool> {
        match self.predecessor {
            _ if self.is_alone() => Some(true),
            Predecessor::Finished => Some(true),
            Predecessor::Stops { by } | Predecessor::Unknown { by } => (by <= now).then_some(false),
        }
    }

    pub(super) fn awaits(&self) -> Option<&'static str> {
        match self.step {
            Step::Outwaiting(_) => Some("the Lease was missing, so its last holder is given time to notice"),
            Step::Fencing(_) | Step::ListingUnfenced => Some("a write of the previous leader may still land"),
            Step::Listing(_) | Step::Done => None,
        }
    }

    /// Call this only while all views are current. Returns whether everything must be listed again.
    ///
    /// No leader writes a block before it has seen a finalizer on a pool and, after that, itself in the Lease. So
    /// without any finalizer, nobody who lost the Lease can write one.
    pub(super) fn advance(&mut self, allocator: &mut Allocator, any_finalizer: bool, tick: &mut Tick) -> bool {
        loop {
            self.step = match (self.step, self.predecessor) {
                (Step::Listing(_), Predecessor::Finished) => Step::Done,
                (Step::Listing(_), Predecessor::Unknown { .. }) if !any_finalizer && !allocator.has_own_nodes() => {
                    Step::Done
                }
                (Step::Listing(from), Predecessor::Unknown { by } | Predecessor::Stops { by }) => {
                    self.predecessor = Predecessor::Stops { by };
                    if from < by {
                        Step::Outwaiting(by)
                    } else {
                        info!("making sure that no write of an earlier leader can land");
                        allocator.fence_off_earlier_leaders(from + WRITE_LIFETIME);
                        Step::Fencing(from + WRITE_LIFETIME)
                    }
                }
                (Step::Outwaiting(by), _) if tick.has_reached(by) => {
                    self.step = Step::Listing(tick.now);
                    return true;
                }
                (Step::Fencing(_) | Step::ListingUnfenced, _) if !allocator.is_fencing() => Step::Done,
                (Step::Fencing(until), _) if tick.has_reached(until) => {
                    self.step = Step::ListingUnfenced;
                    return true;
                }
                _ => return false,
            };
        }
    }
}
