use std::collections::BTreeSet;
use std::time::Duration;

use rstest::rstest;

use super::dimensions::{Value, are_whole};
use super::plan::tuples;
use super::point::Cast;
use super::*;
use crate::model::history::Verb;

fn story(name: &str) -> Story {
    let scenario = Scenario::built_in(name).unwrap().remove(0);
    Story::new(&scenario, scenario.sweep().unwrap().0, true)
}

/// A read, an event and the write that serves node z.
fn points(cast: Cast) -> Vec<Point> {
    let (holder, resource) = (Some("y".into()), "nodes".into());
    let write =
        Point { verb: Some(Verb::Patch), holder, resource, has_lease: true, ..Point::write_for("z".into(), cast) };
    let other = |verb| Point { verb, gives_block: false, ..write.clone() };
    vec![other(Some(Verb::List)), other(None), Point { object: Some("z".into()), ..write.clone() }]
}

fn names(cast: Cast, strength: usize) -> BTreeSet<String> {
    Plan::new(&points(cast), strength, false).cases().map(|case| case.name(&points(cast))).collect()
}

#[rstest]
#[case("sweep-serve/ipv4", Cast::Alone)]
#[case("sweep-standby", Cast::WithStandby)]
fn every_case_is_fair_and_a_valid_scenario(#[case] name: &str, #[case] cast: Cast) {
    let (story, points) = (story(name), points(cast));
    for Case { point, values } in Plan::new(&points, 2, true).cases() {
        assert!(are_fair(&points[*point], values) && are_whole(values), "{values:?}");
        let stage =
            Stage { point: &points[*point], pools: None, quiet: Duration::from_secs(1), prefix: "a", meanwhile: &[] };
        let staging = stage.stage(values);
        let file = story.file("case", "a: {b}", &story.steps_around(0, &staging.before, &staging.after));
        assert!(Scenario::generated(&file).unwrap_or_else(|error| panic!("{error}\n{file}")).sweep().is_none());
    }
}

#[rstest]
fn a_sample_has_as_many_quick_cases_as_it_can(#[values(1, 10, 100_000)] count: usize) {
    let (whole, mut sample) = (Plan::new(&points(Cast::Alone), 2, false), Plan::new(&points(Cast::Alone), 2, false));
    let left_out = sample.sample(count);
    assert_eq!(sample.cases().count(), count.min(whole.cases().count() - whole.slow.len()));
    assert_eq!((sample.cases().count() + left_out, sample.slow.len()), (whole.cases().count(), 0));
}

#[test]
fn the_same_points_give_the_same_cases() {
    assert_eq!(Plan::new(&points(Cast::Alone), 2, false), Plan::new(&points(Cast::Alone), 2, false));
}

#[rstest]
#[case::each_value_at_each_kind(1, false, &[0, 1, 2])]
#[case::pairs(2, false, &[2])]
#[case::triples(3, true, &[2])]
fn every_fair_tuple_has_a_case(#[case] size: usize, #[case] is_deep: bool, #[case] at: &[usize]) {
    let (points, mut values) = (points(Cast::Alone), Value::all());
    let plan = Plan::new(&points, size, is_deep);
    values.retain(|it| (size == 1 || it.combines()) && (is_deep || !it.is_slow()));
    // Some can only be had with a value that they exclude: a retry needs a request, and a rival that goes needs rivals.
    let can_be_whole = |point: &Point, tuple: &Values| {
        let with = |value: Value| tuple.iter().copied().chain([value]).collect::<Values>();
        let with_rivals = |row: Values| [row.iter().copied().chain([Value::Rivals]).collect(), row];
        let rows = Value::all().into_iter().map(with).chain([tuple.clone()]);
        rows.flat_map(with_rivals).any(|row| are_fair(point, &row) && are_whole(&row))
    };
    for &point in at {
        let is_missing =
            |tuple: &Values| !plan.cases().any(|case| case.point == point && tuple.is_subset(&case.values));
        let mut missing = tuples(&values, size).into_iter().filter(is_missing);
        assert_eq!(missing.find(|tuple| can_be_whole(&points[point], tuple)), None, "at {}", points[point]);
    }
}

#[rstest]
#[case(Cast::Alone, "1: patch nodes z #1 refused-403")]
#[case(Cast::Alone, "1: patch nodes z #1 lands-late+retry-refused-409+rivals")]
#[case(Cast::Alone, "1: patch nodes z #1 refused-500+retry-refused-500+lasts-35")]
#[case(Cast::Alone, "1: patch nodes z #1 watch-silent+rivals")]
#[case(Cast::WithStandby, "1: patch nodes z #1 standby-watch-stalled+stopped+rivals")]
fn a_plain_sweep_has_this_case_with_nothing_to_mask_it(#[case] cast: Cast, #[case] name: &str) {
    assert!(names(cast, 2).contains(name), "{:#?}", names(cast, 2));
}

#[test]
fn no_write_is_made_to_outlive_its_leader() {
    let outlives = |name: &&String| {
        name.contains("lands-late") && ["stopped", "killed", "cut-off", "lease"].iter().any(|it| name.contains(it))
    };
    assert_eq!(names(Cast::WithStandby, 3).iter().find(outlives), None);
    assert!(names(Cast::Alone, 2).iter().any(|name| outlives(&name)));
}

#[test]
fn a_story_keeps_the_meaning_of_its_steps() {
    let steps = r#"[addNodes: {names: ["null"], labels: {a: "", b: "1"}}, sweep, updateNodes: {nodes: ["null"], labels: {a: ~}}, churn: {rounds: 1}]"#;
    let file = format!(
        "{{apiVersion: ipamcheck/v1, kind: Scenario, name: a, pools: [{{name: p, ipv6: 'fd00::/62', hostBits: 64}}], steps: {steps}}}"
    );
    let scenario = Scenario::generated(&file).unwrap();
    let story = Story::new(&scenario, 1, false);
    let lesson = story.lesson().unwrap();
    assert_eq!(lesson.pools, scenario.pools);
    for (ours, theirs) in [(1, 0), (3, 2)] {
        assert_eq!(format!("{:?}", lesson.steps[ours].step), format!("{:?}", scenario.steps[theirs].step));
    }
    assert!(!story.beats[0].is_simple, "a churn expects its nodes to be served");
}
