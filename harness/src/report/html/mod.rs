//! report.html: one file, with no script and nothing to fetch.

mod axes;
mod journal;
mod picture;
#[cfg(test)]
mod tests;
mod timeline;

use std::io;
use std::path::Path;

use serde::Serialize;
use serde_json::json;

use self::journal::{Entry, journal, leading_to};
use self::picture::Picture;
use super::requirement_result::RequirementResult;
use super::{HISTORY_FILE, Outcome, Report, printable, render};
use crate::checker::Verdict;
use crate::host::logs::LogTimes;
use crate::model::catalogue::CATALOGUE;
use crate::model::history::{Event, History};

/// A scenario lists this many events, requests and log lines each, up to the moment that decided it.
const MAX_LISTED: usize = 150;
/// In a longer run, the scenarios that passed list none.
const SHORT_RUN: usize = 20;
/// A log line is seen a little after it was written, so those of this many microseconds later are listed too.
const LOG_LAG_MICROS: u64 = 50_000;

pub(super) fn write(report: &Report, out: &Path, file: &mut dyn io::Write) -> io::Result<()> {
    let has_problem = |outcome: &&Outcome| outcome.folder.is_some() && outcome.verdict != Verdict::Passed;
    let is_short = report.scenarios.iter().filter(|outcome| outcome.folder.is_some()).count() <= SHORT_RUN;
    let groups = report.scenarios.chunk_by(|a, b| a.profile == b.profile).map(|outcomes| {
        let name = outcomes[0].profile.as_deref();
        let known = name.and_then(|name| CATALOGUE.profile(name));
        let requirements = known.into_iter().flat_map(|profile| &profile.requirements);
        let result = report.profiles.iter().find(|profile| Some(&*profile.name) == name);
        let (ran, not_run): (Vec<_>, Vec<_>) = outcomes.iter().partition(|outcome| outcome.folder.is_some());
        let (troubled, passed): (Vec<_>, Vec<_>) = ran.into_iter().partition(has_problem);
        json!({
            "name": name.unwrap_or("custom"),
            "title": known.map_or("Scenarios outside the profiles", |profile| &profile.title),
            "result": result.map(|profile| profile.result),
            "note": result.and_then(|profile| report.caveat(profile)),
            "tally": report.tally(outcomes.iter()),
            "requirements": requirements.map(|it| RequirementResult::of_requirement(report, it)).collect::<Vec<_>>(),
            "verdicts": outcomes.iter().map(|outcome| (&outcome.name, outcome.verdict)).collect::<Vec<_>>(),
            "troubled": troubled.iter().map(|outcome| (&outcome.name, outcome.verdict)).collect::<Vec<_>>(),
            "passed": passed.into_iter().map(|outcome| ScenarioView::new(outcome, out, is_short)).collect::<Vec<_>>(),
            "notRun": not_run,
        })
    });
    let context = json!({
        "report": report,
        "started": report.started.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        "tally": report.tally(report.scenarios.iter()),
        "times": report.times_taken(),
        "invariants": CATALOGUE.invariants.iter().chain([&CATALOGUE.start]).map(|it| RequirementResult::of_invariant(report, it)).collect::<Vec<_>>(),
        "rules": CATALOGUE.requirements().map(|it| (it.id.clone(), json!(it.text))).collect::<serde_json::Map<_, _>>(),
        "troubled": report.scenarios.iter().filter(has_problem).map(|it| ScenarioView::new(it, out, true)).collect::<Vec<_>>(),
        "groups": groups.collect::<Vec<_>>(),
    });
    file.write_all(render::template("report.html", &context).map_err(io::Error::other)?.as_bytes())
}

/// A scenario, and what its history shows.
#[derive(Serialize)]
struct ScenarioView<'a> {
    outcome: &'a Outcome,
    picture: Option<Picture>,
    steps: Vec<String>,
    journal: Vec<Entry>,
    /// How many entries the journal has in full.
    entries: usize,
    /// Why its history cannot be shown.
    unreadable: Option<String>,
}

impl<'a> ScenarioView<'a> {
    fn new(outcome: &'a Outcome, out: &Path, is_listed: bool) -> Self {
        let bare =
            Self { outcome, picture: None, steps: Vec::new(), journal: Vec::new(), entries: 0, unreadable: None };
        let Some(folder) = &outcome.folder else { return bare };
        let history = match History::read(&out.join(folder).join(HISTORY_FILE)) {
            Ok(history) => history,
            Err(error) => return Self { unreadable: error.to_string().lines().next().map(printable), ..bare },
        };
        let steps = history.records.iter().filter_map(|record| match &record.event {
            Event::Step { text, .. } => Some(text.clone()),
            _ => None,
        });
        let decisive = outcome.violations.first().and_then(|violation| history.records.get(violation.record));
        let end = decisive.map_or(u64::MAX, |record| record.micros.saturating_add(LOG_LAG_MICROS));
        let entries = journal(&history, LogTimes::lines(&out.join(folder)));
        Self {
            picture: Some(Picture::of(&history, &outcome.violations, &entries)),
            steps: steps.collect(),
            journal: if is_listed { leading_to(&entries, end, MAX_LISTED) } else { Vec::new() },
            entries: entries.len(),
            ..bare
        }
    }
}
