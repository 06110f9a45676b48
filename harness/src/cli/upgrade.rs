//! The flags for a run of two builds.

use clap::Args;

use super::options::{TargetOptions, key_and_value};
use crate::model::error::{Error, Result};
use crate::model::history::Direction;
use crate::runner::RunConfig;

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
        let (flag, direction, values) = self.given();
        let (mut other, mut files) = (options.clone(), Vec::from_iter(values.iter().filter(|it| !it.contains('='))));
        // This build's program must not take the place of the one that the other's file names.
        other.settings.retain(|_| files.is_empty());
        other.settings.extend(values.iter().flat_map(|it| key_and_value(it)));
        if let [_, second, ..] = &files[..] {
            return Err(Error::usage(format!("{second} is a second target for the other build")).help("give one"));
        }
        if values.is_empty() {
            return Ok(());
        }
        other.target = files.pop().cloned().unwrap_or(other.target);
        let cure = format!("{flag} takes the other build's target file, or its variables, as in {flag} binary=PATH");
        let target = other.load_target().map_err(|error| Error::usage(format!("{error}\n{cure}")))?;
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
