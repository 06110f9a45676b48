//! The API server, with every kind as untyped objects.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, ObjectList, Patch, PatchParams,
    PostParams, WatchEvent, WatchParams,
};
use serde_json::Value;

use crate::switches::Habit;
use crate::transport::Transport;
use crate::write_errors;

pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;
pub type Events = BoxStream<'static, kube::Result<WatchEvent<DynamicObject>>>;

/// The API group of its own kinds, and the prefix of its own keys.
pub const GROUP: &str = "mutants.example.com";
pub const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Cluster(Arc<Transport>);

impl Cluster {
    pub async fn connect() -> Result<Self> {
        Ok(Self(Arc::new(Transport::open().await?)))
    }

    pub fn nodes(&self) -> Objects {
        self.all("", "Node")
    }

    pub fn all(&self, group: &str, kind: &str) -> Objects {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
        Objects { transport: self.0.clone(), resource, namespace: None }
    }

    pub fn namespaced(&self, group: &str, kind: &str) -> Objects {
        Objects { namespace: Some("default"), ..self.all(group, kind) }
    }
}

/// The objects of one kind. Every request has a deadline.
#[derive(Clone)]
pub struct Objects {
    transport: Arc<Transport>,
    resource: ApiResource,
    namespace: Option<&'static str>,
}

impl Objects {
    pub async fn get(&self, name: &str) -> kube::Result<DynamicObject> {
        self.transport.send(self.api().get(name)).await
    }

    pub async fn list(&self, params: &ListParams) -> kube::Result<ObjectList<DynamicObject>> {
        self.transport.send(self.api().list(params)).await
    }

    pub async fn watch(&self, params: &WatchParams, version: &str) -> kube::Result<Events> {
        let events = self.transport.send(self.api().watch(params, version)).await?;
        Ok(events.take_until(self.transport.clone().watch_deadline(params.timeout)).boxed())
    }

    pub async fn patch(&self, name: &str, params: &PatchParams, patch: &Patch<Value>) -> kube::Result<DynamicObject> {
        self.write(self.api().patch(name, params, patch)).await
    }

    pub async fn delete(&self, name: &str, params: &DeleteParams) -> kube::Result<()> {
        self.write(self.api().delete(name, params)).await.map(drop)
    }

    async fn write<T>(&self, request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
        self.transport.send(request).await.inspect_err(|error| write_errors::react(&self.resource.kind, error))
    }

    fn api(&self) -> Api<DynamicObject> {
        match self.namespace {
            Some(namespace) => Api::namespaced_with(self.transport.client(), namespace, &self.resource),
            None => Api::all_with(self.transport.client(), &self.resource),
        }
    }
}

/// Lists without paging, retrying until it succeeds.
pub async fn list_all(objects: &Objects) -> Vec<DynamicObject> {
    let everything = ListParams::default();
    retry(|| objects.list(&everything)).await.into_iter().flatten().collect()
}

pub async fn create(objects: &Objects, object: Value) -> kube::Result<DynamicObject> {
    let object = serde_json::from_value(object).map_err(kube::Error::SerdeError)?;
    objects.write(objects.api().create(&PostParams::default(), &object)).await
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
    retry_every(RETRY_PAUSE, request).await
}

pub async fn retry_every<T, F: Future<Output = kube::Result<T>>>(
    pause: Duration,
    request: impl Fn() -> F,
) -> Option<T> {
    loop {
        match request().await {
            Ok(answer) => return Some(answer),
            Err(error) if status(&error) == Some(404) => return None,
            Err(error) if Habit::QuitsWhenCutOff.is_on() && status(&error).is_none() => std::process::exit(1),
            Err(error) => eprintln!("will try again: {error}"),
        }
        tokio::time::sleep(pause).await;
    }
}

/// For a write that allocation does not depend on, and which may be refused for good.
pub async fn try_a_few_times<T, F: Future<Output = kube::Result<T>>>(request: impl Fn() -> F) {
    for attempt in 0..6 {
        let Err(error) = request().await else { return };
        eprintln!("a side write failed: {error}");
        tokio::time::sleep(RETRY_PAUSE * (1 << attempt)).await;
    }
}
