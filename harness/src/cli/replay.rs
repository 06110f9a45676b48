//! `ipamcheck replay`

use std::path::{Path, PathBuf};

use clap::Args;

use super::known_failures::KnownFailureOptions;
use super::say;
use crate::checker::{Verdict, judge};
use crate::model::error::{Error, Result};
use crate::model::history::History;
use crate::report::{HISTORY_FILE, OutFolder, Outcome, REPORT_FILE, Status, Stored, printable};
use crate::spec::known_failures::KnownFailures;
use crate::spec::scenario::Scenario;

const SWEEP_AGAIN: &str = "its findings are no longer failures; sweep it again";

#[derive(Args)]
pub(super) struct Replay {
    /// The --out folder of a run, or history.jsonl files and folders that hold them
    #[arg(value_name = "FILE|DIR", required = true)]
    paths: Vec<PathBuf>,
    /// Count extended scenarios, even if the run did not
    #[arg(long)]
    strict: bool,
    /// Write a run's reports again, with the new verdicts, into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    known: KnownFailureOptions,
}

impl Replay {
    pub fn execute(self) -> Result<Status> {
        let known = self.known.load()?;
        match self.paths.as_slice() {
            [path] if path.join(REPORT_FILE).is_file() || path.ends_with(REPORT_FILE) => {
                let claim = |out: &PathBuf| Stored::check_apart(path, out).and_then(|()| OutFolder::claim(out));
                let _out = self.out.as_ref().map(claim).transpose()?;
                self.run(&Stored::read(path)?, &known)
            }
            _ => match [("--out", &self.out), ("--write-known-failures", &self.known.write_known_failures)]
                .into_iter()
                .find(|(_, value)| value.is_some())
            {
                Some((flag, _)) => {
                    Err(Error::usage(format!("{flag} needs the folder of one run, with its report.json"))
                        .help(format!("give that folder alone, or leave {flag} off")))
                }
                None => self.histories(&known),
            },
        }
    }

    fn run(&self, run: &Stored, known: &KnownFailures) -> Result<Status> {
        let (mut report, has_list) = (run.report.clone(), self.known.known_failures.is_some());
        known.check_names(&Vec::from_iter(report.scenarios.iter().map(|it| Scenario::blank(&it.name))))?;
        let (mut outcomes, mut unreadable) = (std::mem::take(&mut report.scenarios), Vec::new());
        for outcome in &mut outcomes {
            let Some(folder) = &outcome.folder else { continue };
            let (path, stored) = (run.folder.join(folder).join(HISTORY_FILE), outcome.verdict);
            match History::read(&path).and_then(|history| check_belongs(history, &report.target.name, outcome, &path)) {
                Ok(history) => outcome.set_judgement(judge(&history)),
                Err(error) => {
                    unreadable.push(error);
                    continue;
                }
            }
            // Without a list, the run's own marks stand.
            if has_list {
                known.mark(outcome);
            }
            let change =
                if outcome.verdict == stored { String::new() } else { format!("  (the report said {stored})") };
            say(format_args!("{}{change}", printable(&outcome.headline())));
        }
        all_read(unreadable)?;
        if self.strict && !report.strict {
            report.strict = true;
            report.command += " --strict";
        }
        report.scenarios = outcomes;
        let mut outcomes = report.stories_with_findings();
        for story in outcomes.iter_mut().filter(|it| !it.findings.is_empty()) {
            // Should its findings pass now, the cases that they stood for are still unproven.
            (story.verdict, story.reason) = (Verdict::Inconclusive, story.reason.take().or(Some(SWEEP_AGAIN.into())));
            let findings = std::mem::take(&mut story.findings);
            story.take_findings(findings);
        }
        outcomes.iter_mut().filter(|_| has_list).for_each(|outcome| known.mark(outcome));
        report.conclude(outcomes);
        if has_list {
            self.known.settle(known, &mut report);
        }
        say(report.summary());
        if let Some(out) = &self.out {
            run.copy_evidence(out)?;
            report.write(out)?;
            say(format_args!("report: {}", out.join(REPORT_FILE).display()));
        }
        self.known.write(&report)?;
        Ok(report.status())
    }

    fn histories(&self, known: &KnownFailures) -> Result<Status> {
        let (mut verdicts, mut unreadable) = (Vec::new(), Vec::new());
        for path in &self.paths {
            let files = if path.is_dir() { histories_under(path) } else { vec![path.clone()] };
            if OutFolder::is_unfinished(path) {
                say(format_args!("{}: the run did not finish, so this is only a part of it", path.display()));
                verdicts.push(Verdict::Inconclusive);
            }
            if files.is_empty() {
                let error = Error::usage(format!("{}: there is no {HISTORY_FILE} in it", path.display()));
                unreadable.push(error.help("give a folder that `ipamcheck run --out` wrote"));
            }
            for file in files {
                match History::read(&file) {
                    Ok(history) => {
                        let mut outcome = Outcome::of_history(&history);
                        known.mark(&mut outcome);
                        say(&outcome);
                        let mended = outcome.unexpected_pass().inspect(|note| say(note));
                        verdicts.extend(mended.filter(|_| self.known.fail_on_mended).map(|_| Verdict::Failed));
                        let counts = outcome.counts(self.strict) && !outcome.is_known_failure();
                        verdicts.extend(counts.then_some(outcome.verdict));
                    }
                    Err(error) => unreadable.push(error),
                }
            }
        }
        all_read(unreadable)?;
        Ok(if verdicts.contains(&Verdict::Failed) {
            Status::Failed
        } else if verdicts.contains(&Verdict::Inconclusive) {
            Status::Undecided
        } else {
            Status::Success
        })
    }
}

fn check_belongs(history: History, target: &str, outcome: &Outcome, path: &Path) -> Result<History> {
    let found = format!("{} on {}", history.header.scenario, history.header.target);
    let wanted = format!("{} on {target}", outcome.name);
    if found != wanted {
        return Err(Error::usage(format!("{}: this is the history of {found}, not of {wanted}", path.display()))
            .help("replay the file alone"));
    }
    Ok(history)
}

fn all_read(unreadable: Vec<Error>) -> Result<()> {
    if unreadable.is_empty() {
        return Ok(());
    }
    Err(Error::usage(unreadable.iter().map(Error::to_string).collect::<Vec<_>>().join("\n")))
}

/// Also finds those of a run that was killed before it wrote its report.
fn histories_under(folder: &Path) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(histories_under(&entry.path()));
        } else if entry.file_name() == HISTORY_FILE {
            found.push(entry.path());
        }
    }
    found.sort();
    found
}
