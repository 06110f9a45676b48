//! Steps about a kind cluster's own nodes, and the pods on them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepFamily;
use super::expect::PoolNames;
use crate::spec::scenario::{Checked, Need, Validator};
use crate::spec::yaml::{Node, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum RealNodeStep {
    /// Waits until every real node of a kind cluster is served and Ready.
    ExpectRealNodes(ExpectRealNodes),
    /// Starts a pod on every real node, and checks its addresses against the node's blocks.
    ExpectPodAddresses,
    /// Has a pod on every real node connect to a pod on each of the others.
    ExpectPodsConnect,
    /// Deletes the target's pod that holds the Lease, and waits until it has gone.
    DeleteLeaderPod,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExpectRealNodes {
    pub from: PoolNames,
}

impl StepFamily for RealNodeStep {
    fn validate(&self, validator: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        validator.needs.add(Need::RealNodes);
        match self {
            Self::ExpectRealNodes(expect) => validator.known("pool", &expect.from.0, place),
            Self::ExpectPodAddresses | Self::ExpectPodsConnect => Ok(()),
            Self::DeleteLeaderPod => validator.must_be_running(),
        }
    }
}
