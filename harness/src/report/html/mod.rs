//! report.html: one file, with no script and nothing to fetch.

mod axes;
mod journal;
mod picture;
#[cfg(test)]
mod tests;
mod timeline;

use std::path::Path;

use serde_json::{Value, json};

use self::journal::{journal, leading_to};
use self::picture::Picture;
use super::requirement_result::RequirementResult;
use super::{HISTORY_FILE, Outcome, Report, render};
use crate::checker::Verdict;
use crate::host::logs::LogTimes;
use crate::model::catalogue::CATALOGUE;
use crate::model::error::Result;
use crate::model::history::{Event, History};

/// A scenario lists this many events, requests and log lines each, up to the moment that decided it.
const MAX_LISTED: usize = 150;
/// In a longer run, the scenarios that passed list none.
const SHORT_RUN: usize = 20;
/// A log line is seen a little after it was written, so those of this many microseconds later are listed too.
const LOG_LAG_MICROS: u64 = 50_000;

pub(super) fn page(report: &Report, out: &Path) -> Result<String> {
    let has_problem = |outcome: &&Outcome| outcome.was_played() && outcome.verdict != Verdict::Passed;
    let is_short = report.scenarios.iter().filter(|outcome| outcome.folder.is_some()).count() <= SHORT_RUN;
    let groups = report.scenarios.chunk_by(|a, b| a.profile == b.profile).map(|outcomes| {
        let name = outcomes[0].profile.as_deref();
        let known = name.and_then(|name| CATALOGUE.profile(name));
        let requirements = known.into_iter().flat_map(|profile| &profile.requirements);
        let passed = outcomes.iter().filter(|it| it.was_played() && it.verdict == Verdict::Passed);
        json!({
            "name": name.unwrap_or("custom"),
            "title": known.map_or("Scenarios outside the profiles", |profile| &profile.title),
            "result": report.profile(name).map(|profile| profile.result),
            "note": report.caveat(name),
            "tally": report.tally(outcomes.iter()),
            "requirements": requirements.map(|it| RequirementResult::of_requirement(report, it)).collect::<Vec<_>>(),
            "outcomes": outcomes,
            "passed": passed.map(|outcome| exhibit(outcome, out, is_short)).collect::<Vec<_>>(),
        })
    });
    let context = json!({
        "report": report,
        "started": report.started.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        "tally": report.tally(report.scenarios.iter()),
        "swept": report.swept(),
        "times": report.times_taken(),
        "invariants": CATALOGUE.invariants.iter().chain([&CATALOGUE.start]).map(|it| RequirementResult::of_invariant(report, it)).collect::<Vec<_>>(),
        "rules": CATALOGUE.requirements().map(|it| (it.id.clone(), json!(it.text))).collect::<serde_json::Map<_, _>>(),
        "troubled": report.scenarios.iter().filter(has_problem).map(|it| exhibit(it, out, true)).collect::<Vec<_>>(),
        "groups": groups.collect::<Vec<_>>(),
    });
    render::template("report.html", &context)
}

/// A scenario that ran, and what its history shows.
fn exhibit(outcome: &Outcome, out: &Path, is_listed: bool) -> Value {
    let Some(folder) = outcome.folder.as_ref().map(|it| out.join(it)) else {
        return json!({"outcome": outcome, "covered": outcome.sweep.as_ref().map(ToString::to_string)});
    };
    let history = match History::read(&folder.join(HISTORY_FILE)) {
        Ok(history) => history,
        Err(error) => return json!({"outcome": outcome, "unreadable": error.to_string().lines().next()}),
    };
    let steps = history.records.iter().filter_map(|record| match &record.event {
        Event::Step { text, .. } => Some(text),
        _ => None,
    });
    let decisive = outcome.violations.first().and_then(|violation| history.records.get(violation.record));
    let end = decisive.map_or(u64::MAX, |record| record.micros.saturating_add(LOG_LAG_MICROS));
    let entries = journal(&history, LogTimes::lines(&folder));
    json!({
        "outcome": outcome,
        "picture": Picture::of(&history, &outcome.violations, &entries),
        "steps": steps.collect::<Vec<_>>(),
        "journal": is_listed.then(|| leading_to(&entries, end, MAX_LISTED)),
        "entries": entries.len(),
    })
}
