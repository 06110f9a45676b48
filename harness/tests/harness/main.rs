//! Tests of the command and the library. They are one binary so that they link once, run side by side and share clusters.

#![cfg(test)]

#[cfg(target_os = "linux")]
mod audit;
#[cfg(target_os = "linux")]
mod bench;
mod catalogue;
mod chart;
#[path = "../common/mod.rs"]
mod common;
#[cfg(target_os = "linux")]
mod daily;
#[cfg(target_os = "linux")]
mod debugging;
#[cfg(target_os = "linux")]
mod existing;
#[cfg(target_os = "linux")]
mod explore;
#[cfg(target_os = "linux")]
mod gate;
#[cfg(target_os = "linux")]
mod image;
mod init_chart;
mod layers;
#[cfg(target_os = "linux")]
mod machine;
mod packaged;
#[cfg(target_os = "linux")]
mod promises;
#[cfg(target_os = "linux")]
mod reports;
#[cfg(target_os = "linux")]
mod run;
mod suite;
#[cfg(target_os = "linux")]
mod sweep;
#[cfg(target_os = "linux")]
mod vendor_commands;

#[test]
#[cfg(not(target_os = "linux"))]
#[ignore = "they use the local back end, which needs Linux"]
fn the_tests_of_the_command() {
    panic!("run them on Linux");
}
