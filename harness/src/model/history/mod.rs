//! The append-only record of one scenario, from which its verdict follows.

mod describe;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::cidr::Cidr;
use crate::model::error::Error;
use crate::model::pool::Pool;
use crate::model::selector::Labels;
use crate::model::settings::Settings;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct History {
    pub header: Header,
    pub records: Vec<Record>,
}

impl History {
    /// Rewrites the texts that can quote a tool or the API server, and so a credential.
    pub fn redact(&mut self, redact: impl Fn(&str) -> String) {
        for record in &mut self.records {
            if let Event::Unmet { message: text }
            | Event::Doubt { reason: text }
            | Event::Broken { reason: text }
            | Event::Unsupported { reason: text } = &mut record.event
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
    /// Whether the cluster is one that others use too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub borrowed: bool,
    /// Whether a node must keep each block that it gets.
    #[serde(default)]
    pub blocks_stay: bool,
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
    /// What the target must leave on a node from now on, and with no value, what it need not.
    SettingNode {
        name: String,
        settings: BTreeMap<String, Option<String>>,
    },
    /// A step that can change any label or setting.
    PatchingNode {
        name: String,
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
    /// An object that holds blocks has something else in their place, and for no node.
    UnreadableClaim {
        owner: String,
        text: String,
    },
    /// Another target takes over. Its `writes_visible` stands in for the header's.
    TargetSwitched {
        name: String,
        writes_visible: bool,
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
        /// Whether a lawful target may never meet it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        optional: bool,
    },
    FaultHit {
        name: String,
        /// The ID of the request, unless it hit a whole connection.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request: Option<u64>,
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
    /// A node's agent ended unasked, and not with success.
    AgentFailed {
        node: String,
        how: String,
    },
    ApiServerRestarting,
    DeletingLease {
        name: String,
    },
    /// Every node goes, and those of the copy then appear.
    RestoringEtcd,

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
    /// It turned out that the scenario cannot be set up for this target on this cluster.
    Unsupported {
        reason: String,
    },
    /// The last record of a whole history.
    End,
}

impl From<&Error> for Event {
    fn from(error: &Error) -> Self {
        let reason = error.to_string();
        if error.is_unsupported { Self::Unsupported { reason } } else { Self::Broken { reason } }
    }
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
    /// Whether its blocks are those that an earlier node of this name left behind.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
    /// Only where the scenario has set some.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
