//! Selection, ranking and bookkeeping, by example.

use std::time::Instant;

use rstest::rstest;

use crate::allocator::{
    Action, Allocator, Anomaly, Attempt, Edit, NodeView, Outcome, Phase, Pool, Shortage, parse_cidr,
};

fn spec(fields: &str) -> crate::crd::ClusterCidrSpec {
    serde_yaml::from_str(&format!("{{{fields}}}")).unwrap()
}

fn pool(range: &str, host_bits: u8, terms: &str) -> String {
    let family = if range.contains(':') { "ipv6" } else { "ipv4" };
    format!("{family}: '{range}', perNodeHostBits: {host_bits}, nodeSelector: {{nodeSelectorTerms: [{terms}]}}")
}

/// The pools' names and UIDs are "0", "1" and so on.
fn with_pools(specs: &[String]) -> Allocator {
    let mut allocator = Allocator::default();
    for (index, fields) in specs.iter().enumerate() {
        let name = index.to_string();
        allocator.observe_pool(name.as_str().into(), Pool::new(&name, &spec(fields)).unwrap(), Phase::Protected);
    }
    allocator
}

fn node(name: &str) -> NodeView {
    let labels = [("zone", "a"), ("cores", "8")].map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    NodeView { uid: name.into(), name: name.into(), version: "1".into(), labels, ..NodeView::default() }
}

fn hold(allocator: &mut Allocator, name: &str, block: &str, origin: Option<&str>) {
    let (blocks, origin) = (Some(vec![parse_cidr(block).unwrap()]), origin.map(str::to_owned));
    allocator.observe_node(&NodeView { blocks, origin, ..node(name) }, Instant::now());
}

/// The pool and the first block that a new node gets.
fn serve(allocator: &mut Allocator, name: &str) -> Result<(String, String), Shortage> {
    allocator.observe_node(&node(name), Instant::now());
    match allocator.next_action().unwrap() {
        Action::Write(Attempt { edit: Edit::Assign { pool, blocks }, .. }) => {
            Ok((pool.to_string(), blocks[0].to_string()))
        }
        Action::Explain(_, shortage) => Err(shortage),
        other => panic!("unexpected {other:?}"),
    }
}

const ZONE: &str = "{matchExpressions: [{key: zone, operator: Exists}]}";
const ZONE_AND_CORES: &str = "{matchExpressions: [{key: zone, operator: Exists}, {key: cores, operator: Exists}]}";
const GPU: &str = "{matchExpressions: [{key: gpu, operator: Exists}]}";

#[rstest]
#[case("zone", "In", "[b, a]", true)]
#[case("zone", "In", "[b]", false)]
#[case("zone", "NotIn", "[a]", false)]
#[case("gpu", "NotIn", "[a]", true)]
#[case("gpu", "Exists", "[]", false)]
#[case("gpu", "DoesNotExist", "[]", true)]
#[case("cores", "Gt", "['7']", true)]
#[case("cores", "Gt", "['8']", false)]
#[case("cores", "Lt", "['10']", true)]
#[case("zone", "Lt", "['10']", false)]
#[case("gpu", "Lt", "['10']", false)]
fn operators_work_as_in_the_scheduler(#[case] key: &str, #[case] op: &str, #[case] values: &str, #[case] served: bool) {
    let term = format!("{{matchExpressions: [{{key: {key}, operator: {op}, values: {values}}}]}}");
    assert_eq!(serve(&mut with_pools(&[pool("10.0.0.0/24", 8, &term)]), "n").is_ok(), served);
}

#[rstest]
#[case::no_terms("", true)]
#[case::an_empty_term("{}", false)]
#[case::either_term(&format!("{GPU}, {ZONE}"), true)]
#[case::own_name("{matchFields: [{key: metadata.name, operator: In, values: [n]}]}", true)]
#[case::all_of_a_term("{matchExpressions: [{key: zone, operator: Exists}, {key: gpu, operator: Exists}]}", false)]
fn terms_are_alternatives(#[case] terms: &str, #[case] served: bool) {
    assert_eq!(serve(&mut with_pools(&[pool("10.0.0.0/24", 8, terms)]), "n").is_ok(), served);
}

#[rstest]
#[case::selector(pool("10.0.0.0/24", 8, ""), pool("10.1.0.0/16", 8, ZONE))]
#[case::best_term(pool("10.0.0.0/24", 8, ZONE), pool("10.1.0.0/16", 8, &format!("{ZONE}, {ZONE_AND_CORES}")))]
#[case::fewest_blocks(pool("10.0.0.0/22", 8, ""), pool("10.1.0.0/22", 9, ""))]
#[case::smaller_family(pool("10.0.0.0/22", 8, ""), pool("10.1.0.0/16", 8, "") + ", ipv6: 'fd00::/119'")]
#[case::fewest_host_bits(pool("10.0.0.0/22", 9, ""), pool("10.1.0.0/23", 8, ""))]
fn the_better_pool_serves(#[case] worse: String, #[case] better: String) {
    assert_eq!(serve(&mut with_pools(&[worse, better]), "n").unwrap().0, "1");
}

#[rstest]
#[case("perNodeHostBits: 8, ipv4: ''", "neither")]
#[case("perNodeHostBits: 8, ipv4: 'fd00::/64'", "not an IPv4 CIDR")]
#[case("perNodeHostBits: 8, ipv6: '::ffff:10.0.0.0/112'", "not an IPv6 CIDR")]
#[case("perNodeHostBits: 12, ipv4: 10.0.0.0/24", "do not fit")]
#[case("perNodeHostBits: -1, ipv4: 10.0.0.0/24", "do not fit")]
#[case(&pool("10.0.0.0/24", 8, "{matchExpressions: [{key: a, operator: In}]}"), "no valid requirement")]
#[case(&pool("10.0.0.0/24", 8, "{matchFields: [{key: a, operator: In, values: [b]}]}"), "only metadata.name")]
fn a_senseless_pool_is_explained(#[case] fields: &str, #[case] explanation: &str) {
    let problem = Pool::new("p", &spec(fields)).unwrap_err().to_string();
    assert!(problem.contains(explanation), "{problem}");
}

#[test]
fn a_wide_block_is_free_only_when_all_in_it_are_gone() {
    let mut allocator = with_pools(&[pool("10.0.0.0/23", 9, "")]);
    hold(&mut allocator, "a", "10.0.0.0/24", None);
    hold(&mut allocator, "b", "10.0.1.0/24", None);
    allocator.forget_node("b");
    assert_eq!(serve(&mut allocator, "c"), Err(Shortage::PoolsFull));
    allocator.forget_node("a");
    assert_eq!(serve(&mut allocator, "c").unwrap().1, "10.0.0.0/23");
}

#[test]
fn a_huge_pool_is_served_and_counted() {
    let mut allocator = with_pools(&[pool("fd00::/8", 64, "")]);
    hold(&mut allocator, "a", "fd00::/9", None);
    assert_eq!(serve(&mut allocator, "b").unwrap().1, "fd80::/64");
    assert_eq!((allocator.census()["0"].used, allocator.census()["0"].capacity), ((1 << 55) + 1, 1 << 56));
}

#[test]
fn a_retry_repeats_its_block_until_a_service_range_covers_it() {
    let mut allocator = with_pools(&[pool("10.0.0.0/23", 8, "")]);
    allocator.observe_node(&node("a"), Instant::now());
    let lose_reply = |allocator: &mut Allocator| {
        let Some(Action::Write(attempt)) = allocator.next_action() else { panic!("no write") };
        allocator.finish(&attempt, Outcome::Unknown);
        allocator.retry(&attempt);
        attempt.edit
    };
    assert_eq!(lose_reply(&mut allocator), lose_reply(&mut allocator));
    allocator.set_service_ranges("s".into(), vec![parse_cidr("10.0.0.0/28").unwrap()]);
    assert_eq!(lose_reply(&mut allocator), Edit::Fence);
}

#[rstest]
#[case::its_own_pool("10.0.0.0/24", Some("1"), [0, 1, 0])]
#[case::those_that_fit("10.0.0.0/24", None, [1, 1, 0])]
#[case::a_false_origin("10.0.0.0/24", Some("2"), [1, 1, 0])]
#[case::all_round_it("10.0.0.0/26", None, [1, 1, 1])]
#[case::none("10.9.0.0/24", Some("0"), [0, 0, 0])]
fn a_node_holds_back(#[case] block: &str, #[case] origin: Option<&str>, #[case] dependents: [usize; 3]) {
    let mut allocator = with_pools(&[8, 8, 9].map(|host_bits| pool("10.0.0.0/22", host_bits, "")));
    hold(&mut allocator, "a", block, origin);
    assert_eq!(["0", "1", "2"].map(|uid| allocator.census()[uid].dependents), dependents);
}

#[test]
fn each_anomaly_is_reported_once() {
    let mut allocator = with_pools(&[pool("10.0.0.0/22", 8, "")]);
    let anomalies =
        |allocator: &mut Allocator| Vec::from_iter(allocator.new_anomalies(9).into_iter().map(|found| found.1));
    let (block, wide) = (parse_cidr("10.0.0.0/24").unwrap(), parse_cidr("10.0.0.0/23").unwrap());
    hold(&mut allocator, "a", "10.0.0.0/24", None);
    assert_eq!(anomalies(&mut allocator), []);

    hold(&mut allocator, "b", "10.0.0.0/23", None);
    assert_eq!(
        anomalies(&mut allocator),
        [Anomaly::OverlapsNode { block: wide, other: "a".into(), other_block: block }]
    );

    allocator.forget_node("b");
    allocator.forget_pool("0");
    assert_eq!(anomalies(&mut allocator), [Anomaly::OutsidePools { block }]);

    allocator.set_service_ranges("s".into(), vec![wide]);
    assert_eq!(anomalies(&mut allocator), [Anomaly::OverlapsServices { block, range: wide }]);
    assert_eq!(anomalies(&mut allocator), []);
}
