//! A test harness and conformance suite for programs that give Kubernetes nodes their pod CIDRs.
//!
//! It starts a real control plane, runs your allocator (the *target*) against it, plays a [`Scenario`], and checks on
//! every watch event that no two nodes share an address.
//!
//! ```no_run
//! # use ipamcheck::{Harness, Scenario};
//! # fn main() -> ipamcheck::Result<()> {
//! let harness = Harness::builder("acme.yaml").set("binary", "target/debug/acme").build()?;
//! harness.assert_passes(&Scenario::built_in("mask-grows")?);
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | make a test of every scenario in the suite | [`Harness::test_main`] |
//! | run one scenario in an ordinary or `rstest` test | [`Harness::assert_passes`] |
//! | look at a verdict yourself | [`Harness::run`] |
//! | write a test in Rust, with the invariants watching | [`Harness::session`] |

// Reports, selection and much else serve only the command.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod audit;
#[cfg(feature = "cli")]
mod bench;
mod checker;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cluster;
#[cfg(feature = "cli")]
mod explore;
mod host;
mod library;
mod model;
mod report;
mod runner;
mod spec;
mod suite;
mod sweep;

pub use checker::{Outcome, Verdict, Violation};
pub use cluster::Backend;
pub use library::harness::{Builder, Harness};
pub use library::session::Session;
pub use model::error::{Error, ErrorKind, Result};
pub use spec::scenario::Scenario;
