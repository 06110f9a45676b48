//! What the user says about a cluster.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Reader;
use crate::cluster::store;
use crate::model::cidr::{Cidr, Family};
use crate::model::error::{Error, Result};
use crate::model::pool::Pool;
use crate::spec::target::Target;

pub(crate) struct Settings {
    /// Settings that its objects do not show.
    pub current: Layout,
    pub proposed: Layout,
    pub reader: Arc<Reader>,
    pub(super) target_pools: Vec<Pool>,
}

/// Ranges and masks that are given as flags.
#[derive(Default, PartialEq)]
pub(crate) struct Layout {
    pub ranges: Vec<Cidr>,
    /// The prefix length of IPv4 blocks, or of IPv6 blocks where there is no IPv4.
    pub mask: Option<u8>,
    pub mask_ipv6: Option<u8>,
    pub services: Vec<Cidr>,
}

impl Settings {
    /// A target says where blocks are kept, and may list pools.
    pub fn new(current: Layout, proposed: Layout, target: Option<&Target>) -> Result<Self> {
        let mut own = target.map(store::of_target).transpose()?.unwrap_or_default();
        // That is `spec.podCIDRs`, which is read in any case.
        own.retain(|store| !store.is_write_once());
        if own.iter().any(|store| store.kind().kind == "Secret") {
            return Err(Error::usage("the target keeps its blocks in Secrets, which an audit never reads")
                .help("audit without --target"));
        }
        let target_pools = target.map(|target| target.file.pools.clone()).unwrap_or_default();
        Ok(Self { current, proposed, reader: Arc::new(Reader::new(own)?), target_pools })
    }

    pub(super) fn has_own_store(&self) -> bool {
        self.reader.own_kinds().next().is_some()
    }
}

impl Layout {
    /// The masks that were given, for a cluster that has these ranges.
    pub(super) fn masks(&self, ranges: impl Iterator<Item = Cidr>) -> Result<BTreeMap<Family, u8>> {
        let families: BTreeSet<Family> = ranges.map(Cidr::family).collect();
        let first = families.first().copied().unwrap_or(Family::Ipv4);
        let given =
            self.mask.map(|mask| (first, mask)).into_iter().chain(self.mask_ipv6.map(|mask| (Family::Ipv6, mask)));
        let checked = given.map(|(family, mask)| match mask {
            _ if mask > family.bits() => Err(Error::usage(format!("/{mask} is not a valid mask for {family}"))
                .help("give an IPv6 mask with the flag that ends in -ipv6")),
            _ if !families.contains(&family) && !families.is_empty() => {
                Err(Error::usage(format!("there is no {family} range for the mask /{mask}")).help("give the range too"))
            }
            _ => Ok((family, mask)),
        });
        checked.collect()
    }
}
