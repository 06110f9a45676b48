//! The start of a scenario in a borrowed cluster, whose pools are there already.

use super::nodes::add_nodes;
use super::pools::reconfigure;
use crate::model::capacity::Taken;
use crate::model::cidr::Cidr;
use crate::model::error::Error;
use crate::model::world::Node;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::NodeNames;
use crate::spec::scenario::fitting::{MOST_TO_FILL, needs_full_pool, nodes_added, open_pools, rewrite};
use crate::spec::scenario::steps::AddNodes;

/// A scenario that counts on a full pool first has other nodes take all the room that its own pool would lack.
pub(in crate::runner) async fn begin(run: &mut ScenarioRun, id: &str) -> Played {
    // So that no name is that of a real node.
    let no_nodes = NodeNames::behind(format!("ipamcheck-{id}-"));
    run.node_names = no_nodes.clone();
    run.catch_up().await?;
    let pools = run.config.target.file.pools.clone();
    let held = held(run);
    let is_described = |block: &Cidr| pools.iter().flat_map(|pool| pool.ranges()).any(|range| range.overlaps(*block));
    if let Some(block) = held.first().filter(|_| !held.iter().any(is_described)) {
        let message = format!("none of the cluster's blocks, such as {block}, lies in the target's `pools`");
        return Err(Error::usage(message).help("list the ranges that its allocator was given").into());
    }
    reconfigure(run, pools.clone(), Vec::new(), false).await?;

    let is_disposable = run.config.spec.existing.as_ref().is_some_and(|it| it.disposable);
    let (fills, free) = (needs_full_pool(&run.scenario), room(run).len());
    let capacity = run.scenario.pools[0].capacity().try_into().unwrap_or(usize::MAX);
    let needed = match is_disposable {
        true if fills => capacity,
        true => nodes_added(&run.scenario).min(capacity),
        // Half of the room stays for real nodes.
        false => 2 * nodes_added(&run.scenario),
    };
    if fills && free > MOST_TO_FILL {
        return Err(Error::unsupported(format!("it fills the pool, which has over {MOST_TO_FILL} free blocks")).into());
    }
    if free < needed {
        return Err(Error::unsupported(format!("it needs {needed} free blocks, and the cluster has {free}")).into());
    }
    if fills && free > needed {
        let ballast = add_nodes(run, &AddNodes::numbered("ballast", free - needed, Default::default())).await?;
        run.await_served(&ballast, ballast.len()).await?;
        run.node_names = no_nodes;
    }
    let room = room(run);
    rewrite(&mut run.scenario, &pools, &room);
    Ok(())
}

fn held(run: &ScenarioRun) -> Vec<Cidr> {
    run.world(|world| world.nodes.all().flat_map(Node::blocks).collect())
}

/// The blocks of each further node that would fit, up to one more than can be filled.
fn room(run: &ScenarioRun) -> Vec<Vec<Cidr>> {
    let mut held = held(run);
    let pools = open_pools(&run.config.target.file.pools);
    let next = || {
        let taken: Taken = held.iter().copied().collect();
        pools.iter().find_map(|pool| taken.room_in(pool)).inspect(|blocks| held.extend(blocks))
    };
    std::iter::from_fn(next).take(MOST_TO_FILL + 1).collect()
}
