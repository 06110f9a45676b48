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
    match step {
        ServiceCidrStep::Add(objects) => add_service_cidrs(run, objects).await,
        ServiceCidrStep::Delete(names) => delete_service_cidrs(run, names).await,
        ServiceCidrStep::Finalize(names) => finalize_service_cidrs(run, names).await,
    }
}

async fn service_cidrs(run: &mut ScenarioRun) -> Result<Objects> {
    let objects = run.prepared.discovery.of(NETWORKING, KIND, None).await?;
    run.observer.follow(objects.clone(), false).await?;
    run.pool_state.unsettled.insert(api::resource_of(&objects));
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
    run.settle().await
}

async fn delete_service_cidrs(run: &mut ScenarioRun, names: &[String]) -> Played {
    let objects = service_cidrs(run).await?;
    for name in names {
        run.pool_state.service_cidrs.entry(name.clone()).and_modify(|(_, deleted)| *deleted = true);
        let_go(run, &objects, name, api::delete(&objects, name)).await?;
    }
    run.settle().await
}

async fn finalize_service_cidrs(run: &mut ScenarioRun, names: &[String]) -> Played {
    let objects = service_cidrs(run).await?;
    for name in names {
        run.pool_state.service_cidrs.entry(name.clone()).and_modify(|(object, _)| object.finalizers.clear());
        let_go(run, &objects, name, api::strip_finalizers(&objects, name)).await?;
    }
    run.settle().await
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
