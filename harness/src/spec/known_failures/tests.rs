//! Which failures a file makes known, and what it is rewritten to.

use rstest::rstest;
use serde_json::json;

use super::*;

fn read(failures: &str) -> Result<KnownFailures> {
    let text = format!("apiVersion: ipamcheck/v1\nkind: KnownFailures\nfailures:\n- {failures}");
    KnownFailures::from_source(&Source::new("known.yaml", &text))
}

#[rstest]
#[case::every_row("{scenario: leak, reason: r}", "failed", true)]
#[case::this_row("{scenario: leak/ipv4, reason: r}", "failed", true)]
#[case::another_row("{scenario: leak/ipv6, reason: r}", "failed", false)]
#[case::glob("{scenario: 'le*', reason: r}", "failed", true)]
#[case::same_fault("{scenario: leak, reason: r, violates: [CORE-05, INV-01]}", "failed", true)]
#[case::new_fault_as_well("{scenario: leak, reason: r, violates: [CORE-05]}", "failed", false)]
#[case::a_step_of_ones_own("{scenario: leak, reason: r, violates: [EXPECT]}", "failed", false)]
#[case::not_a_failure("{scenario: leak, reason: r}", "inconclusive", false)]
fn only_the_listed_failure_is_known(#[case] entry: &str, #[case] verdict: &str, #[case] is_known: bool) {
    let violations = ["CORE-05", "INV-01"].map(|id| json!({"requirement": id, "message": ""}));
    let outcome =
        json!({"name": "leak/ipv4", "verifies": [], "verdict": verdict, "seconds": 0, "violations": violations});
    let mut outcome: Outcome = serde_json::from_value(outcome).unwrap();
    read(entry).unwrap().mark(&mut outcome);
    assert_eq!(outcome.is_known_failure(), is_known);
}

#[rstest]
#[case("mask-grows", None)]
#[case("new-node/ipv6", None)]
#[case("own*", None)]
#[case("mask-grwos*", Some("did you mean `mask-grows*`?"))]
#[case("zzz", Some("give its file too"))]
fn an_entry_must_match_a_scenario(#[case] name: &str, #[case] cure: Option<&str>) {
    let checked = read(&format!("{{scenario: '{name}', reason: r}}")).unwrap().check_names([&Scenario::blank("own-1")]);
    let error = checked.err().map(|error| error.to_string());
    assert_eq!(error.is_some(), cure.is_some(), "{error:?}");
    assert!(error.zip(cure).is_none_or(|(it, cure)| it.starts_with("known.yaml:4:14: ") && it.ends_with(cure)));
}

#[rstest]
#[case("{scenario: leak}", "known.yaml:4:3: `reason` is missing")]
#[case("{scenario: leak, reason: r, violates: [INV-1]}", "known.yaml:4:42: unknown requirement `INV-1`")]
#[case("{scenario: '[', reason: r}", "known.yaml:4:14: ")]
fn a_bad_entry_is_placed(#[case] entry: &str, #[case] start: &str) {
    let error = read(entry).unwrap_err().to_string();
    assert!(error.starts_with(start), "{error}");
}

fn outcome(name: &str, result: &str) -> Outcome {
    let is_failure = result.contains('-');
    let violations = result
        .split('+')
        .filter(|_| is_failure)
        .map(|id| json!({"requirement": id, "message": if id == "INV-07" { "DATA RACE" } else { "it broke" }}));
    let (verdict, violations) = (if is_failure { "failed" } else { result }, Vec::from_iter(violations));
    let fields = json!({"name": name, "verifies": [], "verdict": verdict, "seconds": 0, "violations": violations});
    serde_json::from_value(fields).unwrap()
}

/// The entries of the new file, which makes every failure known and no pass unexpected.
fn rewritten(old: &str, run: &[(&str, &str)]) -> String {
    let mut outcomes = Vec::from_iter(run.iter().map(|(name, result)| outcome(name, result)));
    let text = Rewrite::of(Source::new("known.yaml", old)).unwrap().text(&outcomes, &[]);
    let known = KnownFailures::from_source(&Source::new("new.yaml", &text)).unwrap();
    outcomes.iter_mut().for_each(|it| known.mark(it));
    assert!(outcomes.iter().all(|it| it.known_failure.is_some() == (it.verdict == Verdict::Failed)), "{text}");
    assert_eq!(Rewrite::of(Source::new("new.yaml", &text)).unwrap().text(&outcomes, &[]), text);
    text
}

const HEAD: &str = "apiVersion: ipamcheck/v1\nkind: KnownFailures\nfailures:\n";

#[test]
fn a_new_file_folds_the_rows_that_all_fail() {
    let run = [("a/1", "INV-01"), ("a/2", "INV-01"), ("a/3", "unsupported"), ("b/1", "CORE-05"), ("b/2", "skipped")];
    let entry = |name, id| format!("  - scenario: {name}\n    reason: it broke\n    violates: [{id}]\n");
    assert_eq!(rewritten("", &run).replace('"', ""), [HEAD, &entry("a", "INV-01"), &entry("b/1", "CORE-05")].concat());
    assert!(rewritten("", &[("a", "passed")]).ends_with("failures: []\n"));
}

#[test]
fn reasons_comments_and_entries_that_did_not_run_stay() {
    let old = format!(
        "# for editors\r\n{HEAD}# the mask\r\n- {{scenario: 'mask-grows*', reason: 'bug #7', violates: [INV-01]}} # soon\r\n\
         - {{scenario: mended, reason: gone}}\r\n- {{scenario: own, reason: mine}}\r\n- {{scenario: racy, reason: r, flaky: true}}"
    );
    let run =
        [("mask-grows", "INV-01+INV-04"), ("mask-grows-fourfold", "passed"), ("mended", "passed"), ("racy", "passed")];
    let text = rewritten(&old, &run);
    for kept in [
        "# for editors\n",
        "# the mask\n",
        "# soon\n",
        "bug #7",
        "mine",
        "racy",
        "mask-grows-over-neighbours",
        "INV-04",
    ] {
        assert!(text.contains(kept), "no {kept} in:\n{text}");
    }
    assert!(!["mended", "fourfold", "*", "\n  #7"].iter().any(|it| text.contains(it)), "{text}");
}

#[test]
fn a_data_race_is_listed_for_whichever_scenario_shows_it() {
    let text = rewritten("", &[("a", "INV-07"), ("b", "INV-01+INV-07"), ("c", "passed")]);
    assert_eq!((text.matches("scenario:").count(), text.matches("flaky: true").count()), (2, 1), "{text}");
}

#[rstest]
#[case("found-overlap-on-write-silent", 0)]
#[case("found-overlap-on-read-held", 0)]
#[case("found-exit-on-write-silent", 1)]
fn a_finding_is_mended_once_its_symptom_is_gone(#[case] found: &str, #[case] mended: usize) {
    let story = Outcome { findings: vec![outcome(found, "INV-01")], ..outcome("sweep-serve", "INV-01") };
    let known = read("{scenario: found-overlap-on-write-silent, reason: r}").unwrap();
    assert_eq!(known.mended_findings(&[story]).len(), mended);
}
