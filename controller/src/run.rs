//! The `run` command: start-up, the changes between standby and leader, and shutdown.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;

use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::api::Api;
use crate::cli::{LogFormat, RunFlags};
use crate::controller::{self, Context, Controller};
use crate::endpoints::{self, Readiness};
use crate::error::Error;
use crate::lease::{Elector, Term};
use crate::metrics::Metrics;
use crate::nap::Nap;

pub(crate) fn run(flags: &RunFlags) -> Result<(), Error> {
    start_logging(flags);
    // One thread is plenty: the API server is the limit.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let nap = Nap::default();
    let napper = nap.clone();
    let runtime =
        runtime.enable_all().on_thread_park(move || napper.take_if_requested()).build().map_err(Error::Start)?;
    let result = runtime.block_on(serve(flags, nap));
    runtime.shutdown_background();
    result
}

async fn serve(flags: &RunFlags, nap: Nap) -> Result<(), Error> {
    let stop = stop_on_signal().map_err(Error::Start)?;
    flags.election.validate()?;
    let flag_pool = flags.ranges.pool()?;
    let config = client_config(flags.kubeconfig.as_deref()).await?;
    let metrics = Arc::new(Metrics::new());
    let readiness = Arc::new(Readiness::default());
    let address = endpoints::start(&flags.bind_address, metrics.clone(), readiness.clone()).await?;
    info!(version = env!("CARGO_PKG_VERSION"), %address, "starting");

    let context = Context {
        api: Api::new(&config, metrics.clone()).map_err(Error::Client)?,
        metrics,
        readiness,
        stop,
        nap,
        flag_pool,
        service_ranges: flags.ranges.service_cluster_ip_range.clone(),
        ipv6_first: flags.ranges.is_ipv6_first(),
        concurrent_writes: flags.concurrent_writes.get().into(),
    };
    if let Some(spec) = &context.flag_pool {
        context.stop.run_until_cancelled(controller::check_crd_can_hold(&context.api, spec)).await.transpose()?;
    }
    if flags.election.enabled {
        take_turns(&context, Elector::new(context.api.clone(), &flags.election, context.readiness.clone())).await;
    } else {
        Controller::new(&context, Some(Term::endless())).run().await;
    }
    info!("stopped");
    Ok(())
}

/// Each term gets a new controller, so that all it knows comes from lists taken after the lease was won.
async fn take_turns(context: &Context, mut elector: Elector<'_>) {
    while let Some(term) = context.stop.run_until_cancelled(stand_by(context, &mut elector)).await.flatten() {
        info!(fence = term.needs_fence, "leading");
        tokio::select! {
            biased;
            () = elector.hold(&term) => warn!("lost the lease"),
            handover = Controller::new(context, Some(term.clone())).run() => return elector.release(handover).await,
        }
    }
}

/// A standby follows the cluster without writing, so that its readiness shows that it could lead.
async fn stand_by(context: &Context, elector: &mut Elector<'_>) -> Option<Term> {
    context.metrics.set_leader(false);
    if let Some(term) = elector.try_acquire().await {
        return Some(term);
    }
    info!("standing by");
    tokio::select! {
        term = elector.acquire() => Some(term),
        _ = Controller::new(context, None).run() => None,
    }
}

async fn client_config(kubeconfig: Option<&Path>) -> Result<kube::Config, Error> {
    let Some(path) = kubeconfig else {
        return kube::Config::infer().await.map_err(|error| Error::NoCluster(Box::new(error)));
    };
    let load = async {
        kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &KubeConfigOptions::default()).await
    };
    load.await.map_err(|source| Error::Kubeconfig { path: path.to_owned(), source: Box::new(source) })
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
