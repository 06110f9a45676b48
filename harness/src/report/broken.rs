//! A run's failures, folded into one entry for each requirement that they break.

use serde::Serialize;

use super::{Outcome, Report, listed};
use crate::checker::{ALARM_IN_LOG, Harm, Verdict};
use crate::model::catalogue::{CATALOGUE, Level};
use crate::spec::scenario::without_row;

#[derive(Serialize)]
pub(super) struct Broken<'a> {
    pub requirement: &'a str,
    pub text: &'a str,
    /// The worst of its failures.
    pub harm: Harm,
    /// `known` or `extended`, if none of its failures bears on the exit code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excuse: Option<&'static str>,
    /// The scenarios in a few words.
    pub folded: String,
    pub scenarios: Vec<&'a str>,
    /// Those that bear on the exit code first, and then the worst.
    #[serde(skip)]
    pub outcomes: Vec<&'a Outcome>,
}

impl Outcome {
    /// The requirement that a failure is filed under. An invariant tells only the symptom, and what the scenario verifies
    /// tells the cause. A failed start or a data race is not the scenario's doing.
    pub(super) fn broken_requirement(&self) -> Option<&str> {
        let first = &self.violations.first()?.requirement;
        let is_general = [ALARM_IN_LOG, &CATALOGUE.start.id].contains(&first.as_str());
        Some(self.verifies.first().filter(|_| !is_general).unwrap_or(first))
    }
}

impl Report {
    /// By harm, and then by how ordinary the trigger is. Those that are wholly known come last.
    pub(super) fn broken(&self) -> Vec<Broken<'_>> {
        // A story's findings speak for it.
        let is_failure = |it: &&Outcome| it.verdict == Verdict::Failed && it.sweep.is_none();
        let mut failures = Vec::from_iter(self.scenarios.iter().filter(is_failure));
        failures.sort_by_key(|it| (it.broken_requirement(), !self.bears_on_status(it), it.harm()));
        let groups = failures.chunk_by(|a, b| a.broken_requirement() == b.broken_requirement());
        let mut all = Vec::from_iter(groups.map(|outcomes| self.fold(outcomes)));
        all.sort_by_cached_key(|it| {
            let profiles = it.outcomes.iter().map(|it| CATALOGUE.profile(it.profile.as_deref().unwrap_or_default()));
            let trigger = profiles.map(|profile| profile.map(|it| it.trigger).unwrap_or_default()).min();
            let is_optional = CATALOGUE.requirement(it.requirement).is_some_and(|it| it.level == Level::Should);
            let place = CATALOGUE.requirements().position(|known| known.id == it.requirement);
            (it.excuse == Some("known"), it.harm, trigger, is_optional, place)
        });
        all
    }

    fn fold<'a>(&self, outcomes: &[&'a Outcome]) -> Broken<'a> {
        let requirement = outcomes[0].broken_requirement().unwrap_or_default();
        let excuse = if outcomes.iter().all(|it| it.is_known_failure()) { "known" } else { "extended" };
        let mut tables = Vec::<Vec<&Outcome>>::new();
        for &outcome in outcomes {
            let is_alike = |rows: &&mut Vec<&Outcome>| {
                without_row(&rows[0].name) == without_row(&outcome.name)
                    && rows[0].is_known_failure() == outcome.is_known_failure()
            };
            match tables.iter_mut().find(is_alike) {
                Some(rows) => rows.push(outcome),
                None => tables.push(vec![outcome]),
            }
        }
        let spell = |rows: &Vec<&Outcome>| {
            let known = if rows[0].is_known_failure() && excuse != "known" { " (known)" } else { "" };
            match &rows[..] {
                [only] => format!("{}{known}", only.name),
                _ => format!("{} ({} rows){known}", without_row(&rows[0].name), rows.len()),
            }
        };
        Broken {
            requirement,
            text: CATALOGUE.requirement(requirement).map_or("", |it| &it.text),
            harm: outcomes.iter().map(|it| it.harm()).min().unwrap_or_default(),
            excuse: (!self.bears_on_status(outcomes[0])).then_some(excuse),
            folded: listed(tables.iter().map(spell)),
            scenarios: outcomes.iter().map(|it| it.name.as_str()).collect(),
            outcomes: outcomes.to_vec(),
        }
    }
}
