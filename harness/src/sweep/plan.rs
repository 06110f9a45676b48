//! Which cases a story gets. The same points always give the same cases.

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;

use super::dimensions::{Change, Fate, Value, Values, WatchTrouble, are_fair, are_whole, spell};
use super::point::{Cast, Point, Sort};
use crate::model::history::Verb;

/// How many rows are drawn for each one of a covering array.
const CANDIDATES: usize = 12;
/// In seconds: past the usual timers of 30 and 60, and in a deep sweep that of 90.
const LONG: [u16; 2] = [35, 65];
const LONGEST: u16 = 95;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Case {
    /// Its index among the points.
    pub point: usize,
    pub values: Values,
}

impl Case {
    pub fn name(&self, points: &[Point]) -> String {
        let values = spell(&self.values);
        format!("{} {}", points[self.point], if values.is_empty() { "held" } else { &values })
    }

    /// Each with one thing less going wrong.
    pub fn simpler(&self) -> Vec<Self> {
        let without = |gone: &Value| self.values.iter().filter(|&it| it != gone).copied().collect();
        let retry_first = self.values.iter().filter_map(|value| match *value {
            Value::Request(_) => None,
            Value::Retry(fate) => Some(Value::Request(fate)),
            other => Some(other),
        });
        let all = self.values.iter().filter(|&&it| it != Value::Rivals).map(without).chain([retry_first.collect()]);
        all.filter(|it| are_whole(it) && *it != self.values).map(|values| Self { values, ..*self }).collect()
    }

    /// Whether all that goes wrong in the other goes wrong in this one.
    pub fn includes(&self, other: &Self, points: &[Point]) -> bool {
        let has = |value: &Value| {
            self.values.contains(value)
                || matches!(value, Value::Request(fate) if self.values.contains(&Value::Retry(*fate)))
        };
        points[self.point].kind() == points[other.point].kind() && other.values.iter().all(has)
    }
}

/// The waves run in turn, and leave out what an earlier failure explains. Slow cases run beside them.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Plan {
    pub waves: [Vec<Case>; 3],
    pub slow: Vec<Case>,
}

impl Plan {
    /// With `strength` 1, each value comes at each kind of point. With 2 and 3, so does each pair or triple at the
    /// story's key point.
    pub fn new(points: &[Point], strength: usize, is_deep: bool) -> Self {
        let mut planner = Planner { points, is_deep, taken: BTreeSet::new(), random: ChaCha8Rng::seed_from_u64(0) };
        let is_first_of_kind = |&at: &usize| points[..at].iter().all(|it| it.kind() != points[at].kind());
        let kinds = Vec::from_iter((0..points.len()).filter(is_first_of_kind));
        let key = key_point(points).filter(|_| strength > 1);

        let singles = planner.singles(&kinds, key);
        let pairs = key.map(|key| planner.pairs(key)).unwrap_or_default();
        let mut dense = key.map(|key| planner.covering(key, planner.size_at(key, strength))).unwrap_or_default();
        dense.extend(kinds.iter().flat_map(|&kind| planner.covering(kind, 1)));
        let mut plan = Self { slow: key.map(|key| planner.long_holds(key)).unwrap_or_default(), ..Self::default() };
        for (wave, cases) in plan.waves.iter_mut().zip([singles, pairs, dense]) {
            let (slow, quick): (Vec<_>, _) = cases.into_iter().partition(|it| it.values.iter().any(|it| it.is_slow()));
            *wave = quick;
            plan.slow.extend(slow);
        }
        plan
    }

    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        self.waves.iter().flatten().chain(&self.slow)
    }

    /// Keeps this many of the quick cases, evenly spread, and tells how many it has left out.
    pub fn sample(&mut self, count: usize) -> usize {
        let (all, quick) = (self.cases().count(), Vec::from_iter(self.waves.iter().flatten().cloned()));
        let count = count.min(quick.len());
        let chosen = BTreeSet::from_iter((0..count).map(|it| &quick[(2 * it + 1) * quick.len() / (2 * count)]));
        self.retain(|case| chosen.contains(case));
        all - count
    }

    pub fn retain(&mut self, keep: impl Fn(&Case) -> bool) {
        self.waves.iter_mut().chain([&mut self.slow]).for_each(|cases| cases.retain(&keep));
    }
}

/// The write that gives a block, or else the read that tells which are held.
fn key_point(points: &[Point]) -> Option<usize> {
    let reads = |verb| points.iter().rposition(|it| it.verb == Some(verb) && it.resource == "nodes");
    points.iter().position(|it| it.gives_block).or_else(|| reads(Verb::List)).or_else(|| reads(Verb::Watch))
}

/// A change that the watch does not show is one trouble, though it takes two values. So it is paired with each fate.
fn missed_changes() -> impl Iterator<Item = Values> {
    let gaps = [WatchTrouble::Expired, WatchTrouble::Paced].map(Value::Watch);
    let changes = [Change::NodeDeleted, Change::NodeRecreated].map(Value::World);
    let fates = Value::all().into_iter().filter(|it| matches!(it, Value::Request(_)) && it.is_usual());
    fates.flat_map(move |fate| gaps.into_iter().flat_map(move |gap| changes.map(|change| [fate, gap, change].into())))
}

/// The ways to pick this many of the values, from different dimensions.
pub(super) fn tuples(values: &[Value], size: usize) -> Vec<Values> {
    if size == 0 {
        return vec![Values::new()];
    }
    let starting_with = |(at, &first): (usize, &Value)| {
        let others = Vec::from_iter(values[at..].iter().copied().filter(|it| it.dimension() != first.dimension()));
        tuples(&others, size - 1).into_iter().map(move |rest| rest.into_iter().chain([first]).collect())
    };
    values.iter().enumerate().flat_map(starting_with).collect()
}

struct Planner<'a> {
    points: &'a [Point],
    is_deep: bool,
    taken: BTreeSet<Case>,
    random: ChaCha8Rng,
}

impl Planner<'_> {
    /// The case, unless it is unfair or planned already.
    fn take(&mut self, point: usize, values: Values) -> Option<Case> {
        let case = Case { point, values };
        (are_fair(&self.points[point], &case.values) && are_whole(&case.values) && self.taken.insert(case.clone()))
            .then_some(case)
    }

    fn with_rivals(&self, point: usize, values: Values) -> Values {
        let more = values.iter().copied().chain([Value::Rivals]).collect();
        if are_fair(&self.points[point], &more) { more } else { values }
    }

    /// The values that are combined with others.
    fn combined(&self) -> Vec<Value> {
        Value::all().into_iter().filter(|it| it.combines() && (self.is_deep || !it.is_slow())).collect()
    }

    /// The largest tuples are for a lone replica's write, where most can go wrong.
    fn size_at(&self, point: usize, strength: usize) -> usize {
        let Point { cast, gives_block, .. } = self.points[point];
        strength - usize::from(cast != Cast::Alone || !gives_block)
    }

    /// A request meets its fate with no rival, which could take the block of a node that the target has given up on.
    fn singles(&mut self, kinds: &[usize], key: Option<usize>) -> Vec<Case> {
        let mut cases = Vec::new();
        for (point, at) in self.points.iter().enumerate() {
            let (is_key, is_deep) = (key == Some(point), self.is_deep);
            let is_wanted = |value: &Value| match value {
                Value::Request(_) if is_key || is_deep => true,
                Value::Request(Fate::Refused(500)) => true,
                // What the next process finds depends on the writes alone.
                Value::Request(Fate::KilledBefore) if at.sort() == Sort::Write => true,
                Value::Request(_) => kinds.contains(&point) && !value.is_slow(),
                _ => false,
            };
            let is_wanted_with_rivals = |value: &Value| match value {
                Value::StandbyWatch(_) | Value::Request(Fate::Silent) => false,
                _ => is_key && value.is_typical(),
            };
            let alone = Value::all().into_iter().filter(is_wanted).map(|value| Values::from([value]));
            let with_rivals = Value::all().into_iter().filter(is_wanted_with_rivals).map(|value| Values::from([value]));
            let with_rivals = [Values::new()].into_iter().chain(with_rivals).map(|it| self.with_rivals(point, it));
            for values in Vec::from_iter(alone.chain(with_rivals)) {
                cases.extend(self.take(point, values));
            }
        }
        cases
    }

    /// A third value can undo what two have done, as when it deletes the node. So each pair has a case of its own.
    fn pairs(&mut self, point: usize) -> Vec<Case> {
        let (mut pairs, has_standby) = (tuples(&Value::all(), 2), self.points[point].cast == Cast::WithStandby);
        // A standby matters only where it takes over.
        let hands_over = |value: &Value| matches!(value, Value::Process(_));
        pairs.retain(|pair| match (self.is_deep, has_standby) {
            (true, _) => pair.iter().all(|it| it.combines()),
            (_, true) => pair.iter().any(hands_over) && pair.iter().all(|it| it.is_usual()),
            _ => pair.iter().all(|it| it.is_usual()),
        });
        pairs.extend(missed_changes().filter(|_| self.is_deep || !has_standby));
        pairs.into_iter().filter_map(|pair| self.take(point, self.with_rivals(point, pair))).collect()
    }

    /// A covering array, built greedily, of the tuples that no case at this point has yet.
    fn covering(&mut self, point: usize, size: usize) -> Vec<Case> {
        let (mut values, at) = (self.combined(), &self.points[point]);
        let has = |taken: &BTreeSet<Case>, tuple: &Values| {
            taken.iter().any(|it| it.point == point && tuple.is_subset(&it.values))
        };
        let mut missing = tuples(&values, size);
        missing.retain(|tuple| are_fair(at, tuple) && !has(&self.taken, tuple));
        let mut cases = Vec::new();
        while let Some(seed) = missing.choose(&mut self.random).cloned() {
            let gain = |row: &Values| missing.iter().filter(|tuple| tuple.is_subset(row)).count();
            let draw = |_| {
                values.shuffle(&mut self.random);
                let mut row = seed.clone();
                for &value in &values {
                    let more: Values = row.iter().copied().chain([value]).collect();
                    let completes = matches!(value, Value::Request(_)) && !are_whole(&row);
                    if are_fair(at, &more) && (completes || (may_be_completed(&more) && gain(&more) > gain(&row))) {
                        row = more;
                    }
                }
                self.with_rivals(point, row)
            };
            let best = Vec::from_iter((0..CANDIDATES).map(draw)).into_iter().filter(are_whole).max_by_key(gain);
            missing.retain(|tuple| *tuple != seed && !best.as_ref().is_some_and(|row| tuple.is_subset(row)));
            cases.extend(best.and_then(|row| self.take(point, row)));
        }
        cases
    }

    /// Each outlasts a timer that could give up on a write, on a cached assumption or on a watch.
    fn long_holds(&mut self, point: usize) -> Vec<Case> {
        use {Fate::*, Value::*};
        let ([long, longer], refused) = (LONG, Refused(500));
        let mut rows = vec![
            vec![Lasts(longer), Watch(WatchTrouble::Stalled)],
            vec![Lasts(longer), Request(LandsLate), Retry(refused)],
            vec![Lasts(long)],
            vec![Lasts(long), Watch(WatchTrouble::Expired), World(Change::HolderDeleted)],
        ];
        if self.is_deep {
            let troubles = Value::all().into_iter().filter(|it| matches!(it, Request(_) | Watch(_) | StandbyWatch(_)));
            rows.extend(
                troubles.filter(|it| it.is_usual()).map(|it| vec![Lasts(LONGEST), it]).chain([vec![Lasts(LONGEST)]]),
            );
        } else if self.points[point].sort() != Sort::Write || self.points[point].cast != Cast::Alone {
            return Vec::new();
        }
        let rows = Vec::from_iter(rows.into_iter().map(|row| self.with_rivals(point, Values::from_iter(row))));
        // More than ten rounds of retries, at the usual backoffs.
        let refusals = Values::from([Lasts(long), Request(refused), Retry(refused)]);
        rows.into_iter().chain([refusals]).filter_map(|row| self.take(point, row)).collect()
    }
}

/// Whether a row is whole, but for its rivals.
fn may_be_completed(row: &Values) -> bool {
    are_whole(&row.iter().copied().chain([Value::Rivals]).collect())
}
