//! Requests to the API server. Nothing here retries a write: only the caller knows whether that is safe.

mod connection;
mod feed;
mod framing;
mod objects;

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Method, Request, StatusCode};
use kube::client::Body;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::feed::{Change, Feed};
pub(crate) use self::objects::{ClusterCidr, FENCE_ANNOTATION, Node, POOL_ANNOTATION, Resource, ServiceCidr};
use crate::metrics::Metrics;

pub(crate) const NODES: &str = "/api/v1/nodes";
pub(crate) const CLUSTER_CIDRS: &str = "/apis/networking.x-k8s.io/v1/clustercidrs";

const JSON: &str = "application/json";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{code}: {message}")]
    Status { code: StatusCode, message: String, retry_after: Option<Duration> },
    #[error("{}", with_root_cause(.0))]
    Connection(#[from] Box<kube::Error>),
    #[error("no answer in time")]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("unreadable answer: {0}")]
    Json(#[from] serde_json::Error),
    #[error("cannot form the request: {0}")]
    Request(#[from] http::Error),
}

impl ApiError {
    pub(crate) fn code(&self) -> Option<StatusCode> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the request certainly had no effect, and never will.
    pub(crate) fn is_refusal(&self) -> bool {
        self.code().is_some_and(|code| code.is_client_error() && code != StatusCode::REQUEST_TIMEOUT)
    }

    pub(crate) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Status { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// How long to wait before the next try: briefly, so that the end of an outage is noticed within a second, unless
    /// the server asked for longer.
    pub(crate) fn backoff(&self, earlier_failures: u32) -> Duration {
        backoff(earlier_failures).max(self.retry_after().unwrap_or_default())
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        Self::Connection(Box::new(error))
    }
}

pub(crate) fn backoff(earlier_failures: u32) -> Duration {
    let ceiling = Duration::from_millis(125 << earlier_failures.min(3));
    ceiling.mul_f64(rand::random_range(0.75..1.0))
}

/// The first two failures in a row, as the first is often a mere conflict, and then about two a minute.
pub(crate) fn is_worth_logging(earlier_failures: u32) -> bool {
    earlier_failures == 1 || earlier_failures.is_multiple_of(30)
}

fn with_root_cause(error: &kube::Error) -> String {
    let text = error.to_string();
    match std::iter::successors(error.source(), |&cause| cause.source()).last().map(ToString::to_string) {
        Some(cause) if !text.contains(&cause) => format!("{text}: {cause}"),
        _ => text,
    }
}

/// The body of an error reply, or of a watch's error event.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    message: String,
}

/// A client that counts its requests.
#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    metrics: Arc<Metrics>,
}

impl Api {
    pub(crate) fn new(config: &kube::Config, metrics: Arc<Metrics>) -> Result<Self, Box<kube::Error>> {
        Ok(Self { client: connection::client(config)?, metrics })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(&self.exchange(Method::GET, path, JSON, Vec::new()).await?)?)
    }

    /// Sends `body`, and returns the object as it then is. A `PATCH` is a merge patch.
    pub(crate) async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(&self.exchange(method, path, JSON, serde_json::to_vec(body)?).await?)?)
    }

    /// Like [`Self::write`], but spares the server from encoding the object.
    pub(crate) async fn write_only(&self, method: Method, path: &str, body: &impl Serialize) -> Result<(), ApiError> {
        self.exchange(method, path, METADATA_ONLY, serde_json::to_vec(body)?).await.map(drop)
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Vec<u8>,
    ) -> Result<Bytes, ApiError> {
        let reply = async { Ok(self.open(method.clone(), path, accept, body).await?.collect_bytes().await?) };
        tokio::time::timeout(REPLY_TIMEOUT, reply).await.inspect_err(|_| self.metrics.count_request(&method, None))?
    }

    /// Returns the unread body of a successful reply.
    async fn open(&self, method: Method, path: &str, accept: &'static str, body: Vec<u8>) -> Result<Body, ApiError> {
        let request = Request::builder()
            .method(method.clone())
            .uri(path)
            .header(USER_AGENT, concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .header(ACCEPT, accept)
            .header(CONTENT_TYPE, if method == Method::PATCH { "application/merge-patch+json" } else { JSON })
            .body(Body::from(body))?;
        let reply = self.client.send(request).await;
        self.metrics.count_request(&method, reply.as_ref().ok().map(http::Response::status));
        let (head, body) = reply?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = body.collect_bytes().await.unwrap_or_default();
        let message = match serde_json::from_slice::<Status>(&body) {
            Ok(status) => status.message,
            Err(_) => String::from_utf8_lossy(&body).trim().chars().take(200).collect(),
        };
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER));
        Err(ApiError::Status { code: head.status, message, retry_after })
    }
}
