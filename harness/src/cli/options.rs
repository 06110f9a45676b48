//! The flags of every command that runs a target.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use clap::Args;

use super::CONTROLLER_SUBCOMMAND;
use super::signals::interrupt_on_signal;
use crate::cluster::{Backend, ClusterSpec, KindOptions};
use crate::host::binaries::{Notify, Sources};
use crate::model::duration::Period;
use crate::model::error::{Context, Result};
use crate::runner::RunConfig;
use crate::spec::target::{Target, is_secret};

const REFERENCE: &str = "reference";

#[derive(Args, Clone)]
pub(super) struct TargetOptions {
    /// A built-in target (see `ipamcheck list targets`), or a target file
    #[arg(long, value_name = "NAME|FILE", default_value = REFERENCE)]
    pub target: String,
    /// Set a variable of the target file
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub settings: Vec<(String, String)>,
    /// The timeout of each expectation; overrides the target's `patience`
    #[arg(long, value_name = "DURATION")]
    pub patience: Option<Period>,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

#[derive(Args, Clone)]
pub(super) struct ClusterOptions {
    /// The type of cluster: local, kind or existing
    #[arg(long, default_value_t, env = "IPAMCHECK_BACKEND", help_heading = "Cluster")]
    pub backend: Backend,
    /// The Kubernetes version [default: 1.34]
    #[arg(long, value_name = "VERSION", env = "IPAMCHECK_KUBERNETES", help_heading = "Cluster")]
    pub kubernetes: Option<String>,
    /// For kind: dual-stack, ipv4, ipv6, ha, or a file of your own [default: dual-stack]
    #[arg(long, value_name = "NAME|FILE", env = "IPAMCHECK_KIND_CONFIG", help_heading = "Cluster")]
    pub kind_config: Option<PathBuf>,
    /// For kind: the node image [default: kind's own, for the Kubernetes version]
    #[arg(long, value_name = "IMAGE", env = "IPAMCHECK_NODE_IMAGE", help_heading = "Cluster")]
    pub node_image: Option<String>,
    /// A folder with kube-apiserver, etcd and other programs, to look in first
    #[arg(long, value_name = "DIR", help_heading = "Cluster")]
    pub bin_dir: Option<PathBuf>,
    /// Do not download anything
    #[arg(long, help_heading = "Cluster")]
    pub offline: bool,
}

pub(super) fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}

impl TargetOptions {
    pub fn load_target(&self) -> Result<Target> {
        let mut settings: BTreeMap<String, String> = self.settings.iter().cloned().collect();
        if self.target == REFERENCE && !settings.contains_key("binary") {
            let this = std::env::current_exe().cannot("find the ipamcheck binary")?;
            settings.insert("binary".into(), this.to_string_lossy().into_owned());
            settings.insert("subcommand".into(), CONTROLLER_SUBCOMMAND.into());
        }
        Target::load(&self.target, &settings)
    }

    pub fn config(&self, target: Target, out: PathBuf, notify: Notify) -> Result<RunConfig> {
        target.check_program()?;
        let config = self.config_on(self.cluster.spec(), target, out, notify)?;
        interrupt_on_signal(config.interrupt.clone()).map(|()| config)
    }

    /// Like `config`, without checking the program or installing signal handlers.
    pub fn config_on(&self, spec: ClusterSpec, target: Target, out: PathBuf, notify: Notify) -> Result<RunConfig> {
        let mut config = RunConfig::new(target, spec, out, notify)?;
        config.patience = self.patience.map_or(config.patience, |period| period.0);
        Ok(config)
    }

    /// The flags that shards must agree on, without credentials.
    pub fn shared_by_shards(&self, known_failures: Option<&Path>) -> BTreeMap<String, String> {
        let set =
            self.settings.iter().map(|(key, it)| (format!("--set {key}"), if is_secret(key) { "" } else { it }.into()));
        let others = [
            ("--kind-config", self.cluster.kind_config.as_ref().map(|it| it.display().to_string())),
            ("--node-image", self.cluster.node_image.clone()),
            ("--patience", self.patience.map(|it| it.to_string())),
            ("--known-failures", known_failures.map(|it| it.display().to_string())),
        ];
        set.chain(others.into_iter().filter_map(|(flag, value)| Some((flag.into(), value?)))).collect()
    }

    /// These options as command-line arguments.
    pub fn words(&self) -> Vec<String> {
        let mut flags = vec![("--target", self.target.clone())];
        flags.extend(self.settings.iter().map(|(key, value)| ("--set", format!("{key}={value}"))));
        flags.extend(self.patience.map(|period| ("--patience", humantime::format_duration(period.0).to_string())));
        flags.extend(self.cluster.flags());
        let words = flags.into_iter().flat_map(|(flag, value)| [flag.to_owned(), value]);
        words.chain(self.cluster.offline.then(|| "--offline".into())).collect()
    }
}

impl ClusterOptions {
    pub fn spec(&self) -> ClusterSpec {
        let (config, node_image) = (self.kind_config.clone(), self.node_image.clone().filter(|it| !it.is_empty()));
        ClusterSpec {
            backend: self.backend,
            kubernetes: self.kubernetes.clone().unwrap_or_default(),
            sources: Sources { bin_dir: self.bin_dir.clone(), offline: self.offline },
            kind: KindOptions { config, node_image, ..KindOptions::default() },
            ..ClusterSpec::default()
        }
    }

    /// Adds the options that came from the environment to a command line.
    pub fn complete(&self, mut words: Vec<String>) -> Vec<String> {
        for (flag, value) in self.flags() {
            if !words.iter().any(|word| word.split('=').next() == Some(flag)) {
                words.splice(1..1, [flag.into(), value]);
            }
        }
        words
    }

    fn flags(&self) -> Vec<(&'static str, String)> {
        let text = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let mut flags = vec![("--kubernetes", self.kubernetes.clone()), ("--bin-dir", text(&self.bin_dir))];
        if self.backend != Backend::default() {
            flags.push(("--backend", Some(self.backend.to_string())));
            flags.extend([("--kind-config", text(&self.kind_config)), ("--node-image", self.node_image.clone())]);
        }
        flags.into_iter().filter_map(|(flag, value)| Some((flag, value?))).collect()
    }
}
