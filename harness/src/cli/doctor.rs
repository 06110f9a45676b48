//! `ipamcheck doctor` and `ipamcheck clean`

use std::sync::Arc;

use console::style;

use super::options::ClusterOptions;
use super::{say, tell};
use crate::cluster::doctor::{Finding, Health, examine};
use crate::cluster::leftovers;
use crate::host::binaries::Notify;
use crate::model::error::Result;
use crate::report::{Status, printable};

pub(super) async fn doctor(cluster: &ClusterOptions) -> Result<Status> {
    let notify: Notify = Arc::new(|line| tell(line));
    let mut spec = cluster.spec();
    spec.settle_version(None);
    let mut status = Status::Success;
    examine(&spec, &notify, |Finding { health, subject, text }| {
        let mark = match health {
            Health::Good => style("ok").green(),
            Health::Warning => style("warning").yellow(),
            Health::Broken => {
                status = Status::Undecided;
                style("broken").red()
            }
        };
        say(format_args!("{mark:8} {subject}: {}", printable(&text).replace('\n', "\n       ")));
    })
    .await?;
    Ok(status)
}

pub(super) async fn clean(existing: &super::existing::ExistingOptions) -> Result<Status> {
    existing.clean().await?;
    let found = leftovers::find()?;
    if found.is_empty() {
        say("nothing is left over on this machine");
    }
    let mut status = Status::Success;
    for leftover in found {
        match leftover.remove().await {
            Ok(()) => say(format_args!("removed {}: {}", leftover.what, leftover.dir.display())),
            Err(error) => {
                tell(format_args!("cannot remove {}: {error}", leftover.what));
                status = Status::Undecided;
            }
        }
    }
    Ok(status)
}
