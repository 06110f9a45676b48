//! A list of the scenarios that a target is known to fail, so that only a regression fails a run.

use std::path::Path;
use std::sync::Arc;

use globset::GlobMatcher;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::checker::{Outcome, Verdict};
use crate::model::catalogue::CATALOGUE;
use crate::model::error::{Error, Result};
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
        let idle = written.filter(|entry| !all.iter().any(|it| is_named(&entry.matcher, it.name())));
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

    /// Notes in an outcome that its failure is known, or that its pass is unexpected.
    pub fn mark(&self, outcome: &mut Outcome) {
        let covers = |Entry { matcher, failure, .. }: &&Entry| {
            let is_allowed = |id| failure.violates.as_ref().is_none_or(|ids| ids.contains(id));
            matches!(outcome.verdict, Verdict::Failed | Verdict::Passed)
                && is_named(matcher, &outcome.name)
                && outcome.violations.iter().all(|violation| is_allowed(&violation.requirement))
        };
        let reason = self.0.iter().find(covers).map(|entry| entry.failure.reason.clone());
        // A story and its findings are known together, whichever of them is listed.
        for finding in outcome.findings.iter_mut().filter(|it| it.verdict == Verdict::Failed) {
            finding.known_failure = finding.known_failure.take().or(reason.clone());
        }
        let failed = outcome.findings.iter().filter(|it| it.verdict == Verdict::Failed);
        let of_findings: Option<Vec<_>> = failed.map(|it| it.known_failure.clone()).collect();
        outcome.known_failure = reason.or(of_findings.and_then(|reasons| reasons.into_iter().next()));
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn read(failures: &str) -> Result<KnownFailures> {
        let text = format!("apiVersion: ipamcheck/v1\nkind: KnownFailures\nfailures:\n- {failures}");
        KnownFailures::from_source(&Source::new("known.yaml", &text))
    }

    #[rstest]
    #[case::every_row("{scenario: leak, reason: r}", "failed", true)]
    #[case::this_row("{scenario: leak/ipv4, reason: r}", "failed", true)]
    #[case::another_row("{scenario: leak/ipv6, reason: r}", "failed", false)]
    #[case::glob("{scenario: 'le*', reason: r}", "failed", true)]
    #[case::same_fault("{scenario: leak, reason: r, violates: [CORE-05, INV-01]}", "failed", true)]
    #[case::new_fault_as_well("{scenario: leak, reason: r, violates: [CORE-05]}", "failed", false)]
    #[case::a_step_of_ones_own("{scenario: leak, reason: r, violates: [EXPECT]}", "failed", false)]
    #[case::not_a_failure("{scenario: leak, reason: r}", "inconclusive", false)]
    fn only_the_listed_failure_is_known(#[case] entry: &str, #[case] verdict: &str, #[case] is_known: bool) {
        let violations = ["CORE-05", "INV-01"].map(|id| json!({"requirement": id, "message": ""}));
        let outcome =
            json!({"name": "leak/ipv4", "verifies": [], "verdict": verdict, "seconds": 0, "violations": violations});
        let mut outcome: Outcome = serde_json::from_value(outcome).unwrap();
        read(entry).unwrap().mark(&mut outcome);
        assert_eq!(outcome.is_known_failure(), is_known);
    }

    #[rstest]
    #[case("mask-grows", None)]
    #[case("new-node/ipv6", None)]
    #[case("own*", None)]
    #[case("mask-grwos*", Some("did you mean `mask-grows*`?"))]
    #[case("zzz", Some("give its file too"))]
    fn an_entry_must_match_a_scenario(#[case] name: &str, #[case] cure: Option<&str>) {
        let checked =
            read(&format!("{{scenario: '{name}', reason: r}}")).unwrap().check_names([&Scenario::blank("own-1")]);
        let error = checked.err().map(|error| error.to_string());
        assert_eq!(error.is_some(), cure.is_some(), "{error:?}");
        assert!(error.zip(cure).is_none_or(|(it, cure)| it.starts_with("known.yaml:4:14: ") && it.ends_with(cure)));
    }

    #[rstest]
    #[case("{scenario: leak}", "known.yaml:4:3: `reason` is missing")]
    #[case("{scenario: leak, reason: r, violates: [INV-1]}", "known.yaml:4:42: unknown requirement `INV-1`")]
    #[case("{scenario: '[', reason: r}", "known.yaml:4:14: ")]
    fn a_bad_entry_is_placed(#[case] entry: &str, #[case] start: &str) {
        let error = read(entry).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}
