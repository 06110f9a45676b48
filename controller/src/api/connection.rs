//! The HTTP client.
//!
//! It is put together here because kube's default sets no socket options, and retries requests on its own, which could
//! go on after the lease has ended.

use std::time::Duration;

use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder};
use tracing::warn;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A watch on a server that vanished without a word ends after this many probes, this far apart.
const KEEPALIVE_PROBES: u32 = 3;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(5);
/// Each connection keeps the largest buffer that it ever needed.
const LARGEST_BUFFER: usize = 64 * 1024;

pub(super) fn client(config: &kube::Config) -> Result<kube::Client, Box<kube::Error>> {
    if config.proxy_url.is_some() {
        warn!("proxies are not supported; connecting to the API server directly");
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(KEEPALIVE_INTERVAL));
    tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
    tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    let http = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(LARGEST_BUFFER)
        .build(config.rustls_https_connector_with_connector(tcp)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}
