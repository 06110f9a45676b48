//! Lines that fail a scenario if the target logs them (INV-07).

use regex::Regex;

/// Go's race detector also counts its reports at exit, which still shows if the middle of a log was cut.
const BUILT_IN: &str = r"WARNING: DATA RACE|^Found [0-9]+ data race|(?:ERROR|WARNING|SUMMARY): [A-Za-z]+Sanitizer: |:[0-9]+:[0-9]+: runtime error: ";
/// Enough for the two stacks of a data race.
const MOST_LINES: usize = 40;
const LONGEST_LINE: usize = 300;

#[derive(Clone, Debug)]
pub(crate) struct Alarms(Vec<Regex>);

impl Alarms {
    /// The built-in patterns, and these.
    pub fn with(patterns: &[String]) -> Result<Self, (&str, regex::Error)> {
        let all = std::iter::once(BUILT_IN).chain(patterns.iter().map(String::as_str));
        all.map(|it| Regex::new(it).map_err(|error| (it, error))).collect::<Result<_, _>>().map(Self)
    }

    /// The first line that matches, and the rest of its report.
    pub fn first_in<'a>(&self, log: impl Iterator<Item = &'a str>) -> Option<Vec<String>> {
        let from_it = log.skip_while(|line| !self.0.iter().any(|it| it.is_match(line)));
        let report = from_it.enumerate().take_while(|(index, line)| *index == 0 || !line.ends_with("=========="));
        let lines = report.take(MOST_LINES).map(|(_, line)| console::truncate_str(line, LONGEST_LINE, "...").into());
        Some(Vec::from_iter(lines)).filter(|it| !it.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("WARNING: DATA RACE", true)]
    #[case("Found 2 data race(s)", true)]
    #[case("==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x1", true)]
    #[case("==7==ERROR: LeakSanitizer: detected memory leaks", true)]
    #[case("WARNING: ThreadSanitizer: data race (pid=7)", true)]
    #[case("a.c:3:14: runtime error: signed integer overflow", true)]
    #[case("ledger is corrupt", true)]
    #[case("E0102 10:00:00 recovered from runtime error: index out of range", false)]
    #[case("built with AddressSanitizer", false)]
    #[case("the ledger is corrupt", false)]
    fn a_report_is_found_from_its_first_line_to_its_end(#[case] line: &str, #[case] is_alarm: bool) {
        let log = format!("starting\r\n==================\n{line}\r\n  frame\n==================\nlater\n");
        let found = Alarms::with(&["^ledger.*corrupt$".into()]).unwrap().first_in(log.lines());
        assert_eq!(found, is_alarm.then(|| vec![line.to_owned(), "  frame".into()]));
    }
}
