//! What becomes of a run that did not pass: a repeat, a pass at the second try, a finding or a doubt.

use super::script::{Ingredients, Script};
use super::shrink::shrink;
use super::{Explorer, Finding, News};
use crate::host::files::write_text;
use crate::model::error::Result;
use crate::sweep::trial::{Symptom, Trial};

/// How often a failure that may be a race gets to show itself again.
const CHANCES: usize = 3;

pub(super) struct Suspect {
    pub run: u64,
    pub script: Script,
    pub trial: Trial,
}

/// What tells one finding from another: its symptom, and the ingredients that shrinking could not take away.
pub(super) struct Signature {
    symptom: Symptom,
    ingredients: Ingredients,
}

impl Signature {
    pub fn new(symptom: Symptom, script: &Script) -> Self {
        Self { symptom, ingredients: script.ingredients.clone() }
    }

    pub fn explains(&self, other: &Self) -> bool {
        self.symptom == other.symptom && self.ingredients.is_subset(&other.ingredients)
    }

    pub fn name(&self) -> String {
        let is_implied = |word: &str| word == "ipv6" && self.ingredients.contains("dual-stack");
        let words = self.ingredients.iter().filter(|word| !is_implied(word));
        words.fold(self.symptom.word().into(), |name, word| format!("{name}-{word}"))
    }
}

impl Explorer<'_> {
    pub(super) async fn triage(&self, mut suspect: Suspect) -> Result<()> {
        if suspect.trial.symptom().is_none() {
            match self.try_patiently(suspect.run, &suspect.script).await? {
                Some(trial) => suspect.trial = trial,
                None => return Ok(()),
            }
        }
        match suspect.trial.symptom() {
            Some(symptom) => self.investigate(suspect, symptom).await,
            None if suspect.trial.passed() => {
                self.count(suspect.run, |tally| &mut tally.passed);
                Ok(())
            }
            None => self.doubt(suspect, "it was inconclusive twice"),
        }
    }

    async fn investigate(&self, suspect: Suspect, symptom: Symptom) -> Result<()> {
        let Suspect { run, ref script, .. } = suspect;
        let is_known = || self.known.borrow().iter().any(|known| known.explains(&Signature::new(symptom, script)));
        let queue = self.shrinking.borrow_mut().entry(symptom).or_default().clone();
        (self.listener)(News::Working(run, "failed; waiting for its turn to be shrunk"));
        let turn = if is_known() { None } else { Some(queue.lock().await) };
        if is_known() {
            self.count(run, |tally| &mut tally.repeats);
            return Ok(());
        }
        if !self.repeats(run, script, symptom).await? {
            drop(turn);
            return self.dismiss(suspect, symptom).await;
        }

        // A cluster that broke for good will say so again when the result is confirmed.
        let mut trail = vec![script.clone()];
        let still_fails = async |smaller: &Script| {
            let trial = self.try_briefly(run, smaller, &format!("shrinking, {} steps: ", smaller.steps.len())).await;
            let fails = matches!(trial, Ok(Some(trial)) if trial.symptom() == Some(symptom));
            trail.extend(fails.then(|| smaller.clone()));
            fails
        };
        let smallest = shrink(&self.settings.scope, script.clone(), still_fails).await;
        let signature = Signature::new(symptom, &smallest);

        // Shrinking can end at a race that seldom goes wrong. The next larger scenario is then worth more.
        for script in std::iter::repeat_n(&smallest, CHANCES - 1).chain(trail.iter().rev()) {
            if let Some(trial) = self.try_patiently(run, script).await?.filter(|it| it.symptom() == Some(symptom)) {
                self.write(Suspect { run, script: script.clone(), trial }, &signature.name(), None)?;
                self.known.borrow_mut().push(signature);
                return Ok(());
            }
        }
        drop(turn);
        self.dismiss(suspect, symptom).await
    }

    async fn repeats(&self, run: u64, script: &Script, symptom: Symptom) -> Result<bool> {
        for _ in 0..CHANCES {
            if self.try_briefly(run, script, "repeating: ").await?.is_some_and(|it| it.symptom() == Some(symptom)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// For a failure that did not come again. A timeout may have been slowness, or a leak that needs a rare race.
    async fn dismiss(&self, suspect: Suspect, symptom: Symptom) -> Result<()> {
        if symptom.may_be_slowness()
            && self.try_patiently(suspect.run, &suspect.script).await?.is_some_and(|trial| trial.passed())
        {
            // The target, or the machine, is slower than was thought.
            self.brief_patience.set((self.brief_patience.get() * 3 / 2).min(self.config.patience));
            return self.doubt(suspect, "it timed out, and then passed with the full patience");
        }
        let was_interrupted = self.config.interrupt.is_cancelled();
        self.doubt(suspect, if was_interrupted { "there was no time to confirm it" } else { "it did not repeat" })
    }

    async fn try_patiently(&self, run: u64, script: &Script) -> Result<Option<Trial>> {
        self.try_with(self.config.patience, run, &script.yaml(&self.name_of(run), None), "confirming: ").await
    }

    fn doubt(&self, suspect: Suspect, why: &'static str) -> Result<()> {
        let name = self.name_of(suspect.run);
        self.write(suspect, &name, Some(why))
    }

    fn write(&self, Suspect { run, script, trial }: Suspect, name: &str, doubt: Option<&'static str>) -> Result<()> {
        let mut outcome = trial.keep(&self.config.out, format!("logs/{name}"))?;
        outcome.name = name.into();
        let what = outcome.violations.first().map(|it| &it.message).or(outcome.reason.as_ref());
        let (target, seed) = (self.config.target.name(), self.settings.seed);
        let description = format!("From seed {seed}, run {run}, on {target}: {}.", what.map_or("", String::as_str));
        let file =
            self.config.out.join(if doubt.is_some() { "unconfirmed" } else { "found" }).join(format!("{name}.yaml"));
        write_text(&file, &script.yaml(name, Some(&description)))?;

        let finding = Finding { file, steps: script.steps.len(), outcome, doubt };
        (self.listener)(News::Finished(run, Some(&finding)));
        self.tally.borrow_mut().findings.push(finding);
        Ok(())
    }
}
