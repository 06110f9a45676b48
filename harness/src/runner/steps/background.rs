//! Nodes that come and go while other steps are played, whatever state the target is in.

use std::collections::VecDeque;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::watch::Receiver;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::node_maker::NodeMaker;
use super::nodes::delete_nodes;
use super::room::await_served_if_room;
use super::{AddNodes, StepFamily};
use crate::cluster::api;
use crate::model::duration::Period;
use crate::model::error::Result;
use crate::model::history::Event;
use crate::runner::observer::View;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::{Checked, Needs, Validator};
use crate::spec::yaml::{Node, Problem, Problems};

const PREFIX: &str = "passing-";
const CHURN: &str = "background churn";
const MOST_AT_ONCE: usize = 100;
/// Keeps the numbers of these nodes, and so their addresses, apart from those of the steps' nodes.
const FIRST_NUMBER: usize = 100_000;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum BackgroundStep {
    /// Replaces nodes of its own, one after another, until `stopChurn`.
    StartChurn(StartChurn),
    /// Waits until the last of those nodes are served, and deletes them.
    StopChurn,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartChurn {
    /// How many exist at a time.
    pub nodes: usize,
    /// The pause after each. Default: half of the target's `quiet`.
    pub every: Option<Period>,
}

#[derive(Default)]
pub(in crate::runner) struct Background {
    running: Option<(CancellationToken, AbortOnDropHandle<Churner>)>,
    made: usize,
}

impl Background {
    /// Returns once no request is under way, with the nodes that are left.
    pub async fn stop(&mut self) -> Vec<String> {
        let Some((stop, task)) = self.running.take() else { return Vec::new() };
        stop.cancel();
        let Ok(Churner { made, alive, .. }) = task.await else { return Vec::new() };
        self.made = made;
        alive.into()
    }
}

/// For steps that count on knowing every node.
pub(super) fn check_no_churn(paper: &Validator) -> Checked {
    if paper.has(CHURN, "") {
        return Err(Problem::new("nodes come and go in the background here").help("put `stopChurn` first"));
    }
    Ok(())
}

impl StepFamily for BackgroundStep {
    fn needs(&self, _: &mut Needs) {}

    fn validate(&self, paper: &mut Validator, _: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::StartChurn(churn) if !(1..=MOST_AT_ONCE).contains(&churn.nodes) => {
                Err(Problem::new("`nodes` is out of range").help(format!("use 1 to {MOST_AT_ONCE}")))
            }
            Self::StartChurn(_) => check_no_churn(paper).map(|()| _ = paper.define(CHURN, "")),
            Self::StopChurn if !paper.has(CHURN, "") => {
                Err(Problem::new("there is no churn to stop").help("put `startChurn` first"))
            }
            Self::StopChurn => {
                paper.forget(CHURN, &[String::new()]);
                paper.must_be_running()
            }
        }
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        match self {
            Self::StartChurn(churn) => {
                run.made.note_nodes_starting_with(PREFIX);
                let pause = churn.every.map_or(run.config.target.file.quiet() / 2, |it| it.0).max(SHORTEST_PAUSE);
                let (maker, view, stop) = (NodeMaker::of(run), run.observer.subscribe(), CancellationToken::new());
                let churner = Churner { maker, view, made: run.background.made, alive: VecDeque::new() };
                let task = tokio::spawn(churner.run(churn.nodes, pause, stop.clone()));
                run.background.running = Some((stop, AbortOnDropHandle::new(task)));
                Ok(())
            }
            Self::StopChurn => {
                let left = run.background.stop().await;
                left.iter().for_each(|name| run.expected.add(name, &Default::default(), &[]));
                await_served_if_room(run, &left).await?;
                delete_nodes(run, &left).await
            }
        }
    }
}

struct Churner {
    maker: NodeMaker,
    view: Receiver<View>,
    made: usize,
    alive: VecDeque<String>,
}

impl Churner {
    async fn run(mut self, most: usize, pause: Duration, stop: CancellationToken) -> Self {
        loop {
            if let Err(error) = self.replace_one(most).await {
                self.maker.recorder.record(Event::from(&error));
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
            self.until(|view| view.nodes.get(&oldest).is_none_or(|seen| seen.state.terminating)).await?;
            for agent in &self.maker.agents {
                agent.node_gone(&oldest).await?;
            }
        }
        self.made += 1;
        let name = format!("{PREFIX}{}", self.made);
        let version = self.maker.create(&name, FIRST_NUMBER + self.made, &AddNodes::default()).await?;
        self.alive.push_back(name);
        self.until(|view| view.version >= version).await
    }

    async fn until(&mut self, condition: impl FnMut(&View) -> bool) -> Result<()> {
        let shown = async { self.view.wait_for(condition).await.map(drop) };
        let shown = tokio::time::timeout(crate::runner::SETUP_PATIENCE, shown).await;
        crate::model::error::Context::cannot(shown.map(drop), "see a node of the background churn come or go")
    }
}
