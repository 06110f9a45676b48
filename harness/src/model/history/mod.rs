//! The append-only record of one scenario, from which its verdict follows.

mod describe;
mod expectation;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) use self::expectation::{
    EndpointAnswer, Expectation, FoundObject, ObjectCounts, Observation, PoolCondition, StartSign,
};
use crate::model::cidr::Cidr;
use crate::model::error::{Cause, Error};
use crate::model::pool::Pool;
use crate::model::selector::Labels;
use crate::model::settings::Settings;

/// A time since the scenario began, or a duration, in microseconds.
pub(crate) type Micros = u64;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct History {
    pub header: Header,
    pub records: Vec<Record>,
}

impl History {
    pub fn insert_before_end(&mut self, events: &[Event]) {
        let Some(end) = self.records.pop() else { return };
        self.records.extend(events.iter().map(|event| Record { micros: end.micros, event: event.clone() }));
        self.records.push(end);
    }

    /// Rewrites the texts that can quote a tool or the API server, and so a credential.
    pub fn redact(&mut self, redact: impl Fn(&str) -> String) {
        for record in &mut self.records {
            match &mut record.event {
                Event::Broken { reason }
                | Event::Unsupported { reason }
                | Event::Mistake { reason }
                | Event::ChangeRefused { reason, .. } => *reason = redact(reason),
                Event::Expected { that: Expectation::Seen(seen), .. } => {
                    let mut fields = json!(seen);
                    redact_texts(&mut fields, &redact);
                    // A credential that is a part of an address leaves that unreadable, and is no secret.
                    serde_json::from_value(fields).into_iter().for_each(|redacted| *seen = redacted);
                }
                _ => {}
            }
        }
    }
}

fn redact_texts(value: &mut Value, redact: &impl Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = redact(text),
        Value::Array(items) => items.iter_mut().for_each(|item| redact_texts(item, redact)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact_texts(field, redact)),
        _ => {}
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
    /// Whether it goes on past an overlap, to show what that does to pods.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_real_nodes: bool,
    /// Whether a node must keep each block that it gets.
    #[serde(default)]
    pub blocks_stay: bool,
    #[serde(default)]
    pub block_use: BlockUse,
    /// If one build starts it, and another is to take over.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub builds: Option<Direction>,
}

/// Whether the build under test takes over from the other one, or hands over to it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Direction {
    Upgrade,
    Downgrade,
}

/// The ways in which a target has declared that it does not simply give one block to each node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BlockUse {
    pub several_blocks: bool,
    pub keeps_first: bool,
    pub keeps_last: bool,
}

impl BlockUse {
    /// Whether a pool serves as many nodes as it has blocks, so that the counts in a scenario hold.
    pub fn is_plain(self) -> bool {
        self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub micros: Micros,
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
    /// The step could change which nodes are served.
    Changing,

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
    /// The target's `poolCommand` would not add or remove a pool, and nothing of it came about.
    ChangeRefused {
        pool: Pool,
        reason: String,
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
    /// The blocks that are still claimed under the name of a node that is gone.
    LeftBehind {
        name: String,
        blocks: Vec<String>,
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
        #[serde(default)]
        block_use: BlockUse,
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
    /// A write has taken effect, though a fault keeps that from its sender.
    Landed {
        id: u64,
    },
    /// The API server itself turned a request away, as the target's RBAC rules lack this.
    Forbidden {
        id: u64,
        permission: String,
    },
    Delivered(Delivery),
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
    /// It has hit as often as it was to.
    FaultSpent {
        name: String,
    },
    FaultHealed {
        name: String,
    },

    Replica {
        replica: usize,
        change: ReplicaChange,
    },
    /// From here on, whether the target may reject its configuration by exiting before it is ready.
    RefusalAllowed(bool),
    /// The target seems ready. Unless it serves a node sooner, it now gets `warm_up` to start its allocator.
    TargetUp {
        warm_up: Micros,
        /// Whether it has said that it is ready.
        declared: bool,
        /// Whether `warm_up` is from an earlier attempt at this scenario.
        measured_here: bool,
    },
    /// The soonest that the target has served a node after `TargetUp`, in any scenario of the run.
    QuickestStart(Micros),
    Exited {
        replica: usize,
        code: Option<i32>,
        signal: Option<i32>,
    },
    /// A replica starts as the build that is to take over.
    NextBuild {
        replica: usize,
    },
    /// A log has what no log may: the line that matched, and those after it.
    Logged {
        log: String,
        lines: Vec<String>,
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
    BackingUpEtcd,
    /// Every node goes, and those of the copy then appear.
    RestoringEtcd,

    /// The time just before this record was not the target's.
    Stalled {
        micros: Micros,
        cause: StallCause,
    },
    /// A quiet period ends. The target had to be given `awaited`, and then to be idle for `needed`.
    Quiet {
        since: Micros,
        awaited: Vec<Delivery>,
        needed: Micros,
        idle: Micros,
    },
    /// The wait for something ends. It began at `since`, and was to last up to `limit` of the target's time.
    Expected {
        that: Expectation,
        since: Micros,
        limit: Micros,
    },
    /// An expectation that was unmet, in a history of suite 3 or earlier.
    Unmet {
        message: String,
    },
    /// What leaves a pass unproven, in a history of suite 3 or earlier.
    Doubt {
        reason: String,
    },
    /// The harness's own watch has missed events.
    WatchGap,
    Interrupted,
    /// The step asks for what no target could do.
    Mistake {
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
    /// This cluster rejects what the scenario is about, so no target can meet it there.
    Inexpressible {
        reason: String,
    },
    /// The last record of a whole history.
    End,
}

impl From<&Error> for Event {
    fn from(error: &Error) -> Self {
        let reason = error.to_string();
        match error.cause {
            Cause::Breakage => Self::Broken { reason },
            Cause::Unsupported => Self::Unsupported { reason },
            Cause::Inexpressible => Self::Inexpressible { reason },
            Cause::Mistake => Self::Mistake { reason },
        }
    }
}

/// The proxy has passed a resource to a replica, up to this `resourceVersion`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Delivery {
    pub replica: usize,
    pub resource: String,
    pub version: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum StallCause {
    /// The API server answered late or not at all, or the harness itself ran late.
    Cluster,
    /// The target waited for a core.
    Cpu,
    /// One request was a little slow at the API server, or the proxy held it for a dry run. It is no sign of starvation.
    Request,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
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

    /// Whether it could be part of an allocation, which a write of a Lease or an Event is not.
    pub fn may_allocate(self, resource: &str) -> bool {
        self.writes() && !["leases", "events"].contains(&resource)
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
