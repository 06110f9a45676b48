//! Creates nodes, with all that comes with them. It needs no hold on the scenario, so churn can use it meanwhile.

use std::sync::Arc;

use serde_json::json;

use super::usual_nodes::UsualNodes;
use crate::cluster::api::{self, ApiContext, Objects, overlay};
use crate::model::error::{Cause, Error, Result};
use crate::model::history::Event;
use crate::model::pool::Pool;
use crate::runner::agents::{NodeAgent, NodeObjects};
use crate::runner::observer::version_of;
use crate::runner::{Recorder, RunConfig, ScenarioRun};
use crate::spec::scenario::steps::AddNodes;
use crate::spec::target::NodeSetting;

pub(super) struct NodeMaker {
    pub nodes: Objects,
    pub recorder: Recorder,
    pub agents: [Arc<dyn NodeAgent>; 2],
    config: Arc<RunConfig>,
    node_objects: Arc<NodeObjects>,
    usual: Option<UsualNodes>,
    pool: Option<Pool>,
    /// What tells this run's nodes from others, in a borrowed cluster.
    run_id: Option<String>,
}

impl NodeMaker {
    pub fn of(run: &ScenarioRun) -> Self {
        Self {
            nodes: run.prepared.discovery.nodes(),
            recorder: run.recorder.clone(),
            agents: run.agents(),
            config: run.config.clone(),
            node_objects: run.node_objects.clone(),
            usual: UsualNodes::of(run),
            // An agent can be set up for a pool that is yet to come.
            pool: run.pool_state.in_force().into_iter().chain(run.scenario.all_pools().cloned()).next(),
            run_id: run.prepared.cluster.record().map(|record| record.run().into()),
        }
    }

    /// Makes the scenario's `number`th node, and tells its version.
    pub async fn create(&self, name: &str, number: usize, add: &AddNodes) -> Result<u64> {
        let changes = add.changes();
        let mut node = self.config.target.node_template(name)?;
        let metadata = json!({"name": name, "labels": add.labels, "finalizers": add.finalizers});
        overlay(&mut node, json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
        let setting = NodeSetting { name, uid: "", blocks: &add.blocks, pool: self.pool.as_ref() };
        overlay(&mut node, self.node_objects.before_node(setting).await?);
        if let Some(usual) = self.usual.as_ref().filter(|_| !add.bare) {
            usual.complete(&mut node, name, number);
        }
        if let Some(id) = &add.provider_id {
            node["spec"]["providerID"] = json!(id);
        }
        changes.apply(&mut node);
        if let Some(run) = &self.run_id {
            crate::cluster::mark_as_test_node(&mut node, run);
        }

        self.recorder.record(add.creation(name));
        if !changes.is_empty() {
            self.recorder.record(Event::SettingNode { name: name.into(), settings: changes.to_keep() });
        }
        let created = api::create(&self.nodes, &node).await;
        let refusal = created.as_ref().err().and_then(api::invalid);
        // With StrictIPCIDRValidation, no node can hold a block in an odd spelling.
        if let Some(why) = refusal.filter(|why| !add.blocks.is_empty() && why.contains("spec.podCIDR")) {
            return Err(Error::of(Cause::Inexpressible, format!("this cluster refuses the block: {why}")));
        }
        let created = created.api(format_args!("create node {name}"))?;
        for agent in &self.agents {
            let uid = created.metadata.uid.as_deref().unwrap_or_default();
            agent.node_added(NodeSetting { uid, ..setting }).await?;
        }
        Ok(version_of(&created))
    }
}
