//! `ipamcheck schema`

use clap::ValueEnum;
use schemars::generate::SchemaSettings;
use schemars::transform::transform_subschemas;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

use crate::spec::known_failures::KnownFailuresFile;
use crate::spec::scenario::ScenarioFile;
use crate::spec::scenario::steps::Step;
use crate::spec::target::TargetFile;
use crate::spec::yaml::Node;

const COLUMN: &str = r"^\$";

#[derive(Clone, Copy, Debug, ValueEnum)]
pub(super) enum FileKind {
    Scenario,
    Target,
    KnownFailures,
}

pub(super) fn of(kind: Option<FileKind>) -> Value {
    kind.map_or_else(any_kind, FileKind::schema)
}

impl FileKind {
    fn schema(self) -> Value {
        let mut schema = match self {
            Self::Scenario => scenario(),
            Self::Target => derive::<TargetFile>(),
            Self::KnownFailures => derive::<KnownFailuresFile>(),
        };
        schema.insert("title".into(), format!("ipamcheck {self:?}").into());
        schema.into()
    }
}

fn any_kind() -> Value {
    let (mut kinds, mut branches, mut definitions, mut draft) = (Vec::new(), Vec::new(), Map::new(), None);
    for mut schema in FileKind::value_variants().iter().map(|kind| kind.schema()) {
        let mut take = |key| schema.as_object_mut().and_then(|fields| fields.remove(key));
        draft = take("$schema");
        if let Some(Value::Object(more)) = take("definitions") {
            // A scenario's come first, and allow columns too.
            more.into_iter().for_each(|(name, definition)| _ = definitions.entry(name).or_insert(definition));
        }
        let kind = schema["properties"]["kind"]["const"].clone();
        branches.push(json!({"if": {"properties": {"kind": {"const": kind}}, "required": ["kind"]}, "then": schema}));
        kinds.push(kind);
    }
    json!({
        "$schema": draft, "title": "ipamcheck", "type": "object", "required": ["kind"],
        "properties": {"kind": {"enum": kinds}}, "allOf": branches, "definitions": definitions,
    })
}

/// Draft 7 is the one that every editor reads.
fn derive<T: JsonSchema>() -> Schema {
    SchemaSettings::draft07().with_transform(allow_any_spelling).into_generator().into_root_schema_for::<T>()
}

fn scenario() -> Schema {
    let mut schema = derive::<ScenarioFile>();
    if let Some(Value::Array(steps)) = schema.pointer_mut("/definitions/Step/oneOf") {
        steps.extend(Vec::from_iter(steps.iter().filter_map(other_spelling)));
        // A column may name the step.
        steps.push(json!({"type": "object", "minProperties": 1, "propertyNames": {"pattern": COLUMN}}));
    }
    allow_columns(&mut schema);
    schema
}

/// A step that needs no value may be written as a word, or as a map with nothing under that word.
fn other_spelling(step: &Value) -> Option<Value> {
    if let Some(word) = step["const"].as_str() {
        let nothing = json!({"type": ["null", "object"], "maxProperties": 0});
        return Some(json!({"type": "object", "required": [word], "properties": {word: nothing}, "maxProperties": 1}));
    }
    let word = step["required"][0].as_str()?;
    Node::word(word).read::<Step>().ok().map(|_| json!({"const": word, "description": step["description"]}))
}

/// The reader takes `1` for text, `"1"` for a number and nothing for an empty list, where the field calls for it.
fn allow_any_spelling(schema: &mut Schema) {
    transform_subschemas(&mut allow_any_spelling, schema);
    let mut types = match schema.get("type") {
        Some(Value::Array(types)) => types.clone(),
        other => other.into_iter().cloned().collect(),
    };
    let is = |name: &str| types.contains(&json!(name));
    match (is("string"), is("integer")) {
        (true, false) if ["const", "enum", "pattern"].iter().all(|it| schema.get(*it).is_none()) => {
            types.extend([json!("number"), json!("boolean")]);
        }
        (false, true) => {
            types.push(json!("string"));
            schema.insert("pattern".into(), json!("^-?[0-9]+$"));
        }
        (false, false) if is("boolean") => {
            types.push(json!("string"));
            schema.insert("pattern".into(), json!("^(true|True|TRUE|false|False|FALSE)$"));
        }
        (false, false) if (is("array") || is("object")) && !is("null") && schema.get("required").is_none() => {
            types.push(json!("null"));
        }
        _ => return,
    }
    schema.insert("type".into(), types.into());
}

/// Any value of a scenario may be a `$column` of its table.
fn allow_columns(schema: &mut Schema) {
    transform_subschemas(&mut allow_columns, schema);
    for (keyword, held) in schema.as_object_mut().into_iter().flatten() {
        let values: Vec<&mut Value> = match (keyword.as_str(), held) {
            ("properties", Value::Object(fields)) => fields.values_mut().collect(),
            ("items" | "additionalProperties", value) => vec![value],
            _ => continue,
        };
        for value in values.into_iter().filter(|value| value.is_object() && value.get("const").is_none()) {
            let description = value.as_object_mut().and_then(|fields| fields.remove("description"));
            *value = json!({"anyOf": [value.take(), {"type": "string", "pattern": COLUMN}]});
            if let Some(description) = description {
                value["description"] = description;
            }
        }
    }
}
