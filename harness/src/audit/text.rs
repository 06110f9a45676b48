//! The text output of an audit.

use std::collections::HashSet;
use std::fmt;

use console::style;

use super::Audit;
use super::finding::Finding;
use super::symptoms::{Symptom, Verdict};
use super::usage::Usage;
use super::words::counted;
use crate::report::{self, printable};

pub(super) const MAX_PER_KIND: usize = 50;

impl fmt::Display for Audit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        table(f, &self.pools)?;
        list(f, &style("violation:").red().bold(), &self.violations)?;
        list(f, &style("warning:").yellow(), &self.warnings)?;
        for symptom in &self.symptoms {
            let word = style(format!("{}:", symptom.label()));
            let word = if symptom.verdict == Verdict::Harmless { word.dim() } else { word.yellow() };
            writeln!(f, "{word} {}", line(&symptom.message))?;
            symptom.next.iter().try_for_each(|next| writeln!(f, "  {} {next}", style("next:").green()))?;
        }
        self.not_checked.iter().try_for_each(|check| writeln!(f, "{} {}", style("not checked:").dim(), line(check)))?;
        if let Some(proposal) = &self.proposal {
            writeln!(f, "\nAfter the proposed change:")?;
            table(f, &proposal.pools)?;
            list(f, &style("at risk:").red().bold(), &proposal.risks)?;
            proposal
                .steps
                .iter()
                .zip(1..)
                .try_for_each(|(step, number)| writeln!(f, "step {number}: {}", line(step)))?;
            writeln!(f)?;
        }
        self.scope().iter().try_for_each(|scope| writeln!(f, "{} {scope}", style("checked:").dim()))?;
        f.write_str(&self.summary())
    }
}

impl Audit {
    /// What there was to check, if anything.
    pub(super) fn scope(&self) -> Option<String> {
        let parts = [
            (self.blocks, format!("{} in {}", counted(self.blocks, "block"), self.stores.join(" and "))),
            (self.pods, format!("the addresses of {}", counted(self.pods, "pod"))),
            (self.cluster_ips, counted(self.cluster_ips, "ClusterIP")),
        ];
        let parts: Vec<_> = parts.into_iter().filter(|part| part.0 > 0).map(|part| part.1).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// Without blocks, finding nothing does not mean that there are no violations.
    pub(super) fn summary(&self) -> String {
        let has_plan = self.planned && !self.pools.is_empty();
        let counts = [(self.violations.len(), "violation"), (self.warnings.len(), "warning")];
        let shown = counts.into_iter().filter(|&(count, _)| count > 0 || self.blocks > 0 || has_plan);
        let mut parts: Vec<_> = shown.map(|(count, noun)| counted(count, noun)).collect();
        parts.extend(Some(self.unexplained()).filter(|&it| it > 0).map(|it| counted(it, "unexplained symptom")));
        if self.blocks == 0 && !has_plan {
            parts.push(match (parts.is_empty(), self.pods) {
                (true, 0) => "no block was found, so nothing was checked".into(),
                (true, _) => "no block was found to check; the pods' addresses show no fault".into(),
                (false, _) => "no block was found to check".into(),
            });
        }
        if let Some(proposal) = &self.proposal {
            let at_risk = proposal.nodes_at_risk.len();
            parts.push(match proposal.controller_manager_starts {
                Some(false) => format!("{} at risk: kube-controller-manager will not start", counted(at_risk, "node")),
                _ if at_risk == 0 && !proposal.risks.is_empty() => counted(proposal.risks.len(), "risk"),
                _ => format!("{} at risk", counted(at_risk, "node")),
            });
        }
        let subject = if self.planned { "a planned cluster".into() } else { counted(self.nodes, "node") };
        format!("{subject}: {}", parts.join(", "))
    }

    /// A line for each finding that has come or gone, and for each pool whose use has changed.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        let remaining: HashSet<_> = self.findings().chain(self.risks()).flat_map(Finding::subjects).collect();
        for (word, now, before) in [
            ("violation", &*self.violations, &*earlier.violations),
            ("warning", &self.warnings, &earlier.warnings),
            ("at risk", self.risks(), earlier.risks()),
        ] {
            let came = |it: &Finding| format!("{word}: {}; cure: {}", line(&it.message), line(&it.cure));
            lines.extend(missing_from(before, now).map(came));
            // A finding that has only spread to more nodes is not resolved.
            let went = missing_from(now, before).filter(|it| !it.subjects().iter().all(|it| remaining.contains(it)));
            lines.extend(went.map(|finding| format!("resolved: {}", line(&finding.message))));
        }
        lines.extend(
            missing_from(&earlier.not_checked, &self.not_checked).map(|it| format!("not checked: {}", line(it))),
        );
        let symptom = |it: &Symptom| format!("{}: {}", it.label(), line(&it.message));
        lines.extend(missing_from(&earlier.symptoms, &self.symptoms).map(symptom));
        let used = |it: &Usage| format!("pool {} {}: {} of {} used", line(&it.name), it.range, it.used, it.capacity);
        lines.extend(missing_from(&earlier.pools, &self.pools).map(used));
        lines
    }
}

impl Symptom {
    fn label(&self) -> &'static str {
        match self.verdict {
            Verdict::Caused => "symptom",
            Verdict::Unexplained => "unexplained",
            Verdict::Harmless => "harmless",
        }
    }
}

impl Usage {
    /// Rounded down, so that 100% means full.
    pub fn fullness(&self) -> String {
        let percent =
            ((self.used as f64 / self.capacity as f64 * 100.0) as u8).min(if self.free == 0 { 100 } else { 99 });
        self.unusable.as_ref().map_or_else(|| format!("{percent}%"), |cause| format!("- ({cause})"))
    }
}

fn missing_from<'a, T: Eq + std::hash::Hash>(these: &'a [T], all: &'a [T]) -> impl Iterator<Item = &'a T> {
    let these: HashSet<&T> = these.iter().collect();
    all.iter().filter(move |it| !these.contains(it))
}

fn list(f: &mut fmt::Formatter<'_>, word: &dyn fmt::Display, findings: &[Finding]) -> fmt::Result {
    for group in findings.chunk_by(Finding::has_same_cure) {
        group.iter().take(MAX_PER_KIND).try_for_each(|finding| writeln!(f, "{word} {}", line(&finding.message)))?;
        if group.len() > MAX_PER_KIND {
            writeln!(f, "  and {} more like these; --output json lists all", group.len() - MAX_PER_KIND)?;
        }
        writeln!(f, "  {} {}", style("cure:").green(), line(&group[0].cure))?;
    }
    Ok(())
}

fn table(f: &mut fmt::Formatter<'_>, pools: &[Usage]) -> fmt::Result {
    if pools.is_empty() {
        return Ok(());
    }
    let row = |it: &Usage| {
        let name = format!("{}{}", line(&it.name), if it.closed { " (closed)" } else { "" });
        [name, it.range.to_string(), format!("/{}", it.mask), it.used.to_string(), it.free.to_string(), it.fullness()]
    };
    let head = ["POOL", "RANGE", "BLOCK", "USED", "FREE", "FULL"].map(String::from);
    writeln!(f, "{}", report::table([head].into_iter().chain(pools.iter().map(row))))
}

/// Keeps a name from a file from forging a line of output.
fn line(text: &str) -> String {
    printable(text).replace('\n', " ")
}
