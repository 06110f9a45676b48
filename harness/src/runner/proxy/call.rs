//! What a request asks of the Kubernetes API, as its method, URL and body tell.

use std::net::IpAddr;

use bytes::Bytes;
use http::{Method, Request, Uri};

use crate::cluster::api::Collection;
use crate::model::history::Verb;

const LONGEST_ADDRESS: usize = 45;

#[derive(Clone)]
pub(super) struct Call {
    pub verb: Verb,
    pub collection: Collection,
    pub name: Option<String>,
    subresource: Option<String>,
    /// A watch that begins with the present state, and so is a list at first.
    pub streams_list: bool,
    /// It asks for the whole present state of its resource, and not for a later page of that.
    pub lists: bool,
    /// A list that asks for pages.
    pub has_limit: bool,
    /// It is only for some of the objects.
    pub has_selector: bool,
    /// The `resourceVersion` that it names, if any.
    pub version: Option<String>,
    /// The nodes that would hold blocks in the object that it writes, where a dry run has shown that.
    pub holders: Option<Vec<String>>,
    /// Its resource plays the part that nodes play for other targets.
    pub stands_for_nodes: bool,
    body: Bytes,
}

impl Call {
    pub fn new(method: &Method, uri: &Uri, body: Bytes) -> Self {
        let query: Vec<_> = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).collect();
        let is_set =
            |key: &str| query.iter().any(|(name, value)| name == key && !matches!(&**value, "" | "false" | "0"));
        let segments: Vec<&str> = uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, version, path) = match segments.as_slice() {
            ["api", version, path @ ..] => ("", *version, path),
            ["apis", group, version, path @ ..] => (*group, *version, path),
            _ => ("", "", &[][..]),
        };
        let (watches, path) = path.strip_prefix(&["watch"]).map_or((is_set("watch"), path), |path| (true, path));
        let (namespace, path) = match path {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(namespace.to_string()), rest),
            _ => (None, path),
        };
        let name = path.get(1).map(ToString::to_string);
        let verb = match *method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ if watches => Verb::Watch,
            _ if path.len() == 1 => Verb::List,
            _ => Verb::Get,
        };
        let resource = path.first().copied().unwrap_or(uri.path()).to_owned();
        let collection = Collection { group: group.into(), version: version.into(), namespace, resource };
        let streams_list = is_set("sendInitialEvents");
        let version = query.iter().find(|(key, value)| key == "resourceVersion" && !value.is_empty());
        Self {
            verb,
            collection,
            streams_list,
            lists: (verb == Verb::List && !is_set("continue")) || streams_list,
            has_limit: is_set("limit"),
            has_selector: name.is_some() || is_set("labelSelector") || is_set("fieldSelector"),
            name,
            subresource: path.get(2).map(ToString::to_string),
            version: version.map(|(_, value)| value.to_string()),
            holders: None,
            stands_for_nodes: false,
            body,
        }
    }

    pub fn resource(&self) -> &str {
        &self.collection.resource
    }

    /// What RBAC must allow, in the words of `kubectl auth can-i`.
    pub fn permission(&self) -> String {
        let Collection { group, namespace, resource, .. } = &self.collection;
        let parts = [
            (".", Some(group).filter(|it| !it.is_empty())),
            ("/", self.subresource.as_ref()),
            (" in ", namespace.as_ref()),
        ];
        let parts = parts.into_iter().filter_map(|(joint, part)| Some(format!("{joint}{}", part?)));
        format!("{} {resource}{}", self.verb, String::from_iter(parts))
    }

    /// Its resource, or `nodes` if that stands for them.
    pub fn topic(&self) -> &str {
        if self.stands_for_nodes { "nodes" } else { self.resource() }
    }

    /// Whether it may give this node a block. An object that is no Node can name its node anywhere.
    pub fn gives_block_to(&self, node: &str) -> bool {
        let is_named = self.name.as_deref() == Some(node);
        (is_named || (self.resource() != "nodes" && has_name(&self.body, node)))
            && has_cidr(&self.body)
            && self.holders.as_ref().is_none_or(|holders| holders.iter().any(|it| it == node))
    }

    /// The version at which another watch ended, if this one goes on from there and not from the present state.
    pub fn resumes_from(&self) -> Option<&str> {
        self.version.as_deref().filter(|&version| !self.streams_list && version != "0")
    }
}

/// Sets these parameters of a request's URL, and keeps the others.
pub(super) fn set_query(request: &mut Request<Bytes>, parameters: &[(&str, &str)]) {
    let old = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let kept = old.filter(|(key, _)| parameters.iter().all(|(changed, _)| key != changed));
    let query =
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).extend_pairs(parameters).finish();
    if let Ok(uri) = format!("{}?{query}", request.uri().path()).parse() {
        *request.uri_mut() = uri;
    }
}

fn has_name(body: &[u8], name: &str) -> bool {
    // With the colon, the `f:spec` of managed fields is not taken for a node called f.
    body.split(|byte| !byte.is_ascii_alphanumeric() && !b"-.:".contains(byte)).any(|word| word == name.as_bytes())
}

/// A CIDR is the same bytes in JSON, protobuf and CBOR, except that JSON may escape its slash.
fn has_cidr(body: &[u8]) -> bool {
    let ends_in_address = |text: &[u8]| {
        let text = text.strip_suffix(b"\\").unwrap_or(text);
        let length = text.iter().rev().take_while(|byte| byte.is_ascii_hexdigit() || b".:".contains(byte)).count();
        // What precedes a string in a binary encoding can look like a part of it.
        (1..=length.min(LONGEST_ADDRESS)).any(|length| {
            str::from_utf8(&text[text.len() - length..]).is_ok_and(|address| address.parse::<IpAddr>().is_ok())
        })
    };
    let pieces = || body.split(|&byte| byte == b'/');
    let mut sides = pieces().zip(pieces().skip(1));
    sides.any(|(before, after)| after.first().is_some_and(u8::is_ascii_digit) && ends_in_address(before))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("GET /api/v1/nodes?limit=500&watch=false", Verb::List, "nodes", None)]
    #[case("GET /api/v1/nodes?&watch=true&resourceVersion=7", Verb::Watch, "nodes", None)]
    #[case("GET /api/v1/watch/nodes", Verb::Watch, "nodes", None)]
    #[case("GET /api/v1/nodes/watch", Verb::Get, "nodes", Some("watch"))]
    #[case("PATCH /api/v1/nodes/a/status", Verb::Patch, "nodes", Some("a"))]
    #[case("GET /api/v1/namespaces/default", Verb::Get, "namespaces", Some("default"))]
    #[case("PUT /apis/coordination.k8s.io/v1/namespaces/kube-system/leases/x", Verb::Update, "leases", Some("x"))]
    #[case("GET /apis/networking.k8s.io/v1", Verb::Get, "/apis/networking.k8s.io/v1", None)]
    fn tells_calls_apart(#[case] line: &str, #[case] verb: Verb, #[case] resource: &str, #[case] name: Option<&str>) {
        let (method, uri) = line.split_once(' ').unwrap();
        let call = Call::new(&method.parse().unwrap(), &uri.parse().unwrap(), Bytes::new());
        assert_eq!((call.verb, call.resource(), call.name.as_deref()), (verb, resource, name));
    }

    #[rstest]
    #[case("/api/v1/nodes/a/status", "patch nodes/status")]
    #[case("/apis/coordination.k8s.io/v1/namespaces/x/leases/y", "patch leases.coordination.k8s.io in x")]
    fn names_the_permission(#[case] path: &str, #[case] permission: &str) {
        assert_eq!(Call::new(&Method::PATCH, &path.parse().unwrap(), Bytes::new()).permission(), permission);
    }

    #[rstest]
    #[case(br#"{"spec":{"podCIDRs":["10.60.0.0/24"]}}"#, true)]
    #[case(br#"{"blocks":"fd00:60::\/120"}"#, true)]
    #[case(b"\x1a\x10:.10.60.0.0/242\x00", true)]
    #[case(br#"{"metadata":{"labels":{"acme.de/1":"10.0.0.1","a":"1/2"}}}"#, false)]
    #[case(b"/", false)]
    fn sees_a_block_in_any_encoding(#[case] body: &[u8], #[case] expected: bool) {
        assert_eq!(has_cidr(body), expected);
    }

    #[rstest]
    #[case("/apis/a/v1/tables/t", r#"{"rows":[{"node":"a","cidr":"10.0.0.0/24"}]}"#, true)]
    #[case("/apis/a/v1/tables/t", r#"{"rows":[{"node":"a-1","cidr":"10.0.0.0/24"}]}"#, false)]
    #[case("/apis/a/v1/grants/a", r#"{"cidr":"10.0.0.0/24"}"#, true)]
    #[case("/api/v1/nodes/b", r#"{"zone":"a","cidr":"10.0.0.0/24"}"#, false)]
    fn sees_whom_a_block_is_for(#[case] path: &str, #[case] body: &'static str, #[case] expected: bool) {
        assert_eq!(Call::new(&Method::PUT, &path.parse().unwrap(), body.into()).gives_block_to("a"), expected);
    }
}
