//! The HTTP client.
//!
//! kube's default client sets no socket options, and its automatic retries could outlast the Lease.

use std::path::Path;
use std::time::Duration;

use http::Uri;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use proxyvars::NoProxy;
use tower::{BoxError, Service, ServiceBuilder};

use crate::error::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Otherwise the kernel would go on sending an abandoned write for minutes.
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_TIMEOUT: Duration = Duration::from_secs(5);
/// Each connection keeps the largest buffer that it ever needed.
const MAX_BUFFER: usize = 64 * 1024;

/// A client with no connections yet, and with the credentials as they are now.
pub(crate) async fn connect(kubeconfig: Option<&Path>) -> Result<kube::Client, Error> {
    let (config, file) = match kubeconfig {
        Some(path) => {
            let failed = |source| Error::Kubeconfig { path: path.to_owned(), source: Box::new(source) };
            let file = Kubeconfig::read_from(path).map_err(failed)?;
            let config = kube::Config::from_custom_kubeconfig(file.clone(), &KubeConfigOptions::default()).await;
            (config.map_err(failed)?, Some(file))
        }
        None => {
            (kube::Config::infer().await.map_err(|error| Error::NoCluster(Box::new(error)))?, Kubeconfig::read().ok())
        }
    };
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let proxy = proxy_for(&config.cluster_url, file.as_ref().and_then(proxy_url), variable)?;
    client(&config, proxy).map_err(|error| Error::Client(Box::new(error)))
}

fn proxy_url(file: &Kubeconfig) -> Option<&str> {
    let context = file.contexts.iter().find(|it| Some(&it.name) == file.current_context.as_ref())?.context.as_ref()?;
    let cluster = file.clusters.iter().find(|it| it.name == context.cluster)?.cluster.as_ref()?;
    cluster.proxy_url.as_deref().filter(|url| !url.is_empty())
}

/// As in kubectl, `proxy-url` always applies, while the environment's proxy skips loopback.
fn proxy_for(
    server: &Uri,
    proxy_url: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>, Error> {
    if let Some(url) = proxy_url {
        return Matcher::builder().all(url).build().intercept(server).map(Some).ok_or(Error::ProxyUrl);
    }
    let either = |name: &str| variable(name).or_else(|| variable(&name.to_lowercase())).unwrap_or_default();
    let no_proxy = either("NO_PROXY").to_lowercase();
    // `NoProxy` knows loopback, ports and wildcards. An IPv6 address without brackets is known only to `Matcher`.
    if server.host() == Some("localhost") || NoProxy::from(no_proxy.as_str()).matches_uri(server) {
        return Ok(None);
    }
    let matcher = Matcher::builder().https(either("HTTPS_PROXY")).http(either("HTTP_PROXY")).no(no_proxy);
    Ok(matcher.build().intercept(server))
}

fn client(config: &kube::Config, proxy: Option<Intercept>) -> kube::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(UNACKNOWLEDGED_TIMEOUT));
    let Some(proxy) = proxy else { return client_over(tcp, config) };
    if proxy.uri().scheme_str().is_some_and(|scheme| scheme.starts_with("socks")) {
        let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
        if let Some((user, password)) = proxy.raw_auth() {
            socks = socks.with_auth(user.into(), password.into());
        }
        return client_over(socks, config);
    }
    // kubectl verifies an HTTPS proxy against the cluster's CA too.
    let mut to_proxy = config.clone();
    to_proxy.tls_server_name = None;
    let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.rustls_https_connector_with_connector(tcp)?);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    client_over(tunnel, config)
}

fn client_over<C>(connector: C, config: &kube::Config) -> kube::Result<kube::Client>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + hyper::rt::Read + hyper::rt::Write + Send + Unpin + 'static,
    C::Future: Send + 'static,
    C::Error: Into<BoxError>,
{
    let http = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(MAX_BUFFER)
        .build(config.rustls_https_connector_with_connector(connector)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace.clone()))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("https://api.example:6443", None, Some("http://env.example:3128/"))]
    #[case("https://10.96.0.1", None, None)]
    #[case("https://[::1]:6443", None, None)]
    #[case("https://localhost:6443", None, None)]
    #[case("https://10.96.0.1", Some("socks5://file.example:1080"), Some("socks5://file.example:1080/"))]
    fn the_proxy_is_chosen_as_by_kubectl(
        #[case] server: &str,
        #[case] file: Option<&str>,
        #[case] proxy: Option<&str>,
    ) {
        let variable = |name: &str| match name {
            "https_proxy" => Some("env.example:3128".into()),
            "NO_PROXY" => Some(".svc, 10.96.0.0/12".into()),
            _ => None,
        };
        let chosen = proxy_for(&server.parse().unwrap(), file, variable).unwrap();
        assert_eq!(chosen.map(|it| it.uri().to_string()).as_deref(), proxy);
    }

    #[rstest]
    #[case("https://10.96.0.1", "*", true)]
    #[case("https://api.corp.example", "other.example, *.corp.example", true)]
    #[case("https://corp.example", "*.corp.example", false)]
    #[case("https://api.corp.example", "*.CORP.example:443,, ", true)]
    #[case("https://api.example:6443", "api.example:6443", true)]
    #[case("https://api.example:6443", "api.example:443", false)]
    #[case("https://[fd00::1]:6443", "[fd00::1]:6443", true)]
    #[case("https://[fd00::443]", "fd00::443", true)]
    fn exceptions_are_read_as_by_kubectl(#[case] server: &str, #[case] no_proxy: &str, #[case] is_direct: bool) {
        let variable = |name: &str| Some(if name == "NO_PROXY" { no_proxy } else { "proxy.example:3128" }.to_owned());
        assert_eq!(proxy_for(&server.parse().unwrap(), None, variable).unwrap().is_none(), is_direct);
    }
}
