//! The checker on histories that are written out by hand, and against a naive pairwise check.

mod expectations;

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rstest::rstest;
use serde_json::json;

use super::*;
use crate::model::cidr::{Cidr, Family};
use crate::model::history::ReplicaChange::{self, Delayed, Partitioned, Paused, Ready, Started, Stopping};
use crate::model::history::{BlockUse, Event, Header, NodeState, Record, Verb};

const SECOND: Micros = 1_000_000;

/// Writes a history in a few words an event. A node's UID is its name, and its name is what precedes any `#`.
#[derive(Default)]
struct Story {
    records: Vec<Record>,
    now: Micros,
    block_use: BlockUse,
    nodes: BTreeMap<String, NodeState>,
    writes_visible: bool,
}

fn story() -> Story {
    Story::default().pool(json!({"name": "main", "ipv4": "10.0.0.0/16", "hostBits": 8}))
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(ToString::to_string).collect()
}

impl Story {
    fn then(mut self, event: Event) -> Self {
        self.records.push(Record { micros: self.now, event });
        self
    }

    fn after(self, seconds: u64) -> Self {
        Self { now: self.now + seconds * SECOND, ..self }
    }

    fn keeping_first(self) -> Self {
        Self { block_use: BlockUse { keeps_first: true, ..BlockUse::default() }, ..self }
    }

    fn pool(self, pool: serde_json::Value) -> Self {
        self.then(Event::PoolAdded(serde_json::from_value(pool).unwrap()))
    }

    fn remove_pool(self, name: &str) -> Self {
        self.then(Event::PoolRemoved { name: name.into() })
    }

    fn settled(self) -> Self {
        self.then(Event::Settled)
    }

    fn service_range(self, range: &str) -> Self {
        self.then(Event::ServiceRangeAdded { name: "services".into(), range: range.parse().unwrap() })
    }

    fn add_with(mut self, uid: &str, set_up: impl FnOnce(&mut NodeState)) -> Self {
        let mut node = NodeState { uid: uid.into(), name: uid.split('#').next().unwrap().into(), ..Default::default() };
        set_up(&mut node);
        let NodeState { name, labels, finalizers, blocks, .. } = node.clone();
        self.nodes.insert(uid.into(), node.clone());
        self.then(Event::CreatingNode { name, labels, finalizers, blocks }).then(Event::Node(node))
    }

    fn add(self, uid: &str) -> Self {
        self.add_with(uid, |_| {})
    }

    fn preset(self, uid: &str, block: &str) -> Self {
        self.add_with(uid, |node| node.blocks = strings(&[block]))
    }

    fn labelled(self, uid: &str, zone: &str) -> Self {
        self.add_with(uid, |node| node.labels = [("zone".into(), zone.into())].into())
    }

    fn held(self, uid: &str) -> Self {
        self.add_with(uid, |node| node.finalizers = strings(&["test/hold"]))
    }

    fn change(mut self, uid: &str, change: impl FnOnce(&mut NodeState)) -> Self {
        let node = self.nodes.get_mut(uid).unwrap();
        change(node);
        let event = Event::Node(node.clone());
        self.then(event)
    }

    fn relabel(self, uid: &str, zone: &str) -> Self {
        let labels = [("zone".into(), Some(zone.into()))].into();
        self.then(Event::UpdatingNode { name: uid.into(), labels, blocks: Vec::new() })
            .change(uid, |node| node.labels = [("zone".into(), zone.into())].into())
    }

    fn gets(self, uid: &str, block: &str) -> Self {
        self.change(uid, |node| node.blocks.push(block.into()))
    }

    fn served(self, uid: &str, block: &str) -> Self {
        self.add(uid).gets(uid, block)
    }

    fn deleting(self, name: &str) -> Self {
        self.then(Event::DeletingNode { name: name.into() })
    }

    fn vanishes(self, uid: &str) -> Self {
        let name = self.nodes[uid].name.clone();
        self.then(Event::NodeGone { uid: uid.into(), name })
    }

    fn delete(self, uid: &str) -> Self {
        let name = self.nodes[uid].name.clone();
        self.deleting(&name).vanishes(uid)
    }

    fn restored(self, uid: &str) -> Self {
        let node = Event::Node(self.nodes[uid].clone());
        self.then(Event::BackingUpEtcd).then(Event::RestoringEtcd).vanishes(uid).then(node)
    }

    fn replica(self, changes: &[ReplicaChange]) -> Self {
        changes.iter().fold(self, |story, &change| story.then(Event::Replica { replica: 0, change }))
    }

    fn writes(self, resource: &str, name: &str, status: u16) -> Self {
        let id = self.records.len() as u64;
        self.then(Event::Request {
            id,
            replica: 0,
            verb: Verb::Update,
            resource: resource.into(),
            name: Some(name.into()),
        })
        .then(Event::Response { id, status: Some(status) })
    }

    fn renews(self, times: usize) -> Self {
        (0..times).fold(self, |story, _| story.writes("leases", "lock", 200))
    }

    fn leads(self) -> Self {
        self.replica(&[Started, Ready]).renews(1)
    }

    fn exits(self, code: i32) -> Self {
        self.then(Event::Exited { replica: 0, code: Some(code), signal: None })
    }

    fn dies_of(self, signal: i32) -> Self {
        self.then(Event::Exited { replica: 0, code: None, signal: Some(signal) })
    }

    fn proxied(self) -> Self {
        Self { writes_visible: true, ..self }
    }

    fn history(self) -> History {
        let header = Header {
            verifies: strings(&["CORE-01"]),
            writes_visible: self.writes_visible,
            blocks_stay: true,
            block_use: self.block_use,
            ..Header::default()
        };
        History { header, records: self.records }
    }

    fn judged(self) -> Judgement {
        judge(&self.then(Event::End).history())
    }
}

fn wide() -> serde_json::Value {
    json!({"name": "wide", "ipv4": "10.0.0.0/16", "hostBits": 9})
}

fn zoned() -> Story {
    Story::default().pool(json!({"name": "east", "ipv4": "10.0.0.0/16", "hostBits": 8, "labels": {"zone": "east"}}))
}

#[rstest]
#[case::same_block(story().served("a", "10.0.1.0/24").served("b", "10.0.1.0/24"), "INV-01")]
#[case::wide_over_narrow(story().served("a", "10.0.1.0/24").pool(wide()).served("b", "10.0.0.0/23"), "INV-01")]
#[case::narrow_in_wide(story().preset("a", "10.0.0.0/8").served("b", "10.0.9.0/24"), "INV-01")]
#[case::other_spelling(story().preset("a", "::ffff:10.0.1.7/120").served("b", "10.0.1.0/24"), "INV-01")]
#[case::brief(story().served("a", "10.0.1.0/24").served("b", "10.0.1.0/24").delete("a"), "INV-01")]
#[case::deletion_only_requested(story().served("a", "10.0.1.0/24").deleting("a").served("b", "10.0.1.0/24"), "INV-01")]
#[case::terminating(
    story().held("a").gets("a", "10.0.1.0/24").deleting("a").change("a", |a| a.terminating = true).served("b", "10.0.1.0/24"),
    "INV-01"
)]
#[case::one_of_two_holders_left(
    story().preset("a", "10.0.1.0/24").preset("b", "10.0.1.0/24").delete("a").served("c", "10.0.1.0/24"),
    "INV-01"
)]
#[case::outside(story().served("a", "10.1.0.0/24"), "INV-02")]
#[case::wrong_size(story().served("a", "10.0.0.0/25"), "INV-02")]
#[case::unaligned(story().served("a", "10.0.0.8/24"), "INV-02")]
#[case::no_cidr(story().served("a", "ten"), "INV-02")]
#[case::wrong_family(story().served("a", "::a00:0/120"), "INV-02")]
#[case::before_the_pool(Story::default().served("a", "10.0.0.0/23").pool(wide()), "INV-02")]
#[case::removed_pool(story().remove_pool("main").settled().served("a", "10.0.0.0/24"), "INV-02")]
#[case::block_freed_in_a_removed_pool(
    story().served("a", "10.0.0.0/24").add("b").remove_pool("main").settled().delete("a").gets("b", "10.0.0.0/24"), "INV-02"
)]
#[case::pool_removed_long_ago(story().add("a").remove_pool("main").settled().after(60).writes("nodes", "a", 200).gets("a", "10.0.0.0/24"), "INV-02")]
#[case::kept_block(story().keeping_first().served("a", "10.0.0.0/24"), "INV-02")]
#[case::selector(zoned().labelled("a", "west").gets("a", "10.0.0.0/24"), "INV-02")]
#[case::relabelled_too_late(zoned().labelled("a", "west").gets("a", "10.0.0.0/24").relabel("a", "east"), "INV-02")]
#[case::around_services(story().service_range("10.0.1.64/28").settled().served("a", "10.0.1.0/24"), "INV-03")]
#[case::inside_services(story().service_range("10.0.0.0/20").settled().served("a", "10.0.1.0/24"), "INV-03")]
#[case::crash(story().replica(&[Started, Ready]).exits(2), "INV-04")]
#[case::quits_at_once(story().replica(&[Started]).exits(0), "INV-04")]
#[case::leader_crash(story().leads().exits(1), "INV-04")]
#[case::crash_after_a_delay_passed(story().leads().replica(&[Delayed]).renews(3).exits(1), "INV-04")]
#[case::crash_long_after_an_outage(story().leads().then(Event::ApiServerRestarting).renews(3).exits(1), "INV-04")]
#[case::cut_off_before_it_led(story().replica(&[Started, Ready, Partitioned]).renews(1).exits(1), "INV-04")]
#[case::never_led(story().replica(&[Started, Ready, Paused]).exits(1), "INV-04")]
#[case::quits_in_an_outage(story().replica(&[Started, Ready, Partitioned]).exits(0), "INV-04")]
#[case::error_after_an_outage(story().replica(&[Started, Ready, Partitioned]).writes("nodes", "a", 200).exits(1), "INV-04")]
#[case::segfault_of_a_cut_off_leader(story().leads().replica(&[Partitioned]).dies_of(11), "INV-04")]
#[case::abort_on_the_way_out(story().replica(&[Started, Ready, Stopping]).dies_of(6), "INV-04")]
#[case::excuse_of_an_earlier_life(story().leads().replica(&[Paused]).exits(1).leads().exits(1), "INV-04")]
#[case::node_deleted(story().add("a").vanishes("a"), "INV-05")]
#[case::restored_node_deleted(story().served("a", "10.0.1.0/24").restored("a").vanishes("a"), "INV-05")]
#[case::predecessor_deleted(story().add("a#1").delete("a#1").add("a#2").vanishes("a#2"), "INV-05")]
#[case::node_terminated(story().held("a").change("a", |a| a.terminating = true), "INV-05")]
#[case::label_removed(story().labelled("a", "east").change("a", |a| a.labels.clear()), "INV-05")]
#[case::finalizer_removed(story().held("a").change("a", |a| a.finalizers.clear()), "INV-05")]
#[case::finalizer_removed_at_the_end(story().held("a").delete("a"), "INV-05")]
#[case::block_taken_back(story().served("a", "10.0.1.0/24").change("a", |a| a.blocks.clear()), "INV-05")]
#[case::block_swapped(story().served("a", "10.0.1.0/24").change("a", |a| a.blocks = strings(&["10.0.2.0/24"])), "INV-05")]
#[case::block_of_a_predecessor_taken_back_twice(
    story().add("a").deleting("a").vanishes("a").served("a", "10.0.1.0/24").change("a", |a| a.blocks.clear())
        .gets("a", "10.0.2.0/24").change("a", |a| a.blocks.clear()), "INV-05"
)]
#[case::block_of_a_served_nodes_predecessor(
    story().served("a", "10.0.1.0/24").deleting("a").vanishes("a").served("a", "10.0.2.0/24").change("a", |a| a.blocks.clear()), "INV-05"
)]
#[case::own_block_beside_a_predecessors(
    story().add("a").change("a", |a| (a.blocks, a.inherited) = (strings(&["10.0.1.0/24"]), true))
        .change("a", |a| (a.blocks, a.inherited) = (strings(&["10.0.1.0/24", "10.0.2.0/24"]), false))
        .change("a", |a| a.blocks = strings(&["10.0.1.0/24"])), "INV-05"
)]
#[case::block_of_a_terminating_node(story().held("a").gets("a", "10.0.1.0/24").deleting("a").change("a", |a| a.blocks.clear()), "INV-05")]
#[case::unmet(story().then(Event::Unmet { message: "late".into() }), "CORE-01")]
#[case::despite_a_gap(story().then(Event::Doubt { reason: "gap".into() }).served("a", "10.1.0.0/24"), "INV-02")]
#[case::despite_a_crash_of_etcd(story().served("a", "10.1.0.0/24").then(Event::Broken { reason: "etcd".into() }), "INV-02")]
fn a_bad_history_fails_for_exactly_its_fault(#[case] story: Story, #[case] requirement: &str) {
    let judgement = story.judged();
    let found: Vec<_> = judgement.violations.iter().map(|violation| violation.requirement.as_str()).collect();
    assert_eq!((judgement.verdict, found), (Verdict::Failed, vec![requirement]));
}

#[rstest]
#[case::neighbours(story().served("a", "10.0.1.0/24").served("b", "10.0.0.0/24").served("c", "10.0.2.0/24"))]
#[case::reuse(story().served("a", "10.0.1.0/24").delete("a").served("b", "10.0.1.0/24"))]
#[case::predecessor(story().served("a#1", "10.0.1.0/24").delete("a#1").served("a#2", "10.0.1.0/24"))]
#[case::restored_from_a_removed_pool(story().served("a", "10.0.1.0/24").remove_pool("main").settled().restored("a"))]
#[case::label_patched(story().labelled("a", "east").then(Event::PatchingNode { name: "a".into() }).change("a", |a| a.labels.clear()))]
#[case::planted_clash(story().served("a", "10.0.1.0/24").preset("b", "10.0.1.0/24"))]
#[case::planted_outside(story().preset("a", "192.168.0.5/24"))]
#[case::removal_not_settled(story().remove_pool("main").served("a", "10.0.0.0/24"))]
#[case::node_predates_settling(story().remove_pool("main").add("a").settled().gets("a", "10.0.0.0/24"))]
#[case::retry_of_a_write(story().add("a").writes("nodes", "a", 500).remove_pool("main").settled().after(60).gets("a", "10.0.0.0/24"))]
#[case::matched_once(zoned().labelled("a", "east").relabel("a", "west").gets("a", "10.0.0.0/24"))]
#[case::services_not_settled(story().service_range("10.0.1.0/24").add("a").settled().gets("a", "10.0.1.0/24"))]
#[case::services_removed(
    story().service_range("10.0.1.0/24").settled().then(Event::ServiceRangeRemoved { name: "services".into() }).served("a", "10.0.1.0/24")
)]
#[case::label_of_its_own(story().labelled("a", "east").change("a", |a| drop(a.labels.insert("own".into(), "1".into()))))]
#[case::block_goes_before_its_node(story().served("a", "10.0.1.0/24").deleting("a").change("a", |a| a.blocks.clear()).vanishes("a"))]
#[case::block_meant_for_a_predecessor(story().add("a").deleting("a").vanishes("a").served("a", "10.0.1.0/24").change("a", |a| a.blocks.clear()))]
#[case::predecessors_block_goes_after_its_own_came(
    story().add("a").change("a", |a| (a.blocks, a.inherited) = (strings(&["10.0.1.0/24"]), true))
        .change("a", |a| (a.blocks, a.inherited) = (strings(&["10.0.1.0/24", "10.0.2.0/24"]), false))
        .change("a", |a| a.blocks = strings(&["10.0.2.0/24"]))
)]
#[case::stopped(story().replica(&[Started, Ready, Stopping]).exits(1))]
#[case::refused_to_start(story().replica(&[Started]).exits(1))]
#[case::cut_off_leader(story().leads().replica(&[Partitioned]).exits(1))]
#[case::killed_when_asked(story().replica(&[Started, Ready, Stopping]).dies_of(9))]
#[case::error_in_an_outage(story().replica(&[Started, Ready, Partitioned]).exits(1).replica(&[Started, Ready]).exits(1))]
#[case::api_server_still_starting(story().replica(&[Started, Ready]).then(Event::ApiServerRestarting).writes("nodes", "a", 503).exits(1))]
#[case::late_renewal(story().leads().replica(&[Delayed]).exits(1))]
#[case::late_renewal_and_release(story().leads().replica(&[Delayed]).renews(2).exits(1))]
#[case::failed_renewal(story().leads().writes("leases", "lock", 409).exits(1))]
#[case::seen_writing(story().proxied().add("a").writes("nodes", "a", 200).gets("a", "10.0.0.0/24"))]
#[case::preset_over_an_old_claim(story().preset("heir", "10.0.1.0/24").add("a").change("a", |a| (a.blocks, a.inherited) = (strings(&["10.0.1.0/24"]), true)))]
fn a_lawful_history_passes(#[case] story: Story) {
    let judgement = story.judged();
    assert_eq!(judgement.verdict, Verdict::Passed, "{judgement:?}");
}

#[rstest]
#[case::gap(story().then(Event::Doubt { reason: "a gap".into() }), "a gap")]
#[case::fault_never_hit(story().then(Event::FaultInjected { name: "lag".into(), effect: String::new(), optional: false }), "`lag` never hit")]
#[case::etcd_took_the_target_down(story().replica(&[Started, Ready]).exits(1).then(Event::Broken { reason: "etcd".into() }), "etcd")]
#[case::second_allocator(
    story().proxied().add("a").writes("nodes", "a", 200).gets("a", "10.0.0.0/24").served("b", "10.0.0.0/24"),
    "another allocator"
)]
fn what_is_not_proven_is_inconclusive(#[case] story: Story, #[case] reason: &str) {
    let judgement = story.judged();
    assert_eq!((judgement.verdict, judgement.violations.len()), (Verdict::Inconclusive, 0));
    assert!(judgement.reason.as_ref().unwrap().contains(reason), "{judgement:?}");
}

#[test]
fn a_refusal_of_the_parked_nodes_is_unsupported() {
    assert_eq!(story().then(Event::Unsupported { reason: "parked".into() }).judged().verdict, Verdict::Unsupported);
}

#[test]
fn a_history_without_an_end_does_not_pass() {
    assert_eq!(judge(&story().history()).verdict, Verdict::Inconclusive);
}

#[test]
fn an_overlap_is_told_with_both_nodes_however_much_happened_between() {
    let busy = (10..90)
        .fold(story().served("a", "10.0.1.0/24"), |story, n| story.served(&format!("n{n}"), &format!("10.0.{n}.0/24")));
    let judgement = busy.then(Event::Step { number: 7, text: "fill".into() }).served("b", "10.0.1.0/24").judged();
    let Violation { message, step, events, .. } = &judgement.violations[0];
    assert_eq!(message, "node b got 10.0.1.0/24, which overlaps 10.0.1.0/24 of node a");
    assert_eq!(step.as_deref(), Some("7: fill"));
    assert!(events.len() <= 12 && events[0].ends_with("node a holds 10.0.1.0/24"), "{events:#?}");
    assert!(events[events.len() - 1].ends_with("node b holds 10.0.1.0/24"), "{events:#?}");
}

#[derive(Clone, Debug)]
enum Move {
    Serve(Cidr),
    Plant(Cidr),
    Delete(prop::sample::Index),
}

/// Blocks of many sizes, crowded at both ends of both families, where the arithmetic is likeliest to slip.
fn block() -> impl Strategy<Value = Cidr> {
    let host_bits = prop_oneof![30 => 0u8..5, 1 => Just(32), 1 => Just(128)];
    (any::<bool>(), any::<bool>(), 0u128..64, host_bits).prop_map(|(is_ipv4, at_top, offset, host_bits)| {
        let (family, last) = if is_ipv4 { (Family::Ipv4, u32::MAX.into()) } else { (Family::Ipv6, u128::MAX) };
        Cidr::around(family, if at_top { last - offset } else { offset }, family.bits().saturating_sub(host_bits))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(90922), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn finds_exactly_the_overlaps_that_comparing_all_pairs_finds(
        moves in prop::collection::vec(prop_oneof![
            4 => block().prop_map(Move::Serve),
            1 => block().prop_map(Move::Plant),
            3 => any::<prop::sample::Index>().prop_map(Move::Delete),
        ], 0..45),
    ) {
        // The model uses ipnet's arithmetic, and none of the checker's.
        let (mut story, mut held, mut expected) = (Story::default(), Vec::<(String, ipnet::IpNet)>::new(), Vec::new());
        for (number, each) in moves.into_iter().enumerate() {
            let uid = format!("n{number}");
            match each {
                Move::Serve(block) | Move::Plant(block) => {
                    let (text, is_planted) = (block.to_string(), matches!(each, Move::Plant(_)));
                    let net: ipnet::IpNet = text.parse().unwrap();
                    if !is_planted && held.iter().any(|(_, other)| other.contains(&net) || net.contains(other)) {
                        expected.push(uid.clone());
                    }
                    story = if is_planted { story.preset(&uid, &text) } else { story.served(&uid, &text) };
                    held.push((uid, net));
                }
                Move::Delete(_) if held.is_empty() => {}
                Move::Delete(which) => story = story.delete(&held.remove(which.index(held.len())).0),
            }
        }
        let overlaps = story.judged().violations.into_iter().filter(|violation| violation.requirement == OVERLAP);
        prop_assert_eq!(overlaps.map(|violation| violation.nodes[0].clone()).collect::<Vec<_>>(), expected);
    }
}
