//! Expectations that follow from the model of capacity, and not from a count in the scenario.

use std::time::Duration;

use tokio::time::timeout;

use super::expect::{
    FILL_PREFIX, Fill, LARGEST_FILL, NodeCondition, any_served_after_quiet, await_served, check_blocks,
};
use super::nodes::{AddNodes, add_nodes, delete_nodes};
use crate::model::capacity::Taken;
use crate::model::cidr::Cidr;
use crate::model::duration::Period;
use crate::model::pool::Pool;
use crate::runner::observer::View;
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::target::Feature;

/// Whether the counts in a scenario do not hold for this target, since it takes more than a block for each node.
pub(super) fn has_own_capacity(run: &ScenarioRun) -> bool {
    let features = [Feature::SeveralBlocks, Feature::KeepsFirstBlock, Feature::KeepsLastBlock];
    features.into_iter().any(|feature| run.config.target.file.has(feature))
}

/// Of the nodes that a step names, those of which such a target can be expected the same.
pub(super) async fn those_it_holds_for(
    run: &mut ScenarioRun,
    names: Vec<String>,
    is: NodeCondition,
) -> Played<Vec<String>> {
    if is == NodeCondition::Served {
        await_served_if_room(run, &names).await?;
    }
    run.catch_up().await?;
    let holds = |view: &View, name: &String| match is {
        NodeCondition::Served => !view.blocks(name).is_empty(),
        NodeCondition::ServedIfRoom => true,
        NodeCondition::Unchanged => view.served_at(name).is_some(),
        NodeCondition::Unserved => {
            view.blocks(name).is_empty() && neglect(run, view, std::slice::from_ref(name)).is_none()
        }
    };
    Ok(run.observer.read(|view| names.into_iter().filter(|name| holds(view, name)).collect()))
}

/// Waits until none of these nodes is left waiting while a pool has room for it.
pub(super) async fn await_served_if_room(run: &mut ScenarioRun, names: &[String]) -> Played {
    let _ = timeout(run.config.patience, run.observer.until(|view| neglect(run, view, names).is_none())).await;
    if let Some(neglect) = run.observer.read(|view| neglect(run, view, names)) {
        return Err(Stop::Unmet(format!("after {}, {neglect}", Period(run.config.patience))));
    }
    // This waits for nothing, but notes how fast the target was.
    await_served(run, &with_blocks(run, names)).await
}

/// Adds one node at a time, since each block that the target picks can change how many more fit.
pub(super) async fn fill_room(run: &mut ScenarioRun, fill: &Fill) -> Played {
    // Later steps may name the nodes that the scenario counts on.
    let mut counted = Vec::new();
    if let Some(count) = fill.served {
        counted = add_nodes(run, &AddNodes::numbered(FILL_PREFIX, count, fill.labels.clone())).await?;
    }
    let prefix = if fill.served.is_some() { "extra" } else { FILL_PREFIX };
    await_served_if_room(run, &run.expected.select(None).unwrap_or_default()).await?;
    let in_force = || run.pool_state.pools().iter().map(|pool| pool.name.clone()).collect();
    let from = if fill.from.0.is_empty() { in_force() } else { fill.from.0.clone() };
    check_blocks(run, &with_blocks(run, &counted), &from, None)?;
    for _ in 0..LARGEST_FILL {
        let before = run.deliveries("nodes");
        let next = add_nodes(run, &AddNodes::numbered(prefix, 1, fill.labels.clone())).await?;
        await_served_if_room(run, &next).await?;
        if with_blocks(run, &next).is_empty() {
            run.await_deliveries(&before).await;
            // A block that comes now, with no room for it, breaks an invariant.
            if any_served_after_quiet(run, &next, Duration::ZERO).await?.is_none() {
                return delete_nodes(run, &next).await;
            }
        }
        check_blocks(run, &next, &from, None)?;
    }
    Err(Stop::Doubt(format!("the pool was not full after {LARGEST_FILL} nodes")))
}

fn with_blocks(run: &ScenarioRun, names: &[String]) -> Vec<String> {
    run.observer.read(|view| names.iter().filter(|name| !view.blocks(name).is_empty()).cloned().collect())
}

/// Describes a node that waits though there is room for it, if one does.
pub(super) fn neglect(run: &ScenarioRun, view: &View, names: &[String]) -> Option<String> {
    let held = view.nodes.values().flat_map(|seen| &seen.state.blocks).filter_map(|text| Cidr::lenient(text));
    let taken: Taken = held.map(|block| block.cidr).chain(run.pool_state.reserved()).chain(kept(run)).collect();
    let mut with_room = run.pool_state.pools().iter().filter_map(|pool| Some((pool, taken.room_in(pool)?)));
    with_room.find_map(|(pool, free)| {
        let waits = |name: &&String| {
            (view.blocks(name).is_empty()
                || (run.pace.is_fresh(name) && run.pace.came_bare(name) && lacks_family(run, view.blocks(name), pool)))
                && run.expected.get(name).is_some_and(|it| pool.selects(name, &it.labels))
        };
        let name = names.iter().find(waits)?;
        let free = free.iter().map(Cidr::to_string).collect::<Vec<_>>().join(" and ");
        Some(format!("node {name} has no block, though pool {pool} has {free} free"))
    })
}

/// A target that gives blocks one by one owes a new node one in each family of the pool that it has begun with.
fn lacks_family(run: &ScenarioRun, blocks: &[String], pool: &Pool) -> bool {
    let blocks = || blocks.iter().filter_map(|text| Cidr::lenient(text)).map(|block| block.cidr);
    run.config.target.file.has(Feature::SeveralBlocks)
        && blocks().all(|block| pool.yields(block))
        && pool.ranges().any(|range| blocks().all(|block| block.family() != range.family()))
}

/// The blocks that the target may keep for itself.
fn kept(run: &ScenarioRun) -> Vec<Cidr> {
    let (file, mut kept) = (&run.config.target.file, Vec::new());
    for pool in run.pool_state.pools() {
        for range in pool.ranges() {
            let family = range.family();
            let block_at = |address| Cidr::around(family, address, family.bits() - pool.host_bits_in(family));
            kept.extend(file.has(Feature::KeepsFirstBlock).then(|| block_at(range.first())));
            kept.extend(file.has(Feature::KeepsLastBlock).then(|| block_at(range.last())));
        }
    }
    kept
}
