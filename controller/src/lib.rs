//! Allocates Kubernetes node pod CIDRs from ClusterCIDR objects (KEP-2593).
//!
//! The library lets another program embed the controller. It exposes only the command line.

mod allocator;
mod api;
mod cli;
mod crd;
mod endpoints;
mod error;
mod guard;
mod metrics;
mod protocol;
mod replica;
mod run;
#[cfg(test)]
mod simulation;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use crate::cli::Command;
use crate::error::Error;

/// Runs the command line `args`, whose first item is the program's name.
///
/// It builds its own runtime, and handles SIGTERM and SIGINT, so call it from `main`, outside any runtime. The result
/// is 0 after a clean stop, 2 for bad usage and 1 for any other failure.
pub fn main(args: impl IntoIterator<Item = OsString>) -> ExitCode {
    let result = match Command::try_parse_from(args) {
        Ok(Command::Run(flags)) => run::run(&flags),
        Ok(Command::Crd) => print_crd(),
        Err(usage) => {
            _ = usage.print();
            return ExitCode::from(if usage.use_stderr() { 2 } else { 0 });
        }
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            error.exit_code()
        }
    }
}

fn print_crd() -> Result<(), Error> {
    let yaml = serde_yaml::to_string(&crd::definition()).map_err(std::io::Error::other);
    yaml.and_then(|yaml| std::io::stdout().write_all(yaml.as_bytes())).map_err(Error::Print)
}
