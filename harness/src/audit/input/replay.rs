//! Plays the events of `kubectl get --watch --output-watch-events`, and remembers overlaps that ended before they do.

use std::collections::HashMap;

use crate::audit::inventory::{Inventory, KindId, PastOverlap, Record};
use crate::model::cidr_index::CidrIndex;

#[derive(Default)]
pub(super) struct Replay {
    /// The blocks that events have shown, each with its place in `nodes`.
    blocks: CidrIndex,
    nodes: Vec<Box<str>>,
    places: HashMap<Box<str>, usize>,
}

impl Replay {
    pub fn apply(
        &mut self,
        inventory: &mut Inventory,
        kind_id: KindId,
        name: Box<str>,
        record: Record,
        is_deleted: bool,
    ) {
        if let Some(node) = record.node() {
            let number = *self.places.entry(name.clone()).or_insert_with(|| {
                self.nodes.push(name.clone());
                self.nodes.len() - 1
            });
            let before = inventory.get(kind_id, &name).and_then(Record::node);
            before.iter().flat_map(|it| &it.blocks).for_each(|&block| self.blocks.remove(block, number));
            for &block in &node.blocks {
                if !is_deleted {
                    self.blocks.insert(block, number);
                } else if let Some((other_block, other)) = self.blocks.overlapping(block).next() {
                    let other = self.nodes[other].to_string();
                    inventory
                        .past_overlaps
                        .push(PastOverlap { deleted: (name.to_string(), block), other: (other, other_block) });
                }
            }
        }
        if is_deleted {
            inventory.remove(kind_id, &name);
        } else {
            inventory.put(kind_id, name, record);
        }
    }
}
