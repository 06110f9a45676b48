//! `ipamcheck explore`

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::options::TargetOptions;
use super::progress::Progress;
use super::run::{command_line, conclude};
use super::say;
use crate::explore::{Finding, News, Scope, Settings, StepGroup, Tally, explore};
use crate::model::duration::Period;
use crate::model::error::{Error, Result};
use crate::report::{OutFolder, Outcome, Status};

const DEFAULT_RUNS: u64 = 100;
/// A line is printed after this many runs, for those who see no progress bar.
const RUNS_PER_LINE: u64 = 25;

#[derive(Args)]
pub(super) struct Explore {
    /// The seed for generating scenarios [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many scenarios to generate [default: 100, or no limit with --for]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    runs: Option<u64>,
    /// Stop generating after this long; failures are still shrunk and confirmed
    #[arg(long = "for", value_name = "DURATION")]
    during: Option<Period>,
    /// Use only these kinds of step [default: all that the target supports]
    #[arg(long, value_name = "KIND,...", value_delimiter = ',')]
    steps: Vec<StepGroup>,
    /// Check SHOULD requirements too
    #[arg(long)]
    strict: bool,
    /// Scenarios to run at a time, each on a control plane of its own [default: six for each core, up to 12, as memory allows]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    jobs: Option<u8>,
    /// Where findings go, as found/*.yaml, with their histories and logs
    #[arg(long, value_name = "DIR", default_value = "ipamcheck-out", env = "IPAMCHECK_OUT")]
    out: PathBuf,
    #[command(flatten)]
    options: TargetOptions,
}

impl Explore {
    pub async fn execute(self) -> Result<Status> {
        let began = Instant::now();
        let runs = self.runs.or(self.during.is_none().then_some(DEFAULT_RUNS));
        let _out = OutFolder::lock(&self.out)?;
        let target = self.options.load_target()?;
        let progress = Progress::new(runs.and_then(|runs| runs.try_into().ok()));
        let mut config = self.options.config(target, self.out.clone(), progress.notify())?;
        config.set_jobs(self.jobs.map(usize::from));
        let settings = Settings {
            scope: Scope::of(&config, &self.steps, self.strict)?,
            seed: self.seed.unwrap_or_else(|| rand::random::<u32>().into()),
            runs,
            deadline: self.during.map(|period| began + period.0),
        };
        let kinds = settings.scope.kinds().map(|kind| kind.to_string()).collect::<Vec<_>>().join(",");
        (config.notify)(&format!("exploring {} with --seed {} --steps {kinds}", config.target.name(), settings.seed));

        let done = Cell::new(0_u64);
        let listener = |news: News<'_>| match news {
            News::Working(run, doing) => progress.working(&format!("run {run}"), doing),
            News::Finished(run, finding) => {
                done.set(done.get() + 1);
                let milestone = || format!("{} runs in {} s", done.get(), began.elapsed().as_secs());
                let line = finding.map(headline).or(done.get().is_multiple_of(RUNS_PER_LINE).then(milestone));
                progress.finished(&format!("run {run}"), line.as_deref());
            }
        };
        let (tally, error) = explore(&config, &settings, &listener).await;
        drop(progress);

        tally.findings.iter().for_each(|finding| say(format_args!("\n{}", self.explain(finding))));
        say(format_args!("\nseed {}: {} in {} s", settings.seed, summary(&tally), began.elapsed().as_secs()));
        let status = match () {
            () if config.interrupt.is_cancelled() => Status::Interrupted,
            () if tally.findings.iter().any(|finding| finding.doubt.is_none()) => Status::Failed,
            () if error.is_some() || !tally.findings.is_empty() => Status::Undecided,
            () if done.get() == 0 => return Err(Error::usage("nothing ran").help("give --for more time")),
            () => Status::Success,
        };
        conclude("exploration", status, error)
    }

    fn explain(&self, finding: &Finding) -> Outcome {
        let words = ["run".into(), finding.file.display().to_string()].into_iter().chain(self.options.words());
        Outcome { repeat: Some(command_line(words)), ..finding.outcome.clone() }
    }
}

fn headline(Finding { file, steps, doubt, .. }: &Finding) -> String {
    match doubt {
        None => format!("found {} ({steps} steps)", file.display()),
        Some(doubt) => format!("unconfirmed {} ({doubt})", file.display()),
    }
}

fn summary(tally: &Tally) -> String {
    let found = tally.findings.iter().filter(|finding| finding.doubt.is_none()).count();
    let others = [
        (tally.repeats, "repeated a finding"),
        (tally.findings.len() - found, "unconfirmed"),
        (tally.passed, "passed"),
    ];
    let others = others.into_iter().filter(|(count, _)| *count > 0);
    others.fold(format!("{found} found"), |text, (count, what)| format!("{text}, {count} {what}"))
}
