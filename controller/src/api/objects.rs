//! The few fields that are read of each kind. The rest, a node's status above all, is skipped while parsing.

use std::collections::BTreeMap;

use ipnet::IpNet;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use crate::allocator::{InvalidPool, NodeView, Uid, parse_cidr};
use crate::crd::{ClusterCidrSpec, ClusterCidrStatus, FINALIZER};

/// On a node: the UID of the pool that served it.
pub(crate) const POOL_ANNOTATION: &str = "networking.x-k8s.io/cluster-cidr-uid";
/// On a node: written only to move its resource version.
pub(crate) const FENCE_ANNOTATION: &str = "networking.x-k8s.io/cluster-cidr-fence";

/// A kind that can be listed and watched.
pub(crate) trait Resource: DeserializeOwned + Send + 'static {
    const PLURAL: &str;
    /// Where it may be served, best first.
    const PATHS: &[&str];
    /// Whether a cluster may lack the kind altogether.
    const OPTIONAL: bool = false;

    fn metadata(&self) -> &Metadata;
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) uid: Uid,
    pub(crate) name: String,
    pub(crate) resource_version: String,
    pub(crate) finalizers: Vec<String>,
    labels: BTreeMap<String, String>,
    annotations: Annotations,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
struct Annotations {
    #[serde(rename = "networking.x-k8s.io/cluster-cidr-uid")]
    pool: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Node {
    metadata: Metadata,
    spec: NodeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,
}

impl Resource for Node {
    const PLURAL: &str = "nodes";
    const PATHS: &[&str] = &[super::NODES];

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

impl From<Node> for NodeView {
    fn from(Node { metadata, spec }: Node) -> Self {
        Self {
            uid: metadata.uid,
            name: metadata.name,
            version: metadata.resource_version,
            labels: metadata.labels,
            terminating: metadata.deletion_timestamp.is_some(),
            blocks: (!spec.pod_cidrs.is_empty()).then(|| parse_all(&spec.pod_cidrs)),
            origin: metadata.annotations.pool,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct ClusterCidr {
    pub(crate) metadata: Metadata,
    /// Parsed apart, so that one pool that cannot be read does not fail the list of all.
    spec: Option<Box<RawValue>>,
    pub(crate) status: ClusterCidrStatus,
}

impl ClusterCidr {
    pub(crate) fn spec(&self) -> Result<ClusterCidrSpec, InvalidPool> {
        let spec = self.spec.as_ref().ok_or(InvalidPool::NoRange)?;
        serde_json::from_str(spec.get()).map_err(|error| InvalidPool::Unreadable(error.to_string()))
    }

    pub(crate) fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub(crate) fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }
}

impl Resource for ClusterCidr {
    const PLURAL: &str = "clustercidrs";
    const PATHS: &[&str] = &[super::CLUSTER_CIDRS];

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ServiceCidr {
    metadata: Metadata,
    spec: ServiceCidrSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceCidrSpec {
    cidrs: Vec<String>,
}

impl ServiceCidr {
    pub(crate) fn ranges(&self) -> Vec<IpNet> {
        parse_all(&self.spec.cidrs)
    }
}

impl Resource for ServiceCidr {
    const PLURAL: &str = "servicecidrs";
    const PATHS: &[&str] = &["/apis/networking.k8s.io/v1/servicecidrs", "/apis/networking.k8s.io/v1beta1/servicecidrs"];
    const OPTIONAL: bool = true;

    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

/// The API server has validated these, with a parser that accepts no more than ours.
fn parse_all(cidrs: &[String]) -> Vec<IpNet> {
    cidrs.iter().filter_map(|cidr| parse_cidr(cidr)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_served_node_is_read_with_its_origin() {
        let node = json!({
            "metadata": {"uid": "u", "deletionTimestamp": "now", "annotations": {POOL_ANNOTATION: "p"}},
            "spec": {"podCIDRs": ["FD00::/64", "010.0.0.1/24"]},
            "status": {"images": []},
        });
        let view = NodeView::from(serde_json::from_value::<Node>(node).unwrap());
        assert_eq!(view.blocks.unwrap(), ["fd00::/64".parse().unwrap(), "10.0.0.0/24".parse().unwrap()]);
        assert_eq!(view.origin.as_deref(), Some("p"));
        assert!(view.terminating);
    }
}
