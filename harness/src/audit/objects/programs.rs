//! Reads settings from system pods and node annotations.

use serde_json::Value;
use serde_json::value::RawValue;

use super::flags::Flags;
use super::values::{FactsBuilder, Texts, part, text};
use crate::audit::inventory::{Authority, Consumer, Node, Plugin};
use crate::model::cidr::Family;
use crate::model::settings::items;

/// How the names of a plug-in's pods start.
const PLUGIN_PODS: [(&str, Plugin); 13] = [
    ("kube-flannel-", Plugin::UsesSpec),
    ("kindnet-", Plugin::UsesSpec),
    ("canal-", Plugin::UsesSpec),
    ("rke2-canal-", Plugin::UsesSpec),
    ("netd-", Plugin::UsesSpec),
    ("calico-node-", Plugin::Calico),
    ("cilium-", Plugin::Cilium),
    ("ovnkube-node-", Plugin::Ovn),
    ("aws-node-", Plugin::Blockless("the Amazon VPC CNI")),
    ("azure-cns-", Plugin::Blockless("Azure CNI")),
    ("weave-net-", Plugin::Blockless("Weave Net")),
    ("kube-ovn-cni-", Plugin::Blockless("Kube-OVN")),
    ("terway-", Plugin::Blockless("Terway")),
];

/// How the keys of a plug-in's annotations on nodes start.
const PLUGIN_ANNOTATIONS: [(&str, Plugin); 6] = [
    ("flannel.alpha.coreos.com/", Plugin::FlannelTraces),
    ("projectcalico.org/", Plugin::Calico),
    ("io.cilium.network.", Plugin::Cilium),
    ("network.cilium.io/", Plugin::Cilium),
    ("k8s.ovn.org/", Plugin::Ovn),
    ("ovn.kubernetes.io/", Plugin::Blockless("Kube-OVN")),
];

pub(super) fn of_pod(namespace: &str, name: &str, containers: Option<&RawValue>, facts: &mut FactsBuilder) {
    // `aws-node-termination-handler` is another program.
    let is_of = |start: &str| name.strip_prefix(start).is_some_and(|rest| start != "aws-node-" || !rest.contains('-'));
    if let Some(&(_, plugin)) = PLUGIN_PODS.iter().find(|(start, _)| is_of(start)) {
        facts.plugin(plugin);
    }
    // Elsewhere, such pods are the control planes of other clusters.
    if namespace != "kube-system" {
        return;
    }
    let containers = || part::<Value>(containers, "").unwrap_or_default();
    let flags = || {
        let containers = containers();
        let words = items(&containers).flat_map(|it| items(&it["command"]).chain(items(&it["args"])));
        Flags::of(&words.map(text).collect::<Vec<_>>())
    };
    if name.starts_with("kube-controller-manager") {
        let flags = flags();
        if !flags.0.is_empty() {
            flags.record_manager("kube-controller-manager", Authority::Running, facts);
        }
        let source = "kube-controller-manager's --service-cluster-ip-range";
        facts.service_ranges(Authority::Secondhand, source, flags.get("service-cluster-ip-range"));
    } else if name.starts_with("kube-apiserver") {
        let source = "kube-apiserver's --service-cluster-ip-range";
        facts.service_ranges(Authority::Running, source, flags().get("service-cluster-ip-range"));
    } else if name.starts_with("kube-proxy-") {
        let flags = flags();
        // GKE gives every kube-proxy the first pod range, whichever its node's block is from.
        let consumer = if name.starts_with("kube-proxy-gke-") { Consumer::GkeProxy } else { Consumer::KubeProxy };
        if matches!(flags.get("detect-local-mode"), "" | "ClusterCIDR") || consumer == Consumer::GkeProxy {
            facts.expects(consumer, "kube-proxy's --cluster-cidr", flags.get("cluster-cidr"));
        }
    } else if name.starts_with("kindnet-") {
        for variable in items(&containers()).flat_map(|it| items(&it["env"])).filter(|it| it["name"] == "POD_SUBNET") {
            facts.expects(Consumer::Kindnet, "kindnet's POD_SUBNET", &text(&variable["value"]));
        }
    }
}

pub(super) fn of_node(node: &Node, annotations: &Texts, facts: &mut FactsBuilder) {
    for (start, plugin) in PLUGIN_ANNOTATIONS {
        if annotations.keys().any(|key| key.starts_with(start)) {
            facts.plugin(plugin);
        }
    }
    for distribution in ["k3s", "rke2"] {
        let words = annotations.get(&format!("{distribution}.io/node-args"));
        let words: Vec<String> = words.and_then(|it| serde_json::from_str(&it.0).ok()).unwrap_or_default();
        if words.first().is_some_and(|word| word == "server") {
            k3s_server(distribution, node, &Flags::of(&words), facts);
        }
    }
}

/// A server's annotation has its flags and config file settings, but not its defaults.
fn k3s_server(distribution: &str, node: &Node, flags: &Flags, facts: &mut FactsBuilder) {
    let is_ipv6 = node.internal.first().is_some_and(|address| address.family() == Family::Ipv6);
    let setting = |flag: &str, ipv4: &str, ipv6: &str| match flags.all(flag).collect::<Vec<_>>().join(",") {
        given if !given.is_empty() => (Authority::Running, format!("{distribution}'s --{flag}"), given),
        _ => (
            Authority::Default,
            format!("{distribution}'s default --{flag}"),
            (if is_ipv6 { ipv6 } else { ipv4 }).into(),
        ),
    };
    let (authority, source, services) = setting("service-cidr", "10.43.0.0/16", "fd00:43::/112");
    facts.service_ranges(authority, &source, &services);

    let (authority, source, list) = setting("cluster-cidr", "10.42.0.0/16", "fd00:42::/56");
    let mut manager = Flags::of_installer(list, services);
    manager
        .0
        .extend(flags.all("kube-controller-manager-arg").chain(flags.all("kube-controller-arg")).map(Flags::split));
    // RKE2 runs the program in a pod, which says more.
    let authority = if distribution == "rke2" { authority.max(Authority::Secondhand) } else { authority };
    manager.record_manager(&source, authority, facts);
}
