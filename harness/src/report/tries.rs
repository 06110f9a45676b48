//! Several runs of one scenario.

use std::fmt;

use super::{Outcome, Tries};
use crate::checker::Verdict;
use crate::model::error::{Context, Result};

impl Tries {
    /// Moves the files of a try that did not pass to where the next one will not replace them.
    pub fn set_aside(outcome: &mut Outcome, round: u16) -> Result<()> {
        outcome.findings.iter_mut().try_for_each(|finding| Self::set_aside(finding, round))?;
        let Some(folder) = outcome.folder.as_mut().filter(|_| outcome.verdict != Verdict::Passed) else {
            return Ok(());
        };
        let aside = format!("{folder}.try-{round}");
        let (from, to) = (outcome.out.join(&folder), outcome.out.join(&aside));
        std::fs::rename(from, &to).cannot(format_args!("write {}", to.display()))?;
        *folder = aside;
        Ok(())
    }

    /// The worst of the outcomes of one scenario, or the first of those, with the count of all that ran.
    pub fn sum_up(outcomes: Vec<Outcome>) -> Option<Outcome> {
        let count = |verdict| outcomes.iter().filter(|it| it.was_played() && it.verdict == verdict).count() as u32;
        let tries = Self {
            passed: count(Verdict::Passed),
            failed: count(Verdict::Failed),
            inconclusive: count(Verdict::Inconclusive),
        };
        let rank = |outcome: &Outcome| match outcome.verdict {
            Verdict::Failed if !outcome.is_known_failure() => 0,
            Verdict::Inconclusive => 1,
            Verdict::Failed => 2,
            Verdict::Passed => 3,
            Verdict::Unsupported | Verdict::Skipped => 4,
        };
        let worst = outcomes.into_iter().min_by_key(|it| (rank(it), !it.was_played()))?;
        Some(Outcome { tries: Some(tries).filter(|it| *it != Self::default()), ..worst })
    }
}

impl fmt::Display for Tries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { passed, failed, inconclusive } = *self;
        write!(f, "failed {failed} of {} tries", passed + failed + inconclusive)?;
        if inconclusive > 0 {
            write!(f, ", and {inconclusive} were inconclusive")?;
        }
        f.write_str(if passed > 0 && failed + inconclusive > 0 { " (flaky)" } else { "" })
    }
}
