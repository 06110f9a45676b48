//! The flags that name an existing cluster, and the user's consent to change it.

use std::path::PathBuf;

use clap::Args;

use super::{say, tell};
use crate::cluster::{Existing, TEST_NODE, TestNodes};
use crate::host::prompt;
use crate::model::error::{Error, Result};
use crate::spec::scenario::fitting::{MOST_TEST_NODES, MOST_TO_FILL};

#[derive(Args)]
#[command(next_help_heading = "An existing cluster")]
pub(super) struct ExistingOptions {
    /// The cluster's kubeconfig; $KUBECONFIG and ~/.kube/config are never read
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use; required if the file has several
    #[arg(long, value_name = "NAME", requires = "kubeconfig")]
    context: Option<String>,
    /// Do not ask before changing the cluster
    #[arg(long, requires = "kubeconfig")]
    yes: bool,
}

impl ExistingOptions {
    pub fn cluster(&self, disposable: bool) -> Result<Option<Existing>> {
        self.kubeconfig.as_ref().map(|path| Existing::named(path, self.context.as_deref(), disposable)).transpose()
    }

    /// The arguments that select this cluster again, without `--yes`.
    pub fn words(&self) -> Vec<String> {
        let kubeconfig = self.kubeconfig.iter().flat_map(|path| ["--kubeconfig".into(), path.display().to_string()]);
        kubeconfig.chain(self.context.iter().flat_map(|name| ["--context".into(), name.clone()])).collect()
    }

    /// Says what a run will do to the cluster, and asks.
    pub async fn confirm_run(&self, cluster: &Existing, scenarios: usize) -> Result<()> {
        let Existing { server, context, .. } = cluster;
        let test_nodes = TestNodes::of(cluster, None)?;
        let nodes = test_nodes.all_nodes().await?;
        test_nodes.check_rights().await?;
        let amount = match cluster.disposable {
            true => format!(
                "enough Nodes to fill its pools (some {MOST_TO_FILL} at most), so that a real node may get no block"
            ),
            false => format!("up to {MOST_TEST_NODES} Nodes, which take at most half of its free blocks"),
        };
        tell(format_args!(
            "{scenarios} scenarios will run on {server} (context {context}), which has {nodes} nodes.\n\
             Each creates {amount}, and then deletes them. Nothing else is changed.\n\
             They are named ipamcheck-*, cordoned, and labelled and tainted with {TEST_NODE}.\n\
             DaemonSets that tolerate every taint will get Pending pods on them."
        ));
        self.ask().await
    }

    /// Removes the nodes of any run, on this machine or another.
    pub async fn clean(&self) -> Result<()> {
        let Some(cluster) = self.cluster(false)? else { return Ok(()) };
        let test_nodes = TestNodes::of(&cluster, None)?;
        let count = test_nodes.list().await?.len();
        if count > 0 {
            tell(format_args!(
                "{count} nodes of {} have the label {TEST_NODE}. They will be deleted, even if a run is using them.",
                cluster.server
            ));
            self.ask().await?;
            test_nodes.remove().await?;
        }
        say(format_args!("removed {count} nodes from {}", cluster.server));
        Ok(())
    }

    async fn ask(&self) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        tell("Continue? [y/N]");
        match prompt::line().await.unwrap_or_default().trim().to_lowercase().as_str() {
            "y" | "yes" => Ok(()),
            _ => Err(Error::usage("the cluster was left as it is").help("answer y, or pass --yes")),
        }
    }
}
