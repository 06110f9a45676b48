//! Measures allocators, and the checker.
//!
//! A trial is a scenario like any other, so the checker judges all that is measured. Only the proxy is left out: it
//! would take CPU from the API server, which is the limit.

mod checker;
mod figures;
mod meter;
mod realistic;
mod text;
mod trial;
mod workload;

pub(crate) use checker::CheckerSpeed;
pub(crate) use figures::Benchmark;
pub(crate) use trial::{Contender, run_trial};
pub(crate) use workload::Workload;
