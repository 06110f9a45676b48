//! Raises each trouble in the log and as an Event, and again while it lasts, without flooding either.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use http::StatusCode;
use rand::RngExt;
use tracing::warn;

use super::stalls::{Target, WriteHealth};
use super::tick::{Tick, is_worth_logging};
use super::trouble::Trouble;
use crate::allocator::Uid;
use crate::metrics::Metrics;
use crate::protocol::{ApiError, Call, Event, Subject};

const FIRST_REPEAT: Duration = Duration::from_secs(30);
/// Well under the hour for which a cluster keeps an Event.
const LONGEST_REPEAT: Duration = Duration::from_secs(15 * 60);
/// The least time between two warnings of one reason about one object, when the details keep changing.
const SHORTEST_REPEAT: Duration = Duration::from_secs(5);
const BURST: u32 = 25;
const SPACING: Duration = Duration::from_millis(200);
/// After these, an Event makes way for the others.
const TRIES_IN_A_ROW: u32 = 3;

type Key = (Uid, &'static str);

struct Warning {
    about: Subject,
    trouble: Trouble,
    raised_at: Option<Instant>,
    pause: Duration,
    /// The nonce of the Event that is still to be written.
    unpublished: Option<u64>,
}

pub(super) struct Warnings {
    present: BTreeMap<Key, Warning>,
    next_repeat: Option<Instant>,
    backlog: VecDeque<Key>,
    is_busy: bool,
    /// A token bucket, kept as the time at which it will be full again.
    refilled_at: Instant,
    /// How many tries have failed, since when, and when the next is due.
    failures: Option<(u32, Instant, Instant)>,
}

impl Warnings {
    pub(super) fn new(now: Instant) -> Self {
        let backlog = VecDeque::new();
        Self { present: BTreeMap::new(), next_repeat: None, backlog, is_busy: false, refilled_at: now, failures: None }
    }

    /// Takes in all present troubles. Of the earlier ones, those that `keep` names could not be checked, and stand.
    pub(super) fn replace(&mut self, found: Vec<(Subject, Trouble)>, keep: impl Fn(&Trouble) -> bool, now: Instant) {
        let mut earlier = std::mem::take(&mut self.present);
        for (about, trouble) in found {
            let key = (about.uid.clone(), trouble.reason());
            let warning = match earlier.remove(&key) {
                Some(known) if known.trouble == trouble => known,
                Some(known) => Warning { trouble, pause: SHORTEST_REPEAT, ..known },
                None => Warning { about, trouble, raised_at: None, pause: Duration::ZERO, unpublished: None },
            };
            self.present.insert(key, warning);
        }
        self.present.extend(earlier.into_iter().filter(|(_, warning)| keep(&warning.trouble)));
        self.backlog.retain(|key| self.present.contains_key(key));
        self.next_repeat = Some(now);
    }

    pub(super) fn poll(&mut self, metrics: &Metrics, tick: &mut Tick) {
        while self.next_repeat.is_some_and(|due| tick.has_reached(due)) {
            self.raise_due(metrics, tick);
        }
        let turn = self.refilled_at.checked_sub(SPACING * BURST).max(self.failures.map(|(.., retry_at)| retry_at));
        if self.is_busy || self.backlog.is_empty() || turn.is_some_and(|turn| !tick.has_reached(turn)) {
            return;
        }
        if let Some(key) = self.backlog.pop_front()
            && let Some(Warning { about, trouble, unpublished: Some(nonce), .. }) = self.present.get(&key)
        {
            self.is_busy = true;
            self.refilled_at = self.refilled_at.max(tick.now) + SPACING;
            let (nonce, about, message) = (*nonce, about.clone(), trouble.to_string());
            tick.send(Call::CreateEvent(Event { nonce, about, reason: key.1, message }));
        }
    }

    fn raise_due(&mut self, metrics: &Metrics, tick: &mut Tick) {
        for (key, warning) in &mut self.present {
            if warning.raised_at.is_some_and(|at| tick.now < at + warning.pause) {
                continue;
            }
            let Warning { about, trouble, .. } = warning;
            warn!(resource = about.resource.plural(), name = &*about.name, reason = key.1, "{trouble}");
            metrics.count_warning(key.1);
            if warning.unpublished.is_none() {
                warning.unpublished = Some(tick.random.random());
                // News goes before reminders.
                match warning.raised_at {
                    None => self.backlog.push_front(key.clone()),
                    Some(_) => self.backlog.push_back(key.clone()),
                }
            }
            warning.raised_at = Some(tick.now);
            warning.pause = (2 * warning.pause).clamp(FIRST_REPEAT, LONGEST_REPEAT);
        }
        self.next_repeat = self.present.values().filter_map(|warning| Some(warning.raised_at? + warning.pause)).min();
    }

    pub(super) fn conclude(
        &mut self,
        event: Event,
        error: Option<ApiError>,
        health: &mut WriteHealth,
        tick: &mut Tick,
    ) {
        self.is_busy = false;
        let key = (event.about.uid, event.reason);
        let warning = self.present.get_mut(&key).filter(|warning| warning.unpublished == Some(event.nonce));
        // A conflict is this very Event, whose first answer was lost.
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

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rand::SeedableRng;

    use super::*;
    use crate::protocol::{Output, Resource};

    /// When each Event is sent, in milliseconds, while so many pools have a trouble that never ends.
    fn event_times(pools: usize, count: usize) -> Vec<u128> {
        let (start, metrics) = (Instant::now(), Metrics::new());
        let mut tick = Tick::new(start, Timestamp::UNIX_EPOCH, SeedableRng::seed_from_u64(0));
        let about = |name: String| Subject { resource: Resource::Pools, uid: name.as_str().into(), name: name.into() };
        let (mut warnings, mut times) = (Warnings::new(start), Vec::new());
        while times.len() < count {
            let found = (0..pools).map(|number| (about(number.to_string()), Trouble::DeletedInUse));
            warnings.replace(found.collect(), |_| false, tick.now);
            tick.alarm = None;
            warnings.poll(&metrics, &mut tick);
            if let Some(Output::Send { call: Call::CreateEvent(event), .. }) = tick.outputs.pop() {
                times.push((tick.now - start).as_millis());
                warnings.conclude(event, None, &mut WriteHealth::default(), &mut tick);
            } else {
                tick.now = tick.alarm.unwrap();
            }
        }
        times
    }

    #[test]
    fn a_lasting_trouble_is_raised_at_doubling_intervals_up_to_a_quarter_of_an_hour() {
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
