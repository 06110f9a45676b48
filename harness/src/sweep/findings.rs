//! Names the causes of failing cases, and saves a case for each.

use std::collections::BTreeSet;

use super::Sweeper;
use super::dimensions::{Fate, Value};
use super::plan::Case;
use super::trial::{Symptom, Trial};
use crate::checker::{CASE_FILE, HISTORY_FILE, Outcome};
use crate::host::files::write_text;
use crate::model::error::Result;
use crate::spec::known_failures::FOUND_BY_SWEEP;
use crate::spec::scenario::Scenario;

/// A failing case that has nothing to spare.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Failure {
    pub symptom: Symptom,
    pub case: Case,
}

impl Sweeper<'_> {
    /// One failure of each cause, under the cause's name. That has no number, object or timing in it.
    pub(super) fn causes<'a>(&self, failures: &'a [Failure]) -> Vec<(String, &'a Failure)> {
        let mut causes: Vec<(String, Vec<&Failure>)> = Vec::new();
        for failure in failures {
            let cause = self.cause_of(failure.symptom.word(), &failure.case);
            match causes.iter_mut().find(|(known, _)| *known == cause) {
                Some((_, alike)) => alike.push(failure),
                None => causes.push((cause, vec![failure])),
            }
        }
        causes.into_iter().map(|(cause, alike)| (cause + &statuses(&alike), alike[0])).collect()
    }

    pub(super) fn cause_of(&self, symptom: &str, case: &Case) -> String {
        let families = Vec::from_iter(case.values.iter().filter(|&&it| it != Value::Rivals).map(|it| it.family()));
        let trouble = if families.is_empty() { "held".into() } else { families.join("-and-") };
        format!("{FOUND_BY_SWEEP}{symptom}-on-{:?}-{trouble}", self.points[case.point].sort()).to_lowercase()
    }

    /// Keeps a case's history and logs beside its file, as those of a scenario with this name.
    pub(super) fn save(&self, name: &str, case: &Case, trial: &Trial) -> Result<Outcome> {
        let file = self.file(name, case);
        let (scenario, mut history) = (Scenario::generated(&file)?, trial.history()?);
        let folder = format!("scenarios/{}/{name}", self.story.scenario.name);
        let mut outcome = trial.keep(&self.config.out, folder.clone())?;
        history.header.scenario = name.into();
        history.write(&self.config.out.join(&folder).join(HISTORY_FILE))?;
        write_text(&self.config.out.join(&folder).join(CASE_FILE), &file)?;
        (outcome.name, outcome.description, outcome.digest) = (scenario.name, scenario.description, scenario.digest);
        outcome.found_in = Some(self.story.scenario.name.clone());
        Ok(outcome)
    }
}

/// A target that mistakes a few statuses has another fault than one that mistakes any refusal.
fn statuses(alike: &[&Failure]) -> String {
    let status = |failure: &&Failure| match Vec::from_iter(&failure.case.values)[..] {
        [&Value::Request(Fate::Refused(status))] => Some(status),
        _ => None,
    };
    let statuses = BTreeSet::from_iter(alike.iter().filter_map(status));
    if statuses.len() > 3 { String::new() } else { statuses.iter().map(|status| format!("-{status}")).collect() }
}
