//! Several runs side by side.

use std::path::Path;

use serde_json::{Value, json};

use super::requirement_result::RequirementResult;
use super::{Report, Stored, render};
use crate::checker::Verdict;
use crate::host::files::write_text;
use crate::model::catalogue::{CATALOGUE, Profile, Requirement};
use crate::model::error::Result;

/// Writes report.md and report.html, and under runs/ each run in full. Returns the Markdown.
pub(crate) fn compare(runs: &[Stored], out: &Path) -> Result<String> {
    for (run, number) in runs.iter().zip(1..) {
        let folder = out.join(format!("runs/{number}"));
        run.copy_evidence(&folder)?;
        run.report.write(&folder)?;
    }
    let context = context(&runs.iter().map(|run| &run.report).collect::<Vec<_>>());
    let markdown = render::template("comparison.md", &context)?;
    write_text(&out.join("report.md"), &markdown)?;
    write_text(&out.join("report.html"), &render::template("comparison.html", &context)?)?;
    Ok(markdown)
}

fn context(reports: &[&Report]) -> Value {
    let was_run = |profile: &&Profile| reports.iter().any(|report| report.outcomes_in(&profile.name).next().is_some());
    let profiles: Vec<&Profile> = CATALOGUE.profiles.iter().filter(was_run).collect();
    let invariants = CATALOGUE.invariants.iter().map(|it| row(reports, it, RequirementResult::of_invariant));
    let requirements = profiles.iter().flat_map(|profile| &profile.requirements);
    let requirements = requirements.map(|it| row(reports, it, RequirementResult::of_requirement));
    json!({
        "runs": (0..reports.len()).map(|index| column(reports, index)).collect::<Vec<_>>(),
        "profiles": profiles.iter().map(|profile| json!({
            "name": profile.name,
            "title": profile.title,
            "cells": reports.iter().map(|report| cell(report, profile)).collect::<Vec<_>>(),
        })).collect::<Vec<_>>(),
        "requirements": invariants.chain(requirements).collect::<Vec<_>>(),
    })
}

fn column(reports: &[&Report], index: usize) -> Value {
    let name = |report: &Report| match &report.cluster {
        Some(cluster) => format!("{} on {}", report.target, cluster.kubernetes),
        None => report.target.to_string(),
    };
    let report = reports[index];
    let is_unique = reports.iter().filter(|other| name(other) == name(report)).count() == 1;
    let failures = report.scenarios.iter().filter(|outcome| outcome.verdict == Verdict::Failed).map(|outcome| {
        let caveats =
            report.caveat(outcome.profile.as_deref()).into_iter().chain(outcome.extended.then_some("extended"));
        json!({"name": outcome.name, "violation": outcome.violations.first(), "notes": caveats.collect::<Vec<_>>()})
    });
    json!({
        "label": if is_unique { name(report) } else { format!("{} ({})", name(report), index + 1) },
        "command": report.command,
        "tally": report.tally(report.scenarios.iter()),
        "incomplete": report.interrupted || report.error.is_some(),
        "failures": failures.collect::<Vec<_>>(),
    })
}

fn cell(report: &Report, profile: &Profile) -> Option<Value> {
    let found = report.profile(Some(&profile.name))?;
    let tally = report.tally(report.outcomes_in(&profile.name));
    Some(json!({"result": found.result, "note": report.caveat(Some(&profile.name)), "tally": tally}))
}

fn row<'a>(
    reports: &[&'a Report],
    of: &'a Requirement,
    requirement_result: fn(&'a Report, &'a Requirement) -> RequirementResult<'a>,
) -> Value {
    let cells: Vec<_> = reports.iter().map(|report| requirement_result(report, of)).collect();
    json!({"failed": cells.iter().any(|cell| cell.result == Verdict::Failed.to_string()), "cells": cells})
}
