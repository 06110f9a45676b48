//! What it takes for a mutant to count as caught.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use ipamcheck::{Backend, Builder, Outcome, Verdict};

use crate::{logs, scenario, target};

/// Time enough, on most machines, for a mutant that stalls to come to rest. No result hangs on it.
const FIRST_LOOK: Duration = Duration::from_secs(3);

/// How a fault shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sign {
    /// An invariant breaks.
    Breaks(&'static str),
    /// A step sees something that should not be.
    Wrong,
    /// A step waits in vain.
    Stalls,
    /// It exits as it starts. That is a refusal just before the harness has seen it ready, and a crash just after.
    DiesAtStart,
}

#[derive(Debug)]
pub struct Mutant {
    pub name: &'static str,
    pub requirement: &'static str,
    pub scenario: &'static str,
    /// The numbers of the steps in which it may show: from the one that provokes it to the one that waits for it.
    pub steps: &'static [usize],
    pub sign: Sign,
    /// A part of the first violation's message or, for an exit, of the log.
    pub words: &'static str,
}

impl Mutant {
    pub fn fault(&self) -> String {
        self.name.replace('_', "-")
    }

    /// It fails as its row says, in a scenario that the allocator passes without the fault.
    pub fn assert_caught_for_its_fault(&self) {
        let verifies = scenario(self.scenario).verifies();
        let is_about_it = self.sign == Sign::Breaks(self.requirement) || verifies.contains(&self.requirement.into());
        assert!(is_about_it, "{} does not verify {}", self.scenario, self.requirement);
        std::thread::scope(|scope| {
            // Both runs mostly wait, so they overlap unless the tests are to keep to one cluster.
            if std::env::var("RUST_TEST_THREADS").as_deref() != Ok("1") {
                scope.spawn(|| drop(healthy_outcome(self.scenario)));
            }
            self.assert_shown_by(&self.proven_stall().unwrap_or_else(|| self.run(None)));
        });
        healthy_outcome(self.scenario).assert_passed();
    }

    pub fn run(&self, patience: Option<Duration>) -> Outcome {
        let mut builder = mutant_for(self.scenario, &self.fault()).set("fault", self.fault());
        if let Some(patience) = patience {
            builder = builder.patience(patience);
        }
        builder.build().and_then(|harness| harness.run(scenario(self.scenario))).expect("a cluster starts")
    }

    /// Spares the wait for the full patience, if the mutant itself says that it has stopped, at the right step.
    fn proven_stall(&self) -> Option<Outcome> {
        let outcome = (self.sign == Sign::Stalls).then(|| self.run(Some(FIRST_LOOK)))?;
        (self.is_shown_by(&outcome) && self.log().ends_with("at rest\n")).then_some(outcome)
    }

    fn log(&self) -> String {
        let folder = logs("mutant", &self.fault()).join("scenarios").join(self.scenario);
        fs::read_to_string(folder.join("target.log")).unwrap_or_default()
    }

    #[track_caller]
    pub fn assert_shown_by(&self, outcome: &Outcome) {
        assert!(self.is_shown_by(outcome), "{self:?} is not what this shows:\n{outcome}");
    }

    pub fn is_shown_by(&self, outcome: &Outcome) -> bool {
        let Some(first) = outcome.violations.first().filter(|_| outcome.verdict == Verdict::Failed) else {
            return false;
        };
        let requirements: &[&str] = match &self.sign {
            Sign::Breaks(invariant) => &[invariant],
            Sign::Wrong | Sign::Stalls => &[self.requirement],
            Sign::DiesAtStart => &["START", "INV-04"],
        };
        let step = first.step.as_ref().and_then(|step| step.split_once(':')?.0.parse().ok());
        let evidence = if requirements.contains(&"INV-04") { &outcome.to_string() } else { &first.message };
        requirements.contains(&first.requirement.as_str())
            && self.steps.contains(&step.unwrap_or(0))
            && evidence.contains(self.words)
    }
}

fn mutant_for(scenario: &str, variant: &str) -> Builder {
    // No other back end can restore etcd.
    if scenario == "etcd-restored" {
        target("mutant", variant).backend(Backend::Local)
    } else {
        target("mutant", variant)
    }
}

/// What the allocator makes of a scenario with no fault on. Mutants that share a scenario share this run.
fn healthy_outcome(name: &'static str) -> Outcome {
    static OUTCOMES: Mutex<BTreeMap<&str, Arc<OnceLock<Outcome>>>> = Mutex::new(BTreeMap::new());
    let outcome = OUTCOMES.lock().expect("nothing panics under the lock").entry(name).or_default().clone();
    let run = || mutant_for(name, "healthy").build()?.run(scenario(name));
    outcome.get_or_init(|| run().expect("a cluster starts")).clone()
}
