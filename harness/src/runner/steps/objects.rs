//! Steps for objects of any kind.

use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::StepFamily;
use crate::cluster::api::{self, ApiContext, Objects};
use crate::model::catalogue::Judged;
use crate::model::error::{Error, ErrorKind};
use crate::model::history::Event;
use crate::model::settings::items;
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::scenario::{CLUSTER_CIDR, Checked, Need, Needs, Validator, check_kind, glob};
use crate::spec::yaml::{Node, Problem, Problems};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum ObjectStep {
    /// Creates any object.
    Apply(Apply),
    /// Sends a JSON merge patch to any object.
    Patch(PatchObject),
    /// Deletes any object.
    Delete(ObjectRef),
    /// Counts objects.
    ExpectObjects(ExpectObjects),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Apply {
    pub object: Map<String, Value>,
    /// The API server must reject it as invalid.
    #[serde(default)]
    pub refused: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ObjectRef {
    /// May be left out for `kind: ClusterCIDR`.
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct PatchObject {
    pub api_version: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub merge: Map<String, Value>,
    /// The writer's name in `managedFields`.
    pub manager: Option<String>,
    /// The API server must reject it as invalid.
    #[serde(default)]
    pub refused: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ExpectObjects {
    pub api_version: Option<String>,
    pub kind: String,
    /// A glob. Default: any name.
    pub name: Option<String>,
    pub namespace: Option<String>,
    /// Fields that an object must contain to be counted.
    #[serde(default, rename = "match")]
    pub containing: Map<String, Value>,
    /// Texts that an object must contain to be counted, in any of its values.
    #[serde(default)]
    pub mentions: Vec<String>,
    pub live: Option<usize>,
    /// The least number of live ones.
    pub at_least: Option<usize>,
    pub terminating: Option<usize>,
    /// They are the very objects that the last `expectObjects` found.
    #[serde(default)]
    pub unchanged: bool,
}

impl ObjectStep {
    /// What the checker must know, so that it does not blame the target for this step.
    fn done_to_node(&self) -> Option<Event> {
        self.subject().filter(|subject| *subject == (Some("v1"), "Node"))?;
        Some(match self {
            Self::Apply(apply) => Event::PatchingNode { name: apply.object["metadata"]["name"].as_str()?.into() },
            Self::Patch(patch) => Event::PatchingNode { name: patch.name.clone() },
            Self::Delete(node) => Event::DeletingNode { name: node.name.clone() },
            Self::ExpectObjects(_) => return None,
        })
    }

    /// The blocks that it sets, if it is about a node.
    fn pod_cidrs(&self) -> Vec<String> {
        let (Self::Apply(Apply { object: fields, .. }) | Self::Patch(PatchObject { merge: fields, .. })) = self else {
            return Vec::new();
        };
        let blocks = fields.get("spec").into_iter().flat_map(|spec| items(&spec["podCIDRs"]).chain([&spec["podCIDR"]]));
        blocks.filter_map(Value::as_str).map(Into::into).collect()
    }

    /// The `apiVersion` and the kind that it is about.
    fn subject(&self) -> Option<(Option<&str>, &str)> {
        match self {
            Self::Apply(Apply { object, .. }) => {
                let text = |field| object.get(field).and_then(Value::as_str);
                object.get("metadata")?["name"].as_str().and(Some((text("apiVersion"), text("kind")?)))
            }
            Self::Patch(PatchObject { api_version, kind, .. })
            | Self::Delete(ObjectRef { api_version, kind, .. })
            | Self::ExpectObjects(ExpectObjects { api_version, kind, .. }) => Some((api_version.as_deref(), kind)),
        }
    }
}

impl StepFamily for ObjectStep {
    fn needs(&self, needs: &mut Needs) {
        let Some((api_version, kind)) = self.subject() else { return };
        needs.add_if(api_version.is_none(), Need::ClusterCidr);
        needs.add_if(matches!(kind, "ServiceCIDR" | "IPAddress"), Need::ServiceCidrApi);
    }

    fn validate(&self, paper: &mut Validator, place: &Node, _: &mut Problems) -> Checked {
        if let Self::ExpectObjects(expect) = self {
            check_count(paper, expect)?;
        }
        let Some((api_version, kind)) = self.subject() else {
            return Err(Problem::new("the object has no kind or name").help("give it `kind` and `metadata.name`"));
        };
        check_kind(api_version, kind, place)?;
        match self {
            _ if api_version.is_none() && kind != CLUSTER_CIDR => {
                Err(Problem::new(format!("`kind: {kind}` has no `apiVersion`"))
                    .help("add it, such as `apiVersion: v1`"))
            }
            _ if (api_version, kind) != (Some("v1"), "Node") => Ok(()),
            Self::ExpectObjects(_) => Ok(()),
            Self::Patch(PatchObject { name, .. }) | Self::Delete(ObjectRef { name, .. })
                if !paper.is_open_ended && !paper.needs().contains(&Need::RealNodes) =>
            {
                paper.select(Some(std::slice::from_ref(name)), place)?;
                paper.is_open_ended = matches!(self, Self::Delete(_));
                Ok(())
            }
            _ => {
                paper.is_open_ended = true;
                Ok(())
            }
        }
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        if let Some(event) = self.done_to_node() {
            let blocks = self.pod_cidrs();
            if let Event::PatchingNode { name } = &event
                && !blocks.is_empty()
            {
                run.pace.note_preset(name);
                run.recorder.record(Event::UpdatingNode { name: name.clone(), labels: Default::default(), blocks });
            }
            run.recorder.record(event);
        }
        match self {
            Self::Apply(step) => apply(run, step).await,
            Self::Patch(step) => patch(run, step).await,
            Self::Delete(object) => delete(run, object).await,
            Self::ExpectObjects(expect) => expect_objects(run, expect).await,
        }
    }
}

fn check_count(paper: &mut Validator, expect: &ExpectObjects) -> Checked {
    let counted_before = !paper.define("step", "expectObjects");
    if expect.unchanged && !counted_before {
        return Err(Problem::new("`unchanged` has nothing to compare with").help("put an `expectObjects` before it"));
    }
    if expect.live.or(expect.terminating).is_none() && expect.at_least.unwrap_or(0) == 0 && !expect.unchanged {
        let help = "give `live`, `terminating`, `unchanged`, or an `atLeast` of 1 or more";
        return Err(Problem::new("this step expects nothing").help(help));
    }
    if expect.live.is_some() && expect.at_least.is_some() {
        return Err(Problem::new("the live objects are counted twice").help("remove `live` or `atLeast`"));
    }
    expect.name.as_deref().map(glob).transpose().map(drop)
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
    found.await.map_err(blame)
}

/// A kind that the cluster lacks is the scenario's mistake.
fn blame(error: Error) -> Stop {
    if error.kind() == ErrorKind::Usage { Stop::Mistake(error.to_string()) } else { error.into() }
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
    judge_admission(run, &objects, result, apply.refused, is_foreign, &format!("{kind} {name}"))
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
    judge_admission(run, &objects, result, *refused, api_version.is_some(), &what)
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
    let pattern = json!(expect.containing);
    let list = || async {
        Ok::<_, Error>(objects.list(&ListParams::default()).await.api(format_args!("list {}", expect.kind))?.items)
    };
    let differences = |object: &DynamicObject| {
        let name = object.metadata.name.as_deref().unwrap_or_default();
        let of_name = (!names.is_match(name)).then(|| format!("its name is not {}", names.glob()));
        let object = json!(object);
        let unmentioned = expect.mentions.iter().filter(|text| !mentions(&object, text));
        let unmentioned = unmentioned.map(|text| format!("it does not mention {text:?}"));
        Vec::from_iter(of_name.into_iter().chain(differences(&object, &pattern, "")).chain(unmentioned))
    };
    if expect.unchanged {
        run.stay_quiet().await;
    }
    run.eventually(&objects, || async { Ok(miscount(list().await?, expect, differences)) }).await?;
    let found = list().await?.into_iter().filter(|object| differences(object).is_empty());
    let mut uids: Vec<String> = found.filter_map(|object| object.metadata.uid).collect();
    uids.sort();
    if std::mem::replace(&mut run.counted, uids) != run.counted && expect.unchanged {
        return Err(Stop::Unmet(format!("the {} objects are not the ones that were there before", expect.kind)));
    }
    Ok(())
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

/// A field that the kind lacks is the scenario's slip, unless the kind is the target's ClusterCIDR and should have it.
fn judge_admission(
    run: &ScenarioRun,
    objects: &Objects,
    result: kube::Result<DynamicObject>,
    refused: bool,
    is_foreign: bool,
    what: &str,
) -> Played {
    // What Kubernetes' own kinds admit is not up to the target.
    let group = objects.resource_url().strip_prefix("/apis/").and_then(|rest| rest.split('/').next());
    let is_built_in = group.is_none_or(|group| !group.contains('.') || group.ends_with(".k8s.io"));
    let unmet = if is_built_in && run.scenario.judges() == Judged::Target { Stop::Mistake } else { Stop::Unmet };
    match (result.as_ref().map_err(api::invalid), refused) {
        (Err(Some(why)), _) if api::is_about_unknown_field(why) && (is_foreign || refused) => {
            Err(Stop::Mistake(format!("{what} has a field that its kind lacks: {why}")))
        }
        (Ok(_), false) | (Err(Some(_)), true) => Ok(()),
        (Ok(_), true) => Err(unmet(format!("{what} was accepted, but should have been refused"))),
        (Err(Some(why)), false) => Err(unmet(format!("{what} was refused: {why}"))),
        (Err(None), _) => match api::unless_gone(result).api(format_args!("send {what}"))? {
            Some(_) => Ok(()),
            None => Err(Stop::Mistake(format!("{what} names an object or a namespace that does not exist"))),
        },
    }
}

fn miscount(
    all: Vec<DynamicObject>,
    expect: &ExpectObjects,
    differences: impl Fn(&DynamicObject) -> Vec<String>,
) -> Option<String> {
    let (found, misfits): (Vec<_>, Vec<_>) = all.iter().map(|it| (it, differences(it))).partition(|it| it.1.is_empty());
    let named = |terminating: bool| -> Vec<&str> {
        let chosen = found.iter().filter(|(object, _)| object.metadata.deletion_timestamp.is_some() == terminating);
        chosen.filter_map(|(object, _)| object.metadata.name.as_deref()).collect()
    };
    let wanted_live = expect.live.or(expect.at_least.map(|least| least.max(named(false).len())));
    let counts = [("live", wanted_live, named(false)), ("terminating", expect.terminating, named(true))];
    let (state, wanted, names) = counts
        .into_iter()
        .find_map(|(state, wanted, names)| Some((state, wanted.filter(|&it| it != names.len())?, names)))?;
    let nearest = misfits.iter().min_by_key(|(_, differences)| differences.len()).filter(|_| names.len() < wanted);
    let nearest = nearest
        .map(|(object, differences)| format!("; the nearest is {}: {}", object.name_any(), differences.join("; ")));
    let (kind, names, nearest) = (&expect.kind, names.join(", "), nearest.unwrap_or_default());
    Some(format!("the {state} {kind} objects that fit are [{names}], where {wanted} should be{nearest}"))
}

fn mentions(value: &Value, text: &str) -> bool {
    match value {
        Value::String(whole) => whole.contains(text),
        Value::Array(items) => items.iter().any(|item| mentions(item, text)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, text)),
        _ => false,
    }
}

/// Where `value` lacks what `pattern` has. Each item of a list in the pattern must fit some item.
fn differences(value: &Value, pattern: &Value, path: &str) -> Vec<String> {
    let field = path.trim_start_matches('.');
    match (value, pattern) {
        (_, Value::Object(fields)) => {
            fields.iter().flat_map(|(key, wanted)| differences(&value[key], wanted, &format!("{path}.{key}"))).collect()
        }
        (Value::Array(items), Value::Array(wanted)) => {
            let lacking = wanted.iter().filter(|it| !items.iter().any(|item| differences(item, it, "").is_empty()));
            lacking.map(|item| format!("{field} is {value}, with no {item}")).collect()
        }
        _ if value == pattern => Vec::new(),
        (Value::Null, _) => vec![format!("{field} is missing, not {pattern}")],
        _ => vec![format!("{field} is {value}, not {pattern}")],
    }
}
