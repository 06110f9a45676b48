//! The state machines' interface: time and randomness in, requests and the next wake-up out.

use std::time::{Duration, Instant};

use http::StatusCode;
use jiff::Timestamp;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::protocol::{ApiError, Call, Output, REPLY_TIMEOUT};

pub(crate) struct Tick {
    pub(crate) now: Instant,
    /// Wall-clock time, used only for timestamps in objects.
    pub(crate) date: Timestamp,
    pub(crate) random: SmallRng,
    pub(crate) outputs: Vec<Output>,
    /// When to poll again if no input arrives.
    pub(crate) wake_at: Option<Instant>,
}

impl Tick {
    pub(crate) fn new(now: Instant, date: Timestamp, random: SmallRng) -> Self {
        Self { now, date, random, outputs: Vec::new(), wake_at: None }
    }

    /// Whether `time` has passed. If not, schedules a wake-up for it.
    pub(super) fn has_reached(&mut self, time: Instant) -> bool {
        if self.now < time {
            self.wake_at = Some(self.wake_at.map_or(time, |wake_at| wake_at.min(time)));
        }
        time <= self.now
    }

    /// Schedules the next slice of long-running work, after pending I/O.
    pub(super) fn resume_soon(&mut self) {
        self.has_reached(self.now + Duration::from_millis(1));
    }

    pub(super) fn send(&mut self, call: Call) {
        self.outputs.push(Output::Send { call, timeout: REPLY_TIMEOUT });
    }

    /// When to retry: within one second for outages, and four for denials, which need an operator. `Retry-After`
    /// overrides both.
    pub(super) fn retry_time(&mut self, error: &ApiError, earlier_failures: u32) -> Instant {
        let max_doublings = if error.is_denial() && !error.is(StatusCode::GONE) { 5 } else { 3 };
        let ceiling = Duration::from_millis(125 << earlier_failures.min(max_doublings));
        self.now + ceiling.mul_f64(self.random.random_range(0.75..1.0)).max(error.retry_after().unwrap_or_default())
    }
}

/// Logs the second consecutive failure, since single ones are common, and then every thirtieth.
pub(super) fn is_worth_logging(earlier_failures: u32) -> bool {
    earlier_failures % 30 == 1
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn a_retry_waits_for_as_long_as_the_server_asks() {
        let mut tick = Tick::new(Instant::now(), Timestamp::UNIX_EPOCH, SmallRng::seed_from_u64(0));
        let asked = Duration::from_secs(7);
        let code = StatusCode::TOO_MANY_REQUESTS;
        let error = ApiError::Status { code, message: String::new(), retry_after: Some(asked) };
        assert_eq!(tick.retry_time(&error, 0), tick.now + asked);
    }
}
