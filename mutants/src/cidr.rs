//! Address arithmetic.

use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use serde_json::Value;

use crate::switches::Fault;

/// Reads a block as Kubernetes does: host bits may be set, IPv4 may have leading zeros or be mapped into IPv6.
pub fn parse(text: &str) -> Option<IpNet> {
    let (address, prefix) = text.split_once('/')?;
    let prefix: u8 = prefix.parse().ok()?;
    let block = match address.parse::<Ipv6Addr>() {
        Ok(address) => match address.to_ipv4_mapped() {
            Some(mapped) => IpNet::new(mapped.into(), prefix.checked_sub(96)?),
            None => IpNet::new(address.into(), prefix),
        },
        Err(_) => {
            let octets: Vec<u8> = address.split('.').map(|octet| octet.parse().ok()).collect::<Option<_>>()?;
            IpNet::new(<[u8; 4]>::try_from(octets).ok()?.into(), prefix)
        }
    };
    Some(block.ok()?.trunc())
}

/// The blocks in a JSON list of strings.
pub fn parse_list(list: &Value) -> Vec<IpNet> {
    list.as_array().into_iter().flatten().filter_map(|text| parse(text.as_str()?)).collect()
}

pub fn overlap(one: IpNet, other: IpNet) -> bool {
    if Fault::ComparesFirstAddresses.is_on() {
        return one.network() == other.network();
    }
    one.contains(&other) || other.contains(&one)
}

pub fn is_ipv4(block: IpNet) -> bool {
    matches!(block, IpNet::V4(_))
}

/// A range, cut into blocks of one size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Range {
    pub whole: IpNet,
    pub host_bits: u8,
}

impl Range {
    /// `None` unless at least one block fits.
    pub fn new(whole: IpNet, host_bits: u8) -> Option<Self> {
        (host_bits <= whole.max_prefix_len() - whole.prefix_len()).then_some(Self { whole, host_bits })
    }

    fn block_prefix(self) -> u8 {
        self.whole.max_prefix_len() - self.host_bits
    }

    /// How many blocks it has, or 2^64 if that is less.
    pub fn capacity(self) -> u128 {
        1 << (self.block_prefix() - self.whole.prefix_len()).min(64)
    }

    pub fn block(self, index: u128) -> IpNet {
        let offset = index.unbounded_shl(self.host_bits.into());
        let address = match self.whole {
            IpNet::V4(whole) => Ipv4Addr::from_bits(whole.network().to_bits() + offset as u32).into(),
            IpNet::V6(whole) if Fault::CutsIpv6InHalf.is_on() => {
                Ipv6Addr::from_bits(whole.network().to_bits() + u128::from(offset as u64)).into()
            }
            IpNet::V6(whole) => Ipv6Addr::from_bits(whole.network().to_bits() + offset).into(),
        };
        IpNet::new_assert(address, self.block_prefix())
    }

    pub fn yields(self, block: IpNet) -> bool {
        self.whole.contains(&block) && block.prefix_len() == self.block_prefix()
    }

    /// The block of this range in which another block starts.
    pub fn block_around(self, inner: IpNet) -> Option<IpNet> {
        self.whole.contains(&inner).then(|| IpNet::new_assert(inner.addr(), self.block_prefix()).trunc())
    }
}
