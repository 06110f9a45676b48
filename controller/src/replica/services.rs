//! The cluster's Service ranges, from the flag and from ServiceCIDR objects.

use ipnet::IpNet;

use crate::allocator::{Allocator, ByUid, Exclusion, Uid};
use crate::protocol::ServiceCidrView;

pub(super) struct ServiceRanges {
    from_flag: Option<IpNet>,
    pub(super) objects: ByUid<ServiceCidrView>,
}

impl ServiceRanges {
    pub(super) fn new(from_flag: &[IpNet], allocator: &mut Allocator) -> Self {
        allocator.exclude(&"flag".into(), Exclusion::Services, from_flag.to_vec());
        Self { from_flag: from_flag.first().copied(), objects: ByUid::default() }
    }

    pub(super) fn observe(&mut self, cidr: ServiceCidrView, allocator: &mut Allocator) {
        allocator.exclude(&cidr.uid, Exclusion::Services, cidr.ranges.clone());
        self.objects.insert(cidr.uid.clone(), cidr);
    }

    pub(super) fn forget(&mut self, uid: &Uid, allocator: &mut Allocator) {
        allocator.exclude(uid, Exclusion::Services, Vec::new());
        self.objects.remove(uid);
    }

    /// Every cluster has a Service range, so no block is safe until one is known.
    pub(super) fn are_known(&self) -> bool {
        self.from_flag.is_some() || !self.objects.is_empty()
    }

    pub(super) fn is_ipv6_first(&self) -> bool {
        let default = || self.objects.values().find(|cidr| cidr.is_default)?.ranges.first().copied();
        self.from_flag.or_else(default).is_some_and(|range| range.addr().is_ipv6())
    }
}
