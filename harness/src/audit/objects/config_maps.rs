//! The ConfigMaps in which installers and network plug-ins keep ranges.

use serde_json::Value;

use super::flags::Flags;
use super::values::{FactsBuilder, mask, members, range, text};
use crate::audit::inventory::{Allocator, Authority, CiliumMode, Consumer, Plugin, Pool, Range, Statement};
use crate::model::cidr::Family;
use crate::model::settings::items;

/// No other is requested from a cluster, or looked at in a file.
pub(in crate::audit) const NAMES: [&str; 9] = [
    "kubeadm-config",
    "kube-proxy",
    "kube-proxy-config",
    "kube-flannel-cfg",
    "canal-config",
    "rke2-canal-config",
    "calico-config",
    "cilium-config",
    "ovn-config",
];

pub(super) fn read(namespace: &str, name: &str, data: &Value, facts: &mut FactsBuilder) {
    // Elsewhere, those of kubeadm and kube-proxy are about other clusters.
    let is_ours = matches!(namespace, "kube-system" | "");
    let mut file = |key: &str| {
        let what = format!("{key} in the ConfigMap {name}");
        let parsed = data[key].as_str().map(serde_saphyr::from_str::<Value>).transpose();
        parsed.inspect_err(|_| facts.unreadable(&what)).ok().flatten().unwrap_or_default()
    };
    match name {
        "kubeadm-config" if is_ours => kubeadm(&file("ClusterConfiguration"), facts),
        "kube-proxy" if is_ours => kube_proxy(&file("config.conf"), facts),
        "kube-proxy-config" if is_ours => kube_proxy(&file("config"), facts),
        "kube-flannel-cfg" | "canal-config" | "rke2-canal-config" => flannel(&file("net-conf.json"), facts),
        "calico-config" if text(&data["cni_network_config"]).contains("usePodCidr") => facts.plugin(Plugin::UsesSpec),
        "calico-config" => facts.plugin(Plugin::Calico),
        "cilium-config" => cilium(data, facts),
        "ovn-config" => ovn(data, facts),
        _ => {}
    }
}

fn kubeadm(configuration: &Value, facts: &mut FactsBuilder) {
    if !configuration.is_object() {
        return;
    }
    let (networking, source) = (&configuration["networking"], "kubeadm-config's podSubnet");
    let pod_subnet = text(&networking["podSubnet"]);
    facts.service_ranges(Authority::Secondhand, "kubeadm-config's serviceSubnet", &text(&networking["serviceSubnet"]));
    facts.expects(Consumer::Kubeadm, source, &pod_subnet);

    let mut flags = Flags::of_installer(pod_subnet, text(&networking["serviceSubnet"]));
    // A map up to v1beta3, and a list since.
    let extra = &configuration["controllerManager"]["extraArgs"];
    flags.0.extend(extra.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), text(value))));
    flags.0.extend(items(extra).map(|flag| (text(&flag["name"]), text(&flag["value"]))));
    flags.record_manager(source, Authority::Secondhand, facts);
}

fn kube_proxy(configuration: &Value, facts: &mut FactsBuilder) {
    if matches!(&*text(&configuration["detectLocalMode"]), "" | "ClusterCIDR") {
        facts.expects(Consumer::KubeProxy, "kube-proxy's clusterCIDR", &text(&configuration["clusterCIDR"]));
    }
}

fn flannel(network: &Value, facts: &mut FactsBuilder) {
    let ipv4 = Some(&network["Network"]).filter(|_| network["EnableIPv4"] != false);
    let ipv6 = Some(&network["IPv6Network"]).filter(|_| network["EnableIPv6"] == true);
    let list: Vec<_> = ipv4.into_iter().chain(ipv6).map(text).collect();
    facts.plugin(Plugin::UsesSpec);
    facts.expects(Consumer::Flannel, "flannel's Network", &list.join(","));
}

fn cilium(data: &Value, facts: &mut FactsBuilder) {
    facts.plugin(Plugin::Cilium);
    let has_pool = ["cluster-pool-ipv4-cidr", "cluster-pool-ipv6-cidr"].iter().any(|key| data[key].is_string());
    let mode = match &*text(&data["ipam"]) {
        "kubernetes" => CiliumMode::Kubernetes,
        _ if !matches!(&*text(&data["cni-chaining-mode"]), "" | "none" | "portmap") => CiliumMode::Chained,
        "cluster-pool" | "cluster-pool-v2beta" => CiliumMode::ClusterPool,
        "" if has_pool => CiliumMode::ClusterPool,
        "" => return,
        "multi-pool" => CiliumMode::MultiPool,
        _ => CiliumMode::Cloud,
    };
    facts.plugin(Plugin::CiliumMode(mode));
    let mut ranges = Vec::new();
    for (family, word, default_mask) in [(Family::Ipv4, "ipv4", 24), (Family::Ipv6, "ipv6", 112)] {
        let key = format!("cluster-pool-{word}-cidr");
        if text(&data[format!("enable-{word}")]) == "false" {
            facts.plugin(Plugin::CiliumWithout(family));
        } else if mode == CiliumMode::ClusterPool {
            let mask = mask(&text(&data[format!("cluster-pool-{word}-mask-size")])).unwrap_or(default_mask);
            let cidrs = facts.ranges(&format!("Cilium's {key}"), &text(&data[key])).cidrs;
            ranges.extend(cidrs.into_iter().map(|cidr| Range::new(cidr, Some(mask))));
        }
    }
    if !ranges.is_empty() {
        facts.state(Statement::Pool(Pool::new("Cilium's cluster-pool", Allocator::Cilium, ranges)));
    }
}

/// Its ranges are written `10.128.0.0/14/23`, where the mask may be left out. Kube-OVN has a ConfigMap of this name too.
fn ovn(data: &Value, facts: &mut FactsBuilder) {
    let with_mask = |member: &str| match range(member) {
        Some(cidr) => Some(Range::new(cidr, None)),
        None => member.rsplit_once('/').and_then(|(cidr, length)| Some(Range::new(range(cidr)?, mask(length)))),
    };
    match members(&text(&data["net_cidr"])).map(with_mask).collect::<Option<Vec<_>>>() {
        None => facts.unreadable("ovn-config's net_cidr"),
        Some(ranges) if ranges.is_empty() => {}
        Some(ranges) => facts.state(Statement::Pool(Pool::new("ovn-config's net_cidr", Allocator::Ovn, ranges))),
    }
    facts.service_ranges(Authority::Secondhand, "ovn-config's svc_cidr", &text(&data["svc_cidr"]));
}
