//! Pools, and the settings of kube-controller-manager's allocator.

use std::collections::BTreeSet;

use super::plugins::Allocator;
use super::statement::Authority;
use crate::model::cidr::{Cidr, Family};
use crate::model::selector::{Labels, Term};

pub(super) const OPEN_SHIFT_POOL: &str = "OpenShift's clusterNetwork";

#[derive(Clone, PartialEq)]
pub(super) struct Manager {
    pub source: String,
    pub authority: Authority,
    pub allocates: bool,
    pub ranges: Vec<Cidr>,
    pub mask: Option<u8>,
    pub mask_ipv4: Option<u8>,
    pub mask_ipv6: Option<u8>,
    pub services: Vec<Cidr>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Pool {
    pub name: String,
    pub allocator: Allocator,
    /// A node gets a block of each family that they have.
    pub ranges: Vec<Range>,
    pub selector: Vec<Term>,
    /// It serves no more nodes.
    pub closed: bool,
    /// It is an object of its own, so its nodes may be older than it is.
    pub is_object: bool,
    /// The first and last address of each part in which other things than pods may live.
    pub excluded: Vec<(Cidr, Cidr)>,
    /// How many addresses of a family are free, by the allocator's own count.
    pub free: Vec<(Family, u128)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Range {
    pub cidr: Cidr,
    /// The prefix length of a block.
    pub mask: u8,
    pub mask_source: MaskSource,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum MaskSource {
    Stated,
    Default,
    /// It is that of most blocks.
    Guessed,
}

impl Manager {
    pub fn ranges_with_masks(&self) -> Vec<Range> {
        let mask = |cidr: Cidr| if cidr.family() == Family::Ipv4 { self.mask_ipv4 } else { self.mask_ipv6 };
        self.ranges
            .iter()
            .map(|&cidr| Range::new(cidr, mask(cidr).or(self.mask.filter(|_| self.ranges.len() == 1))))
            .collect()
    }
}

impl Pool {
    /// An open pool for all nodes.
    pub fn new(name: impl Into<String>, allocator: Allocator, ranges: Vec<Range>) -> Self {
        let (selector, excluded, free) = Default::default();
        Self { name: name.into(), allocator, ranges, selector, closed: false, is_object: false, excluded, free }
    }

    pub fn selects(&self, node: &str, labels: &Labels) -> bool {
        self.selector.is_empty() || self.selector.iter().any(|term| term.matches(node, labels))
    }

    pub fn excludes(&self, address: Cidr) -> bool {
        self.excluded.iter().any(|&(first, last)| (first..=last).contains(&address))
    }

    pub fn cidrs(&self) -> impl Iterator<Item = Cidr> {
        self.ranges.iter().map(|range| range.cidr)
    }

    pub fn families(&self) -> BTreeSet<Family> {
        self.cidrs().map(Cidr::family).collect()
    }
}

impl Range {
    /// Without a mask, blocks have kube-controller-manager's default size.
    pub fn new(cidr: Cidr, mask: Option<u8>) -> Self {
        let default = if cidr.family() == Family::Ipv4 { 24 } else { 64 };
        let mask_source = if mask.is_some() { MaskSource::Stated } else { MaskSource::Default };
        Self { cidr, mask: mask.unwrap_or(default), mask_source }
    }

    pub fn holds_a_block(self) -> bool {
        (self.cidr.prefix()..=self.cidr.family().bits()).contains(&self.mask)
    }
}
