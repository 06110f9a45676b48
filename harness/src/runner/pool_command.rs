//! Runs the vendor's own tool for pools.

use std::slice::from_ref;

use super::launcher::{Home, write_files};
use super::{Played, ScenarioRun};
use crate::host::logs;
use crate::model::duration::Period;
use crate::model::error::{Context, Error};
use crate::model::pool::Pool;
use crate::spec::target::{PoolCommand, Setting};

pub(super) const POOL_COMMAND_LOG: &str = "pool-command.log";

impl ScenarioRun {
    /// Tells why it refused, if it did. It acts for an operator, so it is an administrator and meets no fault.
    pub(super) async fn run_pool_command(
        &self,
        tool: &PoolCommand,
        words: &[String],
        pool: &Pool,
    ) -> Played<Option<String>> {
        let (config, scratch) = (&*self.config, self.scratch.path());
        let (dir, log) = (&scratch.join("pool-command"), &scratch.join(POOL_COMMAND_LOG));
        let kubeconfig = &scratch.join("pool-command.kubeconfig");
        // A container's is made readable by anyone, which the cluster's own must not be.
        std::fs::copy(&self.prepared.cluster.access.kubeconfig, kubeconfig).cannot("copy the kubeconfig")?;
        let launch =
            config.target.pool_launch(tool, words, &Setting { kubeconfig, dir, ..Setting::sample(from_ref(pool)) })?;
        write_files(&launch, dir)?;
        let earlier_lines = logs::read(log).lines().count();
        let process = config.launcher.start(&launch, Home { config, dir, kubeconfig, log, pod: None }).await?;
        let exit = self.clock.within(self.recorder.now(), config.patience, process.exited()).await?.transpose()?;
        let output = logs::read(log);
        let lines = Vec::from_iter(output.lines().skip(earlier_lines).filter(|line| !line.trim().is_empty()));
        let refusal = lines.iter().find(|line| tool.refusals.iter().any(|it| line.contains(it)));
        let said = console::truncate_str(refusal.or(lines.last()).unwrap_or(&"it printed nothing"), 500, "...");
        let failure = match exit {
            Some(exit) if exit.code == Some(0) => return Ok(None),
            Some(exit) if exit.code.is_some() && refusal.is_some() => return Ok(Some(said.into())),
            Some(exit) => format!("ended with {exit}"),
            None => format!("did not end within {}", Period(config.patience)),
        };
        let help = "correct the command or, if it is right to refuse this, add a part of that text to its `refusals`";
        Err(Error::environment(format!("the target's `poolCommand` {failure}: {said}")).help(help).into())
    }
}
