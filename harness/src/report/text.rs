//! Results as text, for a terminal or a failed test.

use std::fmt::{self, Write};

use console::{Style, StyledObject};

use super::broken::Broken;
use super::{Outcome, ProfileResult, Report};
use crate::checker::{Coverage, Times, Verdict, Violation};
use crate::model::catalogue::CATALOGUE;
use crate::model::cidr::Cidr;

const MAX_VIOLATIONS_SHOWN: usize = 3;
const RULE_WIDTH: usize = 64;

/// Text from a cluster or a log, without the control characters that could drive a terminal.
pub(crate) fn printable(text: &str) -> String {
    console::strip_ansi_codes(text).replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// Text in which GitHub's runner finds no workflow command. It looks for `::` at the start of a line, and for `##[`
/// anywhere. JSON means the same afterwards.
pub(crate) fn defused(text: &str) -> String {
    let defuse = |line: &str| match line.trim_start().strip_prefix("::") {
        Some(rest) if rest.contains("::") => line.replacen("::", "\\::", 1),
        _ => line.to_owned(),
    };
    text.split_inclusive(['\n', '\r']).map(defuse).collect::<String>().replace("##[", "##\\u005b")
}

/// Rows of text, in columns.
pub(crate) fn table(rows: impl IntoIterator<Item: Into<comfy_table::Row>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).add_rows(rows).discover_columns();
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// At most five items: `a, b, c, d, e and 12 more`.
pub(crate) fn listed<T: fmt::Display>(all: impl IntoIterator<Item = T>) -> String {
    let mut all = all.into_iter();
    let named: Vec<_> = all.by_ref().take(5).map(|it| it.to_string()).collect();
    match all.count() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

/// The first address of a range, without the prefix length.
pub(crate) fn bare(address: Cidr) -> String {
    address.to_string().split('/').take(1).collect()
}

impl Verdict {
    pub(crate) fn styled(self) -> StyledObject<Self> {
        let style = match self {
            Self::Passed => Style::new().green(),
            Self::Failed => Style::new().red().bold(),
            Self::Inconclusive => Style::new().yellow(),
            Self::Unsupported | Self::Skipped => Style::new().dim(),
        };
        style.apply_to(self)
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  {}: {}", self.requirement, self.message)?;
        if let Some(requirement) = CATALOGUE.requirement(&self.requirement) {
            writeln!(f, "    rule: {}", requirement.text)?;
        }
        if let Some(step) = &self.step {
            writeln!(f, "    step {step}")?;
        }
        self.events.iter().try_for_each(|event| writeln!(f, "    {event}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = format!("{}: {}{}\n", self.name, self.verdict, if self.extended { " (extended)" } else { "" });
        for requirement in self.verifies.iter().filter_map(|id| CATALOGUE.requirement(id)) {
            if self.violations.iter().all(|violation| violation.requirement != requirement.id) {
                writeln!(text, "  verifies {}: {}", requirement.id, requirement.text)?;
            }
        }
        if let Some(reason) = self.known_failure.as_ref().filter(|_| self.is_known_failure()) {
            writeln!(text, "  known failure: {reason}")?;
        }
        if let Some(reason) = &self.reason {
            writeln!(text, "  {reason}")?;
        }
        self.sweep.iter().try_for_each(|coverage| writeln!(text, "  swept {coverage}"))?;
        self.description.iter().filter(|_| self.found_in.is_some()).try_for_each(|it| writeln!(text, "  {it}"))?;
        self.reruns.iter().try_for_each(|reason| writeln!(text, "  run again, since {reason}"))?;
        for (index, violation) in self.violations.iter().take(MAX_VIOLATIONS_SHOWN).enumerate() {
            match index {
                0 => write!(text, "{violation}")?,
                _ => writeln!(text, "  {}: {}", violation.requirement, violation.message)?,
            }
        }
        // A wrong block explains itself. Where the target fell silent or died, its log may say why.
        if let Some(tail) = self.log_tail.as_ref().filter(|_| self.violations.iter().all(|it| it.nodes.is_empty())) {
            writeln!(text, "  from the target's log:")?;
            tail.lines().try_for_each(|line| writeln!(text, "    | {}", console::truncate_str(line, 300, "...")))?;
        }
        if let Some(folder) = &self.folder {
            writeln!(text, "  logs:   {}", self.out.join(folder).display())?;
        }
        if let Some(repeat) = &self.repeat {
            writeln!(text, "  repeat: {repeat}")?;
        }
        f.write_str(defused(&printable(&text)).trim_end())?;
        self.findings.iter().try_for_each(|finding| write!(f, "\n\n{finding}"))
    }
}

impl fmt::Display for ProfileResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Outcome {
    /// One line, for a list of results.
    pub(crate) fn headline(&self) -> String {
        let note = match (self.violations.first(), &self.reason) {
            (Some(violation), _) => match self.broken_requirement().filter(|it| *it != violation.requirement) {
                Some(cause) => format!("  {cause}: {} ({})", self.harm(), violation.requirement),
                None => format!("  {}: {}", violation.requirement, self.harm()),
            },
            (_, Some(reason)) => format!("  ({})", printable(reason.lines().next().unwrap_or_default())),
            _ => self.sweep.as_ref().map(|coverage| format!("  ({coverage})")).unwrap_or_default(),
        };
        let extended = if self.extended && self.verdict == Verdict::Failed { " (extended)" } else { "" };
        let known = if self.is_known_failure() { " (known)" } else { "" };
        let again = self.reruns.last().map(|it| format!("  (run again, since {})", printable(it))).unwrap_or_default();
        format!("{:>12} {:5.1} s  {}{note}{extended}{known}{again}", self.verdict.styled(), self.seconds, self.name)
    }

    /// Its first violation, or else why it neither passed nor failed.
    pub(super) fn why(&self) -> String {
        let violation = self.violations.first().map(|it| format!("{}: {}", it.requirement, it.message));
        violation.or(self.reason.clone()).unwrap_or_default()
    }

    /// What to tell the user if it passed though it is listed as a known failure.
    pub(crate) fn unexpected_pass(&self) -> Option<String> {
        let reason = self.known_failure.as_ref().filter(|_| self.verdict == Verdict::Passed)?;
        let note = format!("unexpected pass: {} is listed as a known failure ({})", self.name, reason.trim());
        Some(defused(&printable(&note)))
    }
}

impl Report {
    /// A line for each broken requirement, one failure of each in full, a scenario for each cause of doubt, and then the totals.
    pub fn summary(&self) -> String {
        let broken = self.broken();
        let line = |it: &Broken<'_>| {
            let excuse = it.excuse.map(|excuse| format!(" ({excuse})")).unwrap_or_default();
            let text = console::truncate_str(it.text, RULE_WIDTH, "...");
            [format!("  {}", it.harm), format!("{}{excuse}", it.requirement), text.into(), it.folded.clone()]
        };
        let list = table(broken.iter().map(|it| line(it).map(|cell| printable(&cell))));
        let mut lines =
            Vec::from_iter(broken.first().map(|_| format!("\nBroken requirements, the worst first:\n{list}")));
        let is_doubt = |it: &&Outcome| {
            // A story's findings speak for it.
            (it.folder.is_some() || it.sweep.as_ref().is_some_and(|it| it.causes.is_empty()))
                && it.verdict == Verdict::Inconclusive
                && !self.interrupted
        };
        let examples = broken.iter().filter_map(|it| it.outcomes.iter().copied().find(|it| !it.is_known_failure()));
        let mut reasons = std::collections::HashSet::new();
        let doubts = self.scenarios.iter().filter(is_doubt).filter(|it| reasons.insert(&it.reason));
        lines.extend(examples.chain(doubts).map(|it| format!("\n{it}")));
        lines.push(format!("\n{} ({}), suite {}", self.subject(), self.backend, self.suite));
        if self.suite < CATALOGUE.suite {
            lines.push(format!("  suite {} asks for more, so a profile that has grown is partial", CATALOGUE.suite));
        }
        for profile in &self.profiles {
            let style = match profile.result {
                ProfileResult::Conformant => Style::new().green(),
                ProfileResult::Partial => Style::new().yellow(),
                ProfileResult::Failed => Style::new().red().bold(),
            };
            let counts = self.tally(self.outcomes_in(&profile.name));
            let subject = if profile.subject == self.target.name { "" } else { "; judges the cluster" };
            lines.push(format!("  {:14} {:11} {counts}{subject}", profile.name, style.apply_to(profile.result)));
        }
        lines.extend(self.times_taken().map(|times| format!("  {times}")));
        lines.extend(self.swept().map(|swept| format!("  {swept}")));
        lines.extend(self.mended().iter().map(|note| format!("  {note}")));
        let repeated: Vec<_> =
            self.scenarios.iter().filter_map(|it| Some([format!("  {}", it.name), it.tries?.to_string()])).collect();
        lines.extend((!repeated.is_empty()).then(|| format!("\n{}\n", table(repeated))));
        lines.push(format!("{} in {:.1} s", self.tally(self.scenarios.iter()), self.seconds));
        lines.join("\n")
    }

    pub(super) fn subject(&self) -> String {
        let cluster = self.cluster.as_ref().map(|it| format!(" on Kubernetes {}", it.kubernetes));
        let upgrade = self.upgrade.as_ref().map(|flags| format!(", with {flags}"));
        printable(&format!("{}{}{}", self.target, cluster.unwrap_or_default(), upgrade.unwrap_or_default()))
    }

    /// A note for each known failure that no longer fails. In a run of two builds, the other may have met it.
    pub fn mended(&self) -> Vec<String> {
        if self.upgrade.is_some() {
            return Vec::new();
        }
        let note = |name: &String| format!("unexpected pass: the sweep no longer finds {}", printable(name));
        self.scenarios
            .iter()
            .filter_map(Outcome::unexpected_pass)
            .chain(self.mended_findings.iter().map(note))
            .collect()
    }

    /// What all the stories together have covered.
    pub(super) fn swept(&self) -> Option<String> {
        let all = Vec::from_iter(self.scenarios.iter().filter_map(|it| it.sweep.as_ref()));
        let sum = |count: fn(&Coverage) -> usize| all.iter().map(|it| count(it)).sum::<usize>();
        let (points, cases, missed) = (sum(|it| it.points.len()), sum(|it| it.cases), sum(|it| it.missed));
        let (pairs, unreached) = (sum(|it| it.pairs), sum(|it| it.unreached.len()));
        let sweep = if all.first()?.is_deep { "deep sweep" } else { "sweep" };
        let sweep = if sum(|it| it.left_out) > 0 { format!("sample of the {sweep}") } else { sweep.into() };
        Some(format!(
            "The {sweep} had {cases} cases at {points} points, and {missed} more that never hit; \
             it covered {pairs} pairs, and could not reach {unreached}"
        ))
    }

    /// Runs before suite 4 have no times.
    pub(super) fn times_taken(&self) -> Option<String> {
        let (times, ceiling) = (self.times_in(None), Times::CEILING);
        let mut text = format!("It took up to {:.1} s to start, and {:.1} s for a step", times.start, times.wait);
        if !times.are_within_ceiling() {
            text += &format!("; a conformant target takes at most {} s and {} s", ceiling.start, ceiling.wait);
        }
        (times != Times::default()).then_some(text)
    }

    pub(super) fn tally<'a>(&self, outcomes: impl Iterator<Item = &'a Outcome>) -> String {
        let mut counts = std::collections::BTreeMap::new();
        for outcome in outcomes {
            let is_uncounted =
                matches!(outcome.verdict, Verdict::Failed | Verdict::Inconclusive) && !self.counts(outcome);
            let prefix = if is_uncounted { "extended " } else { "" };
            let prefix = if outcome.is_known_failure() { "known " } else { prefix };
            *counts.entry((outcome.verdict, prefix)).or_insert(0) += 1;
        }
        let part = |((verdict, prefix), count)| format!("{count} {prefix}{verdict}");
        counts.into_iter().map(part).collect::<Vec<_>>().join(", ")
    }
}
