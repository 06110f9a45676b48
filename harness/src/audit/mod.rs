//! Checks the nodes of a cluster as they stand, and what a change of range or mask would do to them.

mod checks;
mod file;
mod inventory;
mod live;
mod proposal;
#[cfg(test)]
mod tests;
mod text;
mod usage;

use serde::Serialize;

pub(crate) use self::file::read_file;
pub(crate) use self::inventory::Inventory;
pub(crate) use self::live::{Live, connect};
pub(crate) use self::proposal::Layout;
use self::usage::Usage;
use crate::cidr::Cidr;
use crate::error::Result;
use crate::report::Status;
use crate::yaml::API_VERSION;

/// What the user says about the cluster.
#[derive(Default)]
pub(crate) struct Settings {
    /// What its objects do not tell.
    pub current: Layout,
    pub proposed: Layout,
}

/// What `--output json` prints. docs/audit.md explains each field.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Audit {
    api_version: &'static str,
    kind: &'static str,
    nodes: usize,
    pools: Vec<Usage>,
    service_ranges: Vec<Cidr>,
    violations: Vec<Finding>,
    warnings: Vec<Finding>,
    /// The checks that could not be made, and why.
    not_checked: Vec<String>,
    /// Whether the cluster withheld something that a check needs.
    inconclusive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<proposal::Forecast>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
struct Finding {
    kind: Kind,
    message: String,
    nodes: Vec<String>,
    blocks: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
enum Kind {
    Overlap,
    InServiceRange,
    OutsidePools,
    InvalidBlock,
    Unserved,
    InvalidPool,
    SharesWiderBlock,
    TooSmall,
}

/// A block, and the node that holds it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Holding<'a> {
    block: Cidr,
    node: &'a str,
}

impl Finding {
    fn about(kind: Kind, holdings: &[Holding<'_>], message: String) -> Self {
        let nodes = holdings.iter().map(|holding| holding.node.into()).collect();
        Self { kind, message, nodes, blocks: holdings.iter().map(|holding| holding.block.to_string()).collect() }
    }
}

impl Audit {
    pub fn of(inventory: &Inventory, settings: &Settings) -> Result<Self> {
        let holdings = inventory.holdings();
        let mut pools = settings.current.pools("--cluster-cidr", &holdings)?;
        pools.extend(inventory.pools.values().filter_map(|stored| stored.offer.clone()));
        let mut services = settings.current.services.clone();
        services.extend(inventory.services.values().flatten());
        services.sort();
        services.dedup();

        let pools_withheld = inventory.withheld.get(&inventory::Sort::Pool).filter(|_| pools.is_empty());
        let services_withheld = inventory.withheld.get(&inventory::Sort::Services).filter(|_| services.is_empty());
        let mut not_checked = Vec::new();
        let mut violations = checks::overlaps(&holdings);
        violations.extend(checks::in_service_ranges(&holdings, &services));
        if pools.is_empty() {
            let why = pools_withheld.map_or("no pool is known", String::as_str);
            not_checked.push(format!("blocks outside the pools: {why}; give --cluster-cidr"));
        } else {
            violations.extend(checks::outside(&holdings, &pools));
        }
        if services.is_empty() {
            let why = services_withheld.map_or("none is known", String::as_str);
            not_checked.push(format!("blocks in a Service range: {why}; give --service-cluster-ip-range"));
        }
        violations.extend(checks::invalid_blocks(inventory));

        let usage = usage::measure(&pools, &holdings, &services);
        Ok(Self {
            api_version: API_VERSION,
            kind: "Audit",
            nodes: inventory.nodes.len(),
            violations,
            warnings: checks::invalid_pools(inventory).chain(checks::unserved(inventory, &pools, &usage)).collect(),
            not_checked,
            inconclusive: pools_withheld.or(services_withheld).is_some(),
            proposal: settings.proposed.forecast(&pools, &holdings, &services)?,
            pools: usage.into_iter().flatten().collect(),
            service_ranges: services,
        })
    }

    /// Under `strict`, warnings count as violations.
    pub fn status(&self, strict: bool) -> Status {
        if !self.violations.is_empty() || !self.risks().is_empty() || (strict && !self.warnings.is_empty()) {
            Status::Failed
        } else if self.inconclusive {
            Status::Undecided
        } else {
            Status::Success
        }
    }

    fn risks(&self) -> &[Finding] {
        self.proposal.as_ref().map_or(&[], |proposal| &proposal.risks)
    }
}
