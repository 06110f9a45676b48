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
/// Beyond this many, the failures of one requirement list fewer.
const LISTED_IN_FULL: usize = 3;
/// In a longer run, the scenarios that passed list none.
const SHORT_RUN: usize = 20;
/// A log line is seen a little after it was written, so those of this many microseconds later are listed too.
pub(super) const LOG_LAG_MICROS: u64 = 50_000;

pub(super) fn page(report: &Report, out: &Path) -> Result<String> {
    let is_undecided = |it: &&Outcome| it.was_played() && !matches!(it.verdict, Verdict::Passed | Verdict::Failed);
    let broken = report.broken();
    let broken = broken.iter().map(|it| {
        let listed = |index| if index < LISTED_IN_FULL { MAX_LISTED } else { MAX_LISTED / 5 };
        let exhibits = it.outcomes.iter().enumerate().map(|(index, outcome)| exhibit(outcome, out, listed(index)));
        json!({"entry": it, "exhibits": Vec::from_iter(exhibits)})
    });
    let is_short = report.scenarios.iter().filter(|outcome| outcome.folder.is_some()).count() <= SHORT_RUN;
    let groups = report.scenarios.chunk_by(|a, b| a.profile == b.profile).map(|outcomes| {
        let name = outcomes[0].profile.as_deref();
        let known = name.and_then(|name| CATALOGUE.profile(name));
        let requirements = known.into_iter().flat_map(|profile| &profile.requirements);
        let is_shown_here = |it: &&Outcome| it.verdict == Verdict::Passed || (it.verdict == Verdict::Failed && it.sweep.is_some());
        let shown = outcomes.iter().filter(|it| it.was_played()).filter(is_shown_here);
        json!({
            "name": name.unwrap_or("custom"),
            "title": known.map_or("Scenarios outside the profiles", |profile| &profile.title),
            "result": report.profile(name).map(|profile| profile.result),
            "note": report.caveat(name),
            "tally": report.tally(outcomes.iter()),
            "requirements": requirements.map(|it| RequirementResult::of_requirement(report, it)).collect::<Vec<_>>(),
            "outcomes": outcomes,
            "exhibits": shown.map(|outcome| exhibit(outcome, out, if is_short { MAX_LISTED } else { 0 })).collect::<Vec<_>>(),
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
        "subject": report.target.to_string(),
        "mended": report.mended(),
        "broken": Vec::from_iter(broken),
        "undecided": report.scenarios.iter().filter(is_undecided).map(|it| exhibit(it, out, MAX_LISTED)).collect::<Vec<_>>(),
        "groups": groups.collect::<Vec<_>>(),
    });
    render::template("report.html", &context)
}

/// A scenario that ran, and what its history shows.
fn exhibit(outcome: &Outcome, out: &Path, most_listed: usize) -> Value {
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
        "journal": (most_listed > 0).then(|| leading_to(&entries, end, most_listed)),
        "entries": entries.len(),
    })
}
