//! The ConfigMaps in which installers and network plug-ins keep ranges.

use serde_json::Value;

use super::flags::Flags;
use super::programs;
use super::values::{FactsBuilder, is_true, mask, members, range, text};
use crate::audit::plugins::{Allocator, BLOCKLESS, CALICO, CILIUM, Evidence, FLANNEL, Ipam, POD_CIDRS};
use crate::audit::pool::{Pool, Range};
use crate::audit::statement::{Authority, Consumer, Statement, Trait};
use crate::model::cidr::Family;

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
        "kubeadm-config" if is_ours => kubeadm(&file("ClusterConfiguration"), "kubeadm-config's", "", facts),
        "kube-proxy" if is_ours => kube_proxy(&file("config.conf"), facts),
        "kube-proxy-config" if is_ours => kube_proxy(&file("config"), facts),
        "kube-flannel-cfg" | "canal-config" | "rke2-canal-config" => flannel(&file("net-conf.json"), facts),
        "calico-config" => calico(data, facts),
        "cilium-config" => cilium(data, facts),
        "ovn-config" => ovn(data, facts),
        _ => {}
    }
}

/// `owner` starts the names of its settings.
pub(super) fn kubeadm(configuration: &Value, owner: &str, default_services: &str, facts: &mut FactsBuilder) {
    if !configuration.is_object() {
        return;
    }
    let (networking, source) = (&configuration["networking"], format!("{owner} podSubnet"));
    let (pods, mut services) = (text(&networking["podSubnet"]), text(&networking["serviceSubnet"]));
    if services.is_empty() {
        services = default_services.into();
        facts.service_ranges(Authority::Default, "kubeadm's default serviceSubnet", &services);
    } else {
        facts.service_ranges(Authority::Secondhand, &format!("{owner} serviceSubnet"), &services);
    }
    facts.expects(Consumer::Kubeadm, &source, &pods);

    let mut flags = Flags::of_installer(pods, services);
    flags.0.extend(Flags::of_extra_args(&configuration["controllerManager"]["extraArgs"]).0);
    flags.record_manager(&source, Authority::Secondhand, facts);
}

pub(super) fn kube_proxy(configuration: &Value, facts: &mut FactsBuilder) {
    let (mode, range) = (text(&configuration["detectLocalMode"]), text(&configuration["clusterCIDR"]));
    programs::kube_proxy(&mode, "kube-proxy's clusterCIDR", &range, facts);
}

fn flannel(network: &Value, facts: &mut FactsBuilder) {
    let ipv4 = Some(&network["Network"]).filter(|_| network["EnableIPv4"] != false);
    let ipv6 = Some(&network["IPv6Network"]).filter(|_| network["EnableIPv6"] == true);
    let list: Vec<_> = ipv4.into_iter().chain(ipv6).map(text).collect();
    facts.sign(FLANNEL, Evidence::Configured, "");
    facts.expects(Consumer::Flannel, "flannel's Network", &list.join(","));
}

fn calico(data: &Value, facts: &mut FactsBuilder) {
    facts.sign(CALICO, Evidence::Configured, "");
    if data["calico_backend"] == "none" {
        facts.has(Trait::NeedsRoutes(CALICO));
    }
    if text(&data["cni_network_config"]).to_lowercase().contains("usepodcidr") {
        facts.state(Statement::Mode(CALICO, Authority::Running, POD_CIDRS));
    }
}

fn cilium(data: &Value, facts: &mut FactsBuilder) {
    facts.sign(CILIUM, Evidence::Configured, "");
    let setting = |key: &str| text(&data[key]);
    let has_pool = ["cluster-pool-ipv4-cidr", "cluster-pool-ipv6-cidr"].iter().any(|key| data[key].is_string());
    let mode = setting("ipam");
    let is_cluster_pool = mode.starts_with("cluster-pool") || (mode.is_empty() && has_pool);
    let ipam = match &*mode {
        _ if !matches!(&*setting("cni-chaining-mode"), "" | "none" | "portmap") => Some(Ipam::Chained),
        "kubernetes" => Some(POD_CIDRS),
        _ if is_cluster_pool || mode == "multi-pool" => Some(Ipam::From(&[Allocator::Cilium])),
        "" => None,
        _ => Some(BLOCKLESS),
    };
    ipam.into_iter().for_each(|ipam| facts.state(Statement::Mode(CILIUM, Authority::Running, ipam)));
    let is_native = setting("routing-mode") == "native" || setting("tunnel") == "disabled";
    let makes_routes = ["auto-direct-node-routes", "enable-bgp-control-plane"].iter().any(|it| is_true(&setting(it)));
    let traits = [
        (mode == "multi-pool", Trait::CiliumMultiPool),
        (mode == "kubernetes" || is_true(&setting("k8s-require-ipv4-pod-cidr")), Trait::CiliumNeedsPodCidrs),
        (is_native && !makes_routes, Trait::NeedsRoutes(CILIUM)),
        (!is_native || makes_routes, Trait::CarriesTraffic(CILIUM)),
    ];
    traits.into_iter().filter(|it| it.0).for_each(|it| facts.has(it.1));

    let mut ranges = Vec::new();
    for (family, word, default_mask) in [(Family::Ipv4, "ipv4", 24), (Family::Ipv6, "ipv6", 112)] {
        let (pool, native) = (format!("cluster-pool-{word}-cidr"), format!("{word}-native-routing-cidr"));
        if setting(&format!("enable-{word}")) == "false" {
            facts.has(Trait::CiliumWithout(family));
            continue;
        }
        if is_native {
            facts.expects(Consumer::CiliumRouting, &format!("Cilium's {native}"), &setting(&native));
        }
        if is_cluster_pool {
            let mask = mask(&setting(&format!("cluster-pool-{word}-mask-size"))).unwrap_or(default_mask);
            let cidrs = facts.ranges(&format!("Cilium's {pool}"), &setting(&pool)).cidrs;
            ranges.extend(cidrs.into_iter().map(|cidr| Range::new(cidr, Some(mask))));
        }
    }
    facts.pool(Pool::new("Cilium's cluster-pool", Allocator::Cilium, ranges));
}

/// Its ranges are written `10.128.0.0/14/23`, where the mask may be left out. Kube-OVN has a ConfigMap of this name too.
fn ovn(data: &Value, facts: &mut FactsBuilder) {
    let with_mask = |member: &str| match range(member) {
        Some(cidr) => Some(Range::new(cidr, None)),
        None => member.rsplit_once('/').and_then(|(cidr, length)| Some(Range::new(range(cidr)?, mask(length)))),
    };
    match members(&text(&data["net_cidr"])).map(with_mask).collect::<Option<Vec<_>>>() {
        None => facts.unreadable("ovn-config's net_cidr"),
        Some(ranges) => facts.pool(Pool::new("ovn-config's net_cidr", Allocator::Ovn, ranges)),
    }
    facts.service_ranges(Authority::Secondhand, "ovn-config's svc_cidr", &text(&data["svc_cidr"]));
}
