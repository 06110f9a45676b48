//! `ipamcheck validate`

use std::path::{Path, PathBuf};

use clap::Args;

use super::say;
use crate::error::{Error, Result};
use crate::known_failures::{self, KnownFailures};
use crate::report::Status;
use crate::scenario::{self, suite};
use crate::target;
use crate::yaml::{Node, Problem, Problems, Source};

const KINDS: [&str; 3] = ["Scenario", "Target", known_failures::KIND];

#[derive(Args)]
pub(super) struct Validate {
    /// Scenario, target and known-failures files, or folders of them
    #[arg(value_name = "FILE|DIR", required = true)]
    paths: Vec<PathBuf>,
}

impl Validate {
    pub fn execute(self) -> Result<Status> {
        let mut errors = Vec::new();
        for file in suite::files_under(&self.paths)? {
            match check(&file) {
                Ok(contents) => say(format_args!("{}: ok: {}", file.display(), contents.join(", "))),
                Err(error) => errors.push(error.to_string()),
            }
        }
        if errors.is_empty() { Ok(Status::Success) } else { Err(Error::usage(errors.join("\n"))) }
    }
}

/// What a valid file holds, in words.
fn check(file: &Path) -> Result<Vec<String>> {
    let source = Source::read(file)?;
    let documents = source.documents()?;
    if documents.is_empty() {
        return Err(source.error([Problem::new("the file is empty").help("write a Scenario or a Target")]));
    }
    let (mut problems, mut scenarios, mut contents) = (Problems::default(), Vec::new(), Vec::new());
    for document in documents {
        match document.get("kind").and_then(Node::text) {
            Some("Target") => {
                let target = target::read_document(&document, &source, file.parent(), None, &mut problems);
                contents.extend(target.map(|target| format!("target {}", target.name())));
            }
            Some(known_failures::KIND) => {
                let known = KnownFailures::read_document(&document, &mut problems);
                contents.extend(known.map(|known| format!("known failures ({})", known.count())));
            }
            Some(kind) if !KINDS.contains(&kind) => {
                problems.push(Problem::unknown("kind", kind, KINDS).at(document.field("kind").at));
            }
            _ => scenarios.extend(scenario::read_document(document, source.name(), &mut problems)),
        }
    }
    problems.check(&source)?;
    suite::check_unique(&scenarios)?;
    contents.extend(scenarios.iter().map(|it| format!("scenario {} ({} steps)", it.name(), it.steps.len())));
    Ok(contents)
}
