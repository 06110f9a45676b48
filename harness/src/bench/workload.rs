//! The workload that every target in a run gets.

use std::ops::Range;

use clap::Args;
use clap::builder::RangedI64ValueParser;
use serde::Serialize;

use crate::model::cidr::{Cidr, Family};
use crate::model::error::{Error, Result};
use crate::model::pool::Pool;
use crate::model::selector::{Labels, Term};
use crate::spec::scenario::steps::{AddNodes, NodeStep, Step};
use crate::spec::target::{Feature, TargetFile};

const POOL_LABEL: &str = "ipamcheck/pool";
/// The host bits of the range that pools are cut from: 10.128.0.0/9, or fd00:60::/105.
const SPACE_BITS: u32 = 23;
const DEFAULT_HOST_BITS: u32 = 8;
/// An allocator may refuse smaller blocks.
const MIN_HOST_BITS: u32 = 4;

#[derive(Args, Clone, Copy, Debug, Serialize)]
pub(crate) struct Workload {
    /// Nodes that wait when the target starts
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = Count::from(1..=200_000))]
    pub nodes: usize,
    /// Spread the nodes over this many pools, by label if the target supports selectors
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = Count::from(1..=10_000))]
    pub pools: usize,
    /// Give each node the labels and the 10 KB of status that a kubelet would
    #[arg(long)]
    pub realistic: bool,
    /// Let the target serve one node and stop before the nodes come, so that its start is not its first
    #[arg(long)]
    pub restarted: bool,
    /// Also fill the pools, and time how long a freed block takes to reach a waiting node
    #[arg(long)]
    pub freed: bool,
    /// How many new nodes, and freed blocks, to time one by one
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = Count::from(0..=10_000))]
    pub samples: usize,
}

type Count = RangedI64ValueParser<usize>;

/// The pools of a workload, in a form that one target can take.
pub(crate) struct Layout {
    pub pools: Vec<Pool>,
    pub blocks_per_pool: usize,
}

impl Workload {
    /// Fails if this target cannot be given the workload.
    pub fn layout(&self, target: &TargetFile) -> Result<Layout> {
        if self.pools > 1 && !target.features.contains(&Feature::MultiplePools) {
            let message = format!("target `{}` lacks the feature `multiplePools`", target.name);
            return Err(Error::usage(message).help("leave --pools out"));
        }
        let family = if target.families.contains(&Family::Ipv4) { Family::Ipv4 } else { Family::Ipv6 };
        Layout::new(self, family, self.pools > 1 && target.features.contains(&Feature::Selectors))
    }
}

impl Layout {
    fn new(workload: &Workload, family: Family, has_selectors: bool) -> Result<Self> {
        let blocks_per_pool = (workload.nodes + workload.samples).div_ceil(workload.pools).next_power_of_two();
        let index_bits = blocks_per_pool.ilog2();
        let room = SPACE_BITS.saturating_sub(index_bits + workload.pools.next_power_of_two().ilog2());
        if room < MIN_HOST_BITS {
            return Err(Error::usage("that many nodes and pools do not fit in a /9").help("lower --nodes or --pools"));
        }
        let host_bits = room.min(DEFAULT_HOST_BITS);
        let space: u128 = if family == Family::Ipv4 { 0x0a80_0000 } else { 0xfd00_0060 << 96 };
        let pool = |number: usize| {
            let bits = index_bits + host_bits;
            let range = Cidr::around(family, space + ((number as u128) << bits), family.bits() - bits as u8);
            let selector = has_selectors.then(|| vec![Term::requiring(&label(number))]);
            Pool { selector, ..plain_pool(format!("pool-{number}"), range, host_bits as u8) }
        };
        Ok(Self { pools: (0..workload.pools).map(pool).collect(), blocks_per_pool })
    }

    pub fn capacity(&self) -> usize {
        self.pools.len() * self.blocks_per_pool
    }

    /// The steps that add these nodes, after all earlier ones. Nodes count from 0, and are dealt to the pools in turn.
    pub fn steps_adding(&self, nodes: Range<usize>) -> impl Iterator<Item = Step> {
        let (pools, end) = (self.pools.len(), nodes.end);
        nodes.take(pools).map(move |first| {
            let count = (end - first).div_ceil(pools);
            let add = AddNodes::numbered(&format!("node-{}", first % pools), count, self.labels_of(first));
            // The workload decides how much a node holds.
            Step::Nodes(NodeStep::AddNodes(AddNodes { bare: true, ..add }))
        })
    }

    /// The step that adds a node beside the numbered ones, and its name.
    pub fn earlier_node(&self) -> (Step, String) {
        let add = AddNodes { bare: true, ..AddNodes::numbered("earlier", 1, self.labels_of(0)) };
        (Step::Nodes(NodeStep::AddNodes(add)), "earlier-1".into())
    }

    pub fn name_of(&self, node: usize) -> String {
        format!("node-{}-{}", node % self.pools.len(), node / self.pools.len() + 1)
    }

    /// Even where no pool selects by them: the API server keeps no `managedFields` for a node with no field at all, and
    /// writing to such a node costs it far less than to any real one.
    fn labels_of(&self, node: usize) -> Labels {
        label(node % self.pools.len())
    }

    /// A valid block for this node, unique among all nodes.
    pub fn block_of(&self, node: usize) -> Option<Cidr> {
        let (pool, index) = (&self.pools[node % self.pools.len()], node / self.pools.len());
        let range = pool.ranges().next()?;
        let first = range.first() + ((index as u128) << pool.host_bits);
        Some(Cidr::around(range.family(), first, range.family().bits() - pool.host_bits))
    }
}

pub(super) fn plain_pool(name: String, range: Cidr, host_bits: u8) -> Pool {
    let [ipv4, ipv6] = [Family::Ipv4, Family::Ipv6].map(|family| (range.family() == family).then_some(range));
    Pool { name, ipv4, ipv6, host_bits, ..Pool::default() }
}

fn label(pool: usize) -> Labels {
    Labels::from([(POOL_LABEL.into(), pool.to_string())])
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use rstest::rstest;

    use super::*;

    fn workload(nodes: usize, pools: usize) -> Workload {
        Workload { nodes, pools, realistic: false, restarted: false, samples: 10, freed: false }
    }

    #[rstest]
    fn every_node_has_a_block_of_its_own_in_the_one_pool_that_selects_it(
        #[values((1, 1), (100, 7), (5, 40))] size: (usize, usize),
        #[values(Family::Ipv4, Family::Ipv6)] family: Family,
    ) {
        let layout = Layout::new(&workload(size.0, size.1), family, true).unwrap();
        assert!(layout.capacity() >= size.0 + 10);
        let mut blocks = BTreeSet::new();
        for node in 0..layout.capacity() {
            let block = layout.block_of(node).unwrap();
            let selecting = Vec::from_iter(layout.pools.iter().filter(|it| it.selects("", &layout.labels_of(node))));
            assert!(matches!(selecting[..], [pool] if pool.yields(block)) && blocks.insert(block));
        }
    }

    #[test]
    fn blocks_shrink_until_the_nodes_fit() {
        let first_pool =
            |nodes| Layout::new(&workload(nodes, 1), Family::Ipv4, false).map(|it| it.pools[0].to_string());
        assert_eq!(first_pool(5000).unwrap(), "pool-0 (10.128.0.0/11 in /24s)");
        assert_eq!(first_pool(50_000).unwrap(), "pool-0 (10.128.0.0/9 in /25s)");
        assert!(first_pool(600_000).is_err());
    }
}
