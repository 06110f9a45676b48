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
        let (scenario, outcome) = (Scenario::generated(&file)?, self.keep(name, trial)?);
        write_text(&self.config.out.join(outcome.folder.as_deref().unwrap_or_default()).join(CASE_FILE), &file)?;
        Ok(Outcome { description: scenario.description, digest: scenario.digest, ..outcome })
    }

    /// One finding stands for all that the logs report. It has no case, as that is left to chance.
    pub(super) fn save_alarm(&self, trial: &Trial) -> Result<Outcome> {
        self.keep(&format!("{FOUND_BY_SWEEP}{}", Symptom::Alarm.word()), trial)
    }

    fn keep(&self, name: &str, trial: &Trial) -> Result<Outcome> {
        let (story, mut history) = (&self.story.scenario.name, trial.history()?);
        let folder = format!("scenarios/{story}/{name}");
        let outcome = trial.keep(&self.config.out, folder.clone())?;
        history.header.scenario = name.into();
        history.write(&self.config.out.join(folder).join(HISTORY_FILE))?;
        Ok(Outcome { name: name.into(), found_in: Some(story.clone()), ..outcome })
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
