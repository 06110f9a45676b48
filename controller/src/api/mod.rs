//! Sends a replica's requests to the API server. It never retries.

mod calls;
mod connection;
mod lease;
mod lists;
mod objects;
mod streams;

use std::borrow::Cow;
use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Method, Request, StatusCode};
use kube::client::Body;
use serde::Deserialize;

pub(crate) use self::connection::connect;
pub(crate) use self::lease::LeaseName;
use crate::metrics::Metrics;
use crate::protocol::ApiError;

const NODES: &str = "/api/v1/nodes";
const CLUSTER_CIDRS: &str = "/apis/networking.x-k8s.io/v1/clustercidrs";

/// The API server notes the first part of the user agent in `managedFields`.
const MANAGER: &str = env!("CARGO_PKG_NAME");
const JSON: &str = "application/json";
const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// The body of an error reply, or of a watch's error event.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    code: u16,
    message: String,
}

/// A client that counts its requests.
pub(crate) struct Api {
    pub(crate) client: kube::Client,
    pub(crate) lease: LeaseName,
    pub(crate) metrics: Arc<Metrics>,
}

impl Api {
    async fn exchange(
        &self,
        (method, path, body): (Method, &str, Option<String>),
        accept: &'static str,
        timeout: Duration,
    ) -> Result<Bytes, ApiError> {
        let reply = async { Ok(self.open(method.clone(), path, accept, body).await?.collect_bytes().await?) };
        tokio::time::timeout(timeout, reply).await.inspect_err(|_| self.metrics.count_request(&method, None))?
    }

    /// Returns the unread body of a successful reply. A `PATCH` is a merge patch.
    async fn open(
        &self,
        method: Method,
        path: &str,
        accept: &'static str,
        body: Option<String>,
    ) -> Result<Body, ApiError> {
        let request = Request::builder()
            .method(method.clone())
            .uri(path)
            .header(USER_AGENT, concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .header(ACCEPT, accept)
            .header(CONTENT_TYPE, if method == Method::PATCH { "application/merge-patch+json" } else { JSON })
            .body(Body::from(body.unwrap_or_default().into_bytes()))
            .map_err(kube::Error::HttpError)?;
        let reply = self.client.send(request).await;
        self.metrics.count_request(&method, reply.as_ref().ok().map(http::Response::status));
        let (head, body) = reply?.into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let body = body.collect_bytes().await.unwrap_or_default();
        let body = text(&body);
        let message = match serde_json::from_str::<Status>(&body) {
            Ok(status) => status.message,
            Err(_) => body.trim().chars().take(200).collect(),
        };
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds).min(MAX_RETRY_AFTER));
        Err(ApiError::Status { code: head.status, message, retry_after })
    }
}

/// The API server serves `managedFields` as a kubelet wrote them, which need not be UTF-8.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

impl From<Status> for ApiError {
    fn from(Status { code, message }: Status) -> Self {
        Self::Status { code: StatusCode::from_u16(code).unwrap_or(StatusCode::GONE), message, retry_after: None }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        let text = error.to_string();
        let root_cause = std::iter::successors(error.source(), |&cause| cause.source()).last().map(ToString::to_string);
        Self::Connection(match root_cause {
            Some(cause) if !text.contains(&cause) => format!("{text}: {cause}"),
            _ => text,
        })
    }
}

impl From<tokio::time::error::Elapsed> for ApiError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Timeout
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}
