//! Steps that change what the target may hand out.

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepFamily;
use crate::model::cidr::Cidr;
use crate::model::history::PoolCondition;
use crate::model::pool::Pool;
use crate::spec::scenario::{Checked, Need, Validator};
use crate::spec::yaml::{Node, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum PoolStep {
    /// Replaces all pools: live where the target can, else by a restart.
    SetPools(Vec<Pool>),
    /// Like `setPools`, but a plain refusal ends the scenario as passed.
    TryPools(Vec<Pool>),
    /// Creates pool objects.
    AddPools(Vec<Pool>),
    /// Deletes pool objects.
    DeletePools(Vec<String>),
    /// Removes every finalizer from deleted pools.
    StripPools(Vec<String>),
    /// Checks a pool's object.
    ExpectPool(ExpectPool),
    /// Changes the Service ranges that the target is configured with.
    SetServiceRanges(Vec<Cidr>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectPool {
    pub name: String,
    pub is: PoolCondition,
    /// Exactly the finalizers that it ends up with.
    pub finalizers: Option<Vec<String>>,
}

impl StepFamily for PoolStep {
    fn validate(&self, validator: &mut Validator, place: &Node, problems: &mut Problems) -> Checked {
        let needs_objects = !matches!(self, Self::SetPools(_) | Self::TryPools(_) | Self::SetServiceRanges(_));
        validator.needs.add_if(needs_objects, Need::LivePools);
        match self {
            Self::SetPools(pools) | Self::TryPools(pools) => validator.set_pools(pools, place, problems),
            Self::AddPools(pools) => validator.add_pools(pools, place, problems),
            Self::DeletePools(names) => validator.remove_pools(names, place)?,
            Self::StripPools(names) => validator.known("pool", names, place)?,
            Self::ExpectPool(expect) => {
                validator.needs.of_finalizers(expect.finalizers.as_deref().unwrap_or_default());
                validator.known("pool", [&expect.name], place)?
            }
            Self::SetServiceRanges(ranges) => validator.service_ranges(ranges, place)?,
        }
        Ok(())
    }
}
