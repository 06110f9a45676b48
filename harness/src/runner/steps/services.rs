//! Steps that create Services, and read the addresses that the control plane gives them.

use std::net::IpAddr;

use kube::api::{DynamicObject, ListParams};
use serde_json::{Value, json};

use super::service_cidrs::NETWORKING;
use crate::cluster::api::{self, ApiContext, Objects};
use crate::model::cidr::{Cidr, Family};
use crate::model::error::{Error, Result};
use crate::model::history::{Expectation, Observation};
use crate::model::settings::items;
use crate::model::world::cidrs;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::{FillServices, NewService, ServiceStep};

/// Where a fill gives up.
const LARGEST_FILL: usize = 1024;

pub(super) async fn play(run: &mut ScenarioRun, step: &ServiceStep) -> Played {
    match step {
        ServiceStep::AddServices(services) => {
            for NewService { name, addresses, from, refused } in services {
                await_answer(run, name, &spec_asking_for(run, addresses)?, *refused, from).await?;
            }
            Ok(())
        }
        ServiceStep::FillServices(fill) => fill_services(run, fill).await,
        ServiceStep::DeleteServices(names) => {
            for name in names {
                api::delete(&service_objects(run).await?, name).await?;
            }
            Ok(())
        }
        ServiceStep::ExpectIpAddresses => run.poll(run.config.patience, async |run| ip_addresses(run).await).await,
        ServiceStep::ExpectDefaultServiceCidr => {
            run.poll(run.config.patience, async |run| default_range(run).await).await
        }
    }
}

async fn fill_services(run: &mut ScenarioRun, FillServices { at_least, from }: &FillServices) -> Played {
    for family in service_families(run) {
        let spec = json!({"ipFamilies": [family.to_string()]});
        for count in 0.. {
            let name = format!("fill-{}", run.made.object_count() + 1);
            if count == LARGEST_FILL {
                let message = format!("the {family} ranges were not full after {count} Services");
                return Err(Error::environment(message).help("use smaller ones").into());
            } else if count < *at_least {
                await_answer(run, &name, &spec, false, from).await?;
            } else {
                let Ok(addresses) = ask(run, &name, &spec).await? else { break };
                check_source(run, &name, addresses, from)?;
            }
        }
    }
    Ok(())
}

async fn ip_addresses(run: &ScenarioRun) -> Played<Observation> {
    let (all, discovery) = (ListParams::default(), &run.prepared.discovery);
    let services = discovery.everywhere("", "services").list(&all).await.api("list Services")?;
    let records = discovery.of(NETWORKING, "IPAddress", None).await?.list(&all).await.api("list IPAddresses")?;
    let path = |of: &Value| ["namespace", "name"].map(|part| of[part].as_str().unwrap_or_default()).join("/");
    let of_services =
        services.iter().flat_map(|it| cluster_ips(it).map(move |ip| (ip.to_string(), path(&json!(it.metadata)))));
    let records = records.iter().filter(|record| record.data["spec"]["parentRef"]["resource"] == "services");
    let of_records = records.filter_map(|it| Some((it.metadata.name.clone()?, path(&it.data["spec"]["parentRef"]))));
    Ok(Observation::IpAddresses { of_services: of_services.collect(), of_records: of_records.collect() })
}

async fn default_range(run: &ScenarioRun) -> Played<Observation> {
    let objects = run.prepared.discovery.of(NETWORKING, "ServiceCIDR", None).await?;
    let found = json!(objects.get_opt("kubernetes").await.api("read the default ServiceCIDR")?);
    let ranges = items(&found["spec"]["cidrs"]).filter_map(Value::as_str).map(Into::into).collect();
    Ok(Observation::DefaultServiceCidr { ranges, flag: run.prepared.cluster.service_ranges.clone() })
}

async fn service_objects(run: &ScenarioRun) -> Result<Objects> {
    run.prepared.discovery.of("v1", "Service", None).await
}

fn service_families(run: &ScenarioRun) -> Vec<Family> {
    cidrs(&run.prepared.cluster.service_ranges).map(Cidr::family).collect()
}

fn spec_asking_for(run: &ScenarioRun, addresses: &[IpAddr]) -> Result<Value> {
    let families = service_families(run);
    let usable: Vec<_> = addresses.iter().filter(|it| families.contains(&Cidr::from(**it).family())).collect();
    match usable.first() {
        Some(first) => Ok(json!({"ipFamilyPolicy": "PreferDualStack", "clusterIP": first, "clusterIPs": usable})),
        None if addresses.is_empty() => Ok(json!({"ipFamilyPolicy": "PreferDualStack"})),
        None => Err(Error::environment("the cluster's Services have none of the families of these addresses")
            .help("give one of each")),
    }
}

/// Asks until the answer is of the wanted sort, since the API server learns of ServiceCIDRs by a watch.
async fn await_answer(run: &mut ScenarioRun, name: &str, spec: &Value, must_refuse: bool, from: &[String]) -> Played {
    let mut addresses = Vec::new();
    let read = async |run: &mut ScenarioRun| {
        let answer = ask(run, name, spec).await?;
        if answer.is_ok() && must_refuse {
            api::delete(&service_objects(run).await?, name).await?;
            run.made.forget_last_object();
        }
        addresses = answer.clone().unwrap_or_default();
        Ok(Observation::Service { name: name.into(), must_refuse, answer })
    };
    run.poll(run.config.patience, read).await?;
    check_source(run, name, addresses, from)
}

/// A Service's addresses, or why it was refused.
async fn ask(run: &mut ScenarioRun, name: &str, spec: &Value) -> Result<Result<Vec<IpAddr>, String>> {
    let services = service_objects(run).await?;
    let mut service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
    service["spec"]["ports"] = json!([{"port": 80}]);
    match api::apply(&services, &service).await {
        // A full range is a 500 and an address that cannot be had is a 422, so only the words tell.
        Err(kube::Error::Api(status)) if status.message.contains("failed to allocate") => Ok(Err(status.message)),
        result => {
            let service = result.api(format_args!("create Service {name}"))?;
            run.made.note_object(&services, name);
            Ok(Ok(cluster_ips(&service).collect()))
        }
    }
}

fn check_source(run: &ScenarioRun, name: &str, addresses: Vec<IpAddr>, from: &[String]) -> Played {
    if from.is_empty() {
        return Ok(());
    }
    let named = from.iter().filter_map(|name| run.pool_state.service_cidrs.get(name));
    let ranges = named.flat_map(|(object, _)| object.ranges.clone()).collect();
    let source = Observation::ServiceSource { name: name.into(), addresses, from: from.to_vec(), ranges };
    run.check(Expectation::Seen(source))
}

/// A headless Service has none.
fn cluster_ips(service: &DynamicObject) -> impl Iterator<Item = IpAddr> {
    items(&service.data["spec"]["clusterIPs"]).filter_map(|it| it.as_str()?.parse().ok())
}
