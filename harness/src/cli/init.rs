//! `ipamcheck init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::Args;

use super::options::key_and_value;
use super::{init_chart, say};
use crate::host::process::quoted;
use crate::model::error::{Context, Error, Result};
use crate::report::Status;
use crate::spec::target::{Target, TargetFile};
use crate::spec::yaml::Source;

#[derive(Args)]
pub(super) struct Init {
    /// The file to write, which must not exist
    #[arg(default_value = "target.yaml")]
    file: PathBuf,
    /// Describe an existing cluster instead of a program
    #[arg(long, conflicts_with = "from")]
    existing: bool,
    /// Start from a built-in target; see `ipamcheck list targets`
    #[arg(long, value_name = "NAME")]
    from: Option<String>,
    /// Give a variable of that target its default
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value, requires = "from")]
    settings: Vec<(String, String)>,
    /// Start from a Helm chart: a folder or a .tgz
    #[arg(long, value_name = "PATH", conflicts_with_all = ["from", "existing"])]
    chart: Option<PathBuf>,
}

impl Init {
    pub async fn execute(self) -> Result<Status> {
        let (content, advice, flags) = match (&self.chart, &self.from) {
            (Some(chart), _) => {
                let content = init_chart::draft(chart, &self.file).await?;
                let advice = format!("It has {} TODOs to go through.", init_chart::count_todos(&content));
                (content, advice, "--backend kind --scenario new-node".to_owned())
            }
            (None, Some(name)) => {
                let content = Target::copy_of_built_in(name, &self.settings)?;
                let unset = Source::new(name, &content).sole_document::<TargetFile>()?.settings_to_give();
                (content, format!("Its `command` has the flags of {name}."), format!("--scenario new-node{unset}"))
            }
            (None, None) if self.existing => (
                include_str!("init-existing.yaml").into(),
                "Put your cluster's ranges in `pools`.".into(),
                "--backend existing --kubeconfig FILE".into(),
            ),
            (None, None) => (
                include_str!("init.yaml").into(),
                "It runs kube-controller-manager until you put your allocator in `command`.".into(),
                "--scenario new-node".into(),
            ),
        };
        let path = self.file.display();
        let mut file = File::create_new(&self.file).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::usage(format!("{path} exists already")).help("name another file"),
            _ => Error::usage(format!("cannot write {path}: {error}")).help("name a file in a folder of your own"),
        })?;
        let written = file.write_all(content.as_bytes()).cannot(format_args!("write {path}"));
        written.inspect_err(|_| drop(std::fs::remove_file(&self.file)))?;
        say(format_args!("Wrote {path}. {advice}\n  try it: ipamcheck run --target {} {flags}", quoted(&self.file)));
        Ok(Status::Success)
    }
}
