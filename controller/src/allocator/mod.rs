//! The pure core: it is told what the cluster holds and says what to write. No I/O, and it reads no clock.
//!
//! Its safety rests on one fact: a write names the version of the node that it was planned for, so it can land only
//! while the node has that version. A reservation therefore lasts until the node is seen at another version, or gone.

mod catalogue;
mod census;
mod cidr;
mod ledger;
mod plan;
mod pool;
mod selector;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Instant;

use ipnet::IpNet;

use self::catalogue::Catalogue;
pub(crate) use self::catalogue::Phase;
pub(crate) use self::census::{Anomaly, Usage};
pub(crate) use self::cidr::parse_cidr;
use self::ledger::Ledger;
pub(crate) use self::plan::{Action, Attempt, Edit, Outcome, Shortage};
pub(crate) use self::pool::{InvalidPool, Pool};
use self::selector::{Interner, Labels};

/// An object's `metadata.uid`. Names are reused, so nothing is known by name.
pub(crate) type Uid = Arc<str>;

/// What matters of a Node.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeView {
    pub(crate) uid: Uid,
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) terminating: bool,
    /// `None` until the node has been served.
    pub(crate) blocks: Option<Vec<IpNet>>,
    /// The UID of the pool that served it, if it says so.
    pub(crate) origin: Option<String>,
}

/// Names a node in a write or an Event.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NodeId {
    pub(crate) uid: Uid,
    pub(crate) name: Arc<str>,
}

/// A node that has its blocks.
struct Holder {
    name: Arc<str>,
    blocks: Box<[IpNet]>,
    origin: Option<Uid>,
    audit: census::Audit,
}

/// A node without blocks.
struct Applicant {
    name: Arc<str>,
    since: Instant,
    turn: Turn,
    told: Option<Shortage>,
    version: Arc<str>,
    labels: Labels,
    terminating: bool,
    reservation: Option<Reservation>,
    /// An earlier leader may have a write under way for this version.
    unfenced: bool,
    in_flight: bool,
    /// A write for this version got no clear answer, and may still land.
    in_doubt: bool,
}

struct Reservation {
    pool: Uid,
    blocks: Vec<IpNet>,
}

/// First come, first served; but a node whose writes keep failing holds up no other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    failures: u32,
    arrival: u64,
}

type Line = BTreeMap<Turn, Uid>;

/// Decides which node gets which blocks.
#[derive(Default)]
pub(crate) struct Allocator {
    /// Every holder's blocks, every reservation and every Service range.
    ledger: Ledger,
    pools: Catalogue,
    fixed_service_ranges: Vec<IpNet>,
    service_ranges: HashMap<Uid, Vec<IpNet>>,
    holders: HashMap<Uid, Holder>,
    applicants: HashMap<Uid, Box<Applicant>>,
    /// Applicants to plan for.
    ready: Line,
    /// Applicants for which nothing can be done until a block is freed, a pool is added or the fence is complete.
    blocked: Line,
    should_unblock: bool,
    should_audit_all: bool,
    unfenced: usize,
    arrivals: u64,
    strings: Interner,
}

impl Allocator {
    /// `fixed_service_ranges` stay out of bounds for good.
    pub(crate) fn new(fixed_service_ranges: &[IpNet]) -> Self {
        let mut allocator = Self { fixed_service_ranges: fixed_service_ranges.to_vec(), ..Self::default() };
        fixed_service_ranges.iter().for_each(|&range| allocator.ledger.take(range));
        allocator
    }

    /// Takes in a node's latest state. Returns whether anything changed; a served node's heartbeat changes nothing.
    pub(crate) fn observe_node(&mut self, node: &NodeView, now: Instant) -> bool {
        match &node.blocks {
            Some(blocks) => self.observe_holder(node, blocks),
            None => self.observe_applicant(node, now),
        }
    }

    fn observe_holder(&mut self, node: &NodeView, blocks: &[IpNet]) -> bool {
        let is_same = |holder: &Holder| *holder.blocks == *blocks && holder.origin.as_deref() == node.origin.as_deref();
        if self.holders.get(&node.uid).is_some_and(is_same) {
            return false;
        }
        // Taking comes before releasing, so that a reservation turns into a holding without waking anyone.
        blocks.iter().for_each(|&block| self.ledger.take(block));
        self.forget_node(&node.uid);
        let origin = node.origin.as_deref().map(|origin| self.strings.intern(origin));
        let holder =
            Holder { name: node.name.as_str().into(), blocks: blocks.into(), origin, audit: census::Audit::Due };
        self.holders.insert(node.uid.clone(), holder);
        true
    }

    fn observe_applicant(&mut self, node: &NodeView, now: Instant) -> bool {
        self.arrivals += 1;
        let (since, arrival, told) = match self.applicants.get(&node.uid) {
            Some(known) if *known.version == node.version => return false,
            Some(known) => (known.since, known.turn.arrival, known.told),
            None => (now, self.arrivals, None),
        };
        self.forget_node(&node.uid);
        let applicant = Applicant {
            name: node.name.as_str().into(),
            since,
            turn: Turn { failures: 0, arrival },
            told,
            version: node.version.as_str().into(),
            labels: Labels::new(&node.labels, &mut self.strings),
            terminating: node.terminating,
            reservation: None,
            unfenced: false,
            in_flight: false,
            in_doubt: false,
        };
        self.ready.insert(applicant.turn, node.uid.clone());
        self.applicants.insert(node.uid.clone(), Box::new(applicant));
        true
    }

    /// Frees all that a node held or had reserved.
    pub(crate) fn forget_node(&mut self, uid: &str) {
        if let Some(holder) = self.holders.remove(uid) {
            self.release(&holder.blocks);
        }
        let Some(applicant) = self.applicants.remove(uid) else { return };
        self.ready.remove(&applicant.turn);
        self.blocked.remove(&applicant.turn);
        if applicant.unfenced {
            self.unfenced -= 1;
            self.should_unblock |= self.unfenced == 0;
        }
        if let Some(reservation) = applicant.reservation {
            self.release(&reservation.blocks);
            if let Some(entry) = self.pools.entries.get_mut(&reservation.pool) {
                entry.parked.remove(&applicant.turn);
            }
        }
    }

    /// Takes in a pool's latest state.
    pub(crate) fn observe_pool(&mut self, uid: Uid, pool: Pool, phase: Phase) {
        let (rules_changed, parked) = self.pools.insert(uid, pool, phase);
        self.ready.extend(parked);
        self.should_unblock |= rules_changed;
    }

    /// Stops serving from a pool. The blocks that came from it stay taken.
    pub(crate) fn forget_pool(&mut self, uid: &str) {
        if let Some(parked) = self.pools.remove(uid) {
            self.ready.extend(parked);
            self.should_audit_all = true;
        }
    }

    /// Replaces the ranges of one ServiceCIDR. With none, it is forgotten.
    pub(crate) fn set_service_ranges(&mut self, uid: Uid, ranges: Vec<IpNet>) {
        ranges.iter().for_each(|&range| self.ledger.take(range));
        let previous = self.service_ranges.remove(&uid).unwrap_or_default();
        self.release(&previous);
        if !ranges.is_empty() {
            self.should_audit_all |= ranges != previous;
            self.service_ranges.insert(uid, ranges);
        }
    }

    /// Serves nobody until each node that now lacks blocks has been seen at a new version. Call it before any planning.
    pub(crate) fn fence_off_earlier_leaders(&mut self) {
        self.applicants.values_mut().for_each(|applicant| applicant.unfenced = true);
        self.unfenced = self.applicants.len();
    }

    pub(crate) fn is_fencing(&self) -> bool {
        self.unfenced > 0
    }

    /// Whether no write, of this leader or an earlier one, can still land.
    pub(crate) fn is_settled(&self) -> bool {
        !self.applicants.values().any(|applicant| applicant.unfenced || applicant.in_flight || applicant.in_doubt)
    }

    pub(crate) fn node_uids(&self) -> impl Iterator<Item = &Uid> {
        self.holders.keys().chain(self.applicants.keys())
    }

    pub(crate) fn service_cidr_uids(&self) -> impl Iterator<Item = &Uid> {
        self.service_ranges.keys()
    }

    pub(crate) fn node_count(&self) -> usize {
        self.holders.len() + self.applicants.len()
    }

    pub(crate) fn waiting_count(&self) -> usize {
        self.applicants.values().filter(|applicant| !applicant.terminating).count()
    }

    fn release(&mut self, cidrs: &[IpNet]) {
        for &cidr in cidrs {
            self.should_unblock |= self.ledger.release(cidr);
        }
    }
}
