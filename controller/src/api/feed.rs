//! List, then watch, for ever.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use super::framing::Framer;
use super::{Api, ApiError, JSON, REPLY_TIMEOUT, Resource, Status, backoff, is_worth_logging};

const PAGE_SIZE: usize = 1000;
/// The server is asked to end each watch after this long, so that a longer silence means a dead connection.
const WATCH_SECONDS: u64 = 60;
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS + 10);
/// A watch that lasts this long has worked.
const STEADY: Duration = Duration::from_secs(1);
/// How often to look for a kind that the cluster lacks, as an upgrade may bring it.
const PROBE_INTERVAL: Duration = Duration::from_secs(60);

pub(crate) enum Change<T> {
    /// A consistent list begins: what it does not mention is gone.
    ListStarted,
    Seen(T),
    Deleted(T),
    ListEnded,
    /// The view is going stale.
    Interrupted,
    /// The watch goes on where it was interrupted.
    Resumed,
}

/// The changes to one kind, in order. An object is never shown older than it was before.
pub(crate) struct Feed<T> {
    pub(crate) changes: mpsc::Receiver<Change<T>>,
    _follower: AbortOnDropHandle<()>,
}

impl<T: Resource> Feed<T> {
    pub(crate) fn start(api: Api) -> Self {
        let (sender, changes) = mpsc::channel(64);
        let follower = Follower { api, sender, position: None, failures: 0 };
        Self { changes, _follower: AbortOnDropHandle::new(tokio::spawn(follower.run())) }
    }
}

struct Follower<T> {
    api: Api,
    sender: mpsc::Sender<Change<T>>,
    /// The path and the resource version to watch from. `None` when a list is needed.
    position: Option<(&'static str, String)>,
    failures: u32,
}

#[derive(Deserialize)]
struct List {
    metadata: ListMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListMetadata {
    resource_version: String,
    #[serde(default)]
    r#continue: String,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl<T: Resource> Follower<T> {
    async fn run(mut self) {
        loop {
            let started = Instant::now();
            let result = match self.position.clone() {
                None => self.list().await,
                Some((path, version)) => self.watch(path, &version).await,
            };
            if let Err(error) = result {
                self.recover(&error).await;
            } else if self.position.is_none() {
                self.failures = 0;
                sleep(PROBE_INTERVAL.saturating_sub(started.elapsed())).await;
            }
        }
    }

    async fn recover(&mut self, error: &ApiError) {
        self.send(Change::Interrupted).await;
        let code = error.code();
        if matches!(code, Some(StatusCode::GONE | StatusCode::NOT_FOUND | StatusCode::GATEWAY_TIMEOUT))
            || matches!(error, ApiError::Json(_))
        {
            self.position = None;
        }
        if code == Some(StatusCode::GONE) {
            info!(resource = T::PLURAL, "the watch has expired; listing again");
        } else if is_worth_logging(self.failures) {
            let hint =
                (code == Some(StatusCode::NOT_FOUND)).then_some("apply the output of `clustercidr-controller crd`");
            warn!(resource = T::PLURAL, %error, hint, "cannot list or watch; will keep trying");
        }
        sleep(error.backoff(self.failures)).await;
        self.failures = self.failures.saturating_add(1);
    }

    /// Leaves no position if the cluster lacks the kind.
    async fn list(&mut self) -> Result<(), ApiError> {
        self.send(Change::ListStarted).await;
        for &path in T::PATHS {
            match self.list_pages(path).await {
                Err(error) if T::OPTIONAL && error.code() == Some(StatusCode::NOT_FOUND) => {}
                version => {
                    self.position = Some((path, version?));
                    break;
                }
            }
        }
        self.send(Change::ListEnded).await;
        Ok(())
    }

    /// Asks for no resource version, which makes the list consistent: it shows every write that has been answered.
    async fn list_pages(&self, path: &str) -> Result<String, ApiError> {
        let mut page = format!("{path}?limit={PAGE_SIZE}");
        loop {
            let mut body = self.open(&page, LONGEST_SILENCE).await?;
            let mut framer = Framer::for_list();
            while let Some(chunk) = next_chunk(&mut body).await? {
                let mut input = &chunk[..];
                while let Some(item) = framer.next_item(&mut input) {
                    self.send(Change::Seen(serde_json::from_slice(item)?)).await;
                }
            }
            let List { metadata } = serde_json::from_slice(framer.envelope())?;
            if metadata.r#continue.is_empty() {
                return Ok(metadata.resource_version);
            }
            let token: String = url::form_urlencoded::byte_serialize(metadata.r#continue.as_bytes()).collect();
            page = format!("{path}?limit={PAGE_SIZE}&continue={token}");
        }
    }

    async fn watch(&mut self, path: &'static str, version: &str) -> Result<(), ApiError> {
        let query =
            format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}");
        let mut body = self.open(&format!("{path}?{query}"), REPLY_TIMEOUT).await?;
        self.send(Change::Resumed).await;
        let opened = Instant::now();
        let result = self.read_events(path, &mut body).await;
        if opened.elapsed() >= STEADY {
            self.failures = 0;
        } else if result.is_ok() {
            self.send(Change::Interrupted).await;
            sleep(backoff(self.failures)).await;
            self.failures = self.failures.saturating_add(1);
        }
        result
    }

    async fn read_events(&mut self, path: &'static str, body: &mut Body) -> Result<(), ApiError> {
        let mut framer = Framer::for_watch();
        while let Some(chunk) = next_chunk(body).await? {
            let mut input = &chunk[..];
            while let Some(item) = framer.next_item(&mut input) {
                let event: Event = serde_json::from_slice(item)?;
                if event.r#type == "ERROR" {
                    let Status { code, message } = serde_json::from_str(event.object.get())?;
                    let code = StatusCode::from_u16(code).unwrap_or(StatusCode::GONE);
                    return Err(ApiError::Status { code, message, retry_after: None });
                }
                let object: T = serde_json::from_str(event.object.get())?;
                self.position = Some((path, object.metadata().resource_version.clone()));
                match event.r#type {
                    "ADDED" | "MODIFIED" => self.send(Change::Seen(object)).await,
                    "DELETED" => self.send(Change::Deleted(object)).await,
                    _bookmark => {}
                }
            }
        }
        Ok(())
    }

    async fn open(&self, path: &str, patience: Duration) -> Result<Body, ApiError> {
        timeout(patience, self.api.open(Method::GET, path, JSON, Vec::new())).await?
    }

    async fn send(&self, change: Change<T>) {
        // The receiver goes only with the `Feed`, which ends this task too.
        _ = self.sender.send(change).await;
    }
}

async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, ApiError> {
    let frame = timeout(LONGEST_SILENCE, body.frame()).await?.transpose()?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}
