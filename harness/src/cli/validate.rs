//! `ipamcheck validate`

use std::path::{Path, PathBuf};

use clap::Args;

use super::say;
use crate::model::error::{Error, Result};
use crate::report::Status;
use crate::spec::known_failures::{self, KnownFailures};
use crate::spec::scenario::{self, Scenario, suite};
use crate::spec::target;
use crate::spec::yaml::{Node, Problem, Problems, Source};

const KINDS: [&str; 3] = ["Scenario", "Target", known_failures::KIND];

#[derive(Args)]
pub(super) struct Validate {
    /// Scenario, target and known-failures files, or folders of them
    #[arg(value_name = "FILE|DIR", required = true)]
    paths: Vec<PathBuf>,
}

impl Validate {
    pub fn execute(self) -> Result<Status> {
        let (mut errors, mut files) = (Vec::new(), Vec::new());
        for file in suite::files_under(&self.paths)? {
            match check(&file) {
                Ok(contents) => files.push((file, contents)),
                Err(error) => errors.push(error.to_string()),
            }
        }
        // The scenario that a known failure names may be in a file that could not be read.
        let are_all_read = errors.is_empty();
        for (file, Contents { summary, known_failures, .. }) in &files {
            let scenarios = || files.iter().flat_map(|(_, contents)| &contents.scenarios);
            match known_failures.iter().filter(|_| are_all_read).try_for_each(|known| known.check_names(scenarios())) {
                Ok(()) => say(format_args!("{}: ok: {}", file.display(), summary.join(", "))),
                Err(error) => errors.push(error.to_string()),
            }
        }
        if errors.is_empty() { Ok(Status::Success) } else { Err(Error::usage(errors.join("\n"))) }
    }
}

/// What a valid file holds.
struct Contents {
    summary: Vec<String>,
    scenarios: Vec<Scenario>,
    known_failures: Vec<KnownFailures>,
}

fn check(file: &Path) -> Result<Contents> {
    let source = Source::read(file)?;
    let documents = source.documents()?;
    if documents.is_empty() {
        return Err(source.error([Problem::new("the file is empty").help("write a Scenario or a Target")]));
    }
    scenario::check_expansion(&documents).map_err(|problem| source.error([problem]))?;
    let (mut problems, mut scenarios, mut summary, mut known_failures) =
        (Problems::default(), Vec::new(), Vec::new(), Vec::new());
    for document in documents {
        match document.get("kind").and_then(Node::text) {
            Some("Target") => {
                let target = target::read_document(&document, &source, file.parent(), None, &mut problems);
                summary.extend(target.map(|target| format!("target {}", target.name())));
            }
            Some(known_failures::KIND) => {
                let known = KnownFailures::read_document(&document, &source, &mut problems);
                summary.extend(known.iter().map(|known| format!("known failures ({})", known.count())));
                known_failures.extend(known);
            }
            Some(kind) if !KINDS.contains(&kind) => {
                problems.push(Problem::unknown("kind", kind, KINDS).at(document.field("kind").at));
            }
            _ => scenarios.extend(scenario::read_document(document, source.name(), &mut problems)),
        }
    }
    problems.check(&source)?;
    suite::check_unique(&scenarios)?;
    summary.extend(scenarios.iter().map(|it| format!("scenario {} ({} steps)", it.name(), it.steps.len())));
    Ok(Contents { summary, scenarios, known_failures })
}
