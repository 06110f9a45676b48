//! Measures one target, on a cluster of its own.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use tokio::time::sleep;

use super::figures::{Figures, Latency, Trial};
use super::meter::{Processes, Requests};
use super::workload::Layout;
use super::{Workload, realistic};
use crate::cluster::api::{self, ApiContext};
use crate::model::error::Result;
use crate::model::history::Event;
use crate::runner::{Played, RunConfig, ScenarioRun};
use crate::spec::scenario::steps::{LifecycleStep, NodeStep, StartTarget, Step};
use crate::spec::scenario::{Scenario, WrittenStep};

const BASELINE_WRITES_AT_ONCE: usize = 32;

pub(crate) struct Contender {
    /// What tables call it.
    pub name: String,
    pub config: RunConfig,
    pub layout: Layout,
    /// Whether the harness writes the blocks itself, and the target stays down.
    pub baseline: bool,
}

/// `number` separates the logs of targets with the same name.
pub(crate) async fn run_trial(
    Contender { name, mut config, layout, baseline }: Contender,
    number: usize,
    workload: Workload,
    on_phase: impl Fn(&str),
) -> Result<Trial> {
    config.bypass_proxy = true;
    let target = &mut config.target.file;
    if workload.realistic {
        let own = target.node.take().unwrap_or_else(|| json!({}));
        api::overlay(target.node.insert(realistic::node()), own);
    }
    if baseline {
        target.blocks = Default::default();
    }
    // A scenario that has this step leaves the start of the target to it.
    let start = WrittenStep {
        step: Step::Lifecycle(LifecycleStep::StartTarget(StartTarget { wait: false })),
        text: "startTarget".into(),
        yaml: String::new(),
    };
    let folder = format!("bench-{number}-{}", if baseline { "baseline" } else { &target.name });
    let scenario = Scenario { pools: layout.pools.clone(), steps: vec![start.clone()], ..Scenario::blank(&folder) };

    on_phase("starting a cluster");
    let mut scenario_run = ScenarioRun::open(&Arc::new(config), &scenario).await?;
    // The next contender must not inherit this one's garbage.
    scenario_run.made.forbid_reuse();
    scenario_run.begin().await;
    let mut figures = Figures::default();
    let measure = async |scenario_run: &mut ScenarioRun| {
        let mut run = Run { scenario_run, workload, layout };
        if !baseline && workload.restarted {
            on_phase("starting the target a first time");
            run.start_and_stop(&start.step).await?;
        }
        on_phase("adding nodes");
        run.add(0..workload.nodes).await?;
        on_phase("serving them");
        figures = run.burst((!baseline).then_some(&start.step)).await?;
        if !baseline {
            on_phase("timing new nodes");
            figures.new_node = Latency::of(run.new_nodes().await?);
        }
        if !baseline && workload.freed {
            on_phase("timing freed blocks");
            figures.freed_block = Latency::of(run.freed_blocks().await?);
        }
        Ok(())
    };
    scenario_run.attempt(measure).await;
    on_phase("judging");
    Ok(Trial::new(name, baseline, scenario_run.close().await?.0, figures))
}

struct Run<'a> {
    scenario_run: &'a mut ScenarioRun,
    workload: Workload,
    layout: Layout,
}

impl Run<'_> {
    /// The target serves one node, which shows that it has been at work.
    async fn start_and_stop(&mut self, start: &Step) -> Played {
        let (add, name) = self.layout.earlier_node();
        self.scenario_run.perform(start).await?;
        self.scenario_run.perform(&add).await?;
        self.await_names(vec![name.clone()]).await?;
        self.scenario_run.perform(&Step::Lifecycle(LifecycleStep::StopTarget)).await?;
        self.scenario_run.perform(&Step::Nodes(NodeStep::DeleteNodes(vec![name]))).await
    }

    /// Serves the nodes that wait: by the step that starts the target, or without one, by the baseline's writes.
    async fn burst(&mut self, start: Option<&Step>) -> Played<Figures> {
        let (client, nodes) = (self.scenario_run.prepared().discovery.client.clone(), self.workload.nodes);
        let control_plane = self.scenario_run.prepared().cluster.process_ids();
        let cpu = || [Processes::under(&control_plane), Processes::harness()].map(|it| it.cpu_seconds());
        let (requests_before, cpu_before, began) = (Requests::read(&client).await?, cpu(), Instant::now());
        match start {
            Some(start) => self.scenario_run.perform(start).await?,
            None => self.write_blocks().await?,
        }
        let served = self.await_served(0..nodes).await?;
        let (target, cpu_after) = (Processes::under(&self.scenario_run.replicas.process_ids()), cpu());
        let peak_memory_bytes = target.peak_bytes();
        // A write is counted when it has been answered, and a second one to the same node may follow.
        sleep(self.scenario_run.config().target.file.quiet()).await;
        let requests = Requests::read(&client).await?;

        let times: Vec<Duration> = served.into_iter().map(|at| at - began).collect();
        let [first, last] = [times.iter().min(), times.iter().max()].map(|it| it.map_or(0.0, Duration::as_secs_f64));
        let cpu_spent = |part: usize| Some(cpu_after[part]? - cpu_before[part]?);
        Ok(Figures {
            nodes_per_second: (last > first).then(|| (nodes - 1) as f64 / (last - first)),
            seconds_to_first_node: first,
            waiting_node: Latency::of(times),
            cpu_seconds: target.cpu_seconds(),
            peak_memory_bytes,
            control_plane_cpu_seconds: cpu_spent(0),
            harness_cpu_seconds: cpu_spent(1),
            requests_per_node: start.map(|_| (requests.limited - requests_before.limited) / nodes as f64),
            writes_per_node: (requests.node_writes - requests_before.node_writes) / nodes as f64,
            ..Figures::default()
        })
    }

    /// What a script would send: a merge patch with the block, and nothing else.
    async fn write_blocks(&self) -> Result<()> {
        let (nodes, recorder, layout) =
            (&self.scenario_run.prepared().discovery.nodes(), &self.scenario_run.recorder, &self.layout);
        let write = |number: usize| async move {
            let (name, blocks) = (layout.name_of(number), Vec::from_iter(layout.block_of(number).map(String::from)));
            let patch = json!({"spec": {"podCIDR": blocks.first(), "podCIDRs": blocks}});
            recorder.record(Event::UpdatingNode { name: name.clone(), labels: [].into(), blocks });
            api::merge(nodes, &name, &patch).await.map(drop).api(format!("write to node {name}"))
        };
        stream::iter(0..self.workload.nodes).map(write).buffer_unordered(BASELINE_WRITES_AT_ONCE).try_collect().await
    }

    /// From the request that creates a node to the event that shows it served, one node at a time.
    async fn new_nodes(&mut self) -> Played<Vec<Duration>> {
        let (mut times, began) = (Vec::new(), Instant::now());
        while self.wants_more(&times, began) {
            let (number, asked) = (self.added(), Instant::now());
            self.add(number..number + 1).await?;
            times.extend(self.await_served(number..number + 1).await?.into_iter().map(|at| at - asked));
        }
        Ok(times)
    }

    /// From the request that deletes a node of a full pool to the event that shows a waiting node served.
    async fn freed_blocks(&mut self) -> Played<Vec<Duration>> {
        let (capacity, filler) = (self.layout.capacity(), self.added()..self.layout.capacity());
        self.add(filler.clone()).await?;
        self.await_served(filler).await?;
        let waiting = capacity..capacity + self.workload.samples;
        self.add(waiting.clone()).await?;
        let waiting: Vec<String> = waiting.map(|number| self.layout.name_of(number)).collect();
        let (mut times, began, config) = (Vec::new(), Instant::now(), self.scenario_run.config());
        // By then the target has found each of them unservable.
        sleep(config.target.file.quiet()).await;
        while self.wants_more(&times, began) {
            let (freed, asked) = (times.len(), Instant::now());
            self.scenario_run.perform(&Step::Nodes(NodeStep::DeleteNodes(vec![self.layout.name_of(freed)]))).await?;
            self.scenario_run.await_served(&waiting, freed + 1).await?;
            times.extend(self.served_at(&waiting).into_iter().max().map(|at| at - asked));
        }
        Ok(times)
    }

    /// A slow target gives fewer samples, rather than a run without end.
    fn wants_more(&self, times: &[Duration], began: Instant) -> bool {
        times.len() < self.workload.samples && began.elapsed() < self.scenario_run.config().patience
    }

    fn added(&self) -> usize {
        self.scenario_run.node_names.added() - usize::from(self.workload.restarted)
    }

    async fn add(&mut self, numbers: Range<usize>) -> Played {
        for step in self.layout.steps_adding(numbers) {
            self.scenario_run.perform(&step).await?;
        }
        Ok(())
    }

    /// When each of these nodes was served.
    async fn await_served(&self, numbers: Range<usize>) -> Played<Vec<Instant>> {
        self.await_names(numbers.map(|number| self.layout.name_of(number)).collect()).await
    }

    async fn await_names(&self, names: Vec<String>) -> Played<Vec<Instant>> {
        if !names.is_empty() {
            self.scenario_run.await_served(&names, names.len()).await?;
        }
        Ok(self.served_at(&names))
    }

    fn served_at(&self, names: &[String]) -> Vec<Instant> {
        let at = |micros| self.scenario_run.recorder.began() + Duration::from_micros(micros);
        self.scenario_run.world(|world| names.iter().filter_map(|name| world.nodes.served_at(name)).map(at).collect())
    }
}
