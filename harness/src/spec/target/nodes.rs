//! What a target wants done for each node: the objects that its agent would make, and blocks that are preset.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Target, template};
use crate::model::error::Result;
use crate::model::pool::Pool;

/// A write that gives a node the scenario's blocks.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Preset {
    /// Merged into the object of that name, which is made if there is none.
    pub object: Value,
    /// One write for each `block`, and not one for all `blocks`.
    #[serde(default)]
    pub each_block: bool,
    /// Undone when the node goes. Otherwise that is left to the allocator.
    #[serde(default)]
    pub remove_with_node: bool,
}

/// One node of a scenario.
#[derive(Clone, Copy)]
pub(crate) struct NodeSetting<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    /// Those that the scenario presets.
    pub blocks: &'a [String],
    pub pool: Option<&'a Pool>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct NodeWrite {
    pub object: Value,
    pub remove_with_node: bool,
    /// Whether every node writes to this same object.
    pub is_shared: bool,
}

impl NodeWrite {
    pub fn is_to_same_object(&self, other: &Self) -> bool {
        identity(&self.object) == identity(&other.object)
    }
}

fn identity(object: &Value) -> [&Value; 3] {
    [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]]
}

impl<'a> NodeSetting<'a> {
    /// Made-up values, which no scenario's node has.
    pub(super) fn sample(blocks: &'a [String], pool: Option<&'a Pool>) -> Self {
        Self { name: "ipamcheck-sample", uid: "sample", blocks, pool }
    }

    pub(super) fn sample_blocks() -> [String; 1] {
        ["192.0.2.0/24".into()]
    }

    pub(super) fn names(&self, block: Option<&String>) -> Value {
        let mut names = json!({"node": self.name, "uid": self.uid, "blocks": self.blocks});
        if let Some(block) = block {
            names["block"] = json!(block);
        }
        names
    }
}

impl Target {
    pub fn node_objects(&self, node: &NodeSetting<'_>) -> Result<Vec<NodeWrite>> {
        self.file.node_objects.iter().map(|object| self.write(object, node, None, true)).collect()
    }

    pub fn sample_node_objects(&self) -> Result<Vec<NodeWrite>> {
        let pools = template::sample_pools(&self.file);
        self.node_objects(&NodeSetting { name: "sample", uid: "sample", blocks: &[], pool: pools.first() })
    }

    /// The writes that give a node its preset blocks. One may be to the Node itself.
    pub fn presets(&self, node: &NodeSetting<'_>) -> Result<Vec<NodeWrite>> {
        let (blocks, mut writes) = (&self.file.blocks, Vec::new());
        let Some(first) = node.blocks.first() else { return Ok(writes) };
        for Preset { object, each_block, remove_with_node } in &blocks.preset {
            for block in if *each_block { node.blocks.iter().map(Some).collect() } else { vec![None] } {
                writes.push(self.write(object, node, block, *remove_with_node)?);
            }
        }
        if writes.is_empty() {
            let mut object = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node.name}});
            match &blocks.annotation {
                Some(key) => object["metadata"]["annotations"] = json!({key: node.blocks.join(",")}),
                None => object["spec"] = json!({"podCIDR": first, "podCIDRs": node.blocks}),
            }
            writes.push(NodeWrite { object, remove_with_node: false, is_shared: false });
        }
        Ok(writes)
    }

    fn write(
        &self,
        template: &Value,
        node: &NodeSetting<'_>,
        block: Option<&String>,
        remove_with_node: bool,
    ) -> Result<NodeWrite> {
        let render = |node: &NodeSetting<'_>, block| self.render(template, node.names(block), node.pool);
        let (object, blocks) = (render(node, block)?, NodeSetting::sample_blocks());
        let of_another = render(&NodeSetting::sample(&blocks, node.pool), block.and(blocks.first()))?;
        Ok(NodeWrite { is_shared: identity(&object) == identity(&of_another), object, remove_with_node })
    }
}
