//! `ipamcheck report-bug`

use std::path::PathBuf;

use clap::Args;

use super::say;
use crate::model::error::Result;
use crate::report::{Status, Stored, bug_report};

#[derive(Args)]
pub(super) struct ReportBug {
    /// The --out folder of a run
    run: PathBuf,
    /// A scenario that failed in it
    scenario: String,
    /// The version or commit of the allocator that was run
    #[arg(long, value_name = "VERSION")]
    target_version: Option<String>,
}

impl ReportBug {
    pub fn execute(self) -> Result<Status> {
        say(bug_report(&Stored::read(&self.run)?, &self.scenario, self.target_version.as_deref())?.trim_end());
        Ok(Status::Success)
    }
}
