//! The HTTP requests for one list, or one watch.

use std::time::Duration;

use futures::TryStreamExt;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::io::AsyncBufReadExt;
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::io::StreamReader;

use super::objects::{BasicMetadata, MetadataOnly, parse};
use super::{Api, CLUSTER_CIDRS, JSON, NODES, Status};
use crate::protocol::{ApiError, Input, Position, REPLY_TIMEOUT, Resource, Stream, StreamEvent, StreamId, WATCH_GRACE};

/// One page is in memory at a time, and a real node takes 10 KB.
const PAGE_SIZE: usize = 200;

#[derive(Deserialize)]
struct Page<'a> {
    metadata: BasicMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct WatchEvent<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

struct Reader<'a> {
    api: &'a Api,
    id: StreamId,
    inputs: &'a Sender<Input>,
}

impl Api {
    pub(crate) async fn stream(&self, id: StreamId, stream: Stream, inputs: &Sender<Input>) {
        let reader = Reader { api: self, id, inputs };
        let end = match stream {
            Stream::List => reader.list().await.map(StreamEvent::Listed),
            Stream::Watch { from, length } => reader.watch(from, length).await.map(|()| StreamEvent::WatchEnded),
        };
        reader.send(end.unwrap_or_else(StreamEvent::Failed)).await;
    }
}

impl Reader<'_> {
    async fn list(&self) -> Result<Option<Position>, ApiError> {
        match self.id.resource {
            Resource::Nodes => self.list_at(NODES).await.map(Some),
            Resource::Pools => self.list_at(CLUSTER_CIDRS).await.map(Some),
            Resource::ServiceCidrs => {
                for path in ["/apis/networking.k8s.io/v1/servicecidrs", "/apis/networking.k8s.io/v1beta1/servicecidrs"]
                {
                    match self.list_at(path).await {
                        Err(error) if error.is(StatusCode::NOT_FOUND) => {}
                        listed => return listed.map(Some),
                    }
                }
                Ok(None)
            }
        }
    }

    /// Asks for no resource version, which makes the list consistent.
    async fn list_at(&self, path: &'static str) -> Result<Position, ApiError> {
        let mut url = format!("{path}?limit={PAGE_SIZE}");
        loop {
            let body = self.api.exchange((Method::GET, &url, None), JSON, REPLY_TIMEOUT).await?;
            let Page { metadata, items } = serde_json::from_slice(&body)?;
            for item in items.unwrap_or_default() {
                self.send(StreamEvent::Seen(parse(self.id.resource, item.get())?)).await;
            }
            if metadata.r#continue.is_empty() {
                return Ok(Position { path, version: metadata.resource_version });
            }
            let token: String = url::form_urlencoded::byte_serialize(metadata.r#continue.as_bytes()).collect();
            url = format!("{path}?limit={PAGE_SIZE}&continue={token}");
        }
    }

    async fn watch(&self, Position { path, version }: Position, length: Duration) -> Result<(), ApiError> {
        let (ends, seconds) = (Instant::now() + length, length.as_secs());
        let url =
            format!("{path}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={version}");
        let body = timeout(REPLY_TIMEOUT, self.api.open(Method::GET, &url, JSON, None)).await??;
        self.send(StreamEvent::WatchOpened).await;
        let mut lines = StreamReader::new(body.into_data_stream().map_err(std::io::Error::other)).lines();
        while let Some(line) = timeout_at(ends.max(Instant::now()) + WATCH_GRACE, lines.next_line())
            .await?
            .map_err(|error| ApiError::Connection(error.to_string()))?
        {
            let WatchEvent { r#type, object } = serde_json::from_str(&line)?;
            let event = match r#type {
                "ADDED" | "MODIFIED" => StreamEvent::Seen(parse(self.id.resource, object.get())?),
                "DELETED" => StreamEvent::Deleted(parse(self.id.resource, object.get())?),
                "BOOKMARK" => {
                    StreamEvent::Bookmark(serde_json::from_str::<MetadataOnly>(object.get())?.metadata.resource_version)
                }
                _error => return Err(serde_json::from_str::<Status>(object.get())?.into()),
            };
            self.send(event).await;
        }
        Ok(())
    }

    async fn send(&self, event: StreamEvent) {
        // The receiver goes only when the program ends.
        _ = self.inputs.send(Input::Stream(self.id, event)).await;
    }
}
