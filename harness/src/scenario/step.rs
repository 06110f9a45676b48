//! The steps of a scenario. docs/scenarios.md explains each.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{FillServices, Injection, NewService};
use crate::cidr::Cidr;
use crate::duration::Period;
use crate::pool::Pool;
use crate::selector::Labels;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum Step {
    /// Creates nodes: a list of names, a count, or a map with more to say.
    AddNodes(
        #[serde(deserialize_with = "names_count_or_fields")]
        #[schemars(with = "AddNodesForms")]
        AddNodes,
    ),
    /// Changes nodes, as another party would.
    UpdateNodes(UpdateNodes),
    /// Deletes nodes. One with a finalizer stays, and holds its blocks.
    DeleteNodes(Vec<String>),
    /// Removes the scenario's finalizers from nodes.
    FinalizeNodes(Vec<String>),
    /// Replaces nodes, a batch at a time.
    Churn(Churn),

    /// Waits until nodes are served, or shows that they are not.
    Expect(Expect),
    /// Adds nodes until one stays unserved.
    Fill(Fill),
    /// Bounds the target's requests over a time.
    ExpectRequests(ExpectRequests),

    /// Replaces all pools: live where the target can, else by a restart.
    SetPools(Vec<Pool>),
    /// Like `setPools`, but a plain refusal ends the scenario as passed.
    TryPools(Vec<Pool>),
    /// Creates pool objects.
    AddPools(Vec<Pool>),
    /// Deletes pool objects.
    DeletePools(Vec<String>),
    /// Removes every finalizer from deleted pools.
    StripPools(Vec<String>),
    /// Checks a pool's object.
    ExpectPool(ExpectPool),
    /// Changes the Service ranges that the target is configured with.
    SetServiceRanges(Vec<Cidr>),
    /// Creates ServiceCIDR objects.
    #[serde(rename = "addServiceCIDRs")]
    AddServiceCidrs(Vec<ServiceCidr>),
    /// Deletes ServiceCIDR objects.
    #[serde(rename = "deleteServiceCIDRs")]
    DeleteServiceCidrs(Vec<String>),
    /// Removes the scenario's finalizers from ServiceCIDR objects.
    #[serde(rename = "finalizeServiceCIDRs")]
    FinalizeServiceCidrs(Vec<String>),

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

    /// Makes the proxy misbehave.
    Inject(Injection),
    /// Waits until a fault has hit.
    AwaitFault(AwaitFault),
    /// Ends faults.
    Heal(Vec<String>),

    /// Creates Services.
    AddServices(Vec<NewService>),
    /// Creates Services until one is refused, in each of the cluster's families.
    FillServices(FillServices),
    /// Deletes Services.
    DeleteServices(Vec<String>),
    /// Waits until ClusterIPs and IPAddress objects pair up, one to one.
    #[serde(rename = "expectIPAddresses")]
    ExpectIpAddresses,
    /// Compares the default ServiceCIDR with the API server's flag.
    #[serde(rename = "expectDefaultServiceCIDR")]
    ExpectDefaultServiceCidr,

    /// Waits until every real node of a kind cluster is served and Ready.
    ExpectRealNodes(ExpectRealNodes),
    /// Starts a pod on every real node, and checks its addresses against the node's blocks.
    ExpectPodAddresses,
    /// Has a pod on every real node connect to a pod on each of the others.
    ExpectPodsConnect,
    /// Deletes the target's pod that holds the Lease, and waits until it has gone.
    DeleteLeaderPod,

    /// Creates any object.
    Apply(Apply),
    /// Sends a JSON merge patch to any object.
    Patch(PatchObject),
    /// Deletes any object.
    Delete(ObjectRef),
    /// Counts objects.
    ExpectObjects(ExpectObjects),
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AddNodes {
    pub names: Vec<String>,
    pub count: Option<usize>,
    pub prefix: Option<String>,
    pub labels: Labels,
    pub finalizers: Vec<String>,
    /// Preset `podCIDRs`, spelled as written.
    pub blocks: Vec<String>,
}

pub(crate) const FILL_PREFIX: &str = "fill";
pub(crate) const CHURN_PREFIX: &str = "churn";

impl AddNodes {
    pub fn numbered(prefix: &str, count: usize, labels: Labels) -> Self {
        Self { count: Some(count), prefix: Some(prefix.into()), labels, ..Self::default() }
    }
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only lends its schema to `addNodes`")]
enum AddNodesForms {
    Names(Vec<String>),
    Count(usize),
    Fields(AddNodes),
}

// An untagged enum would lose both the place of an error and the spelling of a name such as `1.10`.
fn names_count_or_fields<'de, D: Deserializer<'de>>(deserializer: D) -> Result<AddNodes, D::Error> {
    struct Forms;

    impl<'de> Visitor<'de> for Forms {
        type Value = AddNodes;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of names, a count or a map\nwrite `addNodes: [a, b]` or `addNodes: 3`")
        }

        fn visit_i64<E: de::Error>(self, count: i64) -> Result<AddNodes, E> {
            self.visit_str(&count.to_string())
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<AddNodes, E> {
            let count = text.parse().map_err(|_| E::invalid_value(de::Unexpected::Other(text), &self))?;
            Ok(AddNodes { count: Some(count), ..AddNodes::default() })
        }

        fn visit_seq<A: SeqAccess<'de>>(self, names: A) -> Result<AddNodes, A::Error> {
            Ok(AddNodes { names: Vec::deserialize(SeqAccessDeserializer::new(names))?, ..AddNodes::default() })
        }

        fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<AddNodes, A::Error> {
            AddNodes::deserialize(MapAccessDeserializer::new(fields))
        }
    }

    deserializer.deserialize_any(Forms)
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct UpdateNodes {
    pub nodes: Vec<String>,
    /// `null` removes a label.
    #[serde(default)]
    pub labels: BTreeMap<String, Option<String>>,
    #[serde(default)]
    pub blocks: Vec<String>,
    #[serde(default = "one")]
    pub times: usize,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Churn {
    /// Default: all.
    pub nodes: Option<Vec<String>>,
    #[serde(default = "one")]
    pub batch: usize,
    pub rounds: usize,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Expect {
    /// Default: all that are not being deleted.
    pub nodes: Option<Vec<String>>,
    pub is: NodeCondition,
    /// Any this many of them will do.
    pub at_least: Option<usize>,
    pub from: PoolNames,
    pub host_bits: Option<u8>,
    /// The least time for which they must stay unserved or unchanged.
    #[serde(rename = "for")]
    pub during: Option<Period>,
    /// Each must get an Event.
    pub event: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum NodeCondition {
    #[default]
    Served,
    /// Served, unless no pool has room for it.
    ServedIfRoom,
    Unserved,
    Unchanged,
}

/// One pool's name, or a list of them.
#[derive(Clone, Debug, Default, JsonSchema)]
pub(crate) struct PoolNames(#[schemars(extend("type" = ["string", "array"]))] pub Vec<String>);

impl<'de> Deserialize<'de> for PoolNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = |value: Value| match value {
            Value::String(name) => Ok(name),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(de::Error::custom("expected a pool's name\ngive one name, or a list of them")),
        };
        match Value::deserialize(deserializer)? {
            Value::Array(names) => names.into_iter().map(name).collect::<Result<_, _>>().map(Self),
            single => Ok(Self(vec![name(single)?])),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Fill {
    /// How many more nodes fit.
    pub served: Option<usize>,
    /// In place of `served`: work out what fits from the blocks that are held.
    pub computed: bool,
    pub from: PoolNames,
    pub labels: Labels,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ExpectRealNodes {
    pub from: PoolNames,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ExpectRequests {
    #[serde(rename = "for")]
    pub during: Period,
    pub at_most: u64,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectPool {
    pub name: String,
    pub is: PoolState,
    /// Exactly the finalizers that it ends up with.
    pub finalizers: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum PoolState {
    Protected,
    Terminating,
    Gone,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ServiceCidr {
    pub name: String,
    pub ranges: Vec<Cidr>,
    #[serde(default)]
    pub finalizers: Vec<String>,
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
#[schemars(with = "String", extend("type" = ["string", "integer"]))]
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AwaitFault {
    pub name: String,
    #[serde(default = "one")]
    pub hits: usize,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Apply {
    pub object: Map<String, Value>,
    /// The API server must reject it as invalid.
    #[serde(default)]
    pub refused: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ObjectRef {
    /// May be left out for `kind: ClusterCIDR`.
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PatchObject {
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub merge: Map<String, Value>,
    /// The API server must reject it as invalid.
    #[serde(default)]
    pub refused: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ExpectObjects {
    pub api_version: Option<String>,
    pub kind: String,
    /// A glob. Default: any name.
    pub name: Option<String>,
    pub namespace: Option<String>,
    /// Fields that an object must contain to be counted.
    #[serde(default, rename = "match")]
    pub containing: Map<String, Value>,
    pub live: Option<usize>,
    pub terminating: Option<usize>,
    /// They are the very objects that the last `expectObjects` found.
    #[serde(default)]
    pub unchanged: bool,
}

impl Apply {
    pub fn object_ref(&self) -> Option<ObjectRef> {
        let text = |value: Option<&Value>| value.and_then(Value::as_str).map(str::to_owned);
        let metadata = self.object.get("metadata")?;
        Some(ObjectRef {
            api_version: text(self.object.get("apiVersion")),
            kind: text(self.object.get("kind"))?,
            name: text(metadata.get("name"))?,
            namespace: text(metadata.get("namespace")),
        })
    }
}

fn one() -> usize {
    1
}

fn yes() -> bool {
    true
}
