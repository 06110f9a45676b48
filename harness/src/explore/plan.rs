//! A generated scenario, in the form that is easy to make and to cut down. It holds no expectations: a script adds them.

use std::fmt;
use std::ops::RangeInclusive;

use crate::model::cidr::{Cidr, Family};
use crate::model::pool::Pool;
use crate::model::selector::Labels;
use crate::sweep::dimensions::Values;

/// Fewer than 4 host bits are never a reason to fail a target.
const HOST_BITS: RangeInclusive<u8> = 4..=10;
/// A range has at most 2 to the power of this many blocks.
const MOST_BLOCK_BITS: u8 = 4;

/// The label that pools select nodes by.
pub(super) const ZONE: &str = "zone";
pub(super) const ZONES: [Zone; 3] = [None, Some("east"), Some("west")];

pub(super) type Zone = Option<&'static str>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Plan {
    pub pools: Vec<Pool>,
    pub service_range: Option<Cidr>,
    /// Whether a second replica runs.
    pub standby: bool,
    /// Whether actions follow each other without waiting for nodes to be served.
    pub skips_waits: bool,
    /// Whether the names of nodes differ only after a dot.
    pub dotted_names: bool,
    pub actions: Vec<Action>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Action {
    Add(Node),
    Delete(Name),
    Finalize(Name),
    Relabel(Name, Zone),
    /// A `state` of `updateNodes`.
    Age(Name, &'static str),
    /// Adds a pool, or replaces its namesake.
    SetPool(Pool),
    DeletePool(String),
    AddServiceCidr(Cidr),
    /// Something goes wrong, these actions happen, and it is put right.
    During(Disruption, Vec<Action>),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Disruption {
    Outage {
        kill: bool,
    },
    Failover {
        kill: bool,
    },
    /// The leader, or the only replica, is paused.
    Pause,
    /// Nothing happens meanwhile.
    ApiServerRestart,
    /// These values of the sweep's dimensions meet the write that serves a new node.
    Fault(Values, Node),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Node {
    pub name: Name,
    pub zone: Zone,
    pub finalizer: bool,
    pub preset: Vec<Cidr>,
}

/// A node's name: `a`, `b` and so on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(pub u8);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = char::from(b'a' + self.0 % 26);
        match self.0 / 26 {
            0 => write!(f, "{letter}"),
            round => write!(f, "{letter}{round}"),
        }
    }
}

pub(super) fn labels(zone: Zone) -> Labels {
    zone.map(|zone| (ZONE.into(), zone.into())).into_iter().collect()
}

/// Generated selectors never look at a node's name.
pub(super) fn selects(pool: &Pool, zone: Zone) -> bool {
    pool.selects("", &labels(zone))
}

/// Whether its blocks are of a fair size, and few enough to fill.
pub(super) fn is_tiny(pool: &Pool) -> bool {
    pool.ranges().all(|range| {
        let host_bits = pool.host_bits_in(range.family());
        HOST_BITS.contains(&host_bits) && (host_bits..=host_bits + MOST_BLOCK_BITS).contains(&range.host_bits())
    })
}

/// The range of this size around an offset from 10.60.0.0 or fd00:60::, clear of the cluster's own Service ranges.
pub(super) fn range_at(family: Family, offset: u16, host_bits: u8) -> Cidr {
    let base = match family {
        Family::Ipv4 => 0x0a3c << 16,
        Family::Ipv6 => 0xfd00_0060 << 96,
    };
    Cidr::around(family, base | u128::from(offset), family.bits() - host_bits)
}

pub(super) fn offset_of(range: Cidr) -> u16 {
    range.first() as u16
}

impl Plan {
    /// Visits every action in the order in which they happen, those during a disruption too.
    pub fn each_action(&mut self, mut visit: impl FnMut(&mut Action)) {
        for action in &mut self.actions {
            visit(action);
            if let Action::During(_, meanwhile) = action {
                meanwhile.iter_mut().for_each(&mut visit);
            }
        }
    }

    pub fn each_node(&mut self, mut visit: impl FnMut(&mut Node)) {
        self.each_action(|action| {
            if let Action::Add(node) | Action::During(Disruption::Fault(_, node), _) = action {
                visit(node);
            }
        });
    }

    pub fn each_pool(&mut self, mut visit: impl FnMut(&mut Pool)) {
        self.pools.iter_mut().for_each(&mut visit);
        self.each_action(|action| {
            if let Action::SetPool(pool) = action {
                visit(pool);
            }
        });
    }
}
