//! The fields that the controller uses from a ClusterCIDR, a ServiceCIDR and the Lease.

use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use serde_json::Value;

use super::{CLOSED_ANNOTATION, RESERVED_ANNOTATION};
use crate::allocator::{Intent, InvalidPool, Uid, Version, parse_cidr_or_address};
use crate::crd::{ClusterCidrSpec, ClusterCidrStatus, FINALIZER};

#[derive(Clone, Debug)]
pub(crate) struct PoolView {
    pub(crate) uid: Uid,
    pub(crate) name: Arc<str>,
    pub(crate) version: Version,
    pub(crate) finalizers: Vec<String>,
    pub(crate) terminating: bool,
    /// The raw values of the two annotations.
    pub(crate) closed: String,
    pub(crate) reserved: String,
    pub(crate) spec: Result<ClusterCidrSpec, InvalidPool>,
    pub(crate) status: ClusterCidrStatus,
}

impl PoolView {
    pub(crate) fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == FINALIZER)
    }

    /// An invalid annotation also closes the pool, as the safe default.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed_value() != Some(false) || self.annotation_problem().is_some()
    }

    /// The valid entries of the annotation.
    pub(crate) fn reserved_ranges(&self) -> Vec<IpNet> {
        self.reserved_items().filter_map(parse_cidr_or_address).collect()
    }

    pub(crate) fn annotation_problem(&self) -> Option<String> {
        if self.closed_value().is_none() {
            return Some(format!("{CLOSED_ANNOTATION} is {:?}; write \"true\" or \"false\"", self.closed));
        }
        let item = self.reserved_items().find(|item| parse_cidr_or_address(item).is_none())?;
        Some(format!("{RESERVED_ANNOTATION} has {item:?}; write CIDRs or addresses, separated by commas"))
    }

    fn closed_value(&self) -> Option<bool> {
        match self.closed.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" => Some(true),
            "false" | "no" | "" => Some(false),
            _ => None,
        }
    }

    fn reserved_items(&self) -> impl Iterator<Item = &str> {
        self.reserved.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ServiceCidrView {
    pub(crate) uid: Uid,
    pub(crate) version: Version,
    /// Whether it mirrors the API server's flag, and so has the cluster's primary family first.
    pub(crate) is_default: bool,
    pub(crate) ranges: Vec<IpNet>,
}

/// Anyone can edit a Lease, so fields are trusted only if `managedFields` shows that a controller wrote them.
#[derive(Clone, Debug, Default)]
pub(crate) struct LeaseView {
    pub(crate) uid: Uid,
    pub(crate) version: Version,
    pub(crate) holder: Option<Arc<str>>,
    /// `renewTime`, if a controller wrote it and the holder. Never compared with the local clock.
    pub(crate) trusted_renewal: Option<jiff::Timestamp>,
    /// `None` unless a controller wrote it.
    pub(crate) duration: Option<Duration>,
    /// Whether a controller released this Lease, and nobody has acquired it since.
    pub(crate) is_released: bool,
    /// Every write of blocks that can still land. `None` unless a controller wrote that in the Lease's present term.
    pub(crate) intents: Option<Vec<Intent>>,
    /// The full object, so that updates preserve other clients' fields.
    pub(crate) stored: Value,
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("", "", false, "")]
    #[case(" True\n", "", true, "")]
    #[case("FALSE", "10.0.4.9/24,\r\n  10.0.9.7 , FD00::1,", false, "10.0.4.0/24 10.0.9.7/32 fd00::1/128")]
    #[case::a_typo_closes_it("ture", "", true, "")]
    #[case::so_does_a_bad_range("", "10.0.4.0/24,10.0.5.0-10.0.6.0", true, "10.0.4.0/24")]
    fn annotations_are_read_as_people_type_them(
        #[case] closed: &str,
        #[case] reserved: &str,
        #[case] is_closed: bool,
        #[case] ranges: &str,
    ) {
        let pool =
            PoolView { closed: closed.into(), reserved: reserved.into(), ..PoolView::example("p", "10.0.0.0/16") };
        assert_eq!(pool.is_closed(), is_closed);
        assert_eq!(Vec::from_iter(pool.reserved_ranges().iter().map(IpNet::to_string)).join(" "), ranges);
    }

    impl PoolView {
        /// A pool of /24s, whose UID is its name.
        pub(crate) fn example(name: &str, range: &str) -> Self {
            Self {
                uid: name.into(),
                name: name.into(),
                version: 0,
                finalizers: Vec::new(),
                terminating: false,
                closed: String::new(),
                reserved: String::new(),
                spec: Ok(ClusterCidrSpec { per_node_host_bits: 8, ipv4: range.into(), ..ClusterCidrSpec::default() }),
                status: ClusterCidrStatus::default(),
            }
        }
    }
}
