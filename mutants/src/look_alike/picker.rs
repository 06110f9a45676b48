//! Chooses free blocks, or wrong ones if a fault is on.

use std::collections::HashSet;

use clap::ValueEnum;
use ipnet::IpNet;
use kube::ResourceExt;
use serde_json::Value;

use crate::api::Listed;

/// A range, and the prefix length of its blocks.
pub type Range = (IpNet, u8);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Fault {
    /// Treats the blocks of a terminating node as free.
    Overlaps,
    /// Never frees a block.
    Leaks,
    /// Frees a deleted node's block but keeps its claim, which a recreated node then inherits.
    LeavesClaims,
    /// Writes JSON that is cut short.
    Garbles,
    /// An agent exits with an error.
    Crashes,
}

pub struct Picker {
    pub fault: Option<Fault>,
    keeps_ends: bool,
    taken: HashSet<IpNet>,
    /// The nodes whose blocks do not count.
    ignored_nodes: HashSet<String>,
}

impl Picker {
    pub fn new(fault: Option<Fault>, keeps_ends: bool) -> Self {
        Self { fault, keeps_ends, taken: HashSet::new(), ignored_nodes: HashSet::new() }
    }

    /// Clears the held blocks, before `note` records them again.
    pub fn begin(&mut self, nodes: Option<&Listed>) {
        if self.fault != Some(Fault::Leaks) {
            self.taken.clear();
        }
        let nodes = nodes.iter().flat_map(|nodes| &nodes.items).filter(|_| self.fault == Some(Fault::Overlaps));
        self.ignored_nodes =
            nodes.filter(|it| it.metadata.deletion_timestamp.is_some()).map(|it| it.name_any()).collect();
    }

    pub fn note<'a>(&mut self, node: &str, blocks: impl IntoIterator<Item = &'a Value>) {
        if !self.ignored_nodes.contains(node) {
            self.taken.extend(blocks.into_iter().filter_map(parse));
        }
    }

    /// A block from each range, or none at all.
    pub fn pick(&mut self, ranges: &[Range]) -> Option<Vec<String>> {
        let is_free = |block: &IpNet| !self.taken.iter().any(|taken| taken.contains(block) || block.contains(taken));
        let first_free = |(whole, length): &Range| {
            let is_end = |block: &IpNet| block.network() == whole.network() || block.broadcast() == whole.broadcast();
            whole.subnets(*length).ok()?.filter(|block| !(self.keeps_ends && is_end(block))).find(is_free)
        };
        let blocks: Vec<IpNet> = ranges.iter().map(first_free).collect::<Option<_>>()?;
        self.taken.extend(&blocks);
        Some(blocks.iter().map(IpNet::to_string).collect())
    }
}

pub fn parse(cidr: &Value) -> Option<IpNet> {
    cidr.as_str()?.parse().ok().map(|block: IpNet| block.trunc())
}

pub fn range(cidr: &Value, length: &Value) -> Option<Range> {
    Some((parse(cidr)?, length.as_u64()?.try_into().ok()?))
}
