//! The objects that define pools and Service ranges.

use serde::Deserialize;
use serde_json::Value;

use super::values::{FactsBuilder, address, described, mask, members, range, text};
use crate::audit::inventory::{Allocator, Authority, CiliumMode, Plugin, Pool, Range, Ranges, Statement};
use crate::model::cidr::Family;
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
    facts.state(Statement::Pool(Pool { closed, ..of_model(&pool, Allocator::Kubernetes) }));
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

fn joined(list: &Value) -> String {
    items(list).map(text).collect::<Vec<_>>().join(",")
}

pub(super) fn service_cidr(name: &str, spec: &Value, facts: &mut FactsBuilder) {
    facts.service_ranges(Authority::Running, &format!("ServiceCIDR {name}"), &joined(&spec["cidrs"]));
}

/// A node whose addresses come from a cloud has them in `pool`, and a `podCIDRs` that nothing uses.
pub(super) fn cilium_node(spec: &Value, facts: &mut FactsBuilder) {
    facts.plugin(Plugin::Cilium);
    let is_filled = |value: &Value| value.as_object().is_some_and(|it| !it.is_empty()) || items(value).next().is_some();
    if is_filled(&spec["ipam"]["pool"]) {
        facts.plugin(Plugin::CiliumMode(CiliumMode::Cloud));
    } else if is_filled(&spec["ipam"]["pools"]["allocated"]) {
        facts.plugin(Plugin::CiliumMode(CiliumMode::MultiPool));
    }
}

pub(super) fn cilium_pool(name: &str, spec: &Value, facts: &mut FactsBuilder) {
    let (name, mut ranges) = (format!("CiliumPodIPPool {name}"), Vec::new());
    for family in [&spec["ipv4"], &spec["ipv6"]] {
        let cidrs = facts.ranges(&name, &joined(&family["cidrs"])).cidrs;
        ranges.extend(cidrs.into_iter().map(|cidr| Range::new(cidr, mask(&text(&family["maskSize"])))));
    }
    facts.state(Statement::Pool(Pool { is_object: true, ..Pool::new(name, Allocator::Cilium, ranges) }));
}

pub(super) fn calico_pool(name: &str, spec: &Value, facts: &mut FactsBuilder) {
    facts.plugin(Plugin::Calico);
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
        facts.state(Statement::Pool(Pool { closed, is_object: true, ..pool }));
    }
}

pub(super) fn open_shift(spec: &Value, facts: &mut FactsBuilder) {
    facts.service_ranges(Authority::Running, "OpenShift's serviceNetwork", &joined(&spec["serviceNetwork"]));
    let entry = |entry: &Value| Some(Range::new(range(&text(&entry["cidr"]))?, mask(&text(&entry["hostPrefix"]))));
    let ranges = items(&spec["clusterNetwork"]).filter_map(entry).collect();
    facts.state(Statement::Pool(Pool::new("OpenShift's clusterNetwork", Allocator::Ovn, ranges)));
}
