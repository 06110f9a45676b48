//! What each kind of store makes of an object.

use rstest::rstest;
use serde_json::json;

use super::*;

const SUBNETS: &str = r#"claims: [{apiVersion: v1, kind: Node, node: "{{ object.metadata.name }}",
    cidrs: "{{ (object.metadata.annotations['a.example/subnets'] | fromjson).default }}"}]"#;
const GRANTS: &str = r#"claims: [{apiVersion: a/v1, kind: Grant, namespace: "{{ home }}",
    each: "{{ object.status.grants }}", node: "{{ item.node }}", cidrs: "{{ item.cidr }}"}]"#;
const TABLE: &str = r#"claims: [{apiVersion: v1, kind: ConfigMap,
    each: "{{ object.data }}", node: "{{ item.key }}", cidrs: "{{ item.value }}"}]"#;
const CONFIRMED: &str = r#"claims: [{apiVersion: a/v1, kind: Affinity, node: "{{ object.spec.node }}",
    cidrs: "{% if object.spec.state == 'confirmed' %}{{ object.spec.cidr }}{% endif %}"}]"#;
const POOLED: &str = r#"claims: [{apiVersion: a/v1, kind: AcmeNode, node: "{{ object.metadata.name }}",
    cidrs: "{{ object.spec.pools | map(attribute='cidrs') }}"}]"#;

fn read(blocks: &str, mut object: Value) -> Vec<Claim> {
    object["metadata"]["name"] = json!("a");
    let variables = BTreeMap::from([("home".into(), "ipam".into())]);
    let stores = stores(&serde_yaml::from_str(blocks).unwrap(), &variables).unwrap();
    stores.iter().flat_map(|store| store.claims(&object)).collect()
}

fn subnets(text: &str) -> Value {
    json!({"metadata": {"annotations": {"a.example/subnets": text}}})
}

fn grants(namespace: &str, grants: Value) -> Value {
    json!({"metadata": {"namespace": namespace}, "status": {"grants": grants}})
}

#[rstest]
#[case("{}", json!({"spec": {"podCIDRs": ["10.0.0.0/24", "fd00::/64"]}}), &["a 10.0.0.0/24", "a fd00::/64"])]
#[case("annotation: a.example/subnets", subnets("10.0.0.0/24, fd00::/64"), &["a 10.0.0.0/24", "a fd00::/64"])]
#[case("object: {apiVersion: a/v1, kind: A, path: /spec/x}", json!({"spec": {"x": "10.0.0.0/24"}}), &["a 10.0.0.0/24"])]
#[case(SUBNETS, subnets(r#"{"default": ["10.0.0.0/24"], "blue": ["10.1.0.0/24"]}"#), &["a 10.0.0.0/24"])]
#[case(GRANTS, grants("ipam", json!([{"node": "b", "cidr": "10.0.0.0/24"}, {"cidr": "10.0.1.0/24"}])), &["b 10.0.0.0/24", "- 10.0.1.0/24"])]
#[case(TABLE, json!({"data": {"b": "10.0.0.0/24,fd00::/64"}}), &["b 10.0.0.0/24", "b fd00::/64"])]
#[case(CONFIRMED, json!({"spec": {"node": "b", "cidr": "10.0.0.0/26", "state": "confirmed"}}), &["b 10.0.0.0/26"])]
#[case(POOLED, json!({"spec": {"pools": [{"cidrs": ["10.0.0.0/24"]}, {}, {"cidrs": ["fd00::/64"]}]}}), &["a 10.0.0.0/24", "a fd00::/64"])]
// What is missing is no block yet.
#[case(SUBNETS, json!({}), &[])]
#[case(SUBNETS, subnets(r#"{"blue": ["10.1.0.0/24"]}"#), &[])]
#[case(GRANTS, grants("ipam", json!(null)), &[])]
#[case(GRANTS, grants("ipam", json!([{"node": "b"}])), &[])]
#[case(GRANTS, grants("elsewhere", json!([{"node": "b", "cidr": "10.0.0.0/24"}])), &[])]
#[case(CONFIRMED, json!({"spec": {"node": "b", "cidr": "10.0.0.0/26", "state": "pending"}}), &[])]
#[case(POOLED, json!({}), &[])]
// What is there and is no CIDR is kept.
#[case(SUBNETS, subnets(r#"{"default": ["10.0.0.0/24","#), &[r#"a {"default": ["10.0.0.0/24", (which is no JSON)"#])]
#[case(SUBNETS, subnets(r#"{"default": 24}"#), &["a 24"])]
#[case(GRANTS, grants("ipam", json!("b")), &[r#"- "b" (where `each` takes a list or a map)"#])]
fn claims_are_found(#[case] blocks: &str, #[case] object: Value, #[case] expected: &[&str]) {
    let spell = |claim: Claim| format!("{} {}", claim.node.as_deref().unwrap_or("-"), claim.cidr);
    assert_eq!(read(blocks, object).into_iter().map(spell).collect::<Vec<_>>(), expected);
}

#[test]
fn a_claim_names_its_object() {
    assert_eq!(read(GRANTS, grants("ipam", json!([{"cidr": "10.0.0.0/24"}])))[0].owner, "Grant ipam/a");
}
