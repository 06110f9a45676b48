//! The allocators that run as one process. Each round reads everything afresh, and writes what is due.

use futures::future::select_all;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

use crate::Store;
use crate::api::{Cluster, Listed, RETRY_PAUSE, Result, items};
use crate::picker::{Fault, Picker, Range, range};

const SUBNETS: &str = "mutants.example.com/subnets";

pub async fn run(cluster: &Cluster, store: Store, ranges: &[Range], mut picker: Picker) -> Result {
    loop {
        let round = match store {
            Store::JsonAnnotation => annotate(cluster, ranges, &mut picker).await,
            Store::PoolStatus => fill_tables(cluster, &mut picker).await,
            Store::MultiPool => answer_requests(cluster, &mut picker).await,
            _ => fill_cilium_nodes(cluster, ranges, &mut picker).await,
        };
        match round {
            Ok(lists) => drop(select_all(lists.iter().map(|list| Box::pin(list.outdated()))).await),
            Err(error) => {
                eprintln!("will try again: {error}");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}

async fn annotate(cluster: &Cluster, ranges: &[Range], picker: &mut Picker) -> Result<Vec<Listed>> {
    let nodes = cluster.nodes().await?;
    picker.begin(Some(&nodes));
    for node in &nodes.items {
        let subnets: Value = node.annotations().get(SUBNETS).and_then(|text| text.parse().ok()).unwrap_or_default();
        picker.note(&node.name_any(), items(&subnets["default"]));
    }
    for node in nodes.items.iter().filter(|node| !node.annotations().contains_key(SUBNETS)) {
        let Some(blocks) = picker.pick(ranges) else { break };
        let mut text = json!({"default": blocks, "spare": ["192.0.2.0/24"]}).to_string();
        if picker.fault == Some(Fault::Garbles) {
            text.pop();
        }
        nodes.patch(node, json!({"metadata": {"annotations": {SUBNETS: text}}})).await?;
    }
    Ok(vec![nodes])
}

async fn fill_tables(cluster: &Cluster, picker: &mut Picker) -> Result<Vec<Listed>> {
    let (nodes, tables) = (cluster.nodes().await?, cluster.own("GrantTable").await?);
    let names: Vec<String> = nodes.items.iter().map(ResourceExt::name_any).collect();
    let node_of = |grant: &Value| grant["node"].as_str().unwrap_or_default().to_owned();
    picker.begin(Some(&nodes));
    for table in &tables.items {
        let (spec, before) = (&table.data["spec"], &table.data["status"]["grants"]);
        let (mut grants, left): (Vec<Value>, _) = items(before).cloned().partition(|it| names.contains(&node_of(it)));
        grants.retain(|grant| items(&spec["pinned"]).all(|pin| pin["cidrs"] != grant["cidrs"]));
        let holders = || grants.iter().chain(items(&spec["pinned"]));
        holders().for_each(|grant| picker.note(&node_of(grant), items(&grant["cidrs"])));
        let waiting: Vec<_> = names.iter().filter(|name| holders().all(|it| node_of(it) != **name)).collect();
        let ranges: Vec<Range> = items(&spec["ranges"]).filter_map(|cidr| range(cidr, &spec["maskSize"])).collect();
        grants.extend(waiting.iter().map_while(|name| Some(json!({"node": name, "cidrs": picker.pick(&ranges)?}))));
        if picker.fault == Some(Fault::LeavesClaims) {
            grants.extend(left);
        }
        grants.sort_by_key(node_of);
        if !grants.iter().eq(items(before)) {
            tables.patch(table, json!({"status": {"grants": grants}})).await?;
        }
    }
    Ok(vec![nodes, tables])
}

/// Only the faulty variant reads Nodes.
async fn begin_with_cilium_nodes(cluster: &Cluster, picker: &mut Picker) -> Result<Listed> {
    let agents = cluster.cilium("v2", "CiliumNode").await?;
    let nodes = if picker.fault == Some(Fault::Overlaps) { Some(cluster.nodes().await?) } else { None };
    picker.begin(nodes.as_ref());
    for node in &agents.items {
        let by_pool = items(&ipam(node)["pools"]["allocated"]).flat_map(|it| items(&it["cidrs"]));
        picker.note(&node.name_any(), items(&ipam(node)["podCIDRs"]).chain(by_pool));
    }
    Ok(agents)
}

fn ipam(node: &DynamicObject) -> &Value {
    &node.data["spec"]["ipam"]
}

async fn fill_cilium_nodes(cluster: &Cluster, ranges: &[Range], picker: &mut Picker) -> Result<Vec<Listed>> {
    let agents = begin_with_cilium_nodes(cluster, picker).await?;
    for node in agents.items.iter().filter(|node| ipam(node)["podCIDRs"].is_null()) {
        let Some(blocks) = picker.pick(ranges) else { break };
        agents.patch(node, json!({"spec": {"ipam": {"podCIDRs": blocks}}})).await?;
    }
    Ok(vec![agents])
}

async fn answer_requests(cluster: &Cluster, picker: &mut Picker) -> Result<Vec<Listed>> {
    let (agents, pools) =
        (begin_with_cilium_nodes(cluster, picker).await?, cluster.cilium("v2alpha1", "CiliumPodIPPool").await?);
    for node in agents.items.iter().filter(|node| ipam(node)["pools"]["allocated"].is_null()) {
        let wanted = &ipam(node)["pools"]["requested"][0]["pool"];
        let ipv4 = pools.items.iter().find(|pool| *wanted == pool.name_any()).map(|pool| &pool.data["spec"]["ipv4"]);
        let blocks = ipv4.and_then(|ipv4| picker.pick(&[range(&ipv4["cidrs"][0], &ipv4["maskSize"])?]));
        if let Some(blocks) = blocks {
            let allocated = json!([{"pool": wanted, "cidrs": blocks}]);
            agents.patch(node, json!({"spec": {"ipam": {"pools": {"allocated": allocated}}}})).await?;
        }
    }
    Ok(vec![agents, pools])
}
