//! What the allocator reads of a Node.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use kube::api::DynamicObject;
use serde_json::Value;

use crate::store::Store;
use crate::switches::Fault;

/// The annotation in which some switches note the blocks that are about to be written.
pub const INTENT: &str = "mutants.example.com/intended-podCIDRs";

#[derive(Clone)]
pub struct Node {
    pub uid: String,
    pub name: String,
    pub version: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub terminating: bool,
    pub provider_id: Option<String>,
    pub taints: Vec<Value>,
    pub is_ready: bool,
    pub is_cordoned: bool,
    pub addresses: Vec<IpNet>,
    pub blocks: Vec<IpNet>,
}

impl Node {
    /// The node's key in the ledger.
    pub fn key(&self) -> String {
        match self.addresses.first() {
            Some(address) if Fault::KeysByAddress.is_on() => address.to_string(),
            _ if Fault::KeysByShortName.is_on() => self.name.split('.').take(1).collect(),
            _ if Fault::KeysByCutName.is_on() => self.name.chars().take(63).collect(),
            _ => self.uid.clone(),
        }
    }

    pub fn read(object: DynamicObject, store: Store) -> Self {
        let blocks = store.blocks_on(&object);
        let DynamicObject { metadata, data, .. } = object;
        let items = |list: &str| data["status"][list].as_array().into_iter().flatten();
        let address = |it: &Value| Some(IpNet::from(it["address"].as_str()?.parse::<IpAddr>().ok()?));
        Self {
            is_ready: items("conditions").any(|it| it["type"] == "Ready" && it["status"] == "True"),
            is_cordoned: data["spec"]["unschedulable"] == true,
            addresses: items("addresses").filter_map(address).collect(),
            uid: metadata.uid.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            terminating: metadata.deletion_timestamp.is_some(),
            provider_id: data["spec"]["providerID"].as_str().map(Into::into),
            taints: data["spec"]["taints"].as_array().cloned().unwrap_or_default(),
            blocks,
        }
    }
}
