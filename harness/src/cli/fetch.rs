//! `ipamcheck fetch`

use clap::Args;

use super::progress::Progress;
use super::say;
use crate::cluster::DEFAULT_KUBERNETES;
use crate::host::binaries::{Sources, locate};
use crate::model::error::Result;
use crate::report::Status;

#[derive(Args)]
pub(super) struct Fetch {
    /// kube-apiserver, kube-controller-manager, kubectl, etcd, kind or helm
    #[arg(value_name = "PROGRAM", default_values = ["etcd", "kube-apiserver", "kube-controller-manager"])]
    programs: Vec<String>,
    /// The Kubernetes version
    #[arg(long, value_name = "VERSION", env = "IPAMCHECK_KUBERNETES", default_value = DEFAULT_KUBERNETES)]
    kubernetes: String,
}

impl Fetch {
    pub async fn execute(self) -> Result<Status> {
        for program in &self.programs {
            let progress = Progress::new(None);
            let path = locate(program, &self.kubernetes, &Sources::default(), &progress.notify()).await?;
            drop(progress);
            say(path.display());
        }
        Ok(Status::Success)
    }
}
