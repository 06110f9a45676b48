//! report.html: one file, with no script and nothing to fetch.

mod axes;
mod picture;
#[cfg(test)]
mod tests;
mod timeline;

use std::path::Path;

use serde::Serialize;
use serde_json::json;

use self::picture::Picture;
use super::standing::Standing;
use super::{HISTORY_FILE, Outcome, Report, printable, render};
use crate::catalogue::CATALOGUE;
use crate::checker::Verdict;
use crate::error::Result;
use crate::history::{Event, History};

/// A scenario that went wrong shows this many records, up to the one that decided it.
const MOST_RECORDS_SHOWN: usize = 200;

/// `out` is the folder that holds the histories.
pub(super) fn page(report: &Report, out: &Path) -> Result<String> {
    let is_troubled = |outcome: &&Outcome| outcome.folder.is_some() && outcome.verdict != Verdict::Passed;
    let groups = report.scenarios.chunk_by(|a, b| a.profile == b.profile).map(|outcomes| {
        let name = outcomes[0].profile.as_deref();
        let known = name.and_then(|name| CATALOGUE.profile(name));
        let requirements = known.into_iter().flat_map(|profile| &profile.requirements);
        let result = report.profiles.iter().find(|profile| Some(&*profile.name) == name);
        let (ran, not_run): (Vec<_>, Vec<_>) = outcomes.iter().partition(|outcome| outcome.folder.is_some());
        let (troubled, passed): (Vec<_>, Vec<_>) = ran.into_iter().partition(is_troubled);
        json!({
            "name": name.unwrap_or("custom"),
            "title": known.map_or("Scenarios outside the profiles", |profile| &profile.title),
            "result": result.map(|profile| profile.result),
            "note": result.and_then(|profile| report.caveat(profile)),
            "tally": report.tally(outcomes.iter()),
            "requirements": requirements.map(|it| Standing::of_requirement(report, it)).collect::<Vec<_>>(),
            "verdicts": outcomes.iter().map(|outcome| (&outcome.name, outcome.verdict)).collect::<Vec<_>>(),
            "troubled": troubled.iter().map(|outcome| (&outcome.name, outcome.verdict)).collect::<Vec<_>>(),
            "passed": passed.into_iter().map(|outcome| Exhibit::new(outcome, out)).collect::<Vec<_>>(),
            "notRun": not_run,
        })
    });
    let context = json!({
        "report": report,
        "started": report.started.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        "tally": report.tally(report.scenarios.iter()),
        "invariants": CATALOGUE.invariants.iter().map(|it| Standing::of_invariant(report, it)).collect::<Vec<_>>(),
        "rules": CATALOGUE.requirements().map(|it| (it.id.clone(), json!(it.text))).collect::<serde_json::Map<_, _>>(),
        "troubled": report.scenarios.iter().filter(is_troubled).map(|it| Exhibit::new(it, out)).collect::<Vec<_>>(),
        "groups": groups.collect::<Vec<_>>(),
    });
    render::template("report.html", &context)
}

/// A scenario, and what its history shows.
#[derive(Serialize)]
struct Exhibit<'a> {
    outcome: &'a Outcome,
    picture: Option<Picture>,
    steps: Vec<String>,
    records: Vec<String>,
    /// Why its history cannot be shown.
    unreadable: Option<String>,
}

impl<'a> Exhibit<'a> {
    fn new(outcome: &'a Outcome, out: &Path) -> Self {
        let bare = Self { outcome, picture: None, steps: Vec::new(), records: Vec::new(), unreadable: None };
        let Some(folder) = &outcome.folder else { return bare };
        let history = match History::read(&out.join(folder).join(HISTORY_FILE)) {
            Ok(history) => history,
            Err(error) => return Self { unreadable: error.to_string().lines().next().map(printable), ..bare },
        };
        let steps = history.records.iter().filter_map(|record| match &record.event {
            Event::Step { text, .. } => Some(text.clone()),
            _ => None,
        });
        let end = match outcome.violations.first() {
            Some(violation) => violation.record.saturating_add(1),
            None if outcome.verdict == Verdict::Passed => 0,
            None => usize::MAX,
        };
        let records = &history.records[..end.min(history.records.len())];
        Self {
            picture: Some(Picture::of(&history, &outcome.violations)),
            steps: steps.collect(),
            records: records[records.len().saturating_sub(MOST_RECORDS_SHOWN)..]
                .iter()
                .map(ToString::to_string)
                .collect(),
            ..bare
        }
    }
}
