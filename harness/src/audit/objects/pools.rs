//! The objects that define pools and Service ranges.

use serde::Deserialize;
use serde_json::Value;

use super::values::{FactsBuilder, address, described, hash, joined, mask, members, range, text};
use crate::audit::plugins::{Allocator, CALICO, Evidence, KUBE_OVN, OVN, SDN};
use crate::audit::pool::{OPEN_SHIFT_POOL, Pool, Range};
use crate::audit::statement::{Authority, Ranges, Statement, Trait};
use crate::model::cidr::{Cidr, Family};
use crate::model::pool;
use crate::model::selector::Term;
use crate::model::settings::items;

const CLOSED: &str = "networking.x-k8s.io/cluster-cidr-closed";
const RESERVED: &str = "networking.x-k8s.io/cluster-cidr-reserved";

pub(super) fn cluster_cidr(name: &str, object: &Value, facts: &mut FactsBuilder) {
    let (metadata, spec) = (&object["metadata"], &object["spec"]);
    let invalid = |flaw: &str| Statement::InvalidPool { name: name.into(), flaw: flaw.lines().take(1).collect() };

    let reserved = text(&metadata["annotations"][RESERVED]);
    let reserved: Vec<_> = members(&reserved).map(|it| range(it).or_else(|| address(it))).collect();
    let source = format!("reserved by pool {name}");
    facts.state(Statement::Reserved(Ranges { source, cidrs: reserved.iter().flatten().copied().collect() }));

    let mut pool = match ranges_and_sizes(name, spec) {
        Ok(pool) => pool,
        Err(flaw) => return facts.state(invalid(&flaw)),
    };
    // A lax CRD stores selectors that make no sense.
    let terms = Option::<Vec<Term>>::deserialize(&spec["nodeSelector"]["nodeSelectorTerms"]);
    let is_malformed = terms.is_err();
    pool.selector = terms.unwrap_or_default();
    let closed = text(&metadata["annotations"][CLOSED]).trim().to_lowercase();
    let flaws = [
        (is_malformed || pool.flaw().is_some(), "its selector is wrong"),
        (reserved.contains(&None), "what it reserves is not a list of CIDRs and addresses"),
        (
            !matches!(&*closed, "" | "true" | "yes" | "false" | "no"),
            "its annotation cluster-cidr-closed is neither true nor false",
        ),
    ];
    let flaw = flaws.into_iter().find_map(|(has_it, flaw)| has_it.then_some(flaw));
    let closed = matches!(&*closed, "true" | "yes") || flaw.is_some() || !metadata["deletionTimestamp"].is_null();
    facts.pool(Pool { closed, ..of_model(&pool, Allocator::Kubernetes) });
    flaw.into_iter().for_each(|flaw| facts.state(invalid(flaw)));
}

pub(in crate::audit) fn of_model(pool: &pool::Pool, allocator: Allocator) -> Pool {
    let ranges =
        pool.ranges().map(|cidr| Range::new(cidr, Some(cidr.family().bits() - pool.host_bits_in(cidr.family()))));
    let selector = pool.selector.clone().unwrap_or_default();
    Pool { selector, is_object: true, ..Pool::new(&pool.name, allocator, ranges.collect()) }
}

fn ranges_and_sizes(name: &str, spec: &Value) -> Result<pool::Pool, String> {
    let optional = |field: &str| Some(text(&spec[field])).filter(|text| !text.is_empty());
    let cidr =
        |field| optional(field).map(|it| range(&it).ok_or(format!("{} is not a CIDR", described(&it)))).transpose();
    let size =
        |field| optional(field).map(|it| it.parse().or(Err(format!("its {field} is not a number of host bits"))));
    let pool = pool::Pool {
        name: name.into(),
        ipv4: cidr("ipv4")?,
        ipv6: cidr("ipv6")?,
        host_bits: size("perNodeHostBits").ok_or("it has no perNodeHostBits")??,
        host_bits_ipv6: size("perNodeHostBitsIPv6").transpose()?,
        selector: None,
        finalizers: Vec::new(),
        via_flags: false,
    };
    if pool.ranges().next().is_none() {
        return Err("it has no range".into());
    }
    pool.flaw().map_or(Ok(pool), Err)
}

pub(super) fn service_cidr(name: &str, spec: &Value, facts: &mut FactsBuilder) {
    facts.service_ranges(Authority::Running, &format!("ServiceCIDR {name}"), &joined(&spec["cidrs"]));
}

pub(super) fn cilium_pool(name: &str, spec: &Value, facts: &mut FactsBuilder) {
    let (name, mut ranges) = (format!("CiliumPodIPPool {name}"), Vec::new());
    for family in [&spec["ipv4"], &spec["ipv6"]] {
        let cidrs = facts.ranges(&name, &joined(&family["cidrs"])).cidrs;
        ranges.extend(cidrs.into_iter().map(|cidr| Range::new(cidr, mask(&text(&family["maskSize"])))));
    }
    facts.pool(Pool { is_object: true, ..Pool::new(name, Allocator::Cilium, ranges) });
}

pub(super) fn calico_pool(name: &str, spec: &Value, facts: &mut FactsBuilder) {
    facts.sign(CALICO, Evidence::Configured, "");
    if [&spec["ipipMode"], &spec["vxlanMode"]].iter().any(|mode| matches!(&*text(mode), "Always" | "CrossSubnet")) {
        facts.has(Trait::CarriesTraffic(CALICO));
    }
    if joined(&spec["allowedUses"]) == "LoadBalancer" {
        return;
    }
    let name = format!("IPPool {name}");
    for cidr in facts.ranges(&name, &text(&spec["cidr"])).cidrs {
        let default = if cidr.family() == Family::Ipv4 { 26 } else { 122 };
        let mask = mask(&text(&spec["blockSize"])).unwrap_or(default);
        // A disabled pool may be no more than a range that is not to be masqueraded.
        let closed = text(&spec["disabled"]) == "true";
        let range = Range::new(cidr, Some(if closed { mask.max(cidr.prefix()) } else { mask }));
        let pool = Pool::new(&name, Allocator::Calico, vec![range]);
        facts.pool(Pool { closed, is_object: true, ..pool });
    }
}

/// Either of OpenShift's two kinds of Network. The status has what is in effect.
pub(super) fn open_shift(object: &Value, facts: &mut FactsBuilder) {
    let is_in_effect = object["status"]["clusterNetwork"].is_array();
    let network = &object[if is_in_effect { "status" } else { "spec" }];
    let ranges = |entries: &Value| {
        let entry = |it: &Value| Some(Range::new(range(&text(&it["cidr"]))?, mask(&text(&it["hostPrefix"]))));
        items(entries).filter_map(entry).collect()
    };
    facts.service_ranges(Authority::Running, "OpenShift's serviceNetwork", &joined(&network["serviceNetwork"]));
    let plugin = match &*(text(&network["networkType"]) + &text(&network["defaultNetwork"]["type"])) {
        "OpenShiftSDN" => Some((SDN, Allocator::Sdn)),
        "OVNKubernetes" | "" => Some((OVN, Allocator::Ovn)),
        _ => None,
    };
    if let Some((plugin, allocator)) = plugin {
        facts.sign(plugin, Evidence::Configured, "");
        facts.pool(Pool::new(OPEN_SHIFT_POOL, allocator, ranges(&network["clusterNetwork"])));
    }
    let hybrid = &object["spec"]["defaultNetwork"]["ovnKubernetesConfig"]["hybridOverlayConfig"];
    let hybrid = ranges(&hybrid["hybridClusterNetwork"]);
    facts.pool(Pool::new("OpenShift's hybridClusterNetwork", Allocator::OvnHybrid, hybrid));
}

/// OpenShift SDN's copy of the Network, which counts a block's size in host bits.
pub(super) fn cluster_network(object: &Value, facts: &mut FactsBuilder) {
    let entry = |it: &Value| {
        let (cidr, host_bits) = (range(&text(&it["CIDR"]))?, mask(&text(&it["hostSubnetLength"]))?);
        Some(Range::new(cidr, cidr.family().bits().checked_sub(host_bits)))
    };
    facts.service_ranges(Authority::Secondhand, "ClusterNetwork's serviceNetwork", &text(&object["serviceNetwork"]));
    facts.pool(Pool::new(
        OPEN_SHIFT_POOL,
        Allocator::Sdn,
        items(&object["clusterNetworks"]).filter_map(entry).collect(),
    ));
}

/// Its blocks are single addresses. Those of other VPCs and of secondary networks are kept apart, and may overlap.
pub(super) fn kube_ovn_subnet(name: &str, object: &Value, facts: &mut FactsBuilder) {
    let spec = &object["spec"];
    if !matches!(&*text(&spec["vpc"]), "" | "ovn-cluster") || !matches!(&*text(&spec["provider"]), "" | "ovn") {
        return facts.has(Trait::SubnetApart(hash(name)));
    }
    facts.sign(KUBE_OVN, Evidence::Configured, "");
    let name = format!("Subnet {name}");
    let cidrs = facts.ranges(&name, &text(&spec["cidrBlock"])).cidrs;
    let ranges = cidrs.iter().map(|&cidr| Range::new(cidr, Some(cidr.family().bits()))).collect();
    let mut pool = Pool { is_object: true, ..Pool::new(name, Allocator::KubeOvn, ranges) };
    for part in items(&spec["excludeIps"]).map(text) {
        let (first, last) = part.split_once("..").unwrap_or((&part, &part));
        pool.excluded.extend(address(first).zip(address(last)));
    }
    // An underlay is the nodes' own network.
    if !text(&spec["vlan"]).is_empty() {
        let ends = |it: &Cidr| [it.first(), it.last()].map(|end| Cidr::around(it.family(), end, it.family().bits()));
        pool.excluded.extend(cidrs.iter().map(|it| ends(it).into()).collect::<Vec<(_, _)>>());
    }
    for (family, key) in [(Family::Ipv4, "v4availableIPs"), (Family::Ipv6, "v6availableIPs")] {
        pool.free.extend(text(&object["status"][key]).parse().ok().map(|free: u128| (family, free)));
    }
    facts.pool(pool);
}
