//! The step that makes a scenario a story for the sweep, and those that its cases share with written scenarios.

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepFamily;
use crate::model::duration::Period;
use crate::model::history::Event;
use crate::spec::scenario::{Checked, Need, Validator, glob};
use crate::spec::yaml::{Node, Problem, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum SweepStep {
    /// Plays the later steps again and again, with faults at each request and event of the target.
    Sweep(Sweep),
    /// Gives the target time to act, and expects nothing.
    AwaitQuiet(AwaitQuiet),
    /// Ends all faults, and shows that no block was lost or shared. It replaces the nodes.
    Finish,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Sweep {
    /// Only the points of these resources, spelled as for `inject`. Default: all.
    pub resources: Vec<String>,
    /// At the write that gives a block, or else the list of nodes, try each pair of values in a case of its own.
    pub pairs: bool,
    /// Only the cases whose names match this glob.
    pub cases: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AwaitQuiet {
    /// The least time to wait.
    #[serde(rename = "for")]
    pub during: Option<Period>,
}

impl StepFamily for SweepStep {
    fn validate(&self, validator: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::Sweep(sweep) => {
                validator.needs.add(Need::Proxy);
                if !validator.define("step", "sweep") {
                    return Err(Problem::new("this scenario is swept already").help("remove one `sweep`"));
                }
                sweep.cases.iter().try_for_each(|cases| glob(cases).map(drop).map_err(|it| it.at(place.find(cases).at)))
            }
            Self::AwaitQuiet(_) => Ok(()),
            Self::Finish => {
                super::background::check_no_churn(validator)?;
                (validator.running, validator.is_open_ended) = (true, true);
                for name in validator.select(None, place).unwrap_or_default() {
                    validator.forecast.plan(Event::DeletingNode { name });
                }
                Ok(())
            }
        }
    }
}
