//! The flags for a run of two builds.

use clap::Args;

use super::options::{TargetOptions, key_and_value};
use crate::model::error::{Error, Result};
use crate::runner::{Direction, RunConfig};

#[derive(Args)]
#[command(next_help_heading = "Upgrades")]
pub(super) struct UpgradeOptions {
    /// The last release starts each scenario, and this build takes over. Give its variables, such as binary=PATH, or its target file; may be repeated
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    upgrade_from: Vec<String>,
    /// The way back: this build starts, and that one takes over
    #[arg(long, value_name = "KEY=VALUE|FILE", conflicts_with = "upgrade_from")]
    downgrade_to: Vec<String>,
}

impl UpgradeOptions {
    pub fn apply(&self, options: &TargetOptions, config: &mut RunConfig) -> Result<()> {
        let (_, direction, values) = self.given();
        let (mut other, mut files) = (options.clone(), Vec::new());
        for value in values {
            match key_and_value(value) {
                Ok(setting) => other.settings.push(setting),
                Err(_) => files.push(value.clone()),
            }
        }
        if let [_, second, ..] = &files[..] {
            return Err(Error::usage(format!("{second} is a second target for the other build")).help("give one"));
        }
        let Some(value) = values.first() else { return Ok(()) };
        other.target = files.pop().unwrap_or(other.target);
        let target = other.load_target().map_err(|error| match value.contains('=') {
            true => error,
            false => Error::usage(format!("{error}\nfor a program, name its variable, as in binary={value}")),
        })?;
        config.set_other_build(target, direction)
    }

    /// These options as command-line arguments.
    pub fn words(&self) -> Vec<String> {
        let (flag, _, values) = self.given();
        values.iter().flat_map(|value| [flag.into(), value.clone()]).collect()
    }

    fn given(&self) -> (&str, Direction, &[String]) {
        match self.downgrade_to.is_empty() {
            true => ("--upgrade-from", Direction::Upgrade, &self.upgrade_from),
            false => ("--downgrade-to", Direction::Downgrade, &self.downgrade_to),
        }
    }
}
