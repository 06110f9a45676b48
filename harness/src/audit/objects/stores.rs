//! The block stores of network plug-ins.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::values::Texts;
use crate::audit::inventory::Store;
use crate::cluster::store::{self, BlockStore};
use crate::model::error::{Context, Result};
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
    let holds_blocks = |key: &str| ["-pod-cidr", "node-subnets", "node-subnet"].iter().any(|end| key.ends_with(end));
    let wanted = annotations.iter().filter(|(key, _)| holds_blocks(key));
    let wanted: Map<_, _> = wanted.map(|(key, value)| (key.clone(), value.0.as_str().into())).collect();
    if wanted.is_empty() { Value::Null } else { json!({"metadata": {"name": name, "annotations": wanted}}) }
}
