//! The fields of a target file. docs/targets.md explains each.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::blocks::Blocks;
use super::package::{Chart, LocalImage};
use super::pools::{BlockSizes, PoolCommand};
use crate::model::cidr::Family;
use crate::model::duration::Period;
use crate::model::history::BlockUse;
use crate::spec::yaml::API_VERSION;

pub(crate) const DEFAULT_PATIENCE: Duration = Duration::from_secs(60);

/// A target of ipamcheck: an allocator, and how to give it pools.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct TargetFile {
    #[serde(rename = "apiVersion")]
    #[schemars(extend("const" = API_VERSION))]
    _api_version: String,
    #[serde(rename = "kind")]
    #[schemars(extend("const" = "Target"))]
    _kind: String,
    pub name: String,
    pub description: Option<String>,
    /// What it needs of this machine, for `list targets`.
    pub requires: Option<String>,
    /// The version of the allocator that this file was run with.
    pub tested_with: Option<String>,
    /// The profiles that it claims.
    pub profiles: Vec<String>,
    /// The address families that it claims.
    #[serde(default = "ipv4_only")]
    pub families: Vec<Family>,
    #[serde(default)]
    pub features: Vec<Feature>,
    /// The prefix lengths that its blocks can have. Scenarios with others do not count.
    #[serde(default)]
    pub block_sizes: BlockSizes,
    /// Names for templates, with defaults that `--set` overrides. One that is `null` must be set.
    #[serde(default)]
    pub variables: BTreeMap<String, Option<String>>,
    /// A container image to run in place of a program of this machine.
    pub image: Option<String>,
    /// The program and its arguments, as templates. It replaces an image's entry point.
    #[serde(default)]
    pub command: Vec<String>,
    /// More arguments, for `command` or for an image's entry point.
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// Config files, from name to template, written to `{{ dir }}`.
    #[serde(default)]
    pub files: BTreeMap<String, String>,
    /// Names for more free ports of each replica, as `{{ ports.NAME }}`.
    #[serde(default)]
    pub ports: Vec<String>,
    /// A program to run for each `node`, as templates.
    #[serde(default)]
    pub node_command: Vec<String>,
    /// A template of what `nodeCommand` reads from standard input.
    pub node_stdin: Option<String>,
    /// Exit codes of `nodeCommand` that mean "no room yet". It is then run again, as a kubelet does with a CNI plug-in.
    #[serde(default)]
    pub node_retry_codes: Vec<i32>,
    /// Whether each replica and agent gets a `/run` of its own.
    #[serde(default)]
    pub private_run: bool,
    /// Regular expressions. A log line that matches one fails the scenario, as a report of a data race does.
    #[serde(default)]
    pub fail_on_log: Vec<String>,
    /// Programs that start before it and last for the scenario, such as a fake of its cloud.
    #[serde(default)]
    pub companions: Vec<Companion>,
    /// A Helm chart that installs it in a kind cluster.
    pub chart: Option<Chart>,
    /// Files that install it in a kind cluster, as templates.
    #[serde(default)]
    pub manifests: Vec<String>,
    /// Images to put on the nodes, for the chart or the manifests.
    #[serde(default)]
    pub local_images: Vec<LocalImage>,
    /// For the existing back end, in place of a `command`: the pools that its cluster has.
    #[serde(default)]
    pub pools: Vec<crate::model::pool::Pool>,
    /// What to install first.
    #[serde(default)]
    pub objects: Vec<Install>,
    /// A template of the object that stands for one `pool`.
    pub pool_object: Option<Value>,
    /// Whether a dual-stack pool takes two objects, NAME-ipv4 and NAME-ipv6.
    #[serde(default)]
    pub pool_for_each_range: bool,
    pub pool_command: Option<PoolCommand>,
    /// The finalizer that the target puts on pool objects.
    pub pool_finalizer: Option<String>,
    /// `NAMESPACE/NAME` of an account in `objects` to run as.
    pub service_account: Option<String>,
    /// Merged into every Node that a scenario creates.
    pub node: Option<Value>,
    /// Templates of objects that are made with each `node` and removed with it, as its agent would.
    #[serde(default)]
    pub node_objects: Vec<Value>,
    /// Whether objects must go when their owners do.
    #[serde(default)]
    pub garbage_collector: bool,
    /// Where a node's blocks are, if not in `spec.podCIDRs`.
    #[serde(default)]
    pub blocks: Blocks,
    /// Copies to run in scenarios that do not say.
    pub replicas: Option<usize>,
    /// How long it may take to list nodes, and to serve its first node of the run. Default: 20s.
    startup: Option<Period>,
    /// How it says that its allocator is at work.
    pub ready: Option<ReadySign>,
    /// How long any other expectation waits. Default: 60s.
    patience: Option<Period>,
    /// The least time without a block before a node counts as unserved. Default: 1s, and never under 250ms.
    quiet: Option<Period>,
    /// The only Kubernetes version that it works with.
    pub kubernetes: Option<String>,
    #[serde(default)]
    pub api_server_args: Vec<String>,
    /// Kubernetes programs to fetch and put first on its `PATH`.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Whether it is to serve the nodes that it runs on, with Kubernetes' own controllers making its pods.
    #[serde(skip)]
    pub is_on_real_nodes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Feature {
    /// Uses several pools at once.
    MultiplePools,
    /// Keeps a pool to the nodes that its selector matches.
    Selectors,
    /// Gives IPv4 and IPv6 blocks different numbers of host bits.
    SplitHostBits,
    /// Can be told of Service ranges to keep out of.
    ServiceRanges,
    /// Watches ServiceCIDR objects.
    #[serde(rename = "serviceCIDRs")]
    ServiceCidrs,
    /// May take back a block from a node that still exists.
    ReturnsSpareBlocks,
    /// Makes a ClusterCIDR from flags.
    FlagPool,
    /// Runs as several copies.
    Replicas,
    /// Gives a node its blocks one by one, and may give it several of a family.
    SeveralBlocks,
    /// Keeps the first block of each range for itself.
    KeepsFirstBlock,
    /// Keeps the last block of each range for itself.
    KeepsLastBlock,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum ReadySign {
    /// A line of a replica's log contains this text.
    Log(String),
    /// A replica answers 2xx at this path of its `port`.
    Path(String),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Companion {
    pub name: String,
    /// The program and its arguments, as templates.
    pub command: Vec<String>,
    /// Names for free ports, as `{{ ports.NAME }}` here and in the target. The target starts once all are listened on.
    #[serde(default)]
    pub ports: Vec<String>,
}

/// Either `object`, or `file` with an optional `except`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Install {
    pub object: Option<Value>,
    /// A manifest, or a folder of them.
    pub file: Option<String>,
    /// Kinds in the file to leave out.
    #[serde(default)]
    pub except: Vec<String>,
}

fn ipv4_only() -> Vec<Family> {
    vec![Family::Ipv4]
}

impl TargetFile {
    pub fn startup(&self) -> Duration {
        self.startup.map_or(Duration::from_secs(if self.runs_in_cluster() { 300 } else { 20 }), |period| period.0)
    }

    pub fn patience(&self) -> Duration {
        self.patience.map_or(DEFAULT_PATIENCE, |period| period.0)
    }

    pub fn quiet(&self) -> Duration {
        // Without the proxy, nothing shows when the target has been told of a change.
        let least = Duration::from_millis(if self.is_on_real_nodes || self.is_running() { 2000 } else { 250 });
        self.quiet.map_or(Duration::from_secs(1), |period| period.0).max(least)
    }

    /// Whether it came with its cluster, and is not ours to start.
    pub fn is_running(&self) -> bool {
        !self.pools.is_empty()
    }

    pub fn has_package(&self) -> bool {
        self.chart.is_some() || !self.manifests.is_empty()
    }

    pub fn can_run_outside(&self) -> bool {
        !self.command.is_empty() || self.image.is_some() || !self.node_command.is_empty()
    }

    /// Whether it runs on each node and nowhere else.
    pub fn has_only_agents(&self) -> bool {
        self.command.is_empty() && self.image.is_none() && !self.node_command.is_empty()
    }

    /// Those of each replica, then those of its companions.
    pub fn port_names(&self) -> impl Iterator<Item = &String> {
        self.ports.iter().chain(self.companions.iter().flat_map(|companion| &companion.ports))
    }

    /// The flags for its variables that have no default, each after a space.
    pub fn settings_to_give(&self) -> String {
        self.variables
            .iter()
            .filter(|(_, default)| default.is_none())
            .map(|(name, _)| format!(" --set {name}=PATH"))
            .collect()
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn block_use(&self) -> BlockUse {
        let features = [Feature::SeveralBlocks, Feature::KeepsFirstBlock, Feature::KeepsLastBlock];
        let [several_blocks, keeps_first, keeps_last] = features.map(|it| self.has(it));
        BlockUse { several_blocks, keeps_first, keeps_last }
    }

    /// The part of that which takes room in a pool. A one-shot agent stands for one pod, which needs one block.
    pub fn usual_block_use(&self) -> BlockUse {
        let all = self.block_use();
        BlockUse { several_blocks: all.several_blocks && self.node_retry_codes.is_empty(), ..all }
    }

    /// Whether it is installed in the cluster.
    pub fn runs_in_cluster(&self) -> bool {
        self.has_package() && !self.can_run_outside()
    }

    /// The same, without what serves only its command or image.
    pub(super) fn package_only(&self) -> Self {
        let (command, tools, node_command, node_objects, companions) = Default::default();
        let bare = Self { command, tools, node_command, node_objects, companions, ..self.clone() };
        Self { image: None, service_account: None, startup: None, pool_command: None, ..bare }
    }

    /// The namespace and name in `serviceAccount`.
    pub fn account(&self) -> Option<(&str, &str)> {
        self.service_account.as_deref()?.split_once('/')
    }
}
