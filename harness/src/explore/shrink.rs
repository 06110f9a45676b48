//! Cuts a failing scenario down. Each try costs a run on a real cluster, so the boldest cuts come first.

use std::collections::BTreeMap;

use super::draft::Draft;
use super::plan::{Action, Disruption, Name, Plan, offset_of, range_at};
use super::scope::Scope;
use super::script::Script;
use crate::model::cidr::{Cidr, Family};
use crate::model::pool::Pool;

/// Past this many runs, the scenario is small enough.
pub(super) const MOST_TRIES: usize = 200;
/// A scenario with more steps is worth the loss of its waits, which are easier to follow.
const FEW_STEPS: usize = 10;

/// Changes that each rid a plan of an ingredient. Making one twice does nothing more.
const SIMPLIFICATIONS: [fn(&mut Plan); 11] = [
    |plan| plan.dotted_names = false,
    |plan| plan.skips_waits = false,
    |plan| plan.actions = plan.actions.drain(..).flat_map(without_disruption).collect(),
    |plan| plan.standby = false,
    |plan| plan.service_range = None,
    ipv4_only,
    no_labels,
    |plan| plan.each_pool(|pool| pool.selector = None),
    |plan| plan.each_node(|node| node.finalizer = false),
    |plan| plan.each_node(|node| node.preset.clear()),
    fresh_names,
];

/// The smallest fair script that was seen to fail, starting from one that does.
pub(super) async fn shrink(scope: &Scope, script: Script, fails: impl AsyncFnMut(&Script) -> bool) -> Script {
    let mut shrinker = Shrinker { scope, tried: vec![script.plan.clone()], best: script, fails };
    loop {
        let before = shrinker.best.plan.clone();
        shrinker.simplify().await;
        shrinker.drop_actions().await;
        shrinker.calm_disruptions().await;
        shrinker.drop_pools().await;
        if shrinker.best.plan == before && shrinker.best.steps.len() > FEW_STEPS {
            shrinker.attempt(halve_pools).await;
            shrinker.attempt(|plan| plan.skips_waits = true).await;
        }
        if shrinker.best.plan == before {
            return shrinker.best;
        }
    }
}

struct Shrinker<'a, F> {
    scope: &'a Scope,
    best: Script,
    tried: Vec<Plan>,
    fails: F,
}

impl<F: AsyncFnMut(&Script) -> bool> Shrinker<'_, F> {
    /// Keeps a change if the scenario still fails. Actions that the change makes unfair go with it.
    async fn attempt(&mut self, change: impl FnOnce(&mut Plan)) {
        let mut plan = self.best.plan.clone();
        change(&mut plan);
        let is_new = |script: &Script| self.tried.len() <= MOST_TRIES && !self.tried.contains(&script.plan);
        let Some(script) = Draft::script(self.scope, &plan).filter(is_new) else { return };
        self.tried.push(script.plan.clone());
        if (self.fails)(&script).await {
            self.best = script;
        }
    }

    async fn simplify(&mut self) {
        for simplification in SIMPLIFICATIONS {
            self.attempt(simplification).await;
        }
    }

    /// From the end, so that a cut does not move the actions that are still to be tried.
    async fn drop_actions(&mut self) {
        let length = self.best.plan.actions.len();
        for size in [length / 3, 1].into_iter().filter(|&size| size > 0) {
            for start in (0..self.best.plan.actions.len()).step_by(size).rev() {
                let length = self.best.plan.actions.len();
                self.attempt(|plan| drop(plan.actions.drain(start.min(length)..(start + size).min(length)))).await;
            }
        }
    }

    async fn calm_disruptions(&mut self) {
        for at in (0..self.best.plan.actions.len()).rev() {
            let Some(action @ Action::During(_, meanwhile)) = self.best.plan.actions.get(at) else { continue };
            let (calm, count) = (without_disruption(action.clone()), meanwhile.len());
            let values =
                if let Action::During(Disruption::Fault(values, _), _) = action { values.clone() } else { [].into() };
            self.attempt(|plan| drop(plan.actions.splice(at..=at, calm))).await;
            for value in values.iter().rev() {
                self.attempt(|plan| {
                    if let Some(Action::During(Disruption::Fault(values, _), _)) = plan.actions.get_mut(at) {
                        values.remove(value);
                    }
                })
                .await;
            }
            for inner in (0..count).rev() {
                self.attempt(|plan| {
                    if let Some(Action::During(_, meanwhile)) = plan.actions.get_mut(at)
                        && inner < meanwhile.len()
                    {
                        meanwhile.remove(inner);
                    }
                })
                .await;
            }
        }
    }

    async fn drop_pools(&mut self) {
        for at in (0..self.best.plan.pools.len()).rev() {
            self.attempt(|plan| drop(plan.pools.remove(at))).await;
        }
        self.attempt(start_with_first_change).await;
        self.attempt(|plan| undo_changes(plan, with_ranges_of)).await;
        self.attempt(|plan| undo_changes(plan, |pool, last| with_ranges_of(last, pool))).await;
        // The last range may hold too many blocks of the first size.
        self.attempt(keep_first_ranges).await;
    }
}

fn without_disruption(action: Action) -> Vec<Action> {
    match action {
        Action::During(Disruption::Fault(_, node), meanwhile) => [vec![Action::Add(node)], meanwhile].concat(),
        Action::During(_, meanwhile) => meanwhile,
        other => vec![other],
    }
}

/// Drops IPv6 where there is IPv4 too, and else moves it to the same place in IPv4.
fn ipv4_only(plan: &mut Plan) {
    let moved = |range: Cidr| range_at(Family::Ipv4, offset_of(range), range.host_bits());
    plan.service_range = plan.service_range.map(moved);
    plan.each_pool(|pool| (pool.ipv4, pool.ipv6, pool.host_bits_ipv6) = (pool.ranges().next().map(moved), None, None));
    plan.each_node(|node| node.preset = node.preset.first().copied().map(moved).into_iter().collect());
    plan.each_action(|action| {
        if let Action::AddServiceCidr(range) = action {
            *range = moved(*range);
        }
    });
}

/// Fewer nodes then fill them.
fn halve_pools(plan: &mut Plan) {
    let half = |range: Cidr| range_at(range.family(), offset_of(range), range.host_bits() - 1);
    plan.each_pool(|pool| (pool.ipv4, pool.ipv6) = (pool.ipv4.map(half), pool.ipv6.map(half)));
}

fn no_labels(plan: &mut Plan) {
    plan.each_pool(|pool| pool.selector = None);
    plan.each_node(|node| node.zone = None);
    plan.each_action(|action| {
        if let Action::Relabel(_, zone) = action {
            *zone = None;
        }
    });
}

/// Names the nodes from `a` on, and uses no name twice.
fn fresh_names(plan: &mut Plan) {
    let (mut renamed, mut count) = (BTreeMap::new(), 0);
    plan.each_action(|action| match action {
        Action::Add(node) | Action::During(Disruption::Fault(_, node), _) => {
            renamed.insert(std::mem::replace(&mut node.name, Name(count)), Name(count));
            count += 1;
        }
        Action::Delete(name) | Action::Finalize(name) | Action::Relabel(name, _) | Action::Age(name, _) => {
            *name = renamed.get(name).copied().unwrap_or(*name);
        }
        _ => {}
    });
}

/// Makes each version of a pool more like its last, so that a change of both range and mask becomes one of either.
fn undo_changes(plan: &mut Plan, blend: fn(&Pool, &Pool) -> Pool) {
    let mut last = BTreeMap::new();
    plan.each_pool(|pool| drop(last.insert(pool.name.clone(), pool.clone())));
    plan.each_pool(|pool| *pool = blend(pool, &last[&pool.name]));
}

fn keep_first_ranges(plan: &mut Plan) {
    let mut first = BTreeMap::new();
    plan.each_pool(|pool| *pool = with_ranges_of(pool, first.entry(pool.name.clone()).or_insert_with(|| pool.clone())));
}

fn with_ranges_of(pool: &Pool, other: &Pool) -> Pool {
    let host_bits_ipv6 = pool.host_bits_ipv6.filter(|_| other.ranges().count() == 2);
    Pool { host_bits: pool.host_bits, host_bits_ipv6, ..other.clone() }
}

/// For a failure that needs what a pool became, and not the change.
fn start_with_first_change(plan: &mut Plan) {
    let first = plan.actions.extract_if(.., |action| matches!(action, Action::SetPool(_))).next();
    if let Some(Action::SetPool(pool)) = first {
        plan.pools.retain(|old| old.name != pool.name);
        plan.pools.push(pool);
    }
}
