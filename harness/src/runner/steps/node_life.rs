//! Changes to a node's annotations, taints, conditions and addresses.

use backon::{ConstantBuilder, Retryable};
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::cluster::api::{self, ApiContext};
use crate::model::history::Event;
use crate::model::settings::Changes;
use crate::runner::observer::version_of;
use crate::runner::{POLL, Played, ScenarioRun};
use crate::spec::scenario::{Checked, Validator, check_label};
use crate::spec::yaml::Node;

/// How often a write is made again because the target's came first.
const MOST_CONFLICTS: usize = 100;

pub(super) fn check_changes(paper: &mut Validator, changes: &Changes, place: &Node) -> Checked {
    // An address may lie in a pool, and take a block out of it.
    paper.is_open_ended |= changes.addresses.is_some();
    changes.annotations.keys().try_for_each(|key| check_label(key, "", place))?;
    changes.taints.iter().try_for_each(|taint| check_label(&taint.key, &taint.value, place))
}

/// To be called before a node is made or changed so.
pub(super) fn attend_to(run: &mut ScenarioRun, name: &str, changes: &Changes) {
    if !changes.is_empty() {
        run.observer.show_settings_of(name);
    }
    if let Some(addresses) = &changes.addresses {
        run.pool_state.note_node_addresses(name, addresses);
    }
}

pub(super) async fn change_node(run: &mut ScenarioRun, name: &str, changes: &Changes) -> Played {
    if changes.is_empty() {
        return Ok(());
    }
    attend_to(run, name, changes);
    run.recorder.record(Event::SettingNode { name: name.into(), settings: changes.to_keep() });
    let nodes = run.prepared.discovery.nodes();
    // Lists are replaced whole, so each write names the version that it was made from.
    let write = || async {
        let mut node = json!(nodes.get(name).await?);
        changes.apply(&mut node);
        // Taints follow conditions, as in a real cluster: a cloud's controller takes `out-of-service` off a Ready node.
        let status = json!({"conditions": node["status"]["conditions"], "addresses": node["status"]["addresses"]});
        let patch = json!({"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "status": status});
        let written = nodes.patch_status(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        let metadata =
            json!({"resourceVersion": written.metadata.resource_version, "annotations": changes.annotations});
        let spec = json!({"taints": node["spec"]["taints"], "unschedulable": node["spec"]["unschedulable"]});
        api::merge(&nodes, name, &json!({"metadata": metadata, "spec": spec})).await
    };
    let pace = ConstantBuilder::new().with_delay(POLL).with_max_times(MOST_CONFLICTS);
    let written = write.retry(pace).when(|error| matches!(error, kube::Error::Api(status) if status.code == 409)).await;
    run.watch_reaches(version_of(&written.api(format_args!("change node {name}"))?)).await
}
