//! The HTTP request for each call.

use std::time::Duration;

use http::{Method, StatusCode};
use ipnet::IpNet;
use jiff::Timestamp;
use serde_json::json;

use super::objects::MetadataOnly;
use super::{Api, CLUSTER_CIDRS, JSON, MANAGER, NODES, lease, text};
use crate::allocator::{Attempt, Edit};
use crate::crd::{API_VERSION, ClusterCidrSpec, KIND};
use crate::protocol::{
    Answer, ApiError, Call, Event, FENCE_ANNOTATION, FENCE_LABEL, POOL_ANNOTATION, PoolPatch, REPLY_TIMEOUT,
    RESERVED_ANNOTATION, Resource,
};

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/clustercidrs.networking.x-k8s.io";
/// Events about cluster-scoped objects live in `default`.
const EVENTS: &str = "/api/v1/namespaces/default/events";
/// This spares the server from encoding whole objects.
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
/// The server times out when the client does. Field validation would cost a second parse.
const PATCH_OPTIONS: &str = "timeout=10s&fieldValidation=Ignore";

impl Api {
    pub(crate) async fn call(&self, call: &Call, timeout: Duration) -> Result<Answer, ApiError> {
        let (method, path, body) = match call {
            Call::ListVersions { resource, all_pages } => {
                // Boxed, since its future would enlarge that of every write.
                return Box::pin(self.list_versions(*resource, *all_pages, timeout)).await.map(Answer::Versions);
            }
            Call::GetLease => (Method::GET, self.lease.path(), None),
            Call::GetCachedLease => (Method::GET, format!("{}?resourceVersion=0", self.lease.path()), None),
            Call::PutLease { replaces, change, intents } => {
                let (old, now) = (replaces.as_deref(), Timestamp::now());
                let object = Some(lease::changed(&self.lease, old, change, intents.as_deref(), now).to_string());
                match replaces {
                    Some(_) => (Method::PUT, self.lease.path(), object),
                    None => (Method::POST, self.lease.collection(), object),
                }
            }
            Call::PatchNode { attempt, ipv6_first } => {
                let path = format!("{NODES}/{}?{PATCH_OPTIONS}", attempt.node.name);
                (Method::PATCH, path, Some(node_patch(attempt, *ipv6_first)?))
            }
            Call::PatchPool { name, version, patch, .. } => {
                let (subresource, mut patch) = match patch {
                    PoolPatch::Finalizers(finalizers, None) => ("", json!({"metadata": {"finalizers": finalizers}})),
                    PoolPatch::Finalizers(finalizers, Some(reserved)) => {
                        let annotations = json!({RESERVED_ANNOTATION: reserved});
                        ("", json!({"metadata": {"finalizers": finalizers, "annotations": annotations}}))
                    }
                    PoolPatch::Status(status) => ("/status", json!({"status": status})),
                };
                patch["metadata"]["resourceVersion"] = version.to_string().into();
                (Method::PATCH, format!("{CLUSTER_CIDRS}/{name}{subresource}?{PATCH_OPTIONS}"), Some(patch.to_string()))
            }
            Call::CreatePool { name, spec, reserved } => {
                (Method::POST, format!("{CLUSTER_CIDRS}?fieldValidation=Strict"), Some(pool(name, spec, reserved)))
            }
            Call::DeletePool { uid, name } => (
                Method::DELETE,
                format!("{CLUSTER_CIDRS}/{name}"),
                Some(json!({"preconditions": {"uid": uid}}).to_string()),
            ),
            Call::GetCrd => (Method::GET, CRD.to_owned(), None),
            Call::CreateEvent(event) => (Method::POST, EVENTS.to_owned(), Some(event_object(event))),
        };
        let request = (method, path.as_str(), body);
        if matches!(call, Call::GetLease | Call::GetCachedLease | Call::PutLease { .. }) {
            let stored = serde_json::from_str(&text(&self.exchange(request, JSON, timeout).await?))?;
            return Ok(Answer::Lease(lease::view(stored)?.into()));
        }
        let reply: MetadataOnly = serde_json::from_str(&text(&self.exchange(request, METADATA, timeout).await?))?;
        Ok(Answer::Metadata(reply.into()))
    }

    /// Whether the installed CRD is known to lack a field of `spec`.
    pub(crate) async fn is_crd_too_old_for(&self, name: &str, spec: &ClusterCidrSpec) -> bool {
        let path = format!("{CLUSTER_CIDRS}?dryRun=All&fieldValidation=Strict");
        let trial = self.exchange((Method::POST, &path, Some(pool(name, spec, &[]))), METADATA, REPLY_TIMEOUT).await;
        trial.is_err_and(|error| error.is(StatusCode::BAD_REQUEST) && error.to_string().contains("perNodeHostBitsIPv6"))
    }
}

/// This is the hot path, so the JSON is formatted directly.
fn node_patch(attempt: &Attempt, ipv6_first: bool) -> serde_json::Result<String> {
    let version = attempt.version;
    let entry = |map: &str, key: &str, value: &str| {
        serde_json::to_string(value).map(|value| format!(r#","{map}":{{"{key}":{value}}}"#))
    };
    let (metadata, spec) = match &attempt.edit {
        // A no-op patch keeps the `resourceVersion`, so use a value that the node cannot have yet.
        Edit::Fence if attempt.annotates => {
            (entry("annotations", FENCE_ANNOTATION, &version.to_string())?, String::new())
        }
        Edit::Fence => (entry("labels", FENCE_LABEL, &format!("{:04x}", rand::random::<u16>()))?, String::new()),
        Edit::Assign { pool, blocks } => {
            let mut cidrs = Vec::from_iter(blocks.iter().map(|block| format!(r#""{block}""#)));
            if ipv6_first {
                cidrs.reverse();
            }
            let origin = attempt.annotates.then(|| entry("annotations", POOL_ANNOTATION, pool)).transpose()?;
            (
                origin.unwrap_or_default(),
                format!(r#","spec":{{"podCIDR":{},"podCIDRs":[{}]}}"#, cidrs[0], cidrs.join(",")),
            )
        }
    };
    Ok(format!(r#"{{"metadata":{{"resourceVersion":"{version}"{metadata}}}{spec}}}"#))
}

fn pool(name: &str, spec: &ClusterCidrSpec, reserved: &[IpNet]) -> String {
    let mut pool = json!({"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": name}, "spec": spec});
    if !reserved.is_empty() {
        let ranges = Vec::from_iter(reserved.iter().map(IpNet::to_string)).join(",");
        pool["metadata"]["annotations"] = json!({RESERVED_ANNOTATION: ranges});
    }
    pool.to_string()
}

fn event_object(Event { nonce, about, reason, message }: &Event) -> String {
    let now = format!("{:.0}", Timestamp::now());
    let (api_version, kind) = if about.resource == Resource::Pools { (API_VERSION, KIND) } else { ("v1", "Node") };
    json!({
        "metadata": {"name": format!("{}.{nonce:016x}", about.uid)},
        "involvedObject": {"apiVersion": api_version, "kind": kind, "name": about.name, "uid": about.uid},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "source": {"component": MANAGER},
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    })
    .to_string()
}
