//! The configs of kubeadm, kind, k3s, RKE2 and Talos, which describe a cluster before it exists.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::flags::Flags;
use super::object::Section::Top;
use super::values::{FactsBuilder, address, is_true, joined, members, text};
use super::{Object, config_maps, k3s};
use crate::audit::inventory::{Body, Facts};
use crate::audit::statement::{Authority, Planned, Statement};
use crate::model::settings::items;

/// A config of k3s or RKE2 has no `kind`, but one of these.
const K3S_KEYS: [&str; 11] = [
    "cluster-cidr",
    "cluster-cidr+",
    "service-cidr",
    "cluster-init",
    "flannel-backend",
    "kube-controller-manager-arg",
    "kubelet-arg",
    "node-ip",
    "tls-san",
    "write-kubeconfig-mode",
    "cni",
];

/// The facts in an object of no kind that a cluster serves, if it is such a config.
pub(in crate::audit) fn read(object: &Object<'_>, json: &[u8]) -> Option<Facts> {
    let group = object.api_version().split('/').next()?;
    let is_talos = || ["machine", "cluster"].iter().any(|key| object.raw(Top, key).is_some_and(is_talos_section));
    let read: fn(&Value, &mut FactsBuilder) = match (group, object.kind()) {
        ("kubeadm.k8s.io" | "kubelet.config.k8s.io" | "kubeproxy.config.k8s.io", _) => kubeadm,
        ("kind.x-k8s.io" | "kind.sigs.k8s.io", "Cluster") => kind,
        ("v1alpha1", "KubeNetworkConfig") => talos_network,
        ("", "") if is_talos() => talos,
        ("", "") if object.has(Top, &K3S_KEYS) => k3s,
        _ => return None,
    };
    let mut facts = FactsBuilder::default();
    read(&serde_json::from_slice(json).ok()?, &mut facts);
    Some(facts.finish(Body::Nothing)).filter(|facts| !facts.statements.is_empty())
}

fn is_talos_section(section: &serde_json::value::RawValue) -> bool {
    let keys = ["podSubnets", "serviceSubnets", "controlPlane", "controllerManager", "kubelet", "interfaces", "cni"];
    keys.iter().any(|key| section.get().contains(&format!("\"{key}\"")))
}

fn plan(planned: Planned, facts: &mut FactsBuilder) {
    facts.state(Statement::Planned(planned));
}

fn plan_addresses(name: &str, list: &str, facts: &mut FactsBuilder) {
    let name = if name.is_empty() { "of the config" } else { name };
    let addresses = members(list).filter_map(|it| address(it.split('/').next()?)).filter(|it| it.first() != 0);
    addresses.for_each(|address| plan(Planned::Address(name.into(), address), facts));
}

fn plan_max_pods(count: &str, facts: &mut FactsBuilder) {
    count.parse().into_iter().filter(|&count| count > 0).for_each(|count| plan(Planned::MaxPods(count), facts));
}

/// Any of the documents of a kubeadm config.
fn kubeadm(config: &Value, facts: &mut FactsBuilder) {
    match config["kind"].as_str().unwrap_or_default() {
        "ClusterConfiguration" | "MasterConfiguration" => {
            config_maps::kubeadm(config, "the config's", "10.96.0.0/12", facts);
            let endpoint = text(&config["controlPlaneEndpoint"]);
            let host = endpoint.parse::<SocketAddr>().map_or(endpoint, |it| it.ip().to_string());
            plan_addresses("controlPlaneEndpoint", &host, facts);
        }
        "KubeProxyConfiguration" => config_maps::kube_proxy(config, facts),
        "KubeletConfiguration" => plan_max_pods(&text(&config["maxPods"]), facts),
        kind => {
            let (node, endpoint) = (&config["nodeRegistration"], &config["localAPIEndpoint"]);
            let (name, kubelet) = (text(&node["name"]), Flags::of_extra_args(&node["kubeletExtraArgs"]));
            plan_addresses(&name, &text(&endpoint["advertiseAddress"]), facts);
            plan_addresses(&name, kubelet.get("node-ip"), facts);
            plan_max_pods(kubelet.get("max-pods"), facts);
            if kind == "JoinConfiguration" {
                plan(Planned::Nodes(2), facts);
            }
        }
    }
}

/// kind writes a kubeadm config, and then patches it.
fn kind(config: &Value, facts: &mut FactsBuilder) {
    let networking = &config["networking"];
    let subnet = |key: &str, ipv4: &str, ipv6: &str| match (text(&networking[key]), text(&networking["ipFamily"])) {
        (given, _) if !given.is_empty() => given,
        (_, family) if family == "ipv6" => ipv6.into(),
        (_, family) if family == "dual" => format!("{ipv4},{ipv6}"),
        _ => ipv4.into(),
    };
    let mut cluster = json!({"networking": {
        "podSubnet": subnet("podSubnet", "10.244.0.0/16", "fd00:10:244::/56"),
        "serviceSubnet": subnet("serviceSubnet", "10.96.0.0/16", "fd00:10:96::/112"),
    }});
    let places = [config].into_iter().chain(items(&config["nodes"]));
    for patch in places.flat_map(|it| items(&it["kubeadmConfigPatches"])) {
        match serde_saphyr::from_str::<Value>(&text(patch)) {
            Ok(patch) if patch["kind"] == "ClusterConfiguration" => json_patch::merge(&mut cluster, &patch),
            Ok(patch) => kubeadm(&patch, facts),
            Err(_) => facts.unreadable("one of kubeadmConfigPatches"),
        }
    }
    if config.to_string().contains("kubeadmConfigPatchesJSON6902") {
        facts.unreadable("kubeadmConfigPatchesJSON6902");
    }
    config_maps::kubeadm(&cluster, "kind's", "", facts);
    plan(Planned::Nodes(items(&config["nodes"]).count().max(1)), facts);
    if is_true(&text(&networking["disableDefaultCNI"])) {
        plan(Planned::OtherPlugin, facts);
    }
}

fn k3s(config: &Value, facts: &mut FactsBuilder) {
    let flags = k3s::of_config(config);
    let addresses = flags.all("node-ip").collect::<Vec<_>>().join(",");
    let distribution = if flags.get("cni").is_empty() { "k3s" } else { "rke2" };
    k3s::record_server(distribution, members(&addresses).next().and_then(address), &flags, facts);
    plan_addresses(flags.get("node-name"), &addresses, facts);
    plan_max_pods(Flags(flags.all("kubelet-arg").map(Flags::split).collect()).get("max-pods"), facts);
    if !flags.get("server").is_empty() {
        plan(Planned::Nodes(2), facts);
    }
    if flags.get("flannel-backend") == "none" || flags.all("cni").any(|it| it.contains("calico") || it == "none") {
        plan(Planned::OtherPlugin, facts);
    }
}

/// A machine config, or a patch of one.
fn talos(config: &Value, facts: &mut FactsBuilder) {
    let (machine, cluster) = (&config["machine"], &config["cluster"]);
    let manager = Flags::of_extra_args(&cluster["controllerManager"]["extraArgs"]);
    // A worker's config repeats the ranges, without the masks.
    if machine["type"] == "worker" {
        plan(Planned::Nodes(2), facts);
        record_talos(&cluster["network"], manager, Authority::Secondhand, facts);
    } else {
        record_talos(&cluster["network"], manager, Authority::Running, facts);
    }
    for interface in items(&machine["network"]["interfaces"]) {
        plan_addresses(&text(&machine["network"]["hostname"]), &joined(&interface["addresses"]), facts);
    }
    plan_max_pods(&text(&machine["kubelet"]["extraConfig"]["maxPods"]), facts);
    plan_max_pods(&text(&machine["kubelet"]["extraArgs"]["max-pods"]), facts);
    if matches!(&*text(&cluster["network"]["cni"]["name"]), "none" | "custom") {
        plan(Planned::OtherPlugin, facts);
    }
}

fn talos_network(config: &Value, facts: &mut FactsBuilder) {
    let subnets = joined(&config["podSubnets"]);
    let masks = [("ipv4", "nodeCIDRMaskSizeIPv4", '.'), ("ipv6", "nodeCIDRMaskSizeIPv6", ':')].into_iter();
    let masks = masks.filter(|it| subnets.contains(it.2));
    let masks = masks.map(|(family, key, _)| (format!("node-cidr-mask-size-{family}"), text(&config[key])));
    record_talos(config, Flags(masks.collect()), Authority::Running, facts);
}

fn record_talos(network: &Value, extra: Flags, authority: Authority, facts: &mut FactsBuilder) {
    let setting = |key: &str, default: &str| match joined(&network[key]) {
        given if given.is_empty() => (Authority::Default, format!("Talos' default {key}"), default.to_owned()),
        given => (authority, format!("Talos' {key}"), given),
    };
    let (authority, source, services) = setting("serviceSubnets", "10.96.0.0/12");
    facts.service_ranges(authority, &source, &services);
    let (authority, source, pods) = setting("podSubnets", "10.244.0.0/16");
    let mut flags = Flags::of_installer(pods, services);
    flags.0.extend(extra.0);
    flags.record_manager(&source, authority, facts);
}
