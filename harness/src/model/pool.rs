//! A pool in neutral terms, whatever a target makes of it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::cidr::{Cidr, Family};
use crate::model::selector::{Labels, Term};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "PoolFields", rename_all = "camelCase")]
pub(crate) struct Pool {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv4: Option<Cidr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv6: Option<Cidr>,
    pub host_bits: u8,
    /// Set only where it differs from `host_bits`.
    #[serde(rename = "hostBitsIPv6", skip_serializing_if = "Option::is_none")]
    pub host_bits_ipv6: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Vec<Term>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub via_flags: bool,
}

/// Ranges to cut blocks from.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PoolFields {
    name: String,
    ipv4: Option<Cidr>,
    ipv6: Option<Cidr>,
    /// A range of either family, in place of `ipv4` and `ipv6`.
    range: Option<Cidr>,
    /// The size of a block: 8 is a /24 in IPv4 and a /120 in IPv6.
    host_bits: u8,
    /// Another size for the IPv6 block of a dual-stack pool.
    #[serde(rename = "hostBitsIPv6")]
    host_bits_ipv6: Option<u8>,
    /// Serve only nodes with all these labels.
    labels: Option<Labels>,
    /// Node selector terms, in place of `labels`.
    selector: Option<Vec<Term>>,
    /// Finalizers to create the pool's object with. `target` stands for the target's own.
    #[serde(default)]
    finalizers: Vec<String>,
    /// Give the pool to a ClusterCIDR controller as flags, not as an object.
    #[serde(default)]
    via_flags: bool,
}

impl TryFrom<PoolFields> for Pool {
    /// What is wrong, and on a second line the cure.
    type Error = String;

    fn try_from(fields: PoolFields) -> Result<Self, String> {
        let PoolFields { name, host_bits, .. } = fields;
        let (ipv4, ipv6) = match (fields.range, fields.ipv4, fields.ipv6) {
            (None, None, None) => return Err(format!("pool `{name}` has no range\ngive it `ipv4`, `ipv6` or both")),
            (None, ipv4, ipv6) => (ipv4, ipv6),
            (Some(range), None, None) if range.family() == Family::Ipv4 => (Some(range), None),
            (Some(range), None, None) => (None, Some(range)),
            _ => return Err(format!("pool `{name}` has `range` beside `ipv4` or `ipv6`\nuse one or the other")),
        };
        if fields.labels.is_some() && fields.selector.is_some() {
            return Err(format!("pool `{name}` has both `labels` and `selector`\nuse one or the other"));
        }
        if fields.host_bits_ipv6.is_some() && (ipv4.is_none() || ipv6.is_none()) {
            return Err(format!("pool `{name}` has `hostBitsIPv6` but is not dual-stack\nuse `hostBits` alone"));
        }
        let pool = Self {
            name,
            ipv4,
            ipv6,
            host_bits,
            host_bits_ipv6: fields.host_bits_ipv6.filter(|&bits| bits != host_bits),
            selector: fields.selector.or(fields.labels.map(|labels| vec![Term::requiring(&labels)])),
            finalizers: fields.finalizers,
            via_flags: fields.via_flags,
        };
        pool.flaw().map_or(Ok(pool), Err)
    }
}

impl Pool {
    pub fn ranges(&self) -> impl Iterator<Item = Cidr> + use<> {
        self.ipv4.into_iter().chain(self.ipv6)
    }

    pub fn host_bits_in(&self, family: Family) -> u8 {
        self.host_bits_ipv6.filter(|_| family == Family::Ipv6).unwrap_or(self.host_bits)
    }

    /// How many nodes it serves.
    pub fn capacity(&self) -> u128 {
        let blocks = |range: Cidr| 1_u128.checked_shl((range.host_bits() - self.host_bits_in(range.family())).into());
        self.ranges().filter_map(blocks).min().unwrap_or(u128::MAX)
    }

    /// Whether `block` is one of the blocks that this pool is cut into.
    pub fn yields(&self, block: Cidr) -> bool {
        block.host_bits() == self.host_bits_in(block.family()) && self.ranges().any(|range| range.contains(block))
    }

    /// Whether `blocks` are exactly one block from each of this pool's ranges.
    pub fn yields_exactly(&self, blocks: &[Cidr]) -> bool {
        let served = |range: Cidr| blocks.iter().any(|&block| range.contains(block) && self.yields(block));
        blocks.len() == self.ranges().count() && self.ranges().all(served)
    }

    pub fn selects(&self, node: &str, labels: &Labels) -> bool {
        self.selector.as_ref().is_none_or(|terms| terms.is_empty() || terms.iter().any(|t| t.matches(node, labels)))
    }

    /// What is wrong with it, and on a second line the cure.
    pub fn flaw(&self) -> Option<String> {
        for (field, family, range) in [("ipv4", Family::Ipv4, self.ipv4), ("ipv6", Family::Ipv6, self.ipv6)] {
            let Some(range) = range else { continue };
            let (bits, most) = (self.host_bits_in(family), range.host_bits());
            if range.family() != family {
                return Some(format!(
                    "`{field}` holds the {} range {range}\nmove it to the other field",
                    range.family()
                ));
            }
            if bits > most {
                return Some(format!(
                    "a block with {bits} host bits is larger than the pool {range}\n\
                     use at most {most} host bits (they are not the prefix length), or a wider range"
                ));
            }
        }
        self.selector.iter().flatten().find_map(Term::flaw)
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cut = |range: Cidr| format!("{range} in /{}s", range.family().bits() - self.host_bits_in(range.family()));
        write!(f, "{} ({})", self.name, self.ranges().map(cut).collect::<Vec<_>>().join(", "))
    }
}
