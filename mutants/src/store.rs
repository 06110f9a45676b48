//! Where a node's blocks are kept.

use std::collections::HashMap;

use clap::ValueEnum;
use ipnet::{IpAdd, IpNet};
use kube::ResourceExt;
use kube::api::{DeleteParams, DynamicObject, Patch, PatchParams};
use serde_json::json;

use crate::api::{self, Cluster, GROUP, Objects};
use crate::cidr;
use crate::node::Node;
use crate::sample::{Bug, UNFINISHED};
use crate::switches::{Fault, Habit};

const ANNOTATION: &str = "mutants.example.com/pod-cidrs";
pub const NODE_FINALIZER: &str = "mutants.example.com/holds-block";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Store {
    /// In `spec.podCIDRs`.
    Spec,
    /// In an annotation of the node.
    Annotation,
    /// In an Allotment object with the node's name.
    Object,
}

impl Store {
    /// The blocks that the Node object itself shows.
    pub fn blocks_on(self, node: &DynamicObject) -> Vec<IpNet> {
        match self {
            Self::Spec => cidr::parse_list(&node.data["spec"]["podCIDRs"]),
            Self::Annotation => {
                let text = node.annotations().get(ANNOTATION);
                text.into_iter().flat_map(|text| text.split(',')).filter_map(cidr::parse).collect()
            }
            Self::Object => Vec::new(),
        }
    }

    /// The blocks that other objects show, by the node's UID. It deletes those of nodes that are gone.
    pub async fn recover(self, cluster: &Cluster, nodes: &[Node]) -> HashMap<String, Vec<IpNet>> {
        let mut blocks = HashMap::new();
        if self == Self::Object {
            for allotment in api::list_all(&allotments(cluster)).await {
                let spec = &allotment.data["spec"];
                match nodes.iter().find(|node| spec["nodeUID"] == node.uid) {
                    Some(node) => drop(blocks.insert(node.uid.clone(), cidr::parse_list(&spec["cidrs"]))),
                    None => self.discard(cluster, &allotment.name_any()).await,
                }
            }
        }
        blocks
    }

    /// Removes what a deleted node left behind.
    pub async fn discard(self, cluster: &Cluster, name: &str) {
        if self == Self::Object {
            let (allotments, params) = (allotments(cluster), DeleteParams::default());
            api::retry(|| allotments.delete(name, &params)).await;
        }
    }

    pub async fn write(self, cluster: &Cluster, node: &Node, blocks: &[IpNet]) -> kube::Result<DynamicObject> {
        let cidrs = format_blocks(blocks);
        let mut patch = match self {
            Self::Spec => json!({"spec": {"podCIDR": cidrs.first(), "podCIDRs": cidrs}}),
            Self::Annotation => json!({"metadata": {"annotations": {ANNOTATION: cidrs.join(",")}}}),
            Self::Object => {
                let allotment = json!({
                    "apiVersion": format!("{GROUP}/v1"), "kind": "Allotment", "metadata": {"name": node.name},
                    "spec": {"nodeUID": node.uid, "cidrs": cidrs},
                });
                return allotments(cluster)
                    .patch(&node.name, &PatchParams::apply(GROUP), &Patch::Apply(allotment))
                    .await;
            }
        };
        if !Fault::WritesByName.is_on() {
            patch["metadata"]["resourceVersion"] = json!(node.version);
        }
        if Bug::LeaksUnfinishedAssignments.is_on() {
            patch["metadata"]["annotations"][UNFINISHED] = json!("");
        }
        if Fault::WipesLabels.is_on() {
            patch["metadata"]["labels"] = json!(null);
        } else if Fault::WipesTaints.is_on() {
            patch["spec"]["taints"] = json!(null);
        } else if Fault::Uncordons.is_on() {
            patch["spec"]["unschedulable"] = json!(false);
        } else if Fault::WipesFinalizers.is_on() {
            patch["metadata"]["finalizers"] = json!(null);
        } else if Fault::OverlapsForAMoment.is_on() || Habit::HoldsNodes.is_on() {
            patch["metadata"]["finalizers"] = json!([&node.finalizers[..], &[NODE_FINALIZER.into()]].concat());
        }
        api::merge(&cluster.nodes(), &node.name, patch).await
    }
}

fn allotments(cluster: &Cluster) -> Objects {
    cluster.all(GROUP, "Allotment")
}

fn format_blocks(blocks: &[IpNet]) -> Vec<String> {
    let format_block = |block: &IpNet| match block {
        IpNet::V4(block) if Fault::MisalignsBlocks.is_on() => {
            format!("{}/{}", block.addr().saturating_add(1), block.prefix_len())
        }
        _ if Fault::HalvesBlocks.is_on() => format!("{}/{}", block.addr(), block.prefix_len() + 1),
        _ => block.to_string(),
    };
    let mut cidrs: Vec<String> = blocks.iter().map(format_block).collect();
    if Habit::Ipv6First.is_on() {
        cidrs.reverse();
    }
    if Fault::WritesOneFamily.is_on() {
        cidrs.truncate(1);
    }
    cidrs
}
