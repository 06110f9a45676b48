//! What each step of a scenario does. Its syntax and its validation are in `spec`.

mod background;
pub(super) mod borrowed;
pub(super) mod expect;
mod faults;
mod finish;
mod kubelets;
mod lifecycle;
mod node_maker;
mod node_replacement;
mod nodes;
mod objects;
mod pod_traffic;
pub(super) mod pools;
mod real_nodes;
mod reporting;
mod service_cidrs;
mod services;
mod usual_nodes;

use std::time::Duration;

pub(super) use background::Background;

use super::{Played, ScenarioRun};
use crate::spec::scenario::steps::{NodeStep, Step, SweepStep};

pub(super) async fn play(run: &mut ScenarioRun, step: &Step) -> Played {
    match step {
        Step::Nodes(NodeStep::AddNodes(add)) => {
            expect::use_up_spare_room(run, add).await?;
            nodes::add_nodes(run, add).await.map(drop)
        }
        Step::Nodes(NodeStep::UpdateNodes(update)) => nodes::update_nodes(run, update).await,
        Step::Nodes(NodeStep::DeleteNodes(names)) => nodes::delete_nodes(run, &nodes::select(run, Some(names))?).await,
        Step::Nodes(NodeStep::FinalizeNodes(names)) => {
            nodes::finalize_nodes(run, &nodes::select(run, Some(names))?).await
        }
        Step::Nodes(NodeStep::MoveBlocks(nodes)) => nodes::move_blocks(run, nodes).await,
        Step::Nodes(NodeStep::Churn(churn)) => expect::churn(run, churn).await,
        Step::Background(step) => background::play(run, step).await,
        Step::Expect(step) => expect::play(run, step).await,
        Step::Pools(step) => pools::play(run, step).await,
        Step::ServiceCidrs(step) => service_cidrs::play(run, step).await,
        Step::Lifecycle(step) => lifecycle::play(run, step).await,
        Step::Faults(step) => faults::play(run, step).await,
        Step::Sweep(SweepStep::Sweep(_)) => run.let_target_act(Duration::ZERO).await,
        Step::Sweep(SweepStep::AwaitQuiet(quiet)) => {
            run.let_target_act(quiet.during.map_or(Duration::ZERO, |it| it.0)).await
        }
        Step::Sweep(SweepStep::Finish) => finish::finish(run).await,
        Step::Disasters(step) => lifecycle::play_disaster(run, step).await,
        Step::Services(step) => services::play(run, step).await,
        Step::RealNodes(step) => real_nodes::play(run, step).await,
        Step::Objects(step) => objects::play(run, step).await,
        Step::Reporting(step) => reporting::play(run, step).await,
    }
}
