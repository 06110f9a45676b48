//! What is wrong with a file, and where.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use super::Source;
use crate::model::error::{Error, Result};

const MOST_SHOWN: usize = 50;

/// A place in a file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Problem {
    pub at: Option<Position>,
    pub message: String,
    pub help: Option<String>,
    /// The name that nothing defines, if that is the problem.
    pub unknown: Option<String>,
    /// The name that was likely meant.
    pub meant: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { at: None, message: message.into(), help: None, unknown: None, meant: None }
    }

    /// Places the problem, unless something closer to it already has.
    pub fn at(mut self, position: Position) -> Self {
        self.at.get_or_insert(position);
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// `found` is not among the `known` names of its sort.
    pub fn unknown<'a>(sort: &str, found: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let problem = Self::new(format!("unknown {sort} `{found}`")).help(did_you_mean(found, known.iter().copied()));
        Self { unknown: Some(found.into()), meant: closest_name(found, known), ..problem }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

impl serde::de::Error for Problem {
    /// A second line of the message is taken as the help.
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        match message.split_once('\n') {
            Some((message, help)) => Self::new(message).help(help),
            None => Self::new(message),
        }
    }

    fn unknown_variant(found: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("word", found, known.iter().copied())
    }

    fn unknown_field(found: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("field", found, known.iter().copied())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("`{field}` is missing")).help(format!("add `{field}: ...` here"))
    }
}

/// The closest of the `known` names, or else all of them.
pub(crate) fn did_you_mean<'a>(found: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 40;
    let known: Vec<&str> = known.into_iter().collect();
    match closest_name(found, known.iter().copied()) {
        Some(closest) => format!("did you mean `{closest}`?"),
        None if known.is_empty() => "none is defined at this point".into(),
        None if known.len() > MOST_LISTED => format!("use one of: {}, ...", known[..MOST_LISTED].join(", ")),
        None => format!("use one of: {}", known.join(", ")),
    }
}

/// The name that `found` is likely a slip for. For a glob such as `wroker-*`, it is a glob too.
pub(crate) fn closest_name<'a>(found: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let Some(start) = found.strip_suffix('*') else { return closest(found, known).map(str::to_owned) };
    let ends = start.len().saturating_sub(2)..=start.len() + 2;
    let starts = known.into_iter().flat_map(|name| ends.clone().filter_map(move |end| name.get(..end)));
    closest(start, BTreeSet::from_iter(starts)).map(|start| format!("{start}*"))
}

fn closest<'a>(found: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let found = found.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&found, &name.to_lowercase()), name));
    scored.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|&(likeness, _)| likeness > 0.8).map(|(_, name)| name)
}

/// Collects all the problems of one file, so that they are reported at once.
#[derive(Default)]
pub(crate) struct Problems(Vec<Problem>);

impl Problems {
    pub fn push(&mut self, problem: Problem) {
        self.0.push(problem);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether it is not worth looking for more.
    pub fn is_full(&self) -> bool {
        self.count() > 20 * MOST_SHOWN
    }

    /// The value, or nothing after noting the problem.
    pub fn note<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.push(problem)).ok()
    }

    /// Fails if there are any.
    pub fn check(self, source: &Source) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(source.error(self.0)) }
    }
}

impl Source {
    /// A usage error that shows each problem under its line.
    pub fn error(&self, problems: impl IntoIterator<Item = Problem>) -> Error {
        const WIDEST_LINE: usize = 200;
        let mut problems: Vec<Problem> = problems.into_iter().collect();
        problems.sort();
        problems.dedup();
        let mut text = String::new();
        for problem in problems.iter().take(MOST_SHOWN) {
            let place = problem.at.map(|at| format!(":{}:{}", at.line, at.column)).unwrap_or_default();
            let _ = writeln!(text, "{}{place}: {}", self.name(), problem.message);
            if let Some(at) = problem.at
                && let Some(line) = self.text().lines().nth(at.line.saturating_sub(1))
                && line.len() <= WIDEST_LINE
            {
                let line = line.replace(char::is_control, " ");
                let _ = writeln!(text, "  | {line}\n  | {:>1$}", "^", at.column.min(WIDEST_LINE));
            }
            if let Some(help) = &problem.help {
                let _ = writeln!(text, "  help: {help}");
            }
        }
        if problems.len() > MOST_SHOWN {
            let _ = writeln!(text, "and {} more", problems.len() - MOST_SHOWN);
        }
        Error::usage(text.trim_end())
    }
}
