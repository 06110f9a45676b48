//! What to do next for the nodes that wait.

use std::sync::Arc;
use std::time::Instant;

use ipnet::IpNet;

use super::{Allocator, Applicant, NodeId, Phase, Reservation, Uid};

/// Something for the shell to do.
#[derive(Debug, PartialEq)]
pub(crate) enum Action {
    /// Patch a node, then call [`Allocator::finish`].
    Write(Attempt),
    /// Put the finalizer on this pool: a node waits for it.
    Protect(Uid),
    /// Say why a node cannot be served.
    Explain(NodeId, Shortage),
}

/// One try at patching a node.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Attempt {
    pub(crate) node: NodeId,
    /// The patch must fail unless the node still has this version.
    pub(crate) version: Arc<str>,
    pub(crate) edit: Edit,
    pub(crate) earlier_failures: u32,
    pub(crate) waiting_since: Instant,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edit {
    /// Give the node its blocks, IPv4 first.
    Assign { pool: Uid, blocks: Vec<IpNet> },
    /// Only move the node's version, so that no write that is under way can land.
    Fence,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Landed,
    Refused,
    /// It may have landed, or may yet.
    Unknown,
}

/// Why a node cannot be served.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shortage {
    NoPoolMatches,
    PoolsFull,
}

impl Allocator {
    /// Call this only while nodes, pools and Service ranges are all completely known.
    pub(crate) fn next_action(&mut self) -> Option<Action> {
        loop {
            if std::mem::take(&mut self.should_unblock) {
                self.pools.forget_which_are_full();
                self.ready.extend(std::mem::take(&mut self.blocked));
            }
            let (_, uid) = self.ready.pop_first()?;
            let Some(mut applicant) = self.applicants.remove(&uid) else { continue };
            let action = self.plan(&uid, &mut applicant);
            self.applicants.insert(uid, applicant);
            if action.is_some() {
                return action;
            }
        }
    }

    /// Records how a write ended. Its reservation stands either way, until the node is seen to change.
    pub(crate) fn finish(&mut self, attempt: &Attempt, outcome: Outcome) {
        if let Some(applicant) = self.applicant_of(attempt) {
            applicant.in_flight = false;
            applicant.in_doubt = match outcome {
                Outcome::Landed => false,
                Outcome::Refused => applicant.in_doubt,
                Outcome::Unknown => true,
            };
        }
    }

    /// Plans again for a node whose write failed, unless it has changed since.
    pub(crate) fn retry(&mut self, attempt: &Attempt) {
        if let Some(applicant) = self.applicant_of(attempt) {
            applicant.turn.failures = applicant.turn.failures.saturating_add(1);
            let turn = applicant.turn;
            self.ready.insert(turn, attempt.node.uid.clone());
        }
    }

    fn applicant_of(&mut self, attempt: &Attempt) -> Option<&mut Applicant> {
        let applicant = self.applicants.get_mut(&attempt.node.uid)?;
        (applicant.version == attempt.version).then_some(applicant)
    }

    fn plan(&mut self, uid: &Uid, applicant: &mut Applicant) -> Option<Action> {
        if applicant.unfenced {
            return Some(applicant.write(uid, Edit::Fence));
        }
        if applicant.terminating {
            return None;
        }
        if self.is_fencing() {
            self.blocked.insert(applicant.turn, uid.clone());
            return None;
        }
        if let Some(reservation) = &applicant.reservation
            && !self.is_still_lawful(reservation, applicant)
        {
            if applicant.in_doubt {
                return Some(applicant.write(uid, Edit::Fence));
            }
            self.release(&reservation.blocks);
            applicant.reservation = None;
            // Through the line again, so that the choice sees the freed blocks.
            self.ready.insert(applicant.turn, uid.clone());
            return None;
        }
        if applicant.reservation.is_none() {
            match self.pools.choose(&applicant.name, &applicant.labels, &self.ledger) {
                Ok((pool, blocks)) => {
                    blocks.iter().for_each(|&block| self.ledger.take(block));
                    applicant.reservation = Some(Reservation { pool, blocks });
                }
                Err(shortage) => {
                    self.blocked.insert(applicant.turn, uid.clone());
                    let is_news = applicant.told.replace(shortage) != Some(shortage);
                    return is_news.then(|| Action::Explain(applicant.id(uid), shortage));
                }
            }
        }

        let Reservation { pool, blocks } = applicant.reservation.as_ref()?;
        let entry = self.pools.entries.get_mut(pool)?;
        if entry.phase == Phase::Unprotected {
            entry.parked.insert(applicant.turn, uid.clone());
            return (entry.parked.len() == 1).then(|| Action::Protect(pool.clone()));
        }
        let edit = Edit::Assign { pool: pool.clone(), blocks: blocks.clone() };
        Some(applicant.write(uid, edit))
    }

    /// While a reservation waited, its pool may have gone, or another node or a Service range may have come over it.
    fn is_still_lawful(&self, reservation: &Reservation, applicant: &Applicant) -> bool {
        self.pools.entries.get(&reservation.pool).is_some_and(|entry| {
            entry.phase != Phase::Terminating
                && entry.pool.selects(&applicant.name, &applicant.labels)
                && entry.pool.ranges.len() == reservation.blocks.len()
                && reservation.blocks.iter().all(|&block| entry.pool.fits(block) && !self.ledger.is_contested(block))
        })
    }
}

impl Applicant {
    fn id(&self, uid: &Uid) -> NodeId {
        NodeId { uid: uid.clone(), name: self.name.clone() }
    }

    fn write(&mut self, uid: &Uid, edit: Edit) -> Action {
        self.in_flight = true;
        Action::Write(Attempt {
            node: self.id(uid),
            version: self.version.clone(),
            edit,
            earlier_failures: self.turn.failures,
            waiting_since: self.since,
        })
    }
}
