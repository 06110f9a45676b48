//! `ipamcheck bench`

use std::fmt::Display;
use std::path::PathBuf;

use clap::{Args, value_parser};
use serde::Serialize;

use super::options::{TargetOptions, key_and_value};
use super::progress::Progress;
use super::run::{command_line, typed_words};
use super::{say, tell};
use crate::bench::{Benchmark, CheckerSpeed, Contender, Workload, run_trial};
use crate::checker::Verdict;
use crate::host::files::write_atomically;
use crate::model::error::{Context, Result};
use crate::report::{OutFolder, Status};

const BENCHMARK_FILE: &str = "bench.json";

#[derive(Args)]
pub(super) struct Bench {
    #[command(flatten)]
    workload: Workload,
    /// Another target to measure in the same run, with its variables; repeatable
    #[arg(long, value_name = "NAME|FILE[,KEY=VALUE]...", value_parser = other_target)]
    versus: Vec<OtherTarget>,
    /// Skip the baseline, in which the harness writes the blocks itself
    #[arg(long)]
    no_baseline: bool,
    /// Measure the checker instead of a target, on a history of this many events [default: 1000000]
    #[arg(long, value_name = "EVENTS", num_args = 0..=1, default_missing_value = "1000000")]
    #[arg(value_parser = value_parser!(u32).range(1..=20_000_000))]
    #[arg(conflicts_with_all = ["target", "nodes", "pools", "realistic", "restarted", "freed", "samples", "versus"])]
    checker: Option<u32>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Where bench.json, the histories and the logs go
    #[arg(long, value_name = "DIR", default_value = "ipamcheck-out", env = "IPAMCHECK_OUT")]
    out: PathBuf,
    #[command(flatten)]
    options: TargetOptions,
}

#[derive(Clone)]
struct OtherTarget {
    target: String,
    settings: Vec<(String, String)>,
}

fn other_target(text: &str) -> Result<OtherTarget, &'static str> {
    let mut parts = text.split(',');
    let target = parts.next().unwrap_or_default().to_owned();
    Ok(OtherTarget { target, settings: parts.map(key_and_value).collect::<Result<_, _>>()? })
}

impl Bench {
    pub async fn execute(self) -> Result<Status> {
        if cfg!(debug_assertions) {
            tell("warning: this is a debug build; for figures that mean something, build with --release");
        }
        if let Some(events) = self.checker {
            self.print(&CheckerSpeed::measure(events as usize)?)?;
            return Ok(Status::Success);
        }
        // Its histories would replace those of a run.
        let _out = OutFolder::claim(&self.out)?;
        let progress = Progress::new(Some(usize::from(!self.no_baseline) + 1 + self.versus.len()));
        let contenders = self.contenders(&progress)?;
        let interrupt = contenders[0].config.interrupt.clone();
        let command = command_line(typed_words());
        let mut benchmark = Benchmark::begin(command, contenders[0].config.spec.backend, self.workload);
        // Replace any older file now, and fail early if the directory is not writable.
        self.save(&benchmark)?;
        for (contender, number) in contenders.into_iter().zip(1..).take_while(|_| !interrupt.is_cancelled()) {
            let name = contender.name.clone();
            benchmark.add(run_trial(contender, number, self.workload, |phase| progress.working(&name, phase)).await?);
            progress.finished(&name, None);
            self.save(&benchmark)?;
        }
        drop(progress);
        self.print(&benchmark)?;
        Ok(match () {
            () if interrupt.is_cancelled() => Status::Interrupted,
            () if benchmark.has(Verdict::Failed) => Status::Failed,
            () if benchmark.has(Verdict::Inconclusive) => Status::Undecided,
            () => Status::Success,
        })
    }

    /// The baseline, `--target`, and then each `--versus`. All are checked before any is run.
    fn contenders(&self, progress: &Progress) -> Result<Vec<Contender>> {
        let baseline = (!self.no_baseline).then(|| (self.options.clone(), true));
        let others = (self.versus.iter().cloned()).map(|OtherTarget { target, settings }| {
            (TargetOptions { target, settings, ..self.options.clone() }, false)
        });
        let contender = |(options, baseline): (TargetOptions, bool)| {
            let target = options.load_target()?;
            let layout = self.workload.layout(&target.file)?;
            // A path would make the column too wide.
            let shown = options.settings.iter().filter(|(_, value)| !value.contains('/'));
            let name = shown.fold(target.name().to_owned(), |name, (key, value)| format!("{name},{key}={value}"));
            let config = options.config(target, self.out.clone(), progress.notify())?;
            Ok(Contender { name: if baseline { "direct writes".into() } else { name }, config, layout, baseline })
        };
        baseline.into_iter().chain([(self.options.clone(), false)]).chain(others).map(contender).collect()
    }

    fn save(&self, benchmark: &Benchmark) -> Result<()> {
        write_atomically(&self.out.join(BENCHMARK_FILE), |file| {
            serde_json::to_writer_pretty(&mut *file, benchmark)?;
            writeln!(file)
        })
    }

    fn print(&self, result: &(impl Display + Serialize)) -> Result<()> {
        say(if self.json { serde_json::to_string_pretty(result).cannot("write JSON")? } else { result.to_string() });
        Ok(())
    }
}
