use std::collections::BTreeSet;

use clap::ValueEnum;
use futures::executor::block_on;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rstest::rstest;
use serde_json::json;

use super::draft::Draft;
use super::generate::generate;
use super::plan::{Action, Disruption, Name, Node, Plan};
use super::scope::NEEDS;
use super::shrink::{MOST_TRIES, shrink};
use super::*;
use crate::model::cidr::Family;
use crate::model::pool::Pool;
use crate::spec::scenario::{Need, Scenario};

fn scope(met: &[Need], profiles: &[&str], strict: bool) -> Scope {
    let (met, profiles) = (met.iter().copied().collect(), profiles.iter().map(ToString::to_string).collect());
    let mut scope = Scope {
        kinds: BTreeSet::new(),
        met,
        profiles,
        strict,
        replicas: 1,
        pools_hold_blocks: false,
        quiet: Duration::from_secs(1),
    };
    scope.kinds = StepGroup::value_variants().iter().copied().filter(|&kind| scope.why_not(kind).is_none()).collect();
    scope
}

fn everything() -> Scope {
    scope(&NEEDS, &["dual-stack", "reconfigure", "cluster-cidr"], true)
}

/// A target with one IPv4 pool, which it takes as flags.
fn modest() -> Scope {
    scope(&[Need::Family(Family::Ipv4), Need::PresetBlocks, Need::Proxy], &["core"], false)
}

fn any_scope(random: &mut ChaCha8Rng) -> Scope {
    let mut met: Vec<Need> = NEEDS.into_iter().filter(|_| random.random_bool(0.7)).collect();
    met.push(Need::Family(if random.random() { Family::Ipv4 } else { Family::Ipv6 }));
    let profiles: Vec<_> =
        ["dual-stack", "reconfigure", "cluster-cidr"].into_iter().filter(|_| random.random()).collect();
    scope(&met, &profiles, random.random())
}

#[track_caller]
fn assert_runnable(scope: &Scope, script: &Script) {
    let yaml = script.yaml("generated", Some("a \"quoted\": {text}\n# on two lines"));
    let scenario = Scenario::parse(&yaml).unwrap_or_else(|error| panic!("{error}\n{yaml}")).remove(0);
    assert!(scenario.needs.is_subset(&scope.met), "{:?} is too much for {scope:?}\n{yaml}", scenario.needs);
    assert_eq!(scenario.pools, script.plan.pools);
    assert!(scenario.steps.last().unwrap().text.starts_with("fill: {computed: true"), "{yaml}");
}

#[test]
fn every_scenario_is_valid_and_needs_only_what_the_target_has() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for run in 0..400 {
        let scope = any_scope(&mut random);
        let script = generate(&scope, 1, run);
        assert_runnable(&scope, &script);
        assert_eq!(Draft::script(&scope, &script.plan), Some(script), "a fair plan is taken whole");
    }
}

#[test]
fn a_scenario_follows_from_its_seed_and_run() {
    let scope = everything();
    assert_eq!(generate(&scope, 1, 1), generate(&scope, 1, 1));
    assert_ne!(generate(&scope, 1, 1), generate(&scope, 1, 2));
    assert_ne!(generate(&scope, 1, 1), generate(&scope, 2, 1));
}

fn ingredients(scope: &Scope) -> String {
    let all: BTreeSet<_> = (0..1000).flat_map(|run| generate(scope, 1, run).ingredients).collect();
    Vec::from_iter(all).join(" ")
}

#[test]
fn a_thousand_runs_use_every_ingredient() {
    assert_eq!(
        ingredients(&everything()),
        "api-server-restart cut-off deleted-pool dotted-names dual-stack failover finalizer held-write ipv6 killed \
         landed-unseen lands-late mask-change new-pool no-waits node-state pause paused pool-change preset refused relabel \
         reply-late restart retry-refused retry-unsure reused-name selector service-cidr service-range several-pools standby \
         standby-behind watch-behind watch-expired watch-refused"
    );
}

#[rstest]
#[case(StepGroup::Nodes, "no-waits reused-name")]
#[case(StepGroup::Masks, "mask-change no-waits reused-name")]
#[case(StepGroup::Restarts, "no-waits restart reused-name")]
fn runs_keep_to_the_chosen_kind(#[case] kind: StepGroup, #[case] expected: &str) {
    assert_eq!(ingredients(&Scope { kinds: [kind].into(), ..modest() }), expected);
}

fn pool(range: &str, host_bits: u8) -> Pool {
    serde_json::from_value(json!({"name": "red", "ipv4": range, "hostBits": host_bits})).unwrap()
}

fn node(name: u8) -> Node {
    Node { name: Name(name), ..Node::default() }
}

fn add(name: u8) -> Action {
    Action::Add(node(name))
}

fn preset() -> Action {
    Action::Add(Node { preset: vec!["10.60.1.0/24".parse().unwrap()], ..node(9) })
}

fn outage(meanwhile: Vec<Action>) -> Action {
    Action::During(Disruption::Outage { kill: false }, meanwhile)
}

fn held_write(meanwhile: Vec<Action>) -> Action {
    Action::During(Disruption::Fault([].into(), node(8)), meanwhile)
}

fn set_pool(range: &str, host_bits: u8) -> Action {
    Action::SetPool(pool(range, host_bits))
}

fn plan(actions: Vec<Action>) -> Plan {
    Plan { pools: vec![pool("10.60.0.0/23", 8)], actions, ..Plan::default() }
}

#[rstest]
#[case::preset_in_an_empty_pool(modest(), vec![preset()], true)]
#[case::preset_that_may_be_held(modest(), vec![add(0), preset()], false)]
#[case::preset_that_may_not_be_free_yet(modest(), vec![add(0), Action::Delete(Name(0)), preset()], false)]
#[case::preset_after_a_restart(modest(), vec![add(0), Action::Delete(Name(0)), outage(vec![preset()])], true)]
#[case::preset_during_a_fault(modest(), vec![held_write(vec![preset()])], false)]
#[case::range_grows(modest(), vec![add(0), set_pool("10.60.0.0/22", 8)], true)]
#[case::range_shrinks(modest(), vec![add(0), set_pool("10.60.0.0/24", 8)], false)]
#[case::range_shrinks_where_claimed(everything(), vec![add(0), set_pool("10.60.0.0/24", 8), outage(vec![])], true)]
#[case::start_with_a_stray(
    Scope { strict: false, ..everything() }, vec![add(0), set_pool("10.60.0.0/24", 8), outage(vec![])], false
)]
#[case::fault_with_room(modest(), vec![add(0), held_write(vec![])], true)]
#[case::fault_without_room(modest(), vec![add(0), add(1), held_write(vec![])], false)]
#[case::fault_after_blocks_grew(modest(), vec![add(0), set_pool("10.60.0.0/23", 9), held_write(vec![])], false)]
#[case::held_write_outlives_its_sender(modest(), vec![held_write(vec![outage(vec![])])], false)]
#[case::pool_change_during_a_fault(modest(), vec![held_write(vec![set_pool("10.60.0.0/22", 8)])], false)]
fn only_fair_actions_are_taken(#[case] scope: Scope, #[case] actions: Vec<Action>, #[case] is_fair: bool) {
    let plan = plan(actions);
    assert_eq!(Draft::script(&scope, &plan).unwrap().plan == plan, is_fair);
}

#[test]
fn a_script_reads_like_a_written_scenario() {
    let plan = plan(vec![add(0), add(1), set_pool("10.60.0.0/23", 9), Action::Delete(Name(1)), outage(vec![])]);
    assert_eq!(
        Draft::script(&modest(), &plan).unwrap().yaml("sample", None),
        "\
apiVersion: ipamcheck/v1
kind: Scenario
name: sample
pools:
  - {name: red, ipv4: 10.60.0.0/23, hostBits: 8}
steps:
  - addNodes: [a, b]
  - expect: {is: servedIfRoom}
  - setPools: [{name: red, ipv4: 10.60.0.0/23, hostBits: 9}]
  - deleteNodes: [b]
  - restartTarget
  - fill: {computed: true}
"
    );
}

/// Stands for a target that fails whenever this ingredient is there.
#[rstest]
#[case("mask-change", 2)]
#[case("finalizer", 2)]
#[case("held-write", 6)]
#[case("relabel", 4)]
fn shrinking_leaves_only_what_the_failure_needs(#[case] cause: &'static str, #[case] most_steps: usize) {
    let scope = everything();
    let fails = |script: &Script| script.ingredients.contains(cause);
    let failing: Vec<Script> = (0..600).map(|run| generate(&scope, 2, run)).filter(fails).take(8).collect();
    assert_eq!(failing.len(), 8);
    for script in failing {
        let smallest = block_on(shrink(&scope, script.clone(), async |smaller: &Script| fails(smaller)));
        assert_eq!(smallest.ingredients, [cause].into(), "{}", smallest.yaml("smallest", None));
        assert!(smallest.steps.len() <= most_steps, "{}", smallest.yaml("smallest", None));
        assert!(Signature::new(Symptom::Overlap, &smallest).explains(&Signature::new(Symptom::Overlap, &script)));
    }
}

#[test]
fn shrinking_tries_only_valid_scenarios_and_ends_at_one_that_failed() {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    for run in 0..40 {
        let scope = any_scope(&mut random);
        let (mut last_failure, mut tries) = (generate(&scope, 3, run), 0);
        let smallest = block_on(shrink(&scope, last_failure.clone(), async |script: &Script| {
            assert_runnable(&scope, script);
            tries += 1;
            let fails = random.random_bool(0.2);
            if fails {
                last_failure = script.clone();
            }
            fails
        }));
        assert_eq!(smallest, last_failure);
        assert!(tries <= MOST_TRIES);
    }
}

#[test]
fn a_finding_explains_only_failures_with_its_symptom_and_its_ingredients() {
    let signature = |symptom, actions| Signature::new(symptom, &Draft::script(&modest(), &plan(actions)).unwrap());
    let known = signature(Symptom::Overlap, vec![preset()]);
    assert_eq!(known.name(), "overlap-preset");
    assert!(known.explains(&signature(Symptom::Overlap, vec![preset(), outage(vec![])])));
    assert!(!known.explains(&signature(Symptom::Overlap, vec![add(0), outage(vec![])])));
    assert!(!known.explains(&signature(Symptom::Unserved, vec![preset()])));
}
