//! Events that complain of a node's or a pod's network.

use serde::Deserialize;

use super::Object;
use super::object::Section::Top;
use super::values::{Text, address};
use crate::audit::complaints::{EVENTS, Reason};
use crate::audit::inventory::{Body, Complaint};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: Text,
    name: Text,
    namespace: Text,
    host: Text,
}

pub(super) fn reason(object: &Object<'_>) -> Option<&'static Reason> {
    let name = object.word(Top, "reason");
    EVENTS.iter().find(|it| it.name.eq_ignore_ascii_case(name))
}

pub(super) fn read(object: &Object<'_>, namespace: &str) -> Result<Body, String> {
    let Some(reason) = reason(object) else { return Ok(Body::Nothing) };
    // The group events.k8s.io has other names for the same fields.
    let [subject, source, message] = match object.has(Top, &["regarding"]) {
        true => ["regarding", "deprecatedSource", "note"],
        false => ["involvedObject", "source", "message"],
    };
    let (subject, source): (Reference, Reference) = (object.get(Top, subject)?, object.get(Top, source)?);
    let message = object.text(Top, message)?;
    let namespace = if subject.namespace.0.is_empty() { namespace } else { &subject.namespace.0 };
    let (pods, node) = match subject.kind.0.as_str() {
        "Node" => (String::new(), subject.name.0),
        _ => (format!("{namespace}/{}", subject.name.0), source.host.0),
    };
    // host-local ends with `in range set: FIRST-LAST`.
    let range = message.split_once("range set: ").and_then(|(_, rest)| {
        let mut ends = rest
            .split(|it: char| !it.is_ascii_hexdigit() && !".:".contains(it))
            .map(|it| address(it.trim_end_matches('.')));
        Some(Box::new([ends.next()??, ends.next()??]))
    });
    let diagnosis = reason.diagnose(&message);
    Ok(Body::Complaint(Box::new(Complaint { reason, diagnosis, pods, node: node.into(), range })))
}
