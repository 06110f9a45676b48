//! Block stores, which tell who holds which block. They need no cluster: objects go in, and claims come out.

mod claims;
mod field;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::Value;

use self::claims::Claims;
use self::field::{Field, POD_CIDRS};
use crate::model::error::Result;
use crate::spec::target::{Blocks, Target};

/// Reads blocks out of the objects of one kind.
pub(crate) trait BlockStore: Send + Sync {
    fn kind(&self) -> &StoreKind;

    /// What an object of that kind claims.
    fn claims(&self, object: &Value) -> Vec<Claim>;

    /// Whether the API server refuses to change a block that is set.
    fn is_write_once(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoreKind {
    pub api_version: String,
    pub kind: String,
    /// The only namespace that counts, if there is one.
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    /// The object that says so, as `KIND NAME` or `KIND NAMESPACE/NAME`.
    pub owner: String,
    pub node: Option<String>,
    /// As it is spelled there. A value that is no CIDR is kept, so that it can be reported.
    pub cidr: String,
}

impl StoreKind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), namespace: None }
    }

    pub fn nodes() -> Self {
        Self::new("v1", "Node")
    }

    fn claims(&self, object: &Value, node: Option<&str>, cidrs: &Value) -> Vec<Claim> {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let owner = || match object["metadata"]["namespace"].as_str() {
            Some(namespace) => format!("{} {namespace}/{name}", self.kind),
            None => format!("{} {name}", self.kind),
        };
        cidrs_in(cidrs).into_iter().map(|cidr| Claim { owner: owner(), node: node.map(Into::into), cidr }).collect()
    }
}

pub(crate) fn stores(blocks: &Blocks, variables: &BTreeMap<String, String>) -> Result<Vec<Box<dyn BlockStore>>> {
    let field = |kind, pointer| Box::new(Field { kind, pointer }) as Box<dyn BlockStore>;
    let annotation = |key: &String| format!("/metadata/annotations/{}", key.replace('/', "~1"));
    let mut stores = Vec::from_iter(blocks.annotation.iter().map(|key| field(StoreKind::nodes(), annotation(key))));
    stores.extend(blocks.object.iter().map(|it| field(StoreKind::new(&it.api_version, &it.kind), it.path.clone())));
    for source in &blocks.claims {
        stores.push(Box::new(Claims::new(source, variables)?));
    }
    Ok(if stores.is_empty() { vec![field(StoreKind::nodes(), POD_CIDRS.into())] } else { stores })
}

pub(crate) fn of_target(target: &Target) -> Result<Vec<Box<dyn BlockStore>>> {
    stores(&target.file.blocks, &target.variables)
}

/// A list of CIDRs, that list as JSON text, or text with commas.
fn cidrs_in(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(cidrs_in).collect(),
        Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| {
            text.split(',').map(str::trim).filter(|block| !block.is_empty()).map(str::to_owned).collect()
        }),
        other => vec![other.to_string()],
    }
}
