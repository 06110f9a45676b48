//! The logs of a scenario that has ended: what they must not say, and what is kept of them.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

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
        let (replicas, builds) = (&self.replicas, self.config.other_build.as_ref().map(|it| it.1));
        let of_replicas =
            replicas.logs().enumerate().map(|(it, log)| (name_of(&log), log, replicas.own_lines(it, builds)));
        let of_agents =
            replicas.side.agent_logs().into_iter().map(|(node, log)| (format!("the agent of node {node}"), log));
        let others = of_agents.chain([(POOL_COMMAND_LOG.into(), self.scratch.path().join(POOL_COMMAND_LOG))]);
        let alarm = |(log, path, own): (String, PathBuf, Range<usize>)| {
            let first_in = |text: &str| self.config.target.alarms.first_in(text.lines().take(own.end).skip(own.start));
            // Redacting is slow, and most logs have no alarm.
            let text = logs::read(&path);
            Some(Event::Logged { log, lines: first_in(&text).and_then(|_| first_in(&self.redact(&text)))? })
        };
        of_replicas.chain(others.map(|(name, log)| (name, log, 0..usize::MAX))).filter_map(alarm).collect()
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
