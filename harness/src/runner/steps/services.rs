//! Steps that create Services, and check the addresses that the control plane gives them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Instant;

use kube::api::{DynamicObject, ListParams};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::StepFamily;
use super::service_cidrs::NETWORKING;
use crate::cluster::api::{self, ApiContext, Objects};
use crate::model::cidr::{Cidr, Family};
use crate::model::duration::Period;
use crate::model::error::{Error, Result};
use crate::runner::{POLL, Played, ScenarioRun, Stop};
use crate::spec::scenario::{Checked, Need, Needs, Validator, check_name, one_a_family};
use crate::spec::yaml::{Node, Problems};

const DEFAULT_SERVICE_CIDR: &str = "kubernetes";
/// Where a fill gives up.
const LARGEST_FILL: usize = 1024;

/// A Service's addresses, or why it was refused.
type Answer = Result<Vec<String>, String>;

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
    fn needs(&self, needs: &mut Needs) {
        match self {
            Self::AddServices(_) | Self::FillServices(_) | Self::DeleteServices(_) => {}
            Self::ExpectIpAddresses | Self::ExpectDefaultServiceCidr => needs.add(Need::ServiceCidrApi),
        }
    }

    fn validate(&self, paper: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::AddServices(services) => services.iter().try_for_each(|service| check_service(paper, service, place)),
            Self::FillServices(fill) => paper.known("ServiceCIDR", &fill.from, place),
            Self::DeleteServices(names) => {
                let checked = paper.known("Service", names, place);
                paper.forget("Service", names);
                checked
            }
            Self::ExpectIpAddresses | Self::ExpectDefaultServiceCidr => Ok(()),
        }
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        match self {
            Self::AddServices(services) => add_services(run, services).await,
            Self::FillServices(fill) => fill_services(run, fill).await,
            Self::DeleteServices(names) => delete_services(run, names).await,
            Self::ExpectIpAddresses => expect_ip_addresses(run).await,
            Self::ExpectDefaultServiceCidr => expect_default_service_cidr(run).await,
        }
    }
}

fn check_service(
    paper: &mut Validator,
    NewService { name, addresses, from, refused }: &NewService,
    place: &Node,
) -> Checked {
    if paper.known("Service", [name], place).is_ok() {
        return Err(place.find(name).problem(format!("Service `{name}` exists already")).help("delete it first"));
    }
    if !refused {
        paper.define("Service", name);
    }
    check_name("Service", name, place)?;
    one_a_family(&Vec::from_iter(addresses.iter().copied().map(Cidr::from)), place)?;
    paper.known("ServiceCIDR", from, place)
}

async fn add_services(run: &mut ScenarioRun, added: &[NewService]) -> Played {
    for NewService { name, addresses, from, refused } in added {
        let spec = spec_asking_for(run, addresses)?;
        match (await_answer(run, name, &spec, !refused).await?, refused) {
            (Ok(addresses), false) => check_addresses(run, name, &addresses, from)?,
            (Err(_), true) => {}
            (answer, _) => return Err(unexpected(run, name, answer)),
        }
    }
    Ok(())
}

async fn fill_services(run: &mut ScenarioRun, FillServices { at_least, from }: &FillServices) -> Played {
    for family in service_families(run) {
        let spec = json!({"ipFamilies": [family.to_string()]});
        for count in 0.. {
            if count == LARGEST_FILL {
                return Err(Stop::Doubt(format!("the {family} ranges were not full after {count} Services")));
            }
            let name = format!("fill-{}", run.made.object_count() + 1);
            let must_fit = count < *at_least;
            let answer =
                if must_fit { await_answer(run, &name, &spec, true).await } else { ask(run, &name, &spec).await };
            match answer? {
                Ok(addresses) => check_addresses(run, &name, &addresses, from)?,
                refusal if must_fit => return Err(unexpected(run, &name, refusal)),
                Err(_) => break,
            }
        }
    }
    Ok(())
}

async fn delete_services(run: &ScenarioRun, names: &[String]) -> Played {
    for name in names {
        api::delete(&service_objects(run).await?, name).await?;
    }
    Ok(())
}

async fn expect_ip_addresses(run: &ScenarioRun) -> Played {
    let services = run.prepared.discovery.everywhere("", "services");
    let records = run.prepared.discovery.of(NETWORKING, "IPAddress", None).await?;
    run.eventually(&records, || async {
        let services = services.list(&ListParams::default()).await.api("list Services")?;
        let records = records.list(&ListParams::default()).await.api("list IPAddresses")?;
        Ok(mismatch(&services.items, &records.items))
    })
    .await
}

async fn expect_default_service_cidr(run: &ScenarioRun) -> Played {
    let objects = run.prepared.discovery.of(NETWORKING, "ServiceCIDR", None).await?;
    let flag = run.prepared.cluster.service_ranges();
    run.eventually(&objects, || async {
        let found = objects.get_opt(DEFAULT_SERVICE_CIDR).await.api("read the default ServiceCIDR")?;
        let ranges = found.map(|it| texts(&it.data["spec"]["cidrs"])).unwrap_or_default();
        Ok((ranges != flag).then(|| format!("the default ServiceCIDR has {ranges:?}, and the flag has {flag:?}")))
    })
    .await
}

async fn service_objects(run: &ScenarioRun) -> Result<Objects> {
    run.prepared.discovery.of("v1", "Service", None).await
}

fn service_families(run: &ScenarioRun) -> Vec<Family> {
    let ranges = run.prepared.cluster.service_ranges().iter();
    ranges.filter_map(|text| Cidr::lenient(text)).map(|range| range.cidr.family()).collect()
}

fn spec_asking_for(run: &ScenarioRun, addresses: &[IpAddr]) -> Played<Value> {
    let families = service_families(run);
    let usable: Vec<_> = addresses.iter().filter(|it| families.contains(&Cidr::from(**it).family())).collect();
    match usable.first() {
        Some(first) => Ok(json!({"ipFamilyPolicy": "PreferDualStack", "clusterIP": first, "clusterIPs": usable})),
        None if addresses.is_empty() => Ok(json!({"ipFamilyPolicy": "PreferDualStack"})),
        None => Err(Stop::Doubt("the cluster's Services have none of the families of these addresses".into())),
    }
}

/// Asks until the answer is of the wanted sort, since the API server learns of ServiceCIDRs by a watch.
async fn await_answer(run: &mut ScenarioRun, name: &str, spec: &Value, accepted: bool) -> Result<Answer> {
    let began = Instant::now();
    loop {
        let answer = ask(run, name, spec).await?;
        if answer.is_ok() == accepted || began.elapsed() > run.config.patience {
            return Ok(answer);
        }
        if answer.is_ok() {
            api::delete(&service_objects(run).await?, name).await?;
            run.made.forget_last_object();
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn ask(run: &mut ScenarioRun, name: &str, spec: &Value) -> Result<Answer> {
    let services = service_objects(run).await?;
    let mut service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    service["spec"]["ports"] = json!([{"port": 80}]);
    match api::apply(&services, &service).await {
        // A full range is a 500 and an address that cannot be had is a 422, so only the words tell.
        Err(kube::Error::Api(status)) if status.message.contains("failed to allocate") => Ok(Err(status.message)),
        result => {
            let service = result.api(format_args!("create Service {name}"))?;
            run.made.note_object(&services, name);
            Ok(Ok(cluster_ips(&service)))
        }
    }
}

fn unexpected(run: &ScenarioRun, name: &str, answer: Answer) -> Stop {
    let what = match answer {
        Ok(addresses) => format!("given {}, but should have been refused", addresses.join(" and ")),
        Err(why) => format!("refused: {why}"),
    };
    Stop::Unmet(format!("after {}, Service {name} was still {what}", Period(run.config.patience)))
}

fn check_addresses(run: &ScenarioRun, name: &str, addresses: &[String], from: &[String]) -> Played {
    let named = || from.iter().filter_map(|name| run.pool_state.service_cidrs.get(name));
    for text in addresses.iter().filter(|_| !from.is_empty()) {
        let address: IpAddr = text.parse().map_err(|_| Error::environment(format!("{text:?} is not an address")))?;
        if !named().flat_map(|(object, _)| &object.ranges).any(|range| range.contains(Cidr::from(address))) {
            let from = from.join(" or ");
            return Err(Stop::Unmet(format!("Service {name} got {address}, which is not in ServiceCIDR {from}")));
        }
    }
    Ok(())
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(str::to_owned).collect()
}

fn cluster_ips(service: &DynamicObject) -> Vec<String> {
    let mut addresses = texts(&service.data["spec"]["clusterIPs"]);
    addresses.retain(|address| address != "None");
    addresses
}

/// A way in which Services and IPAddresses do not pair up, if there is one.
fn mismatch(services: &[DynamicObject], records: &[DynamicObject]) -> Option<String> {
    let path = |of: &Value| ["namespace", "name"].map(|part| of[part].as_str().unwrap_or_default()).join("/");
    let mut holders = BTreeMap::new();
    for service in services {
        let holder = path(&json!(service.metadata));
        for address in cluster_ips(service) {
            if let Some(other) = holders.insert(address.clone(), holder.clone()) {
                return Some(format!("Services {other} and {holder} both have {address}"));
            }
        }
    }
    for record in records.iter().filter(|record| record.data["spec"]["parentRef"]["resource"] == "services") {
        let (address, parent) = (record.metadata.name.as_deref()?, path(&record.data["spec"]["parentRef"]));
        if holders.remove(address).as_ref() != Some(&parent) {
            return Some(format!("IPAddress {address} names Service {parent}, which does not have that address"));
        }
    }
    holders.pop_first().map(|(address, holder)| format!("there is no IPAddress for {address} of Service {holder}"))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::paired(&[("a", "10.0.0.1"), ("headless", "None")], &[("a", "10.0.0.1")], None)]
    #[case::shared(&[("a", "10.0.0.1"), ("b", "10.0.0.1")], &[], Some("Services x/a and x/b both have 10.0.0.1"))]
    #[case::unrecorded(&[("a", "10.0.0.1")], &[], Some("there is no IPAddress for 10.0.0.1 of Service x/a"))]
    #[case::left_behind(&[], &[("a", "10.0.0.1")], Some("IPAddress 10.0.0.1 names Service x/a"))]
    #[case::wrong_parent(&[("a", "10.0.0.1")], &[("b", "10.0.0.1")], Some("IPAddress 10.0.0.1 names Service x/b"))]
    fn services_and_addresses_must_pair_up(
        #[case] services: &[(&str, &str)],
        #[case] records: &[(&str, &str)],
        #[case] complaint: Option<&str>,
    ) {
        let object = |metadata, spec| serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        let services = services
            .iter()
            .map(|(name, address)| object(json!({"namespace": "x", "name": name}), json!({"clusterIPs": [address]})));
        let records = records.iter().map(|(name, address)| {
            let parent = json!({"resource": "services", "namespace": "x", "name": name});
            object(json!({"name": address}), json!({"parentRef": parent}))
        });
        let found = mismatch(&Vec::from_iter(services), &Vec::from_iter(records));
        assert_eq!(found.as_deref().and_then(|text| text.split(',').next()), complaint);
    }
}
