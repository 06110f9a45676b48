//! One failure, as a report for the allocator's maintainers.

use std::collections::BTreeSet;

use serde_json::json;

use super::html::LOG_LAG_MICROS;
use super::telling_lines::{names, telling_lines};
use super::{HISTORY_FILE, Stored, listed, printable, render};
use crate::checker::{Outcome, Verdict, Violation};
use crate::host::logs::LogTimes;
use crate::model::catalogue::CATALOGUE;
use crate::model::error::{Error, Result};
use crate::model::history::{Event, History, Record, ReplicaChange};
use crate::model::settings::spell_settings;
use crate::spec::scenario::without_row;
use crate::spec::yaml::did_you_mean;

/// The maximum number of violations shown.
const MAX_SHOWN: usize = 5;

/// `version` is the allocator's, in place of the one that the run was told.
pub(crate) fn bug_report(run: &Stored, scenario: &str, version: Option<&str>) -> Result<String> {
    let outcome = failure(run, scenario)?;
    let folder = run.folder.join(outcome.folder.as_deref().unwrap_or_default());
    let history = History::read(&folder.join(HISTORY_FILE))?;
    let violations = &outcome.violations[..outcome.violations.len().min(MAX_SHOWN)];
    let ids = BTreeSet::from_iter(outcome.verifies.iter().chain(violations.iter().map(|it| &it.requirement)));
    let until = violations.iter().map(|it| it.record + 1).max().unwrap_or_default().min(history.records.len());
    let mut log = LogTimes::lines(&folder);
    let end = history.records[..until].last().map_or(u64::MAX, |it| it.micros.saturating_add(LOG_LAG_MICROS));
    log.retain(|line| line.micros <= end);
    let telling =
        Some(telling_lines(&log, &nodes_involved(violations, &history)).join("\n")).filter(|it| !it.is_empty());
    let context = json!({
        "report": run.report,
        "version": version.or(run.report.target.version.as_deref()),
        "outcome": outcome,
        "violations": violations,
        "requirements": ids.iter().filter_map(|id| CATALOGUE.requirement(id)).map(|it| [&it.id, &it.text]).collect::<Vec<_>>(),
        "steps": steps(&history.records[..until]),
        "events": violations.first().map(|first| code(&first.events.join("\n"))),
        "log": telling.as_ref().or(outcome.log_tail.as_ref()).map(|it| code(it)),
        "repeat": code(outcome.repeat.as_ref().unwrap_or(&run.report.command)),
    });
    render::template("bug.md", &context)
}

fn failure<'a>(run: &'a Stored, scenario: &str) -> Result<&'a Outcome> {
    let (all, folder) = (&run.report.scenarios, run.folder.display());
    let failed = || all.iter().filter(|it| it.verdict == Verdict::Failed);
    let help = match failed().next() {
        Some(_) => did_you_mean(scenario, failed().map(|it| it.name.as_str())),
        None => "nothing failed in that run".into(),
    };
    let is_part = |it: &&Outcome| without_row(&it.name) == scenario || it.found_in.as_deref() == Some(scenario);
    let part = failed().filter(|it| it.folder.is_some()).find(is_part);
    match part.or_else(|| all.iter().find(|it| it.name == scenario)) {
        Some(outcome) if outcome.verdict == Verdict::Failed => Ok(outcome),
        Some(it) => Err(Error::usage(format!("{folder}: the verdict of {scenario} is `{}`", it.verdict)).help(help)),
        None => Err(Error::usage(format!("{folder}: there is no scenario `{scenario}` in it")).help(help)),
    }
}

/// Those that a violation names.
fn nodes_involved<'a>(violations: &[Violation], history: &'a History) -> Vec<&'a str> {
    let nodes =
        history.records.iter().filter_map(|it| if let Event::Node(node) = &it.event { Some(node) } else { None });
    let all = BTreeSet::from_iter(nodes.map(|node| node.name.as_str()));
    all.into_iter().filter(|name| violations.iter().any(|it| names(&it.message, name))).collect()
}

/// An indented code block, which its content cannot break out of.
fn code(text: &str) -> String {
    text.lines()
        .map(|line| format!("    {}", printable(&console::truncate_str(line, 2000, "..."))))
        .collect::<Vec<_>>()
        .join("\n")
}

/// What was done in the set-up and in each step.
fn steps(records: &[Record]) -> Vec<String> {
    let steps = records.chunk_by(|_, next| !matches!(next.event, Event::Step { .. }));
    steps.map(in_words).filter(|words| !words.is_empty()).collect()
}

fn in_words(step: &[Record]) -> String {
    let mut actions: Vec<(&str, Vec<String>)> = Vec::new();
    for (verb, object) in step.iter().filter_map(|record| action(&record.event)) {
        match actions.iter_mut().find(|(earlier, _)| *earlier == verb) {
            Some((_, objects)) => objects.push(object),
            None => actions.push((verb, vec![object])),
        }
    }
    let mut sentences: Vec<String> =
        actions.iter().map(|(verb, objects)| format!("{verb} {}.", listed(objects))).collect();
    if let Some(Event::Step { text, .. }) = step.first().map(|record| &record.event) {
        if text.starts_with("fill") {
            sentences = vec![format!("Add nodes until one stays unserved ({text}).")];
        } else if sentences.is_empty() || text.starts_with("expect") {
            sentences = vec![format!("Wait for this, or check it: {text}.")];
        }
    }
    sentences.join(" ")
}

fn action(event: &Event) -> Option<(&'static str, String)> {
    let with = |name: &String, labels: Vec<String>, finalizers: &[String], blocks: &[String]| {
        let parts = [("labels", &labels[..]), ("finalizers", finalizers), ("blocks", blocks)];
        let parts = parts.iter().filter(|(_, it)| !it.is_empty()).map(|(what, it)| format!("{what} {}", it.join(", ")));
        let parts = parts.collect::<Vec<_>>().join("; ");
        if parts.is_empty() { name.clone() } else { format!("{name} ({parts})") }
    };
    Some(match event {
        Event::PoolAdded(pool) if pool.selector.is_some() => {
            ("Add the pool", format!("{pool} for {}", json!(pool.selector)))
        }
        Event::PoolAdded(pool) => ("Add the pool", pool.to_string()),
        Event::PoolRemoved { name } => ("Remove the pool", name.clone()),
        Event::ServiceRangeAdded { range, .. } => ("Add the Service range", range.to_string()),
        Event::ServiceRangeRemoved { name } => ("Remove the Service range", name.clone()),
        Event::CreatingNode { name, labels, finalizers, blocks } => {
            let labels = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            ("Create node", with(name, labels, finalizers, blocks))
        }
        Event::UpdatingNode { name, labels, blocks } => {
            let spell = |(key, value): (&String, &Option<String>)| {
                value.as_ref().map_or(format!("{key}-"), |it| format!("{key}={it}"))
            };
            ("Update node", with(name, labels.iter().map(spell).collect(), &[], blocks))
        }
        Event::SettingNode { name, settings } => ("Give node", format!("{name}: {}", spell_settings(settings))),
        Event::DeletingLease { name } => ("Delete the Lease", name.clone()),
        Event::RestoringEtcd => ("Restore", "etcd from its copy".into()),
        Event::DeletingNode { name } => ("Delete node", name.clone()),
        Event::FinalizingNode { name } => ("Remove the finalizers of node", name.clone()),
        Event::FaultInjected { name, effect, .. } => ("Begin the fault", format!("{name}: {effect}")),
        Event::FaultHealed { name } => ("End the fault", name.clone()),
        Event::ApiServerRestarting => ("Restart", "the API server".into()),
        Event::Replica { replica, change } => {
            let verb = match change {
                ReplicaChange::Started => "Start replica",
                ReplicaChange::Stopping => "Stop replica",
                ReplicaChange::Paused => "Pause replica",
                ReplicaChange::Resumed => "Resume replica",
                _ => return None,
            };
            (verb, replica.to_string())
        }
        _ => return None,
    })
}
