//! What the sweep of a story has covered, and how its findings decide it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Outcome, Verdict, Violation};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Coverage {
    pub points: Vec<String>,
    pub planned: usize,
    /// How many more there would be, if this were no sample.
    #[serde(default)]
    pub left_out: usize,
    /// Those whose fault hit, and that passed or failed.
    pub cases: usize,
    /// Those whose fault never hit, or that the target cannot be put through.
    pub missed: usize,
    pub pairs: usize,
    /// The planned pairs of values that came about in no case.
    pub unreached: Vec<String>,
    /// The names of its findings.
    pub causes: Vec<String>,
    #[serde(rename = "deep")]
    pub is_deep: bool,
    /// The same for the same planned cases.
    pub digest: String,
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { points, planned, cases, pairs, unreached, .. } = self;
        let all_pairs = pairs + unreached.len();
        write!(f, "{cases} of {planned} cases at {} points, {pairs} of {all_pairs} pairs", points.len())?;
        if self.left_out > 0 { write!(f, "; a sample of {}", planned + self.left_out) } else { Ok(()) }
    }
}

impl Outcome {
    /// Makes a story fail if one of its findings does, with a violation for each.
    pub(crate) fn take_findings(&mut self, findings: Vec<Outcome>) {
        let pointer = |finding: &Outcome| {
            let first = finding.violations.first()?;
            let message = format!("{}: {}", finding.name, first.message);
            Some(Violation { message, step: None, events: Vec::new(), nodes: Vec::new(), record: 0, ..first.clone() })
        };
        self.violations = findings.iter().filter_map(pointer).collect();
        if !self.violations.is_empty() {
            (self.verdict, self.reason) = (Verdict::Failed, None);
        }
        self.sweep.iter_mut().for_each(|it| it.causes = findings.iter().map(|it| it.name.clone()).collect());
        self.findings = findings;
    }
}
