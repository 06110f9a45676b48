//! A borrowed cluster has other controllers and other nodes, and the target is not to blame for what they do.

use std::collections::HashSet;

use crate::model::history::Event;

#[derive(Default)]
pub(super) struct Bystanders {
    /// The names of the scenario's nodes.
    ours: HashSet<String>,
    /// The UIDs of the others.
    theirs: HashSet<String>,
    /// How the others have changed the room in the pools.
    change: Option<String>,
}

impl Bystanders {
    /// Tells why the target cannot be blamed for this event, if it is an unmet expectation.
    pub fn observe(&mut self, event: &Event) -> Option<String> {
        match event {
            Event::CreatingNode { name, .. } => _ = self.ours.insert(name.clone()),
            Event::PoolAdded(_) => self.change = None,
            Event::Node(node) if !self.ours.contains(&node.name) && self.theirs.insert(node.uid.clone()) => {
                self.change = Some(format!("node {} joined the cluster", node.name));
            }
            Event::NodeGone { uid, name } if self.theirs.remove(uid) => {
                self.change = Some(format!("node {name} left the cluster"));
            }
            Event::Unmet { message } => {
                return self.change.as_ref().map(|change| format!("{message}, but {change} meanwhile"));
            }
            _ => {}
        }
        None
    }
}
