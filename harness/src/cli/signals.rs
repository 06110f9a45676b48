//! Signal handling.

use std::process::Command;

use futures::StreamExt;
use futures::stream::{poll_fn, select_all};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::model::error::{Context, Result};
use crate::report::Status;

/// The first signal stops the run gracefully. A second Ctrl-C or SIGTERM exits at once, leaving cleanup to the
/// janitors. A second SIGHUP does not, since a closing terminal sends two.
pub(super) fn interrupt_on_signal(interrupt: CancellationToken) -> Result<()> {
    let hangup = (!ignores_hangups()).then(SignalKind::hangup);
    let listen = |kind| signal(kind).map(|mut it| poll_fn(move |context| it.poll_recv(context)).map(move |()| kind));
    let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
    let mut signals = select_all(kinds.map(listen).collect::<Result<Vec<_>, _>>().cannot("listen for signals")?);
    tokio::spawn(async move {
        while let Some(kind) = signals.next().await {
            if interrupt.is_cancelled() && kind != SignalKind::hangup() {
                std::process::exit(Status::Interrupted as i32);
            }
            interrupt.cancel();
        }
    });
    Ok(())
}

/// As under `nohup`. A child inherits that, and safe Rust has no other way to ask.
fn ignores_hangups() -> bool {
    Command::new("/bin/sh").args(["-c", "kill -s HUP $$"]).status().is_ok_and(|status| status.success())
}
