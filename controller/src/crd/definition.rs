//! The CustomResourceDefinition and its admission rules.
//!
//! The rules use patterns rather than CEL's CIDR library, which a new CRD may use only from Kubernetes 1.31 on.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::{ClusterCidrSpec, ClusterCidrStatus, KIND};

pub(crate) fn definition() -> Value {
    let column = |name, kind, path| json!({"name": name, "type": kind, "jsonPath": path});
    let wide_column = |name, kind, path| json!({"name": name, "type": kind, "jsonPath": path, "priority": 1});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "clustercidrs.networking.x-k8s.io"},
        "spec": {
            "group": "networking.x-k8s.io",
            "names": {"kind": KIND, "listKind": "ClusterCIDRList", "plural": "clustercidrs", "singular": "clustercidr"},
            "scope": "Cluster",
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("IPv4", "string", ".spec.ipv4"),
                    column("IPv6", "string", ".spec.ipv6"),
                    column("Host-Bits", "integer", ".spec.perNodeHostBits"),
                    wide_column("IPv6-Host-Bits", "integer", ".spec.perNodeHostBitsIPv6"),
                    column("Used", "integer", ".status.used"),
                    column("Capacity", "integer", ".status.capacity"),
                    wide_column("Nodes", "integer", ".status.nodes"),
                    column("State", "string", ".status.conditions[?(@.type==\"Ready\")].reason"),
                    column("Age", "date", ".metadata.creationTimestamp"),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "A pool of addresses from which nodes get their pod CIDRs.",
                    "type": "object",
                    "required": ["spec"],
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object"},
                        "spec": schema_of::<ClusterCidrSpec>(),
                        "status": schema_of::<ClusterCidrStatus>(),
                    },
                }},
            }],
        },
    })
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3()
        .with(|settings| {
            settings.meta_schema = None;
            settings.inline_subschemas = true;
        })
        // The API server would store the defaults, which only say how an absent field is read.
        .with_transform(RecursiveTransform(|schema: &mut schemars::Schema| {
            schema.remove("default");
            schema.remove("title");
        }));
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

pub(super) fn spec_rules() -> Vec<Value> {
    // An empty string and an absent range are the same, and clients written in Go turn one into the other.
    let range = |spec: &str, field: &str| format!("(has({spec}.{field}) ? {spec}.{field} : '')");
    let (ipv4, ipv6) = (range("self", "ipv4"), range("self", "ipv6"));
    let fits = |field: &str, host_bits: &str, address_len: u8| {
        format!(
            "!has(self.{field}) || !self.{field}.matches('^[^/]+/[0-9]{{1,3}}$') \
             || {host_bits} <= {address_len} - int(self.{field}.split('/')[1])"
        )
    };
    let ipv6_host_bits = "(has(self.perNodeHostBitsIPv6) ? self.perNodeHostBitsIPv6 : self.perNodeHostBits)";
    let unchanged =
        ["perNodeHostBits", "perNodeHostBitsIPv6", "ipv4", "ipv6", "nodeSelector"].map(|field| match field {
            "ipv4" | "ipv6" => format!("{} == {}", range("self", field), range("oldSelf", field)),
            _ => format!(
                "(has(self.{field}) ? has(oldSelf.{field}) && self.{field} == oldSelf.{field} : !has(oldSelf.{field}))"
            ),
        });
    vec![
        rule(&format!("{ipv4} != '' || {ipv6} != ''"), "at least one of ipv4 and ipv6 is required"),
        rule(&format!("!has(self.perNodeHostBitsIPv6) || {ipv6} != ''"), "perNodeHostBitsIPv6 needs an ipv6 range"),
        rule(&fits("ipv4", "self.perNodeHostBits", 32), "a node's block must not be larger than the ipv4 range"),
        rule(&fits("ipv6", ipv6_host_bits, 128), "a node's block must not be larger than the ipv6 range"),
        // Every rule runs on each write of a finalizer too, which the first comparison settles.
        rule(
            &format!("self == oldSelf || {}", unchanged.join(" && ")),
            "the spec is immutable: create another ClusterCIDR and delete this one",
        ),
    ]
}

pub(super) fn ipv4_rules() -> Vec<Value> {
    let octet = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])";
    let is_cidr = format!("self.matches('^({octet}[.]){{3}}{octet}/(3[0-2]|[12]?[0-9])$')");
    vec![rule(&format!("self == '' || {is_cidr}"), "must be an IPv4 CIDR, such as 10.0.0.0/16")]
}

pub(super) fn ipv6_rules() -> Vec<Value> {
    let group = "[0-9a-fA-F]{1,4}";
    let groups = format!("({group}(:{group})*)?");
    let length = "/(12[0-8]|1[01][0-9]|[1-9]?[0-9])";
    let in_full = format!("self.matches('^{group}(:{group}){{7}}{length}$')");
    // "::" stands for one group or more, which leaves seven at most, and the prefix length.
    let shortened = format!("self.matches('^{groups}::{groups}{length}$') && size(self.findAll('{group}')) <= 8");
    let mapped = format!("self.matches('^[0:]+:[fF]{{4}}:{group}:{group}/')");
    vec![rule(
        &format!("self == '' || ({in_full} || {shortened}) && !{mapped}"),
        "must be an IPv6 CIDR, such as fd00:10::/48",
    )]
}

pub(super) fn requirement_rules() -> Vec<Value> {
    let count = "(has(self.values) ? size(self.values) : 0)";
    let when = |operators: &str, then: &str| format!("!(self.operator in [{operators}]) || {then}");
    vec![
        rule(&when("'In', 'NotIn'", &format!("{count} > 0")), "In and NotIn need at least one value"),
        rule(&when("'Exists', 'DoesNotExist'", &format!("{count} == 0")), "Exists and DoesNotExist take no values"),
        rule(
            &when("'Gt', 'Lt'", &format!("{count} == 1 && self.values[0].matches('^[+-]?[0-9]{{1,18}}$')")),
            "Gt and Lt need exactly one value, an integer",
        ),
    ]
}

pub(super) fn field_rules() -> Vec<Value> {
    vec![rule(
        "self.all(field, field.key == 'metadata.name' && field.operator in ['In', 'NotIn'])",
        "matchFields supports only metadata.name, with In or NotIn",
    )]
}
