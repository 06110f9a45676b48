//! Steps for what a replica tells its operator: by its log, and at its HTTP port.

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepFamily;
use super::lifecycle::ReplicaRef;
use crate::model::duration::Period;
use crate::spec::scenario::{Checked, Need, Validator};
use crate::spec::target::is_path;
use crate::spec::yaml::{Node, Problem, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum ReportingStep {
    /// Waits until a replica gives this answer at its `port`.
    ExpectEndpoint(ExpectEndpoint),
    /// Waits for a line in a replica's log.
    ExpectLog(ExpectLog),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectEndpoint {
    /// Default: the leader.
    pub replica: Option<ReplicaRef>,
    /// Such as `/readyz`.
    pub path: String,
    #[serde(default = "ok")]
    pub status: u16,
    /// Whole lines that the body must have.
    #[serde(default)]
    pub lines: Vec<String>,
    /// Texts that the body must contain.
    #[serde(default)]
    pub mentions: Vec<String>,
    /// How long it must then go on giving that answer.
    #[serde(rename = "for")]
    pub during: Option<Period>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectLog {
    /// Default: the leader.
    pub replica: Option<ReplicaRef>,
    /// Texts that one line must contain.
    pub mentions: Vec<String>,
}

fn ok() -> u16 {
    200
}

impl ReportingStep {
    pub fn replica(&self) -> ReplicaRef {
        let (Self::ExpectEndpoint(ExpectEndpoint { replica, .. }) | Self::ExpectLog(ExpectLog { replica, .. })) = self;
        replica.unwrap_or(ReplicaRef::Leader)
    }
}

impl StepFamily for ReportingStep {
    fn validate(&self, validator: &mut Validator, _: &Node, _: &mut Problems) -> Checked {
        validator.needs.add(Need::Signals);
        validator.needs.add_if(matches!(self, Self::ExpectEndpoint(_)), Need::Port);
        match self {
            Self::ExpectEndpoint(expect) if !is_path(&expect.path) => {
                Err(Problem::new(format!("`{}` is no path", expect.path)).help("write one such as `/readyz`"))
            }
            Self::ExpectEndpoint(expect) if !(100..600).contains(&expect.status) => {
                Err(Problem::new("that is no HTTP status").help("use one from 100 to 599, such as 503"))
            }
            Self::ExpectLog(expect) if expect.mentions.iter().all(String::is_empty) => {
                Err(Problem::new("this step expects nothing").help("give `mentions` a text"))
            }
            _ => validator.must_be_running().and(self.replica().check(validator)),
        }
    }
}
