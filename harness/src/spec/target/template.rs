//! Fills in the templates of a target file.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::LazyLock;

use minijinja::value::{Serde, ValueKind};
use minijinja::{Environment, UndefinedBehavior};
use serde_json::{Map, Value, json};

use super::{Feature, TargetFile};
use crate::model::cidr::{Cidr, Family};
use crate::model::pool::Pool;
use crate::spec::yaml::{Problem, did_you_mean};

/// What one replica is to be told.
pub(crate) struct Setting<'a> {
    pub kubeconfig: &'a Path,
    pub dir: &'a Path,
    pub port: u16,
    /// In the order of the file's `port_names`.
    pub ports: &'a [u16],
    pub replica: usize,
    pub replicas: usize,
    /// Where a pod reaches the API server without a Service.
    pub api_server: Option<SocketAddr>,
    pub pools: &'a [Pool],
    pub service_ranges: &'a [Cidr],
}

impl<'a> Setting<'a> {
    /// Made-up values, to try templates on before anything starts.
    pub fn sample(pools: &'a [Pool]) -> Self {
        let (kubeconfig, dir) = (Path::new("kubeconfig"), Path::new("."));
        Self {
            kubeconfig,
            dir,
            port: 1,
            ports: &[],
            replica: 0,
            replicas: 1,
            api_server: None,
            pools,
            service_ranges: &[],
        }
    }
}

/// Pools that use what the target claims, so that trying a template takes as many of its branches as it can.
pub(super) fn sample_pools(file: &TargetFile) -> Vec<Pool> {
    let range = |family: Family| file.families.contains(&family).then(|| Cidr::around(family, 0, 16));
    let (ipv4, ipv6) = (range(Family::Ipv4), range(Family::Ipv6));
    let pool = Pool { name: "sample".into(), ipv4, ipv6, host_bits: 8, ..Pool::default() };
    let from_flags = file.has(Feature::FlagPool).then(|| Pool { via_flags: true, ..pool.clone() });
    [pool].into_iter().chain(from_flags).collect()
}

pub(super) fn context(variables: &BTreeMap<String, String>, setting: &Setting<'_>) -> Value {
    let pools: Vec<&Pool> = setting.pools.iter().filter(|pool| !pool.via_flags).collect();
    let api_server = setting.api_server.unwrap_or((Ipv4Addr::LOCALHOST, 6443).into());
    let extra = json!({
        "apiServer": {"host": api_server.ip(), "port": api_server.port()},
        "kubeconfig": setting.kubeconfig.to_string_lossy(),
        "dir": setting.dir.to_string_lossy(),
        "port": setting.port,
        "replica": setting.replica,
        "replicas": setting.replicas,
        "pools": pools.iter().copied().map(pool_value).collect::<Vec<_>>(),
        "flagPool": setting.pools.iter().find(|pool| pool.via_flags).map(pool_value),
        "serviceRanges": setting.service_ranges,
    });
    object_context(variables, pools.first().copied(), extra)
}

/// Adds the named ports. Those that have no number yet get a made-up one.
pub(super) fn for_launch(mut context: Value, file: &TargetFile, numbers: &[u16]) -> Value {
    if !file.node_command.is_empty() {
        // Replicas share `env` and `files` with the agents.
        context["node"] = Value::Null;
    }
    for (name, number) in file.port_names().zip(numbers.iter().chain(std::iter::repeat(&1))) {
        context["ports"][name] = json!(number);
    }
    context
}

pub(super) fn object_context(variables: &BTreeMap<String, String>, pool: Option<&Pool>, mut extra: Value) -> Value {
    extra["pool"] = json!(pool.map(pool_value));
    for (name, value) in variables {
        extra[name] = json!(value);
    }
    extra
}

fn pool_value(pool: &Pool) -> Value {
    let mask = |range: Option<Cidr>| range.map(|range| range.family().bits() - pool.host_bits_in(range.family()));
    json!({
        "name": pool.name,
        "ipv4": pool.ipv4,
        "ipv6": pool.ipv6,
        "ranges": pool.ranges().collect::<Vec<_>>(),
        "hostBits": pool.host_bits,
        "hostBitsIPv6": pool.host_bits_ipv6,
        "maskIPv4": mask(pool.ipv4),
        "maskIPv6": mask(pool.ipv6),
        "selector": pool.selector.as_ref().map(|terms| json!({"nodeSelectorTerms": terms})),
    })
}

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| environment(UndefinedBehavior::Strict));

pub(super) fn environment(undefined: UndefinedBehavior) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    super::filters::add_to(&mut environment);
    // Flags and config files want `true` and nothing, where Jinja prints `True` and `None`.
    environment.set_formatter(|out, state, value| match value.kind() {
        ValueKind::None => Ok(()),
        ValueKind::Bool => Ok(write!(out, "{}", value.is_true())?),
        _ => minijinja::escape_formatter(out, state, value),
    });
    environment
}

/// The expression, if the template is nothing but one.
pub(super) fn sole_expression(template: &str) -> Option<&str> {
    template.strip_prefix("{{")?.strip_suffix("}}").filter(|inside| !inside.contains("{{"))
}

pub(super) fn text(template: &str, context: &Value) -> Result<String, Problem> {
    let rendered =
        ENVIRONMENT.render_str(template, Serde(context)).map_err(|error| explain(template, context, &error))?;
    // Jinja drops one final newline, which a config file may need.
    Ok(if template.ends_with('\n') { rendered + "\n" } else { rendered })
}

/// Renders each string of an object. One that is a single expression keeps its type; `none` leaves its field out.
pub(super) fn object(template: &Value, context: &Value) -> Result<Value, Problem> {
    match template {
        Value::String(template) => {
            let rendered = text(template, context)?;
            let Some(expression) = sole_expression(template) else { return Ok(rendered.into()) };
            let value =
                ENVIRONMENT.compile_expression_owned(expression.to_owned()).and_then(|each| each.eval(Serde(context)));
            Ok(json!(value.map_err(|error| explain(template, context, &error))?))
        }
        Value::Array(items) => items.iter().map(|item| object(item, context)).collect(),
        Value::Object(fields) => {
            let mut rendered = Map::new();
            for (key, value) in fields {
                rendered
                    .extend(Some(object(value, context)?).filter(|value| !value.is_null()).map(|v| (key.clone(), v)));
            }
            Ok(rendered.into())
        }
        other => Ok(other.clone()),
    }
}

fn explain(template: &str, context: &Value, error: &minijinja::Error) -> Problem {
    let mut known = Vec::new();
    for (name, value) in context.as_object().into_iter().flatten() {
        known.push(name.clone());
        known.extend(value.as_object().into_iter().flatten().map(|(field, _)| format!("{name}.{field}")));
    }
    let used = ENVIRONMENT.template_from_str(template).map(|parsed| parsed.undeclared_variables(true));
    match used.unwrap_or_default().into_iter().filter(|name| !known.contains(name)).min() {
        Some(name) => Problem::new(format!("`{name}` has no value in the template {template:?}"))
            .help(did_you_mean(&name, known.iter().map(String::as_str))),
        None => malformed(template, error),
    }
}

pub(super) fn malformed(template: &str, error: &minijinja::Error) -> Problem {
    let fault = error.detail().map_or_else(|| error.kind().to_string(), Into::into);
    Problem::new(format!("the template {template:?} is wrong: {fault}"))
        .help("templates are MiniJinja, such as `--range={{ pool.ipv4 }}`")
}
