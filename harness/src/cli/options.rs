//! The flags of every command that runs a target.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::CONTROLLER_SUBCOMMAND;
use crate::binaries::{Notify, Sources};
use crate::cluster::{Backend, ClusterSpec, KindOptions};
use crate::duration::Period;
use crate::error::{Context, Result};
use crate::report::Status;
use crate::runner::Rig;
use crate::target::Target;

const REFERENCE: &str = "reference";

#[derive(Args, Clone)]
pub(super) struct RigOptions {
    /// A built-in target (see `ipamcheck list targets`), or a target file
    #[arg(long, value_name = "NAME|FILE", default_value = REFERENCE)]
    pub target: String,
    /// Set a variable of the target file
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub settings: Vec<(String, String)>,
    /// How long an expectation waits, in place of the target's own patience
    #[arg(long, value_name = "DURATION")]
    pub patience: Option<Period>,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

#[derive(Args, Clone)]
pub(super) struct ClusterOptions {
    /// What clusters are made of: local or kind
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
    /// Fetch nothing
    #[arg(long, help_heading = "Cluster")]
    pub offline: bool,
}

pub(super) fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("write it as KEY=VALUE")
}

impl RigOptions {
    pub fn load_target(&self) -> Result<Target> {
        let mut settings: BTreeMap<String, String> = self.settings.iter().cloned().collect();
        if self.target == REFERENCE && !settings.contains_key("binary") {
            let this = std::env::current_exe().cannot("find the ipamcheck binary")?;
            settings.insert("binary".into(), this.to_string_lossy().into_owned());
            settings.insert("subcommand".into(), CONTROLLER_SUBCOMMAND.into());
        }
        Target::load(&self.target, &settings)
    }

    pub fn rig(&self, target: Target, out: PathBuf, notify: Notify) -> Result<Rig> {
        target.check_program()?;
        let mut rig = Rig::new(target, self.cluster.spec(), out, notify)?;
        rig.patience = self.patience.map_or(rig.patience, |period| period.0);
        interrupt_on_signal(rig.interrupt.clone())?;
        Ok(rig)
    }

    /// The words that give these options again.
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

    /// Adds to the words of a command those options that came from the environment.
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
        if self.backend == Backend::Kind {
            flags.push(("--backend", Some(self.backend.to_string())));
            flags.extend([("--kind-config", text(&self.kind_config)), ("--node-image", self.node_image.clone())]);
        }
        flags.into_iter().filter_map(|(flag, value)| Some((flag, value?))).collect()
    }
}

/// Scenarios mostly wait, so more of them than cores run well. Each has a control plane of about 300 MiB.
pub(super) fn default_jobs() -> usize {
    std::thread::available_parallelism().map_or(2, |cores| cores.get() * 2).min(8)
}

/// The first Ctrl-C or SIGTERM winds the run up. A second ends it at once, and leaves the cleaning to the janitors.
fn interrupt_on_signal(interrupt: CancellationToken) -> Result<()> {
    let mut ctrl_c = signal(SignalKind::interrupt()).cannot("listen for signals")?;
    let mut terminate = signal(SignalKind::terminate()).cannot("listen for signals")?;
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = ctrl_c.recv() => {}
                _ = terminate.recv() => {}
            }
            if interrupt.is_cancelled() {
                std::process::exit(Status::Interrupted as i32);
            }
            interrupt.cancel();
        }
    });
    Ok(())
}
