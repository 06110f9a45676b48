//! The limit on writes in flight: halved when the API server is overloaded, then raised one at a time.

use std::time::{Duration, Instant};

use super::tick::Tick;

/// Each increase may cost one node a `Retry-After`, so growth waits this long after a decrease.
const HOLD: Duration = Duration::from_secs(2);

pub(super) struct WriteWindow {
    limit: usize,
    size: usize,
    /// Since the size last changed.
    successes: usize,
    shrunk_at: Option<Instant>,
    /// Consecutive writes that failed with a window of one.
    lone_failures: u32,
    paused_until: Option<Instant>,
}

impl WriteWindow {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, size: limit, successes: 0, shrunk_at: None, lone_failures: 0, paused_until: None }
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    pub(super) fn is_paused(&self, tick: &mut Tick) -> bool {
        self.paused_until.is_some_and(|end| !tick.has_reached(end))
    }

    pub(super) fn succeed(&mut self, now: Instant) {
        self.lone_failures = 0;
        self.successes += 1;
        if self.size < self.limit && self.successes >= self.size && self.shrunk_at.is_none_or(|at| at + HOLD <= now) {
            (self.size, self.successes) = (self.size + 1, 0);
        }
    }

    pub(super) fn shrink(&mut self, sent: Instant, retry_at: Instant, now: Instant) {
        // Writes sent before the last decrease do not count again.
        if Some(sent) < self.shrunk_at {
            return;
        }
        self.lone_failures += u32::from(self.size == 1);
        if self.lone_failures > 1 {
            self.paused_until = Some(retry_at);
        }
        (self.size, self.successes, self.shrunk_at) = (self.size.div_ceil(2), 0, Some(now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_refusals_halves_it_once_and_successes_restore_it() {
        let start = Instant::now();
        let mut window = WriteWindow::new(8);
        (0..8).for_each(|_| window.shrink(start, start, start + HOLD));
        (0..99).for_each(|_| window.succeed(start + HOLD));
        assert_eq!(window.size(), 4);
        (0..99).for_each(|_| window.succeed(start + 2 * HOLD));
        assert_eq!(window.size(), 8);
    }
}
