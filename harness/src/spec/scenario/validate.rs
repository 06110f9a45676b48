//! Walks through a scenario without a cluster, to find steps that name what does not exist or that cannot happen.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::{Need, Needs, NodeNames, Step, StepFamily, check_name};
use crate::model::cidr::Cidr;
use crate::model::history::Event;
use crate::model::pool::Pool;
use crate::model::world::Forecast;
use crate::spec::target::Feature;
use crate::spec::yaml::{MOST_VALUES, Node, Problem, Problems};

const LIVE_POOL: &str = "live pool";
/// The nodes without a block that were added since the target stopped.
pub(crate) const CAME_WHILE_DOWN: &str = "node that came while the target was down";
static KEPT_FOR_SERVICES: LazyLock<[Cidr; 2]> =
    LazyLock::new(|| ["10.96.0.0/16", "fd00:10:96::/112"].map(|range| range.parse().expect("it is a range")));
pub(crate) const MOST_REPLICAS: usize = 9;

pub(crate) type Checked<T = ()> = Result<T, Problem>;

#[derive(Clone, Default)]
pub(crate) struct Validator {
    pub forecast: Forecast,
    pub node_names: NodeNames,
    pub replicas: Option<usize>,
    pub running: bool,
    /// The names that steps have given, by their sort.
    names: BTreeMap<&'static str, BTreeSet<String>>,
    /// Whether there may be nodes that the steps do not tell of.
    pub is_open_ended: bool,
    /// The nodes, labels and finalizers that steps have given so far, in this row and those before it.
    pub expansion: usize,
    /// Each is told once. Any other problem after one of them could be its echo.
    unknown_names: BTreeSet<String>,
    pub needs: Needs,
    backed_up: Option<(Forecast, NodeNames)>,
}

impl Validator {
    pub fn new(replicas: Option<usize>, running: bool) -> Self {
        Self { replicas, running, ..Self::default() }
    }

    /// Another target takes over: it is down, and has no pools.
    pub fn forget_target(&mut self) {
        (self.running, self.needs) = Default::default();
        self.forecast.remove_all_pools();
        self.names.remove(LIVE_POOL);
    }

    pub fn replicas(&mut self, place: &Node, problems: &mut Problems) {
        let count = self.replicas.unwrap_or(1);
        self.needs.add_if(count > 1, Need::Feature(Feature::Replicas));
        problems.note(check_replica_count(count, place));
    }

    pub fn service_ranges(&mut self, ranges: &[Cidr], place: &Node) -> Checked {
        self.needs.add_if(!ranges.is_empty(), Need::Feature(Feature::ServiceRanges));
        self.needs.of_ranges(ranges.iter().copied());
        one_a_family(ranges, place)
    }

    pub fn set_pools(&mut self, pools: &[Pool], place: &Node, problems: &mut Problems) {
        self.forecast.remove_all_pools();
        self.names.remove(LIVE_POOL);
        self.add_pools(pools, place, problems);
    }

    pub fn add_pools(&mut self, pools: &[Pool], place: &Node, problems: &mut Problems) {
        for pool in pools {
            problems.note(check_name("pool", &pool.name, place));
            let problem = |what: &str| place.find(&pool.name).problem(format!("pool `{}` {what}", pool.name));
            if !self.define(LIVE_POOL, &pool.name) {
                problems.push(problem("exists already").help("give it another name"));
            }
            if pool.via_flags && (pool.selector.is_some() || self.pools().any(|other| other.via_flags)) {
                problems.push(problem("cannot be given as flags").help("flags make one pool, with no selector"));
            }
            if let Some(range) = KEPT_FOR_SERVICES.iter().find(|kept| pool.ranges().any(|it| kept.contains(it))) {
                let help = "move it, for instance into 10.60.0.0/16 or fd00:60::/32";
                problems.push(problem(&format!("lies in {range}, where the cluster's Service range is")).help(help));
            }
            self.forecast.plan(Event::PoolAdded(pool.clone()));
            self.define("pool", &pool.name);
        }
        self.needs.of_pools(&Vec::from_iter(self.forecast.world.pools.in_force()));
    }

    fn pools(&self) -> impl Iterator<Item = &Pool> {
        self.forecast.world.pools.in_force()
    }

    pub fn remove_pools(&mut self, names: &[String], place: &Node) -> Checked {
        let checked = self.known("pool", names, place).and(self.known(LIVE_POOL, names, place));
        names.iter().for_each(|name| self.forecast.plan(Event::PoolRemoved { name: name.clone() }));
        self.forget(LIVE_POOL, names);
        checked
    }

    pub fn step(&mut self, step: &Step, place: &Node, problems: &mut Problems) {
        if !problems.is_full()
            && let Err(problem) = step.validate(self, place, problems)
            && problem.unknown.clone().map_or(self.unknown_names.is_empty(), |name| self.unknown_names.insert(name))
        {
            self.is_open_ended = true;
            problems.push(problem.at(place.at));
        }
        if self.running {
            self.names.remove(CAME_WHILE_DOWN);
        }
    }

    pub fn back_up(&mut self) {
        self.backed_up = Some((self.forecast.clone(), self.node_names.clone()));
    }

    pub fn restore(&mut self) -> Checked {
        let missing = || Problem::new("there is no copy of etcd").help("put `backUpEtcd` first");
        let pool_counts = |it: &Self| (it.forecast.world.pools.ever_offered().len(), it.pools().count());
        let before = pool_counts(self);
        (self.forecast, self.node_names) = self.backed_up.clone().ok_or_else(missing)?;
        if pool_counts(self) != before {
            return Err(
                Problem::new("pools have changed since etcd was copied").help("change them before `backUpEtcd`")
            );
        }
        Ok(())
    }

    /// Counts what a step is about to give to nodes.
    pub fn expand(&mut self, nodes: usize, values_each: usize) -> Checked {
        self.expansion = self.expansion.saturating_add(nodes.saturating_mul(values_each));
        if self.expansion > MOST_VALUES {
            let message = format!("the steps make more than {MOST_VALUES} nodes, labels and finalizers in all");
            return Err(Problem::new(message).help("use fewer nodes, labels or rows"));
        }
        Ok(())
    }

    /// How many more nodes fit, where one pool and plain nodes leave no doubt of it.
    pub fn room_left(&self) -> Option<RangeInclusive<u128>> {
        let is_plain = |need: &Need| matches!(need, Need::Family(_) | Need::Feature(Feature::SplitHostBits));
        let is_only_pool = self.forecast.world.pools.ever_offered().len() == 1;
        let pool =
            self.pools().next().filter(|_| is_only_pool && !self.is_open_ended && self.needs.0.iter().all(is_plain))?;
        // A terminating node may or may not have been served.
        Some(self.forecast.room_in(pool, |_| true)..=self.forecast.room_in(pool, |node| !node.asked.deletion))
    }

    /// Notes a name for later steps to use, and tells whether it is new.
    pub fn define(&mut self, sort: &'static str, name: &str) -> bool {
        self.names.entry(sort).or_default().insert(name.into())
    }

    pub fn has(&self, sort: &str, name: &str) -> bool {
        self.names.get(sort).is_some_and(|names| names.contains(name))
    }

    pub fn forget(&mut self, sort: &'static str, names: &[String]) {
        self.names.entry(sort).or_default().retain(|name| !names.contains(name));
    }

    pub fn known<'a>(&self, sort: &str, names: impl IntoIterator<Item = &'a String>, place: &Node) -> Checked {
        let defined = self.names.get(sort);
        let Some(name) = names.into_iter().find(|name| defined.is_none_or(|it| !it.contains(*name))) else {
            return Ok(());
        };
        Err(Problem::unknown(sort, name, defined.into_iter().flatten().map(String::as_str)).at(place.find(name).at))
    }

    pub fn select(&self, patterns: Option<&[String]>, place: &Node) -> Checked<Vec<String>> {
        for pattern in patterns.unwrap_or_default() {
            let alone = Some(std::slice::from_ref(pattern));
            self.node_names
                .select(&self.forecast.world, alone)
                .map_err(|problem| problem.at(place.find(pattern).at))?;
        }
        self.node_names.select(&self.forecast.world, patterns)
    }

    pub fn must_be_running(&self) -> Checked {
        if self.running { Ok(()) } else { Err(Problem::new("the target is down here").help("put `startTarget` first")) }
    }
}

pub(crate) fn check_replica_count(count: usize, place: &Node) -> Checked {
    if (1..=MOST_REPLICAS).contains(&count) {
        return Ok(());
    }
    Err(place.problem(format!("{count} replicas cannot be run")).help(format!("use 1 to {MOST_REPLICAS}")))
}

pub(crate) fn one_a_family(ranges: &[Cidr], place: &Node) -> Checked {
    match ranges {
        [] | [_] => Ok(()),
        [first, second] if first.family() != second.family() => Ok(()),
        _ => Err(place.problem("two of these ranges are of one family").help("give at most one IPv4 and one IPv6")),
    }
}
