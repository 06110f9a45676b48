//! An audit in words.

use std::collections::HashSet;
use std::fmt;

use console::style;

use super::usage::Usage;
use super::{Audit, Finding, Holding};
use crate::report::printable;

const MOST_OF_A_KIND: usize = 50;

impl fmt::Display for Holding<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "node {} holds {}", self.node, self.block)
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        table(f, &self.pools)?;
        list(f, &style("violation:").red().bold(), &self.violations)?;
        list(f, &style("warning:").yellow(), &self.warnings)?;
        self.not_checked.iter().try_for_each(|check| writeln!(f, "{} {}", style("not checked:").dim(), line(check)))?;
        if let Some(proposal) = &self.proposal {
            writeln!(f, "\nAfter the proposed change:")?;
            table(f, &proposal.pools)?;
            list(f, &style("at risk:").red().bold(), &proposal.risks)?;
            writeln!(f)?;
        }
        let totals = [(self.nodes, "node"), (self.violations.len(), "violation"), (self.warnings.len(), "warning")];
        let [nodes, violations, warnings] = totals.map(|(count, noun)| counted(count, noun));
        write!(f, "{nodes}: {violations}, {warnings}")?;
        self.proposal.iter().try_for_each(|it| write!(f, ", {} at risk", counted(it.nodes_at_risk.len(), "node")))
    }
}

impl Audit {
    /// A line for each finding that has come or gone, and for each pool whose use has changed.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for (word, now, before) in [
            ("violation", &*self.violations, &*earlier.violations),
            ("warning", &self.warnings, &earlier.warnings),
            ("at risk", self.risks(), earlier.risks()),
        ] {
            lines.extend(missing_from(before, now).map(|finding| format!("{word}: {}", line(&finding.message))));
            lines.extend(missing_from(now, before).map(|finding| format!("resolved: {}", line(&finding.message))));
        }
        lines.extend(
            missing_from(&earlier.not_checked, &self.not_checked).map(|it| format!("not checked: {}", line(it))),
        );
        let used = |it: &Usage| format!("pool {} {}: {} of {} used", line(&it.name), it.range, it.used, it.capacity);
        lines.extend(missing_from(&earlier.pools, &self.pools).map(used));
        lines
    }
}

fn missing_from<'a, T: Eq + std::hash::Hash>(these: &'a [T], all: &'a [T]) -> impl Iterator<Item = &'a T> {
    let these: HashSet<&T> = these.iter().collect();
    all.iter().filter(move |it| !these.contains(it))
}

fn list(f: &mut fmt::Formatter<'_>, word: &dyn fmt::Display, findings: &[Finding]) -> fmt::Result {
    for group in findings.chunk_by(|a, b| a.kind == b.kind) {
        group.iter().take(MOST_OF_A_KIND).try_for_each(|finding| writeln!(f, "{word} {}", line(&finding.message)))?;
        if group.len() > MOST_OF_A_KIND {
            writeln!(f, "  and {} more like these; --output json lists all", group.len() - MOST_OF_A_KIND)?;
        }
    }
    Ok(())
}

fn table(f: &mut fmt::Formatter<'_>, pools: &[Usage]) -> fmt::Result {
    if pools.is_empty() {
        return Ok(());
    }
    let row = |it: &Usage| {
        // Rounded down, so that 100% means full.
        let percent = ((it.used as f64 / it.capacity as f64 * 100.0) as u8).min(if it.free == 0 { 100 } else { 99 });
        let name = format!("{}{}", line(&it.name), if it.closed { " (closed)" } else { "" });
        [
            name,
            it.range.to_string(),
            format!("/{}", it.mask),
            it.used.to_string(),
            it.free.to_string(),
            format!("{percent}%"),
        ]
    };
    let head = ["POOL", "RANGE", "BLOCK", "USED", "FREE", "FULL"].map(String::from);
    let rows: Vec<_> = [head].into_iter().chain(pools.iter().map(row)).collect();
    let widths: [usize; 6] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    for row in &rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        writeln!(f, "{}", cells.join("   ").trim_end())?;
    }
    Ok(())
}

/// A name from a file must not pass for a line of the audit.
fn line(text: &str) -> String {
    printable(text).replace('\n', " ")
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
