//! What broke and what was fixed between two runs.

use serde_json::json;

use super::{Outcome, Report, Status, printable, render, table};
use crate::checker::Verdict::{Failed, Inconclusive, Passed, Skipped, Unsupported};
use crate::model::error::Result;

pub(crate) struct Changes<'a> {
    before: &'a Report,
    after: &'a Report,
    /// The worst first.
    rows: Vec<Row>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Broke,
    /// It failed before too, but breaks another requirement now.
    Worse,
    /// It fails, and got no verdict before.
    NewFailure,
    /// It passed before, and now neither passes nor fails.
    Unproven,
    Fixed,
    StillFails,
    StillPasses,
    NotCompared,
}

struct Row {
    change: Change,
    /// Whether it affects the exit code.
    counts: bool,
    name: String,
    why: String,
}

impl Change {
    fn between(before: Option<&Outcome>, after: Option<&Outcome>) -> Self {
        let verdict = |outcome: Option<&Outcome>| outcome.map_or(Skipped, |it| it.verdict);
        let broken = |outcome: Option<&Outcome>| -> Vec<String> {
            outcome.iter().flat_map(|it| &it.violations).map(|it| it.requirement.clone()).collect()
        };
        match (verdict(before), verdict(after)) {
            (Passed, Failed) => Self::Broke,
            (Failed, Failed) if broken(after).iter().all(|it| broken(before).contains(it)) => Self::StillFails,
            (Failed, Failed) => Self::Worse,
            (_, Failed) => Self::NewFailure,
            (Failed, Passed) => Self::Fixed,
            (Passed, Passed) => Self::StillPasses,
            (Passed, Inconclusive | Unsupported) => Self::Unproven,
            _ => Self::NotCompared,
        }
    }

    fn label(self) -> &'static str {
        match self {
            Self::Broke => "broke",
            Self::Worse => "got worse",
            Self::NewFailure => "newly failing",
            Self::Unproven => "no longer proven",
            Self::Fixed => "mended",
            Self::StillFails => "still failing",
            Self::StillPasses => "still passing",
            Self::NotCompared => "not compared",
        }
    }
}

impl<'a> Changes<'a> {
    pub fn between(before: &'a Report, after: &'a Report) -> Self {
        let find = |report: &'a Report, name: &str| report.scenarios.iter().find(|it| it.name == name);
        let dropped = before.scenarios.iter().filter(|it| find(after, &it.name).is_none());
        let row = |outcome: &'a Outcome| {
            let (old, new) = (find(before, &outcome.name), find(after, &outcome.name));
            let change = Change::between(old, new);
            // Dropping a claimed family still counts as a regression.
            let counts = if change == Change::Unproven {
                after.strict || !outcome.extended
            } else {
                after.bears_on_status(outcome)
            };
            let notes = [
                (outcome.is_known_failure(), " (known)"),
                (outcome.extended, " (extended)"),
                (old.is_some_and(|old| old.digest != outcome.digest), " (the scenario changed)"),
            ];
            let name = notes.iter().filter(|(applies, _)| *applies).fold(outcome.name.clone(), |name, it| name + it.1);
            let told = old.filter(|_| change == Change::Fixed).unwrap_or(outcome);
            Row { change, counts, name, why: told.why().replace('\n', " ") }
        };
        let was_run = |outcome: &&Outcome| {
            let runs = [before, after].map(|report| find(report, &outcome.name));
            runs.iter().flatten().any(|it| !matches!(it.verdict, Skipped | Unsupported))
        };
        let mut rows: Vec<_> = after.scenarios.iter().chain(dropped).filter(was_run).map(row).collect();
        rows.sort_by_key(|row| row.change);
        Self { before, after, rows }
    }

    pub fn status(&self) -> Status {
        let counted = |worst: Change| self.rows.iter().any(|row| row.counts && row.change <= worst);
        if counted(Change::NewFailure) {
            Status::Failed
        } else if counted(Change::Unproven) || self.after.interrupted || self.after.error.is_some() {
            Status::Undecided
        } else if self.rows.iter().all(|row| row.change == Change::NotCompared) {
            Status::Usage
        } else {
            Status::Success
        }
    }

    pub fn text(&self) -> String {
        let rows = table(self.listed().map(|row| row.map(printable)));
        printable(format!("{}\n\n{rows}", self.subject()).trim_end()) + "\n\n" + &self.conclusion()
    }

    pub fn markdown(&self) -> Result<String> {
        let rows: Vec<_> = self.listed().collect();
        let context = json!({"subject": self.subject(), "conclusion": self.conclusion(), "rows": rows});
        render::template("changes.md", &context)
    }

    fn listed(&self) -> impl Iterator<Item = [&str; 3]> {
        let listed = self.rows.iter().filter(|row| row.change < Change::StillPasses);
        listed.map(|row| [row.change.label(), &row.name, &row.why])
    }

    fn subject(&self) -> String {
        let name =
            |report: &Report| format!("{} ({})", report.subject(), report.started.strftime("%Y-%m-%d %H:%M UTC"));
        format!("From {} to {}", name(self.before), name(self.after))
    }

    fn conclusion(&self) -> String {
        let verdict = match self.status() {
            Status::Failed => "Regression",
            Status::Success => "No regression",
            Status::Usage => "Nothing to compare",
            _ if self.after.interrupted || self.after.error.is_some() => "Undecided, as the later run did not finish",
            _ => "Undecided",
        };
        let groups = self.rows.chunk_by(|a, b| a.change == b.change);
        let counts: Vec<_> = groups.map(|group| format!("{} {}", group.len(), group[0].change.label())).collect();
        format!("{verdict}: {}", counts.join(", "))
    }
}
