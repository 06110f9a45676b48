//! The command line. It is no part of the library's API.

mod audit;
mod bench;
mod debugging;
mod doctor;
mod existing;
mod explore;
mod fetch;
mod init;
mod init_chart;
mod known_failures;
mod list;
mod merge;
mod options;
mod output;
mod progress;
mod replay;
mod run;
mod schema;
mod selection;
mod signals;
mod upgrade;
mod validate;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::output::{say, tell};
use crate::host::machine::explain_full_tmpdir;
use crate::library::harness::block_on;
use crate::model::error::{Error, ErrorKind, Result};
use crate::report::{Changes, Status, Stored, bug_report};
use crate::runner::stop_idle_clusters;

/// The first argument that makes the binary act as the reference controller.
pub const CONTROLLER_SUBCOMMAND: &str = "clustercidr-controller";

const EXIT_CODES: &str = "\
Exit codes:
  0    something ran and nothing failed
  1    the target failed, or audit found a violation
  2    bad usage or a bad file, or nothing was selected
  3    nothing failed, but the environment broke or a verdict is inconclusive
  130  interrupted; the report so far is written";

/// Checks that a Kubernetes pod CIDR allocator never gives two nodes the same addresses.
#[derive(Parser)]
#[command(name = "ipamcheck", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run scenarios against an allocator, on real control planes
    Run(Box<run::Run>),
    /// Run random scenarios, and shrink each failure to a scenario file
    Explore(explore::Explore),
    /// List the built-in scenarios, profiles, requirements or targets
    List(list::List),
    /// Check scenario, target and known-failures files without running them
    Validate(validate::Validate),
    /// Measure allocators: throughput, latency, CPU time, memory and requests
    Bench(bench::Bench),
    /// Explain what is wrong with the addresses of a live or saved cluster; it changes nothing
    Audit(audit::Audit),
    /// Check saved histories again, without a cluster
    Replay(replay::Replay),
    /// Show what broke and what was fixed between two runs; exit code 1 on a regression
    Compare {
        /// The --out folder of the earlier run, or its report.json
        before: PathBuf,
        /// The same for the later run
        after: PathBuf,
        /// Print Markdown, as for a job summary
        #[arg(long)]
        markdown: bool,
    },
    /// Print one failure of a run as Markdown, for the allocator's maintainers
    ReportBug {
        /// The --out folder of a run
        run: PathBuf,
        /// A scenario that failed in it
        scenario: String,
        /// The version or commit of the allocator that was run [default: the run's --target-version]
        #[arg(long, value_name = "VERSION")]
        target_version: Option<String>,
    },
    /// Merge the shards of a run, or compare several runs side by side
    Merge(merge::Merge),
    /// Check that this machine can run clusters, and fetch what they need
    Doctor(options::ClusterOptions),
    /// Remove kept clusters, and leftovers of killed runs
    Clean(existing::ExistingOptions),
    /// Find or fetch Kubernetes programs, and print where they are
    Fetch(fetch::Fetch),
    /// Write a commented target file to start from
    Init(init::Init),
    /// Print the JSON Schema of ipamcheck's files, for an editor
    Schema {
        /// The kind of file [default: any, told apart by its `kind`]
        kind: Option<schema::FileKind>,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let result = match Cli::try_parse_from(audit::as_plugin(std::env::args_os().collect())) {
        Ok(cli) => cli.command.execute(),
        Err(error) if error.use_stderr() => {
            tell(error.render().to_string().trim_end());
            Ok(Status::Usage)
        }
        Err(help) => {
            output::note(help.print());
            Ok(Status::Success)
        }
    };
    stop_idle_clusters();
    let status = result.unwrap_or_else(print_error);
    let lost = output::finish().err().map(print_error);
    ExitCode::from(lost.filter(|_| status == Status::Success).unwrap_or(status) as u8)
}

fn print_error(error: Error) -> Status {
    tell(format_args!("error: {}", explain_full_tmpdir(error.clone())));
    match error.kind() {
        ErrorKind::Usage => Status::Usage,
        ErrorKind::Environment => Status::Undecided,
    }
}

/// Ends a command whose whole result is this text.
fn print(text: String, status: Status) -> Result<Status> {
    say(text.trim_end());
    Ok(status)
}

impl Command {
    fn execute(self) -> Result<Status> {
        match self {
            Self::Run(run) => block_on(|| run.execute()),
            Self::Bench(bench) => block_on(|| bench.execute()),
            Self::Explore(explore) => block_on(|| explore.execute()),
            Self::List(list) => list.execute(),
            Self::Validate(validate) => validate.execute(),
            Self::Audit(audit) => audit.execute(),
            Self::Replay(replay) => replay.execute(),
            Self::Compare { before, after, markdown } => {
                let (before, after) = (Stored::read(&before)?, Stored::read(&after)?);
                let changes = Changes::between(&before.report, &after.report);
                print(if markdown { changes.markdown()? } else { changes.text() }, changes.status())
            }
            Self::ReportBug { run, scenario, target_version } => {
                print(bug_report(&Stored::read(&run)?, &scenario, target_version.as_deref())?, Status::Success)
            }
            Self::Merge(merge) => merge.execute(),
            Self::Doctor(cluster) => block_on(|| doctor::doctor(&cluster)),
            Self::Clean(existing) => block_on(|| doctor::clean(&existing)),
            Self::Fetch(fetch) => block_on(|| fetch.execute()),
            Self::Init(init) => block_on(|| init.execute()),
            Self::Schema { kind } => print(format!("{:#}", schema::of(kind)), Status::Success),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "ipamcheck", &mut script);
                print(String::from_utf8_lossy(&script).into(), Status::Success)
            }
        }
    }
}
