//! Tests of the command and the library. They are one binary so that they link once, run side by side and share clusters.

#![cfg(test)]

mod audit;
mod bench;
mod catalogue;
mod chart;
#[path = "../common/mod.rs"]
mod common;
mod daily;
mod debugging;
mod existing;
mod explore;
mod image;
mod init_chart;
mod layers;
mod machine;
mod packaged;
mod promises;
mod reports;
mod run;
mod suite;
mod sweep;
mod vendor_commands;
