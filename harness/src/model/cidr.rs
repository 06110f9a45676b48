//! Address ranges. The judge has its own arithmetic, so that it cannot share a mistake with the controller.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Family {
    Ipv4,
    Ipv6,
}

impl Family {
    pub fn bits(self) -> u8 {
        match self {
            Self::Ipv4 => 32,
            Self::Ipv6 => 128,
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ipv4 => "IPv4",
            Self::Ipv6 => "IPv6",
        })
    }
}

/// An aligned range. Sorted, each comes just before the ranges inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", extend("pattern" = r"^\s*[0-9a-fA-F:.]+/[0-9]+\s*$"))]
pub(crate) struct Cidr {
    family: Family,
    first: u128,
    prefix: u8,
}

/// A block as a node carries it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Spelled {
    pub cidr: Cidr,
    /// Whether the address was the first of its range.
    pub aligned: bool,
}

impl Cidr {
    /// The range with this prefix length around an address. `prefix` must fit the family.
    pub fn around(family: Family, address: u128, prefix: u8) -> Self {
        Self { family, first: address & !low_bits(family.bits() - prefix), prefix }
    }

    /// Reads every spelling that Kubernetes does: host bits set, leading zeros (decimal), and IPv4-mapped IPv6.
    pub fn lenient(text: &str) -> Option<Spelled> {
        let (address, prefix) = text.split_once('/')?;
        let mut prefix: u8 = digits(prefix)?;
        let (family, address) = match address.contains(':').then(|| lenient_ipv6(address)) {
            None => (Family::Ipv4, lenient_ipv4(address)?.to_bits().into()),
            Some(address) => match address?.to_ipv4_mapped().filter(|_| prefix >= 96) {
                Some(mapped) => {
                    prefix -= 96;
                    (Family::Ipv4, mapped.to_bits().into())
                }
                None => (Family::Ipv6, address?.to_bits()),
            },
        };
        let cidr = (prefix <= family.bits()).then(|| Self::around(family, address, prefix))?;
        Some(Spelled { cidr, aligned: cidr.first == address })
    }

    pub fn family(self) -> Family {
        self.family
    }

    pub fn prefix(self) -> u8 {
        self.prefix
    }

    pub fn host_bits(self) -> u8 {
        self.family.bits() - self.prefix
    }

    pub fn first(self) -> u128 {
        self.first
    }

    pub fn last(self) -> u128 {
        self.first | low_bits(self.host_bits())
    }

    pub fn contains(self, other: Self) -> bool {
        self.family == other.family && self.first <= other.first && other.last() <= self.last()
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.contains(other) || other.contains(self)
    }
}

impl From<IpAddr> for Cidr {
    fn from(address: IpAddr) -> Self {
        match address {
            IpAddr::V4(address) => Self::around(Family::Ipv4, address.to_bits().into(), 32),
            IpAddr::V6(address) => Self::around(Family::Ipv6, address.to_bits(), 128),
        }
    }
}

fn low_bits(count: u8) -> u128 {
    u128::MAX.checked_shr(128 - u32::from(count)).unwrap_or(0)
}

fn digits(text: &str) -> Option<u8> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

fn lenient_ipv4(text: &str) -> Option<Ipv4Addr> {
    let mut parts = text.split('.');
    let mut octet = || digits(parts.next()?);
    let address = Ipv4Addr::new(octet()?, octet()?, octet()?, octet()?);
    parts.next().is_none().then_some(address)
}

fn lenient_ipv6(text: &str) -> Option<Ipv6Addr> {
    text.parse().ok().or_else(|| {
        let groups = text.split(':').map(|group| match group {
            "" => Some(String::new()),
            _ if group.contains('.') => lenient_ipv4(group).map(|address| address.to_string()),
            _ if group.starts_with('+') => None,
            _ => u16::from_str_radix(group, 16).ok().map(|value| format!("{value:x}")),
        });
        groups.collect::<Option<Vec<_>>>()?.join(":").parse().ok()
    })
}

/// Reads a range that a user typed, and refuses any spelling with two meanings. The error's second line is the cure.
impl FromStr for Cidr {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some(Spelled { cidr, aligned }) = Self::lenient(text) else {
            return Err(format!("{text:?} is not a CIDR\nwrite it like 10.60.0.0/22 or fd00:60::/64"));
        };
        let address = text.split_once('/').and_then(|(address, _)| address.parse::<IpAddr>().ok());
        let flaw = match address {
            _ if !aligned => "has host bits set",
            None => "has leading zeros, which some programs read as octal",
            Some(address) if address.is_ipv6() && cidr.family == Family::Ipv4 => "is IPv4 written as IPv6",
            Some(_) => return Ok(cidr),
        };
        Err(format!("{text} {flaw}\ndid you mean {cidr}?"))
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = match self.family {
            Family::Ipv4 => IpAddr::from(Ipv4Addr::from_bits(self.first as u32)),
            Family::Ipv6 => IpAddr::from(Ipv6Addr::from_bits(self.first)),
        };
        f.pad(&IpNet::new(address, self.prefix).map_err(|_| fmt::Error)?.to_string())
    }
}

impl TryFrom<String> for Cidr {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Cidr> for String {
    fn from(cidr: Cidr) -> Self {
        cidr.to_string()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("10.3.0.5/24", "10.3.0.0/24", false)]
    #[case("010.4.0.0/024", "10.4.0.0/24", true)]
    #[case("::ffff:10.5.0.0/120", "10.5.0.0/24", true)]
    #[case("::ffff:010.5.0.0/120", "10.5.0.0/24", true)]
    #[case("FD00:0::/64", "fd00::/64", true)]
    #[case("0fd00::/64", "fd00::/64", true)]
    #[case("::/0", "::/0", true)]
    fn reads_blocks_as_kubernetes_does(#[case] text: &str, #[case] meaning: &str, #[case] aligned: bool) {
        assert_eq!(Cidr::lenient(text), Some(Spelled { cidr: meaning.parse().unwrap(), aligned }));
    }

    #[rstest]
    #[case("10.0.0.0", "not a CIDR")]
    #[case("10.0.0.0/33", "not a CIDR")]
    #[case("10.0.0/8", "not a CIDR")]
    #[case("10.0.0.0/+8", "not a CIDR")]
    #[case("::ffff:10.0.0.0/129", "not a CIDR")]
    #[case("10.0.1.0/22", "did you mean 10.0.0.0/22?")]
    #[case("010.0.0.0/8", "octal")]
    #[case("::ffff:10.5.0.0/120", "did you mean 10.5.0.0/24?")]
    fn refuses_typed_ranges_that_are_wrong_or_ambiguous(#[case] text: &str, #[case] said: &str) {
        assert!(text.parse::<Cidr>().unwrap_err().contains(said));
    }
}
