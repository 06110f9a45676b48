//! Scenario files: what they say, and whether it makes sense.

pub(crate) mod fitting;
mod names;
mod needs;
mod node_names;
mod read;
pub(crate) mod steps;
pub(crate) mod suite;
mod table;
#[cfg(test)]
mod tests;
mod validate;
mod widening;

use std::collections::BTreeSet;
use std::path::Path;

pub(crate) use names::{check_finalizer, check_kind, check_label, check_name};
pub(crate) use needs::{CLUSTER_CIDR, Need, Needs, OWN_FINALIZER};
pub(crate) use node_names::{NodeNames, glob};
pub(crate) use read::{ScenarioFile, read_document, read_source, read_step};
pub(crate) use table::check_expansion;
pub(crate) use validate::{CAME_WHILE_DOWN, Checked, Validator, check_replica_count, one_a_family};

use self::steps::{PoolStep, Step, StepFamily, Sweep, SweepStep};
use crate::model::catalogue::{CATALOGUE, Judged};
use crate::model::cidr::{Cidr, Family};
use crate::model::error::{Error, Result};
use crate::model::history::Header;
use crate::model::pool::Pool;
use crate::spec::yaml::{Source, did_you_mean};

/// A valid scenario. A file with a `table` gives one for each row.
#[derive(Clone, Debug)]
pub struct Scenario {
    pub(crate) name: String,
    pub(crate) description: Option<String>,
    pub(crate) profile: Option<String>,
    pub(crate) verifies: Vec<String>,
    pub(crate) sources: Vec<String>,
    pub(crate) pools: Vec<Pool>,
    pub(crate) service_ranges: Vec<Cidr>,
    pub(crate) replicas: Option<usize>,
    pub(crate) steps: Vec<WrittenStep>,
    pub(crate) needs: BTreeSet<Need>,
    pub(crate) digest: String,
    /// What messages call its file.
    pub(crate) file: String,
}

/// A step, and how its author put it.
#[derive(Clone, Debug)]
pub(crate) struct WrittenStep {
    pub step: Step,
    pub text: String,
    /// The same, for another file.
    pub yaml: String,
}

impl Scenario {
    /// The whole built-in suite.
    pub fn suite() -> &'static [Scenario] {
        suite::built_in()
    }

    /// The built-in scenario with this name, or all the rows of its table.
    pub fn built_in(name: &str) -> Result<Vec<Scenario>> {
        let found: Vec<_> =
            Self::suite().iter().filter(|each| each.name == name || each.file_name() == name).cloned().collect();
        if found.is_empty() {
            let help = did_you_mean(name, Self::suite().iter().map(Self::file_name));
            return Err(Error::usage(format!("there is no built-in scenario `{name}`")).help(help));
        }
        Ok(found)
    }

    /// The scenarios in a file, or in all the files under a folder.
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Scenario>> {
        suite::load(&[path.as_ref().to_owned()])
    }

    /// The scenarios in YAML text.
    pub fn parse(yaml: &str) -> Result<Vec<Scenario>> {
        read_source(&Source::new("<scenario>", yaml))
    }

    /// The one scenario of a generated file, which has no table.
    pub(crate) fn generated(yaml: &str) -> Result<Scenario> {
        Ok(Self::parse(yaml)?.swap_remove(0))
    }

    /// Its name, followed by `/ROW` if it comes from a table.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The profile that it belongs to.
    pub fn profile(&self) -> Option<&str> {
        self.profile.as_deref()
    }

    /// The IDs of the requirements that it verifies.
    pub fn verifies(&self) -> &[String] {
        &self.verifies
    }

    /// Whether it verifies only SHOULD requirements.
    pub fn is_extended(&self) -> bool {
        CATALOGUE.are_all_optional(&self.verifies)
    }

    /// One with no pools and no steps, for a session to fill.
    pub(crate) fn blank(name: &str) -> Self {
        Self {
            name: name.into(),
            description: None,
            profile: None,
            verifies: Vec::new(),
            sources: Vec::new(),
            pools: Vec::new(),
            service_ranges: Vec::new(),
            replicas: None,
            steps: Vec::new(),
            // What its steps will ask is unknown, so it must not pass for a plain scenario.
            needs: BTreeSet::from([Need::Proxy]),
            digest: String::new(),
            file: name.into(),
        }
    }

    pub(crate) fn header(&self, target: &str) -> Header {
        let (scenario, profile, verifies) = (self.name.clone(), self.profile.clone(), self.verifies.clone());
        Header { scenario, profile, verifies, target: target.into(), ..Header::default() }
    }

    /// Its name without the row.
    pub(crate) fn file_name(&self) -> &str {
        without_row(&self.name)
    }

    pub(crate) fn judges(&self) -> Judged {
        self.profile().and_then(|name| CATALOGUE.profile(name)).map_or(Judged::Target, |profile| profile.judges)
    }

    /// Whether it asks so little that a target which serves no node in it would serve none in any.
    pub(crate) fn is_plain(&self) -> bool {
        !self.is_extended() && self.needs.iter().all(|need| matches!(need, Need::Family(_) | Need::PresetBlocks))
    }

    /// Every pool that it has at some time.
    pub(crate) fn all_pools(&self) -> impl Iterator<Item = &Pool> + Clone {
        self.pools.iter().chain(self.steps.iter().flat_map(|written| match &written.step {
            Step::Pools(PoolStep::SetPools(pools) | PoolStep::TryPools(pools) | PoolStep::AddPools(pools)) => {
                &pools[..]
            }
            _ => &[],
        }))
    }

    /// Its `sweep` step and the index of that, if it is a story for the sweep.
    pub(crate) fn sweep(&self) -> Option<(usize, &Sweep)> {
        self.steps.iter().enumerate().find_map(|(index, written)| match &written.step {
            Step::Sweep(SweepStep::Sweep(sweep)) => Some((index, sweep)),
            _ => None,
        })
    }

    pub(crate) fn has_real_nodes(&self) -> bool {
        self.needs.contains(&Need::RealNodes)
    }

    pub(crate) fn families(&self) -> impl Iterator<Item = Family> {
        self.needs.iter().filter_map(|need| if let Need::Family(family) = need { Some(*family) } else { None })
    }

    /// Whether the target is started before the first step.
    pub(crate) fn starts_target(&self) -> bool {
        self.judges() == Judged::Target && Step::find_target_running(self.steps.iter().map(|written| &written.step))
    }
}

/// Whether a glob stands for the scenario of this name, or for all the rows of its table.
pub(crate) fn is_named(glob: &globset::GlobMatcher, name: &str) -> bool {
    glob.is_match(name) || glob.is_match(without_row(name))
}

pub(crate) fn without_row(name: &str) -> &str {
    name.split_once('/').map_or(name, |(table, _)| table)
}
