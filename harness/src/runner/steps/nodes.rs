//! Steps that change nodes. Each returns once the harness's own watch has shown its effect, so that the history has
//! the order in which things really happened.

use std::collections::VecDeque;
use std::time::Instant;

use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{DynamicObject, Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::duration::Period;
use crate::error::{Context, Error, Result};
use crate::history::Event;
use crate::runner::api::{self, ApiContext, overlay};
use crate::runner::observer::version_of;
use crate::runner::{CONCURRENT_REQUESTS, Played, Stage, Stop};
use crate::scenario::{AddNodes, CHURN_PREFIX, Churn, UpdateNodes};
use crate::target::BlockSource;

const TOUCH: &str = "ipamcheck/updates";

/// When a node was added.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    pub at: Instant,
    pub epoch: u64,
    /// Whether the target was up, and free of faults, so that its answer time says how fast it is.
    pub unhindered: bool,
    /// Whether the scenario gave it its blocks.
    pub preset: bool,
}

impl Stage {
    pub(super) fn select(&self, patterns: Option<&[String]>) -> Result<Vec<String>> {
        self.roster.select(patterns).map_err(|problem| Error::usage(problem.message))
    }

    pub(super) async fn add_nodes(&mut self, add: &AddNodes) -> Played<Vec<String>> {
        let names = self.roster.names_for(add);
        // A finalizer of the target's may still hold a namesake.
        let namesakes_gone = self.observer.until(|view| names.iter().all(|name| !view.nodes.contains_key(name)));
        timeout(self.rig.patience, namesakes_gone).await.map_err(|_| {
            Stop::Unmet(format!("a deleted node of the same name was still there after {}", Period(self.rig.patience)))
        })?;

        let unhindered = !self.replicas.running().is_empty() && !self.proxy.read(|state| state.is_faulty());
        let arrival = Arrival { at: Instant::now(), epoch: self.epoch, unhindered, preset: !add.blocks.is_empty() };
        for name in &names {
            self.roster.add(name, add);
            self.arrivals.insert(name.clone(), arrival);
        }
        let at_once = if add.count.is_some() { CONCURRENT_REQUESTS } else { 1 };
        let creations: Vec<_> = names.iter().map(|name| self.create_node(name, add)).collect();
        let versions: Vec<u64> = stream::iter(creations).buffer_unordered(at_once).try_collect().await?;
        self.watch_reaches(versions.into_iter().max().unwrap_or_default()).await?;
        Ok(names)
    }

    async fn create_node(&self, name: &str, add: &AddNodes) -> Result<u64> {
        let AddNodes { labels, finalizers, blocks, .. } = add.clone();
        let mut node = self.rig.target.node_template(name)?;
        let metadata = json!({"name": name, "labels": labels, "finalizers": finalizers});
        overlay(&mut node, json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
        overlay(&mut node, self.preset(&blocks));
        let doing = format!("create node {name}");
        let node: DynamicObject = serde_json::from_value(node).cannot(&doing)?;
        self.recorder.record(Event::CreatingNode { name: name.into(), labels, finalizers, blocks });
        Ok(version_of(&self.site.kinds.nodes().create(&PostParams::default(), &node).await.api(&doing)?))
    }

    /// The part of a node that gives it these blocks.
    fn preset(&self, blocks: &[String]) -> Value {
        match (blocks.first(), &self.rig.target.file.blocks) {
            (None, _) => json!({}),
            (_, Some(BlockSource::Annotation(key))) => json!({"metadata": {"annotations": {key: blocks.join(",")}}}),
            (Some(first), _) => json!({"spec": {"podCIDR": first, "podCIDRs": blocks}}),
        }
    }

    pub(super) async fn update_nodes(&mut self, update: &UpdateNodes) -> Played {
        let UpdateNodes { labels, blocks, .. } = update;
        for name in self.select(Some(&update.nodes))? {
            self.roster.relabel(&name, labels);
            self.arrivals.entry(name.clone()).and_modify(|arrival| arrival.preset |= !blocks.is_empty());
            self.recorder.record(Event::UpdatingNode {
                name: name.clone(),
                labels: labels.clone(),
                blocks: blocks.clone(),
            });
            for time in 0..update.times {
                let mut patch =
                    json!({"metadata": {"labels": labels, "annotations": {TOUCH: format!("{}.{time}", self.epoch)}}});
                overlay(&mut patch, self.preset(blocks));
                let patched = api::merge(&self.site.kinds.nodes(), &name, &patch).await;
                if !blocks.is_empty() && patched.as_ref().is_err_and(|error| api::invalid(error).is_some()) {
                    return Err(Stop::Doubt(format!("node {name} was served before the scenario could set its block")));
                }
                self.watch_reaches(version_of(&patched.api(format_args!("update node {name}"))?)).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn delete_nodes(&mut self, names: &[String]) -> Played {
        // A write whose effect the harness has seen may not have been answered yet. To race that takes a fault.
        self.writes_land().await;
        for name in names {
            self.roster.delete(name);
            self.recorder.record(Event::DeletingNode { name: name.clone() });
            self.release_if_gone(name);
        }
        let nodes = self.site.kinds.nodes();
        let deletions: Vec<_> = names.iter().map(|name| api::delete(&nodes, name)).collect();
        stream::iter(deletions).buffered(CONCURRENT_REQUESTS).try_collect::<Vec<_>>().await?;
        let going =
            self.observer.until(|view| names.iter().all(|it| view.nodes.get(it).is_none_or(|it| it.state.terminating)));
        self.cluster_does("report the deletion of a node", going).await
    }

    pub(super) async fn finalize_nodes(&mut self, names: &[String]) -> Played {
        for name in names {
            let ours = self.roster.get(name).map(|member| member.finalizers.clone()).unwrap_or_default();
            self.roster.finalize(name);
            self.recorder.record(Event::FinalizingNode { name: name.clone() });
            self.release_if_gone(name);
            let patch = Patch::Strategic(json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ours}}));
            let patched = self.site.kinds.nodes().patch(name, &PatchParams::default(), &patch).await;
            patched.api(format_args!("finalize node {name}"))?;
            let removed = self.observer.until(|view| {
                view.nodes.get(name).is_none_or(|seen| !seen.state.finalizers.iter().any(|each| ours.contains(each)))
            });
            self.cluster_does("report the removal of a finalizer", removed).await?;
        }
        Ok(())
    }

    fn release_if_gone(&self, name: &str) {
        if self.roster.get(name).is_none() {
            self.observer.release(name);
        }
    }

    pub(super) async fn churn(&mut self, churn: &Churn) -> Played {
        let mut nodes = VecDeque::from(self.select(churn.nodes.as_deref())?);
        for _ in 0..churn.rounds {
            let oldest: Vec<String> = nodes.drain(..churn.batch.min(nodes.len())).collect();
            let labels: Vec<_> =
                oldest.iter().filter_map(|name| self.roster.get(name)).map(|it| it.labels.clone()).collect();
            self.delete_nodes(&oldest).await?;
            let mut newest = Vec::new();
            for alike in labels.chunk_by(PartialEq::eq) {
                newest.extend(self.add_nodes(&AddNodes::numbered(CHURN_PREFIX, alike.len(), alike[0].clone())).await?);
            }
            self.await_served(&newest).await?;
            nodes.extend(newest);
        }
        Ok(())
    }
}
