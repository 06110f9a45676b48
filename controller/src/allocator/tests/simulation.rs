//! The allocator against a naive model of a cluster whose watch lags, whose writes land late or lose their replies, and
//! whose leader dies.

use std::collections::{BTreeMap, VecDeque};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::Instant;

use ipnet::IpNet;
use proptest::prelude::*;
use serde_json::json;

use crate::allocator::cidr::overlap;
use crate::allocator::{Action, Allocator, Attempt, Edit, NodeView, Outcome, Phase, Pool, Uid};

#[derive(Clone, Debug)]
struct ModelPool {
    /// Each with the prefix length of its blocks.
    ranges: Vec<(IpNet, u8)>,
    only_labelled: bool,
}

#[derive(Clone, Debug)]
enum Step {
    AddNode { labelled: bool },
    Relabel(usize),
    DeleteNode(usize),
    AddPool(ModelPool),
    TerminatePool(usize),
    StripPool(usize),
    DeliverEvent,
    Plan,
    Answer { write: usize, fate: Fate },
    LandLate(usize),
    ReplaceLeader,
}

#[derive(Clone, Copy, Debug)]
enum Fate {
    Handled,
    Refused,
    /// The client gives up, and the request lingers.
    TimedOut,
}

#[derive(Default)]
struct World {
    allocator: Allocator,
    clock: u64,
    nodes: BTreeMap<Uid, NodeView>,
    pools: BTreeMap<Uid, (ModelPool, Phase)>,
    /// What the watch has yet to deliver; `Err` is a deletion.
    events: VecDeque<Result<NodeView, Uid>>,
    in_flight: Vec<Attempt>,
    lingering: Vec<Attempt>,
}

fn pick<V>(map: &BTreeMap<Uid, V>, index: usize) -> Option<Uid> {
    map.keys().cycle().nth(index).cloned()
}

fn take<T>(items: &mut Vec<T>, index: usize) -> Option<T> {
    index.checked_rem(items.len()).map(|index| items.remove(index))
}

impl ModelPool {
    fn selects(&self, node: &NodeView) -> bool {
        !self.only_labelled || !node.labels.is_empty()
    }

    fn compile(&self, name: &str) -> Pool {
        let mut spec = json!({"perNodeHostBits": 0});
        for (range, block_len) in &self.ranges {
            let is_ipv4 = range.addr().is_ipv4();
            spec[if is_ipv4 { "ipv4" } else { "ipv6" }] = range.to_string().into();
            spec[if is_ipv4 { "perNodeHostBits" } else { "perNodeHostBitsIPv6" }] =
                (range.max_prefix_len() - block_len).into();
        }
        if self.only_labelled {
            spec["nodeSelector"] =
                json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "k", "operator": "Exists"}]}]});
        }
        Pool::new(name, &serde_json::from_value(spec).unwrap()).unwrap()
    }
}

impl World {
    fn apply(&mut self, step: Step) -> Option<()> {
        self.clock += 1;
        let fresh: Uid = format!("{:04}", self.clock).into();
        match step {
            Step::AddNode { labelled } => {
                let labels = labelled.then(|| ("k".to_owned(), String::new())).into_iter().collect();
                self.store(NodeView { name: fresh.to_string(), uid: fresh, labels, ..NodeView::default() });
            }
            Step::Relabel(index) => {
                let mut node = self.nodes[&pick(&self.nodes, index)?].clone();
                if node.labels.remove("k").is_none() {
                    node.labels.insert("k".into(), String::new());
                }
                self.store(node);
            }
            Step::DeleteNode(index) => {
                let uid = pick(&self.nodes, index)?;
                self.nodes.remove(&uid);
                self.events.push_back(Err(uid));
            }
            Step::AddPool(pool) => self.set_pool(fresh, pool, Phase::Unprotected),
            Step::TerminatePool(index) => self.set_phase(pick(&self.pools, index)?, Phase::Terminating),
            Step::StripPool(index) => {
                let uid = pick(&self.pools, index)?;
                self.pools.remove(&uid);
                self.allocator.forget_pool(&uid);
            }
            Step::DeliverEvent => match self.events.pop_front()? {
                Ok(node) => _ = self.allocator.observe_node(&node, Instant::now()),
                Err(uid) => self.allocator.forget_node(&uid),
            },
            Step::Plan => match self.allocator.next_action()? {
                Action::Write(attempt) => {
                    self.check_lawful(&attempt);
                    self.in_flight.push(attempt);
                }
                Action::Protect(pool) => self.set_phase(pool, Phase::Protected),
                Action::Explain(..) => {}
            },
            Step::Answer { write, fate } => {
                let attempt = take(&mut self.in_flight, write)?;
                let outcome = match fate {
                    Fate::Handled if self.land(&attempt) => Outcome::Landed,
                    Fate::Handled | Fate::Refused => Outcome::Refused,
                    Fate::TimedOut => Outcome::Unknown,
                };
                self.allocator.finish(&attempt, outcome);
                if outcome != Outcome::Landed {
                    self.allocator.retry(&attempt);
                }
                self.lingering.extend((outcome == Outcome::Unknown).then_some(attempt));
            }
            Step::LandLate(index) => {
                let attempt = take(&mut self.lingering, index)?;
                self.land(&attempt);
            }
            Step::ReplaceLeader => self.replace_leader(),
        }
        Some(())
    }

    fn store(&mut self, mut node: NodeView) {
        node.version = self.clock.to_string();
        self.events.push_back(Ok(node.clone()));
        self.nodes.insert(node.uid.clone(), node);
    }

    fn set_pool(&mut self, uid: Uid, pool: ModelPool, phase: Phase) {
        self.allocator.observe_pool(uid.clone(), pool.compile(&uid), phase);
        self.pools.insert(uid, (pool, phase));
    }

    fn set_phase(&mut self, uid: Uid, phase: Phase) {
        self.set_pool(uid.clone(), self.pools[&uid].0.clone(), phase);
    }

    fn replace_leader(&mut self) {
        let old = std::mem::take(&mut self.allocator);
        self.lingering.append(&mut self.in_flight);
        self.events.clear();
        for (uid, (pool, phase)) in self.pools.clone() {
            self.set_pool(uid, pool, phase);
        }
        for node in self.nodes.values() {
            self.allocator.observe_node(node, Instant::now());
        }
        if !old.is_settled() {
            self.allocator.fence_off_earlier_leaders();
        }
    }

    fn land(&mut self, attempt: &Attempt) -> bool {
        let node = self.nodes.get(&attempt.node.uid).filter(|node| *node.version == *attempt.version);
        let Some(mut node) = node.cloned() else { return false };
        if let Edit::Assign { pool, blocks } = &attempt.edit {
            assert!(node.blocks.is_none(), "{} is served twice", node.name);
            assert!(blocks.iter().all(|&block| self.is_free(block)), "{blocks:?} overlaps a held block");
            (node.blocks, node.origin) = (Some(blocks.clone()), Some(pool.to_string()));
        }
        self.store(node);
        true
    }

    fn is_free(&self, block: IpNet) -> bool {
        !self.nodes.values().flat_map(|node| node.blocks.iter().flatten()).any(|&held| overlap(held, block))
    }

    fn check_lawful(&self, attempt: &Attempt) {
        let Edit::Assign { pool, blocks } = &attempt.edit else { return };
        let (pool, phase) = &self.pools[pool];
        assert_eq!(*phase, Phase::Protected);
        assert_eq!(blocks.len(), pool.ranges.len());
        for (block, &(range, block_len)) in blocks.iter().zip(&pool.ranges) {
            assert!(range.subnets(block_len).unwrap().any(|lawful| lawful == *block));
        }
        let node = self.nodes.get(&attempt.node.uid).filter(|node| *node.version == *attempt.version);
        assert!(node.is_none_or(|node| pool.selects(node)));
    }

    fn heal(&mut self) {
        let steps = [Step::DeliverEvent, Step::Plan, Step::Answer { write: 0, fate: Fate::Handled }];
        let rounds = (0..10_000).take_while(|_| steps.iter().any(|step| self.apply(step.clone()).is_some())).count();
        assert!(rounds < 10_000, "the allocator never comes to rest");
        while self.apply(Step::LandLate(0)).is_some() {}
    }

    fn check_nothing_is_lost(&self) {
        let census = self.allocator.census();
        for (uid, (pool, phase)) in &self.pools {
            let free_in =
                |&(range, len): &(IpNet, u8)| range.subnets(len).unwrap().filter(|&b| self.is_free(b)).count();
            let room = pool.ranges.iter().map(free_in).min().unwrap();
            assert_eq!(census[uid].capacity - census[uid].used, room as u128);

            let waits = self.nodes.values().any(|node| node.blocks.is_none() && pool.selects(node));
            assert!(!waits || room == 0 || *phase == Phase::Terminating, "a node waits though {uid} has room");

            let is_known = |origin: &String| self.pools.contains_key(origin.as_str());
            let own = self.nodes.values().filter(|node| node.origin.as_deref() == Some(uid)).count();
            let orphans = self.nodes.values().filter(|node| node.origin.as_ref().is_some_and(|o| !is_known(o))).count();
            assert!((own..=own + orphans).contains(&census[uid].dependents));
        }
        assert!(self.allocator.is_settled());
    }
}

/// Pools are tiny, and lie among eight addresses of each family, so that they overlap.
fn pool() -> impl Strategy<Value = ModelPool> {
    let shape = || (0..8u8, 0..=3u8, 0..=2u8);
    (shape(), shape(), 0..4usize, any::<bool>()).prop_map(|(ipv4, ipv6, families, only_labelled)| {
        let range = |address, address_len: u8, (_, range_bits, host_bits): (u8, u8, u8)| {
            (IpNet::new(address, address_len - range_bits).unwrap().trunc(), address_len - host_bits.min(range_bits))
        };
        let ipv4 = range(Ipv4Addr::new(10, 0, 0, ipv4.0).into(), 32, ipv4);
        let ipv6 = range(Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, ipv6.0.into()).into(), 128, ipv6);
        let ranges = [vec![ipv4], vec![ipv4], vec![ipv6], vec![ipv4, ipv6]][families].clone();
        ModelPool { ranges, only_labelled }
    })
}

fn step() -> impl Strategy<Value = Step> {
    let fate = prop::sample::select(vec![Fate::Handled, Fate::Refused, Fate::TimedOut]);
    prop_oneof![
        5 => any::<bool>().prop_map(|labelled| Step::AddNode { labelled }),
        1 => (0..16usize).prop_map(Step::Relabel),
        2 => (0..16usize).prop_map(Step::DeleteNode),
        3 => pool().prop_map(Step::AddPool),
        1 => (0..16usize).prop_map(Step::TerminatePool),
        1 => (0..16usize).prop_map(Step::StripPool),
        10 => Just(Step::DeliverEvent),
        14 => Just(Step::Plan),
        6 => (0..16usize, fate).prop_map(|(write, fate)| Step::Answer { write, fate }),
        2 => (0..16usize).prop_map(Step::LandLate),
        1 => Just(Step::ReplaceLeader),
    ]
}

proptest! {
    #![proptest_config(super::seeded(300))]

    #[test]
    fn nothing_overlaps_and_nothing_leaks(steps in prop::collection::vec(step(), 0..200)) {
        let mut world = World::default();
        for step in steps {
            world.apply(step);
        }
        world.heal();
        world.check_nothing_is_lost();
    }
}
