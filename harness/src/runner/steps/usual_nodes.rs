//! What a node has when a kubelet registers it, unless the scenario or the target's file says otherwise.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde_json::{Value, json};

use crate::model::cidr::Cidr;
use crate::model::pool::Pool;
use crate::runner::ScenarioRun;

/// 198.18.0.0/15 is set aside for tests, and so is seldom a pool.
const FIRST_IPV4: u32 = 0xc612_000a;
const IPV4_ADDRESSES: usize = 131_000;
const FIRST_IPV6: u128 = 0xfd00_0198_0018 << 80 | 10;
const LONGEST_LABEL: usize = 63;

#[derive(Clone)]
pub(super) struct UsualNodes {
    /// All that the scenario has had or will have. No default may decide which of them serves a node, or take its room.
    pools: Vec<Pool>,
    runs_pods: bool,
}

impl UsualNodes {
    /// There are none where other controllers would act on what a node seems to be.
    pub fn of(run: &ScenarioRun) -> Option<Self> {
        let (abilities, mut pools) = (run.config.spec.abilities(), Vec::from_iter(run.scenario.all_pools().cloned()));
        // A session has no steps ahead of time.
        run.world(|world| pools.extend(world.pools.ever_offered().cloned()));
        (!abilities.is_borrowed && !run.scenario.has_real_nodes())
            .then_some(Self { pools, runs_pods: abilities.runs_pods })
    }

    /// Gives the scenario's `number`th node what it lacks.
    pub fn complete(&self, node: &mut Value, name: &str, number: usize) {
        let mut usual = self.registered(name, number);
        let terms = self.pools.iter().filter_map(|pool| pool.selector.as_ref()).flatten();
        let is_selected_by = |key: &str| terms.clone().flat_map(|term| &term.match_expressions).any(|it| it.key == key);
        if let Some(labels) = usual["metadata"]["labels"].as_object_mut() {
            labels.retain(|key, _| !is_selected_by(key));
        }
        if !self.runs_pods {
            usual["status"]["capacity"] = json!({"cpu": "4", "memory": "16374584Ki", "pods": "110"});
        }
        fill_gaps(node, usual);
    }

    fn registered(&self, name: &str, number: usize) -> Value {
        let hostname = name[..name.len().min(LONGEST_LABEL)].trim_end_matches(['-', '.']);
        let condition = |kind, status, reason| json!({"type": kind, "status": status, "reason": reason});
        // Most plug-ins leave a node NotReady until it has its block.
        let ready = match number % 3 {
            2 => condition("Ready", "True", "KubeletReady"),
            _ => condition("Ready", "False", "KubeletNotReady"),
        };
        let addresses = self.addresses(number).map(|it| json!({"type": "InternalIP", "address": it}));
        let mut node = origin(number);
        let common = json!({
            "metadata": {
                "labels": {"kubernetes.io/hostname": hostname, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"},
                "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
            },
            "status": {
                "addresses": Value::from_iter(addresses.chain([json!({"type": "Hostname", "address": hostname})])),
                "conditions": [condition("MemoryPressure", "False", "KubeletHasSufficientMemory"), ready],
                "nodeInfo": {"architecture": "amd64", "operatingSystem": "linux"},
            },
        });
        fill_gaps(&mut node, common);
        node
    }

    fn addresses(&self, number: usize) -> impl Iterator<Item = IpAddr> {
        let ipv4 = Ipv4Addr::from(FIRST_IPV4 + (number % IPV4_ADDRESSES) as u32);
        let ipv6 = Ipv6Addr::from(FIRST_IPV6 + number as u128);
        let ranges = || self.pools.iter().flat_map(Pool::ranges);
        [ipv4.into(), ipv6.into()].into_iter().filter(move |&address: &IpAddr| {
            let address = Cidr::from(address);
            ranges().any(|range| range.family() == address.family()) && !ranges().any(|range| range.overlaps(address))
        })
    }
}

/// The marks of whatever made the node. Nodes take turns: a plain worker, kubeadm, a cloud and an autoscaler.
fn origin(number: usize) -> Value {
    let marks = |labels: Value, taints: Value| json!({"metadata": {"labels": labels}, "spec": {"taints": taints}});
    match number % 4 {
        0 => marks(json!({"node-role.kubernetes.io/worker": ""}), json!([])),
        1 => marks(
            json!({"node-role.kubernetes.io/control-plane": ""}),
            json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}]),
        ),
        2 => marks(
            json!({"topology.kubernetes.io/zone": "north-a", "node.kubernetes.io/instance-type": "standard-4"}),
            json!([{"key": "node.kubernetes.io/network-unavailable", "effect": "NoSchedule"}]),
        ),
        _ => marks(
            json!({"karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "spot"}),
            json!([{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]),
        ),
    }
}

fn fill_gaps(value: &mut Value, defaults: Value) {
    match (value, defaults) {
        (Value::Object(fields), Value::Object(defaults)) => {
            defaults.into_iter().for_each(|(key, it)| fill_gaps(fields.entry(key).or_insert(Value::Null), it));
        }
        (gap @ Value::Null, default) => *gap = default,
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn completed(mut node: Value, pool: Value) -> Value {
        let pools = vec![serde_json::from_value(pool).unwrap()];
        UsualNodes { pools, runs_pods: false }.complete(&mut node, "a", 2);
        node
    }

    #[test]
    fn what_the_node_has_already_wins() {
        let own = json!({"metadata": {"labels": {"kubernetes.io/os": "windows"}}, "spec": {"taints": []}});
        let node = completed(own, json!({"name": "p", "ipv4": "10.60.0.0/22", "hostBits": 8}));
        assert_eq!(
            (&node["metadata"]["labels"]["kubernetes.io/os"], &node["spec"]["taints"]),
            (&json!("windows"), &json!([]))
        );
        assert_eq!(node["metadata"]["labels"]["topology.kubernetes.io/zone"], "north-a");
        assert_eq!(node["status"]["addresses"][0]["address"], "198.18.0.12");
    }

    #[test]
    fn no_default_meets_a_selector_or_lies_in_a_pool() {
        let labels = json!({"topology.kubernetes.io/zone": "north-a"});
        let node = completed(json!({}), json!({"name": "p", "ipv4": "198.18.0.0/22", "hostBits": 8, "labels": labels}));
        assert!(!node.to_string().contains("north-a") && !node.to_string().contains("198.18."), "{node}");
    }
}
