//! What the steps with real nodes share.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::cluster::{KindCluster, REAL_NODE};
use crate::model::error::{Context, Error, Result};
use crate::model::history::NodeState;
use crate::runner::ScenarioRun;

/// Kubelets are slow, which must not cost the target its patience.
pub(super) const KUBELET_PATIENCE: Duration = Duration::from_mins(5);

pub(super) fn kind(run: &ScenarioRun) -> Result<&KindCluster> {
    run.prepared.cluster.pod_host().ok_or_else(|| Error::usage("only kind clusters have real nodes"))
}

pub(super) async fn await_kubelet<T, E: std::error::Error>(
    run: &ScenarioRun,
    what: &str,
    wait: impl Future<Output = Result<T, E>>,
) -> Result<T> {
    let late = || Error::environment(format!("the kubelet did not {what}")).help("look at its log");
    run.clock.within(run.recorder.now(), KUBELET_PATIENCE, wait).await?.ok_or_else(late)?.cannot(what)
}

/// The names of those that are registered, by their numbers.
pub(super) fn real_nodes(run: &ScenarioRun) -> BTreeMap<usize, String> {
    let numbered = |state: &NodeState| Some((state.labels.get(REAL_NODE)?.parse().ok()?, state.name.clone()));
    run.world(|world| world.nodes.all().filter_map(|node| numbered(&node.state)).collect())
}
