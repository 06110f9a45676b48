//! Nodes.

use std::collections::HashSet;

use serde::Deserialize;

use super::object::Section::{Metadata, Spec, Status};
use super::values::{FactsBuilder, Text, Texts, members, range};
use super::{Object, k3s};
use crate::audit::complaints::{NETWORK_UNAVAILABLE, PLUGIN_NOT_READY, Reason};
use crate::audit::inventory::{Body, Complaint, Node};
use crate::audit::plugins::{Evidence, FLANNEL, OWN_ADDRESSES, PLUGINS, Store};
use crate::audit::statement::Trait;

const FLANNEL_TUNNELS: [&str; 4] = ["vxlan", "wireguard", "ipip", "udp"];
const VIRTUAL_TYPES: [&str; 3] = ["virtual-kubelet", "virtual-node", "kwok"];
const TALOS_SETTING: &str = "cluster.network.podSubnets in every node's machine config, and run `talosctl upgrade-k8s`";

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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: Text,
    status: Text,
    reason: Text,
    message: Text,
}

pub(super) fn read(
    object: &Object<'_>,
    name: &str,
    annotations: &Texts,
    facts: &mut FactsBuilder,
) -> Result<Body, String> {
    let labels: Texts = object.get(Metadata, "labels")?;

    // A virtual node reports the address of the pod that implements it.
    let is_virtual = labels.iter().any(|(key, Text(value))| key.ends_with("type") && VIRTUAL_TYPES.contains(&&**value));
    let max_pods = |key| object.get(Status, key).map(|it: Resources| count(&it.pods.0));
    let mut node = Node {
        uid: object.word(Metadata, "uid").into(),
        max_pods: max_pods("allocatable")?.or(max_pods("capacity")?),
        needs_no_block: object.raw(Metadata, "deletionTimestamp").is_some() || is_virtual,
        ..Node::default()
    };
    let mut blocks: Vec<Text> = object.get(Spec, "podCIDRs")?;
    blocks.push(object.get(Spec, "podCIDR")?);
    for Text(text) in blocks.iter().filter(|text| !text.0.is_empty()) {
        match range(text) {
            Some(block) if node.blocks.contains(&block) => {}
            Some(block) => node.blocks.push(block),
            None => {
                facts.claim(Store::Spec, name, true, text);
                node.needs_no_block = true;
            }
        }
    }
    let reported: Vec<NodeAddress> = object.get(Status, "addresses")?;
    for (addresses, r#type) in [(&mut node.internal, "InternalIP"), (&mut node.external, "ExternalIP")] {
        let texts = reported.iter().filter(|it| it.r#type.0 == r#type && !is_virtual);
        *addresses = facts.addresses("some nodes' addresses", texts.map(|it| &*it.address.0));
    }
    // A kubelet can report tens of thousands.
    let internal: HashSet<_> = node.internal.iter().collect();
    node.external.retain(|address| !internal.contains(address));

    let conditions: Vec<Condition> = object.get(Status, "conditions")?;
    conditions.iter().for_each(|condition| read_condition(name, condition, &mut node, facts));
    read_traces(name, annotations, &conditions, facts);
    if annotations.get("flannel.alpha.coreos.com/backend-type").is_some_and(|it| FLANNEL_TUNNELS.contains(&&*it.0)) {
        facts.has(Trait::CarriesTraffic(FLANNEL));
    }
    k3s::read_node_args(&node, annotations, facts);
    if object.raw(Status, "nodeInfo").is_some_and(|it| it.get().contains("\"Talos (")) {
        facts.has(Trait::RangeSetting(TALOS_SETTING));
    }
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

fn read_condition(name: &str, condition: &Condition, node: &mut Node, facts: &mut FactsBuilder) {
    let Condition { r#type: Text(r#type), status: Text(status), reason: Text(cause), message: Text(message) } =
        condition;
    // GKE sets the same reasons where the cloud gives each node its block, and makes no routes.
    if cause.ends_with("RouteCreated") && !message.contains("implicit") {
        facts.has(Trait::CloudRoutes);
    }
    node.has_route |= cause == "RouteCreated";
    let reason: &'static Reason = match (r#type.as_str(), &*status.to_lowercase()) {
        ("NetworkUnavailable", "true") => &NETWORK_UNAVAILABLE,
        ("Ready", "false") if message.contains("NetworkPluginNotReady") => &PLUGIN_NOT_READY,
        ("Ready", "unknown") => return node.is_silent = true,
        _ => return,
    };
    let diagnosis = reason.diagnose(cause);
    node.complaints.push(Complaint { reason, diagnosis, pods: String::new(), node: name.into(), range: None });
}

fn read_traces(name: &str, annotations: &Texts, conditions: &[Condition], facts: &mut FactsBuilder) {
    let texts = || annotations.keys().chain(conditions.iter().map(|it| &it.reason.0));
    for plugin in PLUGINS.iter().filter(|it| texts().any(|text| it.traces.iter().any(|it| text.starts_with(it)))) {
        facts.sign(plugin.name, Evidence::Trace, name);
        for (_, end, what) in OWN_ADDRESSES.iter().filter(|it| it.0 == plugin.name) {
            let lists = annotations.iter().filter(|(key, _)| key.ends_with(end));
            lists.flat_map(|it| members(&it.1.0)).for_each(|text| facts.own_address(plugin.name, what, name, text));
        }
    }
}
