//! From YAML to valid scenarios, with all the problems of a file at once.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Scenario, Step, Validator, WrittenStep, check_name, table};
use crate::model::catalogue::CATALOGUE;
use crate::model::cidr::Cidr;
use crate::model::error::Result;
use crate::model::pool::Pool;
use crate::spec::yaml::{self, Node, Position, Problem, Problems, Source, Value};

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
    table::check_expansion(&documents).map_err(|problem| source.error([problem]))?;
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
        return read_row(document, None, file, &mut 0, problems).into_iter().collect();
    };
    let rows = problems.note(table::rows(&table)).unwrap_or_default();
    let mut expansion = 0;
    rows.iter().filter_map(|row| read_row(document.clone(), Some(row), file, &mut expansion, problems)).collect()
}

fn read_row(
    mut document: Node,
    row: Option<&table::Row>,
    file: &str,
    expansion: &mut usize,
    problems: &mut Problems,
) -> Option<Scenario> {
    let before = problems.count();
    if let Some(row) = row {
        table::substitute(&mut document, row, problems);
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

    for pool in &pool_nodes {
        pool.read_fields::<Pool>(problems);
    }
    let steps: Vec<WrittenStep> = step_nodes.iter().filter_map(|step| problems.note(read_step(step))).collect();
    // Past a pool or a step that makes no sense, every problem could be an echo of that one.
    let pools: Vec<Pool> = pool_nodes.iter().map(Node::read_as_meant).collect::<Option<_>>().unwrap_or_default();
    let is_whole = pools.len() == pool_nodes.len() && (!pools.is_empty() || problems.count() == before);
    let meant: Vec<Step> = step_nodes.iter().take_while(|_| is_whole).map_while(Node::read_as_meant).collect();
    let replicas = whole.get("replicas").and_then(|count| count.read().ok());
    let mut validator = Validator::new(replicas, Step::find_target_running(meant.iter()));
    validator.expansion = *expansion;
    validator.replicas(whole.field("replicas"), problems);
    let service_ranges = fields.as_ref().map_or(&[][..], |it| &it.service_ranges);
    problems.note(validator.service_ranges(service_ranges, whole.field("serviceRanges")));
    validator.is_open_ended = problems.count() > before;
    validator.set_pools(&pools, whole.field("pools"), problems);
    for (node, step) in step_nodes.iter().zip(&meant) {
        validator.step(step, node, problems);
    }
    *expansion = validator.expansion;

    let fields = fields?;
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
        steps,
        needs: validator.needs.0,
        digest,
        file: file.into(),
    })
}

pub(crate) fn read_step(node: &Node) -> Result<WrittenStep, Problem> {
    let (text, yaml) = match node.entries() {
        [(name, value)] => (format!("{name}: {value}"), format!("{name}: {value:#}")),
        _ => (node.to_string(), node.to_string()),
    };
    Ok(WrittenStep { step: node.read()?, text, yaml })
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
