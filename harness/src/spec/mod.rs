//! The files that users write.

pub(crate) mod known_failures;
mod outcome;
pub(crate) mod scenario;
pub(crate) mod target;
pub(crate) mod yaml;
