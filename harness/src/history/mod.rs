//! The append-only record of one scenario, from which its verdict follows.

mod describe;
mod file;
mod recorder;

use std::collections::BTreeMap;

pub(crate) use recorder::Recorder;
use serde::{Deserialize, Serialize};

use crate::cidr::Cidr;
use crate::pool::Pool;
use crate::selector::Labels;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct History {
    pub header: Header,
    pub records: Vec<Record>,
}

impl History {
    /// Rewrites the texts that can quote a tool or the API server, and so a credential.
    pub fn redact(&mut self, redact: impl Fn(&str) -> String) {
        for record in &mut self.records {
            if let Event::Unmet { message: text } | Event::Doubt { reason: text } | Event::Broken { reason: text } =
                &mut record.event
            {
                *text = redact(text);
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Header {
    pub scenario: String,
    pub profile: Option<String>,
    pub verifies: Vec<String>,
    pub target: String,
    /// Whether every block that the target gives out must pass the proxy as a write to that node.
    pub writes_visible: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Microseconds since the scenario began. Only the order of records decides a verdict.
    pub micros: u64,
    pub event: Event,
}

/// What the harness asks for is recorded before the request is sent; what it sees, as it arrives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Event {
    /// A step begins. They count from 1.
    Step {
        number: usize,
        text: String,
    },

    PoolAdded(Pool),
    PoolRemoved {
        name: String,
    },
    ServiceRangeAdded {
        name: String,
        range: Cidr,
    },
    ServiceRangeRemoved {
        name: String,
    },
    /// The target has had time to learn of all changes to pools and Service ranges so far.
    Settled,

    CreatingNode {
        name: String,
        labels: Labels,
        finalizers: Vec<String>,
        blocks: Vec<String>,
    },
    UpdatingNode {
        name: String,
        labels: BTreeMap<String, Option<String>>,
        blocks: Vec<String>,
    },
    DeletingNode {
        name: String,
    },
    FinalizingNode {
        name: String,
    },

    Node(NodeState),
    NodeGone {
        uid: String,
        name: String,
    },
    PoolObject {
        name: String,
        finalizers: Vec<String>,
        terminating: bool,
    },
    PoolObjectGone {
        name: String,
    },

    /// The proxy received a request from the target. Headers and bodies are never recorded.
    Request {
        id: u64,
        replica: usize,
        verb: Verb,
        resource: String,
        name: Option<String>,
    },
    /// What the target was answered; no status means that the stream was reset.
    Response {
        id: u64,
        status: Option<u16>,
    },
    FaultInjected {
        name: String,
        effect: String,
    },
    FaultHit {
        name: String,
    },
    FaultHealed {
        name: String,
    },

    Replica {
        replica: usize,
        change: ReplicaChange,
    },
    Exited {
        replica: usize,
        code: Option<i32>,
        signal: Option<i32>,
    },
    ApiServerRestarting,

    /// The target did not do what the current step expects.
    Unmet {
        message: String,
    },
    /// Something leaves a pass unproven, such as a gap in the harness's own watch.
    Doubt {
        reason: String,
    },
    /// The machine or the cluster broke, so the target cannot be blamed for what it left undone.
    Broken {
        reason: String,
    },
    /// The last record of a whole history.
    End,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct NodeState {
    pub uid: String,
    pub name: String,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
    /// As spelled in the cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocks: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub terminating: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
}

impl Verb {
    pub fn writes(self) -> bool {
        !matches!(self, Self::Get | Self::List | Self::Watch)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ReplicaChange {
    Started,
    Ready,
    /// The harness asked it to exit, or killed it.
    Stopping,
    Paused,
    Resumed,
    Partitioned,
    /// A request for its Lease was answered so late that it may have given up.
    Delayed,
}
