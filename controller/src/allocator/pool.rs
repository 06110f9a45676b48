//! A pool's selector, block sizes and rank.

use std::cmp::Reverse;
use std::sync::Arc;

use ipnet::IpNet;

use super::cidr::parse_cidr;
use super::selector::{InvalidSelector, Labels, Term};
use crate::crd::ClusterCidrSpec;

/// A valid ClusterCIDR spec.
#[derive(Debug, PartialEq)]
pub(crate) struct Pool {
    pub(super) name: Arc<str>,
    /// One or two, IPv4 first.
    pub(super) ranges: Vec<Range>,
    /// One of these must match.
    pub(super) terms: Vec<Term>,
}

/// One family of a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Range {
    pub(super) cidr: IpNet,
    pub(super) block_len: u8,
}

/// Why a stored ClusterCIDR cannot be used.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum InvalidPool {
    #[error("its spec cannot be read: {0}")]
    Unreadable(String),
    #[error("it has neither an ipv4 nor an ipv6 range")]
    NoRange,
    #[error("{text:?} is not an {family} CIDR")]
    Range { family: &'static str, text: String },
    #[error("blocks of {host_bits} host bits do not fit in {cidr}")]
    HostBits { host_bits: i32, cidr: IpNet },
    #[error(transparent)]
    Selector(#[from] InvalidSelector),
}

impl Pool {
    pub(crate) fn new(name: &str, spec: &ClusterCidrSpec) -> Result<Self, InvalidPool> {
        let ipv6_host_bits = spec.per_node_host_bits_ipv6.unwrap_or(spec.per_node_host_bits);
        let families = [("IPv4", 32, &spec.ipv4, spec.per_node_host_bits), ("IPv6", 128, &spec.ipv6, ipv6_host_bits)];
        let mut ranges = Vec::new();
        for (family, address_len, text, host_bits) in families {
            if !text.is_empty() {
                let cidr = parse_cidr(text).filter(|cidr| cidr.max_prefix_len() == address_len);
                let cidr = cidr.ok_or_else(|| InvalidPool::Range { family, text: text.clone() })?;
                ranges.push(Range::new(cidr, host_bits)?);
            }
        }
        if ranges.is_empty() {
            return Err(InvalidPool::NoRange);
        }

        let written = spec.node_selector.as_ref().map_or(&[][..], |selector| &selector.node_selector_terms);
        let mut terms = written.iter().map(Term::new).collect::<Result<Vec<_>, _>>()?;
        // As in the scheduler, an empty term matches no node. No term at all means every node.
        terms.retain(|term| term.requirements() > 0);
        if written.is_empty() {
            terms.push(Term::default());
        }
        Ok(Self { name: name.into(), ranges, terms })
    }

    /// The number of requirements in the best term that a node matches. `None` if the pool does not select it.
    pub(super) fn requirements_met(&self, name: &str, labels: &Labels) -> Option<usize> {
        self.terms.iter().filter(|term| term.matches(name, labels)).map(Term::requirements).max()
    }

    /// Whether `block` lies in this pool and has its size.
    pub(super) fn fits(&self, block: IpNet) -> bool {
        self.ranges.iter().any(|range| range.block_len == block.prefix_len() && range.cidr.contains(&block))
    }

    /// KEP-2593's order for a node that matches `term`; the lowest comes first. Range and name only break ties.
    pub(super) fn rank(&self, term: &Term) -> impl Ord + use<> {
        let fewest_blocks = self.ranges.iter().map(|range| range.index_bits()).min();
        let first = self.ranges[0];
        (Reverse(term.requirements()), fewest_blocks, first.host_bits(), first.cidr, self.name.clone())
    }
}

impl Range {
    fn new(cidr: IpNet, host_bits: i32) -> Result<Self, InvalidPool> {
        u8::try_from(host_bits)
            .ok()
            .and_then(|host_bits| cidr.max_prefix_len().checked_sub(host_bits))
            .filter(|&block_len| block_len >= cidr.prefix_len())
            .map(|block_len| Self { cidr, block_len })
            .ok_or(InvalidPool::HostBits { host_bits, cidr })
    }

    /// log2 of the number of blocks in the range.
    pub(super) fn index_bits(self) -> u8 {
        self.block_len - self.cidr.prefix_len()
    }

    fn host_bits(self) -> u8 {
        self.cidr.max_prefix_len() - self.block_len
    }
}
