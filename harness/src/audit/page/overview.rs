//! Every range as a bar on one axis. The axis keeps their order and not their sizes, so that a /24 shows beside a /8.

use serde_json::{Value, json};

use super::group_nearby;
use crate::audit::plan::{Named, Plan};
use crate::audit::words::bare;
use crate::audit::{Audit, finding};
use crate::model::cidr::{Cidr, Family};

const MAX_ROWS: usize = 40;

/// A chart for each family.
pub(super) fn of(plan: &Plan<'_>, audit: &Audit) -> Vec<Value> {
    let painted = |paint| move |range| (range, paint);
    let mut rows: Vec<_> = plan.services.iter().copied().map(painted("services")).collect();
    let mut around = |paint, source, ranges: &mut dyn Iterator<Item = Cidr>| {
        rows.extend(group_nearby(ranges).into_iter().map(|cidr| (Named { cidr, source }, paint)));
    };
    around("block", "around the nodes' blocks", &mut plan.blocks.holdings.iter().map(|it| it.block));
    around("host", "around the nodes' own addresses", &mut plan.node_addresses().map(|it| it.0));
    around("running", "around the pods' addresses", &mut plan.pod_addresses().map(|it| *it.0));
    let configured = plan.expectations.iter().flat_map(|it| Named::all(it.1));
    rows.extend(configured.filter(|it| plan.pools.iter().all(|pool| pool.name != it.source)).map(painted("told")));
    let pools = plan.pools.iter().flat_map(|pool| pool.cidrs().map(|cidr| Named { cidr, source: &pool.name }));
    rows.extend(pools.map(painted("pool")));
    rows.extend(plan.reserved.iter().copied().map(painted("services")));

    let chart = |family: Family| {
        let mut rows: Vec<_> = rows.iter().filter(|(it, _)| it.cidr.family() == family).collect();
        let more = rows.len().saturating_sub(MAX_ROWS);
        rows.truncate(MAX_ROWS);
        rows.sort_by_key(|(it, _)| it.cidr);
        let places = audit.violations.iter().flat_map(|it| group_nearby(it.places.iter().copied()));
        let places = finding::distinct(places.filter(|it| it.family() == family).take(MAX_ROWS));
        // An edge is an address, and whether it lies after that address.
        let edges_of = |cidr: Cidr| [(cidr.first(), false), (cidr.last(), true)];
        let mut edges: Vec<_> =
            rows.iter().map(|(it, _)| it.cidr).chain(places.iter().copied()).flat_map(edges_of).collect();
        edges.sort_unstable();
        edges.dedup();
        let span = |cidr: Cidr| {
            let [from, to] =
                edges_of(cidr).map(|edge| edges.partition_point(|&it| it < edge) * 1000 / (edges.len() - 1));
            json!({"from": from as f64 / 10.0, "width": (to - from) as f64 / 10.0})
        };
        let spell = |cidr: Cidr| if cidr.host_bits() == 0 { bare(cidr) } else { cidr.to_string() };
        let bars = rows.iter().map(
            |(it, paint)| json!({"range": spell(it.cidr), "label": it.source, "paint": paint, "span": span(it.cidr)}),
        );
        let clashes = places.iter().map(|&it| json!({"range": spell(it), "span": span(it)}));
        let chart = json!({"family": family.to_string(), "rows": Vec::from_iter(bars), "clashes": Vec::from_iter(clashes), "more": more});
        (!rows.is_empty()).then_some(chart)
    };
    [Family::Ipv4, Family::Ipv6].into_iter().filter_map(chart).collect()
}
