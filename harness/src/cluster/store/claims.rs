//! Blocks wherever the templates of `blocks.claims` find them.

use std::collections::BTreeMap;

use minijinja::value::Serde;
use serde_json::{Value, json};

use super::{BlockStore, Claim, StoreKind};
use crate::model::error::{Error, Result};
use crate::spec::target::{ClaimSource, Query};

pub(super) struct Claims {
    kind: StoreKind,
    each: Option<Query>,
    node: Query,
    cidrs: Query,
    variables: BTreeMap<String, minijinja::Value>,
}

impl Claims {
    pub fn new(source: &ClaimSource, variables: &BTreeMap<String, String>) -> Result<Self> {
        let compile = |text: &str| Query::new(text).map_err(|problem| Error::usage(problem.message));
        let mut claims = Self {
            kind: StoreKind::new(&source.api_version, &source.kind),
            each: source.each.as_deref().map(compile).transpose()?,
            node: compile(&source.node)?,
            cidrs: compile(&source.cidrs)?,
            variables: variables.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect(),
        };
        if let Some(namespace) = &source.namespace {
            claims.kind.namespace = compile(namespace)?.ask(&claims.context(&[])).ok().and_then(name_in);
        }
        Ok(claims)
    }

    fn context(&self, values: &[(&str, &minijinja::Value)]) -> minijinja::Value {
        let mut context = self.variables.clone();
        context.extend(values.iter().map(|&(name, value)| (name.into(), value.clone())));
        context.into()
    }

    fn claim(&self, object: &Value, context: &minijinja::Value) -> Vec<Claim> {
        let node = self.node.ask(context);
        let cidrs = self.cidrs.ask(context).and_then(|cidrs| node.clone().and(Ok(cidrs))).unwrap_or_else(unreadable);
        self.kind.claims(object, node.ok().and_then(name_in).as_deref(), &cidrs)
    }
}

impl BlockStore for Claims {
    fn kind(&self) -> &StoreKind {
        &self.kind
    }

    fn claims(&self, object: &Value) -> Vec<Claim> {
        let namespaces = self.kind.namespace.as_deref().zip(object["metadata"]["namespace"].as_str());
        if namespaces.is_some_and(|(wanted, found)| wanted != found) {
            return Vec::new();
        }
        let whole = minijinja::Value::from(Serde(object));
        let context = self.context(&[("object", &whole)]);
        let Some(each) = &self.each else { return self.claim(object, &context) };
        let claim =
            |item: Value| self.claim(object, &self.context(&[("object", &whole), ("item", &Serde(item).into())]));
        match each.ask(&context).and_then(items_in) {
            Ok(items) => items.into_iter().flat_map(claim).collect(),
            Err(text) => self.kind.claims(object, None, &unreadable(text)),
        }
    }
}

/// As JSON text, so that it is not cut at its commas.
fn unreadable(text: String) -> Value {
    json!([text]).to_string().into()
}

fn items_in(value: Value) -> Result<Vec<Value>, String> {
    match value {
        Value::Null => Ok(Vec::new()),
        Value::String(text) if text.is_empty() => Ok(Vec::new()),
        Value::Array(items) => Ok(items),
        Value::Object(map) => Ok(map.into_iter().map(|(key, value)| json!({"key": key, "value": value})).collect()),
        other => Err(format!("{other} (where `each` takes a list or a map)")),
    }
}

fn name_in(value: Value) -> Option<String> {
    let name = match value {
        Value::Null => return None,
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    };
    Some(name).filter(|name| !name.is_empty())
}
