//! Reads and writes the Lease object.
//!
//! `managedFields` tells a controller's record from a person's edit or a restored copy: the API server gives each field
//! to whoever changed it last.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::MANAGER;
use crate::protocol::{ApiError, Handover, LeaseChange, LeaseView};

const RELEASE_ANNOTATION: &str = "networking.x-k8s.io/cluster-cidr-released";

#[derive(Clone)]
pub(crate) struct LeaseName {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl LeaseName {
    pub(super) fn collection(&self) -> String {
        format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.namespace)
    }

    pub(super) fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }
}

pub(super) fn view(mut stored: Value) -> Result<LeaseView, ApiError> {
    let managed = stored.get_mut("metadata").and_then(Value::as_object_mut).and_then(|it| it.remove("managedFields"));
    let entries = managed.iter().filter_map(Value::as_array).flatten();
    let own: Vec<_> = entries.filter(|entry| entry["manager"] == MANAGER).map(|entry| &entry["fieldsV1"]).collect();
    let wrote = |field: &str| own.iter().any(|fields| fields["f:spec"].get(format!("f:{field}")).is_some());
    let wrote_release =
        own.iter().any(|fields| fields["f:metadata"]["f:annotations"].get(format!("f:{RELEASE_ANNOTATION}")).is_some());

    let (metadata, spec) = (&stored["metadata"], &stored["spec"]);
    let holder = spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty());
    let is_genuine = wrote("renewTime") && (holder.is_none() || wrote("holderIdentity"));
    let is_released_as = |handover: &Handover| {
        is_genuine && wrote_release && metadata["annotations"][RELEASE_ANNOTATION] == release_note(&stored, *handover)
    };
    let version = metadata["resourceVersion"].as_str().and_then(|version| version.parse().ok());
    Ok(LeaseView {
        uid: metadata["uid"].as_str().unwrap_or_default().into(),
        version: version.ok_or_else(|| ApiError::Unreadable("the Lease has no resource version".into()))?,
        holder: holder.map(Into::into),
        genuine_renewal: spec["renewTime"].as_str().filter(|_| is_genuine).and_then(|time| time.parse().ok()),
        duration: spec["leaseDurationSeconds"]
            .as_u64()
            .filter(|_| wrote("leaseDurationSeconds"))
            .map(Duration::from_secs),
        released: [Handover::Clean, Handover::NeedsFence].into_iter().find(is_released_as),
        stored,
    })
}

/// It names the object and the term, so that it is void on a copy, and after any claim.
fn release_note(lease: &Value, handover: Handover) -> String {
    let writes = if handover == Handover::Clean { "settled" } else { "unsettled" };
    let uid = lease["metadata"]["uid"].as_str().unwrap_or_default();
    format!("{uid}/{}/{writes}", lease["spec"]["leaseTransitions"])
}

pub(super) fn changed(name: &LeaseName, old: Option<&LeaseView>, change: &LeaseChange, now: Timestamp) -> Value {
    let mut lease = old.map_or_else(|| json!({"metadata": {"name": name.name}}), |old| old.stored.clone());
    let now = format!("{now:.6}");
    match change {
        LeaseChange::Claim { holder, duration } => {
            let transitions = lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
            lease["spec"] = json!({
                "holderIdentity": holder,
                "leaseDurationSeconds": duration.as_secs_f64().ceil() as u32,
                "acquireTime": now,
                "leaseTransitions": transitions % i64::from(i32::MAX),
            });
            if let Some(annotations) = lease.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
                annotations.remove(RELEASE_ANNOTATION);
            }
        }
        LeaseChange::Renew => {}
        LeaseChange::Release(handover) => {
            lease["metadata"]["annotations"][RELEASE_ANNOTATION] = release_note(&lease, *handover).into();
            if *handover == Handover::Clean {
                lease["spec"]["holderIdentity"] = Value::Null;
            }
        }
    }
    lease["spec"]["renewTime"] = now.into();
    lease
}
