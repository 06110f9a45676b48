//! The flags of `run` for looking into a failure.

use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use crate::model::error::{Error, Result};
use crate::runner::launcher::Manual;
use crate::runner::{Pauses, RunConfig};
use crate::spec::scenario::Scenario;

/// Effectively no timeout.
const A_YEAR: Duration = Duration::from_hours(365 * 24);

#[derive(Args)]
#[command(next_help_heading = "Debugging")]
pub(super) struct Debugging {
    /// Run one scenario against a process that you start, with no deadlines but --patience, and pause if it fails
    #[arg(long, conflicts_with_all = ["repeat", "shard", "kubeconfig"])]
    pub debug: bool,
    /// Wait for Enter before a step, given by its number or its name, such as `fill`; may be repeated
    #[arg(long, value_name = "STEP")]
    pause_at: Vec<String>,
    /// Wait for Enter when a scenario fails, with its cluster and the target still up
    #[arg(long)]
    pause_on_failure: bool,
}

impl Debugging {
    /// `scenarios` are those that will run.
    pub fn apply(&self, config: &mut RunConfig, scenarios: &[&Scenario], patience: Option<Duration>) -> Result<()> {
        let steps = || scenarios.iter().flat_map(|scenario| scenario.steps.iter().zip(1..));
        if let Some(unknown) =
            self.pause_at.iter().find(|it| !steps().any(|(step, number)| Pauses::names(it, number, step)))
        {
            let known = scenarios.iter().take(1).flat_map(|it| it.steps.iter().zip(1..));
            let known: String = known.map(|(step, number)| format!("\n    {number}  {}", step.text)).collect();
            return Err(Error::usage(format!("--pause-at {unknown} is not a step"))
                .help(format!("give a step's number or name:{known}")));
        }
        config.pauses = Pauses { before: self.pause_at.clone(), on_failure: self.pause_on_failure || self.debug };
        if !self.debug {
            return Ok(());
        }
        if let [first, second, ..] = scenarios {
            return Err(Error::usage(format!("--debug runs one scenario, but {} are selected", scenarios.len()))
                .help(format!("pass --scenario {}, or {}, or another", first.name(), second.name())));
        }
        if config.target.file.command.is_empty()
            || config.target.file.image.is_some()
            || scenarios.iter().any(|it| it.has_real_nodes())
        {
            return Err(Error::usage("--debug is for a local program, outside the cluster")
                .help("give the target a `command` and no `image`, or use --pause-on-failure"));
        }
        config.launcher = Arc::new(Manual::default());
        (config.is_timed, config.startup, config.patience) = (false, A_YEAR, patience.unwrap_or(A_YEAR));
        Ok(())
    }
}
