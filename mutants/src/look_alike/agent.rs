//! The allocator that runs on each node. A block's object is named after it, so that only one agent can make it, and
//! is owned by the Node, so that the garbage collector frees it.

use std::io::read_to_string;
use std::net::{Ipv4Addr, TcpStream};

use kube::ResourceExt;
use kube::api::PostParams;
use serde_json::json;

use crate::Options;
use crate::api::{Cluster, GROUP, RETRY_PAUSE, Result};
use crate::picker::{Fault, Picker};

pub async fn run(cluster: &Cluster, options: &Options, mut picker: Picker) -> Result {
    let greeting = read_to_string(TcpStream::connect((Ipv4Addr::LOCALHOST, options.cloud_port))?)?;
    if greeting != "welcome" || picker.fault == Some(Fault::Crashes) {
        return Err("the cloud does not know this node".into());
    }
    loop {
        match round(cluster, options, &mut picker).await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(error) => {
                eprintln!("{} will try again: {error}", options.node);
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}

/// Takes one more block, or waits for a change. Returns whether the node has enough blocks.
async fn round(cluster: &Cluster, options: &Options, picker: &mut Picker) -> Result<bool> {
    let (name, nodes, affinities) = (&options.node, cluster.nodes().await?, cluster.own("Affinity").await?);
    let uid = nodes.items.iter().find(|node| node.name_any() == *name).and_then(ResourceExt::uid).ok_or("no node")?;
    let specs = || affinities.items.iter().map(|affinity| &affinity.data["spec"]);
    if specs().filter(|spec| spec["nodeUID"] == uid).count() >= options.blocks {
        return Ok(true);
    }
    picker.begin(Some(&nodes));
    specs().for_each(|spec| picker.note(spec["node"].as_str().unwrap_or_default(), [&spec["cidr"]]));
    let Some(blocks) = picker.pick(&options.ranges()) else {
        affinities.outdated().await;
        return Ok(false);
    };
    let mut metadata = json!({"name": blocks[0].replace(['.', ':', '/'], "-")});
    if picker.fault == Some(Fault::Overlaps) && specs().any(|spec| spec["cidr"] == blocks[0]) {
        metadata["name"] = json!(name);
    }
    if picker.fault != Some(Fault::Leaks) {
        metadata["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}]);
    }
    let spec = json!({"node": name, "nodeUID": uid, "cidr": blocks[0]});
    let affinity = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Affinity", "metadata": metadata, "spec": spec});
    affinities.objects.create(&PostParams::default(), &serde_json::from_value(affinity)?).await?;
    Ok(false)
}
