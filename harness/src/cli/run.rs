//! `ipamcheck run`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use clap::Args;

use super::options::{RigOptions, default_jobs};
use super::progress::Progress;
use super::say;
use super::selection::Filters;
use crate::checker::Verdict;
use crate::error::{Error, Result};
use crate::known_failures::KnownFailures;
use crate::process::quoted;
use crate::report::{IN_ANOTHER_SHARD, Outcome, REPORT_FILE, Report, Shard, Status, prepare_out};
use crate::runner::{Happening, run_suite};
use crate::target::is_secret;

/// A target that fails everything must not fill the memory with control planes.
const MOST_CLUSTERS_KEPT: usize = 3;

#[derive(Args)]
pub(super) struct Run {
    /// Scenario files or folders [default: the built-in suite, in the profiles that the target claims]
    #[arg(value_name = "FILE|DIR")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    filters: Filters,
    /// Run part K of N of the selection; `ipamcheck merge` joins the parts
    #[arg(long, value_name = "K/N", value_parser = shard)]
    shard: Option<Shard>,
    /// Count extended scenarios, which verify only SHOULD requirements
    #[arg(long)]
    strict: bool,
    /// A file that lists failures which do not fail the run
    #[arg(long, value_name = "FILE")]
    known_failures: Option<PathBuf>,
    /// Scenarios to run at a time, each on a control plane of its own [default: twice the cores, up to 8]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    jobs: Option<u8>,
    /// Leave the clusters of the first three failed scenarios running
    #[arg(long)]
    keep: bool,
    /// Where the reports, histories and logs go
    #[arg(long, value_name = "DIR", default_value = "ipamcheck-out", env = "IPAMCHECK_OUT")]
    out: PathBuf,
    #[command(flatten)]
    options: RigOptions,
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let numbers = text.split_once('/').and_then(|(index, of)| index.parse().ok().zip(of.parse().ok()));
    let shard = numbers.map(|(index, of)| Shard { index, of }).filter(|it| (1..=it.of).contains(&it.index));
    shard.ok_or("write it as K/N, with K from 1 to N, such as 2/4")
}

impl Run {
    pub async fn execute(self) -> Result<Status> {
        let began = Instant::now();
        let target = self.options.load_target()?;
        let known_failures = KnownFailures::load(self.known_failures.as_deref())?;
        let choices = self.filters.choose(&self.paths, Some(&target.claims_on(self.options.cluster.backend)))?;

        let (mut to_run, mut outcomes, mut dealt) = (Vec::new(), Vec::new(), 0);
        for (scenario, chosen) in &choices {
            let is_ours = self.shard.is_none_or(|shard| dealt % shard.of + 1 == shard.index);
            dealt += usize::from(*chosen);
            let reason = match (chosen, is_ours) {
                (true, true) => {
                    to_run.push(scenario.clone());
                    continue;
                }
                (true, false) => IN_ANOTHER_SHARD,
                (false, _) => "not selected",
            };
            outcomes.push(Outcome::not_run(scenario, &target, Verdict::Skipped, reason.into()));
        }
        if to_run.is_empty() {
            return Err(Error::usage("this shard has no scenario").help(format!("use at most {dealt} shards")));
        }

        let progress = Progress::new(Some(to_run.len()));
        let mut rig = self.options.rig(target, self.out.clone(), progress.notify())?;
        rig.clusters_to_keep = Arc::new(if self.keep { MOST_CLUSTERS_KEPT } else { 0 }.into());
        rig.known_failures = known_failures;
        let rig = Arc::new(rig);
        prepare_out(&self.out)?;
        let typed = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let command = command_line(self.options.cluster.complete(typed.collect()).into_iter());
        let mut report = Report::begin(&rig, command, self.strict, self.shard);

        let listener = |happening: Happening<'_>| match happening {
            Happening::Step(scenario, step) => progress.working(scenario.name(), step),
            Happening::Finished(outcome) => progress.finished(&outcome.name, Some(&outcome.headline())),
        };
        let jobs = self.jobs.map_or_else(default_jobs, usize::from);
        let (ran, error) = run_suite(&rig, &to_run, jobs, &listener).await;
        drop(progress);

        for (mut outcome, scenario) in ran.into_iter().zip(&to_run) {
            outcome.repeat = Some(self.repeat(&scenario.file, &outcome)).filter(|_| outcome.folder.is_some());
            outcomes.push(outcome);
        }
        outcomes.sort_by_cached_key(|outcome| choices.iter().position(|(scenario, _)| scenario.name == outcome.name));
        report.seconds = began.elapsed().as_millis() as f64 / 1000.0;
        report.interrupted = rig.interrupt.is_cancelled();
        report.error = error.as_ref().map(|error| rig.target.redact(&error.to_string()));
        report.conclude(outcomes);
        say(report.summary());
        report.write(&self.out)?;
        say(format_args!("report: {}", self.out.join(REPORT_FILE).display()));

        match (report.status(), error) {
            (Status::Undecided, Some(error)) => Err(error),
            (Status::Usage, _) => Err(Error::usage("nothing ran: every selected scenario is unsupported")
                .help("check the target's `families` and `features` against the reasons above")),
            (status, error) => {
                error.inspect(|error| eprintln!("the run was cut short: {error}"));
                Ok(status)
            }
        }
    }

    fn repeat(&self, file: &str, outcome: &Outcome) -> String {
        let file = (!self.paths.is_empty()).then(|| file.to_owned());
        let scenario = ["--scenario".into(), outcome.name.clone()];
        let strict = outcome.extended.then(|| "--strict".into());
        command_line(["run".into()].into_iter().chain(file).chain(self.options.words()).chain(scenario).chain(strict))
    }
}

/// A command to paste into a shell, and to publish: it holds no credential that `--set` gave.
pub(super) fn command_line(words: impl Iterator<Item = String>) -> String {
    let public = words.map(|word| match word.strip_prefix("--set=").unwrap_or(&word).split_once('=') {
        Some((name, value)) if is_secret(name) => format!("{}[{name}]", &word[..word.len() - value.len()]),
        _ => word,
    });
    public.fold("ipamcheck".into(), |line, word| format!("{line} {}", quoted(word)))
}
