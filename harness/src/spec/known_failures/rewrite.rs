//! Brings a file of known failures up to date with a run, and keeps what its author wrote.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;

use super::{Entry, FOUND_BY_SWEEP, KIND, KnownFailure, KnownFailures};
use crate::checker::{ALARM_IN_LOG, Outcome, Verdict};
use crate::model::error::Result;
use crate::spec::scenario::{Scenario, glob, is_named, without_row};
use crate::spec::yaml::{API_VERSION, Source, flow};

pub(crate) struct Rewrite {
    source: Source,
    pub old: KnownFailures,
}

impl Rewrite {
    /// A file that is there must be a valid one, as it will be replaced.
    pub fn read(path: &Path) -> Result<Self> {
        Self::of(if path.exists() { Source::read(path)? } else { Source::new(path.display().to_string(), "") })
    }

    pub(super) fn of(source: Source) -> Result<Self> {
        let is_blank = source.documents()?.is_empty();
        Ok(Self { old: if is_blank { KnownFailures::default() } else { KnownFailures::from_source(&source)? }, source })
    }

    /// `outcomes` have their findings inside them.
    pub fn text(&self, outcomes: &[Outcome], mended_findings: &[String]) -> String {
        let (mut comments, mut kept, mut body) = (self.comments().into_iter(), KnownFailures::default(), String::new());
        let head = String::from_iter(comments.next().into_iter().flatten().map(|it| format!("{it}\n")));
        for (entry, comments) in self.old.0.iter().zip(comments) {
            let left = Some(entry).filter(|it| !mended_findings.contains(&it.failure.scenario));
            let left = left.map(|it| it.without_passes(outcomes)).unwrap_or_default();
            body.extend(comments.iter().filter(|_| !left.is_empty()).map(|it| format!("  {it}\n")));
            body.extend(left.iter().map(|it| it.failure.text()));
            kept.0.extend(left);
        }
        body.extend(kept.missing_for(outcomes).iter().map(KnownFailure::text));
        let empty = if body.is_empty() { " []" } else { "" };
        format!("{head}apiVersion: {API_VERSION}\nkind: {KIND}\nfailures:{empty}\n{body}")
    }

    /// Those of the file's head, and then those of each entry: above it, or at the end of one of its lines.
    fn comments(&self) -> Vec<Vec<&str>> {
        let (entries, mut is_in_list) = (&self.old.0, false);
        let mut comments = vec![Vec::new(); entries.len() + 1];
        for (line, number) in self.source.text().lines().zip(1..) {
            is_in_list |= line.starts_with("failures");
            let begun = entries.partition_point(|entry| entry.place.1.line <= number);
            let reason = begun.checked_sub(1).map_or("", |it| &entries[it].failure.reason);
            let is_comment = |&at: &usize| {
                let is_in_reason =
                    reason.contains(line[at..].split(['\'', '"', ',', '}']).next().unwrap_or_default().trim_end());
                line[..at].chars().next_back().is_none_or(char::is_whitespace) && !is_in_reason
            };
            if let Some(at) = line.match_indices('#').map(|(at, _)| at).find(is_comment) {
                let is_above = is_in_list && line[..at].trim().is_empty();
                comments[(begun + usize::from(is_above)).min(entries.len())].push(line[at..].trim_end());
            }
        }
        comments
    }
}

impl Entry {
    /// Itself or, if it covers a scenario that has passed, an entry for each of the others.
    fn without_passes(&self, outcomes: &[Outcome]) -> Vec<Self> {
        if !outcomes.iter().any(|it| self.is_mended_in(it)) {
            return vec![self.clone()];
        }
        let is_out = |it: &&Outcome| self.is_mended_in(it) || it.verdict == Verdict::Unsupported;
        let out = BTreeSet::from_iter(outcomes.iter().filter(is_out).map(|it| it.name.as_str()));
        let names = outcomes.iter().map(|it| it.name.as_str()).chain(Scenario::suite().iter().map(Scenario::name));
        let left = BTreeSet::from_iter(names.filter(|name| is_named(&self.matcher, name) && !out.contains(name)));
        let entry = |name: &str| {
            let failure = KnownFailure { scenario: name.into(), ..self.failure.clone() };
            Some(Self { matcher: glob(name).ok()?, failure, place: self.place.clone() })
        };
        left.into_iter().filter_map(entry).collect()
    }
}

impl KnownFailures {
    /// Entries for the failures that these leave unknown.
    fn missing_for(&self, outcomes: &[Outcome]) -> Vec<KnownFailure> {
        let mut missing = Vec::<KnownFailure>::new();
        for story in outcomes {
            let parts = if story.findings.is_empty() { std::slice::from_ref(story) } else { &story.findings };
            for (outcome, violation) in parts.iter().flat_map(|it| it.violations.iter().map(move |each| (it, each))) {
                let id = &violation.requirement;
                if self.entry_for(&[&outcome.name, &story.name], id).is_some() {
                    continue;
                }
                let mut rows = outcomes.iter().filter(|it| without_row(&it.name) == without_row(&outcome.name));
                let fails_alike = |it: &Outcome| it.violations.iter().any(|it| it.requirement == *id);
                let is_in_every_row = rows.all(|it| it.verdict == Verdict::Unsupported || fails_alike(it));
                // Which scenarios show a data race is left to chance, and only a deep sweep has all of its findings.
                let is_race = id == ALARM_IN_LOG && violation.message.to_lowercase().contains("data race");
                let is_deep = story.sweep.as_ref().is_some_and(|it| it.is_deep);
                let flaky = is_race || is_deep || story.tries.is_some_and(|it| it.passed > 0);
                let scenario = match (is_race, is_in_every_row) {
                    (true, _) => "*",
                    (_, true) => without_row(&outcome.name),
                    _ => &outcome.name,
                };
                let index = missing.iter().position(|it| it.scenario == scenario).unwrap_or_else(|| {
                    let reason = outcome.known_failure.clone().unwrap_or(violation.message.clone());
                    missing.push(KnownFailure { scenario: scenario.into(), reason, violates: None, flaky });
                    missing.len() - 1
                });
                // A finding's name has its symptom, and each story charges that to a requirement of its own.
                if !scenario.starts_with(FOUND_BY_SWEEP) {
                    let ids = missing[index].violates.get_or_insert_default();
                    ids.extend((!ids.contains(id)).then(|| id.clone()));
                }
                missing[index].flaky |= flaky;
            }
        }
        missing
    }
}

impl KnownFailure {
    fn text(&self) -> String {
        let Self { scenario, reason, violates, flaky } = self;
        let fields =
            json!({"scenario": scenario, "reason": reason, "violates": violates, "flaky": flaky.then_some(true)});
        let given = fields.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        format!("  - {}\n", Vec::from_iter(given.map(|(key, value)| format!("{key}: {}", flow(value)))).join("\n    "))
    }
}
