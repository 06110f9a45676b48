//! Steps that change ServiceCIDRs, create Services, and check the addresses that the control plane gives them.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Deserialize;

use super::StepFamily;
use crate::model::cidr::Cidr;
use crate::spec::scenario::{Checked, Need, Validator, check_finalizer, check_name, one_a_family};
use crate::spec::target::Feature;
use crate::spec::yaml::{Node, Problems};

const KIND: &str = "ServiceCIDR";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum ServiceCidrStep {
    /// Creates ServiceCIDR objects.
    #[serde(rename = "addServiceCIDRs")]
    Add(Vec<ServiceCidr>),
    /// Deletes ServiceCIDR objects.
    #[serde(rename = "deleteServiceCIDRs")]
    Delete(Vec<String>),
    /// Removes the scenario's finalizers from ServiceCIDR objects.
    #[serde(rename = "finalizeServiceCIDRs")]
    Finalize(Vec<String>),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ServiceCidr {
    pub name: String,
    pub ranges: Vec<Cidr>,
    #[serde(default)]
    pub finalizers: Vec<String>,
}

impl StepFamily for ServiceCidrStep {
    fn validate(&self, validator: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        validator.needs.0.extend([Need::Feature(Feature::ServiceCidrs), Need::ServiceCidrApi]);
        match self {
            Self::Add(objects) => objects.iter().try_for_each(|object| {
                validator.define(KIND, &object.name);
                object.finalizers.iter().try_for_each(|finalizer| check_finalizer(finalizer, place))?;
                check_name(KIND, &object.name, place).and(one_a_family(&object.ranges, place))
            }),
            Self::Delete(names) | Self::Finalize(names) => validator.known(KIND, names, place),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum ServiceStep {
    /// Creates Services.
    AddServices(Vec<NewService>),
    /// Creates Services until one is refused, in each of the cluster's families.
    FillServices(FillServices),
    /// Deletes Services.
    DeleteServices(Vec<String>),
    /// Waits until ClusterIPs and IPAddress objects pair up, one to one.
    #[serde(rename = "expectIPAddresses")]
    ExpectIpAddresses,
    /// Compares the default ServiceCIDR with the API server's flag.
    #[serde(rename = "expectDefaultServiceCIDR")]
    ExpectDefaultServiceCidr,
}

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

impl StepFamily for ServiceStep {
    fn validate(&self, validator: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::AddServices(services) => {
                services.iter().try_for_each(|service| check_service(validator, service, place))
            }
            Self::FillServices(fill) => validator.known(KIND, &fill.from, place),
            Self::DeleteServices(names) => {
                let checked = validator.known("Service", names, place);
                validator.forget("Service", names);
                checked
            }
            Self::ExpectIpAddresses | Self::ExpectDefaultServiceCidr => {
                validator.needs.add(Need::ServiceCidrApi);
                Ok(())
            }
        }
    }
}

fn check_service(
    validator: &mut Validator,
    NewService { name, addresses, from, refused }: &NewService,
    place: &Node,
) -> Checked {
    if validator.known("Service", [name], place).is_ok() {
        return Err(place.find(name).problem(format!("Service `{name}` exists already")).help("delete it first"));
    }
    if !refused {
        validator.define("Service", name);
    }
    check_name("Service", name, place)?;
    one_a_family(&Vec::from_iter(addresses.iter().copied().map(Cidr::from)), place)?;
    validator.known(KIND, from, place)
}
