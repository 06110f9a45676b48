//! What scenario files mean, and what is said about bad ones.

use rstest::rstest;

use super::steps::NodeStep;
use super::*;
use crate::model::cidr::Family;
use crate::spec::target::Feature;

const HEAD: &str = "apiVersion: ipamcheck/v1\nkind: Scenario\nname: test\n";
const POOL: &str = "pools: [{name: main, ipv4: 10.60.0.0/22, hostBits: 8}]\n";

/// A scenario with one pool, whose first step is on line 6.
fn with_steps(steps: &[&str]) -> String {
    steps.iter().fold(format!("{HEAD}{POOL}steps:\n"), |text, step| format!("{text}- {step}\n"))
}

fn with_pool(pool: &str) -> String {
    format!("{HEAD}pools:\n- {pool}\nsteps: [addNodes: 1]\n")
}

fn complaint(yaml: &str) -> String {
    Scenario::parse(yaml).unwrap_err().to_string()
}

#[rstest]
#[case(with_steps(&["addNode: [a]"]), "6:3: unknown step `addNode`", "did you mean `addNodes`?")]
#[case(with_steps(&["fill: {serve: 1}"]), "6:10: unknown field `serve`", "did you mean `served`?")]
#[case(with_steps(&["fill: {served: many}"]), "6:18: expected a whole number, found `many`", "digits")]
#[case(with_steps(&["addNodes: a"]), "6:13: invalid value", "`addNodes: [a, b]`")]
#[case(with_steps(&["addNodes: 1\n  fill: {}"]), "7:3: `fill` cannot stand beside `addNodes`", "a `-` of its own")]
#[case(with_steps(&["addNodes: [alpha]", "deleteNodes: [alpah]"]), "7:17: unknown node `alpah`", "did you mean `alpha`?")]
#[case(with_steps(&["addNodes: [a]", "deleteNodes: [a]", "expect: {nodes: [a]}"]), "8:20: unknown node `a`", "none is")]
#[case(with_steps(&["addNodes: [a, a]"]), "node `a` exists already", "delete it first")]
#[case(with_steps(&["addNodes: [Big_Node]"]), "6:14: \"Big_Node\" cannot name a node", "lower-case")]
#[case(with_steps(&["addNodes: {count: 1, blocks: [10.0.0/24]}"]), "6:33: \"10.0.0/24\" is not a CIDR", "write it like")]
#[case(with_steps(&["addNodes: {count: 1, labels: {zone: a b}}"]), "not a label value", "at most 63")]
#[case(with_steps(&["addNodes: 99999999999"]), "at most 200000 nodes", "fewer")]
#[case(with_steps(&["addNodes: 2", "churn: {rounds: 18446744073709551615, batch: 2}"]), "at most 200000 nodes", "fewer")]
#[case(with_steps(&["expect: {}"]), "6:3: this step is about no node", "add them first")]
#[case(with_steps(&["fill: {from: mian}"]), "6:16: unknown pool `mian`", "did you mean `main`?")]
#[case(with_steps(&["heal: [lag]"]), "unknown fault `lag`", "none is")]
#[case(with_steps(&["inject: {name: a, fault: {refuse: 200}}"]), "no refusal", "400 to 599")]
#[case(with_steps(&["inject: {name: a, fault: {delayWatch: 5}}"]), "not a duration", "unit")]
#[case(with_steps(&["inject: {name: a, fault: cutWatch, object: b}"]), "kept to one object", "remove `object`")]
#[case(with_steps(&["expectEndpoint: {path: readyz}"]), "6:3: `readyz` is no path", "`/readyz`")]
#[case(with_steps(&["expectEndpoint: {path: /, status: 2000}"]), "no HTTP status", "100 to 599")]
#[case(with_steps(&["expectEndpoint: {path: /, replica: 1}"]), "no such replica", "replicas: 2")]
#[case(with_steps(&["expectLog: {mentions: ['']}"]), "expects nothing", "`mentions`")]
#[case(with_steps(&["expectObjects: {kind: ClusterCIDR, atLeast: 0}"]), "expects nothing", "1 or more")]
#[case(with_steps(&["expectObjects: {kind: ClusterCIDR, atLeast: 1, live: 1}"]), "counted twice", "remove `live`")]
#[case(with_steps(&["killReplica: standby"]), "no such replica", "replicas: 2")]
#[case(with_steps(&["stopTarget", "fill: {served: 0}"]), "7:3: the target is down here", "startTarget")]
#[case(with_pool("{name: p, ipv4: 10.60.0/22, hostBits: 8}"), "5:19: \"10.60.0/22\" is not a CIDR", "write it like")]
#[case(with_pool("{name: p, ipv4: 10.60.1.0/22, hostBits: 8}"), "has host bits set", "did you mean 10.60.0.0/22?")]
#[case(
    with_pool("{name: p, ipv4: 10.60.0.0/24, hostBits: 12}"),
    "5:3: a block with 12 host bits is larger",
    "at most 8"
)]
#[case(with_pool("{name: p, ipv4: 'fd00::/64', hostBits: 8}"), "`ipv4` holds the IPv6 range", "other field")]
#[case(with_pool("{name: p, ipv4: 10.60.0.0/22}"), "`hostBits` is missing", "add `hostBits")]
#[case(with_steps(&["addNodes: 1"]) + "profile: cor\n", "7:10: unknown profile `cor`", "did you mean `core`?")]
#[case(with_steps(&["addNodes: 1"]) + "verifies: [CORE-99]\n", "unknown requirement `CORE-99`", "did you mean")]
#[case(with_steps(&["addNodes: $cout"]) + "table: {few: {count: 1}}\n", "6:13: unknown column `cout`", "`count`")]
#[case(with_steps(&["addNodes: 1"]) + "name: again\n", "7:1: duplicate key `name`", "also on line 3")]
#[case(format!("{HEAD}steps:\n\t- addNodes: 1\n"), "5:1: this line is indented with a tab", "spaces")]
#[case(with_steps(&["addNodes: 1"]).replace("kind: ", "kind:\u{a0}"), "2:6: this is a no-break", "ordinary space")]
#[case(format!("```yaml\n{HEAD}```\n"), "1:1: this is a Markdown fence", "remove it")]
#[case(format!("{HEAD}{POOL}"), "the scenario has no steps", "list some")]
#[case(with_steps(&["addNodes: 1"]).replace("/v1", "/v2"), "1:13: `apiVersion` is `ipamcheck/v2`", "ipamcheck/v1")]
#[case("# nothing\n".into(), "no scenario in this file", "write one")]
#[case(format!("{HEAD}steps: {}{}", "[".repeat(200), "]".repeat(200)), "nested more than 100 deep", "flatten")]
#[case((1..12).fold("a0: &a0 [x]\n".into(), |text, n| format!("{text}a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))), "this file expands to more than", "fewer aliases")]
#[case(with_pool("{name: p, ipv4: 10.96.0.0/22, hostBits: 8}"), "5:10: pool `p` lies in 10.96.0.0/16", "move it")]
#[case(with_pool("{name: p, ipv6: 'fd00:10:96::/118', hostBits: 8}"), "lies in fd00:10:96::/112", "move it")]
#[case(with_steps(&["addNodes: 2", "fill: {served: 3}"]), "7:18: the pool has room for 2 here, not 3", "`served: 2`")]
#[case(with_steps(&["fill: {served: 3}"]), "room for 4 here, not 3", "`served: 4`")]
#[case(with_steps(&["addNodes: {count: 1, finalizers: [hold]}"]), "6:37: the finalizer `hold`", "example.com/hold")]
#[case(with_steps(&["addServiceCIDRs: [{name: s, ranges: [10.1.0.0/24], finalizers: [hold]}]"]), "`hold`", "example.com")]
#[case(with_steps(&["addNodes: [one]", "patch: {apiVersion: v1, kind: Node, name: oen, merge: {}}"]), "7:45: unknown node `oen`", "one")]
#[case(with_steps(&["delete: {apiVersion: v1, kind: node, name: a}"]), "6:34: unknown kind `node`", "did you mean `Node`?")]
#[case(with_steps(&["expectObjects: {apiVersion: a.io/v1, kind: pool, live: 1}"]), "`pool` is not a kind", "capital")]
#[case(with_steps(&["stopTarget", "addNodes: 1", "expect: {}"]), "8:3: the target has been down", "startTarget")]
#[case(with_steps(&["addNodes: {count: 12, prefix: worker}", "deleteNodes: [wroker-*]"]), "`wroker-*`", "`worker-*`?")]
#[case::one_typo_in_a_step(with_steps(&["addNode: 2", "expect: {}", "deleteNodes: [node-1]", "expect: {nodes: [node-*]}", "fill: {served: 3}"]), "6:3: unknown step", "`addNodes`")]
#[case::one_typo_in_a_field(with_steps(&["addNodes: {cuont: 2}", "expect: {}", "churn: {rounds: 1}"]), "unknown field", "`count`")]
#[case::one_typo_in_a_value(with_steps(&["addNodes: two", "expect: {}", "deleteNodes: [node-1]"]), "6:13: invalid value", "`addNodes: 3`")]
#[case::one_typo_in_a_name(with_steps(&["addNodes: [wroker]", "expect: {nodes: [worker]}", "deleteNodes: [worker]"]), "7:20: unknown node", "`wroker`")]
#[case::one_typo_in_a_deletion(with_steps(&["addNodes: [worker]", "deleteNodes: [wroker]", "addNodes: [worker]"]), "7:17: unknown node", "`worker`")]
#[case::one_typo_in_the_head(with_steps(&["fill: {from: main}"]).replace("pools", "pool"), "unknown field `pool`", "`pools`")]
#[case::wide_table(with_steps(&["$c"; 10_000]) + &format!("table: {{r: {{c: {{addNodes: [{}]}}}}}}", "a, ".repeat(2000)), "this table expands", "fewer rows")]
#[case::long_text_in_a_table(with_steps(&["$c"; 2000]) + &format!("table: {{r: {{c: {}}}}}", "a".repeat(50_000)), "this table expands", "smaller")]
#[case::long_text_in_aliases(format!("a: &a {}\nb: [{}]", "a".repeat(1 << 20), "*a, ".repeat(70)), "this file expands", "fewer aliases")]
#[case::long_list(format!("{HEAD}sources: [{}]", "a,".repeat(8_000_000)), "this file expands to more than 1000000 values", "split it")]
#[case::many_labels(with_steps(&["addNodes: {count: 200000, labels: {a: a, b: b, c: c, d: d, e: e}}"]), "6:3: the steps make more", "fewer")]
#[case("a: &a [*a]".into(), "inside its own anchor", "write the value out")]
#[case("a: {<<: 1}".into(), "only maps can be merged", "point the alias")]
#[case("a: {{ b }}".into(), "a key must be a word", "in quotes")]
#[case("a: [b".into(), "not valid YAML", "brackets")]
fn a_bad_file_gets_its_place_and_a_cure(#[case] yaml: String, #[case] message: &str, #[case] cure: &str) {
    let complaint = complaint(&yaml);
    let (said, help) = complaint.split_once("help:").expect(&complaint);
    assert!(said.contains(message) && help.contains(cure) && !help.contains("help:"), "{complaint}");
}

#[test]
fn all_problems_are_told_at_once_and_none_that_only_follows_from_another() {
    let steps = with_steps(&["addNode: [a]", "expect: {nodes: [a], from: main}", "deleteNodes: [b]"]);
    let complaint = complaint(&(steps.replace("hostBits", "hostbits") + "descripton: x\nreplicas: two\n"));
    let places: Vec<_> =
        complaint.lines().filter_map(|line| line.strip_prefix("<scenario>:")?.split(':').next()).collect();
    assert_eq!(places, ["4", "6", "8", "9", "10"], "{complaint}");
}

#[rstest]
#[case::terminating_node(&["addNodes: {count: 1, finalizers: [example.com/a]}", "deleteNodes: [node-1]", "fill: {served: 3}"])]
#[case::more_nodes_than_blocks(&["addNodes: 5", "fill: {served: 0}"])]
#[case::preset_block(&["addNodes: {count: 1, blocks: [10.60.0.0/23]}", "fill: {served: 2}"])]
#[case::uncounted_fill(&["fill: {}", "patch: {apiVersion: v1, kind: Node, name: fill-2, merge: {}}", "fill: {served: 0}"])]
#[case::applied_node(&["apply: {object: {apiVersion: v1, kind: Node, metadata: {name: a}}}", "delete: {apiVersion: v1, kind: Node, name: a}"])]
#[case::served_before_a_stop(&["stopTarget", "addNodes: 1", "startTarget", "expect: {}", "stopTarget", "expect: {}"])]
fn what_could_be_right_is_accepted(#[case] steps: &[&str]) {
    Scenario::parse(&with_steps(steps)).unwrap();
}

#[test]
fn names_keep_their_spelling() {
    let scenario = Scenario::parse(&with_steps(&["addNodes: [1, no, 1.10, 007, 1e3, null, true]"])).unwrap().remove(0);
    let Step::Nodes(NodeStep::AddNodes(add)) = &scenario.steps[0].step else { panic!("{scenario:?}") };
    assert_eq!(add.names, ["1", "no", "1.10", "007", "1e3", "null", "true"]);
}

#[test]
fn a_table_makes_a_scenario_of_each_row_with_its_own_needs() {
    let table =
        "table:\n  four: {range: 10.0.0.0/22, more: {}}\n  six: {range: 'fd00::/118', more: restartAPIServer}\n";
    let yaml = format!("{HEAD}{table}pools: [{{name: p, range: $range, hostBits: 8}}]\nsteps: [addNodes: 1, $more]\n");
    let rows: Vec<_> =
        Scenario::parse(&yaml).unwrap().into_iter().map(|it| (it.name, Vec::from_iter(it.needs))).collect();
    let six = vec![Need::Family(Family::Ipv6), Need::ApiServerRestart];
    assert_eq!(rows, [("test/four".into(), vec![Need::Family(Family::Ipv4)]), ("test/six".into(), six)]);
}

#[rstest]
#[case("setPools: [{name: b, ipv4: 10.1.0.0/22, hostBits: 9}]", &[])]
#[case("setPools: []", &[Need::LivePools])]
#[case("addPools: [{name: b, ipv4: 10.1.0.0/22, hostBits: 8}]", &[Need::Feature(Feature::MultiplePools), Need::LivePools])]
#[case("setServiceRanges: [10.60.0.0/24]", &[Need::Feature(Feature::ServiceRanges)])]
#[case("inject: {name: a, fault: holdWrite}", &[Need::Proxy])]
#[case("expectObjects: {kind: ClusterCIDR, live: 1}", &[Need::ClusterCidr])]
fn needs_follow_from_steps(#[case] step: &str, #[case] needs: &[Need]) {
    let scenario = Scenario::parse(&with_steps(&[step])).unwrap().remove(0);
    assert_eq!(Vec::from_iter(scenario.needs), [&[Need::Family(Family::Ipv4)], needs].concat());
}

const PLAIN: &str = "\
apiVersion: ipamcheck/v1
kind: Scenario
name: test
pools:
  - {name: a, ipv6: 'fd00:a::/112', hostBits: 8}
  - {name: b, ipv6: 'fd00:b::/112', hostBits: 8}
steps:
  - addNodes: 2
  - fill: {served: 3}
";

fn utf16(mark: &[u8], encode: fn(u16) -> [u8; 2]) -> Vec<u8> {
    mark.iter().copied().chain(PLAIN.replace('\n', "\r\n").encode_utf16().flat_map(encode)).collect()
}

#[rstest]
#[case::byte_order_mark(format!("\u{feff}{PLAIN}").into())]
#[case::crlf(PLAIN.replace('\n', "\r\n").into())]
#[case::powershell(utf16(&[0xff, 0xfe], u16::to_le_bytes))]
#[case::big_endian(utf16(&[0xfe, 0xff], u16::to_be_bytes))]
#[case::comments_and_empty_documents(format!("# one\n---\n---\n{}...\n---\n", PLAIN.replace('\n', " # two\n")).into())]
#[case::merge_key(PLAIN.replace("- {name: a", "- &a {name: a").replace("b::/112', hostBits: 8", "b::/112', <<: *a").into())]
#[case::quoted_numbers(PLAIN.replace(": 8", ": '8'").replace(": 2", ": \"2\"").replace(": 3", ": '3'").into())]
#[case::upper_case(PLAIN.replace("fd00:a", "FD00:A").into())]
#[case::json(serde_json::to_vec(&serde_yaml::from_str::<serde_json::Value>(PLAIN).unwrap()).unwrap())]
#[case::json_with_tabs(format!("{:#}", serde_yaml::from_str::<serde_json::Value>(PLAIN).unwrap()).replace("  ", "\t").into())]
fn a_file_means_the_same_however_it_was_saved(#[case] bytes: Vec<u8>) {
    let meaning = |scenarios: Vec<Scenario>| {
        let steps = Vec::from_iter(scenarios.iter().flat_map(|it| &it.steps).map(|it| (&it.step, &it.text)));
        format!("{:?} {steps:?}", Vec::from_iter(scenarios.iter().map(|it| &it.pools)))
    };
    let saved = read_source(&Source::decode("saved".into(), &bytes).unwrap()).unwrap();
    assert_eq!(meaning(saved), meaning(Scenario::parse(PLAIN).unwrap()));
}

#[test]
fn text_in_another_encoding_is_refused_with_its_line() {
    let error = Source::decode("old.yaml".into(), b"name: a\n# caf\xe9\n").unwrap_err();
    assert!(error.to_string().starts_with("old.yaml:2: this is not UTF-8"), "{error}");
}
