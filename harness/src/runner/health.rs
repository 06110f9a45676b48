//! What a run has learned of its target so far, which spares later scenarios from waiting in vain.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use crate::checker::START_TOLERANCE;
use crate::model::history::Micros;

#[derive(Default)]
pub(crate) struct TargetHealth {
    pub has_served: Flag,
    pub has_watched: Flag,
    /// It was seen to list nodes and not to follow with a watch.
    pub has_polled: Flag,
    /// Its quickest start was timed with a node waiting, and so is no mere upper bound.
    pub start_is_measured: Flag,
    pub start_timed: tokio::sync::OnceCell<()>,
    /// The plural name of its pool objects, which only a cluster can tell.
    pub pool_resource: OnceLock<String>,
    quickest_start: Mutex<Option<Micros>>,
    timed_out_in: OnceLock<String>,
}

/// What to wait after each start of an allocator that has taken this long.
pub(super) fn warm_up_for(start: Micros) -> Duration {
    Duration::from_micros(start + start / 4)
}

/// Something that stays true once it has been.
#[derive(Default)]
pub(crate) struct Flag(AtomicBool);

impl Flag {
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl TargetHealth {
    /// Takes in what a scenario has found, and tells the soonest that the target has served a node once it was up.
    pub fn quickest_start(&self, found: Option<Micros>) -> Option<Micros> {
        let mut quickest = self.quickest_start.lock().unwrap_or_else(PoisonError::into_inner);
        *quickest = quickest.iter().copied().chain(found).min();
        *quickest
    }

    pub fn starts_at_once(&self) -> bool {
        self.quickest_start(None).is_some_and(|it| it <= START_TOLERANCE)
    }

    pub fn warm_up(&self) -> Duration {
        self.quickest_start(None)
            .filter(|_| self.start_is_measured.get() && !self.starts_at_once())
            .map_or(Duration::ZERO, warm_up_for)
    }

    /// Notes that the target let the time run out on the simplest of tasks.
    pub fn note_never_served(&self, scenario: &str) {
        self.timed_out_in.get_or_init(|| scenario.into());
    }

    /// Why more scenarios would only repeat a failure, if so.
    pub fn why_give_up(&self) -> Option<String> {
        let scenario = self.timed_out_in.get().filter(|_| !self.has_served.get())?;
        Some(format!("not run: the target has served no node at all, and timed out in {scenario}"))
    }
}
