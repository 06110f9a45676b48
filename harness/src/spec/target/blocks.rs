//! Where a target keeps blocks, and how a scenario can put some there.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use minijinja::value::Serde;
use minijinja::{Environment, ErrorKind, Expression, UndefinedBehavior};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::nodes::Preset;
use super::template;
use crate::spec::yaml::{Node, Problem, Problems, did_you_mean};

/// With no place given, blocks are in `spec.podCIDRs`. Several places add up.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Blocks {
    /// An annotation of the node.
    pub annotation: Option<String>,
    /// An object with the node's name.
    pub object: Option<PerNodeObject>,
    /// Objects of any kind, namespace and name.
    #[serde(default)]
    pub claims: Vec<ClaimSource>,
    /// The writes by which a scenario gives a `node` its `blocks`.
    #[serde(default)]
    pub preset: Vec<Preset>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PerNodeObject {
    pub api_version: String,
    pub kind: String,
    /// A JSON Pointer.
    pub path: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ClaimSource {
    pub api_version: String,
    pub kind: String,
    /// Default: all namespaces.
    pub namespace: Option<String>,
    /// A list or a map in the `object`, with one claim for each `item`.
    pub each: Option<String>,
    /// The node's name.
    pub node: String,
    /// A list of CIDRs, or text with commas.
    pub cidrs: String,
}

impl Blocks {
    /// Whether all blocks are kept in Node objects.
    pub fn are_on_nodes(&self) -> bool {
        self.object.is_none() && self.claims.iter().all(|source| source.api_version == "v1" && source.kind == "Node")
    }

    /// Whether the harness knows how to write a block here.
    pub fn can_be_preset(&self) -> bool {
        !self.preset.is_empty() || self.annotation.is_some() || (self.object.is_none() && self.claims.is_empty())
    }

    pub(super) fn check(&self, place: &Node, variables: &BTreeMap<String, String>, problems: &mut Problems) {
        if self.claims.is_empty() && place.get("claims").is_some() {
            problems.push(place.field("claims").problem("there are no claims").help("list one, or leave `claims` out"));
        }
        if self.object.as_ref().is_some_and(|object| !object.path.starts_with('/')) {
            let problem = place.field("object").field("path").problem("the path is no JSON Pointer");
            problems.push(problem.help("write it with slashes, such as /spec/cidrs"));
        }
        for (source, place) in self.claims.iter().zip(place.field("claims").items()) {
            let of_object = || variables.keys().map(String::as_str).chain(["object"]);
            let of_item: Vec<&str> = of_object().chain(source.each.as_ref().map(|_| "item")).collect();
            let each = source.each.iter().map(|each| ("each", each, of_object().collect()));
            for (field, text, known) in
                each.chain([("node", &source.node, of_item.clone()), ("cidrs", &source.cidrs, of_item)])
            {
                let checked = Query::new(text).and_then(|_| Query::check_names(text, &known));
                problems.note(checked.map_err(|problem| problem.at(place.field(field).at)));
            }
        }
    }
}

static QUERIES: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = template::environment(UndefinedBehavior::Chainable);
    environment.add_filter("fromjson", |value: minijinja::Value| match value.as_str() {
        Some(text) if text.trim().is_empty() => Ok(minijinja::Value::UNDEFINED),
        Some(text) => match serde_json::from_str::<Value>(text) {
            Ok(parsed) => Ok(Serde(parsed).into()),
            Err(_) => Err(minijinja::Error::new(ErrorKind::InvalidOperation, format!("{text} (which is no JSON)"))),
        },
        None => Ok(value),
    });
    environment
});

/// A template of a claim, compiled once. What an object lacks is nothing here, and no error.
pub(crate) enum Query {
    /// A single expression, which keeps its type.
    Value(Expression<'static, 'static>),
    Text(Box<Environment<'static>>),
}

impl Query {
    pub fn new(text: &str) -> Result<Self, Problem> {
        let expression = template::sole_expression(text.trim());
        if let Some(Ok(compiled)) = expression.map(|it| QUERIES.compile_expression_owned(it.to_owned())) {
            return Ok(Self::Value(compiled));
        }
        let mut environment = QUERIES.clone();
        environment.add_template_owned("claim", text.trim().to_owned()).map_err(|it| template::malformed(text, &it))?;
        Ok(Self::Text(environment.into()))
    }

    fn check_names(text: &str, known: &[&str]) -> Result<(), Problem> {
        let used = QUERIES.template_from_str(text).map(|parsed| parsed.undeclared_variables(false)).unwrap_or_default();
        let is_known = |name: &str| known.contains(&name) || QUERIES.globals().any(|(global, _)| global == name);
        match used.iter().filter(|name| !is_known(name)).min() {
            None => Ok(()),
            Some(name) => Err(Problem::new(format!("`{name}` has no value in the template {text:?}"))
                .help(if name == "item" { "add `each`".into() } else { did_you_mean(name, known.iter().copied()) })),
        }
    }

    /// An error tells what could not be read.
    pub fn ask(&self, context: &minijinja::Value) -> Result<Value, String> {
        let answer = match self {
            Self::Value(expression) => expression.eval(context.clone()).map(|value| json!(value)),
            Self::Text(all) => all.get_template("claim").and_then(|it| it.render(context.clone())).map(Value::from),
        };
        answer.map_err(|error| error.detail().map_or_else(|| error.kind().to_string(), Into::into))
    }
}
