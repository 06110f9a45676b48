//! `ipamcheck run`

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use clap::Args;

use super::debugging::Debugging;
use super::existing::ExistingOptions;
use super::known_failures::KnownFailureOptions;
use super::options::TargetOptions;
use super::progress::Progress;
use super::selection::{Choice, Filters, keep_chosen_profiles};
use super::signals::interrupt_on_signal;
use super::upgrade::UpgradeOptions;
use super::{say, tell};
use crate::checker::Verdict;
use crate::cluster::ClusterSpec;
use crate::host::process::quoted;
use crate::model::error::{Error, Result};
use crate::report::{
    AFTER_A_FAILURE, CASE_FILE, IN_ANOTHER_SHARD, OutFolder, Outcome, REPORT_FILE, Report, Shard, Status, Tries,
};
use crate::runner::RunConfig;
use crate::spec::scenario::fitting::{WITHOUT_FILL, why_unfit, without_fill};
use crate::spec::scenario::{Scenario, suite};
use crate::spec::target::{Target, is_secret};
use crate::suite::{RunEvent, run_suite};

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
    /// Sweep with triples of faults, and more long holds
    #[arg(long, env = "IPAMCHECK_DEEP")]
    deep: bool,
    /// Sweep only N cases of each story; a profile that has stories is then partial at best
    #[arg(long, value_name = "N", env = "IPAMCHECK_SAMPLE")]
    sample: Option<NonZeroUsize>,
    /// The version or commit of the allocator, for the reports
    #[arg(long, value_name = "TEXT")]
    target_version: Option<String>,
    /// Scenarios to run at a time, each on a control plane of its own [default: six for each core, up to 12, as memory allows; on kind two, up to 8]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    jobs: Option<u8>,
    /// Start no more scenarios after the first failure that counts
    #[arg(long)]
    fail_fast: bool,
    /// Run each scenario N times; it passes only if it always does
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    repeat: u16,
    /// Run only what failed or was inconclusive when it last ran into the --out folder
    #[arg(long, conflicts_with = "shard")]
    rerun_failed: bool,
    /// Leave the clusters of the first three failed scenarios running
    #[arg(long, conflicts_with = "kubeconfig")]
    keep: bool,
    /// Where the reports, histories and logs go; with --debug, ipamcheck-debug
    #[arg(long, value_name = "DIR", default_value = "ipamcheck-out", env = "IPAMCHECK_OUT")]
    #[arg(default_value_if("debug", "true", "ipamcheck-debug"))]
    out: PathBuf,
    #[command(flatten)]
    options: TargetOptions,
    #[command(flatten)]
    debugging: Debugging,
    #[command(flatten)]
    existing: ExistingOptions,
    /// Nothing depends on the cluster, so scenarios may fill its pools
    #[arg(long, requires = "kubeconfig", help_heading = "An existing cluster")]
    disposable: bool,
    #[command(flatten)]
    known: KnownFailureOptions,
    #[command(flatten)]
    upgrade: UpgradeOptions,
}

fn shard(text: &str) -> Result<Shard, &'static str> {
    let numbers = text.split_once('/').and_then(|(index, of)| index.parse().ok().zip(of.parse().ok()));
    let shard = numbers.map(|(index, of)| Shard { index, of }).filter(|it| (1..=it.of).contains(&it.index));
    shard.ok_or("write it as K/N, with K from 1 to N, such as 2/4")
}

impl Run {
    pub async fn execute(self) -> Result<Status> {
        let began = Instant::now();
        // First of all, so that no failure below leaves the last report standing.
        let out = OutFolder::claim(&self.out)?;
        let target = self.options.load_target()?;
        let known_failures = self.known.load()?;
        // What failed may be in a profile that the target does not claim.
        let claims = (!self.rerun_failed).then(|| target.claims_on(self.options.cluster.backend));
        let mut choices = self.filters.choose(&self.paths, claims.as_deref())?;
        if self.known.known_failures.is_some() {
            known_failures.check_names(&suite::load(&self.paths)?)?;
        }
        let spec = self.cluster()?;
        if spec.existing.as_ref().is_some_and(|it| !it.disposable) {
            choices = with_parts_that_fit(choices, &target);
        }
        if self.rerun_failed {
            self.keep_failed(&mut choices, &out.to_rerun(target.name()))?;
        }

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
            outcomes.push(Outcome::skipped(scenario, &target, reason));
        }
        if to_run.is_empty() {
            return Err(Error::usage("this shard has no scenario").help(format!("use at most {dealt} shards")));
        }

        if !self.debugging.debug {
            target.check_program()?;
        }
        let mut config = self.options.config_on(spec, target, self.out.clone(), Arc::new(|line| tell(line)))?;
        self.upgrade.apply(&self.options, &mut config)?;
        let supported: Vec<_> = to_run.iter().filter(|it| config.why_unsupported(it).is_none()).collect();
        self.debugging.apply(&mut config, &supported, self.options.patience.map(|it| it.0))?;
        if let Some(cluster) = config.spec.existing.as_ref().filter(|_| !supported.is_empty()) {
            self.existing.confirm_run(cluster, supported.len()).await?;
        }
        interrupt_on_signal(config.interrupt.clone())?;
        let progress = Progress::new(Some(to_run.len() * usize::from(self.repeat)));
        if config.pauses.any() {
            progress.hide();
        }
        config.notify = progress.notify();
        config.clusters_to_keep = Arc::new(if self.keep { MOST_CLUSTERS_KEPT } else { 0 }.into());
        config.known_failures = known_failures;
        (config.is_deep, config.stops_at_failure) = (self.deep, self.fail_fast);
        config.sample = self.sample.map(usize::from);
        config.set_jobs(if config.pauses.any() { Some(1) } else { self.jobs.map(usize::from) });
        let config = Arc::new(config);
        out.begin()?;
        let command = command_line(self.options.cluster.complete(typed_words()));
        let mut report = Report::begin(&config.target, config.spec.backend, command, self.strict, self.shard);
        report.target.version = self.target_version.clone().filter(|it| !it.trim().is_empty());
        report.upgrade = Some(public_words(self.upgrade.words())).filter(|it| !it.is_empty());
        let settings = report.settings.insert(self.options.shared_by_shards(self.known.known_failures.as_deref()));
        settings.extend(self.deep.then(|| ("--deep".into(), String::new())));
        settings.extend(self.sample.map(|count| ("--sample".into(), count.to_string())));

        let (ran, error) = self.rounds(&config, &to_run, &report, &progress).await;
        drop(progress);

        for (mut outcome, scenario) in ran.into_iter().zip(&to_run) {
            let file = (!self.paths.is_empty()).then(|| scenario.file.clone());
            outcome.repeat = outcome.was_played().then(|| self.command_for(file, &outcome));
            for finding in &mut outcome.findings {
                let file = finding.folder.as_ref().map(|it| self.out.join(it).join(CASE_FILE)).filter(|it| it.exists());
                let own = file.map(|it| self.command_for(Some(it.display().to_string()), finding));
                finding.repeat = own.or(outcome.repeat.clone());
            }
            outcomes.push(outcome);
        }
        outcomes.sort_by_cached_key(|outcome| choices.iter().position(|(scenario, _)| scenario.name == outcome.name));
        report.seconds = began.elapsed().as_millis() as f64 / 1000.0;
        report.interrupted = config.interrupt.is_cancelled();
        report.error = error.as_ref().map(|error| config.target.redact(&error.to_string()));
        report.conclude(outcomes);
        self.known.settle(&config.known_failures, &mut report);
        say(report.summary());
        out.finish(&report)?;
        say(format_args!("report: {}", self.out.join(REPORT_FILE).display()));
        self.known.write(&report)?;
        if report.status() == Status::Failed && !self.debugging.debug && self.known.write_known_failures.is_none() {
            self.say_what_next(&report, &config.target);
        }

        if report.status() == Status::Usage {
            return Err(Error::usage("nothing ran: every selected scenario is unsupported")
                .help("see the reasons above, and check the target's `families` and `features`"));
        }
        conclude("run", report.status(), error)
    }

    fn say_what_next(&self, report: &Report, target: &Target) {
        let file = quoted(self.known.known_failures.as_deref().unwrap_or("known-failures.yaml".as_ref()));
        let update = format!("ipamcheck replay {} --write-known-failures {file}", quoted(&self.out));
        if !report.scenarios.iter().any(|it| it.verdict == Verdict::Failed && report.bears_on_status(it)) {
            return say(format_args!("next:   drop the mended entries with `{update}`"));
        }
        let debug = if target.file.command.is_empty() { "--pause-on-failure" } else { "--debug" };
        let page = self.out.join("report.html");
        say(format_args!("next:   open {}, add {debug} to a `repeat` line, or use --rerun-failed", page.display()));
        say(format_args!("        to accept these failures: {update}"));
    }

    fn cluster(&self) -> Result<ClusterSpec> {
        let spec = ClusterSpec { existing: self.existing.cluster(self.disposable)?, ..self.options.cluster.spec() };
        if spec.existing.is_some() && !spec.abilities().is_borrowed {
            return Err(Error::usage("--kubeconfig is for the existing back end").help("pass --backend existing"));
        }
        Ok(spec)
    }

    fn keep_failed(&self, choices: &mut Vec<Choice>, failed: &BTreeSet<String>) -> Result<()> {
        choices.iter_mut().for_each(|(scenario, chosen)| *chosen &= failed.contains(&scenario.name));
        keep_chosen_profiles(choices);
        if !choices.is_empty() {
            return Ok(());
        }
        let message = format!("nothing to run again: {} knows of no failure in this selection", self.out.display());
        Err(Error::usage(message)
            .help("give the --target, --out and files of the run that failed, or leave --rerun-failed off"))
    }

    /// Runs the scenarios as often as --repeat says, and gives an outcome for each.
    async fn rounds(
        &self,
        config: &Arc<RunConfig>,
        scenarios: &[Scenario],
        report: &Report,
        progress: &Progress,
    ) -> (Vec<Outcome>, Option<Error>) {
        let stopped = AtomicBool::new(false);
        let listener = |event: RunEvent<'_>| match event {
            RunEvent::Step(_, step) if config.pauses.any() => tell(format_args!("> {step}")),
            RunEvent::Step(scenario, step) => progress.working(scenario.name(), step),
            RunEvent::Finished(outcome) => {
                let counts = outcome.verdict == Verdict::Failed && report.bears_on_status(outcome);
                stopped.fetch_or(self.fail_fast && counts, Relaxed);
                progress.finished(&outcome.name, Some(&outcome.headline()));
            }
        };
        let why_skip = || stopped.load(Relaxed).then_some(AFTER_A_FAILURE);
        if self.repeat == 1 {
            return run_suite(config, scenarios, &listener, &why_skip).await;
        }
        let (mut tries, mut error) = (vec![Vec::new(); scenarios.len()], None);
        for round in 1..=self.repeat {
            let outcomes;
            (outcomes, error) = run_suite(config, scenarios, &listener, &why_skip).await;
            for (tries, mut outcome) in tries.iter_mut().zip(outcomes) {
                error = error.or(Tries::set_aside(&mut outcome, round).err());
                tries.push(outcome);
            }
            if error.is_some() || config.interrupt.is_cancelled() || stopped.load(Relaxed) {
                break;
            }
        }
        (tries.into_iter().filter_map(Tries::sum_up).collect(), error)
    }

    fn command_for(&self, file: Option<String>, outcome: &Outcome) -> String {
        let mut words = vec!["run".to_owned()];
        words.extend(file);
        words.extend([self.options.words(), self.existing.words(), self.upgrade.words()].concat());
        words.extend(self.disposable.then(|| "--disposable".into()));
        match outcome.found_in {
            // A run clears its folder first, and the case's file is in this one.
            Some(_) => words.extend(["--out".into(), self.out.join("again").display().to_string()]),
            None => words.extend(["--scenario".into(), outcome.name.trim_end_matches(WITHOUT_FILL).into()]),
        }
        words.extend((self.deep && outcome.sweep.is_some()).then(|| "--deep".into()));
        words.extend(self.sample.filter(|_| outcome.sweep.is_some()).map(|count| format!("--sample={count}")));
        words.extend(outcome.extended.then(|| "--strict".into()));
        command_line(words)
    }
}

/// Adds, after each scenario that would fill an existing cluster's pool, the part of it that does not.
fn with_parts_that_fit(choices: Vec<Choice>, target: &Target) -> Vec<Choice> {
    let fits = |part: &Scenario| !target.is_exempt_from(part) && why_unfit(part, &target.file.pools, false).is_none();
    let with_part = |(scenario, chosen): Choice| {
        let part = without_fill(&scenario).filter(fits);
        [Some(scenario), part].into_iter().flatten().map(move |it| (it, chosen))
    };
    choices.into_iter().flat_map(with_part).collect()
}

/// The error that cut a command short is its result, unless a failure or an interrupt matters more.
pub(super) fn conclude(what: &str, status: Status, error: Option<Error>) -> Result<Status> {
    match error {
        Some(error) if status == Status::Undecided => return Err(error),
        Some(error) => tell(format_args!("the {what} was cut short: {error}")),
        None => {}
    }
    Ok(status)
}

pub(super) fn typed_words() -> Vec<String> {
    std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect()
}

/// A command to paste into a shell, and to publish: it holds no credential that `--set` gave.
pub(super) fn command_line(words: impl IntoIterator<Item = String>) -> String {
    format!("ipamcheck {}", public_words(words))
}

fn public_words(words: impl IntoIterator<Item = String>) -> String {
    let public = words.into_iter().map(|word| {
        let setting = word.split_once('=').filter(|_| word.starts_with("--")).map_or(&*word, |(_, value)| value);
        match setting.split_once('=') {
            Some((name, value)) if is_secret(name) => quoted(format!("{}[{name}]", &word[..word.len() - value.len()])),
            _ => quoted(&word),
        }
    });
    Vec::from_iter(public).join(" ")
}
