//! Pods.

use serde::Deserialize;
use serde_json::Value;

use super::object::Section::{Metadata, Spec, Status};
use super::values::{FactsBuilder, Text, Texts, address, hash};
use super::{Object, programs};
use crate::audit::inventory::{Body, Network, Pod, Waiting};
use crate::audit::plugins::{KUBE_OVN_SUBNET, POD_NETWORKS};
use crate::model::settings::items;

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodIp {
    ip: Text,
}

pub(super) fn read(object: &Object<'_>, namespace: &str, name: &str, facts: &mut FactsBuilder) -> Result<Body, String> {
    // A pod keeps its address in its status after that was freed.
    let runs = || {
        let containers: Value = object.get(Status, "containerStatuses").unwrap_or_default();
        items(&containers).any(|container| container["state"]["running"].is_object())
    };
    let phase = object.word(Status, "phase");
    if matches!(phase, "Succeeded" | "Failed") || (object.raw(Metadata, "deletionTimestamp").is_some() && !runs()) {
        return Ok(Body::Nothing);
    }
    let (node, is_on_host) = (object.text(Spec, "nodeName")?, object.text(Spec, "hostNetwork")? == "true");
    if is_on_host || namespace == "kube-system" {
        programs::read(object, namespace, name, &node, facts);
    }
    if is_on_host {
        return Ok(Body::Nothing);
    }
    let (all, first): (Vec<PodIp>, _) = (object.get(Status, "podIPs")?, object.text(Status, "podIP")?);
    let first = Some(&*first).filter(|first| !first.is_empty() && all.iter().all(|it| it.ip.0 != *first));
    if all.is_empty() && first.is_none() && phase == "Pending" && !node.is_empty() {
        return Ok(Body::Waiting(Box::new(Waiting { node: node.into(), since: scheduled(object).parse().ok() })));
    }
    let addresses = facts.addresses("some pods' addresses", all.iter().map(|it| &*it.ip.0).chain(first));
    // Where each pod is a machine, as on Fargate, the two have one address.
    if addresses.first().is_none_or(|&first| address(object.word(Status, "hostIP")) == Some(first)) {
        return Ok(Body::Nothing);
    }
    Ok(Body::Pod(Pod { node: node.into(), addresses: addresses.as_slice().into(), network: network(object) }))
}

fn scheduled<'a>(object: &Object<'a>) -> &'a str {
    object.word(Status, "startTime").max(object.word(Metadata, "creationTimestamp"))
}

fn network(object: &Object<'_>) -> Network {
    let Some(text) = object.raw(Metadata, "annotations").map(|it| it.get()) else { return Network::Cluster };
    let chosen = POD_NETWORKS.iter().filter(|(key, _)| text.contains(key)).find_map(|&(key, default)| {
        let Text(name) = object.get::<Texts>(Metadata, "annotations").ok()?.remove(key)?;
        Some(match key {
            _ if name == default => Network::Cluster,
            KUBE_OVN_SUBNET => Network::Subnet(hash(&name)),
            _ => Network::Own(hash(&name)),
        })
    });
    chosen.unwrap_or(Network::Cluster)
}
