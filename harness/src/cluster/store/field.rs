//! Blocks in one field of an object that has its node's name, such as the Node itself.

use serde_json::Value;

use super::{BlockStore, Claim, StoreKind};

pub(super) const POD_CIDRS: &str = "/spec/podCIDRs";

pub(super) struct Field {
    pub kind: StoreKind,
    pub pointer: String,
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
