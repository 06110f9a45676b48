//! Steps for objects of any kind.

use kube::api::{DynamicObject, ListParams, PostParams};
use serde_json::{Value, json};

use crate::error::{Context, Error, Result};
use crate::runner::api::{self, ApiContext, Objects};
use crate::runner::{Played, Stage, Stop};
use crate::scenario::{Apply, ExpectObjects, ObjectRef, PatchObject, glob};

impl Stage {
    /// The `apiVersion` given, or else that of the target's pool objects.
    fn api_version<'a>(&'a self, given: Option<&'a str>) -> &'a str {
        given.or(self.rig.target.pool_kind().map(|(api_version, _)| api_version)).unwrap_or_default()
    }

    async fn objects(&self, api_version: &Option<String>, kind: &str, namespace: &Option<String>) -> Result<Objects> {
        self.site.kinds.of(self.api_version(api_version.as_deref()), kind, namespace.as_deref()).await
    }

    pub(super) async fn apply(&mut self, apply: &Apply) -> Played {
        let mut object = Value::from(apply.object.clone());
        object["apiVersion"] = self.api_version(object["apiVersion"].as_str()).into();
        let objects = self.site.kinds.home_of(&object).await?;
        let (kind, name) = (object["kind"].as_str().unwrap_or_default(), api::name_of(&object));
        let result = if objects.get_opt(name).await.api(format_args!("read {kind} {name}"))?.is_some() {
            self.reusable &= self.created.iter().any(|(_, created)| created == name);
            api::apply(&objects, &object).await
        } else {
            self.created.push((objects.clone(), name.into()));
            let typed = serde_json::from_value(object.clone()).cannot(format_args!("read the {kind} {name}"))?;
            objects.create(&PostParams::default(), &typed).await
        };
        judge_admission(result, apply.refused, &format!("{kind} {name}"))
    }

    pub(super) async fn patch(&mut self, patch: &PatchObject) -> Played {
        let PatchObject { api_version, kind, name, namespace, merge, refused } = patch;
        let objects = self.objects(api_version, kind, namespace).await?;
        let result = api::merge(&objects, name, &json!(merge)).await;
        self.reusable &= result.is_err() || self.created.iter().any(|(_, created)| created == name);
        judge_admission(result, *refused, &format!("the patch {} of {kind} {name}", json!(merge)))
    }

    pub(super) async fn delete(&mut self, ObjectRef { api_version, kind, name, namespace }: &ObjectRef) -> Played {
        self.reusable &= self.created.iter().any(|(_, created)| created == name);
        api::delete(&self.objects(api_version, kind, namespace).await?, name).await?;
        Ok(())
    }

    pub(super) async fn expect_objects(&mut self, expect: &ExpectObjects) -> Played {
        let objects = self.objects(&expect.api_version, &expect.kind, &expect.namespace).await?;
        let names = glob(expect.name.as_deref().unwrap_or("*")).map_err(|problem| Error::usage(problem.message))?;
        let pattern = json!(expect.containing);
        let find = || async {
            let mut found = objects.list(&ListParams::default()).await.api(format_args!("list {}", expect.kind))?.items;
            found.retain(|object| {
                object.metadata.name.iter().any(|it| names.is_match(it)) && contains(&json!(object), &pattern)
            });
            Ok::<_, Error>(found)
        };
        if expect.unchanged {
            self.stay_quiet().await;
        }
        self.eventually(|| async { Ok(miscount(&find().await?, expect)) }).await?;
        let mut uids: Vec<String> = find().await?.into_iter().filter_map(|object| object.metadata.uid).collect();
        uids.sort();
        if std::mem::replace(&mut self.counted, uids) != self.counted && expect.unchanged {
            return Err(Stop::Unmet(format!("the {} objects are not the ones that were there before", expect.kind)));
        }
        Ok(())
    }
}

fn judge_admission(result: kube::Result<DynamicObject>, refused: bool, what: &str) -> Played {
    match (result.as_ref().map_err(api::invalid), refused) {
        (Ok(_), false) | (Err(Some(_)), true) => Ok(()),
        (Ok(_), true) => Err(Stop::Unmet(format!("{what} was accepted, but should have been refused"))),
        (Err(Some(why)), false) => Err(Stop::Unmet(format!("{what} was refused: {why}"))),
        (Err(None), _) => Ok(result.map(drop).api(format_args!("send {what}"))?),
    }
}

fn miscount(found: &[DynamicObject], expect: &ExpectObjects) -> Option<String> {
    let named = |terminating: bool| -> Vec<&str> {
        let chosen = found.iter().filter(|object| object.metadata.deletion_timestamp.is_some() == terminating);
        chosen.filter_map(|object| object.metadata.name.as_deref()).collect()
    };
    [("live", expect.live, named(false)), ("terminating", expect.terminating, named(true))].into_iter().find_map(
        |(state, wanted, names)| {
            let wanted = wanted.filter(|&wanted| wanted != names.len())?;
            Some(format!(
                "the {state} {} objects that fit are [{}], where {wanted} should be",
                expect.kind,
                names.join(", ")
            ))
        },
    )
}

/// Whether `value` has all that `pattern` has. Each item of a list in the pattern must fit some item.
fn contains(value: &Value, pattern: &Value) -> bool {
    match (value, pattern) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, wanted)| contains(&value[key], wanted)),
        (Value::Array(items), Value::Array(wanted)) => {
            wanted.iter().all(|it| items.iter().any(|item| contains(item, it)))
        }
        _ => value == pattern,
    }
}
