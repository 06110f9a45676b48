//! Explains what is wrong with a cluster's addresses, and what a change of range or mask would do.
//!
//! Objects from files (`input`) or a cluster (`live`) are reduced to facts (`objects`) in an `inventory`. `plan`
//! resolves conflicting facts, `checks` find problems, `symptoms` ties complaints to them, and `text` and `page` show
//! both. What is known of plug-ins and their messages is data, in `plugins` and `complaints`.

mod checks;
mod complaints;
mod cures;
mod finding;
mod input;
mod inventory;
mod live;
mod objects;
mod page;
mod plan;
mod plugins;
mod pool;
mod proposal;
mod settings;
mod statement;
mod symptoms;
#[cfg(test)]
mod tests;
mod text;
mod usage;
mod words;

use serde::Serialize;

use self::finding::Finding;
pub(crate) use self::input::read_files;
pub(crate) use self::live::{Live, Watch};
pub(crate) use self::objects::Reader;
pub(crate) use self::page::{remove_page, write_page};
pub(crate) use self::plan::Plan;
pub(crate) use self::settings::{Layout, Settings};
use self::symptoms::{Symptom, Verdict};
use self::usage::{Taken, Usage};
use crate::model::cidr::Cidr;
use crate::model::error::Result;
use crate::report::Status;
use crate::spec::yaml::API_VERSION;

/// What `--output json` prints. docs/audit.md explains each field.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Audit {
    api_version: &'static str,
    kind: &'static str,
    nodes: usize,
    blocks: usize,
    /// Where the blocks in use are kept.
    stores: Vec<&'static str>,
    /// Those that have addresses of their own.
    pods: usize,
    #[serde(rename = "clusterIPs")]
    cluster_ips: usize,
    pools: Vec<Usage>,
    service_ranges: Vec<Cidr>,
    violations: Vec<Finding>,
    warnings: Vec<Finding>,
    symptoms: Vec<Symptom>,
    /// Whether the input is the config of a cluster that does not exist yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    planned: bool,
    /// The checks that could not be made, and why.
    not_checked: Vec<String>,
    /// Whether too much was skipped or is unexplained for a clean result to mean anything.
    inconclusive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    proposal: Option<proposal::Forecast>,
}

impl Audit {
    pub fn of(plan: &Plan<'_>, settings: &Settings) -> Result<Self> {
        let holdings = &plan.blocks.holdings;
        let taken = Taken::new(plan, &plan.services);
        let (mut findings, unjudged) = checks::all(plan, &taken);
        let cases = symptoms::cases::all(plan);
        findings.extend(symptoms::faults::all(plan, &taken, &cases, &findings));
        findings.sort_by_key(|finding| finding.kind);
        let symptoms = symptoms::explain(plan, &cases, &mut findings);
        let (violations, warnings) = findings.into_iter().partition(|it| it.is_violation);
        let mut gaps = checks::gaps::of(plan, settings);
        gaps.lines.extend(unjudged);
        let has_nothing =
            if plan.is_planned() { plan.pools.is_empty() } else { holdings.is_empty() && plan.pods.is_empty() };
        Ok(Self {
            api_version: API_VERSION,
            kind: "Audit",
            nodes: plan.nodes.len(),
            blocks: holdings.len(),
            stores: finding::distinct(holdings.iter().map(|it| it.store.name())),
            pods: plan.pods.len(),
            cluster_ips: plan.cluster_ips.len(),
            pools: plan.measurable_pools().flat_map(|pool| taken.measure(pool)).collect(),
            service_ranges: plan.services.iter().map(|it| it.cidr).collect(),
            violations,
            warnings,
            not_checked: gaps.lines,
            inconclusive: gaps.is_essential || has_nothing || symptoms.iter().any(Symptom::leaves_doubt),
            symptoms,
            planned: plan.is_planned(),
            proposal: proposal::forecast(plan, &settings.proposed)?,
        })
    }

    /// Under `strict`, warnings and unexplained symptoms count as violations.
    pub fn status(&self, strict: bool) -> Status {
        if !self.violations.is_empty()
            || !self.risks().is_empty()
            || (strict && self.warnings.len() + self.unexplained() > 0)
        {
            Status::Failed
        } else if self.inconclusive {
            Status::Undecided
        } else {
            Status::Success
        }
    }

    fn unexplained(&self) -> usize {
        self.symptoms.iter().filter(|it| it.verdict == Verdict::Unexplained).count()
    }

    fn findings(&self) -> impl Iterator<Item = &Finding> {
        self.violations.iter().chain(&self.warnings)
    }

    fn risks(&self) -> &[Finding] {
        self.proposal.as_ref().map_or(&[], |proposal| &proposal.risks)
    }
}
