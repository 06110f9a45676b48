//! Expectations that follow from the model of capacity, and not from a count in the scenario.

use std::time::Duration;

use tokio::time::timeout;

use super::expect::LARGEST_FILL;
use crate::capacity::Taken;
use crate::cidr::Cidr;
use crate::duration::Period;
use crate::runner::observer::View;
use crate::runner::{Played, Stage, Stop};
use crate::scenario::{AddNodes, FILL_PREFIX, Fill};

impl Stage {
    /// Waits until none of these nodes is left waiting while a pool has room for it.
    pub(super) async fn await_served_if_room(&mut self, names: &[String]) -> Played {
        let _ = timeout(self.rig.patience, self.observer.until(|view| self.neglect(view, names).is_none())).await;
        if let Some(neglect) = self.observer.read(|view| self.neglect(view, names)) {
            return Err(Stop::Unmet(format!("after {}, {neglect}", Period(self.rig.patience))));
        }
        // This waits for nothing, but notes how fast the target was.
        self.await_served(&self.with_blocks(names)).await
    }

    /// Adds one node at a time, since each block that the target picks can change how many more fit.
    pub(super) async fn fill_room(&mut self, fill: &Fill) -> Played {
        self.await_served_if_room(&self.roster.select(None).unwrap_or_default()).await?;
        let in_force = || self.offers.pools().iter().map(|pool| pool.name.clone()).collect();
        let from = if fill.from.0.is_empty() { in_force() } else { fill.from.0.clone() };
        for _ in 0..LARGEST_FILL {
            let before = self.deliveries("nodes");
            let next = self.add_nodes(&AddNodes::numbered(FILL_PREFIX, 1, fill.labels.clone())).await?;
            self.await_served_if_room(&next).await?;
            if self.with_blocks(&next).is_empty() {
                self.await_deliveries(&before).await;
                // A block that comes now, with no room for it, breaks an invariant.
                if self.any_served_after_quiet(&next, Duration::ZERO).await?.is_none() {
                    return self.delete_nodes(&next).await;
                }
            }
            self.check_blocks(&next, &from, None)?;
        }
        Err(Stop::Doubt(format!("the pool was not full after {LARGEST_FILL} nodes")))
    }

    fn with_blocks(&self, names: &[String]) -> Vec<String> {
        self.observer.read(|view| names.iter().filter(|name| !view.blocks(name).is_empty()).cloned().collect())
    }

    /// Describes a node that waits though there is room for it, if one does.
    fn neglect(&self, view: &View, names: &[String]) -> Option<String> {
        let held = view.nodes.values().flat_map(|seen| &seen.state.blocks).filter_map(|text| Cidr::lenient(text));
        let taken: Taken = held.map(|block| block.cidr).chain(self.offers.reserved()).collect();
        let mut with_room = self.offers.pools().iter().filter_map(|pool| Some((pool, taken.room_in(pool)?)));
        with_room.find_map(|(pool, free)| {
            let waits = |name: &&String| {
                view.blocks(name).is_empty() && self.roster.get(name).is_some_and(|it| pool.selects(name, &it.labels))
            };
            let name = names.iter().find(waits)?;
            let free = free.iter().map(Cidr::to_string).collect::<Vec<_>>().join(" and ");
            Some(format!("node {name} has no block, though pool {pool} has {free} free"))
        })
    }
}
