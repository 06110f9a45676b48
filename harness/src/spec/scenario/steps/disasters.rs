//! Steps for what operators do to a cluster on a bad day.

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepFamily;
use super::background::check_no_churn;
use crate::spec::scenario::{Checked, Need, Validator};
use crate::spec::yaml::{Node, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum DisasterStep {
    /// Deletes the Lease that the target's leader renews, if it has one.
    DeleteLease,
    /// Copies etcd's data.
    BackUpEtcd,
    /// Restarts the control plane from that copy.
    RestoreEtcd,
}

impl StepFamily for DisasterStep {
    fn validate(&self, validator: &mut Validator, _: &Node, _: &mut Problems) -> Checked {
        validator.needs.add(Need::Proxy);
        validator.needs.add_if(!matches!(self, Self::DeleteLease), Need::EtcdRestore);
        match self {
            Self::DeleteLease => validator.must_be_running(),
            Self::BackUpEtcd => check_no_churn(validator).map(|()| validator.back_up()),
            Self::RestoreEtcd => check_no_churn(validator).and_then(|()| validator.restore()),
        }
    }
}
