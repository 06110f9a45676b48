//! `ipamcheck audit`

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{ArgGroup, Args, ValueEnum};

use super::options::key_and_value;
use super::output::{note, say, tell};
use crate::audit::{self, Layout, Live, Plan, Settings, Watch, read_files, remove_page, write_page};
use crate::cluster::kubeconfig;
use crate::host::binaries::Notify;
use crate::library::harness::block_on;
use crate::model::cidr::Cidr;
use crate::model::error::{Context, ErrorKind, Result};
use crate::report::{Status, defused};
use crate::spec::target::Target;

const CURRENT: &str = "Settings that the cluster does not show (as in kube-controller-manager)";
const PROPOSED: &str = "A change to try";

#[derive(Args)]
#[command(group = ArgGroup::new("files").multiple(true))]
pub(super) struct Audit {
    /// Saved objects of any kinds, from `kubectl get`, `cluster-info dump` or a bundle, packed or not; or a
    /// config of kubeadm, kind, k3s or Talos; - for stdin
    #[arg(value_name = "FILE|DIR", group = "files")]
    paths: Vec<PathBuf>,
    /// The same as FILE|DIR
    #[arg(long, value_name = "FILE|DIR", num_args = 1.., group = "files")]
    nodes: Vec<PathBuf>,
    /// A live cluster, which is only read [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    kubeconfig: Option<PathBuf>,
    /// A context of the kubeconfig, in place of its current one
    #[arg(long, value_name = "NAME", conflicts_with = "files")]
    context: Option<String>,
    /// Keep checking, and print what changes, until Ctrl-C
    #[arg(long, short, conflicts_with = "files")]
    watch: bool,
    /// How to print the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Write audit.html, with a map of the address space, and audit.json to this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Exit with 1 on a warning or an unexplained symptom too
    #[arg(long)]
    strict: bool,
    /// A target whose `blocks` say where your allocator keeps them
    #[arg(long, value_name = "NAME|FILE")]
    target: Option<String>,
    /// Set a variable of the target file
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value, requires = "target")]
    variables: Vec<(String, String)>,

    /// Ranges that nodes' blocks come from
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = cidr, help_heading = CURRENT)]
    cluster_cidr: Vec<Cidr>,
    /// The prefix length of their blocks [default: the commonest in each range]
    #[arg(long, visible_alias = "node-cidr-mask-size-ipv4", value_name = "N", value_parser = mask)]
    #[arg(requires = "cluster_cidr", help_heading = CURRENT)]
    node_cidr_mask_size: Option<u8>,
    /// The prefix length of their IPv6 blocks
    #[arg(long, value_name = "N", value_parser = mask, requires = "cluster_cidr", help_heading = CURRENT)]
    node_cidr_mask_size_ipv6: Option<u8>,
    /// Service ranges
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = cidr, help_heading = CURRENT)]
    service_cluster_ip_range: Vec<Cidr>,

    /// Ranges to replace all the pools
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = cidr, help_heading = PROPOSED)]
    propose_range: Vec<Cidr>,
    /// A new prefix length for blocks
    #[arg(long, value_name = "N", value_parser = mask, help_heading = PROPOSED)]
    propose_mask: Option<u8>,
    /// A new prefix length for the IPv6 blocks of a dual-stack cluster
    #[arg(long, value_name = "N", value_parser = mask, help_heading = PROPOSED)]
    propose_mask_ipv6: Option<u8>,
    /// Service ranges to add
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = cidr, help_heading = PROPOSED)]
    propose_service_range: Vec<Cidr>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

fn cidr(text: &str) -> Result<Cidr, String> {
    text.trim().parse().map_err(|problem: String| problem.replace('\n', "; "))
}

fn mask(text: &str) -> Result<u8, &'static str> {
    text.trim_start_matches('/').parse().ok().filter(|&mask| mask <= 128).ok_or("give a prefix length, such as 24")
}

/// Under a name such as `kubectl-ipamcheck`, the program is a kubectl plug-in, and `audit` may be left out.
pub(super) fn as_plugin(mut words: Vec<OsString>) -> Vec<OsString> {
    let name = words.first().and_then(|program| Path::new(program).file_name()?.to_str());
    let is_plugin = name.is_some_and(|name| name.starts_with("kubectl-"));
    if is_plugin && words.get(1).is_none_or(|word| word != "audit" && word != "--version") {
        words.insert(1, "audit".into());
    }
    words
}

impl Audit {
    pub fn execute(self) -> Result<Status> {
        let paths = [&*self.nodes, &self.paths].concat();
        let remove_result = || self.out.iter().try_for_each(|folder| remove_page(folder, &paths));
        remove_result()?;
        // Under --watch, it has written a result by the time that it fails.
        self.audit(&paths).inspect_err(|_| drop(remove_result()))
    }

    fn audit(&self, paths: &[PathBuf]) -> Result<Status> {
        let settings = self.settings()?;
        if paths.is_empty() {
            return block_on(|| self.live(&settings));
        }
        // The process is about to exit, and freeing each object would take a twentieth of its time.
        let inventory = std::mem::ManuallyDrop::new(read_files(paths, &settings.reader)?);
        let plan = Plan::of(&inventory, &settings)?;
        let audit = audit::Audit::of(&plan, &settings)?;
        self.print(&audit)?;
        self.out.iter().try_for_each(|folder| write_page(folder, &plan, &audit))?;
        Ok(audit.status(self.strict))
    }

    fn print(&self, audit: &audit::Audit) -> Result<()> {
        match self.output {
            Format::Text => say(audit),
            Format::Json if self.watch => say(serde_json::to_string(audit).cannot("write JSON")?),
            Format::Json => say(serde_json::to_string_pretty(audit).cannot("write JSON")?),
        }
        Ok(())
    }

    async fn live(&self, settings: &Settings) -> Result<Status> {
        let config = match &self.kubeconfig {
            Some(path) => kubeconfig::load(path, self.context.as_deref())?,
            None => kubeconfig::load_usual(self.context.as_deref())?,
        };
        let client = kubeconfig::client(config)?;
        let read = Live::read(&client, settings).await;
        let (live, audit) = read.map_err(|error| match error.kind() {
            ErrorKind::Environment => error.help("check that `kubectl get nodes` works with this kubeconfig"),
            ErrorKind::Usage => error,
        })?;
        self.out.iter().try_for_each(|folder| write_page(folder, &Plan::of(&live.inventory, settings)?, &audit))?;
        if !self.watch {
            self.print(&audit)?;
            return Ok(audit.status(self.strict));
        }
        tokio::select! {
            biased;
            _ = tokio::signal::ctrl_c() => Ok(Status::Interrupted),
            status = self.keep_checking(live, audit, settings) => status,
        }
    }

    /// Ends only when nobody reads the output any more.
    async fn keep_checking(&self, live: Live, mut last: audit::Audit, settings: &Settings) -> Result<Status> {
        let now = || jiff::Timestamp::now().strftime("%FT%TZ");
        let notify: Notify = Arc::new(move |line| tell(format_args!("{} {line}", now())));
        self.print(&last)?;
        let mut watch = Watch::start(live, last.clone(), notify);
        loop {
            let audit = watch.next(settings).await?;
            self.out
                .iter()
                .try_for_each(|folder| write_page(folder, &Plan::of(watch.inventory(), settings)?, &audit))?;
            let lines = match self.output {
                Format::Json => vec![serde_json::to_string(&audit).cannot("write JSON")?],
                Format::Text => audit.changes_since(&last).iter().map(|it| format!("{} {it}", now())).collect(),
            };
            if let Err(error) = lines.iter().try_for_each(|line| writeln!(std::io::stdout(), "{}", defused(line))) {
                note(Err(error));
                return Ok(audit.status(self.strict));
            }
            last = audit;
        }
    }

    fn settings(&self) -> Result<Settings> {
        let current = Layout {
            ranges: self.cluster_cidr.clone(),
            mask: self.node_cidr_mask_size,
            mask_ipv6: self.node_cidr_mask_size_ipv6,
            services: self.service_cluster_ip_range.clone(),
        };
        let proposed = Layout {
            ranges: self.propose_range.clone(),
            mask: self.propose_mask,
            mask_ipv6: self.propose_mask_ipv6,
            services: self.propose_service_range.clone(),
        };
        let target = self.target.as_ref().map(|target| Target::load(target, &self.variables.iter().cloned().collect()));
        Settings::new(current, proposed, target.transpose()?.as_ref())
    }
}
