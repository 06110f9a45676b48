//! The ending that shows what a fault has done: a block that is wrongly free goes to a rival, and one that is lost is
//! missed by the last node of a fill.

use std::time::Duration;

use super::expect::add_until_full;
use super::nodes::{add_nodes, delete_nodes, select};
use super::{faults, lifecycle};
use crate::model::history::Expectation;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::AddNodes;

/// A larger pool is left with room, and a block that is lost in it goes unseen.
const LARGEST_FILL: usize = 64;

pub(super) async fn finish(run: &mut ScenarioRun) -> Played {
    let one = AddNodes::numbered("last", 1, Default::default());
    if run.world(|world| world.has_active_fault() && world.replicas.awake().next().is_some()) {
        fill_under_faults(run, &one).await?;
    }

    // A target that backs off may wait for as long again as its requests have failed.
    let (faults, backoff) = run.proxy.read(|state| (state.unhealed(), state.longest_fault()));
    faults::heal(run, &faults).await?;
    lifecycle::resume(run).await?;
    // A fresh replica would cover for one that has lived through the trouble, and no longer works.
    if run.replicas.running().is_empty() {
        run.start_target(false, false).await?;
    } else {
        run.replicas.side.start_agents(&run.pool_state.in_force(), run.pool_state.service_ranges()).await?;
    }
    run.await_lead().await?;
    let nodes = select(run, None).unwrap_or_default();
    let served = Expectation::ServedIfRoom { nodes };
    run.clock.within(run.recorder.now(), backoff, run.recorder.until(|checker| checker.is_settled(&served))).await?;
    await_deleted(run).await?;
    run.expect(served).await?;
    add_until_full(run, &one, LARGEST_FILL, true).await?;

    // A rival may have taken the block of a node that the target has given up on.
    let (served, mut waiting): (Vec<_>, Vec<_>) = select(run, None)
        .unwrap_or_default()
        .into_iter()
        .partition(|name| run.world(|world| world.nodes.is_served(name)));
    let troubled = Vec::from_iter(waiting.extract_if(.., |name| run.proxy.read(|state| state.troubled.contains(name))));
    delete_nodes(run, &waiting).await?;
    delete_nodes(run, &served).await?;
    await_deleted(run).await?;
    run.expect(Expectation::ServedIfRoom { nodes: troubled }).await?;
    add_until_full(run, &one, 1, true).await?;
    run.start_target(false, false).await?;
    add_until_full(run, &one, LARGEST_FILL, true).await.map(drop)
}

/// The last node is left to wait, for a block that is wrongly free only later.
async fn fill_under_faults(run: &mut ScenarioRun, one: &AddNodes) -> Played {
    for _ in 0..LARGEST_FILL {
        let rival = add_nodes(run, one).await?;
        tokio::select! {
            () = run.recorder.until_world(|world| world.nodes.is_served(&rival[0])) => {}
            acted = run.let_target_act(Duration::ZERO) => return acted,
        }
    }
    Ok(())
}

/// Until the target lets a deleted node go, its blocks are not missed.
async fn await_deleted(run: &ScenarioRun) -> Played {
    let nodes =
        run.world(|world| world.nodes.all().filter(|it| it.is_let_go()).map(|it| it.state.name.clone()).collect());
    run.expect(Expectation::Gone { nodes }).await
}
