//! When nodes came and how fast the target served them, which decides how long its silence must last.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::observer::View;

#[derive(Default)]
pub(super) struct Pace {
    arrivals: HashMap<String, Arrival>,
    epoch: u64,
    slowest_service: Duration,
}

struct Arrival {
    at: Instant,
    epoch: u64,
    /// Whether the target was up, and free of faults, so that its answer time says how fast it is.
    unhindered: bool,
    /// Whether the scenario gave it its blocks.
    preset: bool,
}

impl Pace {
    /// Counts the steps that could change whether a node is served.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    pub fn next_epoch(&mut self) {
        self.epoch += 1;
    }

    /// The longest that the target spent on one node, not counting its time in a queue.
    pub fn slowest_service(&self) -> Duration {
        self.slowest_service
    }

    pub fn note_arrival(&mut self, name: &str, unhindered: bool, preset: bool) {
        self.arrivals.insert(name.into(), Arrival { at: Instant::now(), epoch: self.epoch, unhindered, preset });
    }

    pub fn note_preset(&mut self, name: &str) {
        self.arrivals.entry(name.into()).and_modify(|arrival| arrival.preset = true);
    }

    /// Whether the scenario added this node, and gave it no block.
    pub fn came_bare(&self, name: &str) -> bool {
        self.arrivals.get(name).is_some_and(|arrival| !arrival.preset)
    }

    /// Whether nothing that bears on this node's being served has changed since it came.
    pub fn is_fresh(&self, name: &str) -> bool {
        self.arrivals.get(name).is_some_and(|arrival| arrival.epoch == self.epoch)
    }

    pub fn note_served(&mut self, view: &View, names: &[String]) {
        let timed = |name: &String| {
            let arrival = self.arrivals.get(name).filter(|it| it.unhindered && it.epoch == self.epoch)?;
            Some((view.served_at(name)?, arrival.at))
        };
        let mut times: Vec<_> = names.iter().filter_map(timed).collect();
        times.sort();
        let mut previous = None;
        for (served, added) in times {
            let spent = served - previous.replace(served).unwrap_or(added).max(added);
            self.slowest_service = self.slowest_service.max(spent);
        }
    }
}
