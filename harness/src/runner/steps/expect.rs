//! Steps that expect something of the target.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event as KubeEvent;
use kube::api::{Api, ListParams};
use tokio::time::timeout;

use crate::cidr::Cidr;
use crate::duration::Period;
use crate::runner::api::ApiContext;
use crate::runner::observer::View;
use crate::runner::{Played, Stage, Stop};
use crate::scenario::{AddNodes, Expect, ExpectRequests, FILL_PREFIX, Fill, NodeCondition};
use crate::selector::Labels;

/// How far past the expected count a fill goes, to let an overlap show and to tell the real count.
const MOST_EXTRA: usize = 32;
/// Where a fill with no expected count gives up.
pub(super) const LARGEST_FILL: usize = 4096;
const MOST_NAMED: usize = 5;

impl Stage {
    pub(super) async fn expect(&mut self, expect: &Expect) -> Played {
        let mut names = self.select(expect.nodes.as_deref())?;
        if let Some(count) = expect.at_least {
            names = self.first_served(&names, count).await?;
        }
        let least = expect.during.map_or(Duration::ZERO, |period| period.0);
        match expect.is {
            NodeCondition::Served => {
                self.await_served(&names).await?;
                self.check_blocks(&names, &expect.from.0, expect.host_bits)?;
            }
            NodeCondition::ServedIfRoom => self.await_served_if_room(&names).await?,
            NodeCondition::Unserved => self.expect_unserved(&names, least).await?,
            NodeCondition::Unchanged => self.expect_unchanged(&names, least).await?,
        }
        if expect.event {
            for name in &names {
                self.await_event(name).await?;
            }
        }
        Ok(())
    }

    /// Those of these nodes that are served, once there are `count` of them.
    async fn first_served(&self, names: &[String], count: usize) -> Played<Vec<String>> {
        let served = |view: &View| Vec::from_iter(names.iter().filter(|name| !view.blocks(name).is_empty()).cloned());
        let _ = timeout(self.rig.patience, self.observer.until(|view| served(view).len() >= count)).await;
        Some(self.observer.read(served)).filter(|served| served.len() >= count).ok_or_else(|| {
            let (waited, seen) = (Period(self.rig.patience), self.describe(names));
            Stop::Unmet(format!("fewer than {count} of these nodes were served within {waited}; last seen: {seen}"))
        })
    }

    pub(super) async fn await_served(&mut self, names: &[String]) -> Played {
        self.wait_for_blocks(names).await?;
        self.slowest_service = self.slowest_service.max(self.longest_service(names));
        Ok(())
    }

    async fn wait_for_blocks(&self, names: &[String]) -> Played {
        let vitals = &self.rig.vitals;
        let mut done = 0;
        let mut all_served = std::pin::pin!(self.observer.until(|view| {
            done += names[done..].iter().take_while(|name| !view.blocks(name).is_empty()).count();
            done == names.len()
        }));
        let first_wait = self.rig.first_node_patience();
        let (mut waited, mut served) = (first_wait, timeout(first_wait, &mut all_served).await.is_ok());
        if self.observer.read(|view| view.nodes.keys().any(|name| self.was_served_by_target(view, name))) {
            vitals.has_served.set();
        }
        let is_lifeless = !served && !vitals.has_served.get() && self.is_plain();
        if is_lifeless {
            vitals.note_lifeless(&self.scenario.name);
        } else if !served {
            waited = self.rig.patience;
            served = timeout(waited - first_wait, all_served).await.is_ok();
        }
        if !served {
            let (waiting, holding): (Vec<_>, Vec<_>) =
                self.observer.read(|view| names.iter().cloned().partition(|name| view.blocks(name).is_empty()));
            return Err(Stop::Unmet(format!(
                "{} of {} nodes were served within {}; last seen: {}{}",
                holding.len(),
                names.len(),
                Period(waited),
                self.describe(&[waiting, holding].concat()),
                if is_lifeless { " (a target that is only slow can raise `patience`)" } else { "" },
            )));
        }
        Ok(())
    }

    fn was_served_by_target(&self, view: &View, name: &str) -> bool {
        !view.blocks(name).is_empty() && self.arrivals.get(name).is_some_and(|arrival| !arrival.preset)
    }

    /// The longest that the target spent on one of these nodes, not counting its time in a queue.
    fn longest_service(&self, names: &[String]) -> Duration {
        let mut times: Vec<_> = self.observer.read(|view| {
            let timed = |name: &String| {
                let arrival = self.arrivals.get(name).filter(|it| it.unhindered && it.epoch == self.epoch)?;
                Some((view.nodes.get(name)?.served.as_ref()?.1, arrival.at))
            };
            names.iter().filter_map(timed).collect()
        });
        times.sort();
        let previous = std::iter::once(None).chain(times.iter().map(|(served, _)| Some(*served)));
        let spent = times
            .iter()
            .zip(previous)
            .map(|((served, added), previous)| *served - previous.unwrap_or(*added).max(*added));
        spent.max().unwrap_or_default()
    }

    fn describe(&self, names: &[String]) -> String {
        let mut parts: Vec<String> = self.observer.read(|view| {
            let state =
                |name: &String| view.nodes.get(name).map_or(format!("node {name} is gone"), |it| it.state.to_string());
            names.iter().take(MOST_NAMED).map(state).collect()
        });
        parts.extend((names.len() > MOST_NAMED).then(|| format!("and {} more", names.len() - MOST_NAMED)));
        parts.join(", ")
    }

    pub(super) fn check_blocks(&self, names: &[String], from: &[String], host_bits: Option<u8>) -> Played {
        let pools: Vec<_> = from.iter().filter_map(|name| self.offers.latest(name)).collect();
        for name in names {
            let read =
                |texts: &[String]| texts.iter().filter_map(|text| Cidr::lenient(text)).map(|it| it.cidr).collect();
            let blocks: Vec<Cidr> = self.observer.read(|view| read(view.blocks(name)));
            let wanted = if !pools.is_empty() && !pools.iter().any(|pool| pool.yields_exactly(&blocks)) {
                format!("from pool {}", pools.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or "))
            } else if let Some(bits) = host_bits.filter(|&bits| blocks.iter().any(|block| block.host_bits() != bits)) {
                format!("with {bits} host bits")
            } else {
                continue;
            };
            let found = self.describe(std::slice::from_ref(name));
            return Err(Stop::Unmet(format!("{found}, but should have been served {wanted}")));
        }
        Ok(())
    }

    async fn expect_unserved(&mut self, names: &[String], least: Duration) -> Played {
        let is_stale = |name: &&String| self.arrivals.get(*name).is_none_or(|arrival| arrival.epoch != self.epoch);
        let mut label_sets: Vec<Labels> = names
            .iter()
            .filter(is_stale)
            .filter_map(|name| self.roster.get(name))
            .map(|it| it.labels.clone())
            .collect();
        label_sets.sort();
        label_sets.dedup();
        let before = self.deliveries("nodes");
        let mut probes = Vec::new();
        for labels in label_sets {
            probes.extend(self.add_nodes(&AddNodes::numbered("probe", 1, labels)).await?);
        }
        if !probes.is_empty() {
            self.await_deliveries(&before).await;
        }
        if let Some(served) = self.any_served_after_quiet(&[names, &probes].concat(), least).await? {
            let whose = if probes.contains(&served) { ", a fresh node with the same labels," } else { "" };
            let blocks = self.observer.read(|view| view.blocks(&served).join(" and "));
            return Err(Stop::Unmet(format!("node {served}{whose} should have stayed unserved, but got {blocks}")));
        }
        self.delete_nodes(&probes).await
    }

    /// One of these nodes, if any has a block before the target has been quiet for long enough.
    pub(super) async fn any_served_after_quiet(&self, names: &[String], least: Duration) -> Played<Option<String>> {
        let served = |view: &View| names.iter().find(|name| !view.blocks(name).is_empty()).cloned();
        tokio::select! {
            () = self.observer.until(|view| served(view).is_some()) => {}
            () = self.stay_quiet_for(least) => {}
        }
        self.catch_up().await?;
        Ok(self.observer.read(served))
    }

    async fn expect_unchanged(&self, names: &[String], least: Duration) -> Played {
        self.stay_quiet_for(least).await;
        self.catch_up().await?;
        for name in names {
            let first = self.observer.read(|view| Some(view.nodes.get(name)?.served.clone()?.0));
            let Some(first) = first else {
                return Err(Stop::Unmet(format!("node {name} should have kept its blocks, but has had none")));
            };
            if self.observer.read(|view| view.blocks(name) != first) {
                let found = self.describe(std::slice::from_ref(name));
                return Err(Stop::Unmet(format!("{found}, but should have kept {}", first.join(" and "))));
            }
        }
        Ok(())
    }

    async fn await_event(&self, name: &str) -> Played {
        let events = Api::<KubeEvent>::all(self.site.kinds.client.clone());
        let about_it = ListParams::default().fields(&format!("involvedObject.kind=Node,involvedObject.name={name}"));
        self.eventually(|| async {
            let found = events.list_metadata(&about_it).await.api("list Events")?;
            Ok(found.items.is_empty().then(|| format!("there is no Event about node {name}")))
        })
        .await
    }

    pub(super) async fn fill(&mut self, fill: &Fill) -> Played {
        if fill.computed {
            return self.fill_room(fill).await;
        }
        let mut served = Vec::new();
        if let Some(count) = fill.served {
            served = self.add_nodes(&AddNodes::numbered(FILL_PREFIX, count, fill.labels.clone())).await?;
            self.await_served(&served).await?;
        }
        // Nodes past the expected count have names of their own, so that later steps can rely on the numbering.
        let prefix = if fill.served.is_some() { "extra" } else { FILL_PREFIX };
        let limit = fill.served.map_or(LARGEST_FILL, |count| count + MOST_EXTRA);
        while served.len() < limit {
            let before = self.deliveries("nodes");
            let next = self.add_nodes(&AddNodes::numbered(prefix, 1, fill.labels.clone())).await?;
            self.await_deliveries(&before).await;
            if self.any_served_after_quiet(&next, Duration::ZERO).await?.is_none() {
                self.delete_nodes(&next).await?;
                break;
            }
            self.await_served(&next).await?;
            served.extend(next);
        }
        match fill.served {
            Some(count) if served.len() > count => {
                let at_least = if served.len() == limit { "at least " } else { "" };
                let extra = self.describe(&served[count..]);
                Err(Stop::Unmet(format!("{count} nodes fit, but {at_least}{} were served: {extra}", served.len())))
            }
            None if served.len() == limit => Err(Stop::Doubt(format!("the pool was not full after {limit} nodes"))),
            None if self.observer.read(|view| view.nodes.values().all(|node| node.served.is_none())) => Err(
                Stop::Doubt("the fill ended with no node served at all; if that is right, write `served: 0`".into()),
            ),
            _ => self.check_blocks(&served, &fill.from.0, None),
        }
    }

    pub(super) async fn expect_requests(&self, expect: &ExpectRequests) -> Played {
        let ExpectRequests { during, at_most } = expect;
        let before = self.proxy.read(|state| state.requests);
        if timeout(during.0, self.proxy.until(|state| state.requests - before > *at_most)).await.is_ok() {
            return Err(Stop::Unmet(format!("the target made more than {at_most} requests within {during}")));
        }
        Ok(())
    }
}
