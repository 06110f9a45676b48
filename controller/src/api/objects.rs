//! Parses only the needed fields of each kind, and skips the rest.
//!
//! Fields that the API server does not validate are parsed separately, so that one bad object cannot fail a whole list.

use std::borrow::Cow;
use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::allocator::{InvalidPool, NodeView, Uid, Version, parse_cidr, parse_cidr_or_address};
use crate::protocol::{self, Object, PoolView, Resource, ServiceCidrView};

const UNINITIALIZED_TAINT: &str = "node.cloudprovider.kubernetes.io/uninitialized";

pub(super) fn parse(resource: Resource, json: &str) -> serde_json::Result<Object> {
    Ok(match resource {
        Resource::Nodes => Object::Node(serde_json::from_str::<Node>(json)?.into()),
        Resource::Pools => Object::Pool(Box::new(serde_json::from_str::<ClusterCidr>(json)?.into())),
        Resource::ServiceCidrs => Object::ServiceCidr(serde_json::from_str::<ServiceCidr>(json)?.into()),
    })
}

/// The metadata of any object or list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct MetadataOnly {
    pub(super) metadata: BasicMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct BasicMetadata {
    #[serde(deserialize_with = "version")]
    pub(super) resource_version: Version,
    pub(super) uid: Uid,
    pub(super) r#continue: String,
    pub(super) remaining_item_count: Option<usize>,
    finalizers: Vec<String>,
    deletion_timestamp: Option<IgnoredAny>,
}

impl From<MetadataOnly> for protocol::Metadata {
    fn from(MetadataOnly { metadata }: MetadataOnly) -> Self {
        let BasicMetadata { resource_version: version, finalizers, deletion_timestamp, .. } = metadata;
        Self { version, finalizers, terminating: deletion_timestamp.is_some() }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    uid: Uid,
    name: String,
    #[serde(deserialize_with = "version")]
    resource_version: Version,
    finalizers: Vec<String>,
    labels: BTreeMap<String, String>,
    annotations: Annotations,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(borrow)]
    managed_fields: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    #[serde(rename = "networking.x-k8s.io/cluster-cidr-uid")]
    pool: Option<String>,
    #[serde(rename = "networking.x-k8s.io/cluster-cidr-closed")]
    closed: String,
    #[serde(rename = "networking.x-k8s.io/cluster-cidr-reserved")]
    reserved: String,
    /// The kubelet's `--node-ip`, which is all there is until a cloud provider has filled in the status.
    #[serde(rename = "alpha.kubernetes.io/provided-node-ip")]
    provided_addresses: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedFields {
    manager: String,
    fields_v1: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:spec")]
    spec: SpecFields,
}

#[derive(Default, Deserialize)]
struct SpecFields {
    #[serde(rename = "f:podCIDR")]
    pod_cidr: Option<IgnoredAny>,
    #[serde(rename = "f:podCIDRs")]
    pod_cidrs: Option<IgnoredAny>,
}

impl ManagedFields {
    /// Blocks set by a user or script do not count.
    fn is_of_other_allocator(&self) -> bool {
        let SpecFields { pod_cidr, pod_cidrs } = &self.fields_v1.spec;
        let name = self.manager.as_str();
        // node-ipam-controller's program was called `manager` up to v0.2.0. k3s has kube-controller-manager inside.
        (pod_cidr.is_some() || pod_cidrs.is_some())
            && (name.contains("controller-manager")
                || name.contains("ipam-controller")
                || ["manager", "k3s"].contains(&name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: NodeSpec,
    status: NodeStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus<'a> {
    #[serde(borrow)]
    addresses: Vec<NodeAddress<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAddress<'a> {
    #[serde(borrow)]
    address: Cow<'a, str>,
}

impl From<Node<'_>> for NodeView {
    fn from(Node { metadata, spec, status }: Node<'_>) -> Self {
        // Host names are among them, and do not parse.
        let listed = status.addresses.iter().map(|entry| &*entry.address);
        let provided = metadata.annotations.provided_addresses.split_terminator(',');
        let addresses = provided.chain(listed).filter_map(parse_cidr_or_address).map(|it| it.addr());
        let is_served_by_another = !spec.pod_cidrs.is_empty() && metadata.annotations.pool.is_none();
        let entries = metadata.managed_fields.iter().filter(|_| is_served_by_another);
        let mut managers = entries.filter_map(|entry| serde_json::from_str(entry.get()).ok());
        Self {
            uid: metadata.uid,
            name: metadata.name,
            version: metadata.resource_version,
            labels: metadata.labels,
            terminating: metadata.deletion_timestamp.is_some(),
            uninitialized: spec.taints.iter().any(|taint| taint.key == UNINITIALIZED_TAINT),
            addresses: addresses.collect(),
            blocks: (!spec.pod_cidrs.is_empty()).then(|| parse_all(&spec.pod_cidrs)),
            origin: metadata.annotations.pool,
            other_allocator: managers.find(ManagedFields::is_of_other_allocator).map(|fields| fields.manager),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ClusterCidr<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: Option<&'a RawValue>,
    status: Option<&'a RawValue>,
}

impl From<ClusterCidr<'_>> for PoolView {
    fn from(ClusterCidr { metadata, spec, status }: ClusterCidr<'_>) -> Self {
        let read = |spec: &RawValue| {
            serde_json::from_str(spec.get()).map_err(|error| InvalidPool::Unreadable(error.to_string()))
        };
        Self {
            uid: metadata.uid,
            name: metadata.name.into(),
            version: metadata.resource_version,
            finalizers: metadata.finalizers,
            terminating: metadata.deletion_timestamp.is_some(),
            closed: metadata.annotations.closed,
            reserved: metadata.annotations.reserved,
            spec: spec.ok_or(InvalidPool::NoRange).and_then(read),
            status: status.and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceCidr<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    spec: ServiceCidrSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceCidrSpec {
    cidrs: Vec<String>,
}

impl From<ServiceCidr<'_>> for ServiceCidrView {
    fn from(ServiceCidr { metadata, spec }: ServiceCidr<'_>) -> Self {
        let is_default = metadata.name == "kubernetes";
        Self { uid: metadata.uid, version: metadata.resource_version, is_default, ranges: parse_all(&spec.cidrs) }
    }
}

/// Kubernetes promises that the versions of one resource are decimal numbers that grow with time.
fn version<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Version, D::Error> {
    <&str>::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

/// The API server has validated these, with a parser that accepts no more than ours.
fn parse_all(cidrs: &[String]) -> Vec<IpNet> {
    cidrs.iter().filter_map(|cidr| parse_cidr(cidr)).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;
    use crate::protocol::{CLOSED_ANNOTATION, POOL_ANNOTATION, RESERVED_ANNOTATION};

    fn nested(depth: usize) -> String {
        "[".repeat(depth) + &"]".repeat(depth)
    }

    fn node(json: &Value) -> NodeView {
        serde_json::from_str::<Node>(&json.to_string()).unwrap().into()
    }

    #[test]
    fn a_served_node_is_read_with_its_origin_and_addresses() {
        let annotations = json!({POOL_ANNOTATION: "p", "alpha.kubernetes.io/provided-node-ip": "10.9.0.2,fd09::2"});
        let view = node(&json!({
            "metadata": {"uid": "u", "resourceVersion": "7", "deletionTimestamp": "now", "annotations": annotations},
            "spec": {"podCIDRs": ["FD00::/64", "010.0.0.1/24"], "taints": [{"key": UNINITIALIZED_TAINT}]},
            "status": {"images": [], "addresses": [{"address": "node-1"}, {"address": "10.9.0.1"}]},
        }));
        assert_eq!(view.blocks.unwrap(), ["fd00::/64".parse().unwrap(), "10.0.0.0/24".parse().unwrap()]);
        assert_eq!(view.addresses, ["10.9.0.2", "fd09::2", "10.9.0.1"].iter().map(|it| it.parse().unwrap()).collect());
        assert_eq!((view.origin.as_deref(), view.version), (Some("p"), 7));
        assert!(view.terminating && view.uninitialized);
    }

    #[rstest]
    #[case("kube-controller-manager", "f:podCIDRs", true)]
    #[case("node-ipam-controller", "f:podCIDR", true)]
    #[case("kube-controller-manager", "f:taints", false)]
    #[case("kubectl-patch", "f:podCIDRs", false)]
    #[case("clustercidr-controller", "f:podCIDRs", false)]
    fn only_allocators_count_as_rivals(#[case] manager: &str, #[case] field: &str, #[case] is_rival: bool) {
        let fields = json!([{"manager": manager, "fieldsV1": {"f:spec": {field: {}}}}]);
        let spec = json!({"podCIDRs": ["10.0.0.0/24"]});
        assert_eq!(
            node(&json!({"metadata": {"managedFields": fields}, "spec": spec})).other_allocator.is_some(),
            is_rival
        );
    }

    #[rstest]
    fn what_the_api_server_does_not_validate_fails_nothing(
        #[values("5", r#"{"f:spec":[]}"#, r#"{"f:spec":{},"f:spec":7}"#, r#"{"\ud800":{}}"#, &nested(9999))] odd: &str,
    ) {
        let metadata = format!(r#""metadata":{{"managedFields":[{{"fieldsV1":{odd}}}]}}"#);
        parse(Resource::Nodes, &format!(r#"{{{metadata},"spec":{{"podCIDRs":["10.0.0.0/24"]}}}}"#)).unwrap();
        parse(Resource::Pools, &format!(r#"{{{metadata},"spec":{odd},"status":{odd}}}"#)).unwrap();
    }

    #[test]
    fn a_pool_is_read_with_its_annotations() {
        let json = json!({"metadata": {"annotations": {CLOSED_ANNOTATION: "a", RESERVED_ANNOTATION: "b"}}});
        let Object::Pool(pool) = parse(Resource::Pools, &json.to_string()).unwrap() else { panic!("no pool") };
        assert_eq!((&*pool.closed, &*pool.reserved, pool.spec), ("a", "b", Err(InvalidPool::NoRange)));
    }
}
