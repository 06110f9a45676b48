//! The steps between winning the Lease and serving: relist, then account for previous leaders' writes.

use std::time::Instant;

use tracing::info;

use super::election::Claim;
use super::tick::Tick;
use crate::allocator::{Allocator, Intent, Version};

pub(super) enum Takeover {
    /// The lists have been asked for.
    Listing(Claim),
    /// The holder of a Lease that was deleted may act until this time.
    WaitingForHolder(Instant),
    Done,
}

impl Takeover {
    pub(super) fn is_done(&self) -> bool {
        matches!(self, Self::Done)
    }

    /// Whether no earlier leader can be running, so that the Lease may be handed on.
    pub(super) fn has_no_predecessor(&self) -> bool {
        matches!(self, Self::Listing(Claim { holder_stops_by: None, .. }) | Self::Done)
    }

    /// What the Lease must record. `own` gives that once the allocator has taken over.
    pub(super) fn intents(&self, own: impl FnOnce() -> Option<Vec<Intent>>) -> Option<Vec<Intent>> {
        match self {
            Self::Listing(claim) => claim.inherited.clone(),
            Self::WaitingForHolder(_) => None,
            Self::Done => own(),
        }
    }

    /// Call this only while all views are current. Returns whether everything must be listed again.
    ///
    /// A leader that keeps no record, as in earlier releases, stops only when its renew deadline passes. It writes
    /// blocks only after seeing a pool's finalizer and then renewing the Lease.
    pub(super) fn advance(
        &mut self,
        allocator: &mut Allocator,
        listed_nodes: Version,
        any_finalizer: bool,
        tick: &mut Tick,
    ) -> bool {
        match self {
            Self::Listing(Claim { holder_stops_by: Some(by), .. }) if any_finalizer => {
                *self = Self::WaitingForHolder(*by)
            }
            Self::Listing(Claim { inherited, .. }) => {
                allocator.take_over(inherited.as_deref(), listed_nodes);
                if allocator.is_fencing() {
                    info!("making sure that no write of an earlier leader can land");
                }
                *self = Self::Done;
            }
            Self::WaitingForHolder(_) | Self::Done => {}
        }
        let is_over = matches!(self, Self::WaitingForHolder(by) if tick.has_reached(*by));
        if is_over {
            *self = Self::Listing(Claim { inherited: None, holder_stops_by: None });
        }
        is_over
    }
}
