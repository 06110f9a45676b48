//! A test harness for node pod CIDR allocators.

mod binaries;
mod cluster;
mod doctor;
mod error;
mod pki;
mod process;

pub use cluster::Backend;
pub use error::{Error, ErrorKind, Result};
