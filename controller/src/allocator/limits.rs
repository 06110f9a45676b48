//! Limits how much address space one node can claim, since a kubelet can write anything to its Node.

use std::net::IpAddr;

use ipnet::IpNet;

use super::Pool;

/// A kubelet lists a node's main addresses first.
pub(crate) const MAX_ADDRESSES: usize = 8;

/// A node's addresses, up to the limit.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Addresses {
    pub(super) counted: Vec<IpAddr>,
    pub(super) has_more: bool,
}

impl FromIterator<IpAddr> for Addresses {
    fn from_iter<I: IntoIterator<Item = IpAddr>>(claimed: I) -> Self {
        let mut addresses = Self::default();
        for address in claimed {
            if !addresses.counted.contains(&address) {
                if addresses.counted.len() == MAX_ADDRESSES {
                    addresses.has_more = true;
                    break;
                }
                addresses.counted.push(address);
            }
        }
        addresses.counted.shrink_to_fit();
        addresses
    }
}

/// The widest plausible block: a /16 or /48, or the widest block size of any pool seen so far.
pub(super) struct WidestBlock {
    prefix_lens: [u8; 2],
}

impl Default for WidestBlock {
    fn default() -> Self {
        Self { prefix_lens: [16, 48] }
    }
}

impl WidestBlock {
    pub(super) fn admits(&self, block: IpNet) -> bool {
        block.prefix_len() >= self.prefix_lens[usize::from(block.addr().is_ipv6())]
    }

    /// A wider limit, if this pool's blocks need one.
    pub(super) fn widened_for(&self, pool: &Pool) -> Option<Self> {
        let mut prefix_lens = self.prefix_lens;
        for range in &pool.ranges {
            let len = &mut prefix_lens[usize::from(range.cidr.addr().is_ipv6())];
            *len = range.block_len.min(*len);
        }
        (prefix_lens != self.prefix_lens).then_some(Self { prefix_lens })
    }
}
