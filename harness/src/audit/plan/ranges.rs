//! Which of the ranges that flags and objects state are the cluster's pools and Service ranges.

use std::collections::{BTreeMap, HashSet};

use super::{Named, Plan};
use crate::audit::finding::push_new;
use crate::audit::objects::pool_of_model;
use crate::audit::plugins::Allocator;
use crate::audit::pool::{MaskSource, Pool, Range};
use crate::audit::statement::{Authority, Consumer, Ranges};
use crate::audit::{Layout, Settings};
use crate::model::cidr::Cidr;
use crate::model::error::Result;

pub(in crate::audit) const FLAG_POOL: &str = "--cluster-cidr";

impl<'a> Plan<'a> {
    pub(super) fn find_service_ranges(&mut self, mut stated: Vec<(Authority, &'a Ranges)>, given: &[Cidr]) {
        let holds_all = |ranges: &Ranges| self.cluster_ips.iter().all(|&(ip, _)| ranges.cover(ip));
        stated.retain(|(authority, it)| *authority != Authority::Default || holds_all(it));
        let best = if given.is_empty() { stated.iter().map(|it| it.0).min() } else { Some(Authority::Running) };
        self.services = given.iter().map(|&cidr| Named { cidr, source: "--service-cluster-ip-range" }).collect();
        for (authority, ranges) in stated {
            if Some(authority) == best {
                self.services.extend(Named::all(ranges));
            } else if authority == Authority::Secondhand {
                self.secondhand_services.extend(Named::all(ranges));
            }
        }
        self.services.sort();
        self.services.dedup_by_key(|it| it.cidr);
    }

    pub(super) fn keep_trusted_managers(&mut self, pools: &[&Pool]) {
        self.managers.retain(|manager| {
            let mut blocks = self.nodes.values().flat_map(|node| &node.blocks);
            manager.authority != Authority::Default
                || blocks.all(|&it| manager.ranges.iter().any(|range| range.contains(it)))
        });
        // With ClusterCIDRs, the installer's config is out of date: its allocator has been turned off.
        let has_objects = pools.iter().any(|pool| pool.allocator == Allocator::Kubernetes);
        let best =
            if has_objects { Some(Authority::Running) } else { self.managers.iter().map(|it| it.authority).min() };
        self.managers.retain(|manager| Some(manager.authority) == best);
    }

    pub(super) fn find_pools(&mut self, stated: &[&Pool], settings: &Settings) -> Result<()> {
        let mut allocators = self.blocks.allocators.clone();
        allocators.extend(self.blocks.unread());
        // OpenShift keeps its ranges in several objects.
        let mut names = HashSet::new();
        for &pool in stated.iter().filter(|it| names.insert((it.allocator, &it.name))) {
            if allocators.contains(&pool.allocator) {
                self.pools.push(pool.clone());
            } else if pool.allocator == Allocator::Kubernetes && settings.has_own_store() {
                self.pools.push(Pool { allocator: Allocator::Own, ..pool.clone() });
            }
        }
        let first = self.blocks.allocator();
        self.pools.extend(settings.target_pools.iter().map(|pool| pool_of_model(pool, first)));

        if !settings.current.ranges.is_empty() {
            self.add_flag_pool(&settings.current, first)?;
        } else if self.uses_spec() {
            for manager in self.managers.iter().filter(|it| it.allocates && !it.ranges.is_empty()) {
                let pool = Pool::new(&manager.source, Allocator::Kubernetes, manager.ranges_with_masks());
                push_new(&mut self.pools, pool);
            }
        }
        if self.pools.is_empty() && self.uses_spec() {
            self.infer_pool();
        }
        Ok(())
    }

    /// `--cluster-cidr` overrides kube-controller-manager's settings, or supplies a CNI's unknown pools.
    fn add_flag_pool(&mut self, given: &Layout, allocator: Allocator) -> Result<()> {
        let masks = given.masks(given.ranges.iter().copied())?;
        let known: Vec<_> =
            self.managers.iter().filter(|it| it.allocates).flat_map(|it| it.ranges_with_masks()).collect();
        let range = |&cidr: &Cidr| match masks.get(&cidr.family()) {
            Some(&mask) => Range::new(cidr, Some(mask)),
            None => {
                known.iter().copied().find(|it| it.cidr == cidr).unwrap_or_else(|| self.guess_mask(cidr, &given.ranges))
            }
        };
        let ranges: Vec<_> = given.ranges.iter().map(range).collect();
        let covers = |block: &Cidr| given.ranges.iter().any(|range| range.contains(*block));
        let is_about_spec = self.nodes.values().flat_map(|node| &node.blocks).any(covers)
            && !self.blocks.holdings.iter().any(|it| covers(&it.block));
        let is_needed = allocator == Allocator::Own || (self.pools.is_empty() && !is_about_spec);
        if self.uses_spec() || (is_needed && !self.blocks.allocators.is_empty()) {
            self.pools.insert(0, Pool::new(FLAG_POOL, allocator, ranges));
        }
        Ok(())
    }

    /// With no visible allocator, uses the range of flannel, kindnet or kube-proxy if it fits the blocks.
    fn infer_pool(&mut self) {
        let holdings = &self.blocks.holdings;
        let fits = |(consumer, ranges): &&(Consumer, &Ranges)| {
            let mut in_spec = holdings.iter().filter(|it| it.allocator == Allocator::Kubernetes);
            *consumer != Consumer::CiliumRouting
                && in_spec.all(|it| ranges.cover(it.block))
                && (!holdings.is_empty() || matches!(consumer, Consumer::Flannel | Consumer::Kindnet))
        };
        if let Some((_, Ranges { source, cidrs })) = self.expectations.iter().find(fits) {
            let ranges = cidrs.iter().map(|&cidr| self.guess_mask(cidr, cidrs)).collect();
            self.pools.push(Pool { is_object: true, ..Pool::new(source, Allocator::Kubernetes, ranges) });
        }
    }

    /// The size that most blocks in the range have, or else most of its family.
    pub(in crate::audit) fn guess_mask(&self, cidr: Cidr, all: &[Cidr]) -> Range {
        let commonest = |counts_for: &dyn Fn(Cidr) -> bool| {
            let mut counts = BTreeMap::<u8, usize>::new();
            for holding in self.blocks.holdings.iter().filter(|it| counts_for(it.block)) {
                *counts.entry(holding.block.prefix()).or_default() += 1;
            }
            counts.into_iter().max_by_key(|&(_, count)| count).map(|(mask, _)| mask)
        };
        let mask =
            commonest(&|block| cidr.contains(block)).or_else(|| commonest(&|block| block.family() == cidr.family()));
        let range = mask.map_or(Range::new(cidr, None), |mask| Range { cidr, mask, mask_source: MaskSource::Guessed });
        // An allocator with several ranges of a family has a mask for each, so a small one proves nothing.
        let has_siblings = all.iter().any(|&other| other != cidr && other.family() == cidr.family());
        if has_siblings { Range { mask: range.mask.max(cidr.prefix()), ..range } } else { range }
    }
}
