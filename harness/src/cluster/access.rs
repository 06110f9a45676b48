//! How the harness reaches an API server, and how it knows that one is ready.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::client::ClientBuilder;
use kube::client::retry::RetryPolicy;
use kube::config::AuthInfo;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tower::buffer::BufferLayer;
use tower::retry::RetryLayer;
use tower::util::MapResponseLayer;

use super::run_dir::RunDir;
use super::sanitize;
use crate::host::pki::crypto_provider;
use crate::model::error::{Context, Error, Result, with_causes};

/// What exists once an API server has finished setting itself up.
const READINESS_PATHS: [&str; 3] =
    ["/readyz", "/api/v1/namespaces/kube-system", "/api/v1/namespaces/default/services/kubernetes"];

/// An administrator's client and credentials.
pub(crate) struct Access {
    pub address: SocketAddr,
    /// The authority that signed the API server's certificate, which is valid for `address`.
    pub ca_pem: String,
    pub kubeconfig: PathBuf,
    pub client: kube::Client,
}

impl Access {
    /// `user` is a kubeconfig's `user` entry.
    pub(super) fn new(address: SocketAddr, ca_pem: &str, user: Value, dir: &RunDir) -> Result<Self> {
        let kubeconfig = dir.write("admin.kubeconfig", &kubeconfig(address, ca_pem, &user))?;

        // Not read from the kubeconfig, as that would bring in the proxy variables of the environment.
        let server = format!("https://{address}").parse().cannot(format!("use the address {address}"))?;
        let mut config = kube::Config::new(server);
        let authority = CertificateDer::from_pem_slice(ca_pem.as_bytes()).cannot("read the cluster's certificate")?;
        config.root_cert = Some(vec![authority.to_vec()]);
        config.auth_info = serde_json::from_value::<AuthInfo>(user).cannot("read the cluster's credentials")?;
        // A test binary may link a second provider, and then rustls picks none. An error means that one is chosen.
        let _ = crypto_provider().install_default();
        Ok(Self { address, ca_pem: ca_pem.to_owned(), kubeconfig, client: client(config)? })
    }

    /// For a cluster of the user's. No target is started for it, so no address or authority is ever handed out.
    pub fn from_config(config: kube::Config, kubeconfig: PathBuf) -> Result<Self> {
        Ok(Self { address: ([127, 0, 0, 1], 0).into(), ca_pem: String::new(), kubeconfig, client: client(config)? })
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        let request = http::Request::get(path).body(Vec::new()).cannot(format!("get {path}"))?;
        let answer = tokio::time::timeout(Duration::from_secs(20), self.client.request_text(request)).await;
        let answer = answer.cannot(format!("get {path}"))?;
        answer.map_err(|error| {
            let why = match error {
                // /readyz lists dozens of checks, and marks those that pass.
                kube::Error::Api(status) => {
                    status.message.lines().filter(|line| !line.starts_with("[+]")).collect::<Vec<_>>().join("; ")
                }
                other => with_causes(&other),
            };
            Error::environment(format!("cannot get {path}: {why}"))
        })
    }

    /// Waits until the API server is ready, or `check_alive` says that it never will be.
    pub async fn ready(&self, check_alive: impl Fn() -> Result<()>) -> Result<()> {
        for path in READINESS_PATHS {
            eventually("the API server is ready", &check_alive, || self.get(path)).await?;
        }
        Ok(())
    }
}

/// An API server answers 429 for a moment after it is first asked for a kind, which on a cluster of several can be at
/// any time. kube's own retries would wait the whole second that it asks for.
fn client(mut config: kube::Config) -> Result<kube::Client> {
    const QUEUE: usize = 1024;
    let doing = "make a Kubernetes client";
    config.default_retry = false;
    let retries = RetryPolicy::new(Duration::from_millis(10), Duration::from_secs(1), 30, false).cannot(doing)?;
    let builder = ClientBuilder::try_from(config).cannot(doing)?.with_layer(&MapResponseLayer::new(sanitize::response));
    Ok(builder.with_layer(&BufferLayer::new(QUEUE)).with_layer(&RetryLayer::new(retries)).build())
}

/// The text of a kubeconfig with one server and one `user` entry.
pub(crate) fn kubeconfig(address: SocketAddr, ca_pem: &str, user: &Value) -> String {
    let cluster =
        json!({"server": format!("https://{address}"), "certificate-authority-data": BASE64_STANDARD.encode(ca_pem)});
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "ipamcheck", "cluster": cluster}],
        "users": [{"name": "ipamcheck", "user": user}],
        "contexts": [{"name": "ipamcheck", "context": {"cluster": "ipamcheck", "user": "ipamcheck"}}],
        "current-context": "ipamcheck",
    });
    format!("{config:#}\n")
}

/// Repeats `attempt` until it succeeds. `goal` completes the sentence "waiting until ...".
pub(super) async fn eventually<T, F: Future<Output = Result<T>>>(
    goal: &str,
    check_alive: impl Fn() -> Result<()>,
    attempt: impl Fn() -> F,
) -> Result<T> {
    const TIMEOUT: Duration = Duration::from_mins(3);
    let pace = ConstantBuilder::new().with_delay(Duration::from_millis(50)).without_max_times();
    let (start, waited) = (Instant::now(), humantime::format_duration(TIMEOUT));
    let last = attempt.retry(pace).when(|_| start.elapsed() < TIMEOUT && check_alive().is_ok()).await;
    check_alive()?;
    let gave_up = |last| Error::environment(format!("gave up after {waited} of waiting until {goal}: {last}"));
    last.map_err(|last| gave_up(last).help("if the machine is overloaded, lower --jobs"))
}
