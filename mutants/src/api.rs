//! The API server, with every kind as untyped objects.

use std::time::Duration;

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams, PostParams};
use kube::config::KubeConfigOptions;
use serde_json::Value;

use crate::switches::Habit;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
pub type Objects = Api<DynamicObject>;

/// The API group of its own kinds, and the prefix of its own keys.
pub const GROUP: &str = "mutants.example.com";
pub const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Cluster(kube::Client);

impl Cluster {
    pub async fn connect() -> Result<Self> {
        // Without this, the client would fall back on the user's own cluster.
        std::env::var_os("KUBECONFIG").filter(|path| !path.is_empty()).ok_or("KUBECONFIG is not set")?;
        let mut config = kube::Config::from_kubeconfig(&KubeConfigOptions::default()).await?;
        // Retries are up to the allocator, so that faults can change them.
        config.default_retry = false;
        Ok(Self(config.try_into()?))
    }

    pub fn nodes(&self) -> Objects {
        self.all("", "Node")
    }

    pub fn all(&self, group: &str, kind: &str) -> Objects {
        Api::all_with(self.0.clone(), &resource(group, kind))
    }

    pub fn namespaced(&self, group: &str, kind: &str) -> Objects {
        Api::namespaced_with(self.0.clone(), "default", &resource(group, kind))
    }
}

fn resource(group: &str, kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}

/// Lists without paging, retrying until it succeeds.
pub async fn list_all(objects: &Objects) -> Vec<DynamicObject> {
    let everything = ListParams::default();
    retry(|| objects.list(&everything)).await.into_iter().flatten().collect()
}

pub async fn create(objects: &Objects, object: Value) -> kube::Result<DynamicObject> {
    let object = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
    objects.create(&PostParams::default(), &object).await
}

pub async fn merge(objects: &Objects, name: &str, patch: Value) -> kube::Result<DynamicObject> {
    objects.patch(name, &PatchParams::default(), &Patch::Merge(patch)).await
}

/// The HTTP status of a failure, if there was a reply.
pub fn status(error: &kube::Error) -> Option<u16> {
    if let kube::Error::Api(status) = error { Some(status.code) } else { None }
}

/// Repeats a request until it succeeds. What is not found is `None`.
pub async fn retry<T, F: Future<Output = kube::Result<T>>>(request: impl Fn() -> F) -> Option<T> {
    loop {
        match request().await {
            Ok(answer) => return Some(answer),
            Err(error) if status(&error) == Some(404) => return None,
            Err(error) if Habit::QuitsWhenCutOff.is_on() && status(&error).is_none() => std::process::exit(1),
            Err(error) => eprintln!("will try again: {error}"),
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}
