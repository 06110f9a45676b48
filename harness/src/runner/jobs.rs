//! How many scenarios may run at a time.

use std::sync::{Arc, LazyLock};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::cluster::ClusterAbilities;
use crate::host::machine::{default_jobs, default_kind_jobs};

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

    /// The same for the whole process, as its tests share the machine.
    pub fn default_for(clusters: ClusterAbilities) -> Self {
        static LIGHT: LazyLock<Jobs> = LazyLock::new(|| Jobs::new(default_jobs()));
        static WITH_KUBELETS: LazyLock<Jobs> = LazyLock::new(|| Jobs::new(default_kind_jobs()));
        match clusters {
            ClusterAbilities { is_borrowed: true, .. } => Self::new(1),
            ClusterAbilities { is_light: true, .. } => LIGHT.clone(),
            _ => WITH_KUBELETS.clone(),
        }
    }
}
