//! A borrowed cluster has other controllers and other nodes, and the target is not to blame for what they do.

use crate::model::history::Event;
use crate::model::world::{NodeChange, World};

/// How a record changes the room in the pools, if it is about another's node.
pub(super) fn interference(event: &Event, change: Option<&NodeChange>, world: &World) -> Option<String> {
    match (event, change?) {
        (Event::Node(node), NodeChange { is_new: true, .. }) if !world.nodes.get(&node.name)?.is_ours => {
            Some(format!("node {} joined the cluster", node.name))
        }
        (_, NodeChange { gone: Some(node), .. }) if !node.is_ours => {
            Some(format!("node {} left the cluster", node.state.name))
        }
        _ => None,
    }
}
