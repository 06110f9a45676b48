//! The connections to the API server: deadlines, and the request rate.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use kube::config::KubeConfigOptions;
use kube::{Client, Config};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::api::Result;
use crate::switches::{Fault, Habit};

/// Longer than the patience of `Fault::FreesOnSlowWrite`.
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
/// How long a watch may outlast the timeout that it asked for.
const WATCH_GRACE: Duration = Duration::from_secs(5);
/// The time between requests under `Habit::LimitsItsRate`.
const REQUEST_GAP: Duration = Duration::from_millis(50);

pub struct Transport {
    config: Config,
    client: Mutex<Client>,
    next_request: tokio::sync::Mutex<Instant>,
}

impl Transport {
    pub async fn open() -> Result<Self> {
        // Without this, the client would fall back on the user's own cluster.
        std::env::var_os("KUBECONFIG").filter(|path| !path.is_empty()).ok_or("KUBECONFIG is not set")?;
        let mut config = Config::from_kubeconfig(&KubeConfigOptions::default()).await?;
        // Retries are up to the allocator, so that faults can change them.
        config.default_retry = false;
        if Fault::HasNoDeadline.is_on() {
            (config.connect_timeout, config.write_timeout) = (None, None);
        }
        let client = Mutex::new(config.clone().try_into()?);
        Ok(Self { config, client, next_request: Instant::now().into() })
    }

    pub fn client(&self) -> Client {
        self.client.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// A missed deadline is an error with no status, like a lost reply: the request may yet land.
    pub async fn send<T>(&self, request: impl Future<Output = kube::Result<T>>) -> kube::Result<T> {
        if Habit::LimitsItsRate.is_on() {
            let mut next = self.next_request.lock().await;
            sleep_until(*next).await;
            *next = Instant::now() + REQUEST_GAP;
        }
        if Fault::HasNoDeadline.is_on() {
            return request.await;
        }
        timeout(REQUEST_DEADLINE, request).await.unwrap_or_else(|elapsed| {
            self.reconnect();
            Err(kube::Error::Service(elapsed.into()))
        })
    }

    /// Returns once a watch that asked for this timeout is overdue.
    pub async fn watch_deadline(self: Arc<Self>, seconds: Option<u32>) {
        let Some(seconds) = seconds else { return std::future::pending().await };
        sleep(Duration::from_secs(seconds.into()) + WATCH_GRACE).await;
        eprintln!("a watch is overdue");
        self.reconnect();
    }

    /// Drops the idle connections, since each might be silent too, and cost a deadline of its own.
    fn reconnect(&self) {
        if let Ok(client) = self.config.clone().try_into() {
            *self.client.lock().unwrap_or_else(PoisonError::into_inner) = client;
        }
    }
}
