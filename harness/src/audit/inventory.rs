//! The little that an audit needs to know of nodes, ClusterCIDRs and ServiceCIDRs.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Holding;
use crate::cidr::Cidr;
use crate::pool::Pool;
use crate::selector::{Labels, Term};
use crate::yaml::Keep;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    Node,
    Pool,
    Services,
}

impl Sort {
    pub const ALL: [Self; 3] = [Self::Node, Self::Pool, Self::Services];

    pub fn kind(self) -> &'static str {
        match self {
            Self::Node => "Node",
            Self::Pool => "ClusterCIDR",
            Self::Services => "ServiceCIDR",
        }
    }
}

/// The parts of a file that an [`Object`] is read from.
pub(super) const WANTED: Keep = Keep::Objects(&[
    ("apiVersion", Keep::All),
    ("kind", Keep::All),
    (
        "metadata",
        Keep::Fields(&[
            ("name", Keep::All),
            ("labels", Keep::All),
            ("deletionTimestamp", Keep::All),
            ("continue", Keep::All),
        ]),
    ),
    ("spec", Keep::All),
]);

/// An object of any of the three sorts.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Object {
    pub metadata: Metadata,
    spec: Spec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Metadata {
    pub name: String,
    pub resource_version: Option<String>,
    labels: Labels,
    deletion_timestamp: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(rename = "podCIDR")]
    pod_cidr: Option<String>,
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<String>,

    ipv4: Option<String>,
    ipv6: Option<String>,
    per_node_host_bits: Option<i64>,
    #[serde(rename = "perNodeHostBitsIPv6")]
    per_node_host_bits_ipv6: Option<i64>,
    /// Read later, since a lax CRD stores selectors that make no sense.
    node_selector: Option<serde_json::Value>,

    cidrs: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Inventory {
    pub(super) nodes: BTreeMap<String, Node>,
    pub(super) pools: BTreeMap<String, StoredPool>,
    pub(super) services: BTreeMap<String, Vec<Cidr>>,
    /// Why the cluster would not list a sort.
    pub(super) withheld: BTreeMap<Sort, String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Node {
    pub blocks: Vec<Cidr>,
    /// Blocks that are no CIDRs.
    pub garbled: Vec<String>,
    /// Its labels, if it waits for a block. Those of other nodes decide nothing, and would take most of the memory.
    pub waiting: Option<Labels>,
}

#[derive(Clone, PartialEq)]
pub(super) struct StoredPool {
    /// Nothing if its ranges cannot be made out.
    pub offer: Option<Offer>,
    pub flaw: Option<String>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Offer {
    pub pool: Pool,
    /// It serves no more nodes: it is being deleted, or has a flaw.
    pub closed: bool,
}

/// What came of putting an object in the inventory.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Put {
    New,
    Same,
    Changed,
}

impl Inventory {
    pub(super) fn put(&mut self, sort: Sort, object: Object) -> Result<Put, String> {
        fn put<T: Clone + PartialEq>(all: &mut BTreeMap<String, T>, name: String, value: T) -> Put {
            all.insert(name, value.clone()).map_or(Put::New, |old| if old == value { Put::Same } else { Put::Changed })
        }
        let name = object.metadata.name.clone();
        Ok(match sort {
            Sort::Node => put(&mut self.nodes, name, object.into_node()),
            Sort::Pool => put(&mut self.pools, name, object.into_pool()),
            Sort::Services => {
                let ranges = object.spec.cidrs.iter().map(|text| range(text)).collect::<Result<_, _>>()?;
                put(&mut self.services, name, ranges)
            }
        })
    }

    pub(super) fn remove(&mut self, sort: Sort, name: &str) {
        match sort {
            Sort::Node => drop(self.nodes.remove(name)),
            Sort::Pool => drop(self.pools.remove(name)),
            Sort::Services => drop(self.services.remove(name)),
        }
    }

    /// Takes all that is known of one sort from another inventory.
    pub(super) fn replace(&mut self, sort: Sort, mut listed: Self) {
        match sort {
            Sort::Node => self.nodes = listed.nodes,
            Sort::Pool => self.pools = listed.pools,
            Sort::Services => self.services = listed.services,
        }
        self.withheld.remove(&sort);
        self.withheld.append(&mut listed.withheld);
    }

    /// Sorted, so that each block comes just before those inside it.
    pub(super) fn holdings(&self) -> Vec<Holding<'_>> {
        let all = self.nodes.iter().flat_map(|(node, it)| it.blocks.iter().map(move |&block| Holding { block, node }));
        let mut holdings: Vec<_> = all.collect();
        holdings.sort_unstable();
        holdings
    }
}

impl Object {
    /// The API server leaves `kind` out of a list's items.
    pub fn likely_sort(&self) -> Sort {
        match &self.spec {
            Spec { per_node_host_bits: Some(_), .. } => Sort::Pool,
            Spec { cidrs, .. } if !cidrs.is_empty() => Sort::Services,
            _ => Sort::Node,
        }
    }

    fn into_node(self) -> Node {
        let (mut blocks, mut garbled) = (Vec::new(), Vec::new());
        for text in self.spec.pod_cidrs.into_iter().chain(self.spec.pod_cidr).filter(|text| !text.is_empty()) {
            match range(&text) {
                Ok(block) if !blocks.contains(&block) => blocks.push(block),
                Err(_) if !garbled.contains(&text) => garbled.push(text),
                _ => {}
            }
        }
        let waits = blocks.is_empty() && garbled.is_empty() && self.metadata.deletion_timestamp.is_none();
        Node { blocks, garbled, waiting: waits.then_some(self.metadata.labels) }
    }

    fn into_pool(self) -> StoredPool {
        let mut pool = match self.spec.ranges_and_sizes(self.metadata.name) {
            Ok(pool) => pool,
            Err(flaw) => return StoredPool { offer: None, flaw: Some(flaw) },
        };
        let terms =
            self.spec.node_selector.map_or(Ok(None), |it| Option::<Vec<Term>>::deserialize(&it["nodeSelectorTerms"]));
        let flaw = terms.as_ref().err().map(|error| format!("its selector is wrong: {error}"));
        pool.selector = terms.ok().flatten();
        let flaw = flaw.or_else(|| pool.flaw());
        let closed = flaw.is_some() || self.metadata.deletion_timestamp.is_some();
        StoredPool { offer: Some(Offer { pool, closed }), flaw }
    }
}

impl Spec {
    fn ranges_and_sizes(&self, name: String) -> Result<Pool, String> {
        let optional = |text: &Option<String>| text.as_deref().filter(|text| !text.is_empty()).map(range).transpose();
        let size = |bits: i64| u8::try_from(bits).map_err(|_| format!("{bits} is no number of host bits"));
        let pool = Pool {
            name,
            ipv4: optional(&self.ipv4)?,
            ipv6: optional(&self.ipv6)?,
            host_bits: size(self.per_node_host_bits.ok_or("it has no perNodeHostBits")?)?,
            host_bits_ipv6: self.per_node_host_bits_ipv6.map(size).transpose()?,
            selector: None,
            finalizers: Vec::new(),
            via_flags: false,
        };
        if pool.ranges().next().is_none() {
            return Err("it has no range".into());
        }
        pool.flaw().map_or(Ok(pool), Err)
    }
}

/// Stored ranges mean what they mean to Kubernetes, however they are spelled.
fn range(text: &str) -> Result<Cidr, String> {
    Cidr::lenient(text.trim()).map(|spelled| spelled.cidr).ok_or_else(|| format!("{text:?} is not a CIDR"))
}
