//! The API server, with every kind as untyped objects.

use std::path::Path;
use std::time::Duration;

use futures::StreamExt;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, WatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
pub type Objects = Api<DynamicObject>;

pub const GROUP: &str = "mutants.example.com";
/// A namespace other than `default`, which claims must not depend on.
pub const NAMESPACE: &str = "kube-system";
pub const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub struct Cluster(kube::Client);

/// Objects as they were at one time.
pub struct Listed {
    pub objects: Objects,
    pub items: Vec<DynamicObject>,
    version: String,
}

impl Cluster {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
        Ok(Self(kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?.try_into()?))
    }

    pub async fn nodes(&self) -> Result<Listed> {
        list(Api::all_with(self.0.clone(), &resource("", "v1", "Node"))).await
    }

    pub async fn cilium(&self, version: &str, kind: &str) -> Result<Listed> {
        list(Api::all_with(self.0.clone(), &resource("cilium.io", version, kind))).await
    }

    pub async fn own(&self, kind: &str) -> Result<Listed> {
        list(Api::namespaced_with(self.0.clone(), NAMESPACE, &resource(GROUP, "v1", kind))).await
    }
}

fn resource(group: &str, version: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

async fn list(objects: Objects) -> Result<Listed> {
    let list = objects.list(&ListParams::default()).await?;
    Ok(Listed { objects, items: list.items, version: list.metadata.resource_version.unwrap_or_default() })
}

impl Listed {
    /// Resolves once the list may be out of date.
    pub async fn outdated(&self) {
        if let Ok(events) = self.objects.watch(&WatchParams::default(), &self.version).await {
            events.boxed().next().await;
        }
    }

    /// Patches one of the items, unless it has changed since.
    pub async fn patch(&self, item: &DynamicObject, mut patch: Value) -> Result {
        patch["metadata"]["resourceVersion"] = json!(item.metadata.resource_version);
        let (name, params) = (item.metadata.name.as_deref().unwrap_or_default(), PatchParams::default());
        match patch.get("status") {
            Some(_) => self.objects.patch_status(name, &params, &Patch::Merge(patch)).await?,
            None => self.objects.patch(name, &params, &Patch::Merge(patch)).await?,
        };
        Ok(())
    }
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
