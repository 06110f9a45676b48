//! Nodes that come and go while other steps are played, whatever state the target is in.

use std::collections::VecDeque;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::node_maker::NodeMaker;
use super::nodes::delete_nodes;
use crate::cluster::api;
use crate::model::error::{Context, Result};
use crate::model::history::{Event, Expectation};
use crate::model::world::World;
use crate::runner::clock::Clock;
use crate::runner::{Played, SETUP_PATIENCE, ScenarioRun};
use crate::spec::scenario::steps::{AddNodes, BackgroundStep};

const PREFIX: &str = "passing-";
/// Keeps the numbers of these nodes, and so their addresses, apart from those of the steps' nodes.
const FIRST_NUMBER: usize = 100_000;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(in crate::runner) struct Background {
    running: Option<(CancellationToken, AbortOnDropHandle<Churner>)>,
    made: usize,
}

impl Background {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Returns once no request is under way, with the nodes that are left.
    pub async fn stop(&mut self) -> Vec<String> {
        let Some((stop, task)) = self.running.take() else { return Vec::new() };
        stop.cancel();
        let Ok(Churner { made, alive, .. }) = task.await else { return Vec::new() };
        self.made = made;
        alive.into()
    }
}

pub(super) async fn play(run: &mut ScenarioRun, step: &BackgroundStep) -> Played {
    match step {
        BackgroundStep::StartChurn(churn) => {
            run.made.note_nodes_starting_with(PREFIX);
            let pause = churn.every.map_or(run.config.target.file.quiet() / 2, |it| it.0).max(SHORTEST_PAUSE);
            let (maker, stop) = (NodeMaker::of(run), CancellationToken::new());
            let churner = Churner { maker, made: run.background.made, alive: VecDeque::new() };
            let task = tokio::spawn(churner.run(run.clock.clone(), churn.nodes, pause, stop.clone()));
            run.background.running = Some((stop, AbortOnDropHandle::new(task)));
            Ok(())
        }
        BackgroundStep::StopChurn => {
            let left = run.background.stop().await;
            run.expect(Expectation::ServedIfRoom { nodes: left.clone() }).await?;
            delete_nodes(run, &left).await
        }
    }
}

struct Churner {
    maker: NodeMaker,
    made: usize,
    alive: VecDeque<String>,
}

impl Churner {
    async fn run(mut self, clock: Clock, most: usize, pause: Duration, stop: CancellationToken) -> Self {
        loop {
            if let Err(error) = self.replace_one(most).await {
                clock.give_up(error);
                return self;
            }
            if tokio::time::timeout(pause, stop.cancelled()).await.is_ok() {
                return self;
            }
        }
    }

    async fn replace_one(&mut self, most: usize) -> Result<()> {
        let is_full = self.alive.len() == most;
        if let Some(oldest) = self.alive.pop_front_if(|_| is_full) {
            self.maker.recorder.record(Event::DeletingNode { name: oldest.clone() });
            for agent in &self.maker.agents {
                agent.node_leaving(&oldest).await?;
            }
            api::delete(&self.maker.nodes, &oldest).await?;
            self.until(|world| world.nodes.is_gone_or_terminating(&oldest)).await?;
            for agent in &self.maker.agents {
                agent.node_gone(&oldest).await?;
            }
        }
        self.made += 1;
        let name = format!("{PREFIX}{}", self.made);
        self.maker.create(&name, FIRST_NUMBER + self.made, &AddNodes::default()).await?;
        self.alive.push_back(name.clone());
        self.until(|world| world.nodes.get(&name).is_some()).await
    }

    async fn until(&self, condition: impl FnMut(&World) -> bool) -> Result<()> {
        let shown = tokio::time::timeout(SETUP_PATIENCE, self.maker.recorder.until_world(condition)).await;
        shown.cannot("see a node of the background churn come or go")
    }
}
