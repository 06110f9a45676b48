//! Whether the target did what a step expects, as the world stands.

use super::observations;
use crate::model::cidr::Cidr;
use crate::model::duration::Period;
use crate::model::history::{Expectation, Micros, PoolCondition, StartSign};
use crate::model::pool::Pool;
use crate::model::world::{Node, World};

const MOST_NAMED: usize = 5;

/// Why an expectation is not met.
#[derive(Debug, PartialEq)]
pub(super) enum Shortfall {
    /// The target did something wrong.
    Wrong(String),
    /// It has not done something yet. That is its fault once it has had its time.
    Pending(String),
    /// Nothing shows whether it would have.
    Unproven(String),
    /// No target could have.
    Mistake(String),
}

use Shortfall::{Mistake, Pending, Unproven, Wrong};

pub(super) struct Assessor<'a> {
    pub world: &'a World,
    /// How long the wait was to last.
    pub limit: Period,
    /// The UIDs of the objects that were counted last.
    pub counted: &'a [String],
    /// Whether a step has written to an object of the target's, which may have told it to hold back.
    pub has_patched: bool,
}

pub(super) fn unless(is_met: bool, shortfall: impl FnOnce() -> Shortfall) -> Result<(), Shortfall> {
    if is_met { Ok(()) } else { Err(shortfall()) }
}

impl Assessor<'_> {
    pub fn assess(&self, expectation: &Expectation) -> Result<(), Shortfall> {
        let Self { world, limit, .. } = *self;
        match expectation {
            Expectation::Served { nodes, .. } | Expectation::Unchanged { nodes } | Expectation::Unserved { nodes, .. }
                if nodes.is_empty() =>
            {
                Err(self.miscounted("the step has no node to check".into()))
            }
            Expectation::Start { missing } => missing.as_ref().map_or(Ok(()), |sign| Err(self.not_started(sign))),
            Expectation::Leader => unless(world.replicas.leader().is_some(), || {
                Pending(format!("no replica took the lead, by a Lease or a write to a node, in {limit}"))
            }),
            Expectation::FaultHits { name, hits } => match world.hits(name) {
                seen if seen >= *hits => Ok(()),
                0 => Err(Unproven(format!("the fault `{name}` never hit, in {limit}; aim it at what the target sends"))),
                seen => Err(Pending(format!(
                    "the target met the fault `{name}` {seen} of {hits} times, and then stopped trying for {limit}"
                ))),
            },
            Expectation::Requests { before, at_most, of_agents } => {
                let senders = if *of_agents { world.nodes.all().count().max(1) as u64 } else { 1 };
                unless(world.requests(*of_agents) - before <= at_most.saturating_mul(senders), || {
                    Wrong(format!("the target made more than {at_most} requests within {limit}"))
                })
            }
            Expectation::Served { nodes, at_least } => self.served(nodes, *at_least),
            Expectation::ServedIfRoom { nodes } => match world.unallocated_despite_capacity(nodes) {
                Some((name, pool, free)) => {
                    let free = Vec::from_iter(free.iter().map(Cidr::to_string)).join(" and ");
                    Err(Pending(format!("after {limit}, node {name} has no block, though pool {pool} has {free} free")))
                }
                None => Ok(()),
            },
            Expectation::Source { nodes, from, host_bits } => nodes.iter().try_for_each(|it| self.source(it, from, *host_bits)),
            Expectation::Unserved { nodes, probes } => self.unserved(nodes, probes),
            Expectation::Unchanged { nodes } => nodes.iter().try_for_each(|name| self.unchanged(name)),
            Expectation::Fill { served, count, is_full, must_serve } => self.filled(served, *count, *is_full, *must_serve),
            Expectation::Gone { nodes } => match nodes.iter().find(|name| world.nodes.get(name).is_some()) {
                Some(name) => Err(Pending(format!("node {name} was still there {limit} after its deletion"))),
                None => Ok(()),
            },
            Expectation::Preset { nodes, blocks } => nodes.iter().try_for_each(|name| {
                let first = world.nodes.get(name).and_then(|node| node.first_blocks.as_ref());
                unless(first.is_some_and(|(first, _)| first.iter().all(|it| blocks.contains(it))), || {
                    Unproven(format!(
                        "node {name} did not get its preset blocks: the target was faster, or `blocks.preset` misses the store"
                    ))
                })
            }),
            Expectation::Pool { name, object, is } => match (is, world.pools.objects.get(object)) {
                (PoolCondition::Gone, None) => Ok(()),
                (PoolCondition::Gone, Some((_, finalizers))) => {
                    Err(Pending(format!("after {limit}, pool {name} is still there, with the finalizers {finalizers:?}")))
                }
                (_, None) => Err(Wrong(format!("pool {name} is gone, but should have stayed"))),
                (PoolCondition::Terminating, Some((false, _))) => Err(Wrong(format!("pool {name} is not terminating"))),
                (_, Some((_, finalizers))) => unless(!finalizers.is_empty(), || Wrong(format!("pool {name} has no finalizer"))),
            },
            // A pool that is gone cannot come back, and the step's next check says so at once.
            Expectation::PoolFinalizers { name, object, finalizers } => match world.pools.objects.get(object) {
                Some((_, found)) if found.len() != finalizers.len() || !finalizers.iter().all(|it| found.contains(it)) => {
                    Err(Pending(format!("after {limit}, pool {name} has the finalizers {found:?}, not {finalizers:?}")))
                }
                _ => Ok(()),
            },
            Expectation::Seen(seen) => observations::assess(seen, world, self.counted).map_err(|it| match it {
                Pending(what) if !limit.0.is_zero() => Pending(format!("after {limit}, {what}")),
                other => other,
            }),
        }
    }

    fn not_started(&self, sign: &StartSign) -> Shortfall {
        let (limit, requests) = (self.limit, self.world.replicas.requests);
        Pending(match sign {
            StartSign::ReadyPods => format!("the target's pods were not Ready {limit} after its start"),
            StartSign::Probe(sign) => format!("the target had not given {sign} {limit} after its start"),
            StartSign::NodeList => format!(
                "the target had not listed or watched nodes {limit} after its start, and had made {requests} requests \
                 (it must use {{{{ kubeconfig }}}}; one that is only slow can raise `startup` in its file)"
            ),
        })
    }

    fn served(&self, names: &[String], at_least: usize) -> Result<(), Shortfall> {
        let Self { world, limit, .. } = *self;
        let (holding, waiting): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|name| world.nodes.is_served(name));
        if holding.len() >= at_least {
            return Ok(());
        }
        // Blocks that the target gave wrongly, or keeps on a deleted node, may be what takes the room.
        let is_rightly_held = |node: &Node| {
            let is_from_a_pool = || world.pools.ever_offered().any(|pool| self.is_from(node, pool));
            !node.is_served() || !node.came_bare() || (!node.is_let_go() && is_from_a_pool())
        };
        if let Some(name) = waiting.iter().find(|name| world.nodes.get(name).is_some())
            && world.nodes.all().all(is_rightly_held)
            && world.unallocated_despite_capacity(names).is_none()
        {
            // Who gets a freed block is a race, if nodes that have one want more. It has been reused either way.
            if world.block_use.several_blocks && world.has_grown_since_deletion == Some(true) {
                return Ok(());
            }
            return Err(self.miscounted(format!("no pool that selects node {name} has a free block for it")));
        }
        let (count, all, seen) = (holding.len(), names.len(), self.describe(&[waiting, holding].concat()));
        let hint = if world.last_service.is_none() { " (a target that is only slow can raise `patience`)" } else { "" };
        Err(Pending(match at_least == all {
            true => format!("{count} of {all} nodes were served within {limit}; last seen: {seen}{hint}"),
            false => format!("fewer than {at_least} of these nodes were served within {limit}; last seen: {seen}"),
        }))
    }

    fn miscounted(&self, what: String) -> Shortfall {
        match self.world.block_use.is_plain() {
            true => Mistake(what),
            false => {
                Unproven(format!("{what}; the scenario's pools do not suit the way in which this target uses blocks"))
            }
        }
    }

    fn is_from(&self, node: &Node, pool: &Pool) -> bool {
        match self.world.block_use.several_blocks {
            true => node.is_served() && node.blocks().all(|block| pool.yields(block)),
            false => pool.yields_exactly(&Vec::from_iter(node.blocks())),
        }
    }

    fn source(&self, name: &String, from: &[String], host_bits: Option<u8>) -> Result<(), Shortfall> {
        let (node, pools) = (self.world.nodes.get(name), from.iter().filter_map(|it| self.world.pools.named(it)));
        let wanted = if !from.is_empty() && !pools.clone().any(|pool| node.is_some_and(|it| self.is_from(it, pool))) {
            format!("from pool {}", Vec::from_iter(pools.map(Pool::to_string)).join(" or "))
        } else if let Some(bits) =
            host_bits.filter(|&bits| node.into_iter().flat_map(Node::blocks).any(|it| it.host_bits() != bits))
        {
            format!("with {bits} host bits")
        } else {
            return Ok(());
        };
        Err(Wrong(format!("{}, but should have been served {wanted}", self.describe(std::slice::from_ref(name)))))
    }

    fn unserved(&self, nodes: &[String], probes: &[String]) -> Result<(), Shortfall> {
        let all = [nodes, probes].concat();
        let Some(name) = all.iter().find(|name| self.world.nodes.is_served(name)) else { return Ok(()) };
        self.check_had_no_room(std::slice::from_ref(name), &all)?;
        let whose = if probes.contains(name) { ", a fresh node with the same labels," } else { "" };
        let blocks = self.world.nodes.blocks(name).join(" and ");
        Err(Wrong(format!("node {name}{whose} should have stayed unserved, but got {blocks}")))
    }

    /// These nodes were to stay unserved, as were the `others`. That is the scenario's fault if their blocks were free.
    fn check_had_no_room(&self, served: &[String], others: &[String]) -> Result<(), Shortfall> {
        let world = self.world;
        // One that has taken a reserved block has left another free.
        let mut held = world.nodes.all().filter(|it| it.came_bare()).flat_map(Node::blocks);
        let took_reserved = held.any(|block| world.pools.reserved().any(|range| block.overlaps(range)));
        // A block that looks free may have been due to a node that waits, or be on its way to one.
        let has_rival = world.nodes.all().any(|it| !it.is_served() && !others.contains(&it.state.name));
        let pool_with_room = |name: &String| {
            let node = world.nodes.get(name).filter(|it| !it.is_let_go())?;
            world.pools.in_force().find(|pool| pool.selects(name, &node.state.labels) && self.is_from(node, pool))
        };
        match served.iter().map(pool_with_room).collect::<Option<Vec<_>>>().as_deref() {
            Some([pool, ..]) if !(took_reserved || has_rival || self.has_patched || world.has_active_fault()) => {
                Err(self
                    .miscounted(format!("node {} was to stay unserved, but pool {pool} had room for it", served[0])))
            }
            _ => Ok(()),
        }
    }

    fn unchanged(&self, name: &String) -> Result<(), Shortfall> {
        let Some((first, _)) = self.world.nodes.get(name).and_then(|node| node.first_blocks.as_ref()) else {
            return Err(Wrong(format!("node {name} should have kept its blocks, but has had none")));
        };
        let (now, may_gain) = (self.world.nodes.blocks(name), self.world.block_use.several_blocks);
        unless(first.iter().all(|it| now.contains(it)) && (may_gain || now.len() == first.len()), || {
            Wrong(format!(
                "{}, but should have kept {}",
                self.describe(std::slice::from_ref(name)),
                first.join(" and ")
            ))
        })
    }

    fn filled(
        &self,
        served: &[String],
        count: Option<usize>,
        is_full: bool,
        must_serve: bool,
    ) -> Result<(), Shortfall> {
        match count {
            Some(count) if served.len() > count => {
                self.check_had_no_room(&served[count..], &[])?;
                let (at_least, extra) = (if is_full { "" } else { "at least " }, self.describe(&served[count..]));
                Err(Wrong(format!("{count} nodes fit, but {at_least}{} were served: {extra}", served.len())))
            }
            _ if !is_full => {
                Err(Unproven(format!("the pool was not full after {} nodes; use a smaller one", served.len())))
            }
            _ => unless(!must_serve || self.world.nodes.all().any(Node::is_served), || {
                Unproven("the fill ended with no node served at all; if that is right, write `served: 0`".into())
            }),
        }
    }

    fn describe(&self, names: &[String]) -> String {
        let state = |name: &String| {
            self.world.nodes.get(name).map_or(format!("node {name} is gone"), |it| it.state.to_string())
        };
        let more = (names.len() > MOST_NAMED).then(|| format!("and {} more", names.len() - MOST_NAMED));
        Vec::from_iter(names.iter().take(MOST_NAMED).map(state).chain(more)).join(", ")
    }
}

/// When the nodes that it waits for were served, after `since`.
pub(super) fn progress(expectation: &Expectation, since: Micros, world: &World) -> Vec<Micros> {
    let (Expectation::Served { nodes, .. } | Expectation::ServedIfRoom { nodes }) = expectation else {
        return Vec::new();
    };
    nodes.iter().filter_map(|name| world.nodes.served_at(name)).filter(|&at| at > since).collect()
}

/// The stretches of the target's time that a wait has lasted. Each node that is served begins a new one, so that a
/// crowd is no harder on a rate limit than one node.
pub(super) fn stretches(expectation: &Expectation, since: Micros, world: &World) -> Vec<Micros> {
    let mut marks = Vec::from_iter([since, world.now].into_iter().chain(progress(expectation, since, world)));
    marks.sort_unstable();
    marks.windows(2).map(|pair| world.stalls.usable(pair[0], pair[1])).collect()
}
