//! What people, tools and machines do to the cluster.

use std::time::Duration;

use ipnet::IpNet;
use rand::RngExt;
use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use serde_json::json;

use super::network::Weather;
use super::store::{NODE_ADDRESS, cidr};
use super::world::{Blindfold, Event, World};
use crate::allocator::NodeView;
use crate::crd::ClusterCidrSpec;
use crate::protocol::{LeaseView, PoolView};
use crate::replica::{ElectionSettings, Settings};

/// Eight /24s, so that pools are often full and a leak shows.
const RANGE: &str = "10.0.0.0/21";

pub(super) fn settings(random: &mut SmallRng) -> Settings {
    let [lease_duration, renew_deadline, retry_period] = [6, 4, 2].map(Duration::from_secs);
    let election = ElectionSettings { identity: "".into(), lease_duration, renew_deadline, retry_period };
    Settings {
        election: random.random_bool(0.85).then_some(election),
        flag_pool: random.random_bool(0.2).then(|| pool_spec(random)),
        service_ranges: Vec::new(),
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
    pub(super) fn set_the_scene(&mut self) {
        let (uid, addresses) = (self.store.new_uid(), vec![cidr(NODE_ADDRESS).addr()]);
        self.store.put_node(
            NodeView { uid, name: "host".into(), addresses, blocks: Some(Vec::new()), ..NodeView::default() },
            false,
        );
        self.add_pool();
        self.store.strips_annotations = self.random.random_bool(0.1);
        for _ in 0..2 {
            let at = self.within(1000);
            self.schedule(at, Event::Start);
        }
        // Trouble comes in bursts, as races need several things at once.
        let length = self.random.random_range(5_000..30_000);
        for _ in 0..self.random.random_range(2..12) {
            let burst = self.within(length) - self.now;
            for _ in 0..self.random.random_range(1..8) {
                let at = self.within(1500) + burst;
                self.schedule(at, Event::Upset);
            }
        }
        self.schedule(self.now + Duration::from_millis(length + 1500), Event::Calm);
    }

    /// Policies stay. More nodes come than can fit, so that a block that has leaked is missed.
    pub(super) fn calm_down(&mut self) {
        self.tell(format_args!("the trouble is over"));
        (self.weather, self.calm_since) = (Weather::CALM, Some(self.now));
        (0..6).for_each(|index| self.add_node(format!("last-{index}"), true));
        self.schedule(self.now, Event::Inspect);
    }

    pub(super) fn upset(&mut self) {
        let upset = self.random.random_range(0..100);
        self.tell(format_args!("upset {upset}"));
        match upset {
            0..55 => self.upset_nodes(upset),
            55..65 => self.upset_pools(upset),
            65..80 => self.upset_process(upset),
            80..90 => self.upset_lease(upset),
            90..94 => self.backup = Some(self.store.data.clone()),
            94..99 => self.restore(),
            _ => self.begin_outage(Duration::from_secs(1)),
        }
    }

    fn upset_nodes(&mut self, upset: u8) {
        let name = format!("n{}", self.random.random_range(0..8));
        let has_zone = self.random.random();
        let Some(mut node) = self.store.data.nodes.get(&name).cloned() else { return self.add_node(name, has_zone) };
        match upset {
            0..30 => _ = self.store.put_node(node, true),
            30..40 => {
                self.store.put_node(node, true);
                self.add_node(name, has_zone);
            }
            40..50 => {
                (node.labels, node.uninitialized) = (zone(has_zone), false);
                self.store.put_node(node, false);
            }
            _ if self.store.frozen.remove(&node.uid) => {}
            _ => _ = self.store.frozen.insert(node.uid),
        }
    }

    fn add_node(&mut self, name: String, has_zone: bool) {
        let (uid, uninitialized) = (self.store.new_uid(), !has_zone && self.random.random_bool(0.1));
        if self.calm_since.is_none() && self.random.random_bool(0.03) {
            self.store.frozen.insert(uid.clone());
        }
        self.store
            .put_node(NodeView { uid, name, labels: zone(has_zone), uninitialized, ..NodeView::default() }, false);
    }

    fn upset_pools(&mut self, upset: u8) {
        let pool = self.store.data.pools.values().choose(&mut self.random).cloned();
        match (upset, pool) {
            (55..58, Some(pool)) => _ = self.store.put_pool(PoolView { terminating: true, ..pool }),
            (58, Some(pool)) => {
                let closed = if pool.closed.is_empty() { "true" } else { "" }.into();
                self.store.put_pool(PoolView { closed, ..pool });
            }
            (59, Some(pool)) => _ = self.store.unprotectable.insert(pool.uid),
            _ => self.add_pool(),
        }
    }

    fn add_pool(&mut self) {
        let (name, spec) = (format!("pool-{}", self.store.new_uid()), pool_spec(&mut self.random));
        self.store.create_pool(&name, spec);
    }

    fn upset_process(&mut self, upset: u8) {
        let until = self.within(12_000);
        let Some((&id, process)) = self.processes.iter_mut().choose(&mut self.random) else { return };
        match upset {
            65..70 => self.end_process(id),
            70..74 => {
                process.replica.stop(self.now);
                process.wake_at = Some(self.now);
            }
            74..77 => process.paused_until = process.paused_until.max(until),
            _ => {
                process.cut_off_until = process.cut_off_until.max(until);
                process.watches.iter_mut().flatten().for_each(|watch| watch.is_dead = true);
            }
        }
    }

    /// What anyone but a controller writes is not genuine.
    fn upset_lease(&mut self, upset: u8) {
        let present = self.store.data.lease.take();
        self.old_leases.extend(present.clone());
        let (new_uid, version) = (self.store.new_uid(), self.store.next_version());
        let edited = match (upset, present) {
            (80..84, _) => return,
            (84, Some(lease)) => LeaseView { holder: None, ..lease },
            (85, Some(lease)) => LeaseView { duration: None, ..lease },
            (86, Some(lease)) => lease,
            (_, present) => {
                let Some(old) = self.old_leases.choose(&mut self.random).cloned() else { return };
                let uid = present.map_or(new_uid, |lease| lease.uid);
                LeaseView { uid, genuine_renewal: None, released: None, ..old }
            }
        };
        self.store.data.lease = Some(LeaseView { version, ..edited });
    }

    fn restore(&mut self) {
        let Some(mut backup) = self.backup.clone() else { return };
        if self.blindfold == Some(Blindfold::Restore) {
            backup.lease = self.store.data.lease.take();
        } else {
            let length = self.within(3000) - self.now;
            self.begin_outage(Duration::from_secs(2) + length);
        }
        self.store.data = backup;
        self.store.changes.clear();
        self.processes.values_mut().flat_map(|it| it.watches.iter_mut().flatten()).for_each(|watch| watch.offered = 0);
    }
}

fn zone(has_zone: bool) -> std::collections::BTreeMap<String, String> {
    has_zone.then(|| ("zone".into(), "a".into())).into_iter().collect()
}
