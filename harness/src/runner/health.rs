//! What a run has learned of its target so far, which spares later scenarios from waiting in vain.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Default)]
pub(crate) struct TargetHealth {
    pub has_served: Flag,
    pub has_watched: Flag,
    /// It was seen to list nodes and not to follow with a watch.
    pub has_polled: Flag,
    lifeless_in: OnceLock<String>,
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
    /// Notes that the target let the time run out on the simplest of tasks.
    pub fn note_lifeless(&self, scenario: &str) {
        self.lifeless_in.get_or_init(|| scenario.into());
    }

    /// Why more scenarios would only repeat a failure, if so.
    pub fn why_give_up(&self) -> Option<String> {
        let scenario = self.lifeless_in.get().filter(|_| !self.has_served.get())?;
        Some(format!("not run: the target has served no node at all, and timed out in {scenario}"))
    }
}
