//! Random scenarios. Each follows from the scope, the seed and the number of its run, and from nothing else.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::draft::Draft;
use super::plan::{Action, Disruption, Name, Node, Plan, ZONE, ZONES, labels, offset_of, range_at};
use super::scope::{Scope, StepGroup};
use super::script::Script;
use crate::model::cidr::{Cidr, Family};
use crate::model::pool::Pool;
use crate::model::selector::{Expression, Operator, Term};
use crate::spec::scenario::Need;
use crate::spec::target::Feature;
use crate::sweep::dimensions::{ProcessTrouble, Value, Values};

/// All ranges lie in a space of this many bits, so small that they often meet.
const SPACE_BITS: u8 = 12;
const POOL_NAMES: [&str; 3] = ["red", "green", "blue"];
const STATES: [&str; 8] =
    ["ready", "notReady", "unreachable", "shutDown", "outOfService", "cordoned", "uncordoned", "scalingDown"];
const ACTIONS: RangeInclusive<usize> = 4..=12;
/// Where a run stops looking for more fair actions.
const MOST_PROPOSALS: usize = 100;

pub(super) fn generate(scope: &Scope, seed: u64, run: u64) -> Script {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(run);
    let mut generator = Generator::new(scope, random);
    let mut draft = loop {
        if let Some(draft) = Draft::begin(scope, &generator.opening()) {
            break draft;
        }
    };
    let length = generator.random.random_range(ACTIONS);
    for _ in 0..MOST_PROPOSALS {
        if draft.plan.actions.len() < length
            && let Some(action) = generator.action(&draft, false)
        {
            draft.propose(&action);
        }
    }
    draft.finish()
}

struct Generator<'a> {
    scope: &'a Scope,
    random: ChaCha8Rng,
    /// Each run uses only some kinds of step. It then goes deeper with those, and is often clear of a fault that
    /// would end it before another could show.
    kinds: BTreeSet<StepGroup>,
    families: &'static [Family],
    names: u8,
}

impl<'a> Generator<'a> {
    fn new(scope: &'a Scope, mut random: ChaCha8Rng) -> Self {
        // A failover can last a whole lease.
        let share =
            |kind: StepGroup| if kind == StepGroup::Failovers { 1.0 } else { 4.0 } / scope.kinds.len().max(5) as f64;
        let kinds = scope.kinds().filter(|&kind| scope.kinds.len() == 1 || random.random_bool(share(kind))).collect();
        let meets = |family| scope.meets(Need::Family(family));
        let families: &[Family] = match random.random_range(0..4) {
            0 if scope.dual_stack() => &[Family::Ipv4, Family::Ipv6],
            1 if meets(Family::Ipv6) => &[Family::Ipv6],
            _ if meets(Family::Ipv4) => &[Family::Ipv4],
            _ => &[Family::Ipv6],
        };
        Self { scope, random, kinds, families, names: 0 }
    }

    fn uses(&self, kind: StepGroup) -> bool {
        self.kinds.contains(&kind)
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.random.random_ratio(1, count)
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.random.random_range(0..N)]
    }

    fn opening(&mut self) -> Plan {
        let several =
            self.scope.has(Feature::MultiplePools) && (self.uses(StepGroup::Pools) || self.uses(StepGroup::Labels));
        let count = if several { self.pick([1, 2, 2, 3]) } else { 1 };
        let pools: Vec<Pool> = POOL_NAMES[..count].iter().map(|name| self.pool(name)).collect();
        let has_service_range = self.uses(StepGroup::Services) && self.scope.service_ranges();
        Plan {
            service_range: has_service_range.then(|| self.service_range(&pools)).flatten(),
            standby: self.uses(StepGroup::Failovers),
            skips_waits: self.one_in(4),
            dotted_names: self.uses(StepGroup::Lives) && self.one_in(2),
            pools,
            actions: Vec::new(),
        }
    }

    /// Something that might happen next. It need not be fair, or even possible.
    fn action(&mut self, draft: &Draft<'_>, is_disruption: bool) -> Option<Action> {
        let weight = |kind: &StepGroup| match kind {
            StepGroup::Nodes => 8,
            StepGroup::Restarts | StepGroup::Failovers | StepGroup::Faults | StepGroup::Stops if is_disruption => 0,
            StepGroup::Services | StepGroup::Restarts | StepGroup::Failovers | StepGroup::Stops => 1,
            _ => 2,
        };
        let kinds = Vec::from_iter(&self.kinds | &[StepGroup::Nodes].into());
        let members = Vec::from_iter(draft.names_used.iter().copied().filter(|&name| draft.node(name).is_some()));
        let someone = members.iter().copied().choose(&mut self.random);
        let asked = someone.and_then(|name| draft.node(name)).map(|node| &node.asked);
        let pool = draft.pools.choose(&mut self.random);
        Some(match kinds.choose_weighted(&mut self.random, weight).ok()? {
            StepGroup::Nodes if self.random.random_range(0..8) < members.len().min(4) => Action::Delete(someone?),
            StepGroup::Nodes => Action::Add(self.node(draft)),
            StepGroup::Finalizers if asked?.deletion => Action::Finalize(someone?),
            StepGroup::Finalizers => asked?.finalizers.first().and(someone).map(Action::Delete)?,
            StepGroup::Presets => Action::Add(Node { preset: self.blocks_of(pool?), ..self.node(draft) }),
            StepGroup::Labels => Action::Relabel(someone?, self.pick(ZONES)),
            StepGroup::Lives => Action::Age(someone?, self.pick(STATES)),
            StepGroup::Stops => {
                self.during(draft, |it| if it.one_in(3) { Disruption::ApiServerRestart } else { Disruption::Pause })
            }
            StepGroup::Pools => self.pool_change(pool)?,
            // Without nodes, it would only be another way to start.
            StepGroup::Masks => Action::SetPool(self.with_other_mask(someone.and(pool)?)),
            StepGroup::Services if self.scope.service_cidrs() => {
                Action::AddServiceCidr(self.service_range(&draft.pools)?)
            }
            StepGroup::Services => return None,
            StepGroup::Restarts => self.during(draft, |it| Disruption::Outage { kill: it.one_in(2) }),
            StepGroup::Failovers => self.during(draft, |it| Disruption::Failover { kill: it.one_in(3) }),
            StepGroup::Faults => self.during(draft, |it| Disruption::Fault(it.fault_values(), it.new_node())),
        })
    }

    fn during(&mut self, draft: &Draft<'_>, disruption: impl FnOnce(&mut Self) -> Disruption) -> Action {
        let disruption = disruption(self);
        // Each action is made for the nodes that those before it would leave.
        let mut ahead = draft.clone();
        if let Disruption::Fault(_, node) = &disruption {
            ahead.take(&Action::Add(node.clone()));
        }
        let mut meanwhile = Vec::new();
        for _ in 0..self.random.random_range(0..=4) {
            if let Some(action) = self.action(&ahead, true) {
                ahead.propose(&action);
                meanwhile.push(action);
            }
        }
        Action::During(disruption, meanwhile)
    }

    /// Up to three. The world's changes are actions here, and slow values are left to the sweep.
    fn fault_values(&mut self) -> Values {
        let is_quick = |value: &Value| !value.is_slow() || *value == Value::Process(ProcessTrouble::CutOff);
        let all = Value::all().into_iter().filter(|it| is_quick(it) && !matches!(it, Value::World(_)));
        let (all, count) = (Vec::from_iter(all), self.random.random_range(0..=3));
        let mut values = Values::new();
        for &value in all.sample(&mut self.random, count) {
            values.extend(values.iter().all(|it| it.dimension() != value.dimension()).then_some(value));
        }
        values
    }

    /// A node that now and then takes the name of one that has gone.
    fn node(&mut self, draft: &Draft<'_>) -> Node {
        let gone = draft.names_used.iter().filter(|&&name| draft.node(name).is_none());
        let reused = gone.copied().choose(&mut self.random).filter(|_| self.one_in(4));
        let node = self.new_node();
        Node { name: reused.unwrap_or(node.name), ..node }
    }

    fn new_node(&mut self) -> Node {
        let name = Name(self.names);
        self.names = self.names.wrapping_add(1);
        let zone = if self.uses(StepGroup::Labels) { self.pick(ZONES) } else { None };
        Node { name, zone, finalizer: self.uses(StepGroup::Finalizers) && self.one_in(2), preset: Vec::new() }
    }

    fn pool(&mut self, name: &str) -> Pool {
        let host_bits = self.pick([6, 7, 8, 8]);
        let mut families = self.families.to_vec();
        if families.len() == 2 && self.scope.cluster_cidr() && self.one_in(3) {
            families.remove(self.pick([0, 1]));
        }
        // Different sizes for the two families are only a SHOULD (DUAL-08).
        let is_split = families.len() == 2 && self.scope.strict && self.scope.has(Feature::SplitHostBits);
        let host_bits_ipv6 = (is_split && self.one_in(2)).then_some(host_bits - 1);
        let mut range = |family, bits| families.contains(&family).then(|| self.range(family, bits));
        Pool {
            name: name.into(),
            ipv4: range(Family::Ipv4, host_bits),
            ipv6: range(Family::Ipv6, host_bits_ipv6.unwrap_or(host_bits)),
            host_bits,
            host_bits_ipv6,
            selector: self.selector(),
            finalizers: Vec::new(),
            via_flags: false,
        }
    }

    /// A range for a few blocks of this size.
    fn range(&mut self, family: Family, host_bits: u8) -> Cidr {
        let bits = (host_bits + self.pick([0, 1, 1, 2, 2, 2, 3, 3])).min(SPACE_BITS);
        range_at(family, self.random.random_range(0..1 << SPACE_BITS), bits)
    }

    fn selector(&mut self) -> Option<Vec<Term>> {
        if !(self.uses(StepGroup::Labels) && self.scope.has(Feature::Selectors)) {
            return None;
        }
        let [_, east, west] = ZONES.map(|zone| Term::requiring(&labels(zone)));
        let term = |operator, values| Term {
            match_expressions: vec![Expression { key: ZONE.into(), operator, values }],
            match_fields: Vec::new(),
        };
        match self.random.random_range(0..if self.scope.cluster_cidr() { 7 } else { 4 }) {
            0 | 1 => None,
            2 => Some(vec![east]),
            3 => Some(vec![west]),
            4 => Some(vec![east, west]),
            5 => Some(vec![term(Operator::NotIn, labels(ZONES[1]).into_values().collect())]),
            _ => Some(vec![term(self.pick([Operator::Exists, Operator::DoesNotExist]), Vec::new())]),
        }
    }

    fn pool_change(&mut self, pool: Option<&Pool>) -> Option<Action> {
        let several = self.scope.has(Feature::MultiplePools);
        let changed = match self.random.random_range(0..6) {
            0 if several => return Some(Action::DeletePool(pool?.name.clone())),
            1 | 2 if several => {
                let name = self.pick(POOL_NAMES);
                self.pool(name)
            }
            // The order of a cluster's families is fixed, so only the second, IPv6, comes and goes.
            3 if self.scope.dual_stack() && pool?.ipv4.is_some() => {
                let pool = pool?.clone();
                let ipv6 = pool.ipv6.is_none().then(|| self.range(Family::Ipv6, pool.host_bits));
                Pool { ipv6, host_bits_ipv6: None, ..pool }
            }
            _ => {
                let (pool, growth) = (pool?.clone(), self.pick([1, 1, 1, 0, -1]));
                let mut resize = |range: Cidr| {
                    let anywhere = self.random.random_range(0..1 << SPACE_BITS);
                    let offset = if growth == 0 { anywhere } else { offset_of(range) };
                    range_at(range.family(), offset, range.host_bits().saturating_add_signed(growth).min(SPACE_BITS))
                };
                Pool { ipv4: pool.ipv4.map(&mut resize), ipv6: pool.ipv6.map(&mut resize), ..pool }
            }
        };
        Some(Action::SetPool(changed))
    }

    fn with_other_mask(&mut self, pool: &Pool) -> Pool {
        let by = self.pick([-2, -1, -1, 1, 1, 2]);
        let shift = |bits: u8| bits.saturating_add_signed(by);
        let host_bits_ipv6 = pool.host_bits_ipv6.map(shift);
        Pool { host_bits: shift(pool.host_bits), host_bits_ipv6, ..pool.clone() }
    }

    fn blocks_of(&mut self, pool: &Pool) -> Vec<Cidr> {
        pool.ranges().map(|range| self.part_of(range, pool.host_bits_in(range.family()))).collect()
    }

    /// A block of some pool, or a part of one.
    fn service_range(&mut self, pools: &[Pool]) -> Option<Cidr> {
        let pool = pools.choose(&mut self.random)?;
        let range = pool.ranges().choose(&mut self.random)?;
        let host_bits = pool.host_bits_in(range.family()) - self.pick([0, 1]);
        Some(self.part_of(range, host_bits))
    }

    fn part_of(&mut self, range: Cidr, host_bits: u8) -> Cidr {
        let address = self.random.random_range(range.first()..=range.last());
        Cidr::around(range.family(), address, range.family().bits() - host_bits)
    }
}
