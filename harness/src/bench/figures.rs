//! What was measured. docs/performance.md explains each field.

use std::time::Duration;

use serde::Serialize;

use super::Workload;
use crate::checker::{ClusterFacts, Outcome, Verdict, Violation};
use crate::cluster::Backend;
use crate::spec::yaml::API_VERSION;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Benchmark {
    api_version: &'static str,
    kind: &'static str,
    ipamcheck: &'static str,
    command: String,
    started: jiff::Timestamp,
    pub(super) cores: Option<usize>,
    backend: Backend,
    pub(super) cluster: Option<ClusterFacts>,
    pub(super) workload: Workload,
    pub(super) trials: Vec<Trial>,
}

/// The result for one target.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Trial {
    pub(super) name: String,
    pub(super) baseline: bool,
    verdict: Verdict,
    violations: Vec<Violation>,
    reason: Option<String>,
    /// Only if it passed, so that a fast but wrong allocator gets no figures.
    pub(super) figures: Option<Figures>,
    #[serde(skip)]
    pub(super) outcome: Outcome,
}

/// All but the last two are about the nodes that waited at the start. What could not be measured is `None`.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Figures {
    pub nodes_per_second: Option<f64>,
    pub seconds_to_first_node: f64,
    /// From the target's start.
    pub waiting_node: Option<Latency>,
    pub cpu_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub control_plane_cpu_seconds: Option<f64>,
    pub harness_cpu_seconds: Option<f64>,
    pub requests_per_node: Option<f64>,
    pub writes_per_node: f64,
    pub new_node: Option<Latency>,
    pub freed_block: Option<Latency>,
}

/// In seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(super) struct Latency {
    pub samples: usize,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Benchmark {
    /// A run that starts now.
    pub fn begin(command: String, backend: Backend, workload: Workload) -> Self {
        Self {
            api_version: API_VERSION,
            kind: "Benchmark",
            ipamcheck: env!("CARGO_PKG_VERSION"),
            command,
            started: jiff::Timestamp::now(),
            cores: std::thread::available_parallelism().ok().map(usize::from),
            backend,
            cluster: None,
            workload,
            trials: Vec::new(),
        }
    }

    pub fn add(&mut self, trial: Trial) {
        self.cluster = self.cluster.take().or(trial.outcome.cluster.clone());
        self.trials.push(trial);
    }

    pub fn has(&self, verdict: Verdict) -> bool {
        self.trials.iter().any(|trial| trial.verdict == verdict)
    }
}

impl Trial {
    pub(super) fn new(name: String, baseline: bool, outcome: Outcome, figures: Figures) -> Self {
        Self {
            name,
            baseline,
            verdict: outcome.verdict,
            violations: outcome.violations.clone(),
            reason: outcome.reason.clone(),
            figures: (outcome.verdict == Verdict::Passed).then_some(figures),
            outcome,
        }
    }
}

impl Latency {
    /// Percentiles by nearest rank, so that each is a time that was really seen.
    pub fn of(mut times: Vec<Duration>) -> Option<Self> {
        times.sort_unstable();
        let max = times.last()?.as_secs_f64();
        let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64();
        Some(Self { samples: times.len(), p50: percentile(50), p90: percentile(90), p99: percentile(99), max })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let of = |count: u64| Latency::of((1..=count).rev().map(Duration::from_secs).collect());
        assert_eq!(of(200), Some(Latency { samples: 200, p50: 100.0, p90: 180.0, p99: 198.0, max: 200.0 }));
        assert_eq!(of(3), Some(Latency { samples: 3, p50: 2.0, p90: 3.0, p99: 3.0, max: 3.0 }));
        assert_eq!(of(0), None);
    }
}
