//! The world that planned steps will make, before any cluster runs. The blocks that a target will pick are unknown, so
//! it tells only what holds whichever they are.

use std::collections::HashMap;

use super::{Moment, Node, World};
use crate::model::cidr::Cidr;
use crate::model::history::{Event, NodeState, Record};
use crate::model::pool::Pool;

#[derive(Clone, Default)]
pub(crate) struct Forecast {
    pub world: World,
    /// Of each node that the target is sure to have served, what it can have got.
    served: HashMap<Moment, Vec<PossibleBlock>>,
}

/// A block of this size, somewhere in this range.
#[derive(Clone, Copy)]
pub(crate) struct PossibleBlock {
    pub within: Cidr,
    host_bits: u8,
}

impl PossibleBlock {
    fn exactly(block: Cidr) -> Self {
        Self { within: block, host_bits: block.host_bits() }
    }

    /// The most blocks of this size that it can take from this range.
    fn cost(&self, range: Cidr, host_bits: u8) -> u128 {
        if self.within.overlaps(range) { two_to_the(self.host_bits.saturating_sub(host_bits)) } else { 0 }
    }
}

fn two_to_the(bits: u8) -> u128 {
    1_u128.checked_shl(bits.into()).unwrap_or(u128::MAX)
}

impl Forecast {
    /// Takes in what a step will ask for, and what the cluster will then show.
    pub fn plan(&mut self, event: Event) {
        let record = Record { micros: 0, event };
        self.world.apply(&record);
        let event = match record.event {
            Event::CreatingNode { name, labels, finalizers, blocks } => {
                let uid = self.world.moment.to_string();
                Event::Node(NodeState { uid, name, labels, finalizers, blocks, ..NodeState::default() })
            }
            Event::UpdatingNode { name, .. } | Event::DeletingNode { name } | Event::FinalizingNode { name } => {
                match self.world.nodes.get(&name) {
                    Some(node) if node.is_let_go() => Event::NodeGone { uid: node.state.uid.clone(), name },
                    Some(Node { state, asked, .. }) => Event::Node(NodeState {
                        labels: asked.labels.clone(),
                        blocks: asked.presets.clone(),
                        ..state.clone()
                    }),
                    None => return,
                }
            }
            _ => Event::Settled,
        };
        self.world.apply(&Record { micros: 0, event });
    }

    pub fn remove_all_pools(&mut self) {
        for name in Vec::from_iter(self.world.pools.in_force().map(|pool| pool.name.clone())) {
            self.plan(Event::PoolRemoved { name });
        }
    }

    /// Notes that no node waits where there is room for it.
    pub fn serve_where_room(&mut self) {
        let nodes = self.world.nodes.all().filter(|node| self.may_wait(node) && self.has_room_for(node));
        self.served.extend(Vec::from_iter(nodes.map(|node| (node.id, self.possible_blocks(node)))));
    }

    pub fn is_served(&self, node: &Node) -> bool {
        node.is_served() || self.served.contains_key(&node.id)
    }

    pub fn may_wait(&self, node: &Node) -> bool {
        !self.is_served(node) && !node.asked.deletion
    }

    /// Its preset blocks, or else one from any pool that could have served it so far.
    pub fn possible_blocks(&self, node: &Node) -> Vec<PossibleBlock> {
        if node.is_served() {
            return node.blocks().map(PossibleBlock::exactly).collect();
        }
        self.served.get(&node.id).cloned().unwrap_or_else(|| {
            let pools = self.world.pools.in_force_since(node.id).filter(|pool| node.was_selected_by(pool));
            let block_of =
                |pool: &Pool, within: Cidr| PossibleBlock { within, host_bits: pool.host_bits_in(within.family()) };
            pools.flat_map(|pool| pool.ranges().map(move |range| block_of(pool, range))).collect()
        })
    }

    /// How many more nodes a pool is sure to have room for, even if the blocks of these lie as badly as they can.
    pub fn room_in(&self, pool: &Pool, counts: impl Fn(&Node) -> bool) -> u128 {
        let held = self.world.nodes.all().filter(|node| counts(node)).map(|node| self.possible_blocks(node));
        let taken = Vec::from_iter(held.chain(self.world.pools.reserved().map(|it| vec![PossibleBlock::exactly(it)])));
        let room = |range: Cidr| {
            let host_bits = pool.host_bits_in(range.family());
            let costs = taken.iter().filter_map(|blocks| blocks.iter().map(|it| it.cost(range, host_bits)).max());
            costs.fold(two_to_the(range.host_bits() - host_bits), u128::saturating_sub)
        };
        pool.ranges().map(room).min().unwrap_or(0)
    }

    pub fn has_room_for(&self, node: &Node) -> bool {
        let mut pools = self.world.pools.in_force().filter(|pool| pool.selects(&node.state.name, &node.state.labels));
        pools.any(|pool| self.room_in(pool, |other| other.id != node.id) > 0)
    }
}
