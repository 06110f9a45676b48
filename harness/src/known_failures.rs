//! A list of the scenarios that a target is known to fail, so that only a regression fails a run.

use std::path::Path;

use globset::GlobMatcher;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::catalogue::CATALOGUE;
use crate::checker::{UNNAMED_EXPECTATION, Verdict};
use crate::error::Result;
use crate::report::Outcome;
use crate::scenario::glob;
use crate::yaml::{self, Node, Problem, Problems, Source};

pub(crate) const KIND: &str = "KnownFailures";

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
pub(crate) struct KnownFailures(Vec<(GlobMatcher, KnownFailure)>);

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
        let lists = documents.iter().filter_map(|document| Self::read_document(document, &mut problems));
        let all = Self(lists.flat_map(|list| list.0).collect());
        problems.check(source).map(|()| all)
    }

    pub fn read_document(document: &Node, problems: &mut Problems) -> Option<Self> {
        problems.note(yaml::check_header(document, KIND))?;
        let file: KnownFailuresFile = document.read_fields(problems)?;
        let mut entries = Vec::new();
        for (failure, place) in file.failures.into_iter().zip(document.field("failures").items()) {
            let is_unknown = |id: &&String| *id != UNNAMED_EXPECTATION && CATALOGUE.requirement(id).is_none();
            for id in failure.violates.iter().flatten().filter(is_unknown) {
                let known = CATALOGUE.requirements().map(|requirement| requirement.id.as_str());
                problems.push(Problem::unknown("requirement", id, known).at(place.field("violates").find(id).at));
            }
            let matcher = glob(&failure.scenario).map_err(|problem| problem.at(place.field("scenario").at));
            entries.extend(problems.note(matcher).map(|matcher| (matcher, failure)));
        }
        Some(Self(entries))
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Notes in an outcome that its failure is known, or that its pass is unexpected.
    pub fn mark(&self, outcome: &mut Outcome) {
        let name = outcome.name.as_str();
        let without_row = name.split_once('/').map_or(name, |(file, _)| file);
        let covers = |(matcher, failure): &&(GlobMatcher, KnownFailure)| {
            let is_allowed = |id| failure.violates.as_ref().is_none_or(|ids| ids.contains(id));
            matches!(outcome.verdict, Verdict::Failed | Verdict::Passed)
                && (matcher.is_match(name) || matcher.is_match(without_row))
                && outcome.violations.iter().all(|violation| is_allowed(&violation.requirement))
        };
        outcome.known_failure = self.0.iter().find(covers).map(|(_, failure)| failure.reason.clone());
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
    #[case("{scenario: leak}", "known.yaml:4:3: `reason` is missing")]
    #[case("{scenario: leak, reason: r, violates: [INV-1]}", "known.yaml:4:42: unknown requirement `INV-1`")]
    #[case("{scenario: '[', reason: r}", "known.yaml:4:14: ")]
    fn a_bad_entry_is_placed(#[case] entry: &str, #[case] start: &str) {
        let error = read(entry).unwrap_err().to_string();
        assert!(error.starts_with(start), "{error}");
    }
}
