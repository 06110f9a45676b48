//! `ipamcheck init`

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use clap::Args;

use super::say;
use crate::error::{Context, Error, Result};
use crate::process::quoted;
use crate::report::Status;

#[derive(Args)]
pub(super) struct Init {
    /// The file to write, which must not exist
    #[arg(default_value = "target.yaml")]
    file: PathBuf,
}

impl Init {
    pub fn execute(self) -> Result<Status> {
        let path = self.file.display();
        let mut file = File::create_new(&self.file).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::usage(format!("{path} exists already")).help("name another file"),
            _ => Error::usage(format!("cannot write {path}: {error}")).help("name a file in a folder of your own"),
        })?;
        let written = file.write_all(include_bytes!("init.yaml")).cannot(format_args!("write {path}"));
        written.inspect_err(|_| drop(std::fs::remove_file(&self.file)))?;
        say(format_args!(
            "Wrote {path}. It runs kube-controller-manager until you put your allocator in `command`.\n  \
             try it: ipamcheck run --target {} --scenario new-node",
            quoted(&self.file)
        ));
        Ok(Status::Success)
    }
}
