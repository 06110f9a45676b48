//! Adds to an object that the allocator writes too, and takes the addition out again.

use std::time::Instant;

use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::cluster::api::{self, ApiContext, Objects, name_of};
use crate::model::error::{Error, Result};
use crate::runner::{POLL, SETUP_PATIENCE};

/// Merges `addition` into the object of its name, or else creates it. Tells whether it created it.
pub(super) async fn add(objects: &Objects, addition: &Value) -> Result<bool> {
    let mut is_new = false;
    while !edit(objects, addition, true, |object| join(object, addition)).await? {
        api::apply(objects, addition).await.api(format_args!("create {}", describe(addition)))?;
        is_new = true;
        // A status may take a write of its own.
        if addition.get("status").is_none() {
            break;
        }
    }
    Ok(is_new)
}

pub(super) async fn take_out(objects: &Objects, addition: &Value) -> Result<()> {
    let mut unnamed = addition.clone();
    join(&mut unnamed, &json!({"apiVersion": null, "kind": null, "metadata": {"name": null, "namespace": null}}));
    edit(objects, addition, false, |object| subtract(object, &unnamed)).await.map(drop)
}

/// Tells whether there was such an object. One that is being deleted is waited out, if the change `must_last`.
async fn edit(objects: &Objects, addition: &Value, must_last: bool, change: impl Fn(&mut Value)) -> Result<bool> {
    let (name, began) = (name_of(addition), Instant::now());
    let doing = format!("write {}", describe(addition));
    while began.elapsed() < SETUP_PATIENCE {
        let Some(found) = objects.get_opt(name).await.api(&doing)? else { return Ok(false) };
        if !must_last || found.metadata.deletion_timestamp.is_none() {
            let mut wanted = json!(found);
            change(&mut wanted);
            match write(objects, name, &wanted).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
                written => return written.map(|()| true).api(&doing),
            }
        }
        tokio::time::sleep(POLL).await;
    }
    Err(Error::environment(format!("cannot {doing}: it keeps changing, or a finalizer holds it")))
}

async fn write(objects: &Objects, name: &str, wanted: &Value) -> kube::Result<()> {
    let stored = api::merge(objects, name, wanted).await?;
    // The API server passes over a status that has a subresource.
    if !covers(&stored.data["status"], &wanted["status"]) {
        let patch =
            json!({"metadata": {"resourceVersion": stored.metadata.resource_version}, "status": wanted["status"]});
        objects.patch_status(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    Ok(())
}

fn describe(object: &Value) -> String {
    format!("{} {}", object["kind"].as_str().unwrap_or_default(), name_of(object))
}

/// Merges maps, and adds to lists what they lack.
pub(super) fn join(base: &mut Value, addition: &Value) {
    match (base, addition) {
        (Value::Object(base), Value::Object(fields)) => {
            fields.iter().for_each(|(key, value)| join(base.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(items)) => {
            let lacking = items.iter().filter(|item| !base.iter().any(|there| covers(there, item)));
            base.extend(lacking.cloned().collect::<Vec<_>>());
        }
        (base, value) => *base = value.clone(),
    }
}

/// The reverse of [`join`], as a merge patch: a field that is to go becomes null.
fn subtract(base: &mut Value, addition: &Value) {
    match (base, addition) {
        (Value::Object(base), Value::Object(fields)) => {
            base.iter_mut().for_each(|(key, there)| fields.get(key).into_iter().for_each(|it| subtract(there, it)));
        }
        (Value::Array(base), Value::Array(items)) => base.retain(|there| !items.iter().any(|item| covers(there, item))),
        (base, value) if base == value => *base = Value::Null,
        _ => {}
    }
}

/// Whether `stored` is `written`, but for fields that the API server has added.
fn covers(stored: &Value, written: &Value) -> bool {
    match written.as_object() {
        Some(fields) => fields.iter().all(|(key, value)| covers(&stored[key], value)),
        None => stored == written,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_addition_is_made_once_and_can_be_taken_out() {
        let addition = json!({"rows": [{"node": "b"}], "byNode": {"b": "x"}});
        let mut object = json!({"rows": [{"node": "a"}], "byNode": {"a": "y"}});
        join(&mut object, &addition);
        object["rows"][1]["defaulted"] = json!(true);
        join(&mut object, &addition);
        assert_eq!(object["rows"], json!([{"node": "a"}, {"node": "b", "defaulted": true}]));
        subtract(&mut object, &addition);
        assert_eq!(object, json!({"rows": [{"node": "a"}], "byNode": {"a": "y", "b": null}}));
    }
}
