//! `ipamcheck audit`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{ArgGroup, Args, ValueEnum};

use super::say;
use crate::audit::{self, Layout, Live, Settings, connect, read_file};
use crate::binaries::Notify;
use crate::cidr::Cidr;
use crate::error::{Context, Result};
use crate::harness::block_on;
use crate::report::{Status, printable};

const CURRENT: &str = "What the cluster's objects do not tell (as kube-controller-manager takes it)";
const PROPOSED: &str = "A change to try";

#[derive(Args)]
#[command(group = ArgGroup::new("source").required(true))]
pub(super) struct Audit {
    /// What `kubectl get nodes -o json` or `-o yaml` printed, perhaps with clustercidrs and servicecidrs; - for stdin
    #[arg(long, value_name = "FILE", group = "source")]
    nodes: Option<PathBuf>,
    /// A live cluster, which is only read
    #[arg(long, value_name = "FILE", group = "source")]
    kubeconfig: Option<PathBuf>,
    /// A context of the kubeconfig, in place of its current one
    #[arg(long, value_name = "NAME", conflicts_with = "nodes")]
    context: Option<String>,
    /// Keep checking, and print what changes, until Ctrl-C
    #[arg(long, short, conflicts_with = "nodes")]
    watch: bool,
    /// How to print the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Exit with 1 on a warning too, such as a node without a block
    #[arg(long)]
    strict: bool,

    /// Ranges that nodes' blocks come from
    #[arg(long, value_name = "CIDR,...", value_delimiter = ',', value_parser = cidr, help_heading = CURRENT)]
    cluster_cidr: Vec<Cidr>,
    /// The prefix length of their blocks [default: the commonest among the nodes]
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

impl Audit {
    pub fn execute(self) -> Result<Status> {
        match (&self.kubeconfig, &self.nodes) {
            (Some(kubeconfig), _) => block_on(|| self.live(kubeconfig)),
            (None, file) => self.once(&read_file(file.as_deref().unwrap_or(Path::new("-")))?),
        }
    }

    fn once(&self, inventory: &audit::Inventory) -> Result<Status> {
        let audit = audit::Audit::of(inventory, &self.settings())?;
        match self.output {
            Format::Text => say(&audit),
            Format::Json => say(serde_json::to_string_pretty(&audit).cannot("write JSON")?),
        }
        Ok(audit.status(self.strict))
    }

    async fn live(&self, kubeconfig: &Path) -> Result<Status> {
        let client = connect(kubeconfig, self.context.clone()).await?;
        let listed = Live::list(&client).await;
        let live = listed.map_err(|error| error.help("check that `kubectl get nodes` works with this kubeconfig"))?;
        if !self.watch {
            return self.once(&live.inventory);
        }
        tokio::select! {
            biased;
            _ = tokio::signal::ctrl_c() => Ok(Status::Interrupted),
            status = self.keep_checking(live) => status,
        }
    }

    /// Ends only when nobody reads the output any more.
    async fn keep_checking(&self, mut live: Live) -> Result<Status> {
        let now = || jiff::Timestamp::now().strftime("%FT%TZ");
        let notify: Notify = Arc::new(move |line| eprintln!("{} {}", now(), printable(line)));
        live.watch(&notify);
        let (settings, mut last) = (self.settings(), None);
        loop {
            let audit = audit::Audit::of(&live.inventory, &settings)?;
            let lines = match (self.output, &last) {
                (_, Some(last)) if *last == audit => Vec::new(),
                (Format::Json, _) => vec![serde_json::to_string(&audit).cannot("write JSON")?],
                (Format::Text, None) => vec![audit.to_string()],
                (Format::Text, Some(last)) => {
                    audit.changes_since(last).iter().map(|it| format!("{} {it}", now())).collect()
                }
            };
            if lines.iter().any(|line| writeln!(std::io::stdout(), "{line}").is_err()) {
                return Ok(audit.status(self.strict));
            }
            last = Some(audit);
            live.changed().await?;
        }
    }

    fn settings(&self) -> Settings {
        Settings {
            current: Layout {
                ranges: self.cluster_cidr.clone(),
                mask: self.node_cidr_mask_size,
                mask_ipv6: self.node_cidr_mask_size_ipv6,
                services: self.service_cluster_ip_range.clone(),
            },
            proposed: Layout {
                ranges: self.propose_range.clone(),
                mask: self.propose_mask,
                mask_ipv6: self.propose_mask_ipv6,
                services: self.propose_service_range.clone(),
            },
        }
    }
}
