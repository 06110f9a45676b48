//! `/healthz`, `/readyz` and `/metrics`.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use crate::error::Error;
use crate::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// Why this replica is not serving nodes or, on a standby, could not.
pub(crate) type NotReadyReason = tokio::sync::watch::Receiver<Option<String>>;

/// Serves in the background, and returns the address that it got.
pub(crate) async fn start(
    address: &str,
    metrics: Arc<Metrics>,
    not_ready_reason: NotReadyReason,
) -> Result<SocketAddr, Error> {
    let failed = |source| Error::Listen { address: address.to_owned(), source };
    let listener = listen(address).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    tokio::spawn(async move {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                // Out of file descriptors, most likely: give connections time to close.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (metrics, not_ready_reason) = (metrics.clone(), not_ready_reason.clone());
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, Infallible>(respond(request.uri().path(), &metrics, &not_ready_reason)))
            });
            tokio::spawn(
                http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    });
    Ok(bound)
}

async fn listen(address: &str) -> io::Result<TcpListener> {
    match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        // The IPv6 socket is dual-stack; IPv4 is the fallback for hosts without IPv6.
        Some(port) => {
            let everywhere: [SocketAddr; 2] =
                [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
            TcpListener::bind(&everywhere[..]).await
        }
        None => TcpListener::bind(address).await,
    }
}

fn respond(path: &str, metrics: &Metrics, not_ready_reason: &NotReadyReason) -> Response<String> {
    let (status, content_type, body) = match (path, &*not_ready_reason.borrow()) {
        ("/healthz", _) | ("/readyz", None) => (StatusCode::OK, PLAIN_TEXT, "ok\n".into()),
        ("/readyz", Some(not_ready_reason)) => {
            (StatusCode::SERVICE_UNAVAILABLE, PLAIN_TEXT, format!("{not_ready_reason}\n"))
        }
        ("/metrics", _) => match metrics.encode() {
            Ok(text) => (StatusCode::OK, OPEN_METRICS, text),
            Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, PLAIN_TEXT, format!("{error}\n")),
        },
        _ => (StatusCode::NOT_FOUND, PLAIN_TEXT, "try /healthz, /readyz or /metrics\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
