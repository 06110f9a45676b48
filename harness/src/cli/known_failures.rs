//! The flags for known failures, which `run` and `replay` share.

use std::path::PathBuf;

use clap::Args;

use super::say;
use crate::checker::Verdict;
use crate::host::files::write_text;
use crate::model::error::Result;
use crate::report::Report;
use crate::spec::known_failures::{KnownFailures, Rewrite};

#[derive(Args)]
#[command(next_help_heading = "Known failures")]
pub(super) struct KnownFailureOptions {
    /// A file that lists failures which do not fail the run
    #[arg(long, value_name = "FILE")]
    pub known_failures: Option<PathBuf>,
    /// Fail if a listed failure is mended, so that its entry gets removed
    #[arg(long, requires = "known_failures")]
    pub fail_on_mended: bool,
    /// Write such a file for this run, or update it and keep its reasons
    #[arg(long, value_name = "FILE")]
    pub write_known_failures: Option<PathBuf>,
}

impl KnownFailureOptions {
    /// Also refuses a file that could not be updated, before a run is spent on it.
    pub fn load(&self) -> Result<KnownFailures> {
        self.write_known_failures.as_deref().map(Rewrite::read).transpose()?;
        KnownFailures::load(self.known_failures.as_deref())
    }

    /// Notes in a concluded report what is mended.
    pub fn settle(&self, known: &KnownFailures, report: &mut Report) {
        (report.fail_on_mended, report.mended_findings) = (self.fail_on_mended, report.findings_mended_since(known));
    }

    pub fn write(&self, report: &Report) -> Result<()> {
        let Some(path) = &self.write_known_failures else { return Ok(()) };
        let (rewrite, mut outcomes) = (Rewrite::read(path)?, report.stories_with_findings());
        // What passes with two builds may still fail with one.
        let passes = outcomes.iter_mut().filter(|it| it.verdict == Verdict::Passed && report.upgrade.is_some());
        passes.for_each(|it| it.verdict = Verdict::Skipped);
        write_text(path, &rewrite.text(&outcomes, &report.findings_mended_since(&rewrite.old)))?;
        say(format_args!("wrote:  {}; pass it to --known-failures", path.display()));
        if report.scenarios.iter().any(|it| it.verdict == Verdict::Inconclusive && report.counts(it)) {
            say("        it cannot excuse what is inconclusive: mend the cause, or use --skip");
        }
        Ok(())
    }
}
