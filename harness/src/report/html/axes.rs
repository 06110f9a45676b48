//! From times and addresses to pixels. Neither axis is linear, as an overlap of one block for a millisecond must show
//! in a huge pool and a long run.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::cidr::Cidr;
use crate::model::history::Record;

/// The part of the width that is shared out by real time. The rest goes to where things happen.
const LINEAR_SHARE: f64 = 0.25;
/// A stretch of addresses in which nothing begins or ends is drawn as at most this many blocks.
const MAX_BLOCKS_PER_STRETCH: f64 = 4.0;
const BLOCK_HEIGHT: f64 = 26.0;
const MAX_HEIGHT: f64 = 420.0;
/// The room between ranges that do not adjoin, in blocks.
const GAP: f64 = 0.4;

/// The x of each record that is drawn.
pub(super) struct TimeAxis(Vec<(usize, f64)>);

impl TimeAxis {
    pub fn new(records: &[Record], moments: &BTreeSet<usize>, left: f64, right: f64) -> Self {
        let millis: Vec<f64> = moments.iter().map(|&index| records[index].micros as f64 / 1e3).collect();
        let gaps: Vec<f64> = millis.windows(2).map(|pair| (pair[1] - pair[0]).max(0.0)).collect();
        let stretched = |gap: f64| 1.0 + gap.ln_1p();
        let (real, warped): (f64, f64) = (gaps.iter().sum(), gaps.iter().copied().map(stretched).sum());
        let shares = gaps.iter().map(|&gap| {
            let by_events = stretched(gap) / warped;
            if real > 0.0 { LINEAR_SHARE * gap / real + (1.0 - LINEAR_SHARE) * by_events } else { by_events }
        });
        Self(moments.iter().copied().zip(running_sum(shares).map(|share| left + share * (right - left))).collect())
    }

    pub fn x(&self, moment: usize) -> f64 {
        self.0[self.0.partition_point(|(drawn, _)| *drawn < moment)].1
    }

    /// The x of any time, between those of the records around it.
    pub fn x_at(&self, records: &[Record], micros: u64) -> f64 {
        let next = self.0.partition_point(|(moment, _)| records[*moment].micros <= micros);
        let ((from, left), (to, right)) = (self.0[next.saturating_sub(1)], self.0[next.min(self.0.len() - 1)]);
        let (from, to) = (records[from].micros, records[to].micros);
        if from < to { left + (right - left) * micros.saturating_sub(from) as f64 / (to - from) as f64 } else { left }
    }

    pub fn ticks(&self) -> impl Iterator<Item = (usize, f64)> {
        self.0.iter().copied()
    }
}

/// The place between two addresses: just before one, or (for nothing) after the last that there is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edge {
    Before(u128),
    End,
}

impl Edge {
    fn both(range: Cidr) -> (Self, Self) {
        (Self::Before(range.first()), range.last().checked_add(1).map_or(Self::End, Self::Before))
    }

    fn address(self) -> u128 {
        if let Self::Before(address) = self { address } else { u128::MAX }
    }
}

/// The y of each edge of a range that is drawn, in one family, with low addresses at the top.
pub(super) struct AddressAxis {
    edges: BTreeMap<Edge, f64>,
    pub bottom: f64,
}

impl AddressAxis {
    /// `host_bits` is the size of the smallest block.
    pub fn new(ranges: &[Cidr], host_bits: u8, top: f64) -> Self {
        // By how much the number of ranges changes at each edge.
        let mut changes = BTreeMap::<Edge, isize>::new();
        for (start, end) in ranges.iter().copied().map(Edge::both) {
            *changes.entry(start).or_default() += 1;
            *changes.entry(end).or_default() -= 1;
        }
        let mut depth = 0;
        let stretches = changes.iter().zip(changes.keys().skip(1)).map(|((start, change), end)| {
            depth += change;
            let blocks = (end.address() - start.address()) as f64 / 2f64.powi(host_bits.into());
            if depth == 0 { GAP } else { blocks.clamp(GAP, MAX_BLOCKS_PER_STRETCH) }
        });
        let offsets: Vec<f64> = running_sum(stretches).collect();
        let blocks = offsets.last().copied().unwrap_or_default();
        let scale = BLOCK_HEIGHT.min(MAX_HEIGHT / blocks);
        let edges = changes.into_keys().zip(offsets.into_iter().map(|offset| top + offset * scale)).collect();
        Self { edges, bottom: top + blocks * scale }
    }

    /// The top and the bottom of one of the ranges that the axis was made for.
    pub fn extent(&self, range: Cidr) -> (f64, f64) {
        let (start, end) = Edge::both(range);
        (self.edges[&start], self.edges[&end])
    }

    /// Each address at which a stretch starts, with its y.
    pub fn ticks(&self) -> impl Iterator<Item = (u128, f64)> {
        self.edges.iter().take(self.edges.len().saturating_sub(1)).map(|(edge, &y)| (edge.address(), y))
    }
}

/// Zero, and then each total so far.
fn running_sum(parts: impl Iterator<Item = f64>) -> impl Iterator<Item = f64> {
    std::iter::once(0.0).chain(parts).scan(0.0, |sum, part| {
        *sum += part;
        Some(*sum)
    })
}
