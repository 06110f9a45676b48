//! When the cluster or the machine was too slow for time to count against the target.

use crate::model::history::{Micros, StallCause};

#[derive(Clone, Default)]
pub(crate) struct Stalls {
    all: Spans,
    /// Those of the whole cluster or machine.
    starvation: Spans,
}

impl Stalls {
    pub(super) fn add(&mut self, cause: StallCause, from: Micros, to: Micros) {
        self.all.add(from, to);
        if cause != StallCause::Request {
            self.starvation.add(from, to);
        }
    }

    /// How much of this time the target could use.
    pub fn usable(&self, from: Micros, to: Micros) -> Micros {
        to.saturating_sub(from) - self.all.within(from, to)
    }

    pub fn starved(&self, from: Micros, to: Micros) -> Micros {
        self.starvation.within(from, to)
    }
}

/// Sorted and disjoint.
#[derive(Clone, Default)]
struct Spans(Vec<(Micros, Micros)>);

impl Spans {
    /// None ends later than the one that is added.
    fn add(&mut self, mut from: Micros, to: Micros) {
        while let Some((earlier, _)) = self.0.pop_if(|(_, end)| *end >= from) {
            from = from.min(earlier);
        }
        self.0.push((from, to));
    }

    fn within(&self, from: Micros, to: Micros) -> Micros {
        let touching = self.0.iter().rev().take_while(|(_, end)| *end > from);
        touching.map(|&(start, end)| end.min(to).saturating_sub(start.max(from))).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalls_that_overlap_count_once_and_slow_requests_are_no_starvation() {
        let mut stalls = Stalls::default();
        for (from, to) in [(2, 4), (6, 7), (1, 8), (20, 22)] {
            stalls.add(StallCause::Cluster, from, to);
        }
        stalls.add(StallCause::Request, 21, 25);
        assert_eq!((stalls.usable(0, 30), stalls.usable(5, 21), stalls.starved(0, 30)), (18, 12, 9));
    }
}
