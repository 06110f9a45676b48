//! Node selectors, matched as the scheduler matches them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) type Labels = BTreeMap<String, String>;

/// Matches a node if all its requirements do. A selector matches if any of its terms does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Term {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Expression>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_fields: Vec<Expression>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Expression {
    pub key: String,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
}

const NAME_FIELD: &str = "metadata.name";

impl Term {
    pub fn requiring(labels: &Labels) -> Self {
        let is = |(key, value): (&String, &String)| Expression {
            key: key.clone(),
            operator: Operator::In,
            values: vec![value.clone()],
        };
        Self { match_expressions: labels.iter().map(is).collect(), match_fields: Vec::new() }
    }

    /// An empty term matches, because allocators are free to read it either way.
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        self.match_expressions.iter().all(|each| each.matches(labels.get(&each.key).map(String::as_str)))
            && self.match_fields.iter().all(|each| each.matches((each.key == NAME_FIELD).then_some(name)))
    }

    /// Why Kubernetes would not accept this term, if so.
    pub fn flaw(&self) -> Option<String> {
        if let Some(field) = self.match_fields.iter().find(|field| field.key != NAME_FIELD) {
            return Some(format!("`matchFields` cannot match `{}`\nuse the key {NAME_FIELD}", field.key));
        }
        self.match_expressions.iter().chain(&self.match_fields).find_map(|Expression { operator, values, key }| {
            let (fits, needed) = match operator {
                Operator::In | Operator::NotIn => (!values.is_empty(), "one or more values"),
                Operator::Exists | Operator::DoesNotExist => (values.is_empty(), "no values"),
                Operator::Gt | Operator::Lt => (bound(values).is_some(), "one whole number"),
            };
            (!fits).then(|| format!("the values for `{key}` do not fit {operator:?}\ngive it {needed}"))
        })
    }
}

impl Expression {
    fn matches(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|each| each == value));
        let numbers = || value.and_then(|value| value.parse::<i64>().ok()).zip(bound(&self.values));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
        }
    }
}

fn bound(values: &[String]) -> Option<i64> {
    match values {
        [only] => only.parse().ok(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{Operator::*, *};

    #[rstest]
    #[case(In, &["a", "b"], Some("b"), true)]
    #[case(In, &["a"], None, false)]
    #[case(NotIn, &["a"], None, true)]
    #[case(NotIn, &["a"], Some("a"), false)]
    #[case(Exists, &[], Some(""), true)]
    #[case(DoesNotExist, &[], Some(""), false)]
    #[case(Gt, &["9"], Some("10"), true)]
    #[case(Gt, &["9"], Some("9"), false)]
    #[case(Lt, &["9"], Some("many"), false)]
    #[case(Lt, &["9"], None, false)]
    fn operators_work_as_in_the_scheduler(
        #[case] operator: Operator,
        #[case] values: &[&str],
        #[case] label: Option<&str>,
        #[case] matches: bool,
    ) {
        let values = values.iter().map(ToString::to_string).collect();
        assert_eq!(Expression { key: "k".into(), operator, values }.matches(label), matches);
    }
}
