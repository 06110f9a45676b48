//! Reads a page that a program of this machine serves.

use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

const LARGEST_PAGE: usize = 16 << 20;

/// The status and the body at a loopback port, or why there are none.
pub(crate) async fn get(port: u16, path: &str, limit: Duration) -> Result<(u16, String), String> {
    let answer = async {
        let uri = Uri::builder().scheme("http").authority(format!("127.0.0.1:{port}")).path_and_query(path).build()?;
        let (head, body) =
            Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>().get(uri).await?.into_parts();
        let body = Limited::new(body, LARGEST_PAGE).collect().await?.to_bytes();
        Ok::<_, tower::BoxError>((head.status.as_u16(), String::from_utf8_lossy(&body).into()))
    };
    tokio::time::timeout(limit, answer).await.unwrap_or_else(|late| Err(late.into())).map_err(|error| error.to_string())
}
