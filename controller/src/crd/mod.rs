//! The ClusterCIDR API. Doc comments on these types become the descriptions that `kubectl explain` prints.

mod definition;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) use self::definition::definition;

pub(crate) const API_VERSION: &str = "networking.x-k8s.io/v1";
pub(crate) const KIND: &str = "ClusterCIDR";
/// The same as node-ipam-controller's, so that either can finish what the other began.
pub(crate) const FINALIZER: &str = "networking.x-k8s.io/cluster-cidr-finalizer";

/// The ranges, the size of each node's share, and the nodes that may have one. It cannot be changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = definition::spec_rules()))]
pub(crate) struct ClusterCidrSpec {
    /// The number of host bits in each node's block: 8 gives a /24 in IPv4 and a /120 in IPv6.
    #[schemars(range(min = 0, max = 128))]
    pub(crate) per_node_host_bits: i32,
    /// The number of host bits in each node's IPv6 block, if it differs from perNodeHostBits: 64 gives a /64.
    #[serde(default, rename = "perNodeHostBitsIPv6", skip_serializing_if = "Option::is_none")]
    #[schemars(with = "i32", range(min = 0, max = 128))]
    pub(crate) per_node_host_bits_ipv6: Option<i32>,
    /// An IPv4 range, such as 10.0.0.0/16. An empty string means none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = definition::ipv4_rules()))]
    pub(crate) ipv4: String,
    /// An IPv6 range, such as fd00:10::/48. An empty string means none.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = definition::ipv6_rules()))]
    pub(crate) ipv6: String,
    /// The nodes that this pool may serve. Without a selector, or with one that has no terms, it may serve any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "NodeSelector")]
    pub(crate) node_selector: Option<NodeSelector>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub(crate) struct NodeSelector {
    /// A node must match at least one term.
    #[schemars(length(max = 128))]
    pub(crate) node_selector_terms: Vec<NodeSelectorTerm>,
}

/// A node must meet every requirement of the term. A term without requirements matches no node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NodeSelectorTerm {
    /// Requirements on the node's labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub(crate) match_expressions: Vec<NodeSelectorRequirement>,
    /// Requirements on the node's metadata.name, with In or NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = definition::field_rules()))]
    pub(crate) match_fields: Vec<NodeSelectorRequirement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = definition::requirement_rules()))]
pub(crate) struct NodeSelectorRequirement {
    /// The label or field to test.
    #[schemars(length(min = 1, max = 317))]
    pub(crate) key: String,
    /// How to test it.
    // Not an enum, as a pool that was stored under a laxer CRD must still be read, to be reported.
    #[schemars(length(max = 12), extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]))]
    pub(crate) operator: String,
    /// One or more for In and NotIn, none for Exists and DoesNotExist, and one integer for Gt and Lt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(length(max = 253)))]
    pub(crate) values: Vec<String>,
}

/// How the pool is used. It may lag by a few seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct ClusterCidrStatus {
    /// How many nodes the pool could serve if all its addresses were free. It stops counting at 2^53.
    pub(crate) capacity: i64,
    /// How much of the capacity is gone, to nodes of any pool or to Service ranges.
    pub(crate) used: i64,
    /// How many nodes keep the pool from being deleted.
    pub(crate) nodes: i64,
    /// Ready, Full and Terminating.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub(crate) conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    /// What the condition is about.
    pub(crate) r#type: String,
    /// True or False.
    pub(crate) status: String,
    /// Why, in one word.
    pub(crate) reason: String,
    /// Why, in a sentence.
    pub(crate) message: String,
    /// When the status last changed.
    #[schemars(extend("format" = "date-time"))]
    pub(crate) last_transition_time: String,
}
