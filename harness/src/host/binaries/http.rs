//! Downloads as curl makes them: through the environment's proxy, with the system's CAs, and with retries.

use std::sync::Arc;
use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};
use ureq::tls::{RootCerts, TlsConfig};

use super::Notify;
use crate::host::pki::crypto_provider;
use crate::host::proxy::{proxy_for, without_credentials};
use crate::model::error::{Context, Result};

const TIMEOUT: Option<Duration> = Some(Duration::from_mins(1));

/// Has `read` take the body at `url`, from the start again after a transient error.
pub(super) fn get<T>(url: &str, notify: &Notify, read: impl Fn(ureq::Body) -> Result<T, ureq::Error>) -> Result<T> {
    let doing = format!("download {}", without_credentials(url));
    let url: http::Uri = url.parse().cannot(&doing)?;
    let proxy = proxy_for(&url).map(|proxy| ureq::Proxy::new(&proxy)).transpose().cannot(&doing)?;
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let tls = tls.unversioned_rustls_crypto_provider(Arc::new(crypto_provider())).build();
    let config = ureq::Agent::config_builder().proxy(proxy).tls_config(tls);
    let agent = config.timeout_connect(TIMEOUT).timeout_per_read(TIMEOUT).build().new_agent();
    (|| read(agent.get(&url).call()?.into_body()))
        .retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(4))
        .when(is_transient)
        .notify(|error, _| notify(&format!("cannot {doing} ({error}); trying again")))
        .call()
        .cannot(&doing)
}

fn is_transient(error: &ureq::Error) -> bool {
    use std::io::ErrorKind::{ConnectionReset, TimedOut, UnexpectedEof};
    match error {
        ureq::Error::StatusCode(status) => matches!(status, 408 | 429 | 500 | 502..=504),
        ureq::Error::Timeout(_) => true,
        ureq::Error::Io(error) => matches!(error.kind(), ConnectionReset | TimedOut | UnexpectedEof),
        _ => false,
    }
}
