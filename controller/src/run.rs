//! The `run` command: the loop that gives a replica its clock, its randomness and its network.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::api::{self, Api};
use crate::cli::{LogFormat, RunFlags};
use crate::endpoints;
use crate::error::Error;
use crate::metrics::Metrics;
use crate::protocol::{ApiError, Input, Output, StreamEvent};
use crate::replica::{Replica, Tick, flag_pool_name};

const INPUT_BUFFER: usize = 64;
const MAX_BATCH_DELAY: Duration = Duration::from_millis(20);
const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) fn run(flags: &RunFlags) -> Result<(), Error> {
    start_logging(flags);
    // One thread is plenty: the API server is the limit.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Start)?;
    let result = runtime.block_on(serve(flags));
    runtime.shutdown_background();
    result
}

async fn serve(flags: &RunFlags) -> Result<(), Error> {
    let stop = stop_on_signal().map_err(Error::Start)?;
    let settings = flags.settings()?;
    let metrics = Arc::new(Metrics::new());
    let (sender, mut inputs) = mpsc::channel(INPUT_BUFFER);
    let mut network = Network::connect(flags, metrics.clone(), sender).await?;
    let (not_ready_reason, readiness) = watch::channel(Some("starting".to_owned()));
    let address = endpoints::start(&flags.bind_address, metrics.clone(), readiness).await?;
    info!(version = env!("CARGO_PKG_VERSION"), %address, "starting");

    if let Some(spec) = settings.flag_pool.as_ref().filter(|spec| spec.per_node_host_bits_ipv6.is_some())
        && stop.run_until_cancelled(network.api.is_crd_too_old_for(&flag_pool_name(spec, 0), spec)).await == Some(true)
    {
        return Err(Error::OutdatedCrd);
    }

    let mut tick = Tick::new(Instant::now(), Timestamp::now(), rand::make_rng());
    let mut replica = Replica::new(settings, metrics, tick.now);
    let mut arrived = Vec::new();
    let mut stopped = std::pin::pin!(stop.cancelled());
    let mut is_stopping = false;
    loop {
        tick.now = Instant::now();
        network.reconnect_if_needed(&arrived, tick.now).await;
        arrived.drain(..).for_each(|input| replica.handle(input, &mut tick));
        (tick.now, tick.date) = (Instant::now(), Timestamp::now());
        replica.poll(&mut tick);
        if replica.has_stopped() {
            info!("stopped");
            return Ok(());
        }
        not_ready_reason.send_replace(replica.not_ready_reason());
        let round_trip = replica.round_trip_at_full_speed().filter(|_| !tick.outputs.is_empty());
        tick.outputs.drain(..).for_each(|output| network.start(output, tick.now));
        if let Some(round_trip) = round_trip {
            // Batch replies to save CPU. Enough writes remain in flight to keep the API server busy.
            tokio::time::sleep((round_trip / 2).min(MAX_BATCH_DELAY)).await;
        }
        tokio::select! {
            biased;
            () = &mut stopped, if !is_stopping => {
                is_stopping = true;
                replica.stop(Instant::now());
            }
            _ = inputs.recv_many(&mut arrived, INPUT_BUFFER) => {}
            () = tokio::time::sleep_until(tick.wake_at.unwrap_or(tick.now).into()), if tick.wake_at.is_some() => {}
        }
    }
}

struct Network<'a> {
    flags: &'a RunFlags,
    api: Arc<Api>,
    connected_at: Instant,
    inputs: mpsc::Sender<Input>,
    /// One for each resource.
    streams: [Option<AbortOnDropHandle<()>>; 3],
}

impl<'a> Network<'a> {
    async fn connect(flags: &'a RunFlags, metrics: Arc<Metrics>, inputs: mpsc::Sender<Input>) -> Result<Self, Error> {
        let client = api::connect(flags.kubeconfig.as_deref()).await?;
        let api = Arc::new(Api { client, lease: flags.election.lease(), metrics });
        Ok(Self { flags, api, connected_at: Instant::now(), inputs, streams: Default::default() })
    }

    fn start(&mut self, output: Output, sent: Instant) {
        let (api, inputs) = (self.api.clone(), self.inputs.clone());
        match output {
            Output::Open { id, stream, timeout } => {
                let task = tokio::spawn(async move { api.stream(id, stream, timeout, &inputs).await });
                self.streams[id.resource as usize] = Some(AbortOnDropHandle::new(task));
            }
            Output::Send { call, timeout } => {
                tokio::spawn(async move {
                    // A process that was paused must not send a write whose timeout has passed.
                    let result = match timeout.checked_sub(sent.elapsed()) {
                        Some(left) => api.call(&call, left).await,
                        None => Err(ApiError::Timeout),
                    };
                    _ = inputs.send(Input::Answer { call, sent, result }).await;
                });
            }
        }
    }

    /// Reconnects after a timeout (idle connections are probably dead too), a 401 (the token may have rotated) or a 404
    /// (another API server may serve the kind).
    async fn reconnect_if_needed(&mut self, inputs: &[Input], now: Instant) {
        let is_needed = inputs.iter().any(|input| match input {
            Input::Stream(_, StreamEvent::Failed(error)) if error.is(StatusCode::NOT_FOUND) => true,
            Input::Answer { result: Err(error), .. } | Input::Stream(_, StreamEvent::Failed(error)) => {
                matches!(error, ApiError::Timeout) || error.is(StatusCode::UNAUTHORIZED)
            }
            _ => false,
        });
        if is_needed && self.connected_at + RECONNECT_INTERVAL <= now {
            self.connected_at = now;
            match api::connect(self.flags.kubeconfig.as_deref()).await {
                Ok(client) => {
                    self.api =
                        Arc::new(Api { client, lease: self.api.lease.clone(), metrics: self.api.metrics.clone() });
                }
                Err(error) => warn!(%error, "cannot load the credentials again; keeping the old ones"),
            }
        }
    }
}

fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signal.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

fn start_logging(flags: &RunFlags) {
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match flags.log_format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // The libraries would only repeat, with less context, the errors that are logged here.
    let own_lines = Targets::new().with_target(env!("CARGO_CRATE_NAME"), flags.log_level);
    // A host program's subscriber, if there is one, stays.
    _ = tracing_subscriber::registry().with(lines).with(own_lines).try_init();
}
