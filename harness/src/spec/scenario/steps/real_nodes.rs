//! Steps about a kind cluster's own nodes, and the pods on them.

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepFamily;
use super::expect::PoolNames;
use crate::spec::scenario::{Checked, Need, Validator};
use crate::spec::yaml::{Node, Problem, Problems};

const REMOVED: &str = "removed real node";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum RealNodeStep {
    /// Waits until real nodes of a kind cluster are served and Ready, or shows that they are not served.
    ExpectRealNodes(ExpectRealNodes),
    /// Removes real nodes and lets them register again, one at a time.
    ReplaceRealNodes(RealNodeNumbers),
    /// Drains real nodes, deletes them and clears their CNI state.
    RemoveRealNodes(RealNodeNumbers),
    /// Lets the real nodes that were removed register again.
    RegisterRealNodes,
    /// Starts a pod on every real node, and checks its addresses against the node's blocks and all other pods'.
    ExpectPodAddresses,
    /// Has a pod on every real node connect to a pod on each of the others.
    ExpectPodsConnect,
    /// Deletes the target's pod that holds the Lease, and waits until it has gone.
    DeleteLeaderPod,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExpectRealNodes {
    /// Default: all that are registered.
    pub nodes: Option<Vec<usize>>,
    pub except: Vec<usize>,
    pub is: RealNodeCondition,
    pub from: PoolNames,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum RealNodeCondition {
    #[default]
    Served,
    Unserved,
}

/// Real nodes are numbered from 0, control planes first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RealNodeNumbers {
    /// Default: all that are registered.
    pub nodes: Option<Vec<usize>>,
    pub except: Vec<usize>,
}

impl ExpectRealNodes {
    pub fn numbers(&self) -> RealNodeNumbers {
        RealNodeNumbers { nodes: self.nodes.clone(), except: self.except.clone() }
    }
}

impl RealNodeNumbers {
    fn check(&self) -> Checked {
        match &self.nodes {
            Some(nodes) if nodes.iter().all(|it| self.except.contains(it)) => {
                Err(Problem::new("this names no real node").help("list their numbers, or leave `nodes` out for all"))
            }
            _ => Ok(()),
        }
    }
}

impl StepFamily for RealNodeStep {
    fn validate(&self, validator: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        validator.needs.add(Need::RealNodes);
        match self {
            Self::ExpectRealNodes(expect) if expect.is == RealNodeCondition::Unserved && !expect.from.0.is_empty() => {
                Err(Problem::new("`from` is for served nodes").help("use a step of its own"))
            }
            Self::ExpectRealNodes(expect) => {
                expect.numbers().check().and(validator.known("pool", &expect.from.0, place))
            }
            Self::ReplaceRealNodes(numbers) => numbers.check().and(validator.must_be_running()),
            Self::RemoveRealNodes(numbers) => {
                validator.define(REMOVED, "");
                numbers.check()
            }
            Self::RegisterRealNodes if validator.has(REMOVED, "") => {
                validator.forget(REMOVED, &[String::new()]);
                Ok(())
            }
            Self::RegisterRealNodes => Err(Problem::new("no real node is removed").help("put `removeRealNodes` first")),
            Self::ExpectPodAddresses | Self::ExpectPodsConnect => Ok(()),
            Self::DeleteLeaderPod => validator.must_be_running(),
        }
    }
}
