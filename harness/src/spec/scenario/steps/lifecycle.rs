//! Steps that start, stop and pause the target, or restart the API server.

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepFamily;
use crate::spec::scenario::{Checked, Need, Validator};
use crate::spec::yaml::{Node, Problem, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum LifecycleStep {
    /// Starts the replicas that are down.
    StartTarget(StartTarget),
    /// SIGTERM to every replica.
    StopTarget,
    /// SIGKILL to every replica.
    KillTarget,
    /// `stopTarget`, then `startTarget`.
    RestartTarget,
    /// SIGTERM to one replica.
    StopReplica(ReplicaRef),
    /// SIGKILL to one replica.
    KillReplica(ReplicaRef),
    /// SIGSTOP to one replica.
    PauseReplica(ReplicaRef),
    /// SIGCONT to the paused replicas.
    ResumeReplicas,
    /// Kills the API server and starts it again.
    #[serde(rename = "restartAPIServer")]
    RestartApiServer,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartTarget {
    /// Whether to wait until it has listed nodes.
    #[serde(default = "yes")]
    pub wait: bool,
}

/// `leader`, `standby`, or a replica's number from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("type" = ["string", "integer"], "pattern" = "^(leader|standby|[0-9]+)$", "minimum" = 0))]
pub(crate) enum ReplicaRef {
    Leader,
    Standby,
    Number(usize),
}

impl TryFrom<String> for ReplicaRef {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_str() {
            "leader" => Ok(Self::Leader),
            "standby" => Ok(Self::Standby),
            _ => text
                .parse()
                .map(Self::Number)
                .map_err(|_| format!("unknown replica `{text}`\nuse `leader`, `standby` or a number from 0")),
        }
    }
}

fn yes() -> bool {
    true
}

impl ReplicaRef {
    pub fn check(self, validator: &Validator) -> Checked {
        let needed = match self {
            Self::Leader => 1,
            Self::Standby => 2,
            Self::Number(number) => number.saturating_add(1),
        };
        if needed > validator.replicas.unwrap_or(1) {
            return Err(Problem::new("there is no such replica").help(format!("set `replicas: {needed}`")));
        }
        Ok(())
    }
}

impl LifecycleStep {
    /// If it starts or stops replicas, whether it finds them running.
    pub fn finds_running(&self) -> Option<bool> {
        match self {
            Self::StartTarget(_) => Some(false),
            Self::StopTarget | Self::KillTarget | Self::RestartTarget | Self::StopReplica(_) | Self::KillReplica(_) => {
                Some(true)
            }
            Self::PauseReplica(_) | Self::ResumeReplicas | Self::RestartApiServer => None,
        }
    }
}

impl StepFamily for LifecycleStep {
    fn validate(&self, validator: &mut Validator, _: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::StartTarget(_) | Self::RestartTarget => validator.running = true,
            Self::StopTarget | Self::KillTarget => validator.running = false,
            Self::StopReplica(replica) | Self::KillReplica(replica) | Self::PauseReplica(replica) => {
                validator.needs.0.extend([Need::Proxy, Need::Signals]);
                validator.must_be_running().and(replica.check(validator))?
            }
            Self::RestartApiServer => {
                validator.needs.add(Need::ApiServerRestart);
                super::background::check_no_churn(validator)?
            }
            Self::ResumeReplicas => {}
        }
        Ok(())
    }
}
