//! A test harness for node pod CIDR allocators.

mod error;

pub use error::{Error, ErrorKind, Result};
