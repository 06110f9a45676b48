//! Steps that change ServiceCIDR objects.

use kube::api::DynamicObject;
use kube::runtime::wait::await_condition;
use serde_json::json;

use crate::cluster::api::{self, ApiContext, Objects};
use crate::model::error::{Context, Result};
use crate::model::history::Event;
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::{ServiceCidr, ServiceCidrStep};

pub(super) const NETWORKING: &str = "networking.k8s.io/v1";
const KIND: &str = "ServiceCIDR";

pub(super) async fn play(run: &mut ScenarioRun, step: &ServiceCidrStep) -> Played {
    let objects = run.prepared.discovery.of(NETWORKING, KIND, None).await?;
    run.observer.follow(objects.clone(), false).await?;
    run.pool_state.unsettled.insert(api::resource_of(&objects));
    match step {
        ServiceCidrStep::Add(added) => {
            for each in added {
                add(run, &objects, each).await?;
            }
        }
        ServiceCidrStep::Delete(names) => {
            for name in names {
                run.pool_state.service_cidrs.entry(name.clone()).and_modify(|(_, deleted)| *deleted = true);
                let_go(run, &objects, name, api::delete(&objects, name)).await?;
            }
        }
        ServiceCidrStep::Finalize(names) => {
            for name in names {
                run.pool_state.service_cidrs.entry(name.clone()).and_modify(|(object, _)| object.finalizers.clear());
                let_go(run, &objects, name, api::strip_finalizers(&objects, name)).await?;
            }
        }
    }
    run.settle().await
}

async fn add(run: &mut ScenarioRun, objects: &Objects, added: &ServiceCidr) -> Result<()> {
    let ServiceCidr { name, ranges, finalizers } = added;
    for &range in ranges {
        run.recorder.record(Event::ServiceRangeAdded { name: name.clone(), range });
    }
    let metadata = json!({"name": name, "finalizers": finalizers});
    let object = json!({"apiVersion": NETWORKING, "kind": KIND, "metadata": metadata, "spec": {"cidrs": ranges}});
    run.made.note_object(objects, name);
    api::apply(objects, &object).await.api(format_args!("create ServiceCIDR {name}"))?;
    run.pool_state.service_cidrs.insert(name.clone(), (added.clone(), false));
    Ok(())
}

/// Sends `request`. If the scenario then no longer holds the object, its ranges stop binding, and it must go.
async fn let_go<T>(
    run: &ScenarioRun,
    objects: &Objects,
    name: &str,
    request: impl Future<Output = Result<T>>,
) -> Played {
    let known = run.pool_state.service_cidrs.get(name);
    if !known.is_some_and(|(object, deleted)| *deleted && object.finalizers.is_empty()) {
        return Ok(request.await.map(drop)?);
    }
    run.recorder.record(Event::ServiceRangeRemoved { name: name.into() });
    request.await?;
    // Where the cluster runs a service-cidr-controller, that holds the object for some seconds more.
    let gone = await_condition(objects.clone(), name, |found: Option<&DynamicObject>| found.is_none());
    run.cluster_does("remove a ServiceCIDR", gone).await?.cannot("watch a ServiceCIDR")?;
    Ok(())
}
