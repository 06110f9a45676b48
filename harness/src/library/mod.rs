//! What the crate exports for tests that are written in Rust.

pub(crate) mod harness;
pub(crate) mod session;
pub(crate) mod testing;
