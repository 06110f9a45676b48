//! `ipamcheck merge`

use std::path::PathBuf;

use clap::Args;

use super::{say, tell};
use crate::model::error::{Error, Result};
use crate::report::{OutFolder, REPORT_FILE, Status, Stored, compare, join};

#[derive(Args)]
pub(super) struct Merge {
    /// The --out folders of all the shards of one run, or of whole runs to set side by side
    #[arg(value_name = "DIR", required = true)]
    runs: Vec<PathBuf>,
    /// Where the result goes
    #[arg(long, value_name = "DIR", default_value = "ipamcheck-merged")]
    out: PathBuf,
}

impl Merge {
    pub fn execute(self) -> Result<Status> {
        self.runs.iter().try_for_each(|run| Stored::check_apart(run, &self.out))?;
        let _out = OutFolder::claim(&self.out)?;
        let runs = self.runs.iter().map(|path| Stored::read(path)).collect::<Result<Vec<_>>>()?;
        let mut report = match runs.as_slice() {
            _ if runs.iter().any(|run| run.report.shard.is_some()) => join(&runs)?,
            [whole] => whole.report.clone(),
            _ => return self.side_by_side(&runs),
        };
        runs.iter().try_for_each(|run| run.copy_evidence(&self.out))?;
        report.scenarios.iter_mut().for_each(|outcome| outcome.out.clone_from(&self.out));
        say(report.summary());
        report.write(&self.out)?;
        say(format_args!("report: {}", self.out.join(REPORT_FILE).display()));
        Ok(report.status())
    }

    fn side_by_side(&self, runs: &[Stored]) -> Result<Status> {
        for (index, run) in runs.iter().enumerate() {
            let is_duplicate =
                |it: &&Stored| it.report.started == run.report.started && it.report.target == run.report.target;
            if let Some(duplicate) = runs[..index].iter().find(is_duplicate) {
                let (duplicate, run) = (duplicate.folder.display(), run.folder.display());
                return Err(Error::usage(format!("one run is given twice: {duplicate} and {run}")).help("give it once"));
            }
        }
        say(compare(runs, &self.out)?);
        tell(format_args!("report: {}", self.out.join("report.html").display()));
        let worst_first = [Status::Failed, Status::Interrupted, Status::Undecided, Status::Usage];
        let worst = worst_first.into_iter().find(|&status| runs.iter().any(|run| run.report.status() == status));
        Ok(worst.unwrap_or(Status::Success))
    }
}
