//! The logs of a scenario that has ended: what they must not say, and what is kept of them.

use std::fs;
use std::path::Path;

use super::ScenarioRun;
use super::pool_command::POOL_COMMAND_LOG;
use crate::host::files::write_text;
use crate::host::logs::{self, KeptLog, LogTimes, excerpt};
use crate::model::error::{Context, Result};
use crate::model::history::Event;

const AGENTS_LOG: &str = "node-agents.log";

fn name_of(log: &Path) -> String {
    log.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl ScenarioRun {
    /// The first in each log.
    pub(super) fn alarms(&self) -> Vec<Event> {
        let of_agents = self.replicas.side.agent_logs().into_iter();
        let of_agents = of_agents.map(|(node, log)| (format!("the agent of node {node}"), log));
        let all = self.replicas.logs().map(|log| (name_of(&log), log)).chain(of_agents);
        let alarm = |log: &Path| self.config.target.alarms.first_in(&self.redact(&logs::read(log)));
        all.filter_map(|(log, path)| Some(Event::Logged { log, lines: alarm(&path)? })).collect()
    }

    /// Returns an excerpt of them.
    pub(super) fn save_logs(&self, folder: &Path) -> Result<String> {
        remove_old_logs(folder)?;
        let keep = |log: &Path, sharers| self.log_clock.keep(log, sharers).cannot("read the target's log");
        let (side, mut kept) = (&self.replicas.side, Vec::new());
        let single =
            self.replicas.logs().chain(side.companion_logs()).chain([self.scratch.path().join(POOL_COMMAND_LOG)]);
        for log in single.filter(|log| log.exists()) {
            kept.push((name_of(&log), keep(&log, 1)?));
        }
        let agents = Vec::from_iter(side.agent_logs().into_iter().filter(|(_, log)| log.exists()));
        if !agents.is_empty() {
            let parts = agents.iter().map(|(node, log)| Ok((format!("node {node}: "), keep(log, agents.len())?)));
            kept.push((AGENTS_LOG.into(), KeptLog::interleave(&parts.collect::<Result<Vec<_>>>()?)));
        }
        let (mut excerpts, mut times) = (Vec::new(), LogTimes::new());
        for (name, log) in kept {
            let text = self.redact(&log.text);
            write_text(&folder.join(&name), &text)?;
            times.logs.insert(name, log.times);
            excerpts.push(excerpt(&text));
        }
        times.write(folder).map(|()| excerpts.join("\n"))
    }
}

/// Logs of an earlier run into the same folder would pass for this one's.
fn remove_old_logs(folder: &Path) -> Result<()> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut logs = paths.filter(|path| path.is_file() && path.extension().is_some_and(|ending| ending == "log"));
    logs.try_for_each(fs::remove_file).cannot(format_args!("clear {}", folder.display()))
}
