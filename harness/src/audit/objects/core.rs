//! Nodes, pods and Services.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::values::{FactsBuilder, Text, Texts, address, part, range, word};
use super::{Metadata, Object, programs};
use crate::audit::inventory::{Body, Node, Pod, Store};
use crate::model::settings::items;

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    #[serde(rename = "podCIDR")]
    pod_cidr: Text,
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Option<Vec<Text>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    addresses: Option<Vec<NodeAddress>>,
    allocatable: Option<Resources>,
    capacity: Option<Resources>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAddress {
    r#type: Text,
    address: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    pods: Text,
}

pub(super) fn node(
    object: &Object<'_>,
    metadata: &Metadata<'_>,
    annotations: &Texts,
    facts: &mut FactsBuilder,
) -> Result<Body, String> {
    let (spec, status): (NodeSpec, NodeStatus) = (part(object.spec, "spec")?, part(object.status, "status")?);
    let labels: Texts = part(metadata.labels, "metadata.labels")?;
    let has_label = |key: &str, value: &str| labels.get(key).is_some_and(|it| it.0 == value);
    // A virtual node reports the address of the pod that implements it.
    let is_virtual = has_label("type", "virtual-kubelet") || has_label("type", "kwok");
    let mut node = Node {
        uid: word(metadata.uid).into(),
        max_pods: status.allocatable.or(status.capacity).and_then(|it| count(&it.pods.0)),
        needs_no_block: metadata.deletion_timestamp.is_some() || is_virtual,
        ..Node::default()
    };
    for Text(text) in spec.pod_cidrs.iter().flatten().chain([&spec.pod_cidr]).filter(|text| !text.0.is_empty()) {
        match range(text) {
            Some(block) if node.blocks.contains(&block) => {}
            Some(block) => node.blocks.push(block),
            None => {
                facts.claim(Store::Spec, &metadata.name.0, true, text);
                node.needs_no_block = true;
            }
        }
    }
    for (addresses, r#type) in [(&mut node.internal, "InternalIP"), (&mut node.external, "ExternalIP")] {
        let texts = status.addresses.iter().flatten().filter(|it| it.r#type.0 == r#type && !is_virtual);
        *addresses = facts.addresses("some nodes' addresses", texts.map(|it| &it.address));
    }
    // A kubelet can report tens of thousands.
    let internal: HashSet<_> = node.internal.iter().collect();
    node.external.retain(|address| !internal.contains(address));
    programs::of_node(&node, annotations, facts);
    if node.blocks.is_empty() {
        node.labels = labels.into_iter().map(|(key, value)| (key, value.0)).collect();
    }
    Ok(Body::Node(Box::new(node)))
}

/// Kubernetes prints a quantity of 1000 as `1k`.
fn count(quantity: &str) -> Option<u32> {
    match quantity.strip_suffix('k') {
        Some(thousands) => thousands.parse::<u32>().ok()?.checked_mul(1000),
        None => quantity.parse().ok(),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct PodSpec<'a> {
    node_name: Text,
    host_network: Text,
    containers: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct PodStatus<'a> {
    phase: Option<&'a RawValue>,
    #[serde(rename = "podIP")]
    pod_ip: Text,
    #[serde(rename = "podIPs")]
    pod_ips: Option<Vec<PodIp>>,
    #[serde(rename = "hostIP")]
    host_ip: Option<&'a RawValue>,
    #[serde(rename = "containerStatuses")]
    containers: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodIp {
    ip: Text,
}

pub(super) fn pod(object: &Object<'_>, metadata: &Metadata<'_>, facts: &mut FactsBuilder) -> Result<Body, String> {
    let (spec, status): (PodSpec<'_>, PodStatus<'_>) = (part(object.spec, "spec")?, part(object.status, "status")?);
    // A pod keeps its address in its status after that was freed.
    let runs = || {
        let containers: Value = part(status.containers, "").unwrap_or_default();
        items(&containers).any(|container| container["state"]["running"].is_object())
    };
    if matches!(word(status.phase), "Succeeded" | "Failed") || (metadata.deletion_timestamp.is_some() && !runs()) {
        return Ok(Body::Nothing);
    }
    if spec.host_network.0 == "true" || metadata.namespace.0 == "kube-system" {
        programs::of_pod(&metadata.namespace.0, &metadata.name.0, spec.containers, facts);
    }
    if spec.host_network.0 == "true" {
        return Ok(Body::Nothing);
    }
    let texts = status.pod_ips.iter().flatten().map(|it| &it.ip).chain([&status.pod_ip]);
    let addresses = facts.addresses("some pods' addresses", texts);
    // Where each pod is a machine, as on Fargate, the two have one address.
    if addresses.is_empty() || status.host_ip.is_some() && addresses.first().copied() == address(word(status.host_ip)) {
        return Ok(Body::Nothing);
    }
    Ok(Body::Pod(Pod { node: spec.node_name.0.into(), addresses: addresses.into() }))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServiceSpec {
    #[serde(rename = "clusterIP")]
    cluster_ip: Text,
    #[serde(rename = "clusterIPs")]
    cluster_ips: Option<Vec<Text>>,
}

pub(super) fn service(object: &Object<'_>, facts: &mut FactsBuilder) -> Result<Body, String> {
    let spec: ServiceSpec = part(object.spec, "spec")?;
    let texts = spec.cluster_ips.iter().flatten().chain([&spec.cluster_ip]);
    Ok(Body::ClusterIps(facts.addresses("some ClusterIPs", texts).into()))
}
