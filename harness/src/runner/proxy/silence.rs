//! A connection that has gone dead without a word, as when a load balancer forgets it.

use std::time::Duration;

use tokio::io::{copy, sink};
use tokio::net::TcpStream;

use super::Shared;
use crate::model::history::{Event, ReplicaChange};

/// client-go sends a ping after 30 s of silence, and waits 15 s for the answer.
const NOTICED_WITHIN: Duration = Duration::from_secs(50);

/// Swallows all that the client sends. The fault lasts until the client hangs up, or has had its time to.
pub(super) async fn keep(shared: &Shared, replica: usize, fault: usize, socket: std::io::Result<std::net::TcpStream>) {
    shared.recorder.record(Event::Replica { replica, change: ReplicaChange::Partitioned });
    let mut hung_up = std::pin::pin!(async { copy(&mut TcpStream::from_std(socket?)?, &mut sink()).await });
    let is_noticed = tokio::time::timeout(NOTICED_WITHIN, &mut hung_up).await.is_ok();
    shared.change(|state| state.faults[fault].holding -= 1);
    if !is_noticed {
        let _ = hung_up.await;
    }
}
