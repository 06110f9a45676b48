//! Every range as a bar on one axis. The axis keeps their order and not their sizes, so that a /24 shows beside a /8.

use serde_json::{Value, json};

use super::group_nearby;
use crate::audit::plan::{Named, Plan};
use crate::audit::words::bare;
use crate::audit::{Audit, finding};
use crate::model::cidr::{Cidr, Family};

const MAX_ROWS: usize = 40;

struct Row {
    cidr: Cidr,
    label: String,
    paint: &'static str,
}

/// A chart for each family.
pub(super) fn of(plan: &Plan<'_>, audit: &Audit) -> Vec<Value> {
    let row = |paint, label: &str, cidr| Row { cidr, label: label.into(), paint };
    let named = |paint, it: Named<'_>| row(paint, it.source, it.cidr);
    let mut rows: Vec<_> = plan.services.iter().map(|&it| named("services", it)).collect();
    let mut around = |paint, what: &str, ranges: &mut dyn Iterator<Item = Cidr>| {
        rows.extend(group_nearby(ranges).into_iter().map(|it| row(paint, &format!("around the {what}"), it)));
    };
    around("block", "nodes' blocks", &mut plan.blocks.holdings.iter().map(|it| it.block));
    around("host", "nodes' own addresses", &mut plan.node_addresses().map(|it| it.0));
    around("running", "pods' addresses", &mut plan.pod_addresses().map(|it| it.0));
    let configured = plan.expectations.iter().flat_map(|it| Named::all(it.1));
    rows.extend(
        configured.filter(|it| plan.pools.iter().all(|pool| pool.name != it.source)).map(|it| named("told", it)),
    );
    rows.extend(plan.pools.iter().flat_map(|pool| pool.ranges.iter().map(|it| row("pool", &pool.name, it.cidr))));
    rows.extend(plan.reserved.iter().map(|&it| named("services", it)));

    let chart = |family: Family| {
        let mut rows: Vec<_> = rows.iter().filter(|it| it.cidr.family() == family).collect();
        let more = rows.len().saturating_sub(MAX_ROWS);
        rows.truncate(MAX_ROWS);
        rows.sort_by_key(|it| it.cidr);
        let places = audit.violations.iter().flat_map(|it| group_nearby(it.places.iter().copied()));
        let places = finding::distinct(places.filter(|it| it.family() == family).take(MAX_ROWS));
        // An edge is an address, and whether it lies after that address.
        let edges_of = |cidr: Cidr| [(cidr.first(), false), (cidr.last(), true)];
        let mut edges: Vec<_> =
            rows.iter().map(|it| it.cidr).chain(places.iter().copied()).flat_map(edges_of).collect();
        edges.sort_unstable();
        edges.dedup();
        let span = |cidr: Cidr| {
            let [from, to] =
                edges_of(cidr).map(|edge| edges.partition_point(|&it| it < edge) * 1000 / (edges.len() - 1));
            json!({"from": from as f64 / 10.0, "width": (to - from) as f64 / 10.0})
        };
        let spell = |cidr: Cidr| if cidr.host_bits() == 0 { bare(cidr) } else { cidr.to_string() };
        let bars = rows
            .iter()
            .map(|it| json!({"range": spell(it.cidr), "label": it.label, "paint": it.paint, "span": span(it.cidr)}));
        let clashes = places.iter().map(|&it| json!({"range": spell(it), "span": span(it)}));
        let chart = json!({"family": family.to_string(), "rows": Vec::from_iter(bars), "clashes": Vec::from_iter(clashes), "more": more});
        (!rows.is_empty()).then_some(chart)
    };
    [Family::Ipv4, Family::Ipv6].into_iter().filter_map(chart).collect()
}
