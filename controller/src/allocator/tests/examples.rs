//! Selection, ranking and bookkeeping, by example.

use std::time::Instant;

use rstest::rstest;

use crate::allocator::plan::CLOUD_LABELS_TIMEOUT;
use crate::allocator::writes::MAX_INTENTS;
use crate::allocator::{
    Action, Allocator, Anomaly, Attempt, Edit, Exclusion, Failure, Intent, NodeView, Occupant, Outcome, Phase, Pool,
    RIVAL_TIMEOUT, Refusal, Shortage, WaitReason, parse_cidr,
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
    NodeView { uid: name.into(), name: name.into(), version: 1, labels, ..NodeView::default() }
}

fn hold(allocator: &mut Allocator, name: &str, block: &str, origin: Option<&str>) {
    let (blocks, origin) = (Some(vec![parse_cidr(block).unwrap()]), origin.map(str::to_owned));
    allocator.observe_node(&NodeView { blocks, origin, ..node(name) }, Instant::now());
}

/// The pool and the first block that a new node gets.
fn serve(allocator: &mut Allocator, name: &str) -> Result<(String, String), Shortage> {
    allocator.observe_node(&node(name), Instant::now());
    match allocator.next_action(Instant::now(), true).unwrap() {
        Action::Write(Attempt { edit: Edit::Assign { pool, blocks }, .. }) => {
            Ok((pool.to_string(), blocks[0].to_string()))
        }
        _ => match allocator.waiting_nodes().find(|(node, _)| *node.name == *name) {
            Some((_, Some(WaitReason::Shortage(shortage)))) => Err(shortage),
            other => panic!("unexpected {other:?}"),
        },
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
fn an_invalid_pool_is_explained(#[case] fields: &str, #[case] explanation: &str) {
    let problem = Pool::new("p", &spec(fields)).unwrap_err().to_string();
    assert!(problem.contains(explanation), "{problem}");
}

/// Sends the next write, and ends it.
fn write(allocator: &mut Allocator, outcome: impl FnOnce(Failure) -> Outcome) -> Attempt {
    let now = Instant::now();
    let Some(Action::Write(attempt)) = allocator.next_action(now, true) else { panic!("no write") };
    assert!(allocator.begin(&attempt));
    allocator.finish(&attempt, outcome(Failure { retry_at: now, cause: Some("failed".into()) }), now);
    attempt
}

#[test]
fn a_successor_keeps_recorded_blocks_from_others_and_fences_their_node_alone() {
    let (mut allocator, now) = (with_pools(&[pool("10.0.0.0/23", 8, "")]), Instant::now());
    allocator.observe_node(&NodeView { version: 7, ..node("late") }, now);
    let intents = vec![Intent { version: 7, blocks: vec![parse_cidr("10.0.0.0/24").unwrap()] }];
    allocator.take_over(Some(&intents), 7);
    assert_eq!(write(&mut allocator, |failure| Outcome::Refused(failure, Refusal::Other)).edit, Edit::Fence);
    assert_eq!(serve(&mut allocator, "a").unwrap().1, "10.0.1.0/24");
    assert_eq!(allocator.open_intents(), Some(intents));
}

#[rstest]
#[case::by_a_policy(Refusal::Invalid, true)]
#[case::by_etcd(Refusal::TooLarge, false)]
fn a_node_that_refuses_both_fences_is_waited_for_unless_no_write_can_fit(#[case] why: Refusal, #[case] waits: bool) {
    let mut allocator = with_pools(&[pool("10.0.0.0/23", 8, "")]);
    allocator.observe_node(&node("n"), Instant::now());
    allocator.take_over(None, 1);
    let annotates = [(); 2].map(|()| write(&mut allocator, |failure| Outcome::Refused(failure, why)).annotates);
    assert_eq!((annotates, allocator.intents().is_none()), ([true, false], waits));
}

#[test]
fn no_more_is_planned_than_the_lease_can_record() {
    let (mut allocator, now) = (with_pools(&[pool("10.0.0.0/8", 8, "")]), Instant::now());
    (0..=MAX_INTENTS).for_each(|number| _ = allocator.observe_node(&node(&number.to_string()), now));
    let actions = std::iter::from_fn(|| allocator.next_action(now, true));
    assert_eq!(actions.filter(|action| *action != Action::Yield).count(), MAX_INTENTS);
    hold(&mut allocator, "0", "10.0.0.0/24", None);
    assert!(matches!(allocator.next_action(now, true), Some(Action::Write(_))));
}

#[test]
fn terms_that_no_index_can_rule_out_are_tried_in_slices() {
    let terms = ["{matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}"; 100].join(",");
    let (mut allocator, now) = (with_pools(&vec![pool("10.0.0.0/8", 8, &terms); 10]), Instant::now());
    (0..100).for_each(|number| _ = allocator.observe_node(&node(&number.to_string()), now));
    let first_slice = std::iter::from_fn(|| allocator.next_action(now, true)).take_while(|it| *it != Action::Yield);
    assert_eq!(first_slice.count(), 20);

    (0..100).for_each(|number| hold(&mut allocator, &number.to_string(), &format!("10.0.{number}.0/24"), Some("0")));
    allocator.review_some_nodes();
    assert_eq!(allocator.anomalies().len(), 20);
}

#[test]
fn an_oversized_block_is_ignored_until_a_pool_has_that_size() {
    let mut allocator = with_pools(&[pool("10.0.0.0/22", 8, "")]);
    hold(&mut allocator, "giant", "10.0.0.0/12", None);
    assert!(serve(&mut allocator, "a").is_ok());
    let wide = Pool::new("1", &spec(&pool("11.0.0.0/8", 20, GPU))).unwrap();
    allocator.observe_pool("1".into(), wide, Phase::Protected);
    assert_eq!(serve(&mut allocator, "b"), Err(Shortage::PoolsFull));
    allocator.forget_node(&"giant".into(), Instant::now());
    assert!(serve(&mut allocator, "c").is_ok());
}

#[test]
fn a_wide_block_is_free_only_when_all_in_it_are_gone() {
    let mut allocator = with_pools(&[pool("10.0.0.0/23", 9, "")]);
    hold(&mut allocator, "a", "10.0.0.0/24", None);
    hold(&mut allocator, "b", "10.0.1.0/24", None);
    allocator.forget_node(&"b".into(), Instant::now());
    assert_eq!(serve(&mut allocator, "c"), Err(Shortage::PoolsFull));
    allocator.forget_node(&"a".into(), Instant::now());
    assert_eq!(serve(&mut allocator, "c").unwrap().1, "10.0.0.0/23");
}

#[test]
fn a_huge_pool_is_served_and_counted() {
    let mut allocator = with_pools(&[pool("fd00::/8", 64, "")]);
    allocator.exclude(&"s".into(), Exclusion::Services, vec![parse_cidr("fd00::/9").unwrap()]);
    assert_eq!(serve(&mut allocator, "b").unwrap().1, "fd80::/64");
    assert_eq!((allocator.pool_usage()["0"].used, allocator.pool_usage()["0"].capacity), ((1 << 55) + 1, 1 << 56));
}

#[test]
fn a_retry_repeats_its_block_until_a_service_range_covers_it() {
    let (mut allocator, now) = (with_pools(&[pool("10.0.0.0/23", 8, "")]), Instant::now());
    allocator.observe_node(&node("a"), now);
    let lose_reply = |allocator: &mut Allocator| write(allocator, Outcome::Unknown).edit;
    assert_eq!(lose_reply(&mut allocator), lose_reply(&mut allocator));
    allocator.exclude(&"s".into(), Exclusion::Services, vec![parse_cidr("10.0.0.0/28").unwrap()]);
    assert_eq!(lose_reply(&mut allocator), Edit::Fence);
}

#[rstest]
#[case::no_selector("", false)]
#[case::a_label_that_it_lacks(GPU, true)]
#[case::a_label_that_it_has(ZONE, false)]
#[case::ruled_out("{matchExpressions: [{key: zone, operator: In, values: [b]}, {key: gpu, operator: Exists}]}", false)]
#[case::matched_for_now("{matchExpressions: [{key: gpu, operator: DoesNotExist}]}", true)]
fn an_uninitialized_node_waits_a_while_if_a_label_could_change_the_choice(#[case] terms: &str, #[case] waits: bool) {
    let (mut allocator, now) =
        (with_pools(&[pool("10.0.0.0/22", 8, ""), pool("10.1.0.0/16", 8, terms)]), Instant::now());
    allocator.observe_node(&NodeView { uninitialized: true, ..node("a") }, now);
    assert_eq!(allocator.next_action(now, true).is_none(), waits);
    assert_eq!(allocator.next_action(now + CLOUD_LABELS_TIMEOUT, true).is_some(), waits);
}

#[test]
fn a_rival_stops_only_its_own_range_until_it_leaves_a_node_alone() {
    let (mut allocator, now) =
        (with_pools(&[pool("10.0.0.0/22", 8, ZONE), pool("10.1.0.0/16", 8, "")]), Instant::now());
    let by_rival = |name, block| NodeView {
        blocks: Some(vec![parse_cidr(block).unwrap()]),
        other_allocator: Some("rival".into()),
        ..node(name)
    };
    allocator.observe_node(&by_rival("old", "10.0.0.0/24"), now);
    assert_eq!(allocator.paused_pool(), None);

    allocator.observe_node(&node("new"), now);
    allocator.observe_node(&by_rival("new", "10.0.1.0/24"), now);
    allocator.observe_node(&node("a"), now);
    assert_eq!(allocator.next_action(now, true), None);
    allocator.observe_node(&NodeView { labels: [].into(), ..node("b") }, now);
    assert!(matches!(allocator.next_action(now, true), Some(Action::Write(it)) if &*it.node.name == "b"));
    assert!(
        matches!(allocator.next_action(now + RIVAL_TIMEOUT, true), Some(Action::Write(it)) if &*it.node.name == "a")
    );
    assert_eq!(allocator.paused_pool(), None);
}

#[rstest]
#[case::its_own_pool("10.0.0.0/24", Some("1"), [0, 1, 0])]
#[case::those_that_fit("10.0.0.0/24", None, [1, 1, 0])]
#[case::a_false_origin("10.0.0.0/24", Some("2"), [1, 1, 0])]
#[case::all_that_contain_it("10.0.0.0/26", None, [1, 1, 1])]
#[case::none("10.9.0.0/24", Some("0"), [0, 0, 0])]
fn a_node_blocks_the_deletion_of(#[case] block: &str, #[case] origin: Option<&str>, #[case] dependents: [usize; 3]) {
    let mut allocator = with_pools(&[8, 8, 9].map(|host_bits| pool("10.0.0.0/22", host_bits, "")));
    hold(&mut allocator, "a", block, origin);
    assert_eq!(["0", "1", "2"].map(|uid| allocator.pool_usage()[uid].dependents), dependents);
}

#[test]
fn an_anomaly_is_reported_for_as_long_as_it_lasts() {
    let (mut allocator, now) = (with_pools(&[pool("10.0.0.0/22", 8, "")]), Instant::now());
    let of_a = |allocator: &mut Allocator| {
        while allocator.has_unreviewed_nodes() {
            allocator.review_some_nodes();
        }
        allocator.anomalies().into_iter().find(|it| &*it.0.name == "a").map(|it| it.1)
    };
    let block = parse_cidr("10.0.0.0/24").unwrap();
    let overlap = |other, occupant| Some(Anomaly::Overlap { block, other: parse_cidr(other).unwrap(), occupant });
    hold(&mut allocator, "a", "10.0.0.0/24", Some("0"));
    assert_eq!(of_a(&mut allocator), None);

    for other in ["10.0.0.0/23", "10.0.0.0/24", "10.0.0.128/25"] {
        hold(&mut allocator, "b", other, None);
        assert_eq!(of_a(&mut allocator), overlap(other, Occupant::BlockOf("b".into())));
    }
    allocator.observe_node(&NodeView { addresses: [[10, 0, 0, 9].into()].into_iter().collect(), ..node("b") }, now);
    assert_eq!(of_a(&mut allocator), overlap("10.0.0.9/32", Occupant::AddressOf("b".into())));
    allocator.forget_node(&"b".into(), now);

    allocator.observe_pool("1".into(), Pool::new("1", &spec(&pool("10.1.0.0/22", 8, ZONE))).unwrap(), Phase::Protected);
    assert_eq!(of_a(&mut allocator), Some(Anomaly::WrongPool { origin: "0".into(), better: Some("1".into()) }));

    allocator.forget_pool("0");
    assert_eq!(of_a(&mut allocator), Some(Anomaly::OutsidePools { block }));
    allocator.exclude(&"s".into(), Exclusion::Services, vec![parse_cidr("10.0.0.0/8").unwrap()]);
    assert_eq!(of_a(&mut allocator), overlap("10.0.0.0/8", Occupant::Excluded(Exclusion::Services)));
}
