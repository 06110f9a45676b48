//! A benchmark as a table, with a column for each target.

use std::fmt;

use super::figures::{Benchmark, Figures, Latency};
use crate::report::{printable, table};

/// Its name, how many decimals to show, and its value.
type Row = (&'static str, usize, fn(&Figures) -> Option<f64>);

const ROWS: [Row; 15] = [
    ("nodes a second", 0, |it| it.nodes_per_second),
    ("first node served (s)", 2, |it| Some(it.seconds_to_first_node)),
    ("half served (s)", 2, |it| Some(it.waiting_node?.p50)),
    ("99% served (s)", 2, |it| Some(it.waiting_node?.p99)),
    ("all served (s)", 2, |it| Some(it.waiting_node?.max)),
    ("peak memory (MiB)", 1, |it| Some(it.peak_memory_bytes? as f64 / f64::from(1 << 20))),
    ("CPU (s)", 2, |it| it.cpu_seconds),
    ("control plane's CPU (s)", 2, |it| it.control_plane_cpu_seconds),
    ("harness's CPU (s)", 2, |it| it.harness_cpu_seconds),
    ("requests a node", 3, |it| it.requests_per_node),
    ("writes a node", 3, |it| Some(it.writes_per_node)),
    ("new node, median (ms)", 1, |it| Some(it.new_node?.p50 * 1000.0)),
    ("new node, 99% (ms)", 1, |it| Some(it.new_node?.p99 * 1000.0)),
    ("freed block, median (ms)", 1, |it| Some(it.freed_block?.p50 * 1000.0)),
    ("freed block, 99% (ms)", 1, |it| Some(it.freed_block?.p99 * 1000.0)),
];

impl Benchmark {
    fn rows(&self) -> Vec<Vec<String>> {
        let first_target = self.trials.iter().position(|trial| !trial.baseline);
        let heading = std::iter::once(String::new()).chain(self.trials.iter().map(|trial| printable(&trial.name)));
        let mut table = vec![heading.collect()];
        for (name, decimals, read) in ROWS {
            let values: Vec<_> = self.trials.iter().map(|trial| trial.figures.as_ref().and_then(read)).collect();
            let unit = first_target.and_then(|column| values[column]).filter(|&unit| unit > 0.0);
            let cell = |(column, value): (usize, &Option<f64>)| match (value, unit) {
                (None, _) => "-".to_owned(),
                (Some(value), Some(unit)) if Some(column) != first_target => {
                    format!("{value:.decimals$} ({:.2}x)", value / unit)
                }
                (Some(value), _) => format!("{value:.decimals$}"),
            };
            if values.iter().any(Option::is_some) {
                table.push(std::iter::once(name.into()).chain(values.iter().enumerate().map(cell)).collect());
            }
        }
        let verdicts = self.trials.iter().map(|trial| trial.outcome.verdict.to_string());
        table.push(std::iter::once("verdict".into()).chain(verdicts).collect());
        table
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let workload = &self.workload;
        write!(f, "{} {} nodes", workload.nodes, if workload.realistic { "realistic" } else { "bare" })?;
        if workload.pools > 1 {
            write!(f, " in {} pools", workload.pools)?;
        }
        if workload.restarted {
            write!(f, ", after a restart")?;
        }
        self.cluster.iter().try_for_each(|cluster| write!(f, ", Kubernetes {}", cluster.kubernetes))?;
        self.cores.iter().try_for_each(|cores| write!(f, ", {cores} cores"))?;
        write!(f, "\n\n{}", table(self.rows()))?;
        for trial in &self.trials {
            let Some(figures) = &trial.figures else {
                write!(f, "\n\n{}", trial.outcome)?;
                continue;
            };
            for (what, latency) in [("new nodes", figures.new_node), ("freed blocks", figures.freed_block)] {
                if let Some(Latency { samples, .. }) = latency.filter(|it| it.samples < workload.samples) {
                    write!(
                        f,
                        "\n\n{}: only {samples} {what} were timed before its patience ran out",
                        printable(&trial.name)
                    )?;
                }
            }
        }
        Ok(())
    }
}
