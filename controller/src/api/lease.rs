//! Reads and writes the Lease object.
//!
//! `managedFields` distinguishes the controller's record from a manual edit or a restored copy, since each field is
//! owned by its last writer.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::MANAGER;
use crate::allocator::Intent;
use crate::protocol::{ApiError, LeaseChange, LeaseView};

const RELEASE_ANNOTATION: &str = "networking.x-k8s.io/cluster-cidr-released";
/// `v1 TERM VERSION=BLOCK,BLOCK VERSION=BLOCK ...`
const INTENTS_ANNOTATION: &str = "networking.x-k8s.io/cluster-cidr-intents";
const INTENTS_FORMAT: &str = "v1";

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

    let (metadata, spec) = (&stored["metadata"], &stored["spec"]);
    let holder = spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty());
    let is_trusted = wrote("renewTime") && (holder.is_none() || wrote("holderIdentity"));
    let note = |key: &str| {
        let wrote_it = own.iter().any(|fields| fields["f:metadata"]["f:annotations"].get(format!("f:{key}")).is_some());
        metadata["annotations"][key].as_str().filter(|_| is_trusted && wrote_it)
    };
    let term = term_of(&stored);
    let version = metadata["resourceVersion"].as_str().and_then(|version| version.parse().ok());
    Ok(LeaseView {
        uid: metadata["uid"].as_str().unwrap_or_default().into(),
        version: version.ok_or_else(|| ApiError::Unreadable("the Lease has no resource version".into()))?,
        holder: holder.map(Into::into),
        trusted_renewal: spec["renewTime"].as_str().filter(|_| is_trusted).and_then(|time| time.parse().ok()),
        duration: spec["leaseDurationSeconds"]
            .as_u64()
            .filter(|_| wrote("leaseDurationSeconds"))
            .map(Duration::from_secs),
        is_released: note(RELEASE_ANNOTATION).and_then(|it| it.rsplit_once('/')).is_some_and(|(it, _)| it == term),
        intents: note(INTENTS_ANNOTATION).and_then(|text| parse_intents(text, &term)),
        stored,
    })
}

/// Annotations include the Lease's UID and transition count, so they are invalid on a copy or in a later term.
fn term_of(lease: &Value) -> String {
    format!("{}/{}", lease["metadata"]["uid"].as_str().unwrap_or_default(), lease["spec"]["leaseTransitions"])
}

fn parse_intents(text: &str, term: &str) -> Option<Vec<Intent>> {
    let mut words = text.split(' ');
    let intent = |word: &str| {
        let (version, blocks) = word.split_once('=')?;
        let blocks = blocks.split(',').map(|block| block.parse().ok()).collect::<Option<_>>()?;
        Some(Intent { version: version.parse().ok()?, blocks })
    };
    (words.next()? == INTENTS_FORMAT && words.next()? == term).then(|| words.map(intent).collect())?
}

fn format_intents(intents: &[Intent], term: &str) -> String {
    let words = intents.iter().map(|Intent { version, blocks }| {
        format!(" {version}={}", Vec::from_iter(blocks.iter().map(ToString::to_string)).join(","))
    });
    format!("{INTENTS_FORMAT} {term}{}", String::from_iter(words))
}

pub(super) fn changed(
    name: &LeaseName,
    old: Option<&LeaseView>,
    change: &LeaseChange,
    intents: Option<&[Intent]>,
    now: Timestamp,
) -> Value {
    let mut lease = old.map_or_else(|| json!({"metadata": {"name": name.name}}), |old| old.stored.clone());
    let now = format!("{now:.6}");
    if let Some(annotations) = lease.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| key != RELEASE_ANNOTATION && key != INTENTS_ANNOTATION);
    }
    match change {
        LeaseChange::Claim { holder, duration } => {
            let transitions = lease["spec"]["leaseTransitions"].as_i64().map_or(0, |count| count + 1);
            lease["spec"] = json!({
                "holderIdentity": holder,
                "leaseDurationSeconds": duration.as_secs_f64().ceil() as u32,
                "acquireTime": now,
                "leaseTransitions": transitions % i64::from(i32::MAX),
            });
        }
        LeaseChange::Renew => {}
        LeaseChange::Release => {
            let is_settled = intents.is_some_and(<[Intent]>::is_empty);
            let writes = if is_settled { "settled" } else { "unsettled" };
            lease["metadata"]["annotations"][RELEASE_ANNOTATION] = format!("{}/{writes}", term_of(&lease)).into();
            if is_settled {
                lease["spec"]["holderIdentity"] = Value::Null;
            }
        }
    }
    if let Some(intents) = intents {
        lease["metadata"]["annotations"][INTENTS_ANNOTATION] = format_intents(intents, &term_of(&lease)).into();
    }
    lease["spec"]["renewTime"] = now.into();
    lease
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("v1 u/3", Some(0))]
    #[case("v1 u/3 7=10.0.0.0/24 9=10.0.1.0/24,fd00::/64", Some(2))]
    #[case::another_term("v1 u/2", None)]
    #[case::a_later_format("v2 u/3", None)]
    #[case::damaged("v1 u/3 7=10.0.0.0/24 9=", None)]
    fn a_damaged_record_is_ignored_entirely(#[case] text: &str, #[case] count: Option<usize>) {
        let intents = parse_intents(text, "u/3");
        assert_eq!(intents.as_ref().map(Vec::len), count);
        assert!(intents.is_none_or(|intents| format_intents(&intents, "u/3") == text));
    }
}
