//! How many scenarios may run at a time.

use std::sync::{Arc, LazyLock};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::host::machine::default_jobs;

/// Its clones share the places, first come first served.
#[derive(Clone)]
pub(crate) struct Jobs(usize, Arc<Semaphore>);

impl Jobs {
    pub fn new(count: usize) -> Self {
        Self(count, Arc::new(Semaphore::new(count)))
    }

    pub fn count(&self) -> usize {
        self.0
    }

    pub async fn place(&self) -> Option<SemaphorePermit<'_>> {
        self.1.acquire().await.ok()
    }
}

impl Default for Jobs {
    /// One for the process, as its tests share the machine.
    fn default() -> Self {
        static OF_PROCESS: LazyLock<Jobs> = LazyLock::new(|| Jobs::new(default_jobs()));
        OF_PROCESS.clone()
    }
}
