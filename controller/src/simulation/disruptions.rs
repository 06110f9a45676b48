//! Random disruptions to the cluster.

use std::time::Duration;

use ipnet::IpNet;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::json;

use super::network::NetworkFaults;
use super::store::{NODE_ADDRESS, PRESET, SERVICE_RANGE, cidr};
use super::world::{Event, World};
use crate::allocator::NodeView;
use crate::crd::ClusterCidrSpec;
use crate::protocol::{LeaseView, PoolView};
use crate::replica::{ElectionSettings, Settings};

/// Eight /24s, so that pools are often full and a leak shows.
const RANGE: &str = "10.0.0.0/21";
/// A node that refuses the controller's writes still gets its kubelet's.
const HEARTBEAT: Duration = Duration::from_secs(60);

/// Its usual weight, its name, and what it does.
type Disruption = (u32, &'static str, fn(&mut World));

const DISRUPTIONS: [Disruption; 12] = [
    (20, "a node", World::disrupt_node),
    (10, "a pool", World::disrupt_pool),
    (6, "a range is taken", World::take_range),
    (15, "a process", World::disrupt_process),
    (8, "the Lease", World::disrupt_lease),
    (4, "a backup", World::back_up),
    (2, "a restore", World::restore),
    (1, "a restart", |world| world.restart_api_servers(Duration::from_secs(1))),
    (5, "a cache", World::delay_cache),
    (2, "an old API server", |world| world.servers[0].is_old_until = world.within(20_000)),
    (2, "other writes", |world| world.store.data.revision += 30),
    (2, "the network", |world| world.faults = NetworkFaults::random(&mut world.random)),
];

pub(super) fn settings(random: &mut SmallRng) -> Settings {
    let [lease_duration, renew_deadline, retry_period] = [6, 4, 2].map(Duration::from_secs);
    let waits_for_holder = random.random_bool(0.85);
    let election =
        ElectionSettings { identity: "".into(), waits_for_holder, lease_duration, renew_deadline, retry_period };
    Settings {
        election,
        flag_pool: random.random_bool(0.2).then(|| pool_spec(random)),
        service_ranges: Vec::from_iter(random.random_bool(0.5).then(|| cidr(SERVICE_RANGE))),
        ipv6_first: None,
        concurrent_writes: random.random_range(1..=4),
    }
}

fn pool_spec(random: &mut SmallRng) -> ClusterCidrSpec {
    let range: IpNet = cidr(RANGE).subnets(random.random_range(21..=23)).unwrap().choose(random).unwrap();
    let selector = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "Exists"}]}]});
    ClusterCidrSpec {
        per_node_host_bits: *[8, 8, 9].choose(random).unwrap(),
        ipv4: range.to_string(),
        // Never the family that runs out.
        ipv6: if random.random_bool(0.2) { "fd00::/112".into() } else { String::new() },
        node_selector: random.random_bool(0.2).then(|| serde_json::from_value(selector).unwrap()),
        ..ClusterCidrSpec::default()
    }
}

impl World {
    pub(super) fn set_up(&mut self) {
        let (uid, addresses) = (self.store.new_uid(), [cidr(NODE_ADDRESS).addr()].into_iter().collect());
        self.store.put_node(
            NodeView { uid, name: "host".into(), addresses, blocks: Some(Vec::new()), ..NodeView::default() },
            false,
        );
        self.store.put_service_cidr("kubernetes".into(), cidr(SERVICE_RANGE), false);
        self.checker.note_taken(&self.store.data, self.now - HEARTBEAT);
        self.add_pool();
        // Each seed favours some disruptions, so that rare ones coincide.
        self.weights = DISRUPTIONS.map(|(weight, ..)| weight * [0, 1, 1, 4].choose(&mut self.random).unwrap()).into();
        self.weights[0] += 5;
        self.store.strips_annotations = self.random.random_bool(0.1);
        for _ in 0..2 {
            let at = self.within(1000);
            self.schedule(at, Event::Start);
        }
        (0..self.random.random_range(0..8)).for_each(|_| self.disrupt_node());
        // Disruptions come in bursts, since races need several at once.
        let length = self.random.random_range(5_000..30_000);
        for _ in 0..self.random.random_range(2..12) {
            let burst = self.within(length) - self.now;
            for _ in 0..self.random.random_range(1..8) {
                let at = self.within(1500) + burst;
                self.schedule(at, Event::Disrupt);
            }
        }
        for _ in 0..self.random.random_range(0..40) {
            let at = self.within(length);
            self.schedule(at, Event::Churn);
        }
        self.schedule(self.now + Duration::from_millis(length + 1500), Event::EndDisruptions);
    }

    /// Replaces a served node.
    pub(super) fn churn(&mut self) {
        let served = self.store.data.nodes.values().filter(|node| node.blocks.is_some() && node.name != "host");
        if let Some(node) = served.choose(&mut self.random).cloned() {
            self.store.put_node(node, true);
        }
        self.disrupt_node();
    }

    /// Disruptions are most dangerous while a write of blocks is in flight.
    pub(super) fn disrupt_during_write(&mut self) {
        if self.random.random_bool(0.25) {
            let at = self.within(200);
            self.schedule(at, Event::Disrupt);
        }
    }

    /// Admission policies stay. Adds more nodes than fit, to expose leaked blocks.
    pub(super) fn end_disruptions(&mut self) {
        self.trace(format_args!("the disruptions end"));
        (self.faults, self.stable_since) = (NetworkFaults::NONE, Some(self.now));
        (0..6).for_each(|index| self.add_node(format!("last-{index}"), true));
        self.schedule(self.now, Event::Inspect);
        self.schedule(self.now + HEARTBEAT, Event::Heartbeat);
    }

    pub(super) fn heartbeat(&mut self) {
        let unwritable = self.store.data.nodes.values().filter(|node| self.store.unwritable.contains(&node.uid));
        Vec::from_iter(unwritable.cloned()).into_iter().for_each(|node| _ = self.store.put_node(node, false));
        self.schedule(self.now + HEARTBEAT, Event::Heartbeat);
    }

    pub(super) fn disrupt(&mut self) {
        if self.stable_since.is_some() {
            return;
        }
        let weighted = Vec::from_iter(DISRUPTIONS.into_iter().zip(self.weights.iter().copied()));
        let ((_, name, disrupt), _) = *weighted.choose_weighted(&mut self.random, |it| it.1).unwrap();
        disrupt(self);
        self.trace(format_args!("disruption: {name}"));
    }

    fn disrupt_node(&mut self) {
        let name = format!("n{}", self.random.random_range(0..8));
        let has_zone = self.random.random();
        let Some(mut node) = self.store.data.nodes.get(&name).cloned() else { return self.add_node(name, has_zone) };
        match self.random.random_range(0..55) {
            0..30 => _ = self.store.put_node(node, true),
            30..40 => {
                self.store.put_node(node, true);
                self.add_node(name, has_zone);
            }
            40..50 => {
                (node.labels, node.uninitialized) = (zone(has_zone), false);
                self.store.put_node(node, false);
            }
            _ if self.store.unwritable.remove(&node.uid) => {}
            _ => _ = self.store.unwritable.insert(node.uid),
        }
    }

    fn add_node(&mut self, name: String, has_zone: bool) {
        let (uid, uninitialized) = (self.store.new_uid(), !has_zone && self.random.random_bool(0.1));
        if self.stable_since.is_none() && self.random.random_bool(0.03) {
            self.store.unwritable.insert(uid.clone());
        }
        self.store
            .put_node(NodeView { uid, name, labels: zone(has_zone), uninitialized, ..NodeView::default() }, false);
    }

    fn disrupt_pool(&mut self) {
        let pool = self.store.data.pools.values().choose(&mut self.random).cloned();
        match (self.random.random_range(0..10), pool) {
            (0..4, Some(pool)) => _ = self.store.put_pool(PoolView { terminating: true, ..pool }),
            (4, Some(pool)) => {
                let closed = if pool.closed.is_empty() { "true" } else { "" }.into();
                self.store.put_pool(PoolView { closed, ..pool });
            }
            (5, Some(pool)) => _ = self.store.strips_finalizer_from.insert(pool.uid),
            _ => self.add_pool(),
        }
    }

    /// Adds a reserved range, a preset block or a ServiceCIDR, replacing any previous value.
    fn take_range(&mut self) {
        let free = cidr(RANGE).subnets(24).unwrap().filter(|&block| self.store.data.is_free(block));
        let Some(range) = free.choose(&mut self.random) else { return };
        let pool = self.store.data.pools.values().choose(&mut self.random).cloned();
        let node = self.store.data.nodes.values().filter(|it| it.blocks.is_none()).choose(&mut self.random).cloned();
        match (self.random.random_range(0..4), pool, node) {
            (0, Some(pool), _) => _ = self.store.put_pool(PoolView { reserved: range.to_string(), ..pool }),
            (1, _, Some(node)) => {
                self.store.put_node(NodeView { blocks: Some(vec![range]), origin: Some(PRESET.into()), ..node }, false);
            }
            (choice, ..) => {
                let is_deletion = choice == 2 && self.store.data.services.contains_key("extra");
                self.store.put_service_cidr("extra".into(), range, is_deletion);
            }
        }
    }

    fn delay_cache(&mut self) {
        let (lag, lags_until) = (self.within(30_000) - self.now, self.within(60_000));
        let server = &mut self.servers[self.random.random_range(0..2)];
        (server.lag, server.lags_until) = (self.random.random_bool(0.5).then_some(lag), lags_until);
        server.lagging_lease = self.store.data.lease.clone();
    }

    fn add_pool(&mut self) {
        let (name, spec) = (format!("pool-{}", self.store.new_uid()), pool_spec(&mut self.random));
        self.store.create_pool(&name, spec, &[]);
    }

    fn disrupt_process(&mut self) {
        let until = self.within(12_000);
        let Some((&id, process)) = self.processes.iter_mut().choose(&mut self.random) else { return };
        match self.random.random_range(0..15) {
            0..5 => self.end_process(id),
            5..9 => {
                process.replica.stop(self.now);
                process.wake_at = Some(self.now);
            }
            9..12 => process.paused_until = process.paused_until.max(until),
            _ => {
                process.cut_off_until = process.cut_off_until.max(until);
                process.watches.iter_mut().flatten().for_each(|watch| watch.is_dead = true);
            }
        }
    }

    /// An old leader goes on until its next renewal. Meanwhile a new replica comes, and so do nodes.
    fn race_for_missing_lease(&mut self) {
        let holder = self.old_leases.last().and_then(|lease| lease.holder.as_ref()?.parse().ok());
        if let Some(&standby) = self.processes.keys().find(|&&id| self.is_upgrading && Some(id) != holder) {
            self.end_process(standby);
            self.schedule(self.now, Event::Start);
            let at = self.within(1000);
            (0..6).for_each(|_| self.schedule(at, Event::Churn));
        }
    }

    /// Fields written by anyone but a controller are untrusted.
    fn disrupt_lease(&mut self) {
        self.before_lease_is_edited();
        let present = self.store.data.lease.take();
        self.old_leases.extend(present.clone());
        let (new_uid, version) = (self.store.new_uid(), self.store.next_version());
        let edited = match (self.random.random_range(0..10), present) {
            (0..4, _) => return self.race_for_missing_lease(),
            (4, Some(lease)) => LeaseView { holder: None, ..lease },
            (5, Some(lease)) => LeaseView { duration: None, ..lease },
            (6, Some(lease)) => lease,
            (_, present) => {
                let Some(old) = self.old_leases.choose(&mut self.random).cloned() else { return };
                let uid = present.map_or(new_uid, |lease| lease.uid);
                LeaseView { uid, trusted_renewal: None, is_released: false, intents: None, ..old }
            }
        };
        self.store.data.lease = Some(LeaseView { version, ..edited });
    }
}

fn zone(has_zone: bool) -> std::collections::BTreeMap<String, String> {
    has_zone.then(|| ("zone".into(), "a".into())).into_iter().collect()
}
