//! Reading CIDRs the way Kubernetes does.

use std::net::IpAddr;

use ipnet::IpNet;

/// The prefix length of `::ffff:0:0/96`, the range of IPv4-mapped addresses.
const MAPPED_PREFIX_LEN: u8 = 96;

/// Reads every spelling that the API server stores: host bits set, leading zeros (which are decimal), upper case and
/// IPv4-mapped.
pub(crate) fn parse_cidr(text: &str) -> Option<IpNet> {
    let (address, prefix_len) = text.split_once('/')?;
    if !prefix_len.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let prefix_len: u8 = prefix_len.parse().ok()?;
    let address: IpAddr = address.parse().or_else(|_| without_leading_zeros(address).parse()).ok()?;
    let net = match address.to_canonical() {
        unmapped @ IpAddr::V4(_) if address.is_ipv6() && prefix_len >= MAPPED_PREFIX_LEN => {
            IpNet::new(unmapped, prefix_len - MAPPED_PREFIX_LEN)
        }
        _ => IpNet::new(address, prefix_len),
    };
    Some(net.ok()?.trunc())
}

/// Reads a bare address as a /32 or /128.
pub(crate) fn parse_cidr_or_address(text: &str) -> Option<IpNet> {
    parse_cidr(text).or_else(|| parse_cidr(&format!("{text}/{}", if text.contains(':') { 128 } else { 32 })))
}

fn without_leading_zeros(address: &str) -> String {
    let groups = address.split_inclusive([':', '.']).map(|mut group| {
        while let [b'0', next, ..] = group.as_bytes()
            && next.is_ascii_hexdigit()
        {
            group = &group[1..];
        }
        group
    });
    groups.collect()
}

/// Whether two CIDRs share an address.
pub(crate) fn overlap(a: IpNet, b: IpNet) -> bool {
    a.contains(&b) || b.contains(&a)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("10.3.0.0/24", "10.3.0.0/24")]
    #[case("10.3.0.5/24", "10.3.0.0/24")]
    #[case("010.004.000.0/024", "10.4.0.0/24")]
    #[case("::ffff:10.5.0.0/120", "10.5.0.0/24")]
    #[case("::FFFF:010.5.0.0/120", "10.5.0.0/24")]
    #[case("::ffff:a05:0/120", "10.5.0.0/24")]
    #[case("::ffff:10.5.0.0/64", "::/64")]
    #[case("FD00:0::/64", "fd00::/64")]
    #[case("0fd00:00001::1/64", "fd00:1::/64")]
    fn reads_every_stored_spelling(#[case] text: &str, #[case] canonical: &str) {
        assert_eq!(parse_cidr(text).unwrap().to_string(), canonical);
    }

    #[rstest]
    fn rejects_invalid_cidrs(
        #[values("", "10.0.0.0", "10.0.0.0/", "10.0.0.0/33", "10.0.0.0/+8", "10.0.0/8", "::/129", "é/8")] text: &str,
    ) {
        assert_eq!(parse_cidr(text), None);
    }
}
