//! A replica of a release that keeps no intents in the Lease, made from one of this release by filtering its traffic.

use std::collections::BTreeSet;

use crate::allocator::{Edit, Uid};
use crate::protocol::{Answer, Call, Input, Object, Output, StreamEvent};

/// It writes blocks from a pool only once it has seen that pool's finalizer and, after that, itself in the Lease.
#[derive(Default)]
pub(super) struct OldRelease {
    protected: BTreeSet<Uid>,
    protected_at_renewal: BTreeSet<Uid>,
    usable: BTreeSet<Uid>,
}

impl OldRelease {
    pub(super) fn filter_input(&mut self, input: &mut Input) {
        match input {
            Input::Stream(_, StreamEvent::Seen(Object::Pool(pool))) if pool.has_finalizer() => {
                self.protected.insert(pool.uid.clone());
            }
            Input::Answer { call, result: Ok(Answer::Lease(lease)), .. } => {
                lease.intents = None;
                if let Call::PutLease { .. } = call {
                    self.usable.clone_from(&self.protected_at_renewal);
                }
            }
            _ => {}
        }
    }

    /// Returns whether an old release would send this request now.
    pub(super) fn filter_output(&mut self, output: &mut Output) -> bool {
        match output {
            Output::Send { call: Call::PutLease { intents, .. }, .. } => {
                *intents = None;
                self.protected_at_renewal.clone_from(&self.protected);
                true
            }
            Output::Send { call: Call::PatchNode { attempt, .. }, .. } => match &attempt.edit {
                Edit::Assign { pool, .. } => self.usable.contains(pool),
                Edit::Fence => true,
            },
            _ => true,
        }
    }
}
