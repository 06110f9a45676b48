//! `ipamcheck compare`

use std::path::PathBuf;

use clap::Args;

use super::say;
use crate::model::error::Result;
use crate::report::{Changes, Status, Stored};

#[derive(Args)]
pub(super) struct Compare {
    /// The --out folder of the earlier run, or its report.json
    before: PathBuf,
    /// The same for the later run
    after: PathBuf,
    /// Print Markdown, as for a job summary
    #[arg(long)]
    markdown: bool,
}

impl Compare {
    pub fn execute(self) -> Result<Status> {
        let (before, after) = (Stored::read(&self.before)?, Stored::read(&self.after)?);
        let changes = Changes::between(&before.report, &after.report);
        say(if self.markdown { changes.markdown()? } else { changes.text() }.trim_end());
        Ok(changes.status())
    }
}
