//! Steps that change ServiceCIDR objects.

use kube::api::DynamicObject;
use kube::runtime::wait::await_condition;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::StepFamily;
use crate::cluster::api::{self, ApiContext, Objects};
use crate::model::cidr::Cidr;
use crate::model::error::{Context, Result};
use crate::model::history::Event;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::{Checked, Need, Needs, Validator, check_finalizer, check_name, one_a_family};
use crate::spec::target::Feature;
use crate::spec::yaml::{Node, Problems};

pub(super) const NETWORKING: &str = "networking.k8s.io/v1";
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
    fn needs(&self, needs: &mut Needs) {
        match self {
            Self::Add(_) => needs.0.extend([Need::Feature(Feature::ServiceCidrs), Need::ServiceCidrApi]),
            Self::Delete(_) | Self::Finalize(_) => {}
        }
    }

    fn validate(&self, paper: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::Add(objects) => objects.iter().try_for_each(|object| {
                paper.define(KIND, &object.name);
                object.finalizers.iter().try_for_each(|finalizer| check_finalizer(finalizer, place))?;
                check_name(KIND, &object.name, place).and(one_a_family(&object.ranges, place))
            }),
            Self::Delete(names) | Self::Finalize(names) => paper.known(KIND, names, place),
        }
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        match self {
            Self::Add(objects) => add_service_cidrs(run, objects).await,
            Self::Delete(names) => delete_service_cidrs(run, names).await,
            Self::Finalize(names) => finalize_service_cidrs(run, names).await,
        }
    }
}

async fn service_cidrs(run: &mut ScenarioRun) -> Result<Objects> {
    let objects = run.prepared.discovery.of(NETWORKING, KIND, None).await?;
    run.expect_delivery(&api::resource_of(&objects));
    Ok(objects)
}

async fn add_service_cidrs(run: &mut ScenarioRun, added: &[ServiceCidr]) -> Played {
    let objects = service_cidrs(run).await?;
    for each @ ServiceCidr { name, ranges, finalizers } in added {
        for &range in ranges {
            run.recorder.record(Event::ServiceRangeAdded { name: name.clone(), range });
        }
        let metadata = json!({"name": name, "finalizers": finalizers});
        let object = json!({"apiVersion": NETWORKING, "kind": KIND, "metadata": metadata, "spec": {"cidrs": ranges}});
        run.made.note_object(&objects, name);
        api::apply(&objects, &object).await.api(format_args!("create ServiceCIDR {name}"))?;
        run.pool_state.service_cidrs.insert(name.clone(), (each.clone(), false));
    }
    run.settle().await;
    Ok(())
}

async fn delete_service_cidrs(run: &mut ScenarioRun, names: &[String]) -> Played {
    let objects = service_cidrs(run).await?;
    for name in names {
        run.pool_state.service_cidrs.entry(name.clone()).and_modify(|(_, deleted)| *deleted = true);
        let_go(run, &objects, name, api::delete(&objects, name)).await?;
    }
    run.settle().await;
    Ok(())
}

async fn finalize_service_cidrs(run: &mut ScenarioRun, names: &[String]) -> Played {
    let objects = service_cidrs(run).await?;
    for name in names {
        run.pool_state.service_cidrs.entry(name.clone()).and_modify(|(object, _)| object.finalizers.clear());
        let_go(run, &objects, name, api::strip_finalizers(&objects, name)).await?;
    }
    run.settle().await;
    Ok(())
}

/// Sends `request`. If the scenario then no longer holds the object, its ranges stop binding, and it must go.
async fn let_go<T>(
    run: &ScenarioRun,
    objects: &Objects,
    name: &str,
    request: impl Future<Output = Result<T>>,
) -> Played {
    let goes = run
        .pool_state
        .service_cidrs
        .get(name)
        .is_some_and(|(object, deleted)| *deleted && object.finalizers.is_empty());
    if !goes {
        return Ok(request.await.map(drop)?);
    }
    run.recorder.record(Event::ServiceRangeRemoved { name: name.into() });
    request.await?;
    // Where the cluster runs a service-cidr-controller, that holds the object for some seconds more.
    let gone = await_condition(objects.clone(), name, |found: Option<&DynamicObject>| found.is_none());
    run.cluster_does("remove a ServiceCIDR", gone).await?.cannot("watch a ServiceCIDR")?;
    Ok(())
}
