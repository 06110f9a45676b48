//! What is certain of a scenario's nodes before it runs, whichever blocks the target will pick.

use std::collections::BTreeMap;

use super::plan::{Name, Node, Zone, selects};
use crate::model::cidr::Cidr;
use crate::model::pool::Pool;

#[derive(Clone, Default)]
pub(super) struct PlannedNodes {
    pub members: BTreeMap<Name, Member>,
    /// Service ranges and ServiceCIDRs.
    pub reserved: Vec<Cidr>,
    /// The claims of nodes that are gone, which a running target may not have let go of yet.
    departed: Vec<Claim>,
}

#[derive(Clone)]
pub(super) struct Member {
    pub zone: Zone,
    pub finalizer: bool,
    pub terminating: bool,
    /// Whether it is sure to have its blocks.
    pub served: bool,
    claims: Vec<Claim>,
}

/// A block of this size that a node may hold, somewhere in this range.
#[derive(Clone, Copy, PartialEq)]
struct Claim {
    within: Cidr,
    host_bits: u8,
}

impl Claim {
    fn exactly(block: Cidr) -> Self {
        Self { within: block, host_bits: block.host_bits() }
    }

    /// The most blocks of this size that it can take from this range.
    fn cost(self, range: Cidr, host_bits: u8) -> u128 {
        u128::from(self.within.overlaps(range)) << self.host_bits.saturating_sub(host_bits)
    }
}

impl Member {
    pub fn may_wait(&self) -> bool {
        !self.served && !self.terminating
    }
}

impl PlannedNodes {
    pub fn add(&mut self, node: &Node) {
        let Node { name, zone, finalizer, ref preset } = *node;
        let claims = preset.iter().copied().map(Claim::exactly).collect();
        self.members.insert(name, Member { zone, finalizer, terminating: false, served: !preset.is_empty(), claims });
    }

    /// Changes a node, which goes if it is then terminating and has no finalizer.
    pub fn change(&mut self, name: Name, change: impl FnOnce(&mut Member)) {
        let Some(member) = self.members.get_mut(&name) else { return };
        change(member);
        if member.terminating && !member.finalizer {
            self.departed.append(&mut member.claims);
            self.members.remove(&name);
        }
    }

    /// Notes that nodes without blocks may now be served from these pools.
    pub fn offer(&mut self, pools: &[Pool]) {
        for member in self.members.values_mut().filter(|member| !member.served) {
            for pool in pools.iter().filter(|pool| selects(pool, member.zone)) {
                let claims =
                    pool.ranges().map(|within| Claim { within, host_bits: pool.host_bits_in(within.family()) });
                let new: Vec<Claim> = claims.filter(|claim| !member.claims.contains(claim)).collect();
                member.claims.extend(new);
            }
        }
    }

    /// Notes that no node waits where there is room.
    pub fn settle(&mut self, pools: &[Pool]) {
        let names: Vec<Name> = self.members.keys().copied().filter(|&name| self.has_room(name, pools)).collect();
        names.into_iter().for_each(|name| self.change(name, |member| member.served |= !member.terminating));
    }

    pub fn forget_departed(&mut self) {
        self.departed.clear();
    }

    /// Whether a pool has room for this node, even if the others' blocks lie as badly as they can.
    pub fn has_room(&self, name: Name, pools: &[Pool]) -> bool {
        let has_spare = |range: Cidr, host_bits: u8| {
            let cost = |claim: &Claim| claim.cost(range, host_bits);
            let others = self.members.iter().filter(|(other, _)| **other != name);
            let held: u128 = others.filter_map(|(_, other)| other.claims.iter().map(cost).max()).sum();
            let reserved: u128 = self.reserved.iter().map(|&range| cost(&Claim::exactly(range))).sum();
            held + reserved < 1 << (range.host_bits() - host_bits)
        };
        let mut open = pools.iter().filter(|pool| self.members.get(&name).is_some_and(|it| selects(pool, it.zone)));
        open.any(|pool| pool.ranges().all(|range| has_spare(range, pool.host_bits_in(range.family()))))
    }

    /// Whether nobody can be holding any of this block, nor be about to.
    pub fn is_free(&self, block: Cidr) -> bool {
        let claimed = self.claims().chain(&self.departed).map(|claim| claim.within);
        claimed.chain(self.reserved.iter().copied()).all(|range| !range.overlaps(block))
    }

    /// Whether a node may hold a block outside all these pools.
    pub fn may_stray(&self, pools: &[Pool]) -> bool {
        self.claims().any(|claim| !pools.iter().flat_map(Pool::ranges).any(|range| range.contains(claim.within)))
    }

    fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.members.values().flat_map(|member| &member.claims)
    }
}
