//! Lets answers gather while there is a backlog. Waking for each on its own, with cold caches, costs more CPU than
//! handling it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const LONGEST: Duration = Duration::from_millis(10);

/// A pause of the runtime's only thread, which begins when that has nothing left to do.
#[derive(Clone, Default)]
pub(crate) struct ReplyBatching {
    micros: Arc<AtomicU64>,
}

impl ReplyBatching {
    pub(crate) fn request_pause(&self, length: Duration) {
        self.micros.store(length.min(LONGEST).as_micros() as u64, Ordering::Relaxed);
    }

    pub(crate) fn pause_if_requested(&self) {
        std::thread::sleep(Duration::from_micros(self.micros.swap(0, Ordering::Relaxed)));
    }
}
