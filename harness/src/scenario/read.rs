//! From YAML to valid scenarios, with all the problems of a file at once.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Scenario, Step, Validator, WrittenStep, check_name, starts_running};
use crate::catalogue::CATALOGUE;
use crate::cidr::Cidr;
use crate::error::Result;
use crate::pool::Pool;
use crate::yaml::{self, Node, Position, Problem, Problems, Source, Value};

const MOST_ROWS: usize = 1000;

/// A scenario of ipamcheck.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(dead_code, reason = "some fields are read item by item, and stand here for the schema and for suggestions")]
pub(crate) struct ScenarioFile {
    #[schemars(extend("const" = yaml::API_VERSION))]
    api_version: String,
    #[schemars(extend("const" = "Scenario"))]
    kind: String,
    name: String,
    description: Option<String>,
    profile: Option<String>,
    /// Requirement IDs. A failed step is charged to the first.
    #[serde(default)]
    verifies: Vec<String>,
    /// Bug reports or documents that the scenario comes from.
    #[serde(default)]
    sources: Vec<String>,
    /// Rows of values for `$column`. The scenario runs once for each.
    #[serde(default)]
    table: BTreeMap<String, BTreeMap<String, serde_json::Value>>,
    #[serde(default)]
    pools: Vec<Pool>,
    #[serde(default)]
    service_ranges: Vec<Cidr>,
    replicas: Option<usize>,
    #[serde(default)]
    steps: Vec<Step>,
}

pub(crate) fn read_source(source: &Source) -> Result<Vec<Scenario>> {
    let mut problems = Problems::default();
    let documents = source.documents()?;
    if documents.is_empty() {
        let problem = Problem::new("there is no scenario in this file").at(Position { line: 1, column: 1 });
        problems.push(problem.help("write one, starting with `apiVersion: ipamcheck/v1` and `kind: Scenario`"));
    }
    // A file or a folder may keep a target, and its known failures, beside its scenarios.
    let is_companion = |document: &Node| matches!(document.field("kind").text(), Some("Target" | "KnownFailures"));
    let documents = documents.into_iter().filter(|document| !is_companion(document));
    let scenarios = documents.flat_map(|each| read_document(each, source.name(), &mut problems)).collect();
    problems.check(source).map(|()| scenarios)
}

pub(crate) fn read_document(mut document: Node, file: &str, problems: &mut Problems) -> Vec<Scenario> {
    if problems.note(yaml::check_header(&document, "Scenario")).is_none() {
        return Vec::new();
    }
    let Some(table) = document.remove("table") else {
        return read_row(document, None, file, problems).into_iter().collect();
    };
    if table.entries().is_empty() || table.entries().len() > MOST_ROWS {
        let help = "write it as `table: {ROW: {COLUMN: VALUE}}`";
        problems.push(table.problem(format!("a table needs from 1 to {MOST_ROWS} named rows")).help(help));
        return Vec::new();
    }
    table.entries().iter().filter_map(|row| read_row(document.clone(), Some(row), file, problems)).collect()
}

fn read_row(mut document: Node, row: Option<&(Node, Node)>, file: &str, problems: &mut Problems) -> Option<Scenario> {
    let before = problems.count();
    if let Some((name, columns)) = row {
        problems.note(check_name("row", name.text().unwrap_or_default(), name));
        substitute(&mut document, columns, problems);
        if problems.count() > before {
            return None;
        }
    }
    let digest = document.digest();
    let whole = document.clone();
    let pool_nodes = take_list(&mut document, "pools", problems);
    let mut step_nodes = take_list(&mut document, "steps", problems);
    step_nodes.retain(|step| !matches!(&step.value, Value::Map(entries) if entries.is_empty()));
    let fields: Option<ScenarioFile> = document.read_fields(problems);
    if step_nodes.is_empty() && problems.count() == before {
        problems.push(whole.field("steps").problem("the scenario has no steps").help("list some under `steps:`"));
    }

    let pools: Vec<Option<Pool>> = pool_nodes.iter().map(|pool| pool.read_fields(problems)).collect();
    let steps: Vec<Option<WrittenStep>> = step_nodes.iter().map(|step| problems.note(read_step(step))).collect();
    let running = starts_running(steps.iter().flatten().map(|written| &written.step));
    let replicas = whole.get("replicas").and_then(|count| count.read().ok());
    let mut validator = Validator::new(replicas, running);
    validator.replicas(whole.field("replicas"), problems);
    for unread in pool_nodes.iter().zip(&pools).filter(|(_, pool)| pool.is_none()) {
        validator.skip(unread.0);
    }
    let pools: Vec<Pool> = pools.into_iter().flatten().collect();
    validator.set_pools(&pools, whole.field("pools"), problems);
    for (node, step) in step_nodes.iter().zip(&steps) {
        match step {
            Some(written) => validator.step(&written.step, node, problems),
            None => validator.skip(node),
        }
    }

    let fields = fields?;
    validator.service_ranges(&fields.service_ranges, whole.field("serviceRanges"), problems);
    check_identity(&fields, &whole, problems);
    (problems.count() == before).then(|| Scenario {
        name: row.map_or(fields.name.clone(), |(row, _)| format!("{}/{row}", fields.name)),
        description: fields.description.map(|text| text.trim().to_owned()),
        profile: fields.profile,
        verifies: fields.verifies,
        sources: fields.sources,
        pools,
        service_ranges: fields.service_ranges,
        replicas: fields.replicas,
        steps: steps.into_iter().flatten().collect(),
        needs: validator.into_needs(),
        digest,
        file: file.into(),
    })
}

pub(crate) fn read_step(node: &Node) -> Result<WrittenStep, Problem> {
    let text = match node.entries() {
        [(name, value)] => format!("{name}: {value}"),
        _ => node.to_string(),
    };
    Ok(WrittenStep { step: node.read()?, text })
}

fn take_list(document: &mut Node, field: &str, problems: &mut Problems) -> Vec<Node> {
    match document.remove(field) {
        Some(Node { value: Value::List(items), .. }) => items,
        Some(other) if !other.is_null() => {
            problems.push(other.problem(format!("`{field}` must be a list")).help("start each item with `- `"));
            Vec::new()
        }
        _ => Vec::new(),
    }
}

fn substitute(document: &mut Node, columns: &Node, problems: &mut Problems) {
    document.visit_scalars(&mut |scalar| {
        let Some(column) = scalar.text().and_then(|text| text.strip_prefix('$')) else { return };
        match columns.get(column) {
            Some(value) => *scalar = value.clone(),
            None => {
                let known = columns.entries().iter().filter_map(|(name, _)| name.text());
                problems.push(Problem::unknown("column", column, known).at(scalar.at));
            }
        }
    });
}

fn check_identity(fields: &ScenarioFile, document: &Node, problems: &mut Problems) {
    problems.note(check_name("scenario", &fields.name, document.field("name")));
    if let Some(profile) = fields.profile.as_deref().filter(|name| CATALOGUE.profile(name).is_none()) {
        problems.push(Problem::unknown("profile", profile, CATALOGUE.profile_names()).at(document.field("profile").at));
    }
    for id in fields.verifies.iter().filter(|id| CATALOGUE.requirement(id).is_none()) {
        let known = CATALOGUE.requirements().map(|requirement| requirement.id.as_str());
        problems.push(Problem::unknown("requirement", id, known).at(document.field("verifies").find(id).at));
    }
}
