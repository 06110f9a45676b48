//! Ranges and masks that are given as flags, and what it would do to the nodes to change to them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::inventory::Offer;
use super::usage::{self, Usage};
use super::{Finding, Holding, Kind, checks};
use crate::cidr::{Cidr, Family};
use crate::error::{Error, Result};
use crate::pool::Pool;

#[derive(Default, PartialEq)]
pub(crate) struct Layout {
    pub ranges: Vec<Cidr>,
    /// The prefix length of IPv4 blocks, or of IPv6 blocks where there is no IPv4.
    pub mask: Option<u8>,
    pub mask_ipv6: Option<u8>,
    pub services: Vec<Cidr>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Forecast {
    pub pools: Vec<Usage>,
    pub risks: Vec<Finding>,
    pub nodes_at_risk: BTreeSet<String>,
}

impl Layout {
    /// A pool for each range, or for each pair of an IPv4 and an IPv6 range.
    pub(super) fn pools(&self, name: &str, holdings: &[Holding<'_>]) -> Result<Vec<Offer>> {
        let of = |family| self.ranges.iter().copied().filter(move |range| range.family() == family);
        let (mut ipv4, mut ipv6) = (of(Family::Ipv4), of(Family::Ipv6));
        let pairs = std::iter::from_fn(|| Some((ipv4.next(), ipv6.next())).filter(|pair| *pair != (None, None)));
        let masks = self.masks(self.ranges.iter().copied())?;
        let pool = |(ipv4, ipv6): (Option<Cidr>, Option<Cidr>)| {
            let bits = |range: Option<Cidr>| range.map(|range| usual_host_bits(range, holdings));
            let (name, host_bits, host_bits_ipv6) = (name.into(), bits(ipv4).unwrap_or_default(), bits(ipv6));
            let pool = Pool {
                name,
                ipv4,
                ipv6,
                host_bits,
                host_bits_ipv6,
                selector: None,
                finalizers: Vec::new(),
                via_flags: true,
            };
            with_masks(Offer { pool, closed: false }, &masks)
        };
        pairs.map(pool).collect()
    }

    /// Nothing if nothing is proposed.
    pub(super) fn forecast(
        &self,
        current: &[Offer],
        holdings: &[Holding<'_>],
        services: &[Cidr],
    ) -> Result<Option<Forecast>> {
        if *self == Self::default() {
            return Ok(None);
        }
        let mut risks = checks::in_service_ranges(holdings, &self.services);
        let (pools, masks) = if self.ranges.is_empty() {
            let ranges = current.iter().flat_map(|offer| offer.pool.ranges());
            let masks = self.masks(ranges.chain(holdings.iter().map(|holding| holding.block)))?;
            let open = current.iter().filter(|offer| !offer.closed);
            (open.map(|offer| with_masks(offer.clone(), &masks)).collect::<Result<_>>()?, masks)
        } else {
            let pools = self.pools("proposed", holdings)?;
            risks.extend(checks::outside(holdings, &pools));
            (pools, self.masks(self.ranges.iter().copied())?)
        };
        risks.extend(masks.iter().flat_map(|(&family, &mask)| sharing(holdings, family, mask)));

        let services = [services, &self.services].concat();
        risks.extend(
            [Family::Ipv4, Family::Ipv6].into_iter().filter_map(|it| too_small(&pools, holdings, &services, it)),
        );
        Ok(Some(Forecast {
            pools: usage::measure(&pools, holdings, &services).into_iter().flatten().collect(),
            nodes_at_risk: risks.iter().flat_map(|risk| risk.nodes.clone()).collect(),
            risks,
        }))
    }

    /// The masks that were given, for a cluster that has these ranges.
    fn masks(&self, ranges: impl Iterator<Item = Cidr>) -> Result<BTreeMap<Family, u8>> {
        let families: BTreeSet<Family> = ranges.map(Cidr::family).collect();
        let first = families.first().copied().unwrap_or(Family::Ipv4);
        let given =
            self.mask.map(|mask| (first, mask)).into_iter().chain(self.mask_ipv6.map(|mask| (Family::Ipv6, mask)));
        let checked = given.map(|(family, mask)| match mask {
            _ if mask > family.bits() => Err(Error::usage(format!("/{mask} is no mask for {family}"))
                .help("give an IPv6 mask with the flag that ends in -ipv6")),
            _ if !families.contains(&family) && !families.is_empty() => {
                Err(Error::usage(format!("there is no {family} range for the mask /{mask}")).help("give the range too"))
            }
            _ => Ok((family, mask)),
        });
        checked.collect()
    }
}

fn with_masks(mut offer: Offer, masks: &BTreeMap<Family, u8>) -> Result<Offer> {
    let pool = &mut offer.pool;
    pool.host_bits_ipv6 = Some(pool.host_bits_in(Family::Ipv6));
    for (range, &mask) in pool.ranges().filter_map(|range| Some((range, masks.get(&range.family())?))) {
        if mask < range.prefix() {
            return Err(Error::usage(format!("a /{mask} block is larger than the range {range}"))
                .help("a mask is the prefix length of each node's block, such as 24"));
        }
        match range.family() {
            Family::Ipv4 => pool.host_bits = range.family().bits() - mask,
            Family::Ipv6 => pool.host_bits_ipv6 = Some(range.family().bits() - mask),
        }
    }
    Ok(offer)
}

/// The size that most nodes of the family have, or else kube-controller-manager's default.
fn usual_host_bits(range: Cidr, holdings: &[Holding<'_>]) -> u8 {
    let mut counts = BTreeMap::<u8, usize>::new();
    for holding in holdings.iter().filter(|holding| holding.block.family() == range.family()) {
        *counts.entry(holding.block.host_bits()).or_default() += 1;
    }
    let default = if range.family() == Family::Ipv4 { 8 } else { 64 };
    let commonest = counts.into_iter().rev().max_by_key(|&(_, count)| count);
    commonest.map_or(default, |(bits, _)| bits).min(range.host_bits())
}

/// An allocator that counts in blocks of the new size frees one as soon as any node in it goes (kubernetes#90922).
fn sharing(holdings: &[Holding<'_>], family: Family, mask: u8) -> Vec<Finding> {
    let narrower: Vec<_> =
        holdings.iter().copied().filter(|it| it.block.family() == family && it.block.prefix() > mask).collect();
    let wider = |holding: &Holding<'_>| Cidr::around(family, holding.block.first(), mask);
    let finding = |group: &[Holding<'_>]| {
        let names: Vec<_> = group.iter().map(|holding| holding.node).collect();
        let (names, block) = (names.join(", "), wider(&group[0]));
        let message =
            format!("nodes {names} share the new block {block}, which may be given out when one of them goes");
        Finding::about(Kind::SharesWiderBlock, group, message)
    };
    narrower.chunk_by(|a, b| wider(a) == wider(b)).filter(|group| group.len() > 1).map(finding).collect()
}

fn too_small(pools: &[Offer], holdings: &[Holding<'_>], services: &[Cidr], family: Family) -> Option<Finding> {
    let has_family = |offer: &&Offer| offer.pool.ranges().any(|range| range.family() == family);
    let mut offers: Vec<_> = pools.iter().filter(has_family).collect();
    // Addresses that pools share count once, for the pool that fits the most nodes in them.
    offers.sort_by_key(|offer| offer.pool.host_bits_in(family));
    let mut spent = services.to_vec();
    let room_in = |offer: &&Offer| {
        let mut ranges = usage::measure(std::slice::from_ref(*offer), &[], &spent).into_iter().flatten();
        let usage = ranges.find(|it| it.range.family() == family)?;
        spent.push(usage.range);
        Some(usage.free)
    };
    let room = offers.iter().filter_map(room_in).reduce(u128::saturating_add)?;
    let needs_family = |holding: &&Holding<'_>| offers.len() == pools.len() || holding.block.family() == family;
    let nodes = holdings.iter().filter(needs_family).map(|holding| holding.node).collect::<BTreeSet<_>>().len();
    let message = format!("{nodes} nodes hold blocks, but as they are replaced there is {family} room for only {room}");
    (room < nodes as u128).then(|| Finding::about(Kind::TooSmall, &[], message))
}
