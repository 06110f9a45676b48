//! What the controller promises its operators beyond the conformance suite, on real control planes.
//!
//! `CLUSTERCIDR_CONTROLLER` names another build to test. Many tests outwait one of the controller's timers, so far more
//! run at once than there are cores.

#![cfg(test)]

mod admission_policy;
mod chart;
mod choices;
#[path = "../common/mod.rs"]
mod common;
mod connections;
mod crd;
mod hostile_nodes;
mod leadership;
mod migration;
mod pool_troubles;
mod proxies;
mod stale_views;
mod stalls;
mod support;
mod taken_addresses;
mod upgrade;

use std::process::ExitCode;

use libtest_mimic::Arguments;

/// Each takes about 400 MiB, for its control plane.
const TESTS_AT_ONCE: usize = 12;

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(TESTS_AT_ONCE);
    // Those that wait longest come first.
    let topics = [
        choices::trials,
        leadership::trials,
        taken_addresses::trials,
        stalls::trials,
        connections::trials,
        stale_views::trials,
        pool_troubles::trials,
        migration::trials,
        hostile_nodes::trials,
        upgrade::trials,
        proxies::trials,
        chart::trials,
        admission_policy::trials,
        crd::trials,
    ];
    let mut trials = Vec::from_iter(topics.iter().flat_map(|trials| trials()));
    if !cfg!(target_os = "linux") {
        eprintln!("NOT RUN: the controller's tests start bare control planes, which need Linux");
        trials = trials.into_iter().map(|trial| trial.with_ignored_flag(true)).collect();
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    support::Cluster::stop_idle();
    conclusion.exit_code()
}
