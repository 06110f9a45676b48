//! A pod range to scale, as a grid of its blocks.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::{around_all, group_nearby};
use crate::audit::Audit;
use crate::audit::plan::{Holding, Plan};
use crate::audit::pool::Pool;
use crate::audit::usage::{covers, outermost};
use crate::audit::words::{bare, counted, listed, named};
use crate::model::cidr::Cidr;

const MAX_GRIDS: usize = 16;
/// As powers of 2: a range of up to 1,024 blocks is always shown whole, and 8,192 cells give 5,000 nodes one each.
const WHOLE_BITS: u8 = 10;
const MAX_CELL_BITS: u8 = 13;
/// Rings make small cells easy to find, until there are so many that they hide them.
const MAX_RINGS: usize = 100;
const WIDTH: u128 = 896;

/// The grids, those with violations first, and how many more there would be.
pub(super) fn all(plan: &Plan<'_>, audit: &Audit) -> (Vec<Value>, usize) {
    let pools = outermost(plan.measurable_pools().filter(|it| !it.allocator.stores().is_empty()).flat_map(Pool::cidrs));
    let outliers = group_nearby(plan.blocks.holdings.iter().map(|it| it.block).filter(|&it| !covers(&pools, it)));
    let mut ranges = outermost(pools.iter().copied().chain(outliers));
    let places = outermost(audit.violations.iter().flat_map(|it| &it.places).copied());
    ranges.sort_by_cached_key(|range| !places.iter().any(|place| place.overlaps(*range)));
    let grids = ranges.iter().take(MAX_GRIDS).map(|&range| Grid::new(plan, range).draw(plan, audit));
    (grids.collect(), ranges.len().saturating_sub(MAX_GRIDS))
}

struct Grid<'a> {
    range: Cidr,
    holdings: Vec<&'a Holding<'a>>,
    /// The part of the range that is shown.
    window: Cidr,
    /// The prefix length of a cell.
    mask: u8,
}

/// In ascending priority.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Paint {
    #[default]
    Range,
    Services,
    Partly,
    Block,
    Doubt,
    Overlap,
}

#[derive(Default)]
struct Cell<'a> {
    paint: Paint,
    holders: Vec<&'a str>,
    /// How many of its addresses are held.
    held: u128,
    hosts: Vec<&'a str>,
    note: Option<String>,
}

impl<'a> Grid<'a> {
    fn new(plan: &'a Plan<'_>, range: Cidr) -> Self {
        let holdings: Vec<_> = plan.blocks.holdings.iter().filter(|it| range.contains(it.block)).collect();
        let ranges = plan.measurable_pools().flat_map(|pool| &pool.ranges);
        let masks = ranges.filter(|it| range.contains(it.cidr)).map(|it| it.mask);
        let finest = masks.chain(holdings.iter().map(|it| it.block.prefix())).max().unwrap_or_default();
        let finest = finest.clamp(range.prefix(), range.family().bits());
        let first_block = Cidr::around(range.family(), range.first(), finest);
        let used = around_all(holdings.iter().map(|it| it.block)).unwrap_or(first_block);
        let prefix = used.prefix().min(finest.saturating_sub(WHOLE_BITS)).max(range.prefix());
        let window = Cidr::around(range.family(), used.first(), prefix);
        Self { range, holdings, window, mask: finest.min(prefix + MAX_CELL_BITS) }
    }

    fn cell_bits(&self) -> u32 {
        (self.window.family().bits() - self.mask).into()
    }

    fn cells_of(&self, cidr: Cidr) -> Option<RangeInclusive<u128>> {
        let place = |address: u128| {
            let offset = address.clamp(self.window.first(), self.window.last()) - self.window.first();
            offset.checked_shr(self.cell_bits()).unwrap_or(0)
        };
        cidr.overlaps(self.window).then(|| place(cidr.first())..=place(cidr.last()))
    }

    fn cidr_of(&self, cell: u128) -> Cidr {
        let offset = cell.checked_shl(self.cell_bits()).unwrap_or(0);
        Cidr::around(self.window.family(), self.window.first() + offset, self.mask)
    }

    fn fill(&self, plan: &'a Plan<'_>, audit: &Audit) -> BTreeMap<u128, Cell<'a>> {
        let mut cells = BTreeMap::<u128, Cell<'_>>::new();
        let mut each = |cidr, change: &dyn Fn(&mut Cell<'a>)| {
            self.cells_of(cidr).into_iter().flatten().for_each(|at| change(cells.entry(at).or_default()));
        };
        for it in plan.services.iter().chain(&plan.reserved) {
            each(it.cidr, &|cell| {
                (cell.paint, cell.note) = (Paint::Services, Some(format!("{} ({})", it.cidr, it.source)))
            });
        }
        let size = 2u128.saturating_pow(self.cell_bits());
        // Thousands of nodes can hold one wide block.
        for same in self.holdings.chunk_by(|a, b| a.block == b.block) {
            each(same[0].block, &|cell| {
                cell.holders.extend(same.iter().take(MAX_RINGS).map(|it| it.node));
                cell.held = cell.held.saturating_add(2u128.saturating_pow(same[0].block.host_bits().into()));
                cell.paint = if cell.held >= size { Paint::Block } else { Paint::Partly };
            });
        }
        plan.node_addresses().for_each(|(address, node)| each(address, &|cell| cell.hosts.push(node)));
        for finding in audit.warnings.iter().chain(&audit.violations) {
            let paint = if finding.is_violation { Paint::Overlap } else { Paint::Doubt };
            for &place in &finding.places {
                each(place, &|cell| (cell.paint, cell.note) = (paint, Some(finding.message.clone())));
            }
        }
        cells
    }

    fn draw(&self, plan: &'a Plan<'_>, audit: &Audit) -> Value {
        let count = 1u128 << (self.mask - self.window.prefix());
        let columns = match count {
            ..=256 => count.min(32),
            257..=2048 => 64,
            _ => 128,
        };
        let (rows, width) = (count / columns, WIDTH / columns);
        let height = width.min(22);
        let cells = self.fill(plan, audit);
        let has_rings = height < 20 && cells.values().filter(|it| it.paint == Paint::Overlap).count() <= MAX_RINGS;
        let is_clash = |at: u128| cells.get(&at).is_some_and(|it| it.paint == Paint::Overlap);
        let draw_cell = |(&at, cell): (&u128, &Cell<'_>)| {
            let mut title = vec![self.cidr_of(at).to_string()];
            for (words, nodes) in [("held by", &cell.holders), ("has the own address of", &cell.hosts)] {
                title.extend((!nodes.is_empty()).then(|| format!("{words} {}", named("node", nodes))));
            }
            title.extend(cell.note.clone());
            let label = Some(listed(&cell.holders)).filter(|it| it.chars().count() as u128 * 7 + 8 < width);
            json!({
                "x": (at % columns * width) as u64, "y": (at / columns * height) as u64, "paint": cell.paint,
                "title": title.join("\n"), "label": label, "hasHost": !cell.hosts.is_empty(),
                "hasRing": has_rings && is_clash(at) && !at.checked_sub(1).is_some_and(is_clash),
            })
        };
        let labelled = (0..rows).step_by(if height < 14 { 4 } else { 1 });
        let labels = labelled.map(|row| json!({"y": (row * height) as u64, "text": bare(self.cidr_of(row * columns))}));
        let pools = plan.measurable_pools().filter(|pool| pool.cidrs().any(|it| self.range.contains(it)));
        let longest_label = bare(self.cidr_of((rows - 1) * columns)).len().max(15) as u64;
        json!({
            "range": self.range, "pools": listed(pools.map(|pool| &pool.name)), "blocks": counted(self.holdings.len(), "block"),
            "window": Some(self.window).filter(|&it| it != self.range), "mask": self.mask,
            "gutter": longest_label * 7 + 14, "width": WIDTH as u64, "height": (rows * height) as u64,
            "cellWidth": width as u64, "cellHeight": height as u64,
            "labels": Vec::from_iter(labels), "cells": Vec::from_iter(cells.iter().map(draw_cell)),
        })
    }
}
