//! The steps about Services, which judge the control plane rather than a target.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewService {
    pub name: String,
    /// The addresses to ask for. Those of a family that the cluster lacks are left out.
    #[serde(default)]
    pub addresses: Vec<IpAddr>,
    /// ServiceCIDRs, one of which must contain each address that it gets.
    #[serde(default)]
    pub from: Vec<String>,
    /// The API server must turn it down.
    #[serde(default)]
    pub refused: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct FillServices {
    /// How many must fit in each family.
    pub at_least: usize,
    /// ServiceCIDRs, one of which must contain each address.
    pub from: Vec<String>,
}
