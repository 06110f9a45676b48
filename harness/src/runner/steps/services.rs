//! Steps that create Services, and check the addresses that the control plane gives them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Instant;

use kube::api::{DynamicObject, ListParams};
use serde_json::{Value, json};

use super::service_cidrs::NETWORKING;
use crate::cidr::{Cidr, Family};
use crate::duration::Period;
use crate::error::{Error, Result};
use crate::proxy::Collection;
use crate::runner::api::{self, ApiContext, Objects};
use crate::runner::{POLL, Played, Stage, Stop};
use crate::scenario::{FillServices, NewService};

const DEFAULT_SERVICE_CIDR: &str = "kubernetes";
/// Where a fill gives up.
const LARGEST_FILL: usize = 1024;

/// A Service's addresses, or why it was refused.
type Answer = Result<Vec<String>, String>;

impl Stage {
    pub(super) async fn add_services(&mut self, added: &[NewService]) -> Played {
        for NewService { name, addresses, from, refused } in added {
            let spec = self.spec_asking_for(addresses)?;
            match (self.await_answer(name, &spec, !refused).await?, refused) {
                (Ok(addresses), false) => self.check_addresses(name, &addresses, from)?,
                (Err(_), true) => {}
                (answer, _) => return Err(self.unexpected(name, answer)),
            }
        }
        Ok(())
    }

    pub(super) async fn fill_services(&mut self, FillServices { at_least, from }: &FillServices) -> Played {
        for family in self.service_families() {
            let spec = json!({"ipFamilies": [family.to_string()]});
            for count in 0.. {
                if count == LARGEST_FILL {
                    return Err(Stop::Doubt(format!("the {family} ranges were not full after {count} Services")));
                }
                let name = format!("fill-{}", self.created.len() + 1);
                let must_fit = count < *at_least;
                let answer =
                    if must_fit { self.await_answer(&name, &spec, true).await } else { self.ask(&name, &spec).await };
                match answer? {
                    Ok(addresses) => self.check_addresses(&name, &addresses, from)?,
                    refusal if must_fit => return Err(self.unexpected(&name, refusal)),
                    Err(_) => break,
                }
            }
        }
        Ok(())
    }

    pub(super) async fn delete_services(&self, names: &[String]) -> Played {
        for name in names {
            api::delete(&self.services().await?, name).await?;
        }
        Ok(())
    }

    pub(super) async fn expect_ip_addresses(&self) -> Played {
        let everywhere = Collection { version: "v1".into(), resource: "services".into(), ..Collection::default() };
        let services = self.site.kinds.collection(&everywhere);
        let records = self.site.kinds.of(NETWORKING, "IPAddress", None).await?;
        self.eventually(|| async {
            let services = services.list(&ListParams::default()).await.api("list Services")?;
            let records = records.list(&ListParams::default()).await.api("list IPAddresses")?;
            Ok(mismatch(&services.items, &records.items))
        })
        .await
    }

    pub(super) async fn expect_default_service_cidr(&self) -> Played {
        let objects = self.site.kinds.of(NETWORKING, "ServiceCIDR", None).await?;
        let flag = self.site.cluster.service_ranges();
        self.eventually(|| async {
            let found = objects.get_opt(DEFAULT_SERVICE_CIDR).await.api("read the default ServiceCIDR")?;
            let ranges = found.map(|it| texts(&it.data["spec"]["cidrs"])).unwrap_or_default();
            Ok((ranges != flag).then(|| format!("the default ServiceCIDR has {ranges:?}, and the flag has {flag:?}")))
        })
        .await
    }

    async fn services(&self) -> Result<Objects> {
        self.site.kinds.of("v1", "Service", None).await
    }

    fn service_families(&self) -> Vec<Family> {
        let ranges = self.site.cluster.service_ranges().iter();
        ranges.filter_map(|text| Cidr::lenient(text)).map(|range| range.cidr.family()).collect()
    }

    fn spec_asking_for(&self, addresses: &[IpAddr]) -> Played<Value> {
        let families = self.service_families();
        let usable: Vec<_> = addresses.iter().filter(|it| families.contains(&Cidr::from(**it).family())).collect();
        match usable.first() {
            Some(first) => Ok(json!({"ipFamilyPolicy": "PreferDualStack", "clusterIP": first, "clusterIPs": usable})),
            None if addresses.is_empty() => Ok(json!({"ipFamilyPolicy": "PreferDualStack"})),
            None => Err(Stop::Doubt("the cluster's Services have none of the families of these addresses".into())),
        }
    }

    /// Asks until the answer is of the wanted sort, since the API server learns of ServiceCIDRs by a watch.
    async fn await_answer(&mut self, name: &str, spec: &Value, accepted: bool) -> Result<Answer> {
        let began = Instant::now();
        loop {
            let answer = self.ask(name, spec).await?;
            if answer.is_ok() == accepted || began.elapsed() > self.rig.patience {
                return Ok(answer);
            }
            if answer.is_ok() {
                api::delete(&self.services().await?, name).await?;
                self.created.pop();
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn ask(&mut self, name: &str, spec: &Value) -> Result<Answer> {
        let services = self.services().await?;
        let mut service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec});
        service["spec"]["ports"] = json!([{"port": 80}]);
        match api::apply(&services, &service).await {
            // A full range is a 500 and an address that cannot be had is a 422, so only the words tell.
            Err(kube::Error::Api(status)) if status.message.contains("failed to allocate") => Ok(Err(status.message)),
            result => {
                let service = result.api(format_args!("create Service {name}"))?;
                self.created.push((services, name.into()));
                Ok(Ok(cluster_ips(&service)))
            }
        }
    }

    fn unexpected(&self, name: &str, answer: Answer) -> Stop {
        let what = match answer {
            Ok(addresses) => format!("given {}, but should have been refused", addresses.join(" and ")),
            Err(why) => format!("refused: {why}"),
        };
        Stop::Unmet(format!("after {}, Service {name} was still {what}", Period(self.rig.patience)))
    }

    fn check_addresses(&self, name: &str, addresses: &[String], from: &[String]) -> Played {
        let named = || from.iter().filter_map(|name| self.offers.service_cidrs.get(name));
        for text in addresses.iter().filter(|_| !from.is_empty()) {
            let address: IpAddr =
                text.parse().map_err(|_| Error::environment(format!("{text:?} is not an address")))?;
            if !named().flat_map(|(object, _)| &object.ranges).any(|range| range.contains(Cidr::from(address))) {
                let from = from.join(" or ");
                return Err(Stop::Unmet(format!("Service {name} got {address}, which is not in ServiceCIDR {from}")));
            }
        }
        Ok(())
    }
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
