//! The outcome of a story: its verdict, and what its cases covered.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::dimensions::{Value, Values, spell};
use super::findings::Failure;
use super::plan::{Case, Plan, tuples};
use super::trial::{Symptom, Trial};
use super::{Sweeper, Tried};
use crate::checker::{Coverage, Judgement, Outcome, Times, Verdict};
use crate::model::error::Result;

impl Sweeper<'_> {
    pub(super) fn sum_up(
        &self,
        plan: &Plan,
        left_out: usize,
        failures: &[Failure],
        lessons: &[Trial],
    ) -> Result<Outcome> {
        let (results, lesson) = (self.results.borrow(), &lessons[0].outcome);
        let tried = |case: &Case| -> Option<&Tried> { Some(results.get(case)?.get()?) };
        let hits = Vec::from_iter(plan.cases().filter_map(|case| Some((case, tried(case)?.hit.as_ref()?))));
        let mut findings = Vec::new();
        for (name, Failure { case, .. }) in self.causes(failures) {
            findings
                .extend(tried(case).and_then(|it| it.trial.as_ref()).map(|it| self.save(&name, case, it)).transpose()?);
        }
        let mut trials = lessons.iter().chain(results.values().filter_map(|it| it.get()?.trial.as_ref()));
        findings
            .extend(trials.find(|it| it.symptom() == Some(Symptom::Alarm)).map(|it| self.save_alarm(it)).transpose()?);
        let is_doubted =
            |case: &Case| tried(case)?.trial.as_ref().filter(|it| it.outcome.verdict == Verdict::Inconclusive);
        let doubted = Vec::from_iter(plan.cases().filter_map(|case| Some((case, is_doubted(case)?))));
        let (planned, missed) =
            (plan.cases().count(), plan.cases().filter(|it| tried(it).is_some_and(|it| it.hit.is_none())).count());
        let doubt = if self.config.interrupt.is_cancelled() {
            Some("interrupted".into())
        } else if let Some(&(case, trial)) = doubted.first() {
            findings.push(self.save(&self.cause_of("doubt", case), case, trial)?);
            Some(format!("{} of its {planned} cases proved nothing", doubted.len()))
        } else if planned == 0 {
            Some("it has no case: after `sweep`, the target made no request that `resources` and `cases` choose".into())
        } else {
            (missed * 2 > planned)
                .then(|| format!("the target never came to the point of {missed} of its {planned} cases"))
        };

        let wanted = pairs(plan.cases().map(|case| &case.values));
        let covered = pairs(hits.iter().map(|(_, values)| *values));
        let names = Vec::from_iter(plan.cases().map(|case| case.name(&self.points))).join("\n");
        let coverage = Coverage {
            points: self.points.iter().map(ToString::to_string).collect(),
            planned,
            left_out,
            cases: hits.iter().filter(|(case, _)| is_doubted(case).is_none()).count(),
            missed,
            pairs: covered.len(),
            unreached: wanted.difference(&covered).map(spell).collect(),
            causes: Vec::new(),
            is_deep: self.config.is_deep,
            digest: hex::encode(&Sha256::digest(names)[..8]),
        };
        let times = plan.cases().filter_map(tried).map(|it| it.times).fold(lesson.times, Times::max);
        let verdict = if doubt.is_some() { Verdict::Inconclusive } else { Verdict::Passed };
        let judgement = Judgement { times, ..Judgement::of(verdict, doubt) };
        let judged = Outcome::judged(&self.story.scenario, &self.config.target, judgement, 0.0);
        let mut outcome = Outcome { folder: None, cluster: lesson.cluster.clone(), sweep: Some(coverage), ..judged };
        outcome.take_findings(findings);
        self.config.known_failures.mark(&mut outcome);
        Ok(outcome)
    }
}

fn pairs<'a>(rows: impl Iterator<Item = &'a Values>) -> BTreeSet<Values> {
    rows.flat_map(|row| tuples(&Vec::from_iter(row.iter().copied().filter(|&it| it != Value::Rivals)), 2)).collect()
}
