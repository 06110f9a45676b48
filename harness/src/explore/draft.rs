//! Turns actions into steps, and refuses each one that a lawful allocator could fail.
//!
//! The generator and the shrinker both go through here, so neither needs to know what is fair.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use serde_json::{Map, Value, json};

use super::plan::{Action, Name, Node, Plan, ZONE, ZONES, Zone, is_tiny, labels, selects};
use super::scope::Scope;
use super::script::{Ingredients, Script, pool_fields};
use crate::model::cidr::{Cidr, Family};
use crate::model::history::Event;
use crate::model::pool::Pool;
use crate::model::world::{self, Forecast};
use crate::spec::scenario::Need;

const FINALIZER: &str = "example.com/hold";

/// `None` where an action cannot be taken, or not fairly.
pub(super) type Fair<T = ()> = Option<T>;

pub(super) fn require(condition: bool) -> Fair {
    condition.then_some(())
}

#[derive(Clone)]
pub(super) struct Draft<'a> {
    pub scope: &'a Scope,
    /// The actions that were taken so far.
    pub plan: Plan,
    pub pools: Vec<Pool>,
    pub forecast: Forecast,
    /// Where the blocks of deleted nodes may lie, which a running target may not have let go of yet.
    pub departed: Vec<Cidr>,
    pub names_used: BTreeSet<Name>,
    pub steps: Vec<Value>,
    pub ingredients: Ingredients,
    pub running: bool,
    /// Whether anything has happened since nodes were last waited for.
    pub unsettled: bool,
    pub faults: usize,
}

impl<'a> Draft<'a> {
    /// The script of those actions of a plan that are fair. Without fair pools to start from, there is none.
    pub fn script(scope: &'a Scope, plan: &Plan) -> Fair<Script> {
        let mut draft = Self::begin(scope, plan)?;
        plan.actions.iter().for_each(|action| draft.propose(action));
        Some(draft.finish())
    }

    /// Starts as a plan does, and takes none of its actions.
    pub fn begin(scope: &'a Scope, plan: &Plan) -> Fair<Self> {
        let mut draft = Self {
            scope,
            plan: Plan { actions: Vec::new(), ..plan.clone() },
            pools: Vec::new(),
            forecast: Forecast::default(),
            departed: Vec::new(),
            names_used: BTreeSet::new(),
            steps: Vec::new(),
            ingredients: Ingredients::new(),
            running: true,
            unsettled: false,
            faults: 0,
        };
        draft.use_pools(plan.pools.clone())?;
        plan.service_range.into_iter().for_each(|range| draft.reserve(range));
        draft.note_if(plan.service_range.is_some(), "service-range");
        draft.note_if(plan.dotted_names, "dotted-names");
        draft.note_if(plan.standby, "standby");
        draft.note_if(plan.skips_waits, "no-waits");
        Some(draft)
    }

    /// Takes this action if it is fair, and else stays as it is.
    pub fn propose(&mut self, action: &Action) {
        let taken = self.attempt(|draft| {
            let continues = draft.plan.actions.last().map(discriminant) == Some(discriminant(action))
                && matches!(action, Action::Delete(_));
            if !(draft.plan.skips_waits || continues || matches!(action, Action::Add(_))) {
                draft.await_nodes();
            }
            draft.take(action)
        });
        self.plan.actions.extend(taken);
    }

    pub fn attempt<T>(&mut self, change: impl FnOnce(&mut Self) -> Fair<T>) -> Fair<T> {
        let mut changed = self.clone();
        let result = change(&mut changed)?;
        *self = changed;
        Some(result)
    }

    /// Ends with as few fills as reach every pool.
    pub fn finish(mut self) -> Script {
        let mut unfilled = self.pools.clone();
        let mut zones: Vec<Zone> = ZONES.into();
        zones.retain(|&zone| unfilled.extract_if(.., |pool| selects(pool, zone)).count() > 0);
        for zone in if zones.is_empty() { vec![None] } else { zones } {
            self.steps.push(match zone {
                Some(_) => json!({"fill": {"computed": true, "labels": labels(zone)}}),
                None => json!({"fill": {"computed": true}}),
            });
        }
        Script { plan: self.plan, steps: self.steps, ingredients: self.ingredients }
    }

    /// Returns the action as it was taken: a disruption loses what could not happen during it.
    pub fn take(&mut self, action: &Action) -> Fair<Action> {
        let mut taken = action.clone();
        match &mut taken {
            Action::Add(node) => self.add(node)?,
            Action::Delete(name) => self.delete(*name)?,
            Action::Finalize(name) => self.finalize(*name)?,
            Action::Relabel(name, zone) => self.relabel(*name, *zone)?,
            Action::Age(name, state) => self.age(*name, state)?,
            Action::SetPool(pool) => self.set_pool(pool)?,
            Action::DeletePool(name) => self.delete_pool(name)?,
            Action::AddServiceCidr(range) => self.add_service_cidr(*range)?,
            Action::During(disruption, meanwhile) => self.disruption(disruption, meanwhile)?,
        }
        self.unsettled = true;
        Some(taken)
    }

    pub fn await_nodes(&mut self) {
        if self.unsettled && self.forecast.world.nodes.all().any(|node| self.forecast.may_wait(node)) {
            self.steps.push(json!({"expect": {"is": "servedIfRoom"}}));
            self.forecast.serve_where_room();
        }
        self.unsettled = false;
    }

    pub fn note_if(&mut self, condition: bool, ingredient: &'static str) {
        self.ingredients.extend(condition.then_some(ingredient));
    }

    pub fn spell(&self, name: Name) -> String {
        if self.plan.dotted_names { format!("node.{name}.example.com") } else { name.to_string() }
    }

    pub fn node(&self, name: Name) -> Option<&world::Node> {
        self.forecast.world.nodes.get(&self.spell(name))
    }

    fn may_hold(&self, node: &world::Node) -> impl Iterator<Item = Cidr> + use<> {
        self.forecast.possible_blocks(node).into_iter().map(|block| block.within)
    }

    fn may_be_held(&self) -> impl Iterator<Item = Cidr> {
        self.forecast.world.nodes.all().flat_map(|node| self.may_hold(node))
    }

    /// Plans a step after which the node may be gone.
    fn release(&mut self, step: &str, name: Name, event: Event) -> Fair {
        let held = self.may_hold(self.node(name)?);
        self.forecast.plan(event);
        if self.node(name).is_none() {
            self.departed.extend(held);
        }
        self.list(step, name);
        Some(())
    }

    fn reserve(&mut self, range: Cidr) {
        self.forecast.plan(Event::ServiceRangeAdded { name: range.to_string(), range });
    }

    /// Adds a step that lists this node, or lengthens the last step if that is of the same sort.
    fn list(&mut self, step: &str, name: Name) {
        let name = self.spell(name);
        match self.steps.last_mut().and_then(|last| last.get_mut(step)?.as_array_mut()) {
            Some(names) => names.push(name.into()),
            None => self.steps.push(json!({step: [name]})),
        }
    }

    fn add(&mut self, node: &Node) -> Fair {
        let Node { name, zone, finalizer, ref preset } = *node;
        require(self.node(name).is_none())?;
        // A block that might be taken, or be on its way to a waiting node, would be an overlap of the scenario's making.
        let taken = || self.may_be_held().chain(self.departed.clone()).chain(self.forecast.world.pools.reserved());
        require(preset.iter().all(|&block| taken().all(|range| !range.overlaps(block))))?;
        require(preset.is_empty() || self.pools.iter().any(|pool| pool.yields_exactly(preset)))?;
        let finalizers = Vec::from_iter(finalizer.then(|| FINALIZER.into()));
        let blocks = preset.iter().map(Cidr::to_string).collect();
        self.forecast.plan(Event::CreatingNode { name: self.spell(name), labels: labels(zone), finalizers, blocks });
        let is_reused = !self.names_used.insert(name);
        self.note_if(is_reused, "reused-name");
        self.note_if(finalizer, "finalizer");
        self.note_if(!preset.is_empty(), "preset");

        let mut fields = Map::from_iter([("names".into(), json!([self.spell(name)]))]);
        fields.extend(zone.map(|_| ("labels".into(), json!(labels(zone)))));
        fields.extend(finalizer.then(|| ("finalizers".into(), json!([FINALIZER]))));
        fields.extend((!preset.is_empty()).then(|| ("blocks".into(), json!(preset))));
        match fields.len() {
            1 => self.list("addNodes", name),
            _ => self.steps.push(json!({"addNodes": fields})),
        }
        if self.running && !preset.is_empty() {
            // A target with several workers could serve the next node before it has looked at this one.
            self.steps.push(json!({"expect": {"nodes": [self.spell(name)], "is": "unchanged"}}));
        }
        Some(())
    }

    fn delete(&mut self, name: Name) -> Fair {
        let node = self.node(name).filter(|node| !node.asked.deletion)?;
        // Nothing says what becomes of a block that was set aside for a node which then lingers without it.
        require(node.asked.finalizers.is_empty() || self.forecast.is_served(node) || !self.unsettled)?;
        self.release("deleteNodes", name, Event::DeletingNode { name: self.spell(name) })
    }

    fn finalize(&mut self, name: Name) -> Fair {
        require(self.node(name)?.asked.deletion)?;
        self.release("finalizeNodes", name, Event::FinalizingNode { name: self.spell(name) })
    }

    fn relabel(&mut self, name: Name, zone: Zone) -> Fair {
        require(self.node(name)?.asked.labels != labels(zone))?;
        let labels = BTreeMap::from([(ZONE.into(), zone.map(String::from))]);
        self.forecast.plan(Event::UpdatingNode { name: self.spell(name), labels, blocks: Vec::new() });
        self.ingredients.insert("relabel");
        self.steps.push(json!({"updateNodes": {"nodes": [self.spell(name)], "labels": {ZONE: zone}}}));
        Some(())
    }

    fn age(&mut self, name: Name, state: &str) -> Fair {
        self.node(name)?;
        self.ingredients.insert("node-state");
        self.steps.push(json!({"updateNodes": {"nodes": [self.spell(name)], "state": state}}));
        Some(())
    }

    fn set_pool(&mut self, pool: &Pool) -> Fair {
        let mut pools = self.pools.clone();
        match pools.iter_mut().find(|old| old.name == pool.name) {
            Some(old) => {
                require(old != pool)?;
                self.note_if(old.host_bits != pool.host_bits, "mask-change");
                self.note_if(!old.ranges().eq(pool.ranges()) || old.selector != pool.selector, "pool-change");
                *old = pool.clone();
            }
            None => {
                self.ingredients.insert("new-pool");
                pools.push(pool.clone());
            }
        }
        let is_new = pools.len() > self.pools.len();
        self.change_pools(pools, is_new.then(|| json!({"addPools": [pool_fields(pool)]})))
    }

    fn delete_pool(&mut self, name: &str) -> Fair {
        let rest: Vec<Pool> = self.pools.iter().filter(|pool| pool.name != name).cloned().collect();
        require(rest.len() < self.pools.len())?;
        self.ingredients.insert("deleted-pool");
        self.change_pools(rest, Some(json!({"deletePools": [name]})))
    }

    /// `live_step` says the same more briefly, for a target whose pools are objects.
    fn change_pools(&mut self, pools: Vec<Pool>, live_step: Option<Value>) -> Fair {
        self.use_pools(pools)?;
        require(self.may_start() || (self.running && self.scope.cluster_cidr()))?;
        let set_all = || json!({"setPools": self.pools.iter().map(pool_fields).collect::<Value>()});
        let step = live_step.filter(|_| self.scope.meets(Need::LivePools)).unwrap_or_else(set_all);
        self.steps.push(step);
        Some(())
    }

    fn use_pools(&mut self, pools: Vec<Pool>) -> Fair {
        require(pools.iter().all(is_tiny))?;
        let ranges: Vec<Cidr> = pools.iter().flat_map(Pool::ranges).collect();
        let are_apart = (0..ranges.len()).all(|at| ranges[..at].iter().all(|earlier| !earlier.overlaps(ranges[at])));
        let are_alike = pools.windows(2).all(|two| two[0].ranges().count() == two[1].ranges().count());
        require(self.scope.cluster_cidr() || (!pools.is_empty() && are_apart && are_alike))?;
        require(ranges.iter().all(|range| self.scope.meets(Need::Family(range.family()))))?;
        self.note_if(pools.len() > 1, "several-pools");
        self.note_if(ranges.iter().any(|range| range.family() == Family::Ipv6), "ipv6");
        self.note_if(ranges.len() > pools.len(), "dual-stack");
        self.note_if(pools.iter().any(|pool| pool.selector.is_some()), "selector");
        self.forecast.remove_all_pools();
        pools.iter().for_each(|pool| self.forecast.plan(Event::PoolAdded(pool.clone())));
        self.pools = pools;
        Some(())
    }

    /// A target may refuse to start while a block lies outside its pools.
    pub fn may_start(&self) -> bool {
        let is_in_a_pool = |held: Cidr| self.pools.iter().flat_map(Pool::ranges).any(|range| range.contains(held));
        self.scope.strays() || self.may_be_held().all(is_in_a_pool)
    }

    fn add_service_cidr(&mut self, range: Cidr) -> Fair {
        require(self.forecast.world.pools.reserved().all(|other| other != range))?;
        self.reserve(range);
        self.ingredients.insert("service-cidr");
        let name = format!("services-{}", self.forecast.world.pools.reserved().count());
        self.steps.push(json!({"addServiceCIDRs": [{"name": name, "ranges": [range]}]}));
        Some(())
    }
}
