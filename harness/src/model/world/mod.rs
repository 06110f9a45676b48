//! The one picture of a run, folded from its history. The runner waits on it, the checker judges by it, and plans
//! are checked against its forecast.

mod forecast;
mod nodes;
mod pools;
mod replicas;
mod stalls;

use std::collections::BTreeMap;

pub(crate) use self::forecast::Forecast;
pub(crate) use self::nodes::{Node, NodeChange, Nodes, cidrs};
pub(crate) use self::pools::Pools;
pub(crate) use self::replicas::Replicas;
pub(crate) use self::stalls::Stalls;
use crate::model::capacity::Taken;
use crate::model::cidr::Cidr;
use crate::model::history::{BlockUse, Event, Header, Micros, Record, ReplicaChange};
use crate::model::pool::Pool;

/// The index of a record. It orders events where their times could tie.
pub(crate) type Moment = usize;

#[derive(Clone, Default)]
pub(crate) struct World {
    /// The latest record and its time. The first record is 1.
    pub moment: Moment,
    pub now: Micros,
    pub step: usize,
    pub block_use: BlockUse,
    pub nodes: Nodes,
    pub pools: Pools,
    pub replicas: Replicas,
    pub stalls: Stalls,
    pub start: Start,
    /// The longest that the target spent on a new node, without the node's time in a queue.
    pub slowest_service: Micros,
    /// When the target last gave a node its first block.
    pub last_service: Option<Micros>,
    /// Whether the present step restarts the control plane.
    pub is_restarting: bool,
    /// Whether a node that had blocks has got another since the last node went, once one has.
    pub has_grown_since_deletion: Option<bool>,
    /// When a step last began that could change which nodes are served.
    changed: Moment,
    faults: BTreeMap<String, Fault>,
}

/// The target's latest start from having no replica running.
#[derive(Clone, Default)]
pub(crate) struct Start {
    pub number: usize,
    /// Whether the runner has found it ready.
    pub is_up: bool,
    pub has_served: bool,
}

#[derive(Clone)]
struct Fault {
    hits: usize,
    is_active: bool,
    is_optional: bool,
}

impl World {
    pub fn new(header: &Header) -> Self {
        Self { block_use: header.block_use, ..Self::default() }
    }

    /// Takes in the next record, and tells what it did to a node.
    pub fn apply(&mut self, Record { micros, event }: &Record) -> Option<NodeChange> {
        (self.moment, self.now) = (self.moment + 1, *micros);
        self.pools.apply(event, self.moment);
        if matches!(event, Event::Replica { change: ReplicaChange::Started, .. }) && !self.replicas.any_running() {
            self.start = Start { number: self.start.number + 1, ..Start::default() };
        }
        self.replicas.apply(event, self.now);
        match event {
            Event::Step { number, .. } => (self.step, self.is_restarting) = (*number, false),
            Event::ApiServerRestarting | Event::RestoringEtcd => self.is_restarting = true,
            Event::TargetUp { .. } => self.start.is_up = true,
            Event::Changing => self.changed = self.moment,
            Event::Stalled { micros, cause } => self.stalls.add(*cause, self.now.saturating_sub(*micros), self.now),
            Event::TargetSwitched { block_use, .. } => self.block_use = *block_use,
            Event::FaultInjected { name, optional, .. } => {
                _ = self.faults.insert(name.clone(), Fault { hits: 0, is_active: true, is_optional: *optional })
            }
            Event::FaultHit { name, .. } => _ = self.faults.entry(name.clone()).and_modify(|it| it.hits += 1),
            Event::FaultHealed { name } | Event::FaultSpent { name } => {
                self.faults.entry(name.clone()).and_modify(|it| it.is_active = false);
            }
            _ => {}
        }
        let is_at_ease =
            matches!(event, Event::CreatingNode { .. }) && self.is_unhindered() && !self.replicas.are_between_leaders();
        let change = self.nodes.apply(event, self.moment, self.now, is_at_ease)?;
        if change.gone.is_some() {
            self.has_grown_since_deletion = Some(false);
        } else if (1..self.nodes.blocks(&change.before.name).len()).contains(&change.before.blocks.len()) {
            self.has_grown_since_deletion = self.has_grown_since_deletion.and(Some(true));
        }
        if let Some(node) = self.nodes.get(&change.before.name).filter(|_| change.is_first_service) {
            self.replicas.note_service(&node.state.name);
            if self.is_timed(node) {
                let began = node.created.max(self.last_service.unwrap_or(0));
                self.slowest_service = self.slowest_service.max(self.elapsed_since(began));
            }
            (self.last_service, self.start.has_served) = (Some(self.now), true);
        }
        Some(change)
    }

    /// The time that the target has had since then.
    pub fn elapsed_since(&self, since: Micros) -> Micros {
        self.stalls.usable(since, self.now)
    }

    pub fn requests(&self, of_agents: bool) -> u64 {
        if of_agents { self.replicas.agent_requests } else { self.replicas.requests }
    }

    pub fn hits(&self, fault: &str) -> usize {
        self.faults.get(fault).map_or(0, |it| it.hits)
    }

    /// Whether a node has gone or a fault has hit, either of which can lose a block.
    pub fn may_have_lost_blocks(&self) -> bool {
        self.has_grown_since_deletion.is_some() || self.faults.values().any(|it| it.hits > 0)
    }

    pub fn has_active_fault(&self) -> bool {
        self.faults.values().any(|it| it.is_active)
    }

    /// Whether a fault is in force that the scenario's story depends on.
    pub fn has_timed_fault(&self) -> bool {
        self.faults.values().any(|it| it.is_active && !it.is_optional)
    }

    pub fn is_unhindered(&self) -> bool {
        let is_starting = self.start.number > 0 && !self.start.is_up && !self.start.has_served;
        !is_starting && self.replicas.are_all_ready() && !self.has_active_fault()
    }

    /// Whether no step has changed which nodes can be served since this one was created.
    pub fn is_fresh(&self, node: &Node) -> bool {
        node.id > self.changed
    }

    /// Whether its wait for a block tells how fast the target is.
    pub fn is_timed(&self, node: &Node) -> bool {
        node.is_ours && node.came_unhindered && self.is_fresh(node)
    }

    /// What is held, reserved, or kept by the target for itself.
    pub fn taken(&self) -> Taken {
        let kept = self.pools.in_force().flat_map(|pool| self.kept_in(pool));
        self.nodes.all().flat_map(Node::blocks).chain(self.pools.reserved()).chain(kept).collect()
    }

    /// The blocks of a pool that the target has declared it never hands out.
    pub fn kept_in<'a>(&self, pool: &'a Pool) -> impl Iterator<Item = Cidr> + use<'a> {
        let BlockUse { keeps_first, keeps_last, .. } = self.block_use;
        pool.ranges().flat_map(move |range| {
            let (family, ends) =
                (range.family(), [keeps_first.then(|| range.first()), keeps_last.then(|| range.last())]);
            ends.into_iter()
                .flatten()
                .map(move |it| Cidr::around(family, it, family.bits() - pool.host_bits_in(family)))
        })
    }

    /// One of these nodes that waits though a pool has room for it, with that pool and its lowest free blocks.
    pub fn unallocated_despite_capacity<'a>(&self, names: &'a [String]) -> Option<(&'a str, &Pool, Vec<Cidr>)> {
        let nodes = names.iter().filter_map(|name| Some((name, self.nodes.get(name)?)));
        let may_wait = |node: &Node| !node.is_let_go() && (!node.is_served() || self.block_use.several_blocks);
        let nodes = Vec::from_iter(nodes.filter(|(_, node)| may_wait(node)));
        let taken = (!nodes.is_empty()).then(|| self.taken())?;
        self.pools.in_force().find_map(|pool| {
            let free = taken.room_in(pool)?;
            let waits = |node: &Node| !node.is_served() || self.lacks_family(node, pool);
            let (name, _) = nodes.iter().find(|(name, node)| waits(node) && pool.selects(name, &node.state.labels))?;
            Some((name.as_str(), pool, free))
        })
    }

    /// A target that gives blocks one by one owes a new node one in each family of the pool that it has begun with.
    fn lacks_family(&self, node: &Node, pool: &Pool) -> bool {
        self.is_fresh(node)
            && node.came_bare()
            && node.blocks().all(|block| pool.yields(block))
            && pool.ranges().any(|range| node.blocks().all(|block| block.family() != range.family()))
    }
}
