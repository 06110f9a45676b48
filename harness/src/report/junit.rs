//! junit.xml: a test suite for each profile, and a case for each scenario.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Outcome, Report};
use crate::checker::Verdict;
use crate::model::error::{Context, Result};

pub(super) fn xml(report: &Report) -> Result<String> {
    let mut junit = quick_junit::Report::new(format!("ipamcheck {}", report.target));
    junit.set_time(duration(report.seconds));
    for group in report.scenarios.chunk_by(|a, b| a.profile == b.profile) {
        let name = group[0].profile.as_deref().unwrap_or("custom");
        let mut suite = TestSuite::new(name);
        suite.set_time(duration(group.iter().map(|outcome| outcome.seconds).sum()));
        for outcome in group {
            let mut case = TestCase::new(&outcome.name, status(outcome, report.bears_on_status(outcome)));
            case.set_classname(name).set_time(duration(outcome.seconds));
            if let Some(note) = outcome.unexpected_pass() {
                case.set_system_out(note);
            }
            suite.add_test_case(case);
        }
        junit.add_test_suite(suite);
    }
    if let notes @ [_, ..] = &report.mended()[..]
        && report.fail_on_mended
    {
        let (mut suite, mut status) =
            (TestSuite::new("known-failures"), TestCaseStatus::non_success(NonSuccessKind::Failure));
        status.set_message("remove the mended entries").set_description(notes.join("\n"));
        suite.add_test_case(TestCase::new("all-still-fail", status));
        junit.add_test_suite(suite);
    }
    // quick-junit removes the control characters, but not the other two that XML 1.0 forbids.
    Ok(junit.to_string().cannot("write JUnit XML")?.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

/// What does not fail the run is skipped here, so that CI agrees with the exit code. It never shows as passed.
fn status(outcome: &Outcome, counts: bool) -> TestCaseStatus {
    let mut status = match outcome.verdict {
        Verdict::Passed => return TestCaseStatus::success(),
        Verdict::Failed if counts => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Inconclusive if counts => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ => TestCaseStatus::skipped(),
    };
    status.set_type(outcome.verdict.to_string()).set_message(outcome.why()).set_description(outcome.to_string());
    status
}

fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
