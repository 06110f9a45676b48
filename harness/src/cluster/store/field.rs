//! Blocks in one field of an object that has its node's name, such as the Node itself.

use serde_json::Value;

use super::{BlockStore, Claim, StoreKind};
use crate::spec::target::PerNodeObject;

const POD_CIDRS: &str = "/spec/podCIDRs";

pub(super) struct Field {
    kind: StoreKind,
    pointer: String,
}

impl Field {
    pub fn node_spec() -> Self {
        Self { kind: StoreKind::nodes(), pointer: POD_CIDRS.into() }
    }

    pub fn annotation(key: &str) -> Self {
        Self { kind: StoreKind::nodes(), pointer: format!("/metadata/annotations/{}", key.replace('/', "~1")) }
    }

    pub fn named_after_node(object: &PerNodeObject) -> Self {
        Self { kind: StoreKind::new(&object.api_version, &object.kind), pointer: object.path.clone() }
    }
}

impl BlockStore for Field {
    fn kind(&self) -> &StoreKind {
        &self.kind
    }

    fn claims(&self, object: &Value) -> Vec<Claim> {
        let cidrs = object.pointer(&self.pointer).unwrap_or(&Value::Null);
        self.kind.claims(object, object["metadata"]["name"].as_str(), cidrs)
    }

    fn is_write_once(&self) -> bool {
        self.kind == StoreKind::nodes() && self.pointer == POD_CIDRS
    }
}
