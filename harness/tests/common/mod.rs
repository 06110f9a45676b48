//! What the integration tests share.

#![allow(dead_code, reason = "each test binary uses a part of this")]

pub mod workplace;

use ipamcheck::{Builder, Harness};

/// The command under test.
pub const IPAMCHECK: &str = env!("CARGO_BIN_EXE_ipamcheck");

/// The `reference` target, pointed at the controller that is linked into the command.
pub fn reference() -> Builder {
    Harness::builder("reference").set("binary", IPAMCHECK).set("subcommand", "clustercidr-controller")
}
