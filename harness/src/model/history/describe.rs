//! Records in words.

use std::fmt;

use super::{Delivery, Event, NodeState, Record, ReplicaChange, StallCause, Verb};
use crate::model::duration::Period;
use crate::model::settings::spell_settings;

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:7.3} s  {}", self.micros as f64 / 1e6, self.event)
    }
}

impl fmt::Display for NodeState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.terminating { "is terminating and " } else { "" };
        match self.blocks.as_slice() {
            [] => write!(f, "node {} {state}has no block", self.name),
            blocks if self.inherited => {
                write!(
                    f,
                    "node {} {state}holds {}, left by an earlier node of that name",
                    self.name,
                    blocks.join(" and ")
                )
            }
            blocks => write!(f, "node {} {state}holds {}", self.name, blocks.join(" and ")),
        }
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl Event {
    /// Whether it is only for the checker, and would crowd a timeline.
    pub fn is_bookkeeping(&self) -> bool {
        use Event::*;
        matches!(self, Changing | Delivered(_) | RefusalAllowed(_) | QuickestStart(_) | Expected { .. })
            || matches!(self, Stalled { cause: StallCause::Request, .. })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step { number, text } => write!(f, "step {number}: {text}"),
            Self::Changing => write!(f, "the step may change which nodes are served"),
            Self::PoolAdded(pool) => write!(f, "pool {pool} is added"),
            Self::PoolRemoved { name } => write!(f, "pool {name} is removed"),
            Self::ServiceRangeAdded { range, .. } => write!(f, "Service range {range} is added"),
            Self::ServiceRangeRemoved { name } => write!(f, "Service range {name} is removed"),
            Self::ChangeRefused { pool, reason } => write!(f, "the target refuses the change of pool {pool}: {reason}"),
            Self::Settled => write!(f, "the target has had time to learn of the change"),
            Self::CreatingNode { name, .. } => write!(f, "the scenario creates node {name}"),
            Self::UpdatingNode { name, .. } | Self::PatchingNode { name } => {
                write!(f, "the scenario updates node {name}")
            }
            Self::SettingNode { name, settings } => {
                write!(f, "the scenario gives node {name} {}", spell_settings(settings))
            }
            Self::DeletingNode { name } => write!(f, "the scenario deletes node {name}"),
            Self::FinalizingNode { name } => write!(f, "the scenario removes its finalizers from node {name}"),
            Self::Node(node) => node.fmt(f),
            Self::NodeGone { name, .. } => write!(f, "node {name} is gone"),
            Self::LeftBehind { name, blocks } if blocks.is_empty() => {
                write!(f, "nothing is claimed for {name} any more")
            }
            Self::LeftBehind { name, blocks } => write!(f, "{} is still claimed for {name}", blocks.join(" and ")),
            Self::UnreadableClaim { owner, text } => write!(f, "{owner} claims {text:?}, which is not a CIDR"),
            Self::TargetSwitched { name, .. } => write!(f, "the target is now {name}"),
            Self::PoolObject { name, finalizers, terminating } => {
                let state = if *terminating { "is terminating" } else { "exists" };
                write!(f, "pool object {name} {state}, with finalizers [{}]", finalizers.join(", "))
            }
            Self::PoolObjectGone { name } => write!(f, "pool object {name} is gone"),
            Self::Request { id, replica, verb, resource, name } => {
                let name = name.as_deref().unwrap_or_default();
                write!(f, "request {id} from replica {replica}: {}", format!("{verb} {resource} {name}").trim_end())
            }
            Self::Response { id, status: Some(status) } => write!(f, "request {id} is answered with {status}"),
            Self::Response { id, status: None } => write!(f, "request {id} gets no answer"),
            Self::Landed { id } => write!(f, "request {id} lands"),
            Self::Forbidden { id, permission } => write!(f, "request {id} lacks the permission to {permission}"),
            Self::FaultInjected { name, effect, .. } => write!(f, "fault {name} begins: {effect}"),
            Self::FaultHit { name, .. } => write!(f, "fault {name} hits"),
            Self::Delivered(Delivery { replica, resource, version }) => {
                write!(f, "replica {replica} is given {resource} up to version {version}")
            }
            Self::FaultSpent { name } => write!(f, "fault {name} has hit for the last time"),
            Self::RefusalAllowed(true) => write!(f, "the target may reject its configuration"),
            Self::RefusalAllowed(false) => write!(f, "the target must start"),
            Self::TargetUp { warm_up, .. } => {
                write!(f, "the target is up, and gets {} more to start", Period::of(*warm_up))
            }
            Self::QuickestStart(micros) => write!(f, "the target's quickest start took {}", Period::of(*micros)),
            Self::Stalled { micros, cause } => {
                let cause = match cause {
                    StallCause::Cluster => "the cluster or the machine stalled",
                    StallCause::Cpu => "the target waited for a core",
                    StallCause::Request => "a request was held up",
                };
                write!(f, "{cause} for {}", Period::of(*micros))
            }
            Self::Quiet { idle, .. } => write!(f, "the target has been idle for {}", Period::of(*idle)),
            Self::Expected { that, .. } => write!(f, "the step checks {}", serde_json::json!(that)),
            Self::WatchGap => write!(f, "the harness's own watch had a gap"),
            Self::Interrupted => write!(f, "interrupted"),
            Self::FaultHealed { name } => write!(f, "fault {name} is healed"),
            Self::Replica { replica, change } => {
                let change = match change {
                    ReplicaChange::Started => "starts",
                    ReplicaChange::Ready => "is ready",
                    ReplicaChange::Stopping => "is stopped",
                    ReplicaChange::Paused => "is paused",
                    ReplicaChange::Resumed => "is resumed",
                    ReplicaChange::Partitioned => "is cut off",
                    ReplicaChange::Delayed => "had to wait long for its Lease",
                };
                write!(f, "replica {replica} {change}")
            }
            Self::Exited { replica, code: Some(code), .. } => write!(f, "replica {replica} exits with code {code}"),
            Self::Exited { replica, signal: Some(signal), .. } => {
                write!(f, "replica {replica} dies of signal {signal}")
            }
            Self::Exited { replica, .. } => write!(f, "replica {replica} exits"),
            Self::NextBuild { replica } => write!(f, "replica {replica} is now the build that takes over"),
            Self::Logged { log, lines } => write!(f, "{log} says: {}", lines.first().map_or("", |it| it.trim())),
            Self::AgentFailed { node, how } => write!(f, "the agent of node {node} ends with {how}"),
            Self::ApiServerRestarting => write!(f, "the API server restarts"),
            Self::DeletingLease { name } => write!(f, "the scenario deletes the Lease {name}"),
            Self::BackingUpEtcd => write!(f, "etcd is copied"),
            Self::RestoringEtcd => write!(f, "etcd is restored from its copy"),
            Self::Unmet { message: text }
            | Self::Doubt { reason: text }
            | Self::Broken { reason: text }
            | Self::Mistake { reason: text }
            | Self::Inexpressible { reason: text }
            | Self::Unsupported { reason: text } => f.write_str(text),
            Self::End => write!(f, "the scenario ends"),
        }
    }
}
