//! Whether an expectation was unmet because no allocator could have met it. In any doubt, the target is at fault.

use super::Step;
use super::objects::ObjectStep;
use super::room::neglect;
use crate::model::cidr::Cidr;
use crate::runner::observer::View;
use crate::runner::{Played, ScenarioRun, Stop};

/// Some of these nodes wait in vain. That is the scenario's fault if no pool has room for them.
pub(super) fn blame_for_waiting(run: &ScenarioRun, names: &[String]) -> Played {
    run.observer.read(|view| {
        // Blocks that the target gave wrongly, or keeps on a deleted node, may be what takes the room.
        let is_rightly_held = |name: &String| {
            let blocks = blocks_of(view, name);
            let is_from_a_pool = || run.pool_state.ever_offered().any(|pool| pool.yields_exactly(&blocks));
            blocks.is_empty() || !run.pace.came_bare(name) || (run.expected.get(name).is_some() && is_from_a_pool())
        };
        let waiting = names.iter().find(|name| view.nodes.contains_key(*name) && view.blocks(name).is_empty());
        match waiting.filter(|_| view.nodes.keys().all(is_rightly_held) && neglect(run, view, names).is_none()) {
            Some(name) => Err(Stop::Mistake(format!("no pool that selects node {name} has a free block for it"))),
            None => Ok(()),
        }
    })
}

/// These nodes were to stay unserved, as were the `others`. That is the scenario's fault if their blocks were free.
pub(super) fn blame_for_serving(run: &ScenarioRun, served: &[String], others: &[String]) -> Played {
    run.observer.read(|view| {
        // One that has taken a reserved block has left another free.
        let held: Vec<Cidr> =
            view.nodes.keys().filter(|it| run.pace.came_bare(it)).flat_map(|it| blocks_of(view, it)).collect();
        let is_reserved = run.pool_state.reserved().any(|range| held.iter().any(|block| block.overlaps(range)));
        let had_room = |name: &String| {
            let (blocks, node) = (blocks_of(view, name), run.expected.get(name)?);
            let mut pools = run.pool_state.pools().iter();
            pools.find(|pool| !is_reserved && pool.selects(name, &node.labels) && pool.yields_exactly(&blocks))
        };
        // A block that looks free may have been due to a node that waits, or be on its way to one.
        let has_rival = view.nodes.keys().any(|name| view.blocks(name).is_empty() && !others.contains(name));
        // A patch may have told the target to hold back, in a way that only the target knows.
        let has_patch = run.scenario.steps.iter().any(|it| matches!(it.step, Step::Objects(ObjectStep::Patch(_))));
        let is_sure = !has_rival && !has_patch && !run.proxy.read(|state| state.is_faulty());
        match served.iter().map(had_room).collect::<Option<Vec<_>>>().as_deref() {
            Some([pool, ..]) if is_sure => {
                Err(Stop::Mistake(format!("node {} was to stay unserved, but pool {pool} had room for it", served[0])))
            }
            _ => Ok(()),
        }
    })
}

fn blocks_of(view: &View, name: &str) -> Vec<Cidr> {
    view.blocks(name).iter().filter_map(|text| Cidr::lenient(text)).map(|block| block.cidr).collect()
}
