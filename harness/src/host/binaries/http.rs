//! Downloads as curl makes them: through the environment's proxy, with the system's authorities, and with retries.

use std::sync::Arc;
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};
use ureq::tls::{RootCerts, TlsConfig};

use super::Notify;
use crate::host::pki::crypto_provider;
use crate::host::proxy::{proxy_for, without_credentials};
use crate::model::error::{Context, Result};

const PATIENCE: Option<Duration> = Some(Duration::from_mins(1));

/// Has `read` take the body at `url`, from its start again after a passing fault.
pub(super) fn get<T>(url: &str, notify: &Notify, read: impl Fn(ureq::Body) -> Result<T, ureq::Error>) -> Result<T> {
    let doing = format!("download {}", without_credentials(url));
    let url: http::Uri = url.parse().cannot(&doing)?;
    let proxy = proxy_for(&url).map(|proxy| ureq::Proxy::new(&proxy)).transpose().cannot(&doing)?;
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let tls = tls.unversioned_rustls_crypto_provider(Arc::new(crypto_provider())).build();
    let config = ureq::Agent::config_builder().proxy(proxy).tls_config(tls);
    let agent = config.timeout_connect(PATIENCE).timeout_per_read(PATIENCE).build().new_agent();
    (|| read(agent.get(&url).call()?.into_body()))
        .retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(4))
        .when(may_pass)
        .notify(|error, _| notify(&format!("cannot {doing} ({error}); trying again")))
        .call()
        .cannot(&doing)
}

fn may_pass(error: &ureq::Error) -> bool {
    use std::io::ErrorKind::{ConnectionReset, TimedOut, UnexpectedEof};
    match error {
        ureq::Error::StatusCode(status) => matches!(status, 408 | 429 | 500 | 502..=504),
        ureq::Error::Timeout(_) => true,
        ureq::Error::Io(error) => matches!(error.kind(), ConnectionReset | TimedOut | UnexpectedEof),
        _ => false,
    }
}
