//! The block stores of network plug-ins.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::values::{FactsBuilder, Texts, range, text};
use crate::audit::plugins::{BLOCKLESS, CILIUM, Evidence, Store};
use crate::audit::statement::{Authority, Statement, Trait};
use crate::cluster::store::{self, BlockStore};
use crate::model::error::{Context, Result};
use crate::model::settings::items;
use crate::spec::target::Blocks;

const BUILT_IN: &str = include_str!("stores.yaml");

pub(super) fn built_in() -> Result<Vec<(Store, Box<dyn BlockStore>)>> {
    let all: BTreeMap<Store, Blocks> = serde_saphyr::from_str(BUILT_IN).cannot("read the built-in block stores")?;
    let mut stores = Vec::new();
    for (name, blocks) in all {
        stores.extend(store::stores(&blocks, &BTreeMap::new())?.into_iter().map(|source| (name, source)));
    }
    Ok(stores)
}

/// As much of a node as the built-in stores read, or null if they would find nothing.
pub(super) fn annotated_node(name: &str, annotations: &Texts) -> Value {
    let holds_blocks = |key: &str| key.contains("pod-cidr") || key.contains("node-subnet");
    let wanted = annotations.iter().filter(|(key, _)| holds_blocks(key));
    let wanted: Map<_, _> = wanted.map(|(key, value)| (key.clone(), value.0.as_str().into())).collect();
    if wanted.is_empty() { Value::Null } else { json!({"metadata": {"name": name, "annotations": wanted}}) }
}

/// What it says besides its blocks.
pub(super) fn cilium_node(name: &str, spec: &Value, facts: &mut FactsBuilder) {
    facts.sign(CILIUM, Evidence::Trace, name);
    let is_filled = |value: &Value| value.as_object().is_some_and(|it| !it.is_empty()) || items(value).next().is_some();
    // A node whose addresses come from a cloud has them in `pool`, and a `podCIDRs` that nothing uses.
    if is_filled(&spec["ipam"]["pool"]) {
        facts.state(Statement::Mode(CILIUM, Authority::Secondhand, BLOCKLESS));
    } else if is_filled(&spec["ipam"]["pools"]["allocated"]) {
        facts.has(Trait::CiliumMultiPool);
    }
    for entry in items(&spec["addresses"]).filter(|it| it["type"] == "CiliumInternalIP") {
        facts.own_address(CILIUM, "CiliumInternalIP", name, &text(&entry["ip"]));
    }
    for (key, what) in [("health", "health address"), ("ingress", "Ingress address")] {
        ["ipv4", "ipv6"].iter().for_each(|family| facts.own_address(CILIUM, what, name, &text(&spec[key][family])));
    }
}

/// A block that has lost its node stays taken while any address in it is.
pub(super) fn ipam_block(spec: &Value, facts: &mut FactsBuilder) {
    if spec["affinity"].is_null() && spec["deleted"] != true {
        range(&text(&spec["cidr"])).into_iter().for_each(|block| facts.state(Statement::Orphan(block)));
    }
}
