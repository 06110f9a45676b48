//! What the allocator reads of a Node.

use std::collections::BTreeMap;

use ipnet::IpNet;
use kube::api::DynamicObject;
use serde_json::Value;

use crate::store::Store;

#[derive(Clone)]
pub struct Node {
    pub uid: String,
    pub name: String,
    pub version: String,
    pub labels: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    pub terminating: bool,
    pub provider_id: Option<String>,
    pub taints: Vec<Value>,
    pub blocks: Vec<IpNet>,
}

impl Node {
    pub fn read(object: DynamicObject, store: Store) -> Self {
        let blocks = store.blocks_on(&object);
        let DynamicObject { metadata, data, .. } = object;
        Self {
            uid: metadata.uid.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            terminating: metadata.deletion_timestamp.is_some(),
            provider_id: data["spec"]["providerID"].as_str().map(Into::into),
            taints: data["spec"]["taints"].as_array().cloned().unwrap_or_default(),
            blocks,
        }
    }
}
