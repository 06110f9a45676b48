//! A list of the scenarios that a target is known to fail, so that only a regression fails a run.

mod rewrite;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;

use globset::GlobMatcher;
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use self::rewrite::Rewrite;
use crate::checker::{Outcome, Verdict};
use crate::model::catalogue::CATALOGUE;
use crate::model::error::{Error, Result};
use crate::spec::scenario::fitting::WITHOUT_FILL;
use crate::spec::scenario::{Scenario, glob, is_named};
use crate::spec::yaml::{self, Node, Position, Problem, Problems, Source, closest_name};

pub(crate) const KIND: &str = "KnownFailures";
/// What the name of each finding of the sweep begins with.
pub(crate) const FOUND_BY_SWEEP: &str = "found-";

/// Scenarios that a target is known to fail. They stay failed in the report, but do not fail the run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct KnownFailuresFile {
    #[serde(rename = "apiVersion")]
    #[schemars(extend("const" = yaml::API_VERSION))]
    _api_version: String,
    #[serde(rename = "kind")]
    #[schemars(extend("const" = KIND))]
    _kind: String,
    #[serde(default)]
    failures: Vec<KnownFailure>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KnownFailure {
    /// A name or a glob, as for `--scenario`.
    scenario: String,
    /// Why it fails, such as a link to the bug.
    reason: String,
    /// The requirements that it may break. Breaking another is a regression. Default: any.
    violates: Option<Vec<String>>,
    /// Whether it fails only at times, so that a pass does not show it to be mended.
    #[serde(default)]
    flaky: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct KnownFailures(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    matcher: GlobMatcher,
    failure: KnownFailure,
    /// Where its `scenario` stands.
    place: (Arc<Source>, Position),
}

impl KnownFailures {
    /// With no path, nothing is known to fail.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        path.map_or(Ok(Self::default()), |path| Self::from_source(&Source::read(path)?))
    }

    fn from_source(source: &Source) -> Result<Self> {
        let (documents, mut problems) = (source.documents()?, Problems::default());
        if documents.is_empty() {
            let help = format!("start it with `apiVersion: {}` and `kind: {KIND}`", yaml::API_VERSION);
            problems.push(Problem::new("the file is empty").help(help));
        }
        let lists = documents.iter().filter_map(|document| Self::read_document(document, source, &mut problems));
        let all = Self(lists.flat_map(|list| list.0).collect());
        problems.check(source).map(|()| all)
    }

    pub fn read_document(document: &Node, source: &Source, problems: &mut Problems) -> Option<Self> {
        problems.note(yaml::check_header(document, KIND))?;
        let file: KnownFailuresFile = document.read_fields(problems)?;
        let (mut entries, source) = (Vec::new(), Arc::new(source.clone()));
        for (failure, place) in file.failures.into_iter().zip(document.field("failures").items()) {
            let is_unknown = |id: &&String| CATALOGUE.requirement(id).is_none();
            for id in failure.violates.iter().flatten().filter(is_unknown) {
                let known = CATALOGUE.requirements().map(|requirement| requirement.id.as_str());
                problems.push(Problem::unknown("requirement", id, known).at(place.field("violates").find(id).at));
            }
            let at = place.field("scenario").at;
            let matcher = problems.note(glob(&failure.scenario).map_err(|problem| problem.at(at)));
            entries.extend(matcher.map(|matcher| Entry { matcher, failure, place: (source.clone(), at) }));
        }
        Some(Self(entries))
    }

    /// Refuses an entry that stands for no built-in scenario, and for none of the user's `own`.
    pub fn check_names<'a>(&self, own: impl IntoIterator<Item = &'a Scenario>) -> Result<()> {
        let all: Vec<&Scenario> = own.into_iter().chain(Scenario::suite()).collect();
        let written = self.0.iter().filter(|entry| !entry.failure.scenario.starts_with(FOUND_BY_SWEEP));
        let names = Vec::from_iter(all.iter().flat_map(|it| [it.name.clone(), it.name.clone() + WITHOUT_FILL]));
        let idle = written.filter(|entry| !names.iter().any(|it| is_named(&entry.matcher, it)));
        let complaints = idle.map(|Entry { failure, place: (source, at), .. }| {
            let help = match closest_name(&failure.scenario, all.iter().flat_map(|it| [it.name(), it.file_name()])) {
                Some(name) => format!("did you mean `{name}`?"),
                None => "remove the entry or, if the scenario is your own, give its file too".into(),
            };
            source.error([Problem::new(format!("`{}` matches no scenario", failure.scenario)).at(*at).help(help)])
        });
        let complaints: Vec<_> = complaints.map(|error| error.to_string()).collect();
        if complaints.is_empty() { Ok(()) } else { Err(Error::usage(complaints.join("\n"))) }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Notes in an outcome and its findings which failures are known, and which passes are unexpected.
    pub fn mark(&self, outcome: &mut Outcome) {
        let reason = self.reason_for(outcome);
        // A story and its findings are known together, whichever of them is listed.
        for index in 0..outcome.findings.len() {
            let finding = &outcome.findings[index];
            let known = self.reason_for_failure(&[&finding.name, &outcome.name], finding);
            outcome.findings[index].known_failure = known;
        }
        let failed = outcome.findings.iter().filter(|it| it.verdict == Verdict::Failed);
        let of_findings: Option<Vec<_>> = failed.map(|it| it.known_failure.clone()).collect();
        outcome.known_failure = reason.or(of_findings.and_then(|reasons| reasons.into_iter().next()));
    }

    fn reason_for(&self, outcome: &Outcome) -> Option<String> {
        let is_mended = |entry: &&Entry| entry.is_mended_in(outcome);
        let of_a_pass = self.0.iter().find(is_mended).map(|entry| entry.failure.reason.clone());
        of_a_pass.or_else(|| self.reason_for_failure(&[&outcome.name], outcome))
    }

    /// Each violation must have an entry under one of these names.
    fn reason_for_failure(&self, names: &[&str], outcome: &Outcome) -> Option<String> {
        let entries = outcome.violations.iter().map(|it| self.entry_for(names, &it.requirement));
        let entries = entries.collect::<Option<Vec<_>>>().filter(|_| outcome.verdict == Verdict::Failed)?;
        entries.first().map(|entry| entry.failure.reason.clone())
    }

    fn entry_for(&self, names: &[&str], requirement: &String) -> Option<&Entry> {
        self.0.iter().find(|Entry { matcher, failure, .. }| {
            names.iter().any(|name| is_named(matcher, name))
                && failure.violates.as_ref().is_none_or(|ids| ids.contains(requirement))
        })
    }

    /// The listed findings that a whole sweep no longer has. A race can give a bug another name, so one counts as mended
    /// only once its symptom is gone.
    pub fn mended_findings(&self, outcomes: &[Outcome]) -> Vec<String> {
        let symptom = |name: &str| name.split("-on-").next().unwrap_or_default().trim_end_matches('*').to_owned();
        let findings = || outcomes.iter().flat_map(|it| &it.findings);
        let is_gone = |Entry { matcher, failure, .. }: &&Entry| {
            failure.scenario.starts_with(FOUND_BY_SWEEP)
                && !failure.flaky
                && !findings().any(|it| matcher.is_match(&it.name) || it.name.starts_with(&symptom(&failure.scenario)))
        };
        self.0.iter().filter(is_gone).map(|entry| entry.failure.scenario.clone()).collect()
    }
}

impl Entry {
    /// A sample of a story may have missed the case that fails.
    fn is_mended_in(&self, outcome: &Outcome) -> bool {
        outcome.verdict == Verdict::Passed
            && !outcome.is_sampled()
            && !self.failure.flaky
            && is_named(&self.matcher, &outcome.name)
    }
}
