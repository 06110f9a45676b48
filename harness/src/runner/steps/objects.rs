//! Steps for objects of any kind.

use std::time::Duration;

use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use serde_json::{Value, json};

use crate::cluster::api::{self, ApiContext, Objects};
use crate::model::catalogue::Judged;
use crate::model::error::{Cause, Error, ErrorKind};
use crate::model::history::{Event, Expectation, FoundObject, ObjectCounts, Observation};
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::glob;
use crate::spec::scenario::steps::{Apply, ExpectObjects, ObjectRef, ObjectStep, PatchObject};

pub(super) async fn play(run: &mut ScenarioRun, step: &ObjectStep) -> Played {
    if let Some(event) = step.done_to_node() {
        let blocks = step.pod_cidrs();
        if let Event::PatchingNode { name } = &event
            && !blocks.is_empty()
        {
            run.recorder.record(Event::UpdatingNode { name: name.clone(), labels: Default::default(), blocks });
        }
        run.recorder.record(event);
    }
    match step {
        ObjectStep::Apply(step) => apply(run, step).await,
        ObjectStep::Patch(step) => patch(run, step).await,
        ObjectStep::Delete(object) => delete(run, object).await,
        ObjectStep::ExpectObjects(expect) => expect_objects(run, expect).await,
    }
}

/// The `apiVersion` given, or else that of the target's pool objects.
fn version_or_pools<'a>(run: &'a ScenarioRun, given: Option<&'a str>) -> &'a str {
    given.or(run.config.target.pool_kind().map(|(api_version, _)| api_version)).unwrap_or_default()
}

async fn objects_of(
    run: &ScenarioRun,
    api_version: &Option<String>,
    kind: &str,
    namespace: &Option<String>,
) -> Played<Objects> {
    let found = run.prepared.discovery.of(version_or_pools(run, api_version.as_deref()), kind, namespace.as_deref());
    Ok(found.await.map_err(blame)?)
}

/// A kind that the cluster lacks is the scenario's mistake.
fn blame(error: Error) -> Error {
    if error.kind() == ErrorKind::Usage { Error::of(Cause::Mistake, error.to_string()) } else { error }
}

async fn apply(run: &mut ScenarioRun, apply: &Apply) -> Played {
    let mut object = Value::from(apply.object.clone());
    object["apiVersion"] = version_or_pools(run, object["apiVersion"].as_str()).into();
    let objects = run.prepared.discovery.home_of(&object).await.map_err(blame)?;
    let (kind, name) = (object["kind"].as_str().unwrap_or_default(), api::name_of(&object));
    let result = if objects.get_opt(name).await.api(format_args!("read {kind} {name}"))?.is_some() {
        run.made.note_change(&objects, name);
        api::apply(&objects, &object).await
    } else {
        run.made.note_object(&objects, name);
        api::create(&objects, &object).await
    };
    let result = then_status(result, &objects, name, object.get("status")).await;
    let is_foreign = apply.object.contains_key("apiVersion");
    check_admission(
        run,
        &objects,
        result,
        Write { what: format!("{kind} {name}"), must_refuse: apply.refused, is_foreign, is_patch: false },
    )
}

async fn patch(run: &mut ScenarioRun, patch: &PatchObject) -> Played {
    let PatchObject { api_version, kind, name, namespace, merge, manager, refused } = patch;
    let objects = objects_of(run, api_version, kind, namespace).await?;
    let result = api::merge_as(manager.clone(), &objects, name, &json!(merge)).await;
    if result.is_ok() {
        run.made.note_change(&objects, name);
    }
    let result = then_status(result, &objects, name, merge.get("status")).await;
    let what = format!("the patch {} of {kind} {name}", json!(merge));
    check_admission(
        run,
        &objects,
        result,
        Write { what, must_refuse: *refused, is_foreign: api_version.is_some(), is_patch: true },
    )
}

async fn delete(run: &mut ScenarioRun, ObjectRef { api_version, kind, name, namespace }: &ObjectRef) -> Played {
    let objects = objects_of(run, api_version, kind, namespace).await?;
    run.made.note_deletion(&objects, name);
    api::delete(&objects, name).await?;
    Ok(())
}

async fn expect_objects(run: &mut ScenarioRun, expect: &ExpectObjects) -> Played {
    let objects = objects_of(run, &expect.api_version, &expect.kind, &expect.namespace).await?;
    let names = glob(expect.name.as_deref().unwrap_or("*")).map_err(|problem| Error::usage(problem.message))?;
    let ExpectObjects { live, at_least, terminating, unchanged, .. } = *expect;
    let describe = |object: &DynamicObject| {
        let name = object.name_any();
        let of_name = (!names.is_match(&name)).then(|| format!("its name is not {}", names.glob()));
        let differences = of_name.into_iter().chain(expect.differences(&json!(object))).collect();
        let (uid, terminating) = (object.uid().unwrap_or_default(), object.metadata.deletion_timestamp.is_some());
        FoundObject { name, uid, terminating, differences }
    };
    if unchanged {
        run.stay_quiet(Duration::ZERO).await?;
    }
    let read = async |_: &mut ScenarioRun| {
        let list = objects.list(&ListParams::default()).await.api(format_args!("list {}", expect.kind))?;
        let (kind, wanted) = (expect.kind.clone(), ObjectCounts { live, at_least, terminating, unchanged });
        Ok(Observation::Objects { kind, wanted, found: list.iter().map(describe).collect() })
    };
    run.poll(run.config.patience, read).await
}

/// A write to the object itself drops its `status` in silence.
async fn then_status(
    written: kube::Result<DynamicObject>,
    objects: &Objects,
    name: &str,
    status: Option<&Value>,
) -> kube::Result<DynamicObject> {
    match (written?, status) {
        (_, Some(status)) => api::merge_status(objects, name, status).await,
        (object, None) => Ok(object),
    }
}

struct Write {
    what: String,
    must_refuse: bool,
    /// Its kind is not the target's ClusterCIDR.
    is_foreign: bool,
    is_patch: bool,
}

/// A field that the kind lacks is the scenario's slip, unless the kind is the target's ClusterCIDR and should have it.
fn check_admission(run: &ScenarioRun, objects: &Objects, result: kube::Result<DynamicObject>, write: Write) -> Played {
    let Write { what, must_refuse, is_foreign, is_patch } = write;
    let mistake = |why: String| Err(Error::of(Cause::Mistake, format!("{what} {why}")).into());
    let refusal = result.as_ref().err().and_then(api::invalid).map(str::to_owned);
    match &refusal {
        Some(why) if api::is_about_unknown_field(why) && (is_foreign || must_refuse) => {
            return mistake(format!("has a field that its kind lacks: {why}"));
        }
        None if api::unless_gone(result).api(format_args!("send {what}"))?.is_none() => {
            return mistake("names an object or a namespace that does not exist".into());
        }
        _ => {}
    }
    let group = objects.resource_url().strip_prefix("/apis/").and_then(|rest| rest.split('/').next());
    let is_built_in = group.is_none_or(|group| !group.contains('.') || group.ends_with(".k8s.io"));
    let is_up_to_target = !is_built_in || run.scenario.judges() == Judged::Cluster;
    run.check(Expectation::Seen(Observation::Admission { what, must_refuse, refusal, is_up_to_target, is_patch }))
}
