//! Lets answers gather while there is a backlog. Waking for each on its own, with cold caches, costs more CPU than
//! handling it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const LONGEST: Duration = Duration::from_millis(10);

/// A pause of the runtime's only thread, which begins when that has nothing left to do.
#[derive(Clone, Default)]
pub(crate) struct Nap {
    micros: Arc<AtomicU64>,
}

impl Nap {
    pub(crate) fn request(&self, length: Duration) {
        self.micros.store(length.min(LONGEST).as_micros() as u64, Ordering::Relaxed);
    }

    pub(crate) fn take_if_requested(&self) {
        std::thread::sleep(Duration::from_micros(self.micros.swap(0, Ordering::Relaxed)));
    }
}
