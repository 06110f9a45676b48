//! Prometheus metrics.

use std::sync::atomic::AtomicU64;
use std::time::Duration;

use http::{Method, StatusCode};
use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::allocator::Usage;

type Labelled<const N: usize, M> = Family<[(&'static str, String); N], M>;

/// Looked up on every request, so converted to text only when scraped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct RequestLabels(Method, Option<StatusCode>);

impl EncodeLabelSet for RequestLabels {
    fn encode(&self, encoder: &mut LabelSetEncoder<'_>) -> std::fmt::Result {
        [("method", self.0.as_str()), ("code", self.1.as_ref().map_or("none", StatusCode::as_str))].encode(encoder)
    }
}

/// The `reason` of `clustercidr_stalled`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StallReason {
    StaleView,
    LeaseUnreachable,
    AwaitingPredecessor,
    WritesFailing,
    NoServiceRange,
    RivalAllocator,
    FlagPoolMissing,
}

impl StallReason {
    const ALL: [Self; 7] = [
        Self::StaleView,
        Self::LeaseUnreachable,
        Self::AwaitingPredecessor,
        Self::WritesFailing,
        Self::NoServiceRange,
        Self::RivalAllocator,
        Self::FlagPoolMissing,
    ];
}

pub(crate) struct Metrics {
    registry: Registry,
    leader: Gauge,
    stalled: Labelled<1, Gauge>,
    waiting_nodes: Gauge,
    conflicting_nodes: Gauge,
    write_window: Gauge,
    pool_capacity: Labelled<1, Gauge<f64, AtomicU64>>,
    pool_used: Labelled<1, Gauge<f64, AtomicU64>>,
    allocation_duration: Histogram,
    requests: Family<RequestLabels, Counter>,
    warnings: Labelled<1, Counter>,
}

impl Metrics {
    pub(crate) fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("clustercidr");
        let all = &mut registry;
        let durations = Histogram::new(exponential_buckets(0.004, 2.0, 16));
        let metrics = Self {
            leader: add(all, "leader", "Whether this replica serves nodes", Gauge::default()),
            stalled: add(all, "stalled", "Whether this keeps the replica from serving", Family::default()),
            conflicting_nodes: add(all, "conflicting_nodes", "Nodes whose block overlaps something", Gauge::default()),
            write_window: add(all, "write_window", "Writes to nodes that may be under way at once", Gauge::default()),
            waiting_nodes: add(all, "waiting_nodes", "Nodes without pod CIDRs", Gauge::default()),
            pool_capacity: add(all, "pool_capacity", "Nodes that a pool could serve if empty", Family::default()),
            pool_used: add(all, "pool_used", "The part of a pool's capacity that is gone", Family::default()),
            allocation_duration: add(all, "allocation_duration_seconds", "From seeing a node to serving it", durations),
            requests: add(all, "api_requests", "Requests to the API server", Family::default()),
            warnings: add(all, "warnings", "Problems found with nodes and pools", Family::default()),
            registry,
        };
        StallReason::ALL.into_iter().for_each(|reason| metrics.set_stalled(reason, false));
        metrics
    }

    pub(crate) fn set_leader(&self, is_leader: bool) {
        self.leader.set(is_leader.into());
    }

    pub(crate) fn set_stalled(&self, reason: StallReason, is_stalled: bool) {
        self.stalled.get_or_create(&[("reason", format!("{reason:?}"))]).set(is_stalled.into());
    }

    pub(crate) fn set_waiting_nodes(&self, count: usize) {
        self.waiting_nodes.set(count as i64);
    }

    pub(crate) fn set_conflicting_nodes(&self, count: usize) {
        self.conflicting_nodes.set(count as i64);
    }

    pub(crate) fn set_write_window(&self, size: usize) {
        self.write_window.set(size as i64);
    }

    pub(crate) fn set_usage<'a>(&self, pools: impl Iterator<Item = (&'a str, &'a Usage)>) {
        self.pool_capacity.clear();
        self.pool_used.clear();
        for (name, usage) in pools {
            let labels = [("pool", name.to_owned())];
            self.pool_capacity.get_or_create(&labels).set(usage.capacity as f64);
            self.pool_used.get_or_create(&labels).set(usage.used as f64);
        }
    }

    pub(crate) fn count_allocation(&self, waited: Duration) {
        self.allocation_duration.observe(waited.as_secs_f64());
    }

    pub(crate) fn count_request(&self, method: &Method, code: Option<StatusCode>) {
        self.requests.get_or_create(&RequestLabels(method.clone(), code)).inc();
    }

    pub(crate) fn count_warning(&self, reason: &str) {
        self.warnings.get_or_create(&[("reason", reason.to_owned())]).inc();
    }

    /// In the OpenMetrics text format.
    pub(crate) fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).map(|()| text)
    }
}
