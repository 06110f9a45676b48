//! Nodes that come and go while other steps are played.

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepFamily;
use crate::model::duration::Period;
use crate::spec::scenario::{Checked, Validator};
use crate::spec::yaml::{Node, Problem, Problems};

const CHURN: &str = "background churn";
const MOST_AT_ONCE: usize = 100;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum BackgroundStep {
    /// Replaces nodes of its own, one after another, until `stopChurn`.
    StartChurn(StartChurn),
    /// Waits until the last of those nodes are served, and deletes them.
    StopChurn,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StartChurn {
    /// How many exist at a time.
    pub nodes: usize,
    /// The pause after each. Default: half of the target's `quiet`.
    pub every: Option<Period>,
}

/// For steps that count on knowing every node.
pub fn check_no_churn(validator: &Validator) -> Checked {
    if validator.has(CHURN, "") {
        return Err(Problem::new("nodes come and go in the background here").help("put `stopChurn` first"));
    }
    Ok(())
}

impl StepFamily for BackgroundStep {
    fn validate(&self, validator: &mut Validator, _: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::StartChurn(churn) if !(1..=MOST_AT_ONCE).contains(&churn.nodes) => {
                Err(Problem::new("`nodes` is out of range").help(format!("use 1 to {MOST_AT_ONCE}")))
            }
            Self::StartChurn(_) => check_no_churn(validator).map(|()| _ = validator.define(CHURN, "")),
            Self::StopChurn if !validator.has(CHURN, "") => {
                Err(Problem::new("there is no churn to stop").help("put `startChurn` first"))
            }
            Self::StopChurn => {
                validator.forget(CHURN, &[String::new()]);
                validator.must_be_running()
            }
        }
    }
}
