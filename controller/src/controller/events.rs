//! Warnings, in the log and as Events. The allocator raises each once; this keeps a mass of them from flooding.

use std::sync::Arc;
use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use crate::allocator::{Anomaly, InvalidPool, NodeId, Shortage, Uid};
use crate::api::{Api, ClusterCidr};
use crate::crd;
use crate::metrics::Metrics;

/// Events about cluster-scoped objects live in `default`.
const EVENTS: &str = "/api/v1/namespaces/default/events";
/// Warnings beyond this many are only logged and counted.
const BACKLOG: usize = 256;
const BURST: u32 = 25;
const SPACING: Duration = Duration::from_millis(200);
const TRIES: u32 = 5;

pub(super) struct Warning {
    api_version: &'static str,
    kind: &'static str,
    name: Arc<str>,
    uid: Uid,
    reason: &'static str,
    message: String,
}

impl Warning {
    pub(super) fn unserved(node: NodeId, shortage: Shortage) -> Self {
        let message = match shortage {
            Shortage::NoPoolMatches => "No live ClusterCIDR selects this node; create one, or label the node",
            Shortage::PoolsFull => "Every ClusterCIDR that selects this node is full; create another",
        };
        Self::about_node(node, "CIDRNotAvailable", message.to_owned())
    }

    pub(super) fn anomaly(node: NodeId, anomaly: &Anomaly) -> Self {
        let (reason, message) = match anomaly {
            Anomaly::OverlapsNode { block, other, other_block } => (
                "CIDRConflict",
                format!("Pod CIDR {block} overlaps {other_block} of node {other}; replace one of the two"),
            ),
            Anomaly::OverlapsServices { block, range } => {
                ("CIDRConflict", format!("Pod CIDR {block} overlaps the Service range {range}; replace the node"))
            }
            Anomaly::OutsidePools { block } => {
                ("CIDROutsidePools", format!("Pod CIDR {block} lies in no ClusterCIDR; the node keeps it"))
            }
        };
        Self::about_node(node, reason, message)
    }

    pub(super) fn invalid_pool(pool: &ClusterCidr, problem: &InvalidPool) -> Self {
        Self {
            api_version: crd::API_VERSION,
            kind: crd::KIND,
            name: pool.metadata.name.as_str().into(),
            uid: pool.metadata.uid.clone(),
            reason: "InvalidClusterCIDR",
            message: format!("The pool is skipped: {problem}; delete it and create it anew"),
        }
    }

    fn about_node(node: NodeId, reason: &'static str, message: String) -> Self {
        Self { api_version: "v1", kind: "Node", name: node.name, uid: node.uid, reason, message }
    }

    fn to_event(&self) -> Value {
        let now = format!("{:.0}", jiff::Timestamp::now());
        json!({
            // Chosen here rather than by the server, so that a retry makes no second Event.
            "metadata": {"name": format!("{}.{:016x}", self.uid, rand::random::<u64>())},
            "involvedObject": {"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "uid": self.uid},
            "type": "Warning",
            "reason": self.reason,
            "message": self.message,
            "source": {"component": env!("CARGO_PKG_NAME")},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        })
    }
}

pub(super) struct Recorder {
    backlog: mpsc::Sender<Warning>,
    metrics: Arc<Metrics>,
    _publisher: AbortOnDropHandle<()>,
}

impl Recorder {
    pub(super) fn start(api: Api, metrics: Arc<Metrics>) -> Self {
        let (backlog, warnings) = mpsc::channel(BACKLOG);
        Self { backlog, metrics, _publisher: AbortOnDropHandle::new(tokio::spawn(publish_all(api, warnings))) }
    }

    pub(super) fn warn(&self, warning: Warning) {
        warn!(kind = warning.kind, name = &*warning.name, reason = warning.reason, "{}", warning.message);
        self.metrics.count_warning(warning.reason);
        _ = self.backlog.try_send(warning);
    }
}

async fn publish_all(api: Api, mut warnings: mpsc::Receiver<Warning>) {
    // A token bucket, kept as the time at which it will be full again.
    let mut refilled_at = Instant::now();
    while let Some(warning) = warnings.recv().await {
        refilled_at = refilled_at.max(Instant::now()) + SPACING;
        if let Some(turn) = refilled_at.checked_sub(SPACING * BURST) {
            sleep_until(turn).await;
        }
        publish(&api, &warning.to_event()).await;
    }
}

async fn publish(api: &Api, event: &Value) {
    for earlier_failures in 0..TRIES {
        match api.write_only(Method::POST, EVENTS, event).await {
            Err(error) if error.code() != Some(StatusCode::CONFLICT) => {
                if earlier_failures + 1 == TRIES {
                    warn!(%error, "cannot record an Event");
                }
                sleep(error.backoff(earlier_failures)).await;
            }
            _recorded => return,
        }
    }
}
