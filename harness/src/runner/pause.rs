//! Halts a scenario, with its cluster and its target up, until the user has had a look.

use super::ScenarioRun;
use crate::host::process::quoted;
use crate::host::prompt;
use crate::spec::scenario::WrittenStep;

#[derive(Clone, Default)]
pub(crate) struct Pauses {
    /// Steps, by their number or their name.
    pub before: Vec<String>,
    pub on_failure: bool,
}

impl Pauses {
    pub fn any(&self) -> bool {
        self.on_failure || !self.before.is_empty()
    }

    pub fn is_before(&self, number: usize, step: &WrittenStep) -> bool {
        self.before.iter().any(|wanted| Self::names(wanted, number, step))
    }

    pub fn names(wanted: &str, number: usize, step: &WrittenStep) -> bool {
        wanted.parse() == Ok(number)
            || step.text.split(':').next().is_some_and(|name| name.eq_ignore_ascii_case(wanted))
    }
}

impl ScenarioRun {
    pub(super) async fn pause(&self, moment: &str) {
        let context = self.config.spec.existing.as_ref().map(|it| format!(" --context {}", quoted(&it.context)));
        (self.config.notify)(&format!(
            "{} is paused {}\n  look around: kubectl --kubeconfig {}{} get nodes\n  Press Enter to go on.",
            self.scenario.name,
            self.config.target.redact(moment),
            quoted(&self.prepared.cluster.access.kubeconfig),
            context.unwrap_or_default(),
        ));
        self.config.interrupt.run_until_cancelled(prompt::line()).await;
    }
}
