//! Reports each problem in the log and as an Event, with rate-limited repeats.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::StatusCode;
use rand::RngExt;
use tracing::warn;

use super::problem::Problem;
use super::stalls::{Target, WriteHealth};
use super::tick::{Tick, is_worth_logging};
use crate::metrics::Metrics;
use crate::protocol::{ApiError, Call, Event, Subject};

const FIRST_REPEAT: Duration = Duration::from_secs(30);
/// Well under the hour for which a cluster keeps an Event.
const MAX_REPEAT: Duration = Duration::from_secs(15 * 60);
/// The least time between two warnings of one reason about one object, when the details keep changing.
const MIN_REPEAT: Duration = Duration::from_secs(5);
const BURST: u32 = 25;
const SPACING: Duration = Duration::from_millis(200);
/// After this many failures, an Event goes to the back of the queue.
const TRIES_IN_A_ROW: u32 = 3;

/// If more objects than this share a cause, they share one warning.
const MAX_UNGROUPED: usize = 5;

/// An object's UID or a group's cause, and the Event reason.
type Key = (Arc<str>, &'static str);

#[derive(Clone, Copy, PartialEq)]
enum Reporting {
    /// Logged and repeated, for its object and this many others.
    Repeated(usize),
    /// Covered by a group's warning, so it gets one Event and no log line.
    Once,
}

struct Warning {
    about: Subject,
    problem: Problem,
    reporting: Reporting,
    raised_at: Option<Instant>,
    pause: Duration,
    /// The nonce of the Event that is still to be written.
    unpublished: Option<u64>,
}

pub(super) struct Warnings {
    present: BTreeMap<Key, Warning>,
    next_repeat: Option<Instant>,
    backlog: VecDeque<Key>,
    /// The warning whose Event is under way.
    sending: Option<Key>,
    /// A token bucket, kept as the time at which it will be full again.
    refilled_at: Instant,
    /// How many tries have failed, since when, and when the next is due.
    failures: Option<(u32, Instant, Instant)>,
}

impl Warnings {
    pub(super) fn new(now: Instant) -> Self {
        let backlog = VecDeque::new();
        Self { present: BTreeMap::new(), next_repeat: None, backlog, sending: None, refilled_at: now, failures: None }
    }

    /// Replaces all problems. Earlier ones that match `keep` could not be checked, and are kept.
    pub(super) fn replace(&mut self, found: Vec<(Subject, Problem)>, keep: impl Fn(&Problem) -> bool, now: Instant) {
        let mut earlier = std::mem::take(&mut self.present);
        for (key, about, problem, reporting) in by_cause(found) {
            if self.present.contains_key(&key) {
                continue;
            }
            let warning = match earlier.remove(&key) {
                Some(known) if known.problem == problem || known.about != about => {
                    Warning { about, problem, reporting, ..known }
                }
                Some(known) => Warning { problem, reporting, pause: MIN_REPEAT, ..known },
                None => {
                    Warning { about, problem, reporting, raised_at: None, pause: Duration::ZERO, unpublished: None }
                }
            };
            self.present.insert(key, warning);
        }
        self.present.extend(earlier.into_iter().filter(|(_, warning)| keep(&warning.problem)));
        self.backlog.retain(|key| self.present.contains_key(key));
        self.next_repeat = Some(now);
    }

    pub(super) fn poll(&mut self, metrics: &Metrics, tick: &mut Tick) {
        while self.next_repeat.is_some_and(|due| tick.has_reached(due)) {
            self.raise_due(metrics, tick);
        }
        let turn = self.refilled_at.checked_sub(SPACING * BURST).max(self.failures.map(|(.., retry_at)| retry_at));
        if self.sending.is_some() || self.backlog.is_empty() || turn.is_some_and(|turn| !tick.has_reached(turn)) {
            return;
        }
        if let Some(key) = self.backlog.pop_front()
            && let Some(warning @ Warning { about, unpublished: Some(nonce), .. }) = self.present.get(&key)
        {
            self.refilled_at = self.refilled_at.max(tick.now) + SPACING;
            let (nonce, about, message) = (*nonce, about.clone(), warning.message());
            tick.send(Call::CreateEvent(Event { nonce, about, reason: key.1, message }));
            self.sending = Some(key);
        }
    }

    fn raise_due(&mut self, metrics: &Metrics, tick: &mut Tick) {
        for (key, warning) in &mut self.present {
            if warning.due(tick.now).is_none_or(|due| tick.now < due) {
                continue;
            }
            if warning.reporting != Reporting::Once {
                let Subject { resource, name, .. } = &warning.about;
                warn!(resource = resource.plural(), name = &**name, reason = key.1, "{}", warning.message());
            }
            metrics.count_warning(key.1);
            if warning.unpublished.is_none() {
                warning.unpublished = Some(tick.random.random());
                // New warnings go before repeats.
                match warning.raised_at {
                    None => self.backlog.push_front(key.clone()),
                    Some(_) => self.backlog.push_back(key.clone()),
                }
            }
            warning.raised_at = Some(tick.now);
            warning.pause = (2 * warning.pause).clamp(FIRST_REPEAT, MAX_REPEAT);
        }
        self.next_repeat = self.present.values().filter_map(|warning| warning.due(tick.now)).min();
    }

    pub(super) fn handle_reply(
        &mut self,
        event: Event,
        error: Option<ApiError>,
        health: &mut WriteHealth,
        tick: &mut Tick,
    ) {
        let Some(key) = self.sending.take() else { return };
        let warning = self.present.get_mut(&key).filter(|warning| warning.unpublished == Some(event.nonce));
        // A conflict means that an earlier attempt created this Event, and its reply was lost.
        let Some(error) = error.filter(|error| !error.is(StatusCode::CONFLICT)) else {
            health.succeed(Target::Events, tick.now);
            self.failures = None;
            warning.into_iter().for_each(|warning| warning.unpublished = None);
            return;
        };
        let (count, since) = self.failures.map_or((0, tick.now), |(count, since, _)| (count, since));
        if is_worth_logging(count) {
            warn!(%error, "cannot record an Event; will keep trying");
        }
        if error.is(StatusCode::FORBIDDEN) {
            health.fail(Target::Events, &error, since, tick.now);
        }
        self.failures = Some((count.saturating_add(1), since, tick.retry_time(&error, count)));
        match warning {
            Some(_) if count < TRIES_IN_A_ROW => self.backlog.push_front(key),
            Some(_) => self.backlog.push_back(key),
            None => {}
        }
    }
}

impl Warning {
    fn due(&self, now: Instant) -> Option<Instant> {
        match self.raised_at {
            None => Some(now),
            Some(at) => (self.reporting != Reporting::Once || self.pause == MIN_REPEAT).then(|| at + self.pause),
        }
    }

    fn message(&self) -> String {
        match self.reporting {
            Reporting::Repeated(others @ 1..) => {
                format!("{}. The same cause affects {others} other {}", self.problem, self.about.resource.plural())
            }
            _ => self.problem.to_string(),
        }
    }
}

/// The first object of a group, by name, carries the group's warning.
fn by_cause(found: Vec<(Subject, Problem)>) -> impl Iterator<Item = (Key, Subject, Problem, Reporting)> {
    let mut causes: BTreeMap<Key, Vec<_>> = BTreeMap::new();
    for (about, problem) in found {
        causes.entry((problem.cause(), problem.reason())).or_default().push((about, problem));
    }
    causes.into_iter().flat_map(|(cause, mut members)| {
        members.sort_unstable_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        let count = members.len();
        members.into_iter().enumerate().filter_map(move |(place, (about, problem))| {
            let own = (about.uid.clone(), cause.1);
            match place {
                _ if count <= MAX_UNGROUPED => Some((own, about, problem, Reporting::Repeated(0))),
                0 if !problem.is_about_waiting_node() => {
                    Some((cause.clone(), about, problem, Reporting::Repeated(count - 1)))
                }
                0 => Some((own, about, problem, Reporting::Repeated(count - 1))),
                _ => problem.is_about_waiting_node().then_some((own, about, problem, Reporting::Once)),
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rand::SeedableRng;

    use super::*;
    use crate::protocol::{Output, Resource};

    /// When each Event is sent, in milliseconds, while `pools` pools have a permanent problem.
    fn event_times(pools: usize, count: usize) -> Vec<u128> {
        let (start, metrics) = (Instant::now(), Metrics::new());
        let mut tick = Tick::new(start, Timestamp::UNIX_EPOCH, SeedableRng::seed_from_u64(0));
        let about = |name: String| Subject { resource: Resource::Pools, uid: name.as_str().into(), name: name.into() };
        let (mut warnings, mut times) = (Warnings::new(start), Vec::new());
        while times.len() < count {
            let found =
                (0..pools).map(|number| (about(number.to_string()), Problem::InvalidAnnotation(number.to_string())));
            warnings.replace(found.collect(), |_| false, tick.now);
            tick.wake_at = None;
            warnings.poll(&metrics, &mut tick);
            if let Some(Output::Send { call: Call::CreateEvent(event), .. }) = tick.outputs.pop() {
                times.push((tick.now - start).as_millis());
                warnings.handle_reply(event, None, &mut WriteHealth::default(), &mut tick);
            } else {
                tick.now = tick.wake_at.unwrap();
            }
        }
        times
    }

    #[test]
    fn warnings_repeat_at_doubling_intervals_up_to_15_minutes() {
        let pauses = Vec::from_iter(event_times(1, 8).windows(2).map(|pair| (pair[1] - pair[0]) / 1000));
        assert_eq!(pauses, [30, 60, 120, 240, 480, 900, 900]);
    }

    #[test]
    fn after_a_burst_five_events_go_out_in_a_second() {
        let times = event_times(40, 40);
        assert_eq!(times[24], 0);
        assert!(times[25..].windows(2).all(|pair| pair[1] - pair[0] == 200), "{times:?}");
    }
}
