//! How verdicts add up to a profile's result and an exit code.

use std::sync::Arc;

use rstest::rstest;

use super::ProfileResult::{Conformant, Partial};
use super::*;
use crate::checker::Verdict::{Failed, Inconclusive, Passed, Skipped, Unsupported};
use crate::cluster::ClusterSpec;
use crate::runner::RunConfig;
use crate::spec::target::Target;
use crate::spec::yaml::Source;

/// A report on `core` for a target that claims only IPv4, in which all that can run has passed.
fn core_report(strict: bool, change: impl FnOnce(&mut Vec<Outcome>)) -> Report {
    let file = "{apiVersion: ipamcheck/v1, kind: Target, name: acme, profiles: [core], features: [serviceRanges], command: [x]}";
    let target = Target::from_source(&Source::new("acme.yaml", file), None, &Default::default()).unwrap();
    let config = RunConfig::new(target, ClusterSpec::default(), "out".into(), Arc::new(|_| {})).unwrap();
    let outcome = |scenario| {
        let verdict = if config.why_unsupported(scenario).is_some() { Unsupported } else { Passed };
        Outcome::not_run(scenario, &config.target, verdict, "why".into())
    };
    let mut outcomes = Scenario::suite().iter().filter(|it| it.profile() == Some("core")).map(outcome).collect();
    change(&mut outcomes);
    let mut report = Report::begin(&config.target, config.spec.backend, "ipamcheck run".into(), strict, None);
    report.conclude(outcomes);
    report
}

#[rstest]
#[case(false, false, Passed, Conformant, Status::Success)]
#[case(false, false, Failed, ProfileResult::Failed, Status::Failed)]
#[case(false, false, Inconclusive, Partial, Status::Undecided)]
#[case(false, false, Unsupported, Partial, Status::Success)]
#[case(false, false, Skipped, Partial, Status::Success)]
#[case(true, false, Failed, Conformant, Status::Success)]
#[case(true, false, Inconclusive, Conformant, Status::Success)]
#[case(true, false, Skipped, Conformant, Status::Success)]
#[case(true, true, Passed, Conformant, Status::Success)]
#[case(true, true, Failed, ProfileResult::Failed, Status::Failed)]
#[case(true, true, Inconclusive, Partial, Status::Undecided)]
fn one_verdict_decides_the_profile_and_the_exit_code(
    #[case] extended: bool,
    #[case] strict: bool,
    #[case] verdict: Verdict,
    #[case] result: ProfileResult,
    #[case] status: Status,
) {
    let report = core_report(strict, |outcomes| {
        outcomes.iter_mut().find(|it| it.extended == extended && it.verdict == Passed).unwrap().verdict = verdict;
    });
    assert_eq!((report.profiles[0].result, report.status()), (result, status));
}

#[test]
fn a_target_that_is_slower_than_the_ceiling_earns_no_profile() {
    let report = core_report(false, |outcomes| outcomes[0].times.wait = 121.0);
    assert_eq!(report.profiles[0].result, Partial);
    assert!(report.summary().contains("121.0 s for a step; a conformant target takes at most"), "{}", report.summary());
}

#[rstest]
#[case(0, Conformant)]
#[case(1, Partial)]
fn a_sample_of_the_sweep_earns_no_profile(#[case] left_out: usize, #[case] result: ProfileResult) {
    let coverage = serde_json::json!({"points": [], "planned": 1, "leftOut": left_out, "cases": 1, "missed": 0, "pairs": 0,
        "unreached": [], "causes": [], "deep": false, "digest": ""});
    let report = core_report(false, |outcomes| outcomes[0].sweep = serde_json::from_value(coverage).unwrap());
    assert_eq!((report.profiles[0].result, report.status()), (result, Status::Success));
}

#[test]
fn what_the_cluster_cannot_express_does_not_count() {
    let report = core_report(true, |outcomes| (outcomes[0].verdict, outcomes[0].inexpressible) = (Unsupported, true));
    assert_eq!((report.profiles[0].result, report.status()), (Conformant, Status::Success));
}

#[test]
fn only_the_whole_built_in_suite_earns_a_profile() {
    let with_one_missing = core_report(false, |outcomes| drop(outcomes.remove(0)));
    let with_one_edited = core_report(false, |outcomes| outcomes[0].digest = "sha256:other".into());
    assert_eq!([with_one_missing.profiles[0].result, with_one_edited.profiles[0].result], [Partial, Partial]);
}

#[test]
fn a_run_in_which_nothing_ran_is_no_success() {
    let report = core_report(false, |outcomes| outcomes.iter_mut().for_each(|it| it.verdict = Unsupported));
    assert_eq!((report.profiles[0].result, report.status()), (Partial, Status::Usage));
}

#[test]
fn text_from_a_cluster_stays_text() {
    let report = core_report(false, |outcomes| {
        outcomes[0].verdict = Inconclusive;
        outcomes[0].folder = Some("there".into());
        outcomes[0].reason = Some("</error>]]>\u{0}\u{1b}]0;title\u{7}\u{b}\u{fffe}".into());
        outcomes[0].name.push_str("\u{1}\u{ffff}");
    });
    let xml = junit::xml(&report).unwrap();
    assert_eq!(xml.matches("</error>").count(), 1, "{xml}");
    assert!(xml.chars().all(|it| matches!(it, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..)), "{xml}");
    assert!(![xml, report.summary()].iter().any(|text| text.contains(['\0', '\u{7}'])));
}

#[test]
fn an_overlap_counts_in_an_extended_scenario() {
    let report = core_report(false, |outcomes| {
        let extended = outcomes.iter_mut().find(|it| it.extended && it.verdict == Passed).unwrap();
        extended.verdict = Failed;
        extended.violations = serde_json::from_str(r#"[{"requirement": "INV-01", "message": ""}]"#).unwrap();
    });
    assert_eq!((report.profiles[0].result, report.status()), (ProfileResult::Failed, Status::Failed));
}

#[test]
fn failures_fold_by_their_cause_with_the_worst_and_most_ordinary_first() {
    let failures = [
        ("event-when-full/ipv4", "CORE-15", "other", false),
        ("deleted-node/ipv4", "CORE-05", "leak", false),
        ("waiting-node/ipv4", "CORE-04", "never served", false),
        ("burst/ipv4", "INV-01", "overlap", true),
        ("new-node/ipv4", "INV-07", "crash", false),
        ("block-held-twice/ipv4", "INV-01", "overlap", false),
        ("lost-reply", "INV-01", "overlap", false),
        ("relabelled-away", "INV-01", "overlap", false),
        ("long-termination", "CORE-06", "leak", false),
        ("terminating-node/ipv4", "INV-01", "overlap", false),
        ("terminating-node/ipv6", "INV-01", "overlap", false),
    ];
    let failed = |(name, id, harm, is_known): (&str, &str, &str, bool)| {
        let scenario = &Scenario::built_in(name).unwrap()[0];
        serde_json::from_value(serde_json::json!({
            "name": name, "profile": scenario.profile(), "verifies": scenario.verifies(), "verdict": "failed", "seconds": 0,
            "violations": [{"requirement": id, "message": "", "harm": harm}], "knownFailure": is_known.then_some("r"),
        }))
        .unwrap()
    };
    let report = core_report(false, |outcomes| *outcomes = failures.map(failed).into());
    let broken = report.broken();
    let order = Vec::from_iter(broken.iter().map(|it| it.requirement)).join(" ");
    assert_eq!(order, "CORE-06 SEL-06 FAULT-02 CORE-16 INV-07 CORE-04 CORE-05 CORE-15 CORE-11");
    assert_eq!(broken[0].folded, "terminating-node (2 rows), long-termination");
    assert_eq!(report.summary().matches(": failed").count(), 8, "one example of each that is not known");
}
