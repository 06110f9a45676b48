//! Audits of saved lists.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;
use serde_json::{Value, json};

use super::*;
use crate::cidr::Family;

fn node(name: &str, blocks: &[&str]) -> Value {
    json!({"kind": "Node", "metadata": {"name": name}, "spec": {"podCIDRs": blocks}})
}

fn cluster_cidr(name: &str, spec: &Value) -> Value {
    json!({"kind": "ClusterCIDR", "metadata": {"name": name}, "spec": spec})
}

fn layout(ranges: &[&str], mask: Option<u8>) -> Layout {
    Layout { ranges: ranges.iter().map(|it| it.parse().unwrap()).collect(), mask, ..Layout::default() }
}

fn audit_bytes(mut bytes: &[u8], settings: &Settings) -> Result<Audit> {
    Audit::of(&file::read("nodes", &mut bytes)?, settings)
}

fn audit(items: &[Value], current: Layout, proposed: Layout) -> Audit {
    audit_bytes(json!({"items": items}).to_string().as_bytes(), &Settings { current, proposed }).unwrap()
}

fn messages(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.message.as_str()).collect()
}

#[test]
fn each_fault_is_named_with_its_nodes() {
    let items = [
        node("wide", &["10.0.0.0/23"]),
        node("odd", &["::ffff:10.0.1.7/120"]),
        node("serving", &["10.0.3.0/24"]),
        node("stray", &["10.0.2.0/24", "fd00::/64"]),
        node("garbled", &["10.0.0.0"]),
        json!({"kind": "ServiceCIDR", "metadata": {"name": "kubernetes"}, "spec": {"cidrs": ["10.0.3.128/25"]}}),
    ];
    let audit = audit(&items, layout(&["10.0.0.0/21"], None), Layout::default());
    let expected = [
        "node odd holds 10.0.1.0/24, which overlaps 10.0.0.0/23 of node wide",
        "node serving holds 10.0.3.0/24, which touches the Service range 10.0.3.128/25",
        "node stray holds fd00::/64, which lies in no pool",
        "node garbled holds \"10.0.0.0\", which is not a CIDR",
    ];
    assert_eq!(messages(&audit.violations), expected);
    assert_eq!((audit.pools[0].mask, audit.pools[0].used, audit.pools[0].free), (24, 4, 4));
    assert_eq!(audit.status(false), Status::Failed);
}

#[test]
fn an_unserved_node_is_a_warning_that_says_why() {
    let zone = |zone: &str| json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "status", "operator": "In", "values": [zone]}]}]});
    let waiting = |zone: &str| json!({"metadata": {"name": zone, "labels": {"status": zone}}});
    let items = [
        node("served", &["10.0.0.0/24"]),
        waiting("a"),
        waiting("b"),
        waiting("c"),
        json!({"metadata": {"name": "leaving", "deletionTimestamp": "2026-01-01T00:00:00Z"}}),
        cluster_cidr(
            "full",
            &json!({"ipv4": "10.0.0.0/24", "ipv6": "", "perNodeHostBits": 8, "nodeSelector": zone("a")}),
        ),
        cluster_cidr("roomy", &json!({"ipv6": "::/0", "perNodeHostBits": "0", "nodeSelector": zone("b")})),
        cluster_cidr("senseless", &json!({"ipv4": "10.1.0.0/24", "perNodeHostBits": -1})),
    ];
    let audit = audit(&items, Layout::default(), Layout::default());
    let expected = [
        "pool senseless can serve no node: -1 is no number of host bits",
        "node a has no block: every pool that selects it is full",
        "node b has no block, though pool roomy has room",
        "node c has no block: no pool selects it",
    ];
    assert_eq!(messages(&audit.warnings), expected);
    assert_eq!([audit.status(false), audit.status(true)], [Status::Success, Status::Failed]);
}

#[rstest]
#[case::wider_blocks(layout(&[], Some(23)), &["a", "b"], Status::Failed)]
#[case::narrower_blocks(layout(&[], Some(25)), &[], Status::Success)]
#[case::narrower_range(layout(&["10.0.0.0/22"], None), &["c"], Status::Failed)]
#[case::wider_range(layout(&["10.0.0.0/8"], None), &[], Status::Success)]
#[case::services(Layout { services: vec!["10.0.1.0/28".parse().unwrap()], ..Layout::default() }, &["b"], Status::Failed)]
fn a_proposal_names_the_nodes_at_risk(#[case] proposed: Layout, #[case] nodes: &[&str], #[case] status: Status) {
    let items = [node("a", &["10.0.0.0/24"]), node("b", &["10.0.1.0/24"]), node("c", &["10.0.4.0/24"])];
    let audit = audit(&items, layout(&["10.0.0.0/16"], None), proposed);
    assert_eq!(audit.status(false), status);
    assert_eq!(Vec::from_iter(audit.proposal.unwrap().nodes_at_risk), nodes);
}

#[test]
fn a_plain_mask_is_for_ipv6_where_there_is_no_other_family() {
    let items = [node("a", &["fd00::/64"]), node("b", &["fd00:0:0:1::/64"])];
    let audit = audit(&items, layout(&["fd00::/63"], Some(64)), layout(&[], Some(63)));
    let kinds: Vec<_> = audit.risks().iter().map(|risk| risk.kind).collect();
    assert_eq!(kinds, [Kind::SharesWiderBlock, Kind::TooSmall]);
}

#[test]
fn a_node_needs_no_room_in_a_family_that_its_pool_lacks() {
    let items = [
        node("a", &["10.0.0.0/24"]),
        node("b", &["10.1.0.0/24", "fd00::/120"]),
        cluster_cidr("plain", &json!({"ipv4": "10.0.0.0/22", "perNodeHostBits": 8})),
        cluster_cidr("dual", &json!({"ipv4": "10.1.0.0/24", "ipv6": "fd00::/120", "perNodeHostBits": 8})),
    ];
    let proposed = Layout { services: vec!["10.96.0.0/16".parse().unwrap()], ..Layout::default() };
    assert_eq!(audit(&items, Layout::default(), proposed).risks(), []);
}

#[test]
fn room_that_two_pools_share_counts_once() {
    let spec = json!({"ipv4": "10.0.0.0/23", "perNodeHostBits": 8});
    let items =
        [node("a", &["10.0.0.0/24"]), node("b", &["10.0.1.0/24"]), cluster_cidr("x", &spec), cluster_cidr("y", &spec)];
    let audit = audit(&items, Layout::default(), layout(&[], Some(23)));
    assert!(messages(audit.risks())[1].ends_with("IPv4 room for only 1"), "{:?}", audit.risks());
}

const YAML: &str = "\
apiVersion: v1
items:
- kind: Node
  metadata: {name: 1, annotations: {note: café 🙂}}
  spec: {podCIDR: 'fd00::/64'}
- kind: Node
  metadata:
    name: no
  spec:
    podCIDRs:
    - FD00:0::/63
kind: List
";
const ONE: &str =
    r#"{"metadata": {"name": "1", "annotations": {"a": "\ud83d\ude42"}}, "spec": {"podCIDR": "fd00::/64"}}"#;
const NO: &str = r#"{"metadata": {"name": "no"}, "spec": {"podCIDRs": ["fd00::/63"], "podCIDR": null}}"#;
const ALIASED: &str = "\
items:
- status: {spare: &held {podCIDRs: ['fd00::/63']}} # in a part that is passed over
  <<: {metadata: {name: no}}
  spec: {<<: *held}
---
items: &all [{metadata: {name: 1}, spec: {podCIDR: 'fd00::/64'}}]
";

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[rstest]
#[case::yaml(YAML.into())]
#[case::aliases(ALIASED.into())]
#[case::raw_list(format!("{{\"kind\": \"NodeList\",\n\t\"items\": [{ONE}, {NO}]}}"))]
#[case::pages(format!(r#"{{"metadata": {{"continue": "x"}}, "items": [{ONE}]}} {{"metadata": {{"continue": ""}}, "items": [{NO}]}}"#))]
#[case::bare_list(format!("[{ONE}, {NO}]"))]
#[case::json_values_with_a_repeat(format!("{ONE}\n{NO}{NO}"))]
#[case::json_documents(format!("{NO} # one\n---\n{YAML}"))]
#[case::long_yaml(format!("# {}\n{YAML}", "é🙂x".repeat(200_000)))]
#[case::long_json(format!("[{ONE}, {}{NO}]", " ".repeat(1_100_000)))]
fn a_list_means_the_same_however_it_was_saved(#[case] text: String) {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [utf16(&windows, u16::to_le_bytes), utf16(&text, u16::to_be_bytes), windows.into(), text.into()] {
        let audit = audit_bytes(&bytes, &Settings::default()).unwrap();
        assert_eq!(messages(&audit.violations), ["node 1 holds fd00::/64, which overlaps fd00::/63 of node no"]);
        assert_eq!(audit.nodes, 2);
    }
}

#[rstest]
#[case("", "nodes: there is no node in it")]
#[case("apiVersion: v1\nitems: []\nkind: List", "there is no node in it")]
#[case("NAME STATUS\na Ready", "nodes:1:1: this is not a Kubernetes object")]
#[case("kind: Pod", "nodes:1:7: `Pod` is not a kind that an audit reads")]
#[case(YAML.replace("kind: List\n", ""), "may be truncated")]
#[case(format!(r#"{{"metadata": {{"continue": "x"}}, "items": [{ONE}]}}"#), "nodes:1:25: this is one page of a longer list")]
#[case(format!("[{ONE},\n{}", &NO[..30]), "nodes:2:30: the file is truncated")]
#[case(YAML.replace("    name: no", "\tname: no"), "nodes:8:1: this line is indented with a tab")]
#[case(YAML.replace("name: no", "name: no\n    name: yes"), "nodes:9:5: duplicate key `name`")]
#[case("{\"spec\": {},\n \"spec\": {}}", "nodes:2:2: duplicate key `spec`")]
#[case(YAML.replace("name: no", "name: 1"), "nodes:6:3: Node `1` is listed twice")]
#[case(YAML.replace("podCIDR:", "podCIDRs:"), "nodes:5:20: expected a list")]
#[case(b"kind: List\n# caf\xe9\n", "nodes:2:1: this is not UTF-8 text")]
#[case("[".repeat(200), "nested more than 100 deep")]
#[case(format!("status: {}", "[".repeat(200) + &"]".repeat(200)), "nested more than 100 deep")]
#[case(format!("[{}", " ".repeat(18 << 20)), "one object is larger than 16 MiB")]
fn a_bad_list_is_refused_with_its_place_and_cause(#[case] bytes: impl AsRef<[u8]>, #[case] said: &str) {
    let error = audit_bytes(bytes.as_ref(), &Settings::default()).unwrap_err().to_string();
    assert!(error.contains(said), "{error}");
}

fn small_range() -> impl Strategy<Value = Cidr> {
    (0..256u128, 24..=32u8).prop_map(|(address, prefix)| Cidr::around(Family::Ipv4, address, prefix))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn overlaps_and_use_agree_with_counting_one_by_one(
        blocks in prop::collection::vec(small_range(), 1..8),
        range in small_range(),
        mask in 24..=32u8,
    ) {
        let mask = mask.max(range.prefix());
        let items: Vec<_> = blocks.iter().enumerate().map(|(at, it)| node(&at.to_string(), &[&it.to_string()])).collect();
        let audit = audit(&items, layout(&[&range.to_string()], Some(mask)), Layout::default());

        let clashes = |at: &usize| blocks.iter().filter(|other| other.overlaps(blocks[*at])).count() > 1;
        let clashing: BTreeSet<_> = (0..blocks.len()).filter(clashes).map(|at| at.to_string()).collect();
        let named = audit.violations.iter().filter(|it| it.kind == Kind::Overlap).flat_map(|it| it.nodes.clone());
        prop_assert_eq!(named.collect::<BTreeSet<_>>(), clashing);

        let slots: BTreeSet<_> = (range.first()..=range.last()).map(|it| Cidr::around(Family::Ipv4, it, mask)).collect();
        let used = slots.iter().filter(|slot| blocks.iter().any(|block| block.overlaps(**slot))).count();
        prop_assert_eq!((audit.pools[0].used, audit.pools[0].capacity), (used as u128, slots.len() as u128));
    }
}
