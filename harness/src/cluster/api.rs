//! The harness's own access to objects of any kind.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::core::GroupVersion;
use kube::discovery::{Scope, pinned_kind};
use serde_json::{Value, json};

use crate::model::error::{Context, Error, Result};

/// The harness acts as a person with kubectl, whom a target's admission policy may allow to set a node's blocks.
const FIELD_MANAGER: &str = "kubectl-ipamcheck";

pub(crate) type Objects = Api<DynamicObject>;

/// The objects of one resource, in one namespace if it has them. For a path outside the API, `resource` is that path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Collection {
    pub group: String,
    pub version: String,
    pub namespace: Option<String>,
    pub resource: String,
}

#[derive(Clone)]
pub(crate) struct Discovery {
    pub client: kube::Client,
    discovered: Arc<Mutex<HashMap<GroupVersionKind, (ApiResource, Scope)>>>,
}

impl Discovery {
    pub fn new(client: kube::Client) -> Self {
        Self { client, discovered: Arc::default() }
    }

    pub fn nodes(&self) -> Objects {
        self.everywhere("", "nodes")
    }

    /// The objects of a built-in resource, in all namespaces.
    pub fn everywhere(&self, group: &str, resource: &str) -> Objects {
        let (group, resource) = (group.into(), resource.into());
        self.collection(&Collection { group, version: "v1".into(), namespace: None, resource })
    }

    pub fn collection(&self, collection: &Collection) -> Objects {
        let kind = GroupVersionKind::gvk(&collection.group, &collection.version, "");
        let resource = ApiResource::from_gvk_with_plural(&kind, &collection.resource);
        match &collection.namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        }
    }

    /// The objects of a kind; if it has namespaces, those in `namespace` or else in `default`.
    pub async fn of(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Objects> {
        self.anywhere(api_version, kind, namespace.or(Some("default"))).await
    }

    /// The objects of a kind; if it has namespaces, those in `namespace` or else in all.
    pub async fn anywhere(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Objects> {
        let doing = format!("find the kind {kind} of {api_version} in the cluster");
        let kind = api_version.parse::<GroupVersion>().cannot(&doing)?.with_kind(kind);
        let known = self.discovered.lock().unwrap_or_else(PoisonError::into_inner).get(&kind).cloned();
        let (resource, scope) = match known {
            Some(known) => known,
            None => {
                let served = match pinned_kind(&self.client, &kind).await {
                    Err(kube::Error::Discovery(_)) => None,
                    other => unless_gone(other).api(&doing)?,
                };
                let missing = || Error::usage(format!("the cluster has no kind {} in {api_version}", kind.kind));
                let (resource, capabilities) = served.ok_or_else(missing)?;
                let found = (resource, capabilities.scope);
                self.discovered.lock().unwrap_or_else(PoisonError::into_inner).insert(kind, found.clone());
                found
            }
        };
        Ok(match namespace.filter(|_| scope == Scope::Namespaced) {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        })
    }

    /// Where this object belongs.
    pub async fn home_of(&self, object: &Value) -> Result<Objects> {
        let text = |field: &str| object[field].as_str().unwrap_or_default();
        self.of(text("apiVersion"), text("kind"), object["metadata"]["namespace"].as_str()).await
    }
}

pub(crate) fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// Whether other objects may need this one to exist first.
pub(crate) fn is_definition(object: &Value) -> bool {
    matches!(object["kind"].as_str(), Some("Namespace" | "CustomResourceDefinition"))
}

/// The plural name of these objects' resource.
pub(crate) fn resource_of(objects: &Objects) -> String {
    objects.resource_url().rsplit('/').next().unwrap_or_default().to_owned()
}

/// Merges maps, and joins lists.
pub(crate) fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            top.into_iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(top)) => base.extend(top),
        (base, top) => *base = top,
    }
}

/// Server-side apply. Unlike a create, it is not held up for 2 s while the kind's definition is new.
pub(crate) async fn apply(objects: &Objects, object: &Value) -> kube::Result<DynamicObject> {
    objects.patch(name_of(object), &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(object)).await
}

/// A field that the kind lacks is refused. kube has no such option for a create.
pub(crate) async fn create(objects: &Objects, object: &Value) -> kube::Result<DynamicObject> {
    let request = http::Request::post(format!("{}?fieldValidation=Strict", objects.resource_url()));
    let request = request.header(http::header::CONTENT_TYPE, "application/json").body(object.to_string().into_bytes());
    objects.clone().into_client().request(request.map_err(kube::Error::HttpError)?).await
}

/// Writes `status` where it takes effect: to its subresource, if the kind has one.
pub(crate) async fn merge_status(objects: &Objects, name: &str, status: &Value) -> kube::Result<DynamicObject> {
    let (strictly, patch) = (PatchParams::default().validation_strict(), json!({"status": status}));
    match unless_gone(objects.patch_status(name, &strictly, &Patch::Merge(&patch)).await)? {
        Some(object) => Ok(object),
        None => merge(objects, name, &patch).await,
    }
}

pub(crate) async fn merge(objects: &Objects, name: &str, patch: &Value) -> kube::Result<DynamicObject> {
    merge_as(None, objects, name, patch).await
}

/// `manager` is the writer's name in `managedFields`, if that is not the harness.
pub(crate) async fn merge_as(
    manager: Option<String>,
    objects: &Objects,
    name: &str,
    patch: &Value,
) -> kube::Result<DynamicObject> {
    let field_manager = manager.or_else(|| Some(FIELD_MANAGER.into()));
    let parameters = PatchParams { field_manager, ..PatchParams::default() };
    objects.patch(name, &parameters.validation_strict(), &Patch::Merge(patch)).await
}

/// Asks for an object's deletion, and tells whether finalizers keep it. One that is gone already is no error.
pub(crate) async fn delete(objects: &Objects, name: &str) -> Result<bool> {
    let deleted =
        unless_gone(objects.delete(name, &DeleteParams::background()).await).api(format_args!("delete {name}"))?;
    let left = deleted.and_then(|either| either.left()).and_then(|object| object.metadata.finalizers);
    Ok(left.is_some_and(|finalizers| !finalizers.is_empty()))
}

pub(crate) async fn strip_finalizers(objects: &Objects, name: &str) -> Result<()> {
    let stripped = merge(objects, name, &json!({"metadata": {"finalizers": null}})).await;
    unless_gone(stripped).map(drop).api(format_args!("remove the finalizers of {name}"))
}

/// Deletes an object, and removes any finalizers.
pub(crate) async fn purge(objects: &Objects, name: &str) -> Result<()> {
    if delete(objects, name).await? { strip_finalizers(objects, name).await } else { Ok(()) }
}

pub(crate) fn unless_gone<T>(result: kube::Result<T>) -> kube::Result<Option<T>> {
    match result {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}

/// The API server's message, if it refused a request as invalid.
pub(crate) fn invalid(error: &kube::Error) -> Option<&str> {
    match error {
        kube::Error::Api(status) if matches!(status.code, 400 | 422) => Some(&status.message),
        _ => None,
    }
}

/// Whether a refusal is for a field that the kind lacks. Only its message says so.
pub(crate) fn is_about_unknown_field(refusal: &str) -> bool {
    refusal.contains("strict decoding error")
}

/// Like [`Context`], but with the API server's message in place of a dump of its reply.
pub(crate) trait ApiContext<T> {
    fn api(self, doing: impl std::fmt::Display) -> Result<T>;
}

impl<T> ApiContext<T> for kube::Result<T> {
    fn api(self, doing: impl std::fmt::Display) -> Result<T> {
        match self {
            Err(kube::Error::Api(status)) => Err(Error::environment(format!("cannot {doing}: {}", status.message))),
            other => other.cannot(doing),
        }
    }
}
