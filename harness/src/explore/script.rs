//! A fair plan with its steps, and the scenario file that they make.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::plan::{Plan, ZONES, labels};
use crate::model::pool::Pool;
use crate::model::selector::Term;
use crate::spec::yaml::{API_VERSION, flow, unbraced};

/// Words for what a scenario does beyond adding and deleting plain nodes in one IPv4 pool.
pub(super) type Ingredients = BTreeSet<&'static str>;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Script {
    pub plan: Plan,
    pub steps: Vec<Value>,
    pub ingredients: Ingredients,
}

impl Script {
    /// One line a pool and one a step, as a person would write them.
    pub fn yaml(&self, name: &str, description: Option<&str>) -> String {
        let mut lines = vec![format!("apiVersion: {API_VERSION}"), "kind: Scenario".into(), format!("name: {name}")];
        lines.extend(description.map(|text| format!("description: {}", json!(text))));
        lines.push(if self.plan.pools.is_empty() { "pools: []" } else { "pools:" }.into());
        lines.extend(self.plan.pools.iter().map(|pool| format!("  - {}", flow(&pool_fields(pool)))));
        lines.extend(self.plan.service_range.map(|range| format!("serviceRanges: {}", flow(&json!([range])))));
        lines.extend(self.plan.standby.then(|| "replicas: 2".into()));
        lines.push("steps:".into());
        lines.extend(self.steps.iter().map(|step| format!("  - {}", unbraced(step))));
        lines.join("\n") + "\n"
    }
}

/// A pool as a scenario gives it, with `labels` where that says the same as its selector.
pub(super) fn pool_fields(pool: &Pool) -> Value {
    let mut label_sets = ZONES.into_iter().map(labels);
    let Some(labels) = label_sets.find(|labels| pool.selector == Some(vec![Term::requiring(labels)])) else {
        return json!(pool);
    };
    let mut fields = json!(Pool { selector: None, ..pool.clone() });
    fields["labels"] = json!(labels);
    fields
}
