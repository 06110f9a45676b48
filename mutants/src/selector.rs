//! Node selectors.

use std::cmp::Ordering;

use k8s_openapi::api::core::v1::{NodeSelector, NodeSelectorRequirement, NodeSelectorTerm};

use crate::node::Node;
use crate::switches::Fault;

/// How many requirements the best matching term has, or `None` if no term matches.
pub fn requirements_met(selector: &NodeSelector, node: &Node) -> Option<usize> {
    let terms = &selector.node_selector_terms;
    let matching: Vec<usize> = terms.iter().filter_map(|term| term_met(term, node)).collect();
    if Fault::NeedsEveryTerm.is_on() && matching.len() < terms.len() {
        return None;
    }
    matching.into_iter().reduce(|one, other| if Fault::SumsTerms.is_on() { one + other } else { one.max(other) })
}

fn term_met(term: &NodeSelectorTerm, node: &Node) -> Option<usize> {
    let label = |wanted: &NodeSelectorRequirement| meets(node.labels.get(&wanted.key), wanted);
    let field =
        |wanted| if Fault::TreatsFieldsAsLabels.is_on() { label(wanted) } else { meets(Some(&node.name), wanted) };
    let (labels, fields) = (term.match_expressions.iter().flatten(), term.match_fields.iter().flatten());
    let answers: Vec<bool> = labels.map(label).chain(fields.map(field)).collect();
    let is_met = answers.contains(&true) && (!answers.contains(&false) || Fault::NeedsOneRequirement.is_on());
    is_met.then_some(answers.len())
}

fn meets(value: Option<&String>, wanted: &NodeSelectorRequirement) -> bool {
    let values = wanted.values.as_deref().unwrap_or_default();
    let is_listed = value.is_some_and(|value| values.contains(value));
    match wanted.operator.as_str() {
        "In" => is_listed,
        "NotIn" => !is_listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => compare(value, values.first()) == Some(Ordering::Greater),
        "Lt" => compare(value, values.first()) == Some(Ordering::Less),
        _ => false,
    }
}

fn compare(value: Option<&String>, bound: Option<&String>) -> Option<Ordering> {
    if Fault::ComparesNumbersAsText.is_on() {
        return Some(value?.cmp(bound?));
    }
    Some(value?.parse::<i64>().ok()?.cmp(&bound?.parse().ok()?))
}
